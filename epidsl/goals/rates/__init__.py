"""The `rates` goal: crude and age-standardized rates."""

from epidsl.goals.rates.plan import lower
from epidsl.goals.rates.run import run

__all__ = ["lower", "run"]
