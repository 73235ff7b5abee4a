"""`primed`: a network that has learned how epidemics move from simulations, and then learns from the data at hand.

`situations` describes a series without units, `simulating` makes the epidemics, `network` is the learner, and `priming`
makes the weights that are shipped. `extras` adds what simulations know nothing of: the calendar and the user's inputs.
"""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array
from epidsl.common.states import State
from epidsl.forecasts.base import MEDIAN
from epidsl.forecasts.forms import Point, Quantiles
from epidsl.language.ir.auto import Primed
from epidsl.models.base import Forecaster, Seeds
from epidsl.models.primed import network
from epidsl.models.primed.extras import Extras, cycle_of
from epidsl.models.primed.network import Examples
from epidsl.models.primed.simulating import simulated_examples
from epidsl.models.primed.situations import Situations
from epidsl.models.summary import Summary, facts
from epidsl.views.history import History

if TYPE_CHECKING:
    from jaxtyping import Float, Int

_MOST_SERIES, _MOST_ROWS = 100, 16_000
"""Training samples a panel down to these, since it would not get through more."""
_LEAST_ROWS = 20
_BATCH = 256
_STEPS, _RATE = 100, 0.001
_FRESH_STEPS, _FRESH_RATE, _FRESH_UNITS, _FRESH_DROPOUT = 300, 0.006, 32, 0.4
"""For a network that learns from the data alone."""
_LEAST_FRESH_ROWS = 500
_EVEN_SIZE = 500
"""The steps × √series at which data and simulations weigh the same. Series count less than steps, since they move together."""
_ROWS_AT_ONCE = 200_000


class PrimedState(State):
    weights: dict[str, Array]
    extras: Extras
    rows: int
    simulated: float


@lru_cache(maxsize=8)
def _rehearsal(cycle: float | None, horizon: int) -> Examples:
    """Simulations to train on beside the data, so that the network does not forget what the data have not yet shown."""
    return simulated_examples(panels=40, cycles=(cycle if cycle and cycle < 100 else None,), horizon=horizon, seed=2)


def _examples(history: History, horizon: int, extras: Extras, random: np.random.Generator) -> Examples:
    history = history.only(np.sort(random.permutation(history.series)[:_MOST_SERIES]).tolist())
    followed = np.flatnonzero(np.isfinite(history.y[:, :-1]).any(axis=0))
    origins = random.permutation(followed)[: max(_MOST_ROWS // (history.series * horizon), 20)]
    situations = Situations(history.y, cycle_of(history), origins, np.arange(1, horizon + 1))
    outcomes = np.where(np.isfinite(history.y[:, origins, None]), situations.outcomes, np.nan)
    return Examples.of(extras.added(situations, history), outcomes, situations.weights)


def _size(history: History) -> float:
    return float(np.sqrt(np.isfinite(history.y).sum(axis=0)).sum())


class PrimedModel(Forecaster[Primed, PrimedState]):
    def fit(self, history: History, seeds: Seeds) -> PrimedState:
        as_primed = PrimedState(weights=network.primed_weights(), extras=Extras(), rows=0, simulated=1.0)
        if self.node.simulated == 1:
            return as_primed
        # The draws are the same in every fit, so the forecast does not depend on the run's seed.
        random, horizon, extras = np.random.default_rng(0), max(history.horizon, 1), Extras.of(history)
        panels = [panel for panel in (history, *history.others.values()) if panel.series and panel.steps]
        parts = [(_examples(panel, horizon, extras, random), _size(panel)) for panel in panels]
        parts = [(examples, size) for examples, size in parts if len(examples.y) >= _LEAST_ROWS]
        if not parts:
            return as_primed
        total = sum(size for _, size in parts)
        simulated = _EVEN_SIZE / (_EVEN_SIZE + total) if self.node.simulated == "auto" else self.node.simulated
        # A long borrowed history should not drown the series that are to be forecast.
        shares = np.sqrt([size for _, size in parts])
        shares *= (1 - simulated) / shares.sum()
        sources = [(examples, int(np.ceil(_BATCH * share))) for (examples, _), share in zip(parts, shares, strict=True)]
        # Few rows are soon learned by heart, so training ends after 20 passes over them.
        rows = sum(len(examples.y) for examples, _ in parts)
        steps, width = max(20 * rows // sum(count for _, count in sources), 2), parts[0][0].x.shape[1]
        if simulated:
            sources.append((_rehearsal(cycle_of(history), horizon), round(_BATCH * simulated)))
        if simulated or rows < _LEAST_FRESH_ROWS:
            weights = network.trained(network.widened(as_primed.weights, width), sources, min(steps, _STEPS), _RATE, seed=0)
        else:
            start = network.starting_weights(width, _FRESH_UNITS, seed=0)
            weights = network.trained(start, sources, min(steps, _FRESH_STEPS), _FRESH_RATE, seed=0, dropout=_FRESH_DROPOUT)
        return PrimedState(weights=weights, extras=extras, rows=rows, simulated=simulated)

    def _quantiles(
        self, state: PrimedState, history: History, origins: Int[Array, " O"], horizon: int
    ) -> Float[Array, "S O H Q"]:
        situations = Situations(history.y, cycle_of(history), origins, np.arange(1, horizon + 1))
        return situations.restored(network.quantiles(state.weights, state.extras.added(situations, history)))

    def forecast(self, state: PrimedState, history: History) -> Quantiles:
        return Quantiles(self._quantiles(state, history, np.array([history.steps - 1]), history.horizon)[:, 0])

    def fitted(self, state: PrimedState, history: History) -> Point:
        medians = np.full(history.y.shape, np.nan)
        for origins in np.array_split(np.arange(history.steps), 1 + history.y.size // _ROWS_AT_ONCE):
            medians[:, origins] = self._quantiles(state, history, origins, 1)[:, :, 0, MEDIAN]
        return Point(arrays.shifted(medians, 1))

    def summary(self, state: PrimedState, history: History, curves: bool) -> Summary:
        return Summary(facts(rows=state.rows, simulated=state.simulated))
