"""The regress and classify goals."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from epidsl.goals.classify.onsets import episode_starts
from tests.conftest import rows

PLAIN, PANEL = 'data d = read("d.csv")\n', 'data d = read("d.csv") |> series(time = t, by = [place])\n'


@pytest.fixture
def frame(desk):
    draw = np.random.default_rng(0)
    table = pd.DataFrame({"place": np.repeat(list("abcde"), 12), "t": np.tile(range(1, 13), 5), "x": draw.normal(size=60)})
    table = table.assign(y=3 * table.x + draw.normal(size=60), alarm=table.t + draw.normal(0, 1, 60) > 8, one=1)
    desk.write("d.csv", table)
    return table


def goal(settings, model="linear(inputs = [x])", kind="regress"):
    return f"model m = {model}\ngoal g = {kind}(target = d.{'y' if kind == 'regress' else 'alarm'}, models = [m], {settings})\n"


def part(result, name):
    return rows(result["g"]["predictions"], model="m", part=name)


def test_a_random_split_is_predicted_by_a_fit_to_the_other_rows(desk, frame):
    tested = part(desk.run(PLAIN + goal("test = random(25%)")), "test")
    held = frame.index.isin(tested.row - 1)
    peer = LinearRegression().fit(frame[~held][["x"]], frame.y[~held])
    assert held.sum() == 15 and tested.predicted.tolist() == pytest.approx(peer.predict(frame[held][["x"]]))
    assert part(desk.run(PLAIN + goal("test = random(25%)"), seed=1), "test").row.tolist() != tested.row.tolist()


def test_folds_test_every_row_once(desk, frame):
    assert part(desk.run(PLAIN + goal("test = folds(7)")), "test").row.tolist() == list(range(1, 61))


def test_groups_hold_out_whole_series_and_need_a_pooled_model(desk, frame):
    tested = part(desk.run(PANEL + goal("test = groups(40%)", "linear(inputs = [x], pool = true)")), "test")
    assert tested.groupby("place").size().tolist() == [12, 12]
    assert "pool = true" in desk.refused(PANEL + goal("test = groups(40%)"))


def test_a_rolling_regression_refits_before_each_step(desk, frame):
    tested = rows(part(desk.run(PANEL + goal("test = rolling(2)")), "test"), place="a")
    peers = [np.polyval(np.polyfit(frame.x[:n], frame.y[:n], 1), frame.x[n]) for n in (10, 11)]
    assert tested.origin.tolist() == [10, 11] and tested.predicted.tolist() == pytest.approx(peers)


@pytest.mark.parametrize(
    ("text", "word"),
    [
        (PANEL + goal("test = folds(3)"), "E405"),
        (PLAIN + goal("test = rolling(3)"), "needs a series"),
        (PLAIN + goal("test = folds(100)"), "60 rows"),
        (PLAIN + goal("", "linear(lags = 2, inputs = [x])"), "time order"),
        (PLAIN + goal("test = folds(3)", "linear(inputs = [x, one])", "classify"), "same in every training row"),
        (PANEL + goal("test = 4..12", kind="classify"), "false in every row"),
        (PLAIN + goal("", "linear(inputs = [x] |> select(always = [t]))"), "not among the inputs"),
    ],
)
def test_what_cannot_be_tested_honestly_is_refused(desk, frame, text, word):
    assert word in desk.refused(text)


def test_without_a_test_a_goal_is_not_evaluated(desk, frame):
    result = desk.run(PLAIN + goal("test = none, apply = table(x = [0, 1, none])"))
    slope, intercept = np.polyfit(frame.x, frame.y, 1)
    assert result.findings["g"][0].startswith("Not evaluated") and result["g"]["scores"].empty
    assert part(result, "apply").predicted.tolist() == pytest.approx([intercept, intercept + slope, np.nan], nan_ok=True)


def test_all_models_are_scored_on_the_rows_that_each_can_predict(desk, frame):
    desk.write("d.csv", frame.assign(x=frame.x.mask(frame.t == 12)))
    result = desk.run(PLAIN + goal("test = folds(3)"))
    assert set(rows(result["g"]["metrics"], part="test").n) == {55} and any("5 test" in d.message for d in result.diagnostics)


def test_onsets_are_first_crossings_with_that_row_s_columns(desk, frame):
    elsewhere = (
        'table(region = ["p", "p", "p", "q"], day = [1, 2, 3, 1], t = [1, 20, 30, 2]) |> series(time = day, by = [region])'
    )
    result = desk.run(PANEL + goal(f"test = none, apply = {elsewhere}", "linear(inputs = [t], pool = true)", "classify"))
    onsets = rows(result["g"]["onsets"], model="m", part="apply").set_index("region")
    assert onsets.loc["p", ["time", "t"]].tolist() == [2, 20] and onsets.loc["q", ["time", "t"]].isna().all()


def test_a_one_class_test_leaves_auc_empty_and_says_why(desk, frame):
    result = desk.run(PANEL + goal("test = last(1)", "linear(inputs = [t], pool = true)", "classify"))
    assert np.isnan(rows(result["g"]["metrics"], model="m", part="test", metric="auc").value.item())
    assert any("one class" in d.message for d in result.diagnostics)


def test_an_empty_table_to_apply_to_is_a_warning(desk):
    result = desk.run(
        "data d = table(x = 1..6, y = [2, 4, 6, 8, 10, 13])\n"
        "goal g = regress(target = d.y, models = [linear(inputs = [x])], apply = d |> filter(x > 9))"
    )
    assert set(result["g"]["predictions"].part) == {"train", "test"}
    assert any("no rows to predict" in note.message for note in result.diagnostics)


@pytest.mark.parametrize(
    ("model", "shape", "cause"),
    [
        ("linear(inputs = [x, trend()])", "", "must be series"),
        ("linear(inputs = [x |> diff()])", "", "must be series"),
        ("linear(inputs = [x], lags = tune(1..2))", "", "must be series"),
        ("linear(inputs = [x, trend()])", "|> series(time = t)", "another step"),
    ],
)
def test_a_model_that_reads_the_time_is_not_applied_to_rows_without_the_same_kind(desk, model, shape, cause):
    assert cause in desk.refused(
        "data d = table(t = 1..8, x = [1, 4, 2, 5, 3, 3, 9, 1], y = 1..8) |> series(time = t)\n"
        f"data new = table(t = [10, 20], x = [1, 2]) {shape}\n"
        f"goal g = regress(target = d.y, models = [{model}], apply = new)"
    )


def test_tune_scores_rows_that_lack_one_of_several_targets(desk):
    x = np.random.default_rng(0).normal(size=40)
    lagged = np.roll(x, 2)
    desk.write("d.csv", pd.DataFrame({"t": range(40), "x": x, "y": lagged, "w": np.where(np.arange(40) < 20, x, np.nan)}))
    result = desk.run(
        'data d = read("d.csv") |> series(time = t)\nmodel m = linear(inputs = [x], lags = tune(1..2))\n'
        "goal g = regress(target = [d.y, d.w], models = [m], test = none)"
    )
    assert rows(result["g"]["parameters"], name="lags").value.tolist() == ["2"]


def test_a_series_that_a_pooled_model_could_not_transform_gets_the_baseline(desk):
    one = pd.DataFrame({"t": range(10), "x": np.arange(10) % 3, "y": np.arange(10)})
    desk.write("d.csv", pd.concat([one.assign(k="a"), one.assign(k="b", y=one.y - 50)]))
    result = desk.run(
        'data d = read("d.csv") |> series(time = t, by = [k])\nmodel m = log() |> linear(inputs = [x], pool = true)\n'
        "goal g = regress(target = d.y, models = [m], test = last(1))"
    )
    tested = rows(result["g"]["predictions"], model="m", part="test")
    assert tested.fallback.tolist() == [False, True] and tested.predicted.iloc[1] == pytest.approx(-46)


def test_shares_for_the_test_and_for_validation_are_of_the_whole_table(desk, frame):
    result = desk.run(PLAIN + goal("test = random(20%), validate = random(20%)"))
    assert [len(part(result, name)) for name in ("test", "validate", "train")] == [12, 12, 60]


def test_new_rows_unlike_the_training_rows_are_marked(desk, frame):
    result = desk.run(PLAIN + goal("test = none, apply = table(x = [0, 40])"))
    assert part(result, "apply").outside.tolist() == [False, True] and part(result, "train").outside.isna().all()


@pytest.mark.parametrize(
    ("probability", "starts"),
    [([0.1, 0.6, 0.4, 0.4, 0.7], [1]), ([0.1, 0.6, 0.4, 0.4, 0.4, 0.7], [1, 5]), ([0.6, 0.2, 0.6], [0, 2]), ([0.1], [])],
)
def test_an_episode_ends_after_a_lull_and_not_with_a_flicker(probability, starts):
    assert episode_starts(np.array(probability), 0.5).tolist() == starts


def test_every_season_has_its_onset_and_one_under_way_has_no_date(desk):
    level = np.cos(np.arange(48) * np.pi / 6) + 0.1
    desk.write("d.csv", pd.DataFrame({"place": "a", "t": range(48), "x": level, "alarm": level > 0}))
    onsets = rows(desk.run(PANEL + goal("test = none", kind="classify"))["g"]["onsets"], model="m")
    assert onsets.status.tolist() == ["already above", *["onset"] * 4] and onsets.time.dropna().tolist() == [9, 21, 33, 45]


def test_a_region_s_first_outbreak_is_found_from_the_others(desk):
    x = np.concatenate([np.tile([0, 0, 5, 6, 0], 4), [0] * 18, [5, 6]])
    desk.write("d.csv", pd.DataFrame({"place": np.repeat(["a", "b"], 20), "t": [*range(20)] * 2, "x": x, "alarm": x > 0}))
    onsets = desk.run(PANEL + goal("test = last(5)", kind="classify"))["g"]["onsets"]
    assert rows(onsets, model="m", part="test", place="b").time.tolist() == [18]
