"""The `scenario` goal: what a fitted model predicts under changed inputs."""

from epidsl.goals.scenario.plan import lower
from epidsl.goals.scenario.run import run

__all__ = ["lower", "run"]
