"""Tells a total from its parts by their numbers, whatever it is called."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from epidsl.common.arrays import Array
from epidsl.common.diagnostics import Code, Span, counted, fault
from epidsl.data import cells
from epidsl.data.table import Table
from epidsl.language.ir.expressions import Apply, Assignment, Column
from epidsl.language.ir.printing import name_text

if TYPE_CHECKING:
    from jaxtyping import Bool, Float, Int

SURE = 1000
"""The odds against chance at which rows are taken for totals."""
_LIKELY = 100
_ROUGH = 20
"""The odds given to a match within 0.2%, as when figures are rounded, or a few cases have no known place."""
_MOST_WITNESSES = 12
_MOST_LABELS = 5000
_GLANCE = 20_000


def is_total_label(label: str) -> bool:
    words = label.casefold().rstrip(":：").split()
    return bool(words and {"".join(words), words[0]} & set(cells.TOTAL_LABELS))


def odds_of_adding_up(amounts: Float[Array, " N"], marked: Bool[Array, " N"], groups: Int[Array, " N"]) -> float | None:
    """The odds against chance that in most groups the marked rows equal the sum of the others.

    A count of about n hits a given sum about once in n times, so the odds are the product of the totals that match.
    A total that repeats counts once, and round numbers count without their zeros: 40 + 60 = 100 proves little.
    They are 0 if most groups do not add up, and None if no group has two parts to compare.
    """
    present = np.nan_to_num(amounts)
    whole = bool((present == np.floor(present)).all())
    totals, sums = np.bincount(groups, present * marked), np.bincount(groups, present * ~marked)
    comparable = (np.bincount(groups, (present != 0) & ~marked) > 1) & (np.bincount(groups, marked & ~np.isnan(amounts)) > 0)
    if not comparable.any():
        return None
    exact = comparable & (totals > 0) & (sums == totals) & whole
    if 2 * exact.sum() <= comparable.sum():
        near = comparable & (totals > 0) & np.isclose(sums, totals, rtol=2e-3)
        return _ROUGH if 2 * near.sum() > comparable.sum() else 0
    common = int(np.gcd.reduce(np.clip(np.abs(present), 0, 2**53).astype(np.int64)))
    roundness = common // int(str(common).rstrip("0"))
    return math.prod(np.minimum(np.unique(totals[exact])[-20:] / roundness, 1e9).tolist())


def _odds_of_covering(amounts: Float[Array, " N"], marked: Bool[Array, " N"], groups: Int[Array, " N"]) -> float:
    """The odds for rows that are never less than the sum of the others, and at most 5% more.

    So is a total beside parts that are suppressed, or that leave out the cases of unknown place. It is never sure.
    """
    present = np.nan_to_num(amounts)
    totals, sums = np.bincount(groups, present * marked), np.bincount(groups, present * ~marked)
    comparable = (np.bincount(groups, (present > 0) & ~marked) > 1) & (totals > 0)
    totals, sums = totals[comparable], sums[comparable]
    if (totals < sums).any() or (sums >= 0.95 * totals).sum() < 0.9 * len(totals):
        return 0
    witnesses = len(np.unique(totals[totals > sums]))
    return _LIKELY if witnesses >= 5 else _ROUGH if witnesses >= 2 else 0


@dataclass(frozen=True)
class Total:
    """A label whose rows add up those of the column's other labels."""

    column: str
    label: object
    odds: float
    levels: int = 1
    """How many times over the other labels add up to it: 2 for a nation listed with its regions and their districts."""

    @property
    def written(self) -> str:
        """The label as a spec writes it."""
        return f'"{self.label}"' if isinstance(self.label, str) else f"{self.label:.15g}"

    def rows(self, frame: pd.DataFrame) -> Bool[Array, " N"]:
        values = frame[self.column]
        return (values.isna() if self.label is None else values == self.label).to_numpy(bool)

    def condition(self) -> str:
        """What the other rows meet."""
        name = name_text(self.column)
        return f"not is_missing({name})" if self.label is None else f"{name} != {self.written}"


