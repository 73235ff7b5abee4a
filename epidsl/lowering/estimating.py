"""Estimates a model's cost from the shapes of the arrays that its fits make, without fitting.

Memory counts the largest arrays and their copies. Time counts arithmetic at rates measured on the benchmark machine, and
assumes that no training stops early. docs/scaling.md compares both with real runs.
"""

from __future__ import annotations

from dataclasses import replace

from epidsl.language.ir.kinds import ModelNode
from epidsl.lowering.cost import Cost
from epidsl.lowering.sizers import sizer_of
from epidsl.models.backtesting import REPEATS
from epidsl.models.traits import candidates
from epidsl.views.base import View
from epidsl.views.history import History

_DOUBLE = 8
# A prediction, with its intervals, scores and line of a CSV file.
_PREDICTION = Cost(seconds=3e-6, kept=400)


def cost_of(node: ModelNode, view: View, repeats: int, origins: int) -> Cost:
    """Of fitting a model at `origins` origins or splits, each as large as `view`. Raises if that cannot fit in memory."""
    repeated = repeats if node.traits().random else 1
    fits = _fits(node, view, repeats)
    # A job's states are dropped when it ends, and with them each repeat's predictions of the training rows.
    held = fits.kept + 3 * _DOUBLE * repeated * view.target.size
    predictions = view.series * view.horizon if isinstance(view, History) else view.target.size / max(origins, 1)
    results = _PREDICTION * predictions + Cost(kept=2 * _DOUBLE * repeated * predictions)
    each_origin = replace(fits, working=fits.working + held, kept=0) + results
    cost = each_origin * origins + _PREDICTION * (view.target.size / 2 if origins else 0)
    what = f"this model, with {repeats:,} repeats of {view.series:,} series," if repeated > 1 else "this model"
    return cost.require_memory(what, node.place, "lower `repeats`, or use fewer series or origins, or a smaller model")


def _fits(node: ModelNode, view: View, repeats: int) -> Cost:
    """At one origin."""
    if node.own_tunes():
        variants = [variant for _, variant in candidates(node)]
        trials = [_fits(variant, view, min(repeats, REPEATS)) for variant in variants]
        return sum(trials, Cost()) + max(trials, key=lambda cost: cost.seconds) * max(repeats / REPEATS, 1)
    if node.members():
        return sum((_fits(member, view, repeats) for member in node.members()), Cost())
    return sizer_of(node, view).cost(repeats)
