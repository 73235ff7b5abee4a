"""Surveys of a world whose truth is known."""

import numpy as np

from epidsl.goals.prevalence.statistics import Survey


def simulated(people, tested, positive_share, runs=20_000):
    """Each run is an area."""
    found = np.random.default_rng(0).binomial(tested, positive_share, (runs, len(people)))
    return Survey(np.arange(runs).repeat(len(people)), np.tile(people, runs), np.tile(tested, runs), found.ravel())


def share_positive(prevalence, sensitivity, specificity):
    return np.asarray(prevalence) * sensitivity + (1 - np.asarray(prevalence)) * (1 - specificity)
