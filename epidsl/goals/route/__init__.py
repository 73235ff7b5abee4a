"""The `route` goal: sites a base and routes teams from it."""

from epidsl.goals.route.plan import lower
from epidsl.goals.route.run import run

__all__ = ["lower", "run"]
