"""Models that are made from other models."""
