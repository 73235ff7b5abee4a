"""Where fits run: on threads, or on a cluster."""
