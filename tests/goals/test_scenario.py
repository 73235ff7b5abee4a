"""A scenario's differences and intervals, against what the coefficients imply."""

import numpy as np
import pandas as pd
import pytest

from tests.conftest import rows

WARMER = "derive(temp = temp + 1)"


def weather(places=("a",), steps=80):
    draw = np.random.default_rng(0)
    frame = pd.DataFrame([(place, step) for place in places for step in range(steps)], columns=["place", "t"])
    frame = frame.assign(temp=draw.normal(20, 2, len(frame)), kind=draw.choice(["town", "farm"], len(frame)))
    return frame.assign(y=draw.poisson(np.exp(1 + 0.1 * frame.temp + 0.3 * (frame.kind == "town"))))


def spec(desk, model, change=WARMER, steps="", frame=None, goal="regress(test = none"):
    desk.write("d.csv", weather() if frame is None else frame)
    return f"""data d = read("d.csv"){steps}
model m = {model}
goal g = {goal}, target = d.y, models = [m])
goal s = scenario(g.m, change = {change})"""


def ahead(desk, model, known="known = [temp], "):
    frame = weather("ab")
    frame.loc[frame.t >= 77, "y"] = np.nan
    goal = f"forecast({known}horizon = 3, test = none"
    return spec(desk, model, steps=" |> series(time = t, by = [place])", frame=frame, goal=goal)


def test_a_log_link_multiplies_by_the_ratio_and_its_limits(desk):
    run = desk.run(spec(desk, "glm(family = poisson, inputs = [temp, kind])"), out="run")
    temp, total = run["g"]["estimates"].set_index("term").loc["temp"], run["s"]["totals"].iloc[0]
    assert total.baseline == pytest.approx(weather().y.sum()) and total.changed / total.baseline == pytest.approx(temp.ratio)
    limits = total.baseline * np.expm1([temp.lower, temp.upper])
    assert total[["lower", "upper"]].tolist() == pytest.approx(limits, rel=0.03)
    assert list(run["s"]["differences"]) == ["row", "baseline", "changed", "difference", "lower", "upper"]
    report = (desk.folder / "run/report.html").read_text()
    assert "This is an association" in report and "outside the range of the data" in report


@pytest.mark.parametrize(
    "model, term", [("linear(lags = none, inputs = [temp])", "temp"), ("arima([1, 0, 0], inputs = [temp])", "b[temp]")]
)
def test_a_forecast_changes_by_the_slope_in_each_future_step(desk, model, term):
    run = desk.run(ahead(desk, model), out="run")
    for place in "ab":
        slope, found = rows(run["g"]["estimates"], place=place, term=term).iloc[0], rows(run["s"]["differences"], place=place)
        assert found.time.tolist() == [77, 78, 79] and found.difference.tolist() == pytest.approx([slope.estimate] * 3)
        total = rows(run["s"]["totals"], place=place).iloc[0]
        assert total[["lower", "upper"]].tolist() == pytest.approx([3 * slope.lower, 3 * slope.upper], abs=0.6 * slope.se)


@pytest.mark.parametrize("model", ["glm(inputs = [temp])", "ensemble([glm(inputs = [temp]), log() |> linear(inputs = [temp])])"])
def test_models_with_lags_and_their_blends_have_intervals(desk, model):
    found = desk.run(ahead(desk, model))["s"]["totals"]
    assert ((found.lower > 0) & (found.lower < found.difference) & (found.difference < found.upper)).all()


def test_a_model_without_a_covariance_says_that_it_has_no_interval(desk):
    run = desk.run(ahead(desk, "gm(inputs = [temp])"), out="run")
    assert run["s"]["totals"].lower.isna().all() and run["s"]["totals"].difference.notna().all()
    assert "has no interval" in (desk.folder / "run/report.html").read_text()


def test_derived_columns_follow_the_change(desk):
    derived = spec(desk, "linear(inputs = [square])", steps=" |> derive(above = temp - 10, square = above ^ 2)")
    inline = spec(desk, "linear(inputs = [(temp - 10) ^ 2])")
    pd.testing.assert_frame_equal(desk.run(derived)["s"]["totals"], desk.run(inline)["s"]["totals"])


def test_a_category_can_be_changed_to_one_that_was_seen(desk):
    run = desk.run(spec(desk, "linear(inputs = [kind])", 'derive(kind = "town")'))
    gain = rows(run["g"]["estimates"], term="kind=town").estimate.item()
    assert run["s"]["differences"].difference.tolist() == pytest.approx(gain * (weather().kind == "farm"))
    assert '`kind` is "city"' in desk.refused(spec(desk, "linear(inputs = [kind])", 'derive(kind = "city")'))


def test_a_change_that_cannot_act_is_refused(desk):
    model = "linear(inputs = [temp])"
    assert "alters no input" in desk.refused(spec(desk, model, "derive(tmep = temp + 1)"))
    assert "is a target" in desk.refused(spec(desk, model, "derive(y = y + 1)"))
    assert "cannot `filter`" in desk.refused(spec(desk, model, "filter(temp > 20)"))
    assert "`known`" in desk.refused(ahead(desk, model, known=""))
    dropped = " |> derive(heat = temp * t) |> keep([y, temp, heat])"
    assert "`heat` comes from a changed column" in desk.refused(spec(desk, "linear(inputs = [heat])", steps=dropped))
