"""What someone who was sent the report must be able to learn from it."""

import json
import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from epidsl.evaluation.breakdowns import too_narrow
from tests.conftest import rows, series
from tests.report.reading import reported

REGIONS = """# Counts by region.

# From the Ministry's yearbook.
data d = read("d.csv") |> series(time = t, by = [code], label = name)
model line = drift()
goal g = forecast(target = d.y, models = [line], test = rolling(10), horizon = 4)"""


def regions(count=20):
    """All rise steadily, but the first turns down for the test, and the second starts to jump about."""
    values = 500 + np.random.default_rng(0).normal(10, 2, (count, 50)).cumsum(axis=1)
    values[0, 35:] = values[0, 35] - 10 * np.arange(15)
    values[1, 40:] += 2.0 ** np.arange(10) * 8
    codes = np.repeat(np.arange(count), 50)
    names = [f"Région {code:02}" for code in codes]
    return pd.DataFrame({"code": codes + 100, "name": names, "t": np.tile(1971 + np.arange(50), count), "y": values.ravel()})


def test_one_series_opens_with_its_forecast(desk):
    spec = series(100 + 10 * np.arange(30.0) + np.arange(30) % 3, 1991)
    report, printed = reported(desk, spec + "goal g = forecast(target = d.y, models = [drift], horizon = 40)")
    first = rows(pd.read_csv(report.folder / "g/predictions.csv"), model="drift", part="future").iloc[0]
    said = f"The forecast of y is {first['predicted']:.0f} (95% interval {first['q0.025']:.0f} to {first['q0.975']:.0f}) in 2021"
    assert report.text.index(said) < report.text.index("Test scores") and said in printed
    assert "The latest value was 392, in 2020." in report.text
    assert report.table("Forecast of y").index.tolist() == [str(year) for year in range(2021, 2061)]


def test_every_series_is_there_by_its_label_with_a_verdict_of_its_own(desk):
    desk.write("d.csv", regions())
    report, printed = reported(desk, REGIONS)
    verdicts = report.table("Every series")["can it be trusted?"]
    assert verdicts.index.tolist() == [f"Région {code:02}" for code in range(20)]
    assert verdicts.iloc[0].startswith("doubtful: lost to naive") and verdicts.iloc[1] == "doubtful: intervals too narrow"
    assert (verdicts.iloc[2:] == "beat naive").mean() > 0.7
    assert "did worse than naive on the test of y in 1 of 20 series: Région 00." in report.text and "1 of 20" in printed
    assert "By 2024, y is forecast to rise in 20 of 20 series." in report.text
    wis = rows(pd.read_csv(report.folder / "g/scores.csv"), code=100).groupby("model")["wis"].mean()
    assert f"Test WIS (n = 40): {wis['line'] / wis['naive']:.2f} times naive's" in report.text
    assert len(report.table("Forecast of y")) == 80 and "The 800 values come from 10 origins." in report.text
    assert report.table("Sources").loc["d.csv", "source"] == "From the Ministry's yearbook."
    fits = report.table("What each fit of g")
    assert fits.loc["the test", "to"].tolist() == [str(year) for year in range(2007, 2017)]
    assert fits.loc["the final fit"].tolist() == ["1971", "2020", "line, naive"]
    links = re.findall(r'href="([^#"]+)"', report.html)
    assert {"g/predictions.csv", "g/figures/forecast.svg"} <= set(links) and all((report.folder / to).exists() for to in links)


@pytest.mark.parametrize("count", [4, 10, 40, 200])
def test_sound_intervals_are_seldom_called_narrow_and_poor_ones_are(count):
    # At worst, all four forecasts of a period hold or miss together.
    rng, periods = np.random.default_rng(0), np.full(20_000, count)
    assert too_narrow(4 * rng.binomial(periods, 0.95), 4 * periods, periods, 0.95).mean() < 0.05
    assert too_narrow(4 * rng.binomial(periods, 0.3), 4 * periods, periods, 0.95).mean() > 0.9


def test_an_untested_classifier_still_says_what_it_found(desk):
    desk.write("w.csv", pd.DataFrame({"t": range(30), "x": range(30), "alarm": np.arange(30) >= 15}))
    desk.write("n.csv", pd.concat(pd.DataFrame({"t": range(60), "k": k, "x": np.arange(60) - k}) for k in range(30)))
    spec = """data w = read("w.csv") |> series(time = t)
model m = linear(inputs = [x], pool = true)
goal g = classify(target = w.alarm, models = [m], test = none, apply = read("n.csv") |> series(time = t, by = [k]))"""
    report, printed = reported(desk, spec)
    assert printed.index("rises through 0.5 in 30 of 30 series") < printed.index("Not evaluated")
    assert report.table("When the probability")["onsets by m"].tolist() == [str(15 + k) for k in range(30)]


MEASURE = """<script>
const page = document.querySelector("iframe");
page.onload = () => {
  const all = selector => [...page.contentDocument.querySelectorAll(selector)].filter(element => element.checkVisibility());
  const outside = all("figure > div > svg").flatMap(figure => {
    const box = figure.getBoundingClientRect();
    return [...figure.querySelectorAll("text")].filter(label => {
      const own = label.getBoundingClientRect();
      return !own.width || own.left < box.left - 2 || own.right > box.right + 2 || own.bottom > box.bottom + 2;
    }).map(label => label.textContent);
  });
  const search = all(".charted input")[0];
  search.value = "region 07";
  search.dispatchEvent(new Event("input"));
  const wide = all("html, .charted .scroll").filter(element => element.scrollWidth > element.clientWidth + 1);
  const found = all(".charted details[open] summary").map(name => name.textContent);
  const rows = all(".charted tbody tr").length;
  document.title = JSON.stringify([all("figure > div > svg").length, outside, wide.length, rows, found]);
};
page.src = "out/report.html";
</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_on_a_phone_everything_fits_and_a_series_can_be_found(desk):
    desk.write("d.csv", regions())
    report, _ = reported(desk, REGIONS)
    page = desk.write("phone.html", '<meta charset="utf-8"><iframe width="390" height="800"></iframe>' + MEASURE)
    flags = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking", "disable-sync"]
    flags += ["disable-component-update", "allow-file-access-from-files", f"user-data-dir={desk.folder / 'profile'}", "dump-dom"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("no-sandbox")
    shown = subprocess.run(["chromium", *(f"--{flag}" for flag in flags), page.as_uri()], capture_output=True, timeout=120)
    assert json.loads(re.search(rb"<title>(.*?)</title>", shown.stdout)[1]) == [len(report.figures), [], 0, 1, ["Région 07"]]
