"""The path that a search took, and what its gain is worth beside the model's error."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from epidsl.diagnostics import Code, Record, counted, listing
from epidsl.ir.expressions import Expr
from epidsl.ir.optimize import Optimize
from epidsl.ir.printing import label
from epidsl.tables import Table
from epidsl.view import Array

if TYPE_CHECKING:
    from epidsl.goals.optimize.search import Walk

PATH_COLUMNS = ("row", "step", "changed", "objective", "feasible")


def path_table(walk: Walk, numbers: Array, controls: list[str], targets: list[str], sign: int) -> pd.DataFrame:
    """Step 0 is each row as it was."""
    settings, before = walk.settings, walk.before
    in_range = (settings.start == 0).all(axis=1)
    first = walk.rows, settings.current, before.targets, before.cost, walk.meets(before) & in_range
    later = ((point.rows, settings.written(point.steps, point.rows), *point[2:]) for point in walk.path)
    parts = [np.concatenate(part) for part in zip(first, *later, strict=True)]
    order = np.argsort(parts[0], kind="stable")
    rows, values, predicted, cost, feasible = (part[order] for part in parts)
    step = np.arange(len(rows)) - np.searchsorted(rows, rows)
    moved = (values != np.roll(values, 1, axis=0)) & (step > 0)[:, None]
    changed = pd.array([", ".join(np.array(controls, object)[which]) or None for which in moved], "str")
    return pd.DataFrame(
        {
            "row": numbers[rows],
            "step": step,
            "changed": changed,
            **dict(zip(controls, values.T, strict=True)),
            **dict(zip(targets, predicted.T, strict=True)),
            "objective": sign * cost,
            "feasible": feasible,
        }
    )


def held_out_errors(metrics: pd.DataFrame, model: str, targets: list[str]) -> dict[str, float]:
    rows = metrics[(metrics.model == model) & (metrics.part == "test") & (metrics.metric == "rmse")]
    return rows.set_index("target").value.reindex(targets).astype(float).to_dict()


def objective_errors(objective: Expr, solved: Table, errors: dict[str, float]) -> Array:
    """For each row, how far the objective moves when each target is off by its test error."""
    quiet = solved.but(record=Record())
    centre, squares = quiet.numbers(objective), np.zeros(len(solved))
    for target, error in errors.items():
        moves = (quiet.with_columns({target: quiet.frame[target] + side * error}).numbers(objective) - centre for side in (1, -1))
        squares += np.fmax(*(move**2 for move in moves))
    return np.sqrt(squares)


def findings(goal: Optimize, solutions: pd.DataFrame, numbers: Array, errors: Array, record: Record) -> list[str]:
    def warned(message: str, hint: str) -> str:
        record.add(Code.FIT_WARNING, message, goal.place, hint)
        return f"{message[0].upper()}{message[1:]}."

    objective = goal.minimize or goal.maximize
    assert objective
    before, after, feasible = (solutions[name].to_numpy() for name in ("objective_before", "objective_after", "feasible"))
    gains, many = (before - after) * (1 if goal.minimize else -1), len(solutions) > 1
    found, compared = [], feasible & np.isfinite(gains)
    if compared.any():
        start, end, gain, error = (np.median(values[compared]) for values in (before, after, gains, errors))
        where = f" (medians over {counted(compared.sum(), 'row')})" * many
        beside = "" if np.isnan(error) or not error else f", beside a test error of {error:.3g}"
        found.append(
            f"The predicted `{label(objective)}` goes from {start:.5g} to {end:.5g}: a gain of {gain:.3g}{beside}{where}."
        )
        if np.isnan(error):
            found.append(warned("the model was not tested, so nothing shows that the gain is real", "give its goal a `test`"))
        elif small := int((compared & (gains > 0) & (gains < errors)).sum()):
            message = "the gain is smaller than the model's test error" + f" in {counted(small, 'row')}" * many
            found.append(warned(f"{message}, so it may not be real", "confirm it by a trial before changing the process"))
    unknown = np.isnan(after)
    if (failed := ~feasible & ~unknown).any():
        rows = f" for {counted(failed.sum(), 'row')} ({listing(numbers[failed])})" * many
        message = f"no feasible setting was found{rows}, and `solutions` shows the nearest miss"
        found.append(warned(message, "widen the controls, relax `subject_to`, or try another `method`"))
    if unknown.any():
        message = f"the objective cannot be predicted for {counted(unknown.sum(), 'row')} ({listing(numbers[unknown])})"
        found.append(warned(message, "look for a missing input or column; `inputs = [..] |> impute()` fills missing inputs"))
    return found
