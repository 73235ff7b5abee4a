"""Dates, and the calendars that number the steps of a series."""
