"""Reads data files and evaluates a spec's tables."""

from epidsl.tables.calendars import Calendar
from epidsl.tables.catalog import NeedsResults, Tables
from epidsl.tables.table import Layout, Table
from epidsl.tables.writing import write_csv

__all__ = ["Calendar", "Layout", "NeedsResults", "Table", "Tables", "write_csv"]
