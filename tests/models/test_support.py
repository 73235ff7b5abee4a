"""Worlds whose support is known: fresh rows must be inside it, and combinations that cannot occur outside."""

import itertools
import json

import numpy as np
import pytest

from epidsl.common.states import decode, encode
from epidsl.models.support import Support


def tied(draw, count, second):
    """Eight inputs, of which the second follows the first."""
    rows = draw.uniform(0, 10, (count, 8))
    rows[:, 1] = second(rows[:, 0]) + draw.normal(0, 0.1, count)
    return rows


def with_gaps(draw, rows):
    return np.where(draw.random(rows.shape) < 0.15, np.nan, rows)


def mixture(draw, count):
    return draw.dirichlet([2, 2, 2, 2], count)


WORLDS = {
    "even": lambda draw, count: draw.uniform(size=(count, 3)),
    "one input": lambda draw, count: draw.normal(size=(count, 1)),
    "skewed": lambda draw, count: draw.lognormal(size=(count, 6)),
    "wide": lambda draw, count: draw.normal(size=(count, 3)) @ np.ones((3, 400)) + draw.normal(size=(count, 400)),
    "flags": lambda draw, count: np.c_[draw.random((count, 4)) < [0.5, 0.2, 0.05, 0], draw.normal(size=count)],
    "line": lambda draw, count: tied(draw, count, lambda a: a),
    "curve": lambda draw, count: tied(draw, count, lambda a: (a - 5) ** 2 / 2.5),
    "clusters": lambda draw, count: draw.normal(0, 0.3, (count, 8)) + np.outer(draw.random(count) < 0.5, [9, 9, *[0] * 6]),
    "gaps": lambda draw, count: with_gaps(draw, tied(draw, count, lambda a: a)),
    "mixture": mixture,
}


@pytest.mark.parametrize("world", WORLDS)
def test_nearly_all_fresh_rows_are_inside(world):
    draw = np.random.default_rng(0)
    shares = [Support.fit(WORLDS[world](draw, 200)).outside(WORLDS[world](draw, 500)).mean() for _ in range(3)]
    assert np.mean(shares) < 0.03


@pytest.mark.parametrize(
    ("world", "first_two"),
    [("line", [3, 5]), ("curve", [5, 6]), ("clusters", [4.5, 4.5]), ("gaps", [3, 5]), ("mixture", [0.4, 0.4])],
)
def test_a_combination_that_never_occurs_is_outside_though_each_value_is_in_range(world, first_two):
    rows = WORLDS[world](np.random.default_rng(1), 300)
    rows[0, 0] = 9999
    row = np.r_[first_two, np.nanmedian(rows[:, 2:], axis=0)]
    assert Support.fit(rows).outside(row[None]).item()


@pytest.mark.parametrize("inputs", [2, 4, 6])
def test_evenly_filled_ranges_keep_their_corners(inputs):
    support = Support.fit(np.random.default_rng(2).uniform(size=(400, inputs)))
    assert support.outside(np.array(list(itertools.product([0.0, 1.0], repeat=inputs)))).mean() < 0.05
    assert support.outside(np.full((1, inputs), 1.2)).item()


def test_an_experiment_supports_the_doses_between_its_levels_but_not_a_cell_that_it_left_out():
    cells = [cell for cell in itertools.product([10.0, 20, 30], [0, 1]) if cell != (30, 1)]
    assert Support.fit(np.array(cells * 8)).outside(np.array([[14, 1], [26, 0], [30, 1]])).tolist() == [False, False, True]


@pytest.mark.parametrize("shape", [(0, 2), (1, 2), (3, 5), (30, 0)])
def test_tiny_tables_hold_their_own_rows(shape):
    rows = np.random.default_rng(3).normal(size=shape)
    assert Support.fit(rows).outside(np.r_[rows, np.full((1, shape[1]), np.nan)]).tolist() == [False] * (len(rows) + 1)


def test_the_state_is_small_and_reloads():
    draw = np.random.default_rng(4)
    support, fresh = Support.fit(WORLDS["curve"](draw, 100_000)), draw.uniform(0, 10, (200, 8))
    plain, pools = encode(support.state())
    reloaded = Support.from_state(decode(json.loads(json.dumps(plain)), pools))
    assert sum(pool.nbytes for pool in pools.values()) < 100_000
    assert (reloaded.outside(fresh) == support.outside(fresh)).all() and 0.5 < support.outside(fresh).mean() < 1
