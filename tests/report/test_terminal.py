import io
import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from epidsl.common.diagnostics import Code, Diagnostic, Span
from epidsl.common.printable import width
from epidsl.report.terminal import live_progress
from epidsl.tooling.rendering import as_json, as_text, with_hint
from tests.conftest import rows, series
from tests.report.reading import reported

SPEC = (
    series(20_000 + np.random.default_rng(0).normal(300, 400, 30).cumsum())
    + """model 灰色 = gm()
model accumulated = ago() |> linear(lags = 2)
goal g = forecast(target = d.y, models = [灰色, accumulated], horizon = 3, expect = [naive.mae > 0, naive.mae < 1])"""
)


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def plain_terminal(monkeypatch):
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "80")


def test_the_summary_ranks_test_scores_then_forecasts_then_judges_claims(desk):
    report, printed = reported(desk, SPEC, status=3)
    tested = rows(pd.read_csv(report.folder / "g/metrics.csv"), part="test", metric="wis").sort_values("value")
    ranked = re.findall(r"^  (\S+) +([\d,.]+) +\d\.\d\d ", printed, re.MULTILINE)
    assert [model for model, _ in ranked] == tested["model"].tolist()
    assert [float(wis.replace(",", "")) for _, wis in ranked] == pytest.approx(tested["value"].tolist(), rel=2e-3)
    best = next(model for model in tested["model"] if model != "naive")
    future = rows(pd.read_csv(report.folder / "g/predictions.csv"), model=best, part="future").iloc[0]
    assert f"2031  {future['predicted']:,.0f} ({future['q0.025']:,.0f} to {future['q0.975']:,.0f})" in printed
    assert "Claim holds: naive.mae > 0" in printed and "Claim FAILS: naive.mae < 1" in printed
    assert re.search(r"Results are in out\nReport: out.report.html\n$", printed) and "\x1b" not in printed


def test_on_a_terminal_it_fits_80_columns(desk, monkeypatch):
    monkeypatch.setattr(sys, "stdout", screen := Terminal())
    reported(desk, SPEC, status=3)
    lines = re.sub(r"\x1b\[[\d;]*m", "", screen.getvalue()).splitlines()
    assert "\x1b[1m" in screen.getvalue() and 60 < max(map(width, lines)) <= 80


def test_it_says_how_many_fits_were_recalled(desk):
    desk.write("s.epi", series(np.arange(12) ** 1.5) + "model m = ets()\ngoal g = forecast(target = d.y, models = [m])")
    first, second = (desk.epidsl("run", "s.epi", "--out", "out").out for _ in range(2))
    assert "cache" not in first and re.search(r"\d+ fits came from the cache", second)


def test_progress_counts_steps_from_many_threads_and_shows_names_as_they_are(monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen := Terminal())
    with live_progress() as progress, ThreadPoolExecutor(4) as pool:
        progress.goal("[/bold]\x07")
        list(pool.map(progress.expect, [100] * 4))
        list(pool.map(lambda _: progress.advance(), range(300)))
    assert "[/bold]\\x07" in screen.getvalue() and " 75%" in screen.getvalue()


def test_progress_is_silent_in_a_pipe(capsys):
    with live_progress() as progress:
        progress.goal("g")
        progress.expect(1)
        progress.advance()
    assert capsys.readouterr() == ("", "")


def test_a_diagnostic_shows_the_places_that_led_to_it():
    study = Span("main.epi", 7, 3, 7, 8, source_line="  ahead = 0")
    span = Span("template.epi", 2, 1, 2, 5, source_line="goal g", related=(("in the study `flu`", study),))
    diagnostics = [Diagnostic(Code.FIT_WARNING, "too short", span, "give more")]
    assert "  main.epi:7:3: in the study `flu`\n    7 |   ahead = 0\n      |   ^^^^^\n  hint" in as_text(diagnostics)
    assert with_hint(diagnostics[0]) == "too short\nmain.epi:7:3: in the study `flu`\nhint: give more"
    (entry,) = json.loads(as_json(diagnostics))["diagnostics"]
    assert entry["related"] == [{"message": "in the study `flu`", "file": "main.epi", "line": 7, "column": 3}]
