import re
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from epidsl.figures.charts.layout import Chart, Panel
from epidsl.figures.charts.marks import Area, Band, Labels, Line, Points, Rule, Segments, Shade, shortened
from epidsl.figures.charts.scales import Axis, Scale

seeded = settings(derandomize=True, max_examples=80, deadline=None, database=None)


def ticks(kind, values, most=6):
    return Scale.over(Axis(kind), np.array(values, float)).ticks(most)


def seconds(*times):
    return np.array(times, "datetime64[s]").astype(float)


@pytest.mark.parametrize(
    ("kind", "values", "labels"),
    [
        ("number", [0, 24_000], ["0", "5,000", "10,000", "15,000", "20,000"]),
        ("number", [-0.21, 0.3], ["−0.2", "−0.1", "0", "0.1", "0.2", "0.3"]),
        ("number", [0, 2.1e6], ["0", "0.5M", "1.0M", "1.5M", "2.0M"]),
        ("number", [0, 3e-7], ["0", "1e−7", "2e−7", "3e−7"]),
        ("whole", [2001, 2003], ["2001", "2002", "2003"]),
        ("percent", [0, 0.021], ["0%", "0.5%", "1.0%", "1.5%", "2.0%"]),
        ("log", [0.01, 100], ["0.01", "0.1", "1", "10", "100"]),
        ("log", [0.2, 3], ["0.2", "0.5", "1", "2"]),
        ("time", seconds("2004-01", "2019-12"), ["2005", "2010", "2015", "2020"]),
        ("time", seconds("2019-11", "2020-03"), ["Nov\n2019", "Dec", "Jan\n2020", "Feb", "Mar"]),
        ("time", seconds("2020-12-30", "2021-01-02"), ["30 Dec\n2020", "31 Dec", "1 Jan\n2021", "2 Jan"]),
        ("time", seconds("2020-03-01T22", "2020-03-02T01"), ["22:00\n1 Mar 2020", "23:00", "00:00\n2 Mar 2020", "01:00"]),
    ],
)
def test_ticks_are_round(kind, values, labels):
    assert [label for _, label in ticks(kind, values)] == labels


def test_a_year_is_marked_on_its_first_day():
    assert [value for value, _ in ticks("time", seconds("2004-01", "2019-12"))] == list(seconds("2005", "2010", "2015", "2020"))


@seeded
@given(st.floats(-1e9, 1e9), st.floats(1e-3, 1e9), st.integers(3, 12))
def test_a_tick_says_its_own_value(low, span, most):
    scale = Scale.over(Axis(), np.array([low, low + span]))
    found = scale.ticks(most)
    assert len(found) >= 2
    for value, label in found:
        said = float(label.replace(",", "").replace("−", "-").replace("M", "e6").replace("bn", "e9"))
        assert scale.low <= value <= scale.high and said == pytest.approx(value, abs=1e-3 * span)


@seeded
@given(
    st.lists(st.tuples(st.floats(), st.floats()), max_size=6), st.sampled_from(["number", "whole", "percent", "log"]), st.text()
)
def test_any_numbers_and_words_give_a_sound_document(points, kind, words):
    x, y = np.reshape(points, (-1, 2)).T
    marks = [Line(x, y, "red"), Band(x, y, -y, "red"), Points(x, y, "red", hollow=True), Segments(x, y, y, x, "red")]
    marks += [Labels(x, y, [words] * len(x)), Rule("y", np.nan), Shade(1, 2)]
    chart = Chart([Panel(marks, Axis(kind), Axis(kind), words, words)], words, words, {words: marks[0]})
    for path in ElementTree.fromstring(chart.svg(words).encode()).iterfind(".//{*}path"):
        assert re.fullmatch(r"[MHVhvz\d., -]*", path.get("d"))


def test_marks_land_where_their_values_are_and_a_gap_breaks_a_line():
    area = Area(Scale(Axis(), 0, 10), Scale(Axis("log"), 0, 2), 200, 100)
    drawn = Line([0, 5, 6, 10], [1, 10, np.nan, 100], "red").svg(area)
    assert 'd="M0.0,100.0 100.0,50.0 h0M200.0,0.0 h0"' in drawn


def test_a_map_keeps_its_proportions():
    drawn = Chart([Panel([Segments([0, 0], [0, 0], [4, 0], [0, 1], "red")], aspect=0.5)]).svg("")
    x0, _, x1, _, _, y0, _, y1 = map(float, re.findall(r"[\d.]+", re.search(r'd="([^"]*)" fill="none" stroke="red"', drawn)[1]))
    assert (x1 - x0) / (y0 - y1) == pytest.approx(2, rel=0.01)


def test_labels_never_overlap_and_long_ones_are_cut():
    area = Area(Scale(Axis(), 0, 10), Scale(Axis(), 0, 10), 400, 400)
    drawn = Labels([0.2, 0.1, 0.1, 5], [0.1, 0.1, 0.1, 5], ["first", "crowded", "out", "far"]).svg(area)
    assert re.findall(r">(\w+)</text>", drawn) == ["first", "far"]
    assert (shortened("黑龙江省哈尔滨", 60), shortened("Harbin", 60)) == ("黑龙江省…", "Harbin")
