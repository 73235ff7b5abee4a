import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

from epidsl.goals.sample import Strata

FRAME = 'data f = table(s = ["a", "b", "c"], N = [50000, 30000, 20000], p = [0.5, 0.1, 0.02], c = [4, 1, 1])\n'


def spec(more, frame=FRAME):
    return f"{frame}goal g = sample(frame = f, strata = [s], population = N, {more})"


def strata(population, weights):
    return Strata(np.array(population, float), np.array(weights, float), np.full(len(population), 0.5))


def test_neyman_allocation_as_published():
    # Valliant, Dever and Kreuter, chapter 3: 34.64, 4.16, 10.47, 3.33, 8.80 and 38.59.
    people = np.array([215, 65, 252, 50, 149, 144])
    spread = np.array([26787207, 10645109, 6909676, 11085034, 9817762, 44553355])
    assert strata(people, people * spread).allocate(100).tolist() == [35, 4, 10, 3, 9, 39]


@pytest.mark.parametrize(
    ("allocation", "sizes"),
    [
        ("proportional", [500, 300, 200]),
        ("equal", [334, 333, 333]),
        ("neyman(expected = p)", [679, 245, 76]),
        ("neyman(expected = p, cost = c)", [515, 370, 115]),
    ],
)
def test_each_allocation(desk, allocation, sizes):
    assert desk.run(spec(f"size = 1000, allocation = {allocation}"))["g"]["plan"].n.tolist() == sizes


def test_bounded_allocation_has_the_least_variance():
    people, spread = np.array([10, 4000, 3000, 500.0]), np.array([90, 0.5, 0.2, 0.001])
    weights = people * spread / 1000
    total = {"type": "eq", "fun": lambda n: n.sum() - 200}
    best = minimize(
        lambda n: weights**2 @ (1 / n), [5, 90, 90, 15], bounds=[(2, N) for N in people], constraints=total, tol=1e-14
    )
    assert strata(people, weights).allocate(200) == pytest.approx(best.x, abs=0.51)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.lists(st.tuples(st.integers(0, 10**9), st.sampled_from([0, 1e-9, 0.3, 1, 7e5])), min_size=1, max_size=8), st.floats(0, 1)
)
def test_totals_are_exact_and_within_bounds(rows, share):
    some = strata(*zip(*rows, strict=True))
    total = int(some.least.sum() + share * (some.most.sum() - some.least.sum()))
    sizes = some.allocate(total)
    assert sizes.sum() == total and (some.least <= sizes).all() and (sizes <= some.most).all()


@pytest.mark.parametrize(("people", "more", "size"), [(10**8, "", 385), (1000, "", 278), (10**8, ", expected = 10%", 139)])
def test_a_margin_gives_cochrans_sample_size(desk, people, more, size):
    plan = desk.run(spec(f"margin = 5%{more}", f"data f = table(s = [1], N = [{people}])\n"))["g"]["plan"]
    assert plan.n.item() == size


def test_each_area_is_planned_by_itself(desk):
    frame = 'data f = table(town = ["x", "x", "y", "y"], s = [1, 2, 1, 2], N = [900, 100, 30, 30])\n'
    assert desk.run(spec("area = town, size = 50", frame))["g"]["plan"].n.tolist() == [45, 5, 25, 25]


REGISTER = 'data people = read("people.csv")\ndata f = people |> summarize(by = [s], N = count())\n'


def test_the_draw_follows_the_plan_and_the_seed(desk):
    desk.write("people.csv", pd.DataFrame({"id": range(300), "s": ["01", "1", "1"] * 100}))
    first, again, other = (desk.run(spec("size = 30, register = people", REGISTER), seed=seed)["g"]["draw"] for seed in (1, 1, 2))
    assert first.s.value_counts().to_dict() == {"01": 10, "1": 20} and first.id.is_unique
    assert first.equals(again) and set(first.id) != set(other.id)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (spec("size = 5"), "at least 6"),
        (spec("size = 100001"), "more than the 100,000 people"),
        (spec("margin = 1%, expected = 0"), "any sample"),
        (spec("size = 99, allocation = neyman(expected = c)"), "from 0 to 1"),
        (spec('size = 9, register = table(s = ["a", "b"])'), "fewer people than the plan"),
        (spec("size = 9", "data f = table(s = [1, 1], N = [9, 9])\n"), "several rows for one stratum"),
        (spec("size = 9", "data f = table(s = [1, 2], N = [9, none])\n"), "missing in row 2"),
        (spec("size = 9", "data f = table(s = [1], N = [99], n = [3])\n"), "two columns `n`"),
    ],
)
def test_an_impossible_plan_is_refused(desk, text, words):
    assert words in desk.refused(text)
