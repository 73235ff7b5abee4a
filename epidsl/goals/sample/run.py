"""Writes out a survey's sizes and its draw, and says what they promise."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from epidsl.common.arrays import Array
from epidsl.common.diagnostics import counted
from epidsl.goals.base import Context, GoalResult, Lowered
from epidsl.goals.columns import digits_apart, percent
from epidsl.goals.prevalence.findings import described
from epidsl.goals.sample.plan import SizedSample
from epidsl.goals.sample.sizing import Design
from epidsl.language.ir.survey import Neyman, Sample


def run(lowered: Lowered[Sample, SizedSample], context: Context) -> GoalResult:
    goal, sample = lowered.goal, lowered.data
    tables = {"plan": sample.frame.written()}
    findings = list(_findings(sample.design, sample.sizes, sample.costs))
    if goal.register_ and sample.drawn is not None:
        register = context.tables.table(goal.register_)
        tables["draw"] = register.written().take(sample.drawn).reset_index(drop=True)
        findings.append(f"The sample is drawn from a register of {len(register):,}, with seed {goal.seed}.")
    return GoalResult(goal, tables, findings, keys=sample.area_keys)


def _findings(design: Design, sizes: Array, costs: Array | None) -> Iterator[str]:
    goal, several = design.goal, len(design.rows) > 1
    method = goal.allocation if not isinstance(goal.allocation, Neyman) else "Neyman" if costs is None else "cost-optimal"
    where = "1 stratum" if len(sizes) == 1 else f"{len(sizes):,} strata"
    if goal.area:
        where += f" of {counted(len(design.rows), 'area')}"
    yield f"Sample {sizes.sum():,} of {design.population.sum():,.0f} people in {where}, by {method} allocation."
    if design.detect is not None:
        yield _power_finding(design, sizes)
    if goal.margin or design.detect is None or design.expected is not None:
        yield _margin_finding(design, sizes, " in each area" if several else "")
    if not goal.sensitivity == goal.specificity == 1:
        yield f"This allows for {described(goal.sensitivity, goal.specificity)}; give `prevalence` the same."
    if costs is not None:
        yield f"The tests cost {sizes @ costs:,.2f} in all."
    if whole := int((sizes == np.floor(design.population)).sum()):
        yield f"Everyone is sampled in {whole:,} of the strata."


def _margin_finding(design: Design, sizes: Array, where: str) -> str:
    goal, reported = design.goal, design.reported_margins(sizes).max()
    # A margin that was missed must not round to the one that was asked for.
    digits = digits_apart([reported], goal.margin) if goal.margin and reported > goal.margin else 3
    margin = f"at most ±{percent(reported, digits)}{where}"
    if design.expected is None:
        promise = f"{margin}, whatever the prevalence"
    else:
        promise = f"{margin} in about {percent(goal.assurance)} of surveys, if the prevalence is as expected"
    level = percent(goal.confidence, 6)
    if goal.method == "cochran":
        cochran = percent(design.margins(sizes).max())
        return f"Cochran's {level} margin of error is ±{cochran}, but that of `prevalence` will be {promise}."
    return f"The {level} margin of error will be {promise}."


def _power_finding(design: Design, sizes: Array) -> str:
    def shown(shares: Array) -> str:
        return percent(shares[0], 6) if np.ptp(shares) == 0 else f"{percent(shares.min())} to {percent(shares.max())}"

    assert design.detect is not None and design.threshold is not None
    # Rounded down, but not below a power that the search has already found to hold.
    powers = np.maximum(design.powers(sizes), np.where(design.has_power(sizes), design.goal.power, 0))
    chance = percent(math.floor(100 * powers.min() + 1e-9) / 100)
    alarm = f"a prevalence of {shown(design.detect)} raises an alarm against a threshold of {shown(design.threshold)}"
    if len(design.rows) == 1:
        return f"With a chance of at least {chance}, {alarm}."
    correction = f"after Holm's correction for {len(design.rows):,} areas" if design.goal.multiplicity else "uncorrected"
    return f"In each area, {alarm} with a chance of at least {chance}, {correction}."
