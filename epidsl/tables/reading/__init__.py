"""Reads data files as people save them."""

from epidsl.tables.reading.files import Reader

__all__ = ["Reader"]
