"""Builds a model from its lowered tree, importing only the families that the tree names."""

from __future__ import annotations

from functools import cache
from pkgutil import resolve_name
from typing import Any

from epidsl.models.base import AnyModel
from epidsl.models.cache import FitCache
from epidsl.models.tree import ModelTree

Built = AnyModel[Any, Any]


@cache
def implementation_named(name: str) -> type[Built]:
    kind: type[Built] = resolve_name(name)
    return kind


def build_model(tree: ModelTree, fits: FitCache | None = None) -> Built:
    """Models that are built with the same `fits` share the fits that they have in common."""
    fits = fits or FitCache()
    return implementation_named(tree.implementation).assemble(tree, [build_model(member, fits) for member in tree.members], fits)
