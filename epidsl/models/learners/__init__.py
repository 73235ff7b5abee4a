"""Models that learn from rows of lags and inputs."""
