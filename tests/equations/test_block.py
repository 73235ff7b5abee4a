"""The `equations` block as text: its errors, its copies, and the tools that read it."""

from pathlib import Path

import pytest

from epidsl.language.check import check_spec
from epidsl.language.ir.printing import differential_equations, to_text
from epidsl.language.syntax.formatter import formatted
from epidsl.tooling.cursor import Cursor
from epidsl.tooling.diff import diff

SIS = """model m = equations {
  rate ~ lognormal(-1, 0.5)
  recovery ~ beta(2, 2, high = 0.9)
  S = state(people - I)
  I = state(10)
  caught = flow(S, I, rate * S * I / people)
  healed = flow(I, S, recovery * I)
  observed ~ poisson(caught)
}
"""
GOAL = """data d = table(day = 1..4, y = [3, 5, 9, 12], people = [900, 900, 900, 900]) |> series(time = day)
goal g = forecast(target = d.y, models = [m], test = none)
"""


def checked(text):
    return check_spec(Path("a.epi"), lambda _: text)


def block(text, name="m"):
    found = checked(text)
    assert not found.errors
    return found.spec.declarations[name].node


@pytest.mark.parametrize(
    "old, new, code, line, words",
    [
        ("recovery * I", "recovry * I", "E201", 7, "did you mean `recovery`?"),
        ("recovery * I", "0.2 * I", "E209", 3, "`recovery` has no bearing"),
        ("state(10)", "state(people - S)", "E203", 5, "I → S → I"),
        ("flow(I, S,", "flow(I, rate,", "E204", 7, "`rate` is not one"),
        ("flow(I, S,", "flow(I, I,", "E209", 7, "ends where it starts"),
        ("observed ~ poisson(caught)", "", "E207", 1, "no likelihood for `observed`"),
        ("observed ~", "observed =", "E204", 8, "observed ~ poisson"),
        ("rate ~", "rate =", "E204", 2, "with `~`"),
        ("poisson(caught)", "poison(caught)", "E201", 8, "did you mean `poisson`?"),
        ("poisson(caught)", "negbin(caught)", "E207", 8, "negbin(mean, size)"),
        ("poisson(caught)", "poisson(lag(caught))", "E204", 8, "not arithmetic"),
        ("poisson(caught)", "poisson(caught + observed)", "E403", 8, "cannot read `observed`"),
        ("(-1, 0.5)", "(-1, -0.5)", "E208", 2, "must be above 0"),
        ("(-1, 0.5)", "(-t, 0.5)", "E208", 2, "changes with time"),
        ("high = 0.9", "high = rate", "E208", 3, "cannot depend on an unknown"),
        ("lognormal(-1, 0.5)", "walk(1, 0.1, every = 0.5)", "E208", 2, "whole number"),
        ("I = state(10)", "S = state(10)", "E206", 5, "two lines"),
        ("I = state(10)", "t = state(10)", "E202", 5, "counts the steps"),
        ("equations {", "ets {", "E204", 2, "only in `equations`"),
    ],
)
def test_a_mistake_has_a_code_a_place_and_a_hint(old, new, code, line, words):
    error = checked(SIS.replace(old, new)).errors[0]
    assert (error.code, error.span.line) == (code, line) and error.hint
    assert words in f"{error.message} {error.hint}"


def test_a_misspelt_line_that_is_no_column_either_is_suggested(desk):
    assert "did you mean `caught`?" in desk.refused(SIS.replace("poisson(caught)", "poisson(I + caugt)") + GOAL)


def test_data_that_the_block_cannot_use_is_refused_before_fitting(desk):
    assert "`known`" in desk.refused(SIS + GOAL.replace("900]", "950]"))
    assert "time order" in desk.refused(SIS + GOAL.replace(" |> series(time = day)", "").replace("forecast", "regress"))
    assert "E403" in desk.refused(SIS.replace("people", "y") + GOAL.replace("forecast", "regress").replace("none", "last(1)"))


def test_a_copy_replaces_adds_and_removes_lines():
    copy = block(SIS + "param rate = 0.4\nmodel c = m(rate = rate, people = 50, healed = none, recovery = none)", "c")
    assert not copy.inputs and to_text(copy.by_name["rate"]) == "rate = 0.4"
    assert differential_equations(copy) == [
        "dS/dt = -rate * S * I / people,  S(0) = people - I",
        "dI/dt = rate * S * I / people,  I(0) = 10",
    ]


def test_each_sweeps_a_line():
    goal = block(SIS + GOAL.replace("[m]", "[c]") + "model c = m(recovery = each([0.2, 0.5]))", "g")
    assert [named.name for named in goal.models] == ["c[recovery=0.2]", "c[recovery=0.5]"]


def test_it_is_printed_and_formatted_without_loss():
    text = SIS.replace("poisson(caught)", "poisson(caught + t * `t` + (place == 2))")
    assert formatted(text.replace(" ~ ", "~"), "a.epi") == text
    assert [to_text(entry) for entry in block(text).inputs] == ["people", "t", "place == 2"]
    assert block(f"model m = {to_text(block(text), defaults=True)}") == block(text)


def test_diff_shows_a_changed_prior_and_ignores_the_order_of_lines():
    first, *lines, last = SIS.splitlines()
    old, turned = checked(SIS + GOAL).spec, "\n".join([first, *reversed(lines), last, GOAL])
    assert not diff(old, checked(turned).spec).changes
    [change] = diff(old, checked(turned.replace("0.5)", "2)")).spec).changes
    assert change.lines == ("- rate ~ lognormal(-1, 0.5)", "+ rate ~ lognormal(-1, 2)") and change.goals == ("g",)


def test_explain_gives_the_differential_equations_and_the_program(desk):
    path = desk.write("a.epi", SIS + GOAL)
    assert "dI/dt = rate * S * I / people - recovery * I" in desk.epidsl("explain", path).out
    program = desk.epidsl("explain", path, "--program", "m").out
    assert "log density of (rate, recovery)" in program and "lgamma" in program


@pytest.mark.parametrize(
    "typed, offered, withheld",
    [("x ~ ", "walk", "negbin"), ("observed ~ ", "negbin", "walk"), ("x = ", "flow", "normal"), ("x = exp(", "caught", "flow")],
)
def test_the_editor_offers_what_a_line_can_hold(typed, offered, withheld):
    labels = {offer.label for offer in Cursor(f"model m = equations {{\n  {typed}", checked(SIS)).offers()}
    assert offered in labels and withheld not in labels
