"""Turns a model's node into the model. A family's libraries are imported only if the spec uses it."""

from __future__ import annotations

from collections import Counter

from epidsl.language.ir import models as ir
from epidsl.language.ir.inputs import PanelMean
from epidsl.language.ir.kinds import ModelNode, TableNode, Task
from epidsl.language.ir.printing import label
from epidsl.language.ir.tables import TableColumn
from epidsl.language.ir.transforms import Select
from epidsl.language.ir.warp import Warp
from epidsl.models.base import Model
from epidsl.models.cache import FitCache
from epidsl.models.classical import baselines
from epidsl.models.classical.grey import Grey
from epidsl.models.combinators.cached import Cached
from epidsl.models.combinators.each_series import EachSeries
from epidsl.models.combinators.ensemble import Ensemble, Member
from epidsl.models.combinators.features import WithFeatures, WithPanelMean
from epidsl.models.combinators.piped import Piped
from epidsl.models.combinators.residual import Residual
from epidsl.models.combinators.tuned import Candidate, Tuned
from epidsl.models.learners.examples import Estimator
from epidsl.models.learners.lagged import LagLearner
from epidsl.models.learners.linear import Linear
from epidsl.models.learners.rows import RowLearner
from epidsl.models.traits import candidates, is_costly, is_separable


def compile_model(node: ModelNode, task: Task, memory: FitCache) -> Model:
    def part(member: ModelNode) -> Model:
        return compile_model(member, task, memory)

    if node.own_tunes():
        tuned = Tuned([Candidate(settings, part(variant)) for settings, variant in candidates(node)], is_costly(node))
        return EachSeries(tuned) if task == "forecast" and is_separable(node) else tuned
    match node:
        case ir.Piped():
            return Piped(node.transform, part(node.model))
        case ir.Residual():
            borrows = {column.digest for column in node.correction.walk(TableColumn, TableNode)}
            return Residual(part(node.base), part(node.correction), borrows)
        case ir.Ensemble():
            members = [Member(name, part(model), is_costly(model)) for name, model in zip(_names(node), node.models, strict=True)]
            return Ensemble(members, node.weights)
        case ir.Naive() | ir.Drift():
            return baselines.Naive(node)
        case ir.SeasonalNaive():
            return baselines.SeasonalNaive(node)
        case ir.Mean():
            return baselines.Mean(node)
        case ir.Grey() if not node.inputs:
            return WithFeatures((), Grey(node))
    leaf = _leaf(node, task)
    model = Cached(node, leaf, memory, node.random or isinstance(node, Warp)) if is_costly(node) else leaf
    return model if isinstance(node, Warp) else _on_panel(node, model, task, memory)


def _leaf(node: ModelNode, task: Task) -> Model:
    match node:
        case ir.Grey():
            return Grey(node)
        case ir.Learner():
            return LagLearner(node, _estimator(node)) if task == "forecast" else RowLearner(node, _estimator(node))
        case ir.Arima():
            from epidsl.models.classical.arima import ArimaModel

            return ArimaModel(node)
        case ir.Ets():
            from epidsl.models.classical.ets import EtsModel

            return EtsModel(node)
        case Warp():
            from epidsl.models.warp import WarpModel

            return WarpModel(node)
    raise NotImplementedError(node.op)


def _estimator(node: ir.Learner) -> Estimator:
    if not isinstance(node, ir.Network):
        return Linear()
    from epidsl.models.networks.estimator import Network

    return Network(node)


def _on_panel(node: ModelNode, leaf: Model, task: Task, memory: FitCache) -> Model:
    """Inputs are transformed for each series in `forecast`, and elsewhere once over all rows."""
    inputs, pooled = getattr(node, "inputs", ()), isinstance(node, ir.Learner) and node.pooled(task)
    borrows = [column.digest for column in getattr(node, "learn_from", ())]
    inside = task != "forecast" and not pooled
    model: Model = WithFeatures(inputs, EachSeries(leaf) if inside else leaf, borrows)
    if any(node.walk(Select, TableNode)):
        model = Cached(node, model, memory, random=True)
    if task == "forecast" and not pooled:
        model = EachSeries(model)
    return WithPanelMean(model) if any(node.walk(PanelMean, TableNode)) else model


def _names(node: ir.Ensemble) -> list[str]:
    names = [model.source.name or model.family()[-1].op or label(model) for model in node.models]
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name}{position + 1}" for position, name in enumerate(names)]
