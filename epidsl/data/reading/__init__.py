"""Reads data files as people save them."""

from epidsl.data.reading.files import Reader

__all__ = ["Reader"]
