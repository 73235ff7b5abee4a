"""A flat chain is no nesting, however long, and needs no more stack than Python starts with."""

import sys

import numpy as np
import pandas as pd
import pytest

from epidsl.language.ir.expressions import Assignment
from epidsl.language.ir.printing import to_text
from epidsl.language.syntax.formatter import WIDTH, formatted
from tests.check.generating import checked

NAMES = [f"c{number % 40}" for number in range(400)]


@pytest.fixture(autouse=True)
def usual_stack(monkeypatch):
    set_limit, before = sys.setrecursionlimit, sys.getrecursionlimit()
    set_limit(1000)
    monkeypatch.setattr(sys, "setrecursionlimit", lambda _: None)
    yield
    set_limit(before)


def chain(operators, operands=NAMES):
    chosen = np.random.default_rng(0).choice(operators, len(operands) - 1)
    return operands[0] + "".join(f" {operator} {operand}" for operator, operand in zip(chosen, operands[1:], strict=True))


CHAINS = {
    "sum": chain(["+", "-"]),
    "difference": chain(["-"]),
    "product": chain(["*", "/"]) + " * zero",
    "quotient": chain(["/"]),
    "brackets": chain(["+", "-", "-"], [f"({name} - c0)" for name in NAMES[1:150]]).replace("(c1 - c0)", "c1", 1),
    "or": chain(["or"], [f"{name} > 1.98" for name in NAMES]),
    "and": chain(["and"], [f"{name} < 1.98" for name in NAMES]),
}


@pytest.mark.parametrize("text", CHAINS.values(), ids=CHAINS)
def test_a_long_chain_is_printed_as_it_was_written(text):
    spec = checked(f'data d = read("d.csv") |> derive(x = {text})').spec
    (column,) = spec.declarations["d"].node.walk(Assignment)
    assert to_text(column.value) == text and column.extent[0] < 30


@pytest.fixture
def table(desk):
    table = pd.DataFrame(np.random.default_rng(1).uniform(1, 2, (8, 40)), columns=NAMES[:40]).assign(zero=0.0)
    desk.write("d.csv", table)
    return table


def test_long_chains_give_what_python_gives_from_left_to_right(desk, table):
    derived = ", ".join(f"`{name}` = {text}" for name, text in CHAINS.items())
    found = desk.run(f'goal g = save(read("d.csv") |> derive({derived}))')["g"]["table"]
    for name, text in CHAINS.items():
        expected = [eval(text, row) for row in table.to_dict("records")]
        np.testing.assert_allclose(found[name].astype(float), expected, rtol=1e-11, err_msg=name)


def test_long_pipes_sums_and_cases_pass_through_every_command(desk, table):
    cases = ", ".join(f"{name} > 1.99, {number}" for number, name in enumerate(NAMES[:120]))
    ranges = ", ".join(f"{number}..{number}.5" for number in range(120))
    pipe = " |> ".join(["derive(step = 1)"] * 120)
    text = f"""param n = {" + ".join(["1"] * 1000)}
data d = read("d.csv") |> {pipe} |> derive(x = n + {chain(["+"])}, y = case({cases}, -1), z = c0 in [{ranges}])
goal g = save(d)"""
    spec, other = desk.write("a.epi", text), desk.write("b.epi", text.replace("+ c7 ", "- c7 "))
    desk.epidsl("fmt", spec)
    np.testing.assert_allclose(desk.run(spec)["g"]["table"]["x"], 1000 + 10 * table.sum(axis=1))
    assert "n = 1 + 1 + 1" in desk.epidsl("explain", spec).out
    assert "- c7" in desk.epidsl("diff", spec, other, status=3).out
    desk.epidsl("lock", spec)


def test_a_sum_of_many_terms_fills_lines():
    lines = formatted(f"param p = {CHAINS['sum']}", "a.epi").splitlines()
    assert max(map(len, lines)) <= WIDTH and " ".join(map(str.strip, lines)) == f"param p = {CHAINS['sum']}"
