"""The program of a `forecast` model: from each series' newest values to its next ones."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from epidsl.common import arrays
from epidsl.common.diagnostics import DiagnosticLog, SpecError
from epidsl.data import NeedsResults, Tables
from epidsl.language.ir.expressions import Interval
from epidsl.language.ir.goals import ForecastGoal
from epidsl.language.ir.kinds import TableNode
from epidsl.language.ir.transforms import Ago
from epidsl.lowering.forecast import ForecastData
from epidsl.storage.export.medians import Medians, require_traceable, steps_read
from epidsl.storage.export.parts import Exported, NoProgram, every_part
from epidsl.storage.export.tracing import GAP, as_model_array, differenced_steps, ending_at, traced
from epidsl.views.history import History

LATER_STEPS = 1000
"""How far past its training data a program can go, if it depends on the time."""
_TOLERANCE = 1e-3


def program(exported: Exported) -> tuple[dict[str, Any], jax.export.Exported]:
    for _, model, state in every_part(exported.model, exported.state):
        require_traceable(model, state)
    assert isinstance(exported.goal, ForecastGoal)
    try:
        data = ForecastData(exported.goal.replaced(test=None), Tables(exported.spec, DiagnosticLog()), exported.fit["keys"])
    except SpecError as error:
        raise NoProgram(f"it is checked on the goal's data, which cannot be read: {error.diagnostics[0].message}") from None
    except NeedsResults as needed:
        raise NoProgram(f"it is checked on the goal's data, which come from the goal `{needed.goal}`") from None
    forecaster = _Forecaster(exported, data)
    serializable = forecaster.traced()
    forecaster.require_same_forecast(serializable)
    return forecaster.about(), serializable


class _Forecaster:
    def __init__(self, exported: Exported, data: ForecastData) -> None:
        self._exported, self._data, self._goal = exported, data, data.goal
        node, ends = exported.model.node, exported.fit["ends"]
        assert ends is not None
        self._first, last = (data.calendar.step_at(int(end)) for end in ends)
        self._trained = last + 1 - self._first
        self._dated = node.traits().counts_steps
        """Whether it depends on the time. It then takes whole series, whose length tells the time."""
        reach = steps_read(exported.model, exported.state) + differenced_steps(node)
        self._least = self._trained if self._dated else reach
        self._most = self._trained + LATER_STEPS
        self._window = self._most if any(node.walk(Ago, TableNode)) else reach + GAP
        self._known = frozenset(name for name in exported.inputs if name in data.known)
        self._is_panel = bool(exported.series)

    def about(self) -> dict[str, Any]:
        series = ["series"] if self._is_panel else []
        return {
            "takes": [[*series, "steps"], *([[*series, "steps + horizon", "inputs"]] if self._exported.inputs else [])],
            "gives": [*series, "horizon"],
            "horizon": self._goal.horizon,
            "least_steps": self._least,
            "most_steps": self._most if self._dated else None,
            "first_time": str(self._data.calendar.format([self._first])[0]) if self._dated else None,
            "known": sorted(self._known),
        }

    def traced(self) -> jax.export.Exported:
        series, inputs = f"{len(self._exported.fit['keys'])}, " if self._is_panel else "", len(self._exported.inputs)
        shapes = [f"{series}steps", *([f"{series}steps + {self._goal.horizon}, {inputs}"] if inputs else [])]
        return traced(self._predict, shapes, [f"steps >= {self._least}", *([f"steps <= {self._most}"] if self._dated else [])])

    def _predict(self, *arguments: jax.Array) -> jax.Array:
        exported, goal = self._exported, self._goal
        history = self._history(*(arguments if self._is_panel else (values[None] for values in arguments)))
        repeats = Medians(self._first, self._most + goal.horizon).forecast(exported.model, exported.state, history)
        predicted, latest = jnp.median(repeats[..., 0], axis=0), history.y[:, -1:]
        if goal.cumulative:
            predicted = jnp.maximum.accumulate(jnp.maximum(predicted, latest), axis=1)
        high = goal.bounds.high if isinstance(goal.bounds, Interval) else jnp.inf
        predicted = jnp.where(jnp.isfinite(latest), jnp.clip(predicted, exported.fit["floor"][:, None], high), jnp.nan)
        return predicted if self._is_panel else predicted[0]

    def _history(self, values: jax.Array, inputs: jax.Array | None = None) -> History:
        """The newest steps, of which there are always equally many, so that the models' code meets fixed shapes."""
        horizon, window, steps = self._goal.horizon, self._window, jnp.asarray(values.shape[1])
        calendar, period, columns = self._data.calendar, self._exported.fit["period"], {}
        if inputs is not None:
            newest, future = ending_at(inputs, steps + horizon, window + horizon), np.arange(window + horizon) >= window
            for column, name in enumerate(self._exported.inputs):
                columns[name] = as_model_array(jnp.where(future & (name not in self._known), jnp.nan, newest[..., column]))
        phase = None
        if self._dated and period:
            every_step = self._first + np.arange(self._most + horizon)
            phases = jnp.asarray(calendar.phase(every_step, period))
            phase = as_model_array(jnp.nan_to_num(ending_at(phases[None], steps + horizon, window + horizon)[0]))
        return History(
            targets=(self._goal.target[0].column.name,),
            target=ending_at(values[..., None], steps, window),
            keys=tuple(self._exported.fit["keys"]),
            inputs=columns,
            start=self._first + steps - window,  # type: ignore[arg-type]
            period=period,
            phase=phase,
            horizon=horizon,
            known=self._known,
        )

    def require_same_forecast(self, program: jax.export.Exported) -> None:
        """Compares the program with the model itself on the goal's data, in each series that reaches the origin."""
        exported, data, goal = self._exported, self._data, self._goal
        history = data.view(min(data.end, self._first + self._trained - data.grid.start), goal.horizon)
        if history.steps < self._least or (self._dated and history.start != self._first):
            raise NoProgram("it is checked on the goal's data, which no longer hold all that it was trained on")
        inputs = [np.stack([history.inputs[name] for name in exported.inputs], axis=2)] if exported.inputs else []
        # It runs once, so optimizing it would take longer than it saves.
        call = jax.jit(program.call, compiler_options={"xla_backend_optimization_level": 0})
        found = call(*(values if self._is_panel else values[0] for values in (history.y, *inputs)))
        own = exported.model.forecast(exported.state, history).median()
        if goal.cumulative:
            own = np.maximum.accumulate(np.maximum(own, history.y[:, -1:]), axis=1)
        own = np.clip(own, exported.fit["floor"][:, None], goal.bounds.high if isinstance(goal.bounds, Interval) else np.inf)
        agree = np.isclose(found, own, rtol=_TOLERANCE, atol=_TOLERANCE * np.nan_to_num(arrays.deviation(history.y, 1)))
        if not agree[np.isfinite(own + history.y[:, -1:])].all():
            raise NoProgram("traced by JAX, it did not give the model's own forecast on the goal's data")
