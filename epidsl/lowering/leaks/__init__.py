"""The leaks that only the data can show. `check.lineage` finds those that the spec alone shows, before any file is read."""

from __future__ import annotations

from weakref import WeakKeyDictionary

import numpy as np

from epidsl.data import Tables
from epidsl.language.ir.goals import ModelGoal
from epidsl.lowering.forecast import ForecastData
from epidsl.lowering.leaks.audit import require_unmoved
from epidsl.lowering.leaks.restated import require_no_restated_target
from epidsl.lowering.leaks.sights import Fit
from epidsl.lowering.leaks.usage import Usage
from epidsl.lowering.rows import RowData

# A run checks each goal before the first fit, and again when its turn comes.
_passed: WeakKeyDictionary[Tables, set[ModelGoal]] = WeakKeyDictionary()


def require_no_leak(plan: ForecastData | RowData) -> None:
    """Refuses a goal whose tested fits see what they are tested on."""
    passed = _passed.setdefault(plan.study.tables, set())
    if plan.goal not in passed and (fits := _tested_fits(plan)):
        usage = Usage(plan.goal, plan.study.tables, plan.grid)
        require_unmoved(usage, fits)
        require_no_restated_target(usage)
        passed.add(plan.goal)


def _tested_fits(plan: ForecastData | RowData) -> list[Fit]:
    if isinstance(plan, ForecastData):
        return [Fit(steps, plan.test.horizon) for steps in plan.test.origins]
    return [Fit(split.steps, hidden=split.hidden, tested=np.flatnonzero(plan.tested(split))) for split in plan.tests()]
