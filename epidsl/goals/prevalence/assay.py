"""From positive tests to carriers, through a test whose sensitivity and specificity are themselves in doubt.

`prevalence` reports what is computed here, and `sample` plans for it.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from epidsl.common.arrays import Array
from epidsl.goals.prevalence.statistics import Survey, crossing
from epidsl.language.ir.expressions import Interval
from epidsl.language.ir.survey import Accuracy, Validated

_FURTHEST_SCORE = 12
"""A p-value that must be searched for is sought among normal scores up to this, a tail of 2e-33."""


@dataclass(frozen=True)
class Rate:
    """What is known of a sensitivity or a specificity."""

    value: float
    low: float
    high: float
    """The ends of a range. Without one, both are `value`."""
    trials: int = 0
    """The size of the validation study that measured `value`, if one did."""

    @classmethod
    def of(cls, stated: Accuracy) -> Rate:
        if isinstance(stated, Interval):
            return cls((stated.low + stated.high) / 2, stated.low, stated.high)
        if isinstance(stated, Validated):
            share = stated.correct / stated.of
            return cls(share, share, share, stated.of)
        return cls(stated, stated, stated)

    def as_stated(self) -> Rate:
        """A plain number as itself, not as "at least"."""
        return replace(self, high=self.value) if self.value == self.low else self

    @property
    def variance(self) -> float:
        return self.value * (1 - self.value) / self.trials if self.trials else 0

    def room_below(self, tail: Array | float) -> Array | float:
        """From `value` down to the validation's Clopper-Pearson limit."""
        return self._room(self.value, tail)

    def room_above(self, tail: Array | float) -> Array | float:
        return self._room(1 - self.value, tail)

    def _room(self, share: float, tail: Array | float) -> Array | float:
        if not (count := round(share * self.trials)):
            return 0
        return np.maximum(share - special.betaincinv(count, self.trials - count + 1, tail), 0)


_FAULTLESS = Rate(1, 1, 1)


