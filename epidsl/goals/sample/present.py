"""The section of a `sample` goal: how many people to sample where. The draw is never shown, since reports are passed on."""

from __future__ import annotations

from epidsl.figures.content import TextTable, preview
from epidsl.figures.formatting import numbers, texts
from epidsl.goals.base import GoalResult
from epidsl.goals.presenting import PREVIEW_ROWS, Occasion, Section
from epidsl.language.ir.expressions import Column
from epidsl.language.ir.survey import Sample


def present(result: GoalResult, occasion: Occasion) -> Section:
    return Section(answer=[_plan(result, occasion.rows, occasion.letters)])


def _plan(result: GoalResult, rows: int, letters: int) -> TextTable:
    """A row for each stratum. A long plan of two keys is crossed, or summed over the second if that leaves it too wide."""
    goal, plan = result.goal, result.tables["plan"]
    assert isinstance(goal, Sample)
    keys = list(dict.fromkeys(column.name for column in (*goal.area, *goal.strata) if isinstance(column, Column)))
    crossed = len(keys) == 2 and plan[keys[1]].nunique() <= letters // 10
    if len(keys) < 2 or len(plan) <= (min(rows, PREVIEW_ROWS) if crossed else rows):
        return preview("People to sample in each stratum", plan[[*keys, "n"]], rows, letters, "plan.csv")
    totals = plan.groupby(keys[0], sort=False)["n"].agg(["size", "sum"]).head(rows)
    cells, title = {"strata": numbers(totals["size"])}, f"People to sample, by {keys[0]}"
    if crossed:
        across = plan.pivot_table("n", keys[0], keys[1], "sum", sort=False).reindex(totals.index)
        cells = dict(zip(texts(across.columns.to_series()), (numbers(values) for _, values in across.items()), strict=True))
        title += f" and {keys[1]}"
    cells["in all"] = numbers(totals["sum"])
    note = "`plan.csv` has every stratum." if not crossed or len(totals) < plan[keys[0]].nunique() else ""
    return TextTable(title, {keys[0]: texts(totals.index.to_series())} | cells, cells, note, file="plan.csv")
