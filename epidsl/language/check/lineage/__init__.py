"""Columns carry their lineage: the leak rules on tables, checked without reading any value."""

from epidsl.language.check.lineage.rules import leaks, static_horizon

__all__ = ["leaks", "static_horizon"]
