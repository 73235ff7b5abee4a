"""The inputs that epidsl computes itself: `season()`, `trend()` and `panel_mean()`."""

from __future__ import annotations

import numpy as np

from epidsl.common.arrays import Array, namespace
from epidsl.common.diagnostics import Code, fault
from epidsl.language.ir.inputs import PanelMean, Season, Trend
from epidsl.language.ir.printing import label
from epidsl.views.base import View

PANEL_MEAN = label(PanelMean())


def is_calendar(name: str) -> bool:
    return name.startswith(("season().", "trend()"))


def calendar_terms(node: Season | Trend, view: View) -> dict[str, Array]:
    shape = (view.series, view.input_steps)
    if isinstance(node, Trend):
        steps = view.start + np.arange(shape[1], dtype=float)
        return {"trend()": namespace(steps).broadcast_to(steps, shape)}
    if view.period is None or view.phase is None:
        raise fault(Code.UNUSABLE_DATA, "`season()` needs a seasonal period", node.place, "give `series` a `period`")
    xp = namespace(view.phase)
    waves = {"sin": xp.sin, "cos": xp.cos}
    # At half the period the sine is zero throughout, and past it the terms repeat.
    terms = [(kind, k) for k in range(1, node.harmonics + 1) for kind in waves if 2 * k + (kind == "sin") <= view.period]
    return {f"season().{kind}{k}": xp.broadcast_to(waves[kind](2 * np.pi * k * view.phase), shape) for kind, k in terms}