@dataclass(frozen=True)
class Assay:
    """A diagnostic test. Results have a value for each area of a survey."""

    sensitivity: Rate
    specificity: Rate
    guarded: bool = True
    """False for Rogan and Gladen's interval as published, whatever the data say about the two rates."""

    @classmethod
    def of(cls, sensitivity: Accuracy, specificity: Accuracy, guarded: bool = True) -> Assay:
        known = Rate.of(specificity)
        if guarded and not isinstance(specificity, Interval | Validated):
            # A plain number is often a cautious one, and every false positive that it overstates would hide a carrier.
            known = replace(known, high=1)
        return cls(Rate.of(sensitivity), known, guarded)

    @property
    def perfect(self) -> bool:
        return self.sensitivity == self.specificity == _FAULTLESS

    @property
    def youden(self) -> float:
        return self.sensitivity.value + self.specificity.value - 1

    def estimate(self, survey: Survey) -> Array:
        """The prevalence by Rogan and Gladen (1978): (share of positives + Sp - 1) / (Se + Sp - 1), kept within 0 and 1."""
        return np.clip((survey.estimate - (1 - self.specificity.value)) / self.youden, 0, 1)

    def standard_error(self, survey: Survey) -> Array:
        """The estimate's standard error, by the delta method, with the variance of validation counts."""
        return np.sqrt(survey.standard_error() ** 2 + self._validation_variance(self.estimate(survey))) / self.youden

    def interval(self, survey: Survey, alpha: float, contradicted: tuple[Array, Array] | None = None) -> tuple[Array, Array]:
        """The two-sided interval. `contradicted` is from the method of that name; a planned survey contradicts nothing."""
        no_sensitivity, no_specificity = contradicted or (False, False)
        upper = 1 - self._for_negatives()._guarded_lower(survey.negatives(), alpha / 2, no_specificity)
        if self.perfect:
            upper = np.minimum(upper, survey.proven()[1])
        return self.lower(survey, alpha / 2, no_sensitivity), upper

    def lower(self, survey: Survey, tail: Array | float, contradicted: Array | bool = False) -> Array:
        """The limit that is too high with a chance of `tail`. Where the sensitivity is `contradicted`, it may be 100%."""
        limit = self._guarded_lower(survey, tail, contradicted)
        return np.maximum(limit, survey.proven()[0]) if self.perfect else limit

    def exact_test(self, survey: Survey, threshold: Array, contradicted: Array) -> Array:
        """The one-sided level at which the lower limit meets the threshold."""
        if self.perfect:
            return np.where(survey.proven()[0] > threshold, 0, survey.exact_test(threshold))
        if self.sensitivity.trials or self.specificity.trials:
            far = np.full(len(threshold), float(_FURTHEST_SCORE))
            score = crossing(lambda z: self.lower(survey, special.ndtr(z), contradicted) > threshold, -far, far, 32)
            return special.ndtr(score)
        if not self.guarded:
            return survey.exact_test(self._most_positives(threshold))
        # Without validation counts, each of the limits in `lower` has its level in closed form.
        without_misses = replace(self, sensitivity=_FAULTLESS)._most_positives(threshold)
        p_value = survey.exact_test(np.where(contradicted, without_misses, self._most_positives(threshold)))
        return np.maximum(p_value, survey.finding(survey.tested).exact_test(without_misses))

    def u_test(self, survey: Survey, threshold: Array) -> tuple[Array, Array]:
        return survey.u_test(self._most_positives(threshold), self._validation_variance(threshold))

    def contradicted(self, survey: Survey, alpha: float) -> tuple[Array, Array]:
        """Where there are too many positives for the sensitivity, and where too few for the specificity."""
        specificity = self.specificity.as_stated()
        return _exceeded(self.sensitivity, survey, alpha / 2), _exceeded(specificity, survey.negatives(), alpha / 2)

    def _for_negatives(self) -> Assay:
        """The same test, seen as a way to find those who are not carriers."""
        return replace(self, sensitivity=self.specificity, specificity=self.sensitivity)

    def _most_positives(self, prevalence: Array) -> Array:
        """The highest share of positive tests that the two ranges allow."""
        return np.minimum(prevalence * self.sensitivity.high + (1 - prevalence) * (1 - self.specificity.low), 1)

    def _validation_variance(self, prevalence: Array) -> Array:
        return prevalence**2 * self.sensitivity.variance + (1 - prevalence) ** 2 * self.specificity.variance

    def _guarded_lower(self, survey: Survey, tail: Array | float, contradicted: Array | bool) -> Array:
        limit = self._recovered_lower(survey, tail)
        if self.perfect or not self.guarded:
            return limit
        without_misses = replace(self, sensitivity=_FAULTLESS)
        if np.any(contradicted):
            limit = np.where(contradicted, without_misses._recovered_lower(survey, tail), limit)
        # Allowing for a test's errors must not prove more than the clearest outcome would have without them.
        return np.minimum(limit, without_misses._recovered_lower(survey.finding(survey.tested), tail))

    def _recovered_lower(self, survey: Survey, tail: Array | float) -> Array:
        """By the method of variance estimates recovery (MOVER; Zou and Donner 2008), as Fieller's limit for a ratio.

        At a prevalence p, the share of positives should be p Se + (1 - p)(1 - Sp). The limit is the least p at which it
        exceeds that by no more than √(a² + (1 - p)² b² + p² c²), where a, b and c are the distances from that share, Sp and
        Se to their own exact limits. A range enters at its least favourable end. With b = c = 0, this is Rogan and
        Gladen's correction of the share's limit.
        """
        false_positive = 1 - self.specificity.low
        excess, youden = survey.estimate - false_positive, self.sensitivity.high - false_positive
        a2 = np.maximum(survey.estimate - survey.lower(tail), 0) ** 2
        b2, c2 = self.specificity.room_below(tail) ** 2, self.sensitivity.room_above(tail) ** 2
        # The smaller root of the quadratic in p, in a form that loses no digits.
        constant = excess**2 - a2 - b2
        discriminant = a2 * (youden**2 - b2 - c2) + b2 * (youden - excess) ** 2 + c2 * (excess**2 - b2)
        divisor = excess * youden - b2 + np.sqrt(np.maximum(discriminant, 0))
        above_zero = (excess > 0) & (constant > 0)
        return np.minimum(np.divide(constant, divisor, out=np.zeros(len(excess)), where=above_zero), 1)


def _exceeded(rate: Rate, survey: Survey, tail: float) -> Array:
    """Where the survey's share is surely above `rate`, which no prevalence could explain.

    All areas use one test. So a rate falls everywhere if their pooled counts refute it, or one area's do even after
    Bonferroni's correction.
    """

    def refuted(counts: Survey, level: float) -> Array:
        return counts.estimate - rate.high > np.hypot(counts.estimate - counts.lower(level), rate.room_above(level))

    tested, positive = np.array([survey.tested.sum()]), np.array([survey.positive.sum()])
    pooled = Survey(np.zeros(1, int), tested, tested, positive)
    return refuted(survey, tail) | refuted(survey, tail / len(survey.estimate)).any() | refuted(pooled, tail).any()
