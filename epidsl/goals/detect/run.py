"""Sets each count's threshold, and makes the table of alarms."""

from __future__ import annotations

import numpy as np
import pandas as pd

from epidsl.common.diagnostics import Code, counted
from epidsl.goals.base import Context, GoalResult, Lowered
from epidsl.goals.detect import methods
from epidsl.goals.detect.chance import false_alarm_rate
from epidsl.goals.detect.findings import findings
from epidsl.goals.detect.plan import Monitoring
from epidsl.language.ir.surveillance import Detect

_LEAST_STEPS_DRAWN = 52


def run(lowered: Lowered[Detect, Monitoring], context: Context) -> GoalResult:
    goal, monitoring = lowered.goal, lowered.data
    grid, cells = monitoring.grid, monitoring.cells
    verdicts = _judge(monitoring)
    if failed := int((verdicts["method"].notna() & verdicts["threshold"].isna()).sum()):
        message = f"no threshold for {counted(failed, 'count')}: too many past values are missing for the regression"
        context.log.add(Code.FIT_WARNING, message, goal.place_of("method"), "widen `window`, or use `ears()`")
    keys = grid.key_frame.iloc[cells.series].reset_index(drop=True)
    shown = verdicts[["observed", "expected", "threshold", "alarm", "score", "method"]]
    shown.loc[verdicts["too_few"], ["expected", "threshold", "score"]] = np.nan
    alarms = pd.concat([keys, grid.times(cells.steps).rename("time"), shown], axis=1)

    # The report draws the thresholds that `min_cases` leaves out of the table too, so that its lines do not break.
    drawn = verdicts.assign(
        time=alarms["time"], series=cells.series, step=cells.steps, name=np.array(monitoring.names)[cells.series]
    )
    details = {"verdicts": drawn, "earlier": _earlier(monitoring)}
    return GoalResult(goal, {"alarms": alarms}, list(findings(goal, monitoring, verdicts)), details, keys=tuple(keys))


def _earlier(monitoring: Monitoring) -> pd.DataFrame:
    """The counts that lead up to a short `over`, so that its figure has something to compare with."""
    steps = monitoring.cells.steps
    before = np.arange(max(steps.max() + 1 - _LEAST_STEPS_DRAWN, 0), steps.min())
    series, offsets = np.nonzero(np.isfinite(monitoring.history.counts[:, before]))
    observed = monitoring.history.counts[series, before[offsets]]
    return pd.DataFrame({"series": series, "time": monitoring.grid.times(before[offsets]), "observed": observed})


def _judge(monitoring: Monitoring) -> pd.DataFrame:
    """A row for each cell. Besides the results, it has the `chance` of a false alarm and an `urgency` to sort alarms by."""
    cells, history = monitoring.cells, monitoring.history
    observed = history.counts[cells.series, cells.steps]
    expected, threshold, chance = np.full((3, len(cells)), np.nan)
    alarm, too_few = np.zeros((2, len(cells)), bool)
    names = np.full(len(cells), None, object)
    for assignment in monitoring.assignments:
        rows, found = assignment.rows, methods.thresholds(assignment.method, history, assignment.cells)
        expected[rows], threshold[rows], too_few[rows] = found.expected, found.threshold, found.too_few
        alarm[rows], names[rows] = found.alarms(observed[rows]), assignment.name
        if len(monitoring.grid.keys) > 1:
            chance[rows] = false_alarm_rate(assignment, history, found)
    # C3 can alarm whatever the count.
    threshold[threshold == -np.inf] = 0
    score = (observed - expected) / np.where(threshold > expected, threshold - expected, np.nan)
    # An alarm without a score is a rise from a flat baseline, where one case is the natural unit.
    urgency = np.where(np.isnan(score), observed - expected, score)
    results = {"observed": observed, "expected": expected, "threshold": threshold, "alarm": alarm, "score": score}
    return pd.DataFrame(results | {"method": pd.array(names, "str"), "too_few": too_few, "chance": chance, "urgency": urgency})
