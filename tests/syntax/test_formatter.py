import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from epidsl.common.diagnostics import SpecError
from epidsl.language.syntax import formatter, tree
from epidsl.language.syntax.formatter import formatted
from tests.check.generating import Generator, scattered

LONG = "a_rather_long_name_" * 2
LAYOUTS = [
    ("model   m=bp( lags=1 .. 3,\nhidden=[ 7 , ], )", "model m = bp(lags = 1..3, hidden = [7])\n"),
    ("model m = log()|>bp{lags=3,pool=true}", "model m = log() |> bp {\n  lags = 3\n  pool = true\n}\n"),
    ("model m = gm {}", "model m = gm()\n"),
    ("data d = a\n|> f(- x ^ 2, not(y))", "data d = a |> f(-x ^ 2, not (y))\n"),
    (f"data d = {LONG} |> {LONG} |> {LONG}", f"data d = {LONG}\n  |> {LONG}\n  |> {LONG}\n"),
    (f"model m = bp(a = {LONG}, b = {LONG}, c = 3)", f"model m = bp {{\n  a = {LONG}\n  b = {LONG}\n  c = 3\n}}\n"),
    (f"data d = f({LONG}, {LONG}, b = {LONG})", f"data d = f(\n  {LONG},\n  {LONG},\n  b = {LONG},\n)\n"),
    (f"steps s = f(x in [{LONG}, {LONG}, {LONG}])", f"steps s = f(x in [\n  {LONG}, {LONG},\n  {LONG},\n])\n"),
    ("\n\nparam a = 1\n\n\n\nparam b = 2\nparam c = 3", "param a = 1\n\nparam b = 2\nparam c = 3\n"),
    ("param a = 1\n# About m.\nmodel m = bp{a=1}\nuse  \"x\"",
     'param a = 1\n\n# About m.\nmodel m = bp {\n  a = 1\n}\n\nuse "x"\n'),
    ("model m = bp(a = 1, #one\n  #  two\nb = 2\n# three\n) # four",
     "model m = bp {\n  a = 1  #one\n  #  two\n  b = 2\n  # three\n}  # four\n"),
    ("param p = [1, 2, # a\n3, 4 # b\n]", "param p = [\n  1, 2,  # a\n  3, 4,  # b\n]\n"),
    ("model m =\n# Not about n.\ngm()\nmodel n = gm()", "model m = gm()\n# Not about n.\n\nmodel n = gm()\n"),
    ('param p = "# kept  as text"\r\nparam q=`a#b`\r\n', 'param p = "# kept  as text"\r\nparam q = `a#b`\r\n'),
    ("# Only a comment.", "# Only a comment.\n"),
    ("", ""),
]  # fmt: skip


@pytest.mark.parametrize(("text", "expected"), LAYOUTS)
def test_layout(text, expected):
    assert formatted(text, "a.epi") == expected
    assert formatted(expected, "a.epi") == expected


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.randoms(use_true_random=True))
def test_comments_survive_anywhere_and_the_layout_settles(random):
    text = scattered(Generator(random, oddity=0).spec(), random)
    once = formatted(text, "a.epi")
    assert re.findall("#.*", once) == re.findall("#.*", text)
    assert formatted(once, "a.epi") == once


def test_a_layout_that_changes_the_meaning_is_refused(monkeypatch):
    monkeypatch.setattr(formatter.tree, "one_line", lambda part, real=tree.one_line: real(part).replace("7", "9"))
    with pytest.raises(SpecError, match="would change"):
        formatted("param p = 7", "a.epi")


def test_a_syntax_error_is_refused():
    with pytest.raises(SpecError, match="never closed"):
        formatted("model m = bp(", "a.epi")
