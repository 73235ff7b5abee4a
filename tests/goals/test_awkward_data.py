"""Short, gappy, constant and ragged data give results or a clear error, never an exception."""

import numpy as np
import pandas as pd
import pytest

import epidsl
from tests.conftest import rows

FORECASTERS = [
    "gm()",
    "gm(variant = verhulst, window = 5)",
    "gm(inputs = [x], shift = auto)",
    "drift()",
    "seasonal_naive(3)",
    "linear()",
    "linear(lags = 2, inputs = [x, season(), panel_mean()], pool = true, strategy = recursive)",
    "linear(lags = none, inputs = [x] |> drop_sparse() |> diff() |> impute(carry))",
    "ago() |> minmax() |> linear(lags = tune(1..2))",
    "per(x) |> boxcox() |> deseason() |> diff(2) |> mean()",
    "residual(gm(), linear(lags = 1, learn_from = [d.x]))",
    "ensemble([gm(), drift(), log() |> linear()], weights = inverse_error)",
    "bp(train = none, loss = quantile, inputs = [x], pool = true)",
    "bp(train = none, scale = minmax(), inputs = [x, t] |> select(pearson(), top = 1))",
]
REGRESSORS = [
    "linear(inputs = [x])",
    "linear(inputs = [x, trend()] |> zscore(), lags = 1, pool = true)",
    "log() |> bp(inputs = [x], train = none)",
    "ensemble([mean(), linear(inputs = [x], lags = tune(1..2))], weights = inverse_error)",
    "residual(mean(), linear(inputs = [x]))",
]


def awkward(draw):
    parts = []
    for place in "abc"[: draw.integers(1, 4)]:
        t = draw.integers(0, 4) + np.arange(draw.choice([1, 2, 4, 7, 14, 25]))
        y = [np.zeros(len(t)), draw.poisson(0.5, len(t)), draw.normal(size=len(t)), 1e9 * 1.5**t, draw.poisson(40, len(t))][
            draw.integers(5)
        ]
        y, x = (
            np.where(draw.random(len(t)) < draw.choice([0, 0, 0.3, 0.9]), np.nan, values)
            for values in (y, draw.uniform(1, 2, len(t)))
        )
        parts.append(pd.DataFrame({"place": place, "t": t, "y": y, "x": x}))
    return pd.concat(parts)


def attempt(desk, seed):
    draw = np.random.default_rng(seed)
    desk.write("d.csv", awkward(draw))
    test = draw.choice(["auto", "none", "last(2)", "rolling(3)"])
    if seed % 4:
        more = draw.choice(["", ", cumulative = true", ", on_failure = skip", ", bounds = none, quantiles = []"])
        goal = f"forecast(target = d.y, models = [m], repeats = 2, test = {test}, horizon = {draw.choice([1, 3, 9])}{more})"
    else:
        more = draw.choice(["", ", validate = last(2)", ", apply = d"])
        goal = f"regress(target = d.y, models = [m], repeats = 2, test = {test}{more})"
    model = draw.choice(FORECASTERS if seed % 4 else REGRESSORS)
    try:
        result = desk.run(
            f'data d = read("d.csv") |> series(time = t, by = [place], period = 3)\nmodel m = {model}\ngoal g = {goal}', out="out"
        )
    except epidsl.SpecError as error:
        assert error.diagnostics[0].code[:2] in ("E3", "E5") or "pool" in error.diagnostics[0].hint
        return False
    quantiles = rows(result["g"]["predictions"], part="future").filter(regex="^q0").dropna()
    assert (np.diff(quantiles) >= 0).all() and not np.isinf(result["g"]["predictions"].predicted).any()
    return True


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_awkward_data_never_raises(desk):
    assert sum(attempt(desk, seed) for seed in range(60)) > 20
