"""The `sample` goal: sizes a survey, shares it among strata, and draws it from a register."""

from epidsl.goals.sample.plan import lower
from epidsl.goals.sample.run import run

__all__ = ["lower", "run"]
