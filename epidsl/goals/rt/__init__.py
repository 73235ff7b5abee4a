"""The `rt` goal: the reproduction number over time."""

from epidsl.goals.rt.plan import lower
from epidsl.goals.rt.run import run

__all__ = ["lower", "run"]
