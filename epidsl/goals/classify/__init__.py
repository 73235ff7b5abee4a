"""The `classify` goal: `regress` for a true/false target, with the times at which each series crosses the threshold."""

from epidsl.goals.classify.plan import lower
from epidsl.goals.classify.run import reuse, run

__all__ = ["lower", "reuse", "run"]
