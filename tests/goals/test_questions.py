"""Sample paths, and what is made of them: answers, totals and a hub's samples. Also `exclude`."""

import json

import numpy as np
import pandas as pd
import pytest

import epidsl
from epidsl.forecasts.dependence import Copula
from epidsl.forecasts.distribution import KNOTS, Distribution, Possible
from epidsl.forecasts.forms import Paths, Quantiles
from epidsl.forecasts.sampling import sample_paths
from tests.conftest import rows, series
from tests.goals import test_hub

READ = 'data d = read("d.csv") |> series(time = t, by = [place])\n'


def panel(desk, values, **columns):
    place, t = np.indices(np.shape(values))
    frame = pd.DataFrame({"place": [f"p{one:02}" for one in place.ravel()], "t": t.ravel() + 1, "y": np.ravel(values)})
    desk.write("d.csv", frame := frame.assign(**columns))
    return frame


def walks(seed, count, steps):
    return 500 + np.random.default_rng(seed).normal(0, 4, (count, steps)).cumsum(axis=1)


def goal(settings, model="naive"):
    return f"goal g = forecast(target = d.y, models = [{model}], {settings})"


def test_answers_about_one_step_are_that_step_s_quantiles(desk):
    panel(desk, np.random.default_rng(0).poisson(6, (4, 50)))
    asked = "ask = questions(second = sum(if(horizon == 2, y, 0)))"
    tables = desk.run(READ + goal(f'horizon = 3, test = rolling(2), total = "all", {asked}', "mean"))["g"]
    second = rows(tables["predictions"], horizon=2)
    both = second.merge(tables["answers"], on=["model", "place", "part", "origin"])
    assert len(both) == len(second) == len(tables["answers"])
    for column in ("observed", "q0.025", "q0.25", "q0.5", "q0.975"):
        np.testing.assert_array_equal(both[f"{column}_x"], both[f"{column}_y"])


def test_each_function_answers_as_the_written_paths_do(desk):
    panel(desk, walks(1, 2, 40), limit=np.repeat([490, 2000], 40))
    asked = "a = sum(y), b = mean(y) - min(y), c = peak_time(y), d = first_time(y > limit)"
    asked += ", e = max(y) > limit, f = peak_time(y) <= 42"
    tables = desk.run(READ + goal(f"horizon = 4, test = none, paths = 1999, ask = questions({asked})"))["g"]
    for place, limit in (("p00", 490), ("p01", 2000)):
        paths = rows(tables["paths"], place=place).pivot(index="path", columns="time", values="value")
        answers = rows(tables["answers"], place=place).set_index("question")
        over = paths > limit
        first = over.idxmax(axis=1).where(over.any(axis=1), np.inf).median()
        expected = [paths.sum(axis=1).median(), (paths.mean(axis=1) - paths.min(axis=1)).median(), paths.idxmax(axis=1).median()]
        expected += [first if np.isfinite(first) else np.nan, over.any(axis=1).mean(), (paths.idxmax(axis=1) <= 42).mean()]
        np.testing.assert_allclose(answers.predicted, expected)
        assert answers.never["d"] == pytest.approx(1 - answers.predicted["e"])


@pytest.mark.parametrize("kind", ["walk", "noise"])
def test_a_sum_s_interval_covers_whether_or_not_errors_persist(desk, kind):
    values = walks(2, 300, 60) if kind == "walk" else np.random.default_rng(2).normal(500, 4, (300, 60))
    panel(desk, values)
    asked = "ask = questions(burden = sum(y), high = max(y) > 505)"
    tables = desk.run(READ + goal(f"horizon = 6, test = rolling(2, step = 6), baselines = [naive], {asked}"))["g"]
    burden, high = (rows(tables["answers"], part="test", question=name) for name in ("burden", "high"))
    scores = tables["answer_metrics"].set_index(["question", "metric"]).value
    held = burden.observed.between(burden["q0.1"], burden["q0.9"]).mean()
    assert 0.74 < held < 0.86 and scores["burden", "coverage80"] == held
    assert scores["high", "brier"] == pytest.approx(((high.predicted - high.observed) ** 2).mean())
    assert abs(high.predicted.mean() - high.observed.mean()) < 0.05


