"""The `detect` goal: alarms for counts that are unusually high."""

from epidsl.goals.detect.plan import lower
from epidsl.goals.detect.run import run

__all__ = ["lower", "run"]
