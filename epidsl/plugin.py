"""All that a plug-in needs from epidsl. See docs/plugins.md.

What defines a node is imported at once. What implements one is imported on first use, so that checking a spec stays quick.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from epidsl.common.diagnostics import Code, fault
from epidsl.language.ir.base import Count, Node, NotNegative, OpenShare, Positive, Problem, Share, options
from epidsl.language.ir.kinds import Goal, ModelNode, TableNode, Traits
from epidsl.language.ir.models import WithInputs
from epidsl.language.ir.tables import TableColumn

if TYPE_CHECKING:
    from epidsl.common.states import State
    from epidsl.forecasts.forms import Parametric, Paths, Point, Quantiles
    from epidsl.goals.base import Context, GoalResult, Lowered
    from epidsl.models.base import FailedFit, Forecaster, Regressor, Seeds
    from epidsl.models.summary import Summary, for_each_series
    from epidsl.solvers.runtime import jit_to_numpy
    from epidsl.views.history import History
    from epidsl.views.rows import Rows

__all__ = [
    "Code", "Context", "Count", "FailedFit", "Forecaster", "Goal", "GoalResult", "History", "Lowered", "ModelNode", "Node",
    "NotNegative", "OpenShare", "Parametric", "Paths", "Point", "Positive", "Problem", "Quantiles", "Regressor", "Rows", "Seeds",
    "Share", "State", "Summary", "TableColumn", "TableNode", "Traits", "WithInputs", "fault", "for_each_series", "jit_to_numpy",
    "options",
]  # fmt: skip

_ON_FIRST_USE = {
    "epidsl.common.states": ("State",),
    "epidsl.forecasts.forms": ("Parametric", "Paths", "Point", "Quantiles"),
    "epidsl.goals.base": ("Context", "GoalResult", "Lowered"),
    "epidsl.models.base": ("FailedFit", "Forecaster", "Regressor", "Seeds"),
    "epidsl.models.summary": ("Summary", "for_each_series"),
    "epidsl.solvers.runtime": ("jit_to_numpy",),
    "epidsl.views.history": ("History",),
    "epidsl.views.rows": ("Rows",),
}


def __getattr__(name: str) -> object:
    for module, names in _ON_FIRST_USE.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"epidsl.plugin has no {name}")