@pytest.mark.parametrize("shared", [0, 0.5])
def test_few_origins_give_many_series_their_shared_correlation(shared):
    random, found = np.random.default_rng(3), []
    for _ in range(10):
        errors = np.sqrt(shared) * random.normal(size=(12, 1, 1)) + np.sqrt(1 - shared) * random.normal(size=(12, 300, 1))
        scores = Copula(errors, np.ones(300), [np.zeros(300, int)], 199, random).scores(np.arange(300))[:, 0]
        found.append(np.corrcoef(scores)[np.triu_indices(300, 1)].mean())
    assert np.mean(found) == pytest.approx(shared, abs=0.01 + shared / 5)


def test_a_model_s_own_paths_keep_their_shape_and_gain_the_shared_shock():
    random = np.random.default_rng(11)
    own = Paths(random.normal(size=(999, 2, 1)) * [2, -1])
    distribution = Distribution(
        Quantiles(own.quantiles(KNOTS), KNOTS), Possible(np.full(2, -np.inf), np.inf, np.zeros(2, bool)), own
    )
    paths = sample_paths(distribution, np.broadcast_to(random.normal(size=999), (2, 2, 999)), 0)
    assert np.corrcoef(paths[0])[0, 1] < -0.99 and np.corrcoef(paths[:, 0])[0, 1] > 0.99


def test_a_submitted_total_is_scored_as_given_or_else_summed(desk):
    panel(desk, np.random.default_rng(12).poisson(50, (2, 20)), t=np.tile(test_hub.DATES[:20], 2))
    sent = pd.DataFrame({"output_type_id": [0.025, 0.5, 0.975], "value": [40, 50, 60]})
    sent = sent.assign(reference_date=test_hub.DATES[20], horizon=0, target_end_date=test_hub.DATES[20], output_type="quantile")
    parts = [sent.assign(location="p00"), sent.assign(location="p01")]
    spec = (
        READ + 'model hub = submitted(read("hub.csv"))\n' + goal('test = none, total = "US", ask = questions(s = sum(y))', "hub")
    )
    for own, median in (([], 100), ([sent.assign(location="US", value=[200, 300, 400])], 300)):
        desk.write("hub.csv", pd.concat(parts + own))
        tables = desk.run(spec)["g"]
        for name in ("predictions", "answers"):
            np.testing.assert_equal(rows(tables[name], model="hub", place="US").predicted.item(), median)


def test_every_level_adds_up_and_leaves_the_parts_scores_alone(desk):
    frame = panel(desk, walks(4, 4, 40).round(), region=np.repeat([1, 2], 80))
    read, settings = READ.replace("[place]", "[region, place]"), "horizon = 2, test = rolling(3)"
    plain, summed = (desk.run(read + goal(settings + more))["g"] for more in ("", ', total = "all", paths = 20'))
    paths = summed["paths"].pivot(index=["path", "time"], columns=["region", "place"], values="value")
    assert (paths["1", "all"] == paths["1", "p00"] + paths["1", "p01"]).all() and (paths % 1 == 0).all(axis=None)
    assert (paths["all", "all"] == paths["1", "all"] + paths["2", "all"]).all()
    pd.testing.assert_frame_equal(plain["metrics"], summed["metrics"])
    whole = rows(summed["predictions"], region="all", part="test")
    assert whole.observed.tolist() == frame.groupby("t").y.sum()[whole.time].tolist()
    mae = rows(summed["total_metrics"], metric="mae").set_index("summed_over")
    assert mae.n.to_dict() == {"region, place": 6, "place": 12}
    assert mae.value["region, place"] == pytest.approx((whole.predicted - whole.observed).abs().mean())


def test_a_total_in_the_data_is_no_part_and_one_by_another_name_is_noticed(desk):
    values = walks(5, 3, 30)
    panel(desk, [*values, values.sum(axis=0)])
    future = rows(desk.run(READ + goal('total = "p03"'))["g"]["predictions"], part="future").set_index("place")["mean"]
    assert len(future) == 4 and future["p03"] == pytest.approx(future.drop("p03").sum())
    desk.write("spec.epi", READ + goal('total = "all"'))
    done = desk.epidsl("check", "spec.epi")
    assert "p03 looks like the sum of the other series" in done.out + done.err


def test_cumulative_paths_never_fall(desk):
    panel(desk, np.random.default_rng(6).poisson(3, (3, 40)).cumsum(axis=1))
    paths = desk.run(READ + goal("horizon = 5, cumulative = true, test = none, paths = 200", "drift"))["g"]["paths"]
    assert (paths.groupby(["model", "place", "path"]).value.diff().dropna() >= 0).all()


