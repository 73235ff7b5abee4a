"""A language and compiler for disease-forecasting studies."""

__version__ = "0.1.0"