def totals_in(frame: pd.DataFrame, summed: Sequence[str], ignored: Collection[str] = ()) -> Iterator[Total]:
    """The labels that total the `summed` columns, at most one from each of the other columns."""
    if len(frame) < 3:
        return
    amounts = amounts_in(frame[summed[0]])
    for name, values in frame.items():
        if name in (*summed, *ignored) or not _may_hold_labels(values):
            continue
        codes, labels = pd.factorize(values, use_na_sentinel=False)
        sums = np.bincount(codes, np.nan_to_num(amounts))
        largest = int(sums.argmax())
        label, rest = labels[largest], sums.sum() - sums[largest]
        # However the rows are grouped, a total is as large as the rest. Few labels are, so this spares most of the work.
        times = sums[largest] / rest if rest > 0 else 0
        if isinstance(label, str) and is_total_label(label):
            # Subtotals under the same label count everything once more for each level.
            if any(abs(times - levels) <= 0.1 for levels in (1, 2, 3)):
                yield Total(str(name), label, math.inf)
        elif len(labels) > 2 and 0.8 <= times <= 3.3 and (odds := _odds(frame.drop(columns=name), summed, codes == largest)):
            odds = min(odds, _LIKELY) if _ends_a_lettered_list(label, list(labels)) else odds
            yield Total(str(name), None if pd.isna(label) else label, odds)
        if levels := _levels_below(sums):
            marked = codes == largest
            # Counted once for each level, the top is an ordinary total.
            flattened = frame.drop(columns=name).assign(**{summed[0]: np.where(marked, levels * amounts, amounts)})
            if (odds := _odds(flattened, summed[:1], marked)) >= SURE:
                yield Total(str(name), None if pd.isna(label) else label, odds, levels)


def _ends_a_lettered_list(label: object, labels: list[object]) -> bool:
    """Whether a label is the C of A, B, C. It is named like a part, so its numbers alone do not make it a sure total."""
    letters = sorted(other.upper() for other in labels if isinstance(other, str))
    return letters == list(ascii_uppercase[: len(labels)]) and str(label).upper() == letters[-1]


def _levels_below(sums: Array) -> int:
    """How many times over the other labels' sums make up the largest, if that is exactly 2 to 4, as nested areas do. Else 0."""
    parts = np.sort(sums[sums > 0])
    # Multiples of one series, such as 1, 2, .. 7 times it, add up in many ways by mere arithmetic.
    if len(parts) < 6 or parts[-2] == parts[-1] or not (parts % parts[0]).any():
        return 0
    return next((levels for levels in (2, 3, 4) if parts[:-1].sum() == levels * parts[-1]), 0)


def amounts_in(values: pd.Series) -> Float[Array, " N"]:
    """A column as numbers, with NaN for a cell such as "<5"."""
    if cells.kind_of(values) == "text":
        codes, texts = cells.distinct(values)
        return cells.for_each_cell(cells.plain_numbers(texts), codes)
    return values.to_numpy(float, na_value=np.nan) if cells.kind_of(values) == "numbers" else np.full(len(values), np.nan)


def _may_hold_labels(values: pd.Series) -> bool:
    glance = values.iloc[:_GLANCE].dropna()
    whole = cells.kind_of(values) == "numbers" and bool((glance % 1 == 0).all())
    return (whole or cells.kind_of(values) == "text") and glance.nunique() <= _MOST_LABELS


