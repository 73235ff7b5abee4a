"""The `prevalence` goal: estimates each area's prevalence, and tests it against a threshold."""

from epidsl.goals.prevalence.plan import lower
from epidsl.goals.prevalence.run import run

__all__ = ["lower", "run"]
