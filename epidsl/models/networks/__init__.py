"""Feed-forward and recurrent networks."""
