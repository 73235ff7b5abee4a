"""`chronos`: what holds without its extra, and with it, a small model from the hub's cache."""

import hashlib
from importlib.util import find_spec

import numpy as np
import pytest

from epidsl.common.diagnostics import SpecError
from epidsl.forecasts.forms import Quantiles
from epidsl.language.ir.chronos import Chronos
from epidsl.models.pretrained import weights
from epidsl.models.pretrained.chronos import ChronosModel
from tests.conftest import rows, series


def spec(model, start=1951):
    goal = "goal g = forecast(target = d.y, models = [m], horizon = 1, test = rolling(20))"
    return f"{series(10 + 5 * np.arange(40), start)}model m = {model}\n{goal}"


@pytest.fixture
def stand_in(desk, monkeypatch):
    """A folder of weights, and in place of the transformer, a forecast that is always right."""

    def forecast(self, state, history):
        return Quantiles(history.y[:, -1:, None] + np.array([4.9, 5, 5.1]), np.array([0.1, 0.5, 0.9]))

    monkeypatch.setattr(weights, "find_spec", lambda name: True)
    monkeypatch.setattr(weights, "folder_of", lambda node: desk.folder / "mine")
    monkeypatch.setattr(ChronosModel, "forecast", forecast)
    for name in weights.FILES:
        desk.write(f"mine/{name}", "{}")


def test_without_the_extra_it_says_what_to_install(desk, monkeypatch):
    monkeypatch.setattr(weights, "find_spec", lambda name: None)
    assert "needs the extra `pretrained`" in desk.refused(spec("chronos()"))


def test_a_folder_must_hold_safetensors(desk):
    desk.write("mine/config.json", "{}")
    desk.write("mine/pytorch_model.bin", "")
    assert "cannot read mine/model.safetensors" in desk.refused(spec('chronos("mine")'))


def test_the_lock_pins_the_weights(desk, stand_in):
    desk.epidsl("lock", desk.write("spec.epi", spec('chronos("mine")')))
    assert hashlib.sha256(b"{}").hexdigest() in (desk.folder / "spec.epi.lock").read_text()
    desk.write("mine/model.safetensors", "other")
    with pytest.raises(AssertionError):
        desk.epidsl("verify", "spec.epi")


@pytest.mark.parametrize(
    ("model", "start", "better"), [("chronos()", 1951, False), ("chronos()", 2010, True), ('chronos("mine")', 2010, False)]
)
def test_only_a_test_after_its_release_can_call_it_better(desk, stand_in, model, start, better):
    verdict = rows(desk.run(spec(model, start))["g"]["comparisons"], model="m").verdict.item()
    assert verdict == ("better" if better else "test may be in its training data")


@pytest.mark.skipif(find_spec("chronos") is None, reason="needs the extra `pretrained`")
def test_a_real_model_follows_a_line(desk):
    try:
        weights.folder_of(Chronos(weights="amazon/chronos-bolt-tiny"))
    except SpecError:
        pytest.skip("needs `epidsl fetch amazon/chronos-bolt-tiny`")
    predictions = desk.run(spec('chronos("amazon/chronos-bolt-tiny")'))["g"]["predictions"]
    assert rows(predictions, model="m", part="future").predicted.item() == pytest.approx(210, rel=0.1)
