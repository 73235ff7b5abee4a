"""What a planned survey will show: its likely outcomes, read just as `prevalence` will read the real one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from epidsl.common.arrays import Array
from epidsl.goals.prevalence.assay import Assay
from epidsl.goals.prevalence.statistics import Survey, crossing

if TYPE_CHECKING:
    from jaxtyping import Bool, Float

_ANY_PREVALENCE = np.sin(np.linspace(0, np.pi / 2, 33)) ** 2
"""An interval is widest near 50%, but doubt about the test or a small population can move that point to either end."""
_SOME = 1e-6
"""A smooth count that rounds up to one positive."""
_ABOUT_EQUAL = 1.05
"""Weights count as equal if the greatest is within this factor of the typical one."""


@dataclass(frozen=True)
class Outlook:
    """Prevalences have a value for each stratum of `survey`, and results one for each area."""

    survey: Survey
    """The plan, with no outcome yet."""
    assay: Assay

    def margin(self, expected: Float[Array, " strata"] | None, alpha: float, assurance: float) -> Float[Array, " areas"]:
        """The longer side of the interval, which a share `assurance` of surveys stay within. Or its worst case."""
        if expected is None:
            outcomes = [self.survey.tested * self._positive_share(prevalence) for prevalence in _ANY_PREVALENCE]
        else:
            share = self._positive_share(expected)
            # An interval mostly widens towards a half, but with unequal weights the fewest positives can give the widest.
            (few, size), (many, _) = self._quantile(share, 1 - assurance), self._quantile(share, assurance)
            # Unequal weights also move the estimate in uneven steps, so those counts are taken a whole step outwards.
            uneven = self.survey.heaviest * self.survey.effective_size() > _ABOUT_EQUAL
            counts = np.where(uneven, few, np.ceil(few)), np.where(uneven & (many > 0), many + 1, np.ceil(many))
            outcomes = [self.survey.tested * share, *(self._outcome(share, count / size) for count in counts)]
        sides = []
        for outcome in map(self.survey.finding, outcomes):
            estimate, (lower, upper) = self.assay.estimate(outcome), self.assay.interval(outcome, alpha)
            sides += [estimate - lower, upper - estimate]
        return np.max(sides, axis=0)

    def cochran_margin(self, expected: Float[Array, " strata"] | None, alpha: float) -> Float[Array, " areas"]:
        """z √V, for a normal interval with the finite population correction (Cochran 1977, chapter 5)."""
        p, n, people = 0.5 if expected is None else expected, self.survey.tested, np.floor(self.survey.population)
        variances = p * (1 - p) / n * (people - n) / np.maximum(people - 1, 1)
        return special.ndtri(1 - alpha / 2) * np.sqrt(self.survey.total((self.survey.weights * n) ** 2 * variances))

    def detects(
        self, prevalence: Array, threshold: Float[Array, " areas"], level: float, power: Array | float
    ) -> Bool[Array, " areas"]:
        """Whether all but the unluckiest 1 - `power` of surveys raise an alarm, at the end of a range that finds fewest."""
        survey, specificity = self.survey, self.assay.specificity.as_stated()
        share = prevalence * self.assay.sensitivity.low + (1 - prevalence) * (1 - specificity.high)
        # The smooth count lies just below the quantile. Unlike power itself, it is no sawtooth, so more tests never do worse.
        count, size = self._quantile(share, 1 - power)
        unlucky = survey.finding(self._outcome(share, count / size))
        # Against a threshold of 0, any positive that must be real is an alarm.
        any_will_do = (threshold == 0) & (specificity.low == 1) & (specificity.trials == 0)
        certain = self.assay.perfect & (survey.total(np.floor(survey.population) - survey.tested) == 0)
        return certain | np.where(any_will_do, count > 0, self.assay.lower(unlucky, level) > threshold)

    def power(self, prevalence: Array, threshold: Float[Array, " areas"], level: float) -> Float[Array, " areas"]:
        none = np.zeros(len(threshold))
        return 1 - crossing(lambda missed: self.detects(prevalence, threshold, level, 1 - missed), none, none + 1, 12)

    def _positive_share(self, prevalence: Array | float) -> Array:
        """p Se + (1 - p)(1 - Sp): the share of tests that are positive at a prevalence of p."""
        return np.clip(1 - self.assay.specificity.value + self.assay.youden * prevalence, 0, 1)

    def _moments(self, share: Array) -> tuple[Array, Array, Array]:
        """The mean and variance of each area's estimate, and its covariance with each stratum's positives."""
        survey = self.survey
        covariances = survey.weights * survey.tested * share * (1 - share)
        return survey.finding(survey.tested * share).estimate, survey.total(survey.weights * covariances), covariances

    def _quantile(self, share: Array, chance: Array | float) -> tuple[Array, Array]:
        """A count, and the size that it is out of, for a binomial share with the estimate's mean and variance.

        That is exact for equal weights. The count is smooth in the size; rounded up, it is the quantile.
        """
        mean, variance, _ = self._moments(share)
        size = np.divide(mean * (1 - mean), variance, out=np.ones(len(mean)), where=variance > 0)
        count = np.where((1 - mean) ** size >= chance, 0, special.bdtrik(chance, size, mean))
        # The chance of no positives at all is known exactly, whatever the weights.
        none_found = np.exp(self.survey.total(special.xlog1py(self.survey.tested, -share)))
        count = np.where(none_found >= chance, 0, np.maximum(count, _SOME))
        return np.where(variance > 0, count, mean), size

    def _outcome(self, share: Array, estimate: Array) -> Array:
        """The positives to expect in each stratum, given the area's estimate."""
        survey, (mean, variance, covariances) = self.survey, self._moments(share)
        shift = np.divide(estimate - mean, variance, out=np.zeros(len(mean)), where=variance > 0)
        counts = np.clip(survey.tested * share + shift[survey.area] * covariances, 0, survey.tested)
        return np.where(estimate[survey.area] > 0, counts, 0)
