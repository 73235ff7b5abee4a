"""Searches and training loops in pure JAX. Each is one compiled program, and knows nothing of specs or tables."""
