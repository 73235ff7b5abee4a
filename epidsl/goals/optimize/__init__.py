"""The `optimize` goal: finds the settings of the controls that give the best predicted outcome."""

from epidsl.goals.optimize.plan import lower
from epidsl.goals.optimize.run import run

__all__ = ["lower", "run"]
