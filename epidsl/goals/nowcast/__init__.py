"""The `nowcast` goal: the newest values as they will stand once their late reports are in."""

from epidsl.goals.nowcast.plan import lower
from epidsl.goals.nowcast.run import run

__all__ = ["lower", "run"]
