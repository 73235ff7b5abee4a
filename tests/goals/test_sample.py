import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize

from epidsl.goals.sample.allocation import Strata

FRAME = 'data f = table(s = ["a", "b", "c"], N = [50000, 30000, 20000], p = [0.5, 0.1, 0.02], c = [4, 1, 1])\n'


def spec(more, frame=FRAME):
    return f"{frame}goal g = sample(frame = f, strata = [s], population = N, {more})"


def strata(population, weights, floor=0):
    return Strata(np.array(population, float), np.array(weights, float), floor)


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
    st.lists(st.tuples(st.integers(0, 10**9), st.sampled_from([0, 1e-9, 0.3, 1, 7e5])), min_size=1, max_size=8),
    st.floats(0, 1),
    st.floats(0, 1),
)
def test_totals_are_exact_and_within_bounds(rows, share, floor):
    some = strata(*zip(*rows, strict=True), floor)
    total = int(some.least.sum() + share * (some.most.sum() - some.least.sum()))
    sizes = some.allocate(total)
    assert sizes.sum() == total and (some.least <= sizes).all() and (sizes <= some.most).all()


@pytest.mark.parametrize(("people", "more", "size"), [(10**8, "", 385), (1000, "", 278), (10**8, ", expected = 10%", 139)])
def test_a_margin_gives_cochrans_sample_size(desk, people, more, size):
    plan = desk.run(spec(f"margin = 5%, method = cochran, id = none{more}", f"data f = table(s = [1], N = [{people}])\n"))["g"][
        "plan"
    ]
    assert plan.n.item() == size


def test_each_area_is_planned_by_itself(desk):
    frame = 'data f = table(town = ["x", "x", "y", "y"], s = [1, 2, 1, 2], N = [900, 100, 30, 30])\n'
    assert desk.run(spec("area = town, size = 50", frame))["g"]["plan"].n.tolist() == [45, 5, 25, 25]


def test_a_stratum_expected_at_zero_keeps_a_quarter_of_its_share(desk):
    frame = "data f = table(s = [1, 2], N = [50000, 50000], p = [0.1, 0])\n"
    guarded, published = (desk.run(spec(f"size = 1000, allocation = neyman(p{more})", frame)) for more in ("", ", floor = 0"))
    assert (guarded["g"]["plan"].n.tolist(), published["g"]["plan"].n.tolist()) == ([875, 125], [998, 2])


def test_an_empty_stratum_gets_nobody(desk):
    plan = desk.run(spec("margin = 20%", "data f = table(s = 1..3, N = [900, 0, 900])\n"))["g"]["plan"]
    assert plan.n[1] == 0 and plan.n.sum() > 20


def registered(desk, people, more="", population=100):
    desk.write("people.csv", pd.DataFrame(people).assign(s=1))
    return spec(f'size = 20, register = read("people.csv"){more}', f"data f = table(s = [1], N = [{population}])\n")


@pytest.mark.parametrize("listed", [50, 94, 106, 300])
def test_a_register_of_another_size_than_its_frame_is_refused(desk, listed):
    assert f"it lists {listed} in 1, where the frame has 100" in desk.refused(registered(desk, {"id": range(listed)}))


def test_a_register_that_nearly_matches_is_drawn_from_with_a_warning(desk):
    results = desk.run(registered(desk, {"id": range(97)}))
    assert len(results["g"]["draw"]) == 20 and "it lists 97" in results.diagnostics[-1].message


@pytest.mark.parametrize(
    ("people", "more"),
    [
        ({"person": [*range(50)] * 2}, ""),
        ({"id": range(100), "person": [*range(50)] * 2}, ""),
        ({"line": range(100), "Patient ID": [*range(99), 7]}, ""),
        ({"nom": [f"Secret {k}" for k in range(99)] + ["SECRET 7 "], "sex": "f"}, ""),
        ({"house": [*range(50)] * 2, "member": [1] * 51 + [2] * 49}, ", id = [house, member]"),
    ],
)
def test_a_register_that_lists_someone_twice_is_refused_without_naming_them(desk, people, more):
    message = desk.refused(registered(desk, people, more))
    assert "the register repeats" in message and "secret" not in message.lower()


@pytest.mark.parametrize(
    ("people", "more"),
    [
        ({"age": [*range(50)] * 2}, ""),
        ({"sex": ["f", "m"] * 50}, ""),
        ({"house": np.arange(100) // 4, "person": [1, 2, 3, 4] * 25}, ""),
        ({"person": [*range(50)] * 2}, ", id = none"),
    ],
)
def test_people_who_only_look_alike_are_drawn(desk, people, more):
    assert len(desk.run(registered(desk, people, more))["g"]["draw"]) == 20


REGISTER = 'data people = read("people.csv")\ndata f = people |> summarize(by = [s], N = count())\n'


def test_the_draw_follows_the_plan_and_the_seed(desk):
    desk.write("people.csv", pd.DataFrame({"id": range(300), "s": ["01", "1", "1"] * 100}))
    first, again, other = (desk.run(spec("size = 30, register = people", REGISTER), seed=seed)["g"]["draw"] for seed in (1, 1, 2))
    assert first.s.value_counts().to_dict() == {"01": 10, "1": 20} and first.id.is_unique
    assert first.equals(again) and set(first.id) != set(other.id)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (spec("seed = 1"), "give `size`, `margin` or `detect`"),
        (spec("detect = 1%"), "needs a threshold"),
        (spec("detect = 1%, threshold = 1%"), "must be above the threshold"),
        (spec("size = 99, power = 90%"), "`power` has no effect"),
        (spec("margin = 1%, specificity = 99%, method = cochran"), "no place for `specificity`"),
        (spec("margin = 1%, expected = 1%, specificity = 98%"), "doubt about the test alone leaves ±1.98%"),
        (spec("detect = 0.5%, threshold = 0.1%, specificity = 99%..100%"), "no sample has this power"),
        (spec("size = 5"), "at least 6"),
        (spec("size = 100001"), "more than the 100,000 people"),
        (spec("margin = 1%, expected = 0, method = cochran"), "any sample"),
        (spec("size = 99, allocation = neyman(expected = c)"), "from 0 to 1"),
        (spec('size = 9, register = table(s = ["a", "b"])'), "fewer people than the plan"),
        (spec("size = 9", "data f = table(s = [1, 1], N = [9, 9])\n"), "several rows for one stratum"),
        (spec("size = 9", "data f = table(s = [1, 2], N = [9, none])\n"), "missing in row 2"),
        (spec("size = 9", "data f = table(s = [1], N = [99], n = [3])\n"), "two columns `n`"),
    ],
)
def test_an_impossible_plan_is_refused(desk, text, words):
    assert words in desk.refused(text)
