"""Reads the columns that a decision rests on, where an empty or impossible cell is an error."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from epidsl.common.arrays import Array
from epidsl.common.diagnostics import Code, Span, fault, listing
from epidsl.data import Table
from epidsl.data.cells import key_texts
from epidsl.language.ir.expressions import Column, Expr
from epidsl.language.ir.printing import label


def numbers(table: Table, expr: Expr, low: float = -np.inf, high: float = np.inf, whole: bool = False) -> Array:
    values = table.numbers(expr)
    refuse(table, np.isnan(values), f"`{label(expr)}` is missing", expr.place, "fill it in, or `filter` those rows out")
    bounds = f"at least {low:g}" if high == np.inf else f"from {low:g} to {high:g}"
    refuse(table, (values < low) | (values > high), f"`{label(expr)}` must be {bounds}, but is not", expr.place)
    refuse(table, (values % 1 != 0) & whole, f"`{label(expr)}` counts people, but is a fraction", expr.place, "`round` it")
    return values


def refuse(table: Table, wrong: Array, complaint: str, span: Span | None, hint: str | None = None) -> None:
    if wrong.any():
        noun = "rows" if wrong.sum() > 1 else "row"
        raise fault(Code.UNUSABLE_DATA, f"{complaint} in {noun} {listing(table.rows[wrong])}", span, hint)


def require_keys(table: Table, keys: Sequence[Column], noun: str, span: Span | None, hint: str) -> None:
    """Each row must have keys, and keys of its own."""
    for key in keys:
        refuse(table, table.column(key).isna().to_numpy(), f"`{key.name}` is empty", key.place)
    groups, key_frame = table.groups(keys)
    if len(repeated := np.flatnonzero(np.bincount(groups) > 1)):
        which = f": {key_texts(key_frame, repeated)}" if keys else ""
        raise fault(Code.REPEATED_KEY, f"there are several rows for one {noun}{which}", span, hint)


def require_free(taken: Iterable[str], added: Iterable[str], span: Span | None) -> None:
    if clashes := sorted(set(taken) & set(added)):
        raise fault(Code.NAME_CLASH, f"the results would have two columns `{clashes[0]}`", span, "`rename` yours first")


def area_names(areas: pd.DataFrame, rows: Array) -> str:
    return key_texts(areas, rows) if len(areas.columns) else "the population"


def one_for_each_area(table: Table, expr: Expr, noun: str, groups: Array, areas: pd.DataFrame) -> Array:
    """A share that all the strata of an area have in common."""
    values = pd.Series(numbers(table, expr, 0, 1)).groupby(groups)
    if len(varying := np.flatnonzero(~np.isclose(values.min(), values.max(), rtol=1e-9, atol=0))):
        message = f"the {noun} differs between the strata of {area_names(areas, varying)}"
        raise fault(Code.UNUSABLE_DATA, message, expr.place, "compute it for each area with `summarize`, and `join` it")
    return values.first().to_numpy()


def percent(share: float, digits: int = 3) -> str:
    """To that many significant digits, or more where it would pass for 100%."""
    while share < 1 - 1e-12 and float(f"{100 * share:.{digits}g}") == 100:
        digits += 1
    return np.format_float_positional(100 * share, digits, fractional=False, trim="-") + "%"


def digits_apart(values: Iterable[float], mark: float) -> int:
    """The significant digits, from 3, at which each value still reads as above or below `mark` if it is."""
    differing = [value for value in values if not np.isclose(value, mark, rtol=1e-11, atol=0)]
    return next((n for n in range(3, 12) if all(f"{value:.{n}g}" != f"{mark:.{n}g}" for value in differing)), 12)
