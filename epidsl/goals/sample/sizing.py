"""Finds each area's sample size, for a margin of error or for the power to raise an alarm."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from epidsl.common.arrays import Array
from epidsl.goals.prevalence.assay import Assay
from epidsl.goals.prevalence.statistics import Survey
from epidsl.goals.sample.allocation import Strata
from epidsl.goals.sample.outlook import Outlook
from epidsl.language.ir.survey import Sample

if TYPE_CHECKING:
    from jaxtyping import Bool, Float, Int

_ENDLESS = 1e9
"""Tests in an area, at which only the doubt about the test itself is left."""


@dataclass(frozen=True)
class Design:
    """A goal with its columns read. `sizes` are by stratum and `totals` by area; strata without people are left out."""

    goal: Sample
    area: Int[Array, " strata"]
    population: Float[Array, " strata"]
    weights: Float[Array, " strata"]
    floor: float
    expected: Float[Array, " strata"] | None
    detect: Float[Array, " strata"] | None
    threshold: Float[Array, " areas"] | None
    """The prevalence above which an area should raise an alarm."""

    @cached_property
    def rows(self) -> list[Array]:
        """The strata of each area."""
        return np.split(np.argsort(self.area, kind="stable"), np.cumsum(np.bincount(self.area))[:-1])

    @cached_property
    def strata(self) -> list[Strata]:
        return [Strata(self.population[rows], self.weights[rows], self.floor) for rows in self.rows]

    @cached_property
    def least(self) -> Array:
        return np.array([strata.least.sum() for strata in self.strata])

    @cached_property
    def most(self) -> Array:
        return np.array([strata.most.sum() for strata in self.strata])

    @property
    def level(self) -> float:
        """The level of each area's test. Holm's correction is at its strictest for an area that alone is above its threshold."""
        return (1 - self.goal.confidence) / (len(self.rows) if self.goal.multiplicity else 1)

    def allocate(self, totals: Int[Array, " areas"]) -> Int[Array, " strata"]:
        sizes = np.zeros(len(self.area), np.int64)
        for rows, strata, total in zip(self.rows, self.strata, totals, strict=True):
            sizes[rows] = strata.allocate(total)
        return sizes

    def margins(self, sizes: Array) -> Float[Array, " areas"]:
        outlook, alpha = self._outlook(sizes), 1 - self.goal.confidence
        if self.goal.method == "cochran":
            return outlook.cochran_margin(self.expected, alpha)
        return outlook.margin(self.expected, alpha, self.goal.assurance)

    def reported_margins(self, sizes: Array) -> Array:
        """The margins that `prevalence` will report, whichever method made the plan."""
        return self._outlook(sizes).margin(self.expected, 1 - self.goal.confidence, self.goal.assurance)

    def powers(self, sizes: Array) -> Float[Array, " areas"]:
        assert self.detect is not None and self.threshold is not None
        return self._outlook(sizes).power(self.detect, self.threshold, self.level)

    def meets_margin(self, sizes: Array) -> Bool[Array, " areas"]:
        return self.margins(sizes) <= self.goal.margin if self.goal.margin else np.ones(len(self.rows), bool)

    def has_power(self, sizes: Array) -> Bool[Array, " areas"]:
        if self.detect is None or self.threshold is None:
            return np.ones(len(self.rows), bool)
        return self._outlook(sizes).detects(self.detect, self.threshold, self.level, self.goal.power)

    def endless(self) -> Array:
        """Sizes that no population limits."""
        return _ENDLESS * self.population / np.bincount(self.area, self.population)[self.area]

    def needed(self) -> Int[Array, " areas"]:
        """The totals that meet the margin and the power, by bisection in all areas at once. Everyone, where none does."""
        too_few, enough = self.least - 1, self.most
        while (enough - too_few > 1).any():
            totals = (too_few + enough + 1) // 2
            sizes = self.allocate(totals)
            met = (self.meets_margin(sizes) & self.has_power(sizes)) | (totals == enough)
            too_few, enough = np.where(met, too_few, totals), np.where(met, totals, enough)
        return enough

    def _outlook(self, sizes: Array) -> Outlook:
        survey = Survey(self.area, self.population, sizes, np.zeros(len(sizes)))
        return Outlook(survey, Assay.of(self.goal.sensitivity, self.goal.specificity))
