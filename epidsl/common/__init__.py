"""What every stage shares: diagnostics, limits, array routines, threads and the cache folder."""
