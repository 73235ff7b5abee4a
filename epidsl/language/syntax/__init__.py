"""Text to tree, and back. Nothing here knows the name of an operation."""
