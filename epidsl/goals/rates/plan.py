"""Adds a table's rows up to groups by age bands, and gives each band its weight in the standard."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from epidsl.common.diagnostics import Code, counted, fault
from epidsl.data import Table
from epidsl.data.cells import as_text, key_texts
from epidsl.goals import columns
from epidsl.goals.base import Context, Lowered
from epidsl.goals.rates.bands import Band, match_bands, read_band
from epidsl.goals.rates.standards import STANDARDS
from epidsl.language.ir.expressions import Column
from epidsl.language.ir.printing import label
from epidsl.language.ir.surveillance import Rates

if TYPE_CHECKING:
    from jaxtyping import Float, Int

    from epidsl.common.arrays import Array

COLUMNS = ("cases", "population", "crude", "crude_lower", "crude_upper", "standardized", "lower", "upper")
_LARGEST = 1e15


@dataclass(frozen=True)
class Strata:
    """G groups by A age bands. Without `age`, there is one band and no standard."""

    keys: pd.DataFrame
    cases: Float[Array, "G A"]
    population: Float[Array, "G A"]
    ages: list[str]
    standard: Float[Array, " A"] | None = None
    title: str = ""
    """Of the standard, for prose."""

    def names(self, groups: Int[Array, " N"]) -> str:
        return key_texts(self.keys, groups) if len(self.keys.columns) else "the population"


@dataclass(frozen=True)
class _Ages:
    band: Int[Array, " R"]
    """Each row's band in the data."""
    band_names: list[str]
    stratum: Int[Array, " R"]
    """Each row's band in the standard."""
    stratum_names: list[str]
    weights: Float[Array, " A"]
    title: str


def lower(goal: Rates, context: Context) -> Lowered[Rates, Strata]:
    table = context.tables.table(goal.table)
    if not len(table):
        raise fault(Code.UNUSABLE_DATA, "the table has no rows", goal.place_of("table"), "check the filters before it")
    groups, keys = table.groups(table.columns(goal.by))
    columns.require_free(keys.columns, COLUMNS, goal.place_of("by"))
    cases, population = (columns.numbers(table, count, 0, _LARGEST) for count in (goal.cases, goal.population))
    if (over := cases > population).any():
        message = f"`{label(goal.cases)}` is more than `{label(goal.population)}` in {counted(int(over.sum()), 'row')}"
        table.warn(
            f"{message}, first in row {table.rows[over][0]}", goal.cases.place, "check that the population is not in thousands"
        )

    ages = None if goal.age is None else _ages(goal, goal.age, table)
    names, stratum = (ages.stratum_names, ages.stratum) if ages else (["all"], np.zeros(len(table), int))

    def totals(values: Float[Array, " R"]) -> Float[Array, "G A"]:
        return np.bincount(groups * len(names) + stratum, values, len(keys) * len(names)).reshape(len(keys), len(names))

    strata = Strata(keys, totals(cases), totals(population), names)
    if ages:
        _require_every_band(goal, strata, groups, ages)
        strata = replace(strata, standard=ages.weights, title=ages.title)
    if len(table) > len(keys) * (len(ages.band_names) if ages else 1):
        shared = "a group and age band" if ages else "a group"
        table.note(f"rows that share {shared} are added up, both their cases and their populations", goal.place_of("by"))
    _check_populations(goal, table, strata)
    return Lowered(goal, strata)


def _ages(goal: Rates, age: Column, table: Table) -> _Ages:
    texts = as_text(table.column(age))
    columns.refuse(table, texts.isna().to_numpy(), f"`{age.name}` is empty", age.place, "`filter` out rows of unknown age")
    codes, distinct = pd.factorize(texts)
    labels = distinct.tolist()
    if isinstance(goal.standard, Column):
        return _own_standard(goal.standard, table, codes, labels)
    standard = STANDARDS[goal.standard]
    matching = match_bands(labels, standard, age.place)
    for note in matching.notes:
        table.note(note, age.place)
    title, covered = standard.title, Band(matching.strata[0].start, matching.strata[-1].end)
    if covered != Band(0, math.inf):
        title += f" for ages {covered} only"
        hint = "such a rate compares only with others for the same ages; if the oldest band is open, write it like `85+`"
        table.warn(f"the age bands cover only {covered}, so the standard is cut to those ages", age.place, hint)
    bands = sorted(set(matching.band_of_label))
    band_of_label = np.array([bands.index(band) for band in matching.band_of_label])
    return _Ages(
        band=band_of_label[codes],
        band_names=list(map(str, bands)),
        stratum=np.array(matching.stratum_of_label)[codes],
        stratum_names=list(map(str, matching.strata)),
        weights=np.array(matching.weights),
        title=title,
    )


def _own_standard(column: Column, table: Table, codes: Int[Array, " R"], labels: list[str]) -> _Ages:
    """The labels need not be ages at all. Those that are come youngest first."""
    by_label = pd.Series(columns.numbers(table, column, 0, _LARGEST)).groupby(codes)
    if len(varying := np.flatnonzero(~np.isclose(by_label.min(), by_label.max(), rtol=1e-9, atol=0))):
        message = f'`{column.name}` differs between the rows of the age band "{labels[varying[0]]}"'
        raise fault(Code.UNUSABLE_DATA, message, column.place, "rates compare only under one standard: `join` it by age alone")
    weights = by_label.first().to_numpy()
    if not weights.any():
        raise fault(
            Code.UNUSABLE_DATA, f"`{column.name}` is 0 in every row", column.place, "give each age band's standard population"
        )
    order = sorted(range(len(labels)), key=lambda number: (read_band(labels[number]) or Band(1000, math.inf), labels[number]))
    band, names = np.argsort(order)[codes], [labels[number] for number in order]
    return _Ages(band, names, band, names, weights[order], f"the standard in `{column.name}`")


def _require_every_band(goal: Rates, strata: Strata, groups: Int[Array, " R"], ages: _Ages) -> None:
    """A band that is left out because it had no cases takes its people with it, and every rate is then too high."""
    pairs = np.unique(groups * len(ages.band_names) + ages.band)
    if len(lacking := np.flatnonzero(np.bincount(pairs // len(ages.band_names)) < len(ages.band_names))):
        absent = np.setdiff1d(np.arange(len(ages.band_names)), ages.band[groups == lacking[0]])[0]
        message = f'{strata.names(lacking[:1])} has no row for the age band "{ages.band_names[absent]}"'
        if len(lacking) > 1:
            message += f", and {len(lacking):,} groups in all lack a band"
        hint = "give every group a row for every band, with its population and 0 cases if it had none"
        raise fault(Code.UNUSABLE_DATA, message, goal.place_of("age"), hint)


def _check_populations(goal: Rates, table: Table, strata: Strata) -> None:
    empty, place = strata.population == 0, goal.population.place
    if len(impossible := np.flatnonzero((empty & (strata.cases > 0)).any(axis=1))):
        message = f"there are cases where the population is 0, in {strata.names(impossible)}"
        raise fault(Code.UNUSABLE_DATA, message, place, "correct the population")
    if len(deserted := np.flatnonzero(empty.all(axis=1))):
        raise fault(Code.UNUSABLE_DATA, f"nobody lives in {strata.names(deserted)}", place, "`filter` it out")
    if strata.standard is not None and len(partial := np.flatnonzero((empty & (strata.standard > 0)).any(axis=1))):
        message = f"an age band has no people in {strata.names(partial)}, so there is no standardized rate there"
        table.warn(message, place, "use wider age bands")
