"""How a node is built from text that a run or a lock stored, which has every default of its day written out."""

from __future__ import annotations

from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from epidsl.language.ir.base import Node, Source

reading_stored: ContextVar[bool] = ContextVar("reading_stored", default=False)
"""True while such text is resolved. It passed the checks of its day, so rules added since do not apply to it."""


def as_stored(kind: type[Node], values: dict[str, Any], source: Source) -> tuple[dict[str, Any], Source]:
    """The settings, with those added since at the values that behave as before. Only what is not today's default is given."""
    values = {**kind.stored_without, **values}
    fields = kind.__pydantic_fields__
    at_default = {name for name, value in values.items() if value == fields[name].default}
    places = dict.fromkeys(kind.stored_without, source.span) | dict(source.given)
    return values, replace(source, given={name: place for name, place in places.items() if name not in at_default})
