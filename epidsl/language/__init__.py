"""From text to a checked IR. Nothing here reads a data file, or imports NumPy, pandas or JAX."""
