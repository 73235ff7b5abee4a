"""The `regress` goal: tests each model on held-out rows, then refits it on all of them."""

from epidsl.goals.regress.plan import lower, program
from epidsl.goals.regress.run import reuse, run

__all__ = ["lower", "program", "reuse", "run"]
