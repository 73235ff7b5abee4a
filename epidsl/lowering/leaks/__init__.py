"""The leaks that only the data can show. `check.lineage` finds those that the spec alone shows, before any file is read."""
