"""What a goal says about who won."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from benchmarks.verdicts import Design, verdicts
from tests.conftest import rows, series

MONTHLY = 'data d = read("d.csv") |> series(time = t)\n'
PLAIN = 'data d = read("d.csv")\nmodel m = linear(inputs = [x])\n'


def seasonal(desk):
    y = 200 + 100 * np.sin(np.arange(120) * np.pi / 6) + np.random.default_rng(0).normal(0, 2, 120)
    desk.write("d.csv", pd.DataFrame({"t": pd.date_range("2010-01", periods=120, freq="MS"), "y": y}))
    return y


def test_default_origins_lie_a_horizon_apart_and_find_a_drift():
    assert (verdicts(Design("", "horizon = 4"), 1.5, studies=6) == "better").all()


def test_one_origin_is_one_observation_however_many_series_it_has():
    assert set(verdicts(Design("", "horizon = 6, test = last(6)", series=15), 1.5, studies=2)) == {"too few test points to tell"}


@pytest.mark.parametrize(("steps", "horizon", "origins"), [(200, 4, range(136, 197, 4)), (60, 5, range(31, 56, 2))])
def test_the_default_test_reaches_further_back_if_only_that_allows_a_verdict(desk, steps, horizon, origins):
    result = desk.run(series(range(steps), 1) + f"goal g = forecast(target = d.y, models = [drift], horizon = {horizon})")
    assert result["g"]["scores"].origin.unique().tolist() == list(origins)


def test_the_verdict_is_against_the_best_baseline_and_skill_against_the_first(desk):
    seasonal(desk)
    result = desk.run(MONTHLY + "goal g = forecast(target = d.y, models = [mean], horizon = 6)")
    compared = result["g"]["comparisons"][["model", "baseline", "metric", "verdict"]].to_numpy().tolist()
    assert compared == [["mean", "seasonal_naive", "wis", "worse"], ["seasonal_naive", "naive", "wis", "better"]]
    assert result.findings["g"][0].startswith("mean did worse than seasonal_naive, the best baseline: test WIS")
    assert rows(result["g"]["metrics"], model="mean", part="test", metric="skill").value.item() > 0


def test_a_lead_that_could_be_chance_is_not_called_a_win(desk):
    result = desk.run(series(5 * np.arange(20)) + "goal g = forecast(target = d.y, models = [drift], test = last(3))")
    assert result.findings["g"][0].startswith("drift is not clearly ahead of naive")


@pytest.mark.parametrize("metric", ["wis", "mae", "mase", "mape", "smape"])
def test_rank_sets_the_loss_that_is_tested(desk, metric):
    seasonal(desk)
    tables = desk.run(MONTHLY + f"goal g = forecast(target = d.y, models = [mean], rank = {metric})")["g"]
    scores = rows(tables["metrics"], part="test", metric=metric).set_index("model").value
    assert rows(tables["comparisons"], model="mean").difference.item() == pytest.approx(scores["mean"] - scores.seasonal_naive)


def test_without_intervals_models_are_ranked_by_their_points(desk):
    result = desk.run(series(range(12)) + "goal g = forecast(target = d.y, models = [drift], quantiles = [])")
    assert result["g"]["comparisons"].metric.tolist() == ["mae"] and any(
        "ranked by `mae`" in d.message for d in result.diagnostics
    )


def test_a_changed_rank_leads_the_diff(desk):
    spec = (
        series(range(12))
        + "goal a = forecast(target = d.y, models = [drift]{})\ngoal b = forecast(target = d.y, models = [drift]{})"
    )
    shown = desk.epidsl(
        "diff", desk.write("a.epi", spec.format("", "")), desk.write("b.epi", spec.format(", seed = 1", ", rank = mae")), status=3
    )
    assert shown.out.index("ranks and tests") < shown.out.index("the seed changed")


def test_trying_more_models_raises_the_bar(desk):
    y = np.random.default_rng(1).normal(2, 1, 60).cumsum()
    goal = "model other = diff() |> mean()\ngoal g = forecast(target = d.y, models = [drift, other, mean])"
    compared = desk.run(series(y, 1) + goal)["g"]["comparisons"].sort_values("p_value")
    assert compared.p_holm.iloc[0] == pytest.approx(3 * compared.p_value.iloc[0])


def test_mase_is_scaled_by_the_change_over_a_season(desk):
    y = seasonal(desk)
    metrics = desk.run(MONTHLY + "goal g = forecast(target = d.y, models = [drift], test = last(12))")["g"]["metrics"]
    change = np.abs(y[12:] - y[:-12])
    assert rows(metrics, model="seasonal_naive", part="test", metric="mase").value.item() == pytest.approx(
        change[-12:].mean() / change[:-12].mean()
    )


TIMES = {
    "dates": {"day": pd.date_range("2020-01-01", periods=120)},
    "a year and a month": {"Year": 2000 + np.arange(120) // 12, "Month": 1 + np.arange(120) % 12},
}


def walks(desk, seed, related=False, **times):
    draw = np.random.default_rng(seed)
    x, y = 100 + draw.normal(size=(2, 120)).cumsum(axis=1)
    table = pd.DataFrame({**times, "x": x, "y": 3 * x + draw.normal(size=120) if related else y})
    desk.write("d.csv", table := table.sample(frac=1, random_state=0) if times else table)
    return table


@pytest.mark.parametrize("kind", TIMES)
def test_rows_with_a_time_are_tested_in_that_order_against_the_last_value(desk, kind):
    table = walks(desk, 0, **TIMES[kind])
    tested = rows(
        desk.run(PLAIN + "goal g = regress(target = d.y, models = [m])")["g"]["predictions"], model="naive", part="test"
    )
    moments = table.index[tested.row - 1]
    assert sorted(moments) == list(range(96, 120)) and tested.predicted.tolist() == pytest.approx(table.y[moments - 1].tolist())


def test_a_long_table_s_last_value_is_that_of_the_same_place(desk):
    desk.write(
        "d.csv", pd.DataFrame({"week": np.repeat(range(1, 21), 2), "place": ["a", "b"] * 20, "x": range(40), "y": range(40)})
    )
    tested = rows(
        desk.run(PLAIN + "goal g = regress(target = d.y, models = [m])")["g"]["predictions"], model="naive", part="test"
    )
    assert set(tested.observed - tested.predicted) == {2}


@pytest.mark.parametrize(("test", "dated"), [("auto", True), ("folds(5)", True), ("random(30%)", True), ("auto", False)])
def test_unrelated_random_walks_do_not_explain_each_other(desk, test, dated):
    for seed in range(8):
        walks(desk, seed, **(TIMES["dates"] if dated else {}))
        compared = desk.run(PLAIN + f"goal g = regress(target = d.y, models = [m], test = {test})")["g"]["comparisons"]
        assert rows(compared, model="m").verdict.item() != "better"


def test_a_real_relation_between_random_walks_is_found(desk):
    walks(desk, 0, related=True, **TIMES["dates"])
    assert desk.run(PLAIN + "goal g = regress(target = d.y, models = [m])").findings["g"][0].startswith("m beat naive")


@pytest.mark.parametrize(
    "arranged", [lambda t: t.sort_values("y"), lambda t: t.sort_values("x"), lambda t: t.assign(**TIMES["dates"])]
)
def test_independent_rows_keep_their_verdict_however_they_are_arranged(desk, arranged):
    x, noise = np.random.default_rng(0).normal(size=(2, 120))
    desk.write("d.csv", arranged(pd.DataFrame({"x": x, "y": x + noise})))
    assert (
        desk.run(PLAIN + "goal g = regress(target = d.y, models = [m], test = folds(5))")["g"]["comparisons"].verdict[0]
        == "better"
    )


def cases(desk, effect):
    draw = np.random.default_rng(4)
    x = draw.normal(size=300)
    desk.write("d.csv", pd.DataFrame({"x": x, "y": effect * x + draw.logistic(size=300) > 2.7}))


def test_folds_share_out_the_classes_and_auc_is_taken_within_them(desk):
    cases(desk, 1)
    tables = desk.run(PLAIN + "goal g = classify(target = d.y, models = [m], rank = auc)")["g"]
    auc, tested = (
        rows(tables["metrics"], part="test", metric="auc").set_index("model").value,
        rows(tables["predictions"], part="test"),
    )
    assert auc["mean"] == 0.5 and np.ptp(rows(tested, model="mean").predicted) <= 1.01 / 240
    assert auc.m == pytest.approx(roc_auc_score(*rows(tested, model="m")[["observed", "predicted"]].T.to_numpy()), abs=0.03)
    assert tables["comparisons"].difference.item() == pytest.approx(0.5 - auc.m)


def test_a_model_that_finds_no_case_is_introduced_so(desk):
    cases(desk, 0)
    assert "m found 0 of the" in desk.run(PLAIN + "goal g = classify(target = d.y, models = [m])").findings["g"][0]


def test_test_rows_of_one_class_get_no_verdict(desk):
    desk.write("d.csv", pd.DataFrame({"t": range(60), "x": range(60), "y": np.arange(60) > 20}))
    compared = desk.run(PLAIN + "goal g = classify(target = d.y, models = [m])")["g"]["comparisons"]
    assert set(compared.verdict) == {"test rows of one class"}
