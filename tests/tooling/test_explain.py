from types import SimpleNamespace

import pytest

from epidsl.language.ir.base import Node, operations
from epidsl.language.ir.kinds import ModelNode
from epidsl.lowering.plan import Plan, PlannedFit
from epidsl.tooling.blocks import Heading, Listing, Settings, as_markdown
from epidsl.tooling.explain import explain
from epidsl.tooling.vocabulary import setting_meaning, summary
from tests.check.generating import checked

LIBRARY = 'data d = read("d.csv") |> series(time = t)\nmodel spare = ets()\n'
SPEC = """use "library.epi"
# The network.
model m = log() |> bp(lags = tune(1..3), inputs = [rain], init = ga(population = 20))
goal g = forecast(target = d.y, models = [m, gm()], test = rolling(4, step = 2), horizon = 3, known = [rain])
"""


def test_the_methods_section():
    spec = checked(SPEC, library=LIBRARY).spec
    fits = tuple(PlannedFit(model, "final", 1, 9, 1, 1, "numpy", count=410) for model in ("m", "gm", "naive"))
    blocks = explain(spec, SimpleNamespace(plans={"g": Plan(fits=fits, weights={"m": 41})}))
    rows = {row.name: (row.value, row.default) for block in blocks if isinstance(block, Settings) for row in block.rows}
    assert (rows["init.population"], rows["init.generations"], rows["offset"]) == (("20", False), ("100", True), ("auto", True))
    headings = [block.text for block in blocks if isinstance(block, Heading)]
    assert {"d", "gm, a model in g", "naive, a baseline in g"} <= set(headings) and "spare" not in headings
    assert all(Listing(operations(ModelNode)[name].equation) in blocks for name in ("bp", "gm", "naive"))
    text = as_markdown(blocks)
    for words in (
        "- `d.csv`",
        "The network.",
        "each of 4 origins, 2 periods apart",
        "Fits see `rain`",
        "1,230 fits",
        "41 weights",
    ):
        assert words in text
    assert "seasonal_naive" not in " ".join(headings) and "Baselines: `naive`." in text
    assert "depend on the data" in as_markdown(explain(spec))


@pytest.mark.parametrize("kind", operations(Node).values(), ids=operations(Node))
def test_every_operation_and_setting_is_documented(kind):
    assert summary(kind) and all(setting_meaning(kind, field) for field in kind.setting_names())
    assert not issubclass(kind, ModelNode) or kind.equation
