"""The pieces that the report and the terminal summary are made of. Every string in them is plain text."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from epidsl.common.arrays import Array
from epidsl.common.diagnostics import counted
from epidsl.common.printable import width
from epidsl.data.cells import as_text, kind_of, normalized
from epidsl.evaluation.findings import figure
from epidsl.figures.charts.layout import Chart

PALETTE = ("#0072b2", "#d55e00", "#009e73", "#b5529a", "#d99400", "#3aa5dc", "#332288", "#8a8a1e", "#882255")
"""Okabe and Ito's colours, darkened where a thin line needs it, then Tol's."""
EMPTY = "-"
_LONGEST_UNWRAPPED = 24


@dataclass(frozen=True)
class Listed:
    """A table, ready to read."""

    title: str
    columns: Mapping[str, Sequence[str]]
    numeric: Collection[str] = ()
    note: str = ""
    """In prose, here and below, backticks mark code."""
    colors: Sequence[str] = ()
    """Of each row's model or team."""

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*self.columns.values(), strict=True))

    @property
    def numeric_flags(self) -> list[bool]:
        return [name in self.numeric for name in self.columns]


@dataclass(frozen=True)
class Figure:
    name: str
    """Of its files."""
    title: str
    caption: str
    """What to look for."""
    chart: Chart
    data: pd.DataFrame


@dataclass(frozen=True)
class Facts:
    """What one model's final fit found."""

    model: str
    color: str
    parts: Mapping[str, Mapping[str, str]]
    """The values of the model itself, under "", and of each of its members."""
    equations: Mapping[str, str] = field(default_factory=dict)
    """Each with a sentence on it."""


@dataclass(frozen=True)
class Subheading:
    text: str
    note: str = ""


Piece = Listed | Figure | Facts | Subheading


def number(value: float) -> str:
    return EMPTY if pd.isna(value) else figure(value)


def numbers(values: ArrayLike, like: ArrayLike | None = None) -> list[str]:
    """With the same decimals, enough for about four digits of a typical one of `like`, so that a column lines up.

    Without `like`, whole numbers get none.
    """
    sizes = np.abs(np.asarray(values if like is None else like, float))
    sizes = sizes[np.isfinite(sizes)]
    # Rounding error is no guide.
    sizes = sizes[sizes > 1e-9 * sizes.max(initial=0)]
    decimals = max(2 - math.floor(math.log10(np.median(sizes)) - 0.5), 0) if len(sizes) else 0
    floats = np.asarray(values, float)
    decimals *= like is not None or bool((floats[np.isfinite(floats)] % 1).any())
    return [f"{value:z,.{decimals}f}" if decimals < 7 and abs(value) < 1e12 else number(value) for value in floats.tolist()]


def whole_percent(share: float) -> str:
    """Whole, unless that would pass for a perfect score."""
    if np.isnan(share):
        return EMPTY
    if 0.995 <= share < 1:
        return f"{math.floor(1000 * share) / 10}%"
    return f"{100 * share:z,.0f}%" if abs(share) < 1e4 else f"{100 * share:.0e}%"


def p_value(p: float) -> str:
    return EMPTY if np.isnan(p) else "< 0.001" if p < 0.001 else f"{p:.3f}" if p < 0.1 else f"{p:.2f}"


def stated_p(p: float) -> str:
    return f"p {'= ' * bool(p >= 0.001)}{p_value(p)}"


def texts(values: pd.Series) -> list[str]:
    """Cells as they are written in the results."""
    return as_text(normalized(values)).fillna("").tolist()


def names(keys: pd.DataFrame) -> list[str]:
    """What each row's series or area is called."""
    parts = [texts(values) for _, values in keys.items()]
    return [", ".join(filter(None, row)) for row in zip(*parts, strict=True)] if parts else [""] * len(keys)


def listed(title: str, frame: pd.DataFrame, rows: int, letters: int, file: str) -> Listed:
    """The first rows of any table, with the columns that fit a line: the first, and the last, which is often the newest."""
    columns: dict[int, tuple[str, list[str]]] = {}
    last = len(frame.columns) - 1
    for place in dict.fromkeys([0, last, *range(last)] if last >= 0 else []):
        name, cells = str(frame.columns[place]), _cells(frame.iloc[:rows, place])
        letters -= 2 + min(max(map(width, [name, *cells])), _LONGEST_UNWRAPPED)
        if letters < 0 and len(columns) >= 2:
            break
        columns[place] = name, cells
    numeric = [name for place, (name, _) in columns.items() if kind_of(frame.iloc[:0, place]) == "numbers"]
    return Listed(title, dict(columns[place] for place in sorted(columns)), numeric, left_out(frame, file, rows, len(columns)))


def _cells(values: pd.Series) -> list[str]:
    """Whole numbers may be years or codes, so they are left as they are."""
    measured = kind_of(values) == "numbers" and (values.dropna() % 1 != 0).any()
    return [number(value) for value in values] if measured else [cut(cell, 200) for cell in texts(values)]


def left_out(frame: pd.DataFrame, file: str, rows: int, columns: int | None = None) -> str:
    sizes = ((len(frame) - rows, "more row"), (len(frame.columns) - columns if columns else 0, "more column"))
    rest = " and ".join(counted(count, noun) for count, noun in sizes if count > 0)
    return f"`{file}` has {rest}." if rest else ""


def cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


def sentences(*parts: str) -> str:
    return " ".join(filter(None, parts))


def evenly(count: int, most: int) -> Array:
    """At most `most` positions, spread from the first to the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def condensed(findings: Sequence[str]) -> list[str]:
    """A closing sentence that several findings share, and that no other contradicts, is said once."""
    parts = [finding.rpartition(". ") for finding in findings]
    endings = [ending for start, _, ending in parts if start]
    if len(endings) < 2 or len(set(endings)) > 1 or not all(start for start, _, _ in parts[: len(endings)]):
        return list(findings)
    starts = [f"{start}." for start, _, _ in parts[: len(endings)]]
    return [*starts, f"In each case, {endings[0][0].lower()}{endings[0][1:]}", *findings[len(endings) :]]