def test_saved_models_give_the_run_s_answers_and_the_report_shows_them(desk):
    panel(desk, walks(7, 5, 60) + walks(8, 1, 60))
    spec = READ + goal('horizon = 3, test = rolling(4), total = "all", ask = questions(high = max(y) > 1000, burden = sum(y))')
    ran = desk.run(spec, out="run")["g"]["answers"]
    again = epidsl.predict("run", data={"d": "d.csv"})["g"]["answers"]
    pd.testing.assert_frame_equal(rows(ran, part="future").reset_index(drop=True), again, rtol=1e-4)
    report = (desk.folder / "run/report.html").read_text()
    assert "high: the chance that" in report and "Calibration of the answers" in report


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ("y > 3", "an answer for each step"),
        ("first_time(y)", "must be true or false"),
        ("peak_time(y) + 1", "a time cannot be used as a number"),
        ("sum(lag(y))", "cannot use this"),
        ("sum(cases)", "the forecast is called `y`"),
        ("max(y) > beds", "no column `beds`"),
        ("peak_time(y) < 2020-01-01", "is a date"),
    ],
)
def test_a_question_without_an_answer_is_refused(desk, question, message):
    assert message in desk.refused(series(range(20)) + goal(f"ask = questions(q = {question})"))


def test_a_hub_gets_samples_that_add_up_and_keep_its_rules(desk):
    def spec(more):
        return test_hub.spec(desk, more).replace("horizon = 2,", 'horizon = 2, total = "US",')

    file = test_hub.written(desk, spec(", samples = 10")).popitem()[1]
    samples = rows(file, output_type="sample").pivot(index=["output_type_id", "horizon"], columns="location", values="value")
    assert len(samples) == 20 and (samples["US"] == samples["01"]).all() and len(rows(file, output_type="quantile")) == 92
    tasks = test_hub.hub(desk)
    assert "takes no samples" in desk.refused(spec(f"{tasks}, samples = 10"))
    config = json.loads((desk.folder / "tasks.json").read_text())
    rules = {"min_samples_per_task": 5, "max_samples_per_task": 5, "compound_taskid_set": ["reference_date", "location"]}
    config["rounds"][0]["model_tasks"][0]["output_type"]["sample"] = {"output_type_id_params": rules}
    desk.write("tasks.json", json.dumps(config))
    assert "takes 5 samples" in desk.refused(spec(f"{tasks}, samples = 10"))
    file = test_hub.written(desk, spec(f"{tasks}, samples = 5")).popitem()[1]
    by_sample = rows(file, output_type="sample").groupby("output_type_id")
    assert len(by_sample) == 10 and (by_sample.location.nunique() == 1).all() and (by_sample.horizon.nunique() == 2).all()


@pytest.mark.parametrize("excluded", [range(20, 26), range(34, 40)])
def test_excluded_values_change_no_forecast_or_score(desk, excluded):
    values, found = walks(9, 1, 40)[0], []
    for shock in (0, 900):
        values[excluded] += shock
        spec = series(values) + goal(f"horizon = 2, exclude = [{2001 + excluded[0]}..{2001 + excluded[-1]}]", "drift")
        found.append(desk.run(spec)["g"])
    for name in ("predictions", "metrics"):
        pd.testing.assert_frame_equal(found[0][name], found[1][name])
    future = rows(found[0]["predictions"], model="drift", part="future")
    assert future.time.tolist() == [2041, 2042] and future["q0.9"].notna().all()
    assert not found[0]["scores"].time.sub(2001).isin(excluded).any() and len(found[0]["scores"])


@pytest.mark.parametrize("layout", ["", "|> series(time = year)"])
def test_regress_neither_learns_nor_scores_excluded_rows(desk, layout):
    x = np.random.default_rng(10).normal(size=30)
    desk.write("d.csv", pd.DataFrame({"year": range(1991, 2021), "x": x, "y": 2 * x + 50 * (np.arange(30) >= 27)}))
    spec = f'data d = read("d.csv") {layout}\nmodel m = linear(inputs = [x])\n'
    metrics = desk.run(spec + "goal g = regress(target = d.y, models = [m], exclude = [2018..2020])")["g"]["metrics"]
    assert (rows(metrics, model="m", metric="mae").value < 0.05).all() and "test" in set(metrics.part)
