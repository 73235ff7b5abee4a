"""The steps that reshape a table."""
