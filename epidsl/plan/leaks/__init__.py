"""The leaks that only the data can show. `check.lineage` finds those that the spec alone shows, before any file is read."""

from __future__ import annotations

from weakref import WeakKeyDictionary

import numpy as np

from epidsl.ir.goals import ModelGoal
from epidsl.plan.forecast import ForecastPlan
from epidsl.plan.leaks.audit import require_unmoved
from epidsl.plan.leaks.restated import require_no_restated_target
from epidsl.plan.leaks.sights import Fit
from epidsl.plan.leaks.usage import Usage
from epidsl.plan.rows import RowPlan
from epidsl.tables import Tables

# A run checks each goal before the first fit, and again when its turn comes.
_passed: WeakKeyDictionary[Tables, set[ModelGoal]] = WeakKeyDictionary()


def require_no_leak(plan: ForecastPlan | RowPlan) -> None:
    """Refuses a goal whose tested fits see what they are tested on."""
    passed = _passed.setdefault(plan.study.tables, set())
    if plan.goal not in passed and (fits := _tested_fits(plan)):
        usage = Usage(plan.goal, plan.study.tables, plan.grid)
        require_unmoved(usage, fits)
        require_no_restated_target(usage)
        passed.add(plan.goal)


def _tested_fits(plan: ForecastPlan | RowPlan) -> list[Fit]:
    if isinstance(plan, ForecastPlan):
        return [Fit(steps, plan.test.horizon) for steps in plan.test.origins]
    return [Fit(split.steps, hidden=split.hidden, tested=np.flatnonzero(plan.tested(split))) for split in plan.tests()]
