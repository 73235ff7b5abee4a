"""A warp leans on its references as far as its own backtest supports."""

import numpy as np
import pandas as pd
import pytest

from epidsl.forecasts.forms import Point
from epidsl.models.warp.trust import earned_trust
from epidsl.views.history import History
from tests.conftest import rows


@pytest.mark.parametrize(("slope", "trust"), [(1, 1), (2, 0.5), (-1, 0), (np.nan, 1)])
def test_trust_is_the_share_of_the_forecast_change_that_came_true(slope, trust):
    rising = History(targets=("y",), target=np.arange(20.0).reshape(1, -1, 1), keys=("a",), horizon=6)
    assert earned_trust(rising, lambda past: Point(past.y[:, -1:] + slope * np.arange(1, past.horizon + 1))) == trust


def test_a_misleading_reference_is_not_followed_when_trust_must_be_earned(desk):
    t = np.arange(60)
    desk.write("old.csv", pd.DataFrame({"t": t - 100, "y": 1000 * np.exp(-(((t - 30) / 6) ** 2))}))
    desk.write("new.csv", pd.DataFrame({"t": t[:40], "y": 500 / (1 + np.exp(-(t[:40] - 20) / 2))}))
    result = desk.run("""data old = read("old.csv") |> series(time = t)
data d = read("new.csv") |> series(time = t)
model wary = warp(old.y, trust = earned)
model bold = warp(old.y)
goal g = forecast(target = d.y, models = [wary, bold], horizon = 9, test = last(9))""")["g"]
    wary, bold = (
        np.abs(rows(result["predictions"], model=name, part="future").predicted - 500).mean() for name in ("wary", "bold")
    )
    assert wary < 0.2 * bold
