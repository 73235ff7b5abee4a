"""Worlds whose truth is known: the advice is followed, and its mistakes are counted."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import ndtr

from epidsl.goals.optimize.doubt import Doubt

BOTH = "controls = [vary(a, 0..10), vary(b, 0..10)]"


def advice(desk, data, more, rows=None, inputs="a, b", targets="d.y", steps="", test=""):
    """For `rows`, or else the first row of the data."""
    desk.write("d.csv", data)
    desk.write("rows.csv", data.head(1) if rows is None else rows)
    return desk.run(f"""data d = read("d.csv"){steps}
model m = linear(inputs = [{inputs}])
goal fit = regress(target = [{targets}], models = [m]{test})
goal g = optimize(model = fit.m, rows = read("rows.csv"){steps}, {more})""")


def plant(draw, count=300, noise=0.0):
    a, b, c = draw.uniform(0, 10, (3, count))
    a[0], b[0], c[0] = 5, 4, 8
    return pd.DataFrame({"a": a, "b": b, "c": c, "y": 20 + a + 2 * b + draw.normal(0, noise, count)})


def said(results):
    return " ".join(results.findings["g"])


def random_problems(draw, controls, count):
    """Each row is a problem of its own: a bowl with a dent, under a plane and inside a ball."""
    ranges = {"x": (0, 10), "centre": (0, 14), "weight": (0.2, 3), "price": (0.2, 2), "middle": (2, 8)}
    rows = pd.DataFrame({f"{name}{i}": draw.uniform(*ends, count) for name, ends in ranges.items() for i in range(controls)})

    def total(term):
        return " + ".join(term.format(i=i) for i in range(controls))

    cost = f"40 + {total('weight{i} * (x{i} - centre{i})^2')} - 9 * exp(-({total('(x{i} - middle{i})^2')}) / 6)"
    return rows, cost, [total("price{i} * (x{i} - middle{i})"), f"{total('(x{i} - middle{i})^2')} - {6 * controls}"]


def solve(desk, rows, cost, excesses, steps):
    controls = ", ".join(f"vary(x{i}, 0..10, {step})" for i, step in enumerate(steps))
    more = f"controls = [{controls}], minimize = {cost}, subject_to = [{', '.join(f'{excess} <= 0' for excess in excesses)}]"
    return advice(desk, plant(np.random.default_rng(0), 20), more, rows.assign(a=1, b=1))["g"]


def function(formula, row):
    code = compile(formula.replace("^", "**"), "formula", "eval")
    return lambda x: eval(code, {**row, "exp": np.exp, **{f"x{i}": value for i, value in enumerate(x)}})


def scipy_optimum(row, cost, excesses, bounds):
    limits = [{"type": "ineq", "fun": function(f"-({excess})", row)} for excess in excesses]
    found = [minimize(function(cost, row), start, bounds=bounds, constraints=limits) for start in np.transpose(bounds)]
    return min((one.fun for one in found if one.success), default=np.inf)


@pytest.mark.parametrize("controls", [2, 5])
def test_the_default_search_matches_scipy_by_single_steps(desk, controls):
    rows, cost, excesses = random_problems(np.random.default_rng(controls), controls, 20)
    result = solve(desk, rows, cost, excesses, ["none"] * controls)
    best, path, names = result["solutions"], result["path"], [f"x{i}" for i in range(controls)]
    optima = np.array([scipy_optimum(row, cost, excesses, [(0, 10)] * controls) for row in rows.to_dict("records")])
    assert best.feasible.all() and (best.objective_after <= 1.002 * optima).all()
    moves = path.groupby("row")[names].diff().dropna()
    assert ((moves != 0).sum(axis=1) == 1).all() and ((moves != 0).idxmax(axis=1) == path.changed.dropna()).all()
    assert path.groupby("row")[names].last().to_numpy().tolist() == best[names].to_numpy().tolist()


def test_coarse_steps_come_near_the_best_of_the_whole_grid(desk):
    rows, cost, excesses = random_problems(np.random.default_rng(0), 4, 15)
    best = solve(desk, rows, cost, excesses, [1] * 4)["solutions"]
    for row, found in zip(rows.to_dict("records"), best.objective_after, strict=True):
        grid = np.array(list(itertools.product(*(np.arange(row[f"x{i}"] % 1, 10) for i in range(4))))).T
        allowed = np.all([function(excess, row)(grid) <= 0 for excess in excesses], axis=0)
        assert found == pytest.approx(function(cost, row)(grid)[allowed].min(), rel=0.01)


def test_fine_controls_are_solved_around_a_coarse_one(desk):
    rows, cost, excesses = random_problems(np.random.default_rng(1), 3, 8)
    best = solve(desk, rows, cost, excesses, [2, "none", "none"])["solutions"]
    for row, found in zip(rows.to_dict("records"), best.objective_after, strict=True):
        boxes = ([(first, first), (0, 10), (0, 10)] for first in np.arange(row["x0"] % 2, 10, 2))
        assert found == pytest.approx(min(scipy_optimum(row, cost, excesses, box) for box in boxes), rel=0.002)


@pytest.mark.parametrize("relation", ["<=", "=="])
def test_linked_controls_move_together_where_stepwise_stalls(desk, relation):
    more = f"{BOTH}, maximize = y, subject_to = [a + b {relation} 9]"
    data = plant(np.random.default_rng(0))
    results = advice(desk, data, more)
    path = results["g"]["path"]
    assert path.y.iloc[-1] == pytest.approx(38 - data.a.min(), abs=0.01) and len(path) == 3
    assert path.feasible.tolist() == [True, relation == "<=", True] and ("one control at a time" in said(results)) == (
        relation == "=="
    )
    assert advice(desk, data, f"{more}, method = stepwise()")["g"]["solutions"].y.item() == pytest.approx(33)


TIES = {"line": lambda a: 10 - a, "curve": lambda a: (a - 5) ** 2 / 2.5, "two modes": lambda a: 10 - a}


def tied_plant(draw, tie, count=300):
    """The output collapses away from the tie, which the data never show."""
    data = plant(draw, count).assign(**{f"w{i}": draw.normal(size=count) for i in range(5)})
    data["a"] = draw.choice([1, 9], count) + draw.normal(0, 0.3, count) if tie == "two modes" else data.a
    data["b"] = TIES[tie](data.a) + draw.uniform(-0.3, 0.3, count)
    return data.assign(y=20 + data.a + 2 * data.b + data.w0)


@pytest.mark.parametrize(
    ("tie", "method"), [*((tie, "joint()") for tie in TIES), ("line", "stepwise()"), ("line", "gradient(40)")]
)
def test_advice_keeps_to_the_combinations_that_were_seen(desk, tie, method):
    draw = np.random.default_rng(1)
    data, more = tied_plant(draw, tie), f"{BOTH}, maximize = y - 4 * abs(a - 5), method = {method}"
    results = advice(desk, data, more, tied_plant(draw, tie, 20), "a, b, w0..w4")
    best = results["g"]["solutions"]
    nearest = np.hypot(best.a.to_numpy()[:, None] - data.a.to_numpy(), best.b.to_numpy()[:, None] - data.b.to_numpy()).min(axis=1)
    assert best.feasible.all() and nearest.max() < 1.2 and (best.objective_after > best.objective_before).mean() > 0.9
    assert "edge of the combinations" in said(results)


def test_a_control_keeps_its_tie_to_an_input_that_cannot_be_set(desk):
    data = tied_plant(np.random.default_rng(2), "line")
    rows = pd.DataFrame({"a": [2, 9, 5], "b": [8, 4, 40]})
    results = advice(desk, data, "controls = [vary(a, 0..10)], maximize = y", rows)
    best = results["g"]["solutions"]
    assert best.a[:2].tolist() == pytest.approx([2.3, 6.3], abs=0.2) and best.feasible.all()
    assert "not seen in training for 1 row (2)" in said(results) and "outside the training data for 1 row (3)" in said(results)


def test_extrapolation_is_by_choice(desk):
    data = tied_plant(np.random.default_rng(2), "line")
    more = "controls = [vary(a, 8..20), vary(b, 8..20)], maximize = y"
    kept = advice(desk, data, more)
    assert not kept["g"]["solutions"].feasible.item() and "no setting was found that lies within" in said(kept).lower()
    for choice, ends in [("combinations", [data.a.max(), data.b.max()]), ("true", [20, 20])]:
        best = advice(desk, data, f"{more}, extrapolate = {choice}")["g"]["solutions"]
        assert best[["a", "b"]].iloc[0].tolist() == pytest.approx(ends, abs=0.01) and best.feasible.item()


def test_a_series_with_its_own_fit_keeps_to_its_own_data(desk):
    data = plant(np.random.default_rng(3), 200).assign(t=np.arange(200) % 100, line=np.arange(200) // 100)
    data["a"] = data.a * np.where(data.line, 1, 0.3)
    more, steps = "controls = [vary(a, 0..10)], maximize = y", " |> series(time = t, by = [line])"
    best = advice(desk, data.assign(y=data.a), more, data[data.t == 0], "a", steps=steps)["g"]["solutions"]
    assert best.a.tolist() == pytest.approx([3, 10], abs=0.3)


NOISES = {
    "normal": lambda draw, level: draw.normal(0, 1, level.shape),
    "skewed": lambda draw, level: draw.exponential(1, level.shape) - 1,
    "growing": lambda draw, level: draw.normal(0, (level - 19) / 12),
}


@pytest.mark.parametrize(
    ("noise", "more", "rate"), [*((noise, "", 0.05) for noise in NOISES), ("normal", ", confidence = 50%", 0.5)]
)
def test_a_constraint_is_breached_as_often_as_its_chance_says(desk, noise, more, rate):
    draw = np.random.default_rng(4)
    data, rows = plant(draw, 1500), plant(draw, 40).assign(b=draw.uniform(8, 10, 40))
    data["y"] += NOISES[noise](draw, data.y.to_numpy())
    best = advice(desk, data, f"controls = [vary(a, 0..10)], maximize = a, subject_to = [y <= 45]{more}", rows)["g"]["solutions"]
    level = np.tile(20 + best.a + 2 * best.b, (500, 1))
    breached = (level + NOISES[noise](draw, level) > 45).mean()
    assert best.feasible.all() and breached == pytest.approx(rate, rel=0.3)
    assert (1 - best.chance).to_numpy() == pytest.approx(rate, rel=0.1)
    assert best.y.to_numpy() == pytest.approx(45, abs=0.01) if rate == 0.5 else (best.chance >= 0.95).all()


@pytest.mark.parametrize("errors", [5, 15, 60])
def test_few_test_errors_still_keep_the_promised_margin(errors):
    draw = np.random.default_rng(errors)
    tested = pd.DataFrame({"model": "m", "part": "test", "target": "y", "predicted": np.zeros(errors)})
    doubts = [Doubt.of(tested.assign(observed=draw.normal(size=errors)), "m", ["y"], -np.inf, 0.95) for _ in range(100)]
    assert 0.02 < np.mean([ndtr(-np.quantile(doubt.draws, 0.95)) for doubt in doubts]) < 0.075


@pytest.mark.parametrize("constraint", ["y + z <= 70", "y - z <= 8", "y >= 32.8 and y <= 37"])
def test_a_constraint_on_several_errors_holds_as_a_whole(desk, constraint):
    draw = np.random.default_rng(5)

    def observed(settings):
        shared, own = draw.normal(size=(2, len(settings)))
        return settings.assign(y=20 + settings.a + 2 * settings.b + shared, z=30 + shared + 0.3 * own)

    more = f"controls = [vary(b, 0..10, 0.01)], maximize = b, subject_to = [{constraint}]"
    best = advice(desk, observed(plant(draw, 1500)), more, targets="d.y, d.z")["g"]["solutions"]
    assert observed(best.loc[[0] * 5000]).eval(constraint).mean() == pytest.approx(0.95, abs=0.02)
    assert best.feasible.item() and best.chance.item() == pytest.approx(0.955, abs=0.006)


def test_an_untested_model_gives_no_chance_and_says_so(desk):
    more = f"{BOTH}, maximize = y, subject_to = [y <= 40]"
    results = advice(desk, plant(np.random.default_rng(6), noise=1), more, test=", test = none")
    assert results["g"]["solutions"].chance.isna().all() and "no margin" in said(results)


@pytest.mark.parametrize("method", ["joint()", "stepwise()"])
def test_the_default_step_comes_from_the_range_once_it_is_cut(desk, method):
    data = plant(np.random.default_rng(7))
    more = f"controls = [vary(a, 0..100000)], maximize = y, method = {method}"
    assert advice(desk, data, more)["g"]["solutions"].a.item() == pytest.approx(data.a.max(), abs=0.1)


def test_switches_and_counts_stay_whole(desk):
    draw = np.random.default_rng(8)
    data = plant(draw).assign(pumps=draw.integers(0, 6, 300), on=draw.random(300) < 0.5, flag=draw.integers(0, 2, 300))
    data["y"] = data.a + 3 * data.pumps + 4 * data.on + 5 * data.flag
    controls = "controls = [vary(a, 0..2), vary(pumps, 0..9), vary(on, 0..1, 0.1), vary(flag, 0..1)]"
    more = f"{controls}, minimize = 2 * a + 2.9 * pumps + if(on, 9, 0) + 4 * flag, subject_to = [y >= 11.5]"
    best = advice(desk, data, more, data.head(6).assign(flag=0.4), "a, pumps, on, flag")["g"]["solutions"]
    assert best[["a", "pumps", "flag"]].drop_duplicates().to_numpy().tolist() == [[0.5, 2, 1]]
    assert best.on.dtype == "boolean" and not best.on.any()


def test_controls_outside_the_model_move_only_as_far_as_they_must(desk):
    data = plant(np.random.default_rng(9)).assign(spare=3.21, price=2.0)
    controls = "controls = [vary(a, 0..10), vary(c, 0..10), vary(price, 1..3), vary(spare, 0..9)]"
    more = f"{controls}, maximize = y - bill, subject_to = [c <= 5, spare <= 7]"
    best = advice(desk, data, more, steps=" |> derive(bill = 2 * price)")["g"]["solutions"]
    assert best[["c", "price", "bill", "spare", "feasible", "chance"]].iloc[0].tolist() == [5, 1, 2, 3.21, True, 1]


def test_a_row_gets_the_same_advice_whichever_rows_come_with_it(desk):
    data = plant(np.random.default_rng(10), noise=1)
    more = "controls = [vary(a, 0..10), vary(c, 0..10, 1)], maximize = y + sqrt(c), subject_to = [a + c <= 9, y <= 40]"
    together, alone = (advice(desk, data, more, rows)["g"]["solutions"].iloc[-1] for rows in (data[:5], data[4:5]))
    assert (together.a, together.c) == (alone.a, alone.c)
