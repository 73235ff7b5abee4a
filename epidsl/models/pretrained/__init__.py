"""Models that were trained elsewhere, and their weights."""
