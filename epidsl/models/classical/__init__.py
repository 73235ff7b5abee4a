"""Baselines, grey models, ARIMA and exponential smoothing."""
