"""Draws a sample from a register, once it is known to list the frame's people, each of them once."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from epidsl.common.arrays import Array
from epidsl.common.diagnostics import Code, counted, fault, listing
from epidsl.data import Table
from epidsl.data.cells import end_to_end, group_numbers, key_texts, kind_of
from epidsl.goals import columns
from epidsl.language.ir.expressions import Column
from epidsl.language.ir.survey import Sample

_TOLERANCE = 0.05
"""A census and a register seldom agree to the person. Past this share of a stratum, they are different populations."""
_ID_NAME = re.compile(
    r"(person|patient|resident|participant|subject|individual|citizen|national|nhs)(id|no|nr|number|code)?|[pu]?id|uuid|ssn|mrn"
)
_SHARED_NAME = re.compile(r"\bage|birth|dob|year|date|house|family|address|street|zip|post")


def drawn(goal: Sample, register: Table, frame: Table, keys: list[Column], population: Array, sizes: Array) -> Array:
    """The register's rows in a simple random sample of each stratum, in the register's order."""
    both = [end_to_end([frame.column(key), register.column(key, "the register")]) for key in keys]
    groups, firsts = group_numbers(both, len(frame) + len(register))
    planned, listed = groups[: len(frame)], groups[len(frame) :]
    _require_each_once(goal, register, keys, listed)
    counts = np.bincount(listed, minlength=len(firsts))[planned]
    _require_match(goal, register, frame.frame[[key.name for key in keys]], counts, population, sizes)
    if len(outside := np.flatnonzero(~np.isin(listed, planned))):
        names = key_texts(register.frame[[key.name for key in keys]], outside[np.unique(listed[outside], return_index=True)[1]])
        message = f"{counted(len(outside), 'row')} of the register cannot be drawn, being in no stratum: {names}"
        register.warn(message, goal.place_of("register_"))
    wanted = np.zeros(len(firsts), np.int64)
    wanted[planned] = sizes
    shuffled = np.random.default_rng(goal.seed).permutation(len(register))
    turns = pd.Series(listed[shuffled]).groupby(listed[shuffled]).cumcount().to_numpy()
    return np.sort(shuffled[turns < wanted[listed[shuffled]]])


def _require_match(goal: Sample, register: Table, strata: pd.DataFrame, counts: Array, population: Array, sizes: Array) -> None:
    place, gap = goal.place_of("register_"), np.abs(counts - population)
    hint = "use the whole register, or count the frame from it with `summarize(by = [..], people = count())`"

    def mismatch(rows: Array) -> str:
        worst = rows[np.argmax(gap[rows] / np.maximum(population[rows], 1))]
        others = f", and differs in {len(rows) - 1:,} more of the strata" if len(rows) > 1 else ""
        return (
            f"the register does not match the frame: it lists {counts[worst]:,} in {key_texts(strata, np.array([worst]))}, "
            f"where the frame has {population[worst]:,.0f}{others}"
        )

    if len(short := np.flatnonzero(counts < sizes)):
        raise fault(
            Code.IMPOSSIBLE, f"the register has fewer people than the plan needs in {key_texts(strata, short)}", place, hint
        )
    if len(far := np.flatnonzero(gap > np.maximum(_TOLERANCE * population, 1))):
        raise fault(Code.UNUSABLE_DATA, mismatch(far), place, hint)
    if len(near := np.flatnonzero(gap >= 1)):
        register.warn(mismatch(near), place, hint)


def _require_each_once(goal: Sample, register: Table, keys: list[Column], strata: Array) -> None:
    """Messages give row numbers, never the cells: they name people, and reports are passed on."""
    if goal.id == "auto":
        _look_for_repeats(goal, register, keys, strata)
    elif goal.id:
        identity = register.columns(goal.id)
        for column in identity:
            columns.refuse(
                register, register.column(column).isna().to_numpy(), f"the register's `{column.name}` is empty", column.place
            )
        names = [column.name for column in identity]
        if (again := _comparable(register.frame[names]).duplicated().to_numpy()).any():
            hint = "someone listed twice is twice as likely to be drawn: keep one row for each person"
            raise fault(Code.REPEATED_KEY, _repeats(register, again, f"`{'` and `'.join(names)}`"), goal.place_of("id"), hint)


def _look_for_repeats(goal: Sample, register: Table, keys: list[Column], strata: Array) -> None:
    """Repeats are an error where a column plainly identifies people, and a warning where different people may look alike."""
    place = goal.place_of("register_")
    hint = "keep one row for each person; if these are different people, set `id` to what tells them apart, or to `none`"
    cells = _comparable(register.frame.drop(columns=[key.name for key in keys]))
    # A column with few values, such as a person's number within a household, identifies nobody.
    varied = {name: count for name, count in cells.nunique().items() if count >= max(len(cells) / 10, min(len(cells) / 2, 10))}
    named = [name for name in varied if _ID_NAME.fullmatch(re.sub(r"[\W_]", "", name.casefold()))]
    if named:
        # The one that repeats most, since `id` may only number the rows beside `person`.
        name = max(named, key=lambda name: cells[name].count() - varied[name])
        known = cells[name].notna().to_numpy()
        again, what = cells[name].duplicated().to_numpy() & known, f"`{name}`"
        # Numbers that start afresh in each district repeat often, but never within a stratum.
        within_stratum = pd.MultiIndex.from_arrays([strata, cells[name]])[known].has_duplicates
        certain = within_stratum or varied[name] > 0.9 * known.sum()
    else:
        again, what = pd.MultiIndex.from_arrays([strata, *(values for _, values in cells.items())]).duplicated(), "cells"
        distinct = len(cells) - again.sum()
        certain = any(
            count >= max(0.9 * distinct, 10) and not _SHARED_NAME.search(name.casefold()) for name, count in varied.items()
        )
    if again.any() and certain:
        raise fault(Code.REPEATED_KEY, _repeats(register, again, what), place, hint)
    if again.any() and varied:
        register.warn(_repeats(register, again, what), place, hint)
    elif again.any():
        register.note("no column of the register tells people apart, so anyone listed twice would go unnoticed", place)


def _comparable(cells: pd.DataFrame) -> pd.DataFrame:
    """Text that was typed twice may differ in case and spacing."""
    plain = {name: values.str.strip().str.lower() if kind_of(values) == "text" else values for name, values in cells.items()}
    return pd.DataFrame(plain, cells.index)


def _repeats(register: Table, again: Array, what: str) -> str:
    rows = counted(int(again.sum()), "row")
    return f"the register repeats the {what} of an earlier row in {rows}: {listing(register.rows[again])}"
