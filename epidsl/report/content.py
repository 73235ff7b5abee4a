"""The pieces that the report and the terminal summary are made of. Every string in them is plain text."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from epidsl.evidence.findings import figure
from epidsl.report.charts.layout import Chart
from epidsl.tables.cells import as_text, counted, kind_of, normalized
from epidsl.view import Array

PALETTE = ("#0072b2", "#d55e00", "#009e73", "#b5529a", "#d99400", "#3aa5dc", "#332288", "#8a8a1e", "#882255")
"""Okabe and Ito's colours, darkened where a thin line needs it, then Tol's."""
EMPTY = "-"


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


def percents(shares: ArrayLike, sign: str = "") -> list[str]:
    values = 100 * np.asarray(shares, float)
    return [EMPTY if np.isnan(v) else f"{v:{sign}z,.0f}%" if abs(v) < 1e6 else f"{v:{sign}.0e}%" for v in values.tolist()]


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


def listed(title: str, frame: pd.DataFrame, rows: int, columns: int, file: str, note: str = "") -> Listed:
    """The top left corner of any table. Whole numbers may be years or codes, so they are left as they are."""
    corner, cells = frame.iloc[:rows, :columns], {}
    numeric = [str(name) for name, values in corner.items() if kind_of(values) == "numbers"]
    for name, values in corner.items():
        measured = name in numeric and (values.dropna() % 1 != 0).any()
        cells[str(name)] = [number(v) for v in values] if measured else [cut(cell, 200) for cell in texts(values)]
    return Listed(title, cells, numeric, sentences(note, left_out(frame, file, rows, columns)))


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