def _odds(frame: pd.DataFrame, summed: Sequence[str], marked: Bool[Array, " N"]) -> float:
    """The best odds that the marked rows are totals, over the ways to group the rows.

    What adds up for each date and place also adds up for each date, so it is enough to group by one column at a time.
    """
    others = [name for name in frame if name not in summed]
    contexts = [name for name in others if cells.kind_of(frame[name]) == "dates" or _may_hold_labels(frame[name])]
    witnesses = [name for name in others if cells.kind_of(frame[name]) == "numbers"][:_MOST_WITNESSES]
    amounts = {name: amounts_in(frame[name]) for name in (*summed[:_MOST_WITNESSES], *witnesses)}
    best = 0.0
    for context in ([], *([frame[name]] for name in contexts[:_MOST_WITNESSES])):
        groups = cells.group_numbers(context, len(frame))[0]
        # A column that puts most of the marked rows apart from the others says nothing about them.
        if np.isin(groups[marked], groups[~marked]).mean() <= 0.5:
            continue
        best = max(best, _odds_of_covering(amounts[summed[0]], marked, groups))
        if odds_of_adding_up(amounts[summed[0]], marked, groups):
            best = max(best, math.prod(odds_of_adding_up(values, marked, groups) or 1 for values in amounts.values()))
        if best >= SURE:
            break
    return best


def without_totals(table: Table, keys: Sequence[str], summaries: Iterable[Assignment], place: Span | None) -> Table:
    """Without the rows that a sum by `keys` would count a second time. A total in a group of its own stays."""
    calls = [call for summary in summaries for call in summary.walk(Apply) if call.function == "sum"]
    used = list(dict.fromkeys(column.name for call in calls for column in call.walk(Column) if column.name in table.frame))
    # A sum with a condition chooses its rows itself.
    if any(cells.kind_of(table.frame[name]) != "numbers" and not cells.mostly_numbers(table.frame[name]) for name in used):
        return table
    for total in _candidates(table, used, keys):
        marked, groups = total.rows(table.frame), cells.group_numbers([table.frame[key] for key in keys], len(table))[0]
        twice = marked & np.isin(groups, groups[~marked])
        label = "empty" if total.label is None else total.written
        if total.levels > 1 and (twice.any() or _lacks_only(table, total, keys)):
            message = (
                f"`{total.column}` has nested levels, such as regions and their districts: "
                f"its other rows add up to {total.levels} times those where it is {label}"
            )
            raise fault(Code.AMBIGUOUS_DATA, message, place, "`filter` for one level first, or add `total_rows = keep`")
        if total.levels > 1 or not twice.any():
            continue
        rows = f"{counted(int(twice.sum()), 'row')} where `{total.column}` is {label}"
        choice = f"if it is a total, add `filter({total.condition()})` first; if not, add `total_rows = keep`"
        if total.odds >= SURE:
            table.note(f"`summarize` skipped {rows}, as the total of the others; `total_rows = keep` counts it too", place)
            table = table.without(twice)
        elif total.odds >= _LIKELY:
            raise fault(
                Code.AMBIGUOUS_DATA, f"the other rows add up, or nearly so, to the {rows}, perhaps by chance", place, choice
            )
        else:
            table.warn(f"`sum` counts the {rows}, though the other rows add up to the same", place, choice)
    return table


def _lacks_only(table: Table, total: Total, keys: Sequence[str]) -> bool:
    """Whether a `filter` has left out the top of nested levels and nothing else, and the sum would still mix the rest."""
    before = table.unfiltered
    if before is None or len(table) != (~total.rows(before.frame)).sum() or total.rows(table.frame).any():
        return False
    groups = cells.group_numbers([table.frame[key] for key in keys], len(table))[0]
    return bool(table.frame[total.column].groupby(groups).nunique().max() == table.frame[total.column].nunique())


def _candidates(table: Table, summed: list[str], keys: Sequence[str]) -> list[Total]:
    """The surest first. Once a `filter` has left out a part, only the table as it was before shows the total."""
    found: dict[str, Total] = {}
    for source in [table] if table.unfiltered is None else [table, table.unfiltered]:
        names = [name for name in summed if name in source.frame]
        for total in totals_in(source.frame, names, keys) if names else ():
            if total.column in table.frame and (total.column not in found or total.odds > found[total.column].odds):
                found[total.column] = total
    return sorted(found.values(), key=lambda total: (total.levels, -min(total.odds, SURE), not isinstance(total.label, str)))
