"""Transforms: fitted on training rows, applied, and for a target, inverted."""

from __future__ import annotations

from typing import Any

from epidsl.language.ir.kinds import Transform
from epidsl.transforms import cleaning, pointwise, selection, temporal
from epidsl.transforms.base import RULES, Block, Rule

__all__ = ["Block", "Rule", "cleaning", "pointwise", "rules", "selection", "temporal"]


def rules(transform: Transform) -> list[Rule[Any, Any]]:
    return [RULES[type(link)](link) for link in transform.chain()]
