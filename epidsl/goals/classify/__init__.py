"""The `classify` goal: `regress` for a true/false target, with the times at which each series crosses the threshold."""

from epidsl.goals.classify.plan import lower
from epidsl.goals.classify.run import reuse, run
from epidsl.goals.regress.plan import program

__all__ = ["lower", "program", "reuse", "run"]
