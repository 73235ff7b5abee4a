"""The `forecast` goal: backtests, calibrates intervals, then forecasts from all the data."""

from epidsl.goals.forecast.plan import lower, program
from epidsl.goals.forecast.run import reuse, run

__all__ = ["lower", "program", "reuse", "run"]
