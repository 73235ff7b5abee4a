import numpy as np
import pandas as pd
import pytest

from epidsl.language.ir import transforms as ir
from epidsl.transforms import Block, rules
from tests.conftest import rows
from tests.models.views import view_of

DRAW = np.random.default_rng(0)
TARGETS = {"counts": DRAW.poisson(3, 40), "amounts": DRAW.gamma(2, 3, 40), "rain": DRAW.gamma(2, 3, 40) * (DRAW.random(40) < 0.7)}


def block_of(values):
    view = view_of(values)
    return Block(view.target, ("y",), view, is_target=True)


@pytest.mark.parametrize("node", [ir.Log(), ir.BoxCox()], ids=lambda node: node.op)
@pytest.mark.parametrize("values", TARGETS.values(), ids=list(TARGETS))
def test_the_offset_follows_the_unit(node, values):
    first, second = (rules(node)[0].fit(block_of(values * unit), 0) for unit in (1, 1.7e-6))
    assert second.offset == pytest.approx(first.offset * 1.7e-6, rel=1e-6, abs=0)
    assert getattr(second, "exponent", 0) == pytest.approx(getattr(first, "exponent", 0), abs=1e-3)


def test_whole_counts_add_one_and_a_state_without_an_offset_still_does():
    (rule,), block = rules(ir.Log()), block_of([0, 100, 300, 700])
    for state in (rule.fit(block, 0), rule.restore({})):
        assert rule.apply(state, block).values == pytest.approx(np.log1p(block.values))


def test_a_rate_is_offset_by_one_case(desk):
    desk.write("d.csv", pd.DataFrame({"t": range(40), "y": TARGETS["counts"], "people": 1000}))
    result = desk.run("""data d = read("d.csv") |> series(time = t)
model m = per(people, 100000) |> log() |> mean()
goal g = forecast(target = d.y, models = [m], test = none)""")
    assert rows(result["g"]["parameters"], name="log_offset").value.item() == pytest.approx(100)


@pytest.mark.parametrize("transform", ["log()", "boxcox()", "log(offset = 1)"])
def test_a_frost_is_not_imputed_as_a_mild_day(desk, transform):
    temp = np.random.default_rng(1).normal(8, 8, 200)
    desk.write("d.csv", pd.DataFrame({"temp": temp, "y": 100 - 2 * temp}))
    result = desk.run(f"""data d = read("d.csv")
model m = linear(inputs = [temp] |> {transform} |> impute())
goal g = regress(target = d.y, models = [m], test = none, apply = table(temp = [-60, -5, 0.5, 8]))""")["g"]
    assert (np.diff(rows(result["predictions"], model="m", part="apply").predicted) <= 0).all()
    assert rows(result["parameters"], name="imputed.temp").empty
