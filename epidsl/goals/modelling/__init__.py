"""What the goals that fit and score models share: their checks, their failed fits, and their result."""
