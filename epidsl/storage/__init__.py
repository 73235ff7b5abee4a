"""Run folders, saved models and locks."""
