import numpy as np
import pandas as pd
import pytest

STUDY = """
data rows = read("d.csv")
data d = rows |> reports(time = day, reported = seen, count = n) |> join({other}, on = [day])
model m = linear(inputs = [lag(x)])
goal g = forecast(target = d.n, models = [m], horizon = 1, test = rolling(3))
"""


@pytest.fixture
def reported(desk):
    rows = pd.DataFrame([(day, day + delay) for day in range(1, 41) for delay in range(4)], columns=["day", "seen"])
    desk.write("d.csv", rows.assign(n=np.random.default_rng(0).poisson(20, len(rows))).query("seen <= 40"))
    return desk


def test_an_input_may_use_what_was_reported_by_the_origin(reported):
    other = "rows |> derive(x = n * (seen - day)) |> reports(time = day, reported = seen, count = x)"
    assert len(reported.run(STUDY.format(other=other))["g"]["predictions"])


@pytest.mark.parametrize(
    "other",
    ["rows |> filter(seen == day + 3) |> derive(x = n) |> keep([day, x])", "rows |> summarize(by = [day], x = sum(n))"],
)
def test_an_input_may_not_use_later_reports(reported, other):
    assert " E4" in reported.refused(STUDY.format(other=other))
