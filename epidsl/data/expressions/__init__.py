"""Expressions over a table's columns."""
