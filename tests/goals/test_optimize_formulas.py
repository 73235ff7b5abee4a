"""A search computes expressions as the tables do."""

import jax
import numpy as np
import pytest

from epidsl.common.diagnostics import DiagnosticLog
from epidsl.data import Tables
from epidsl.goals.optimize.formulas import Formulas
from epidsl.language.check import check_spec
from epidsl.solvers.runtime import jit_to_numpy

VALUES = ["0", "1", "-3", "0.1", "0.2", "0.3", "2.675", "-0.5", "none"]


def parsed(desk, formulas):
    """A table of every pair of `VALUES`, and the formulas as expressions."""
    a, b = (", ".join(side) for side in (np.repeat(VALUES, len(VALUES)), np.tile(VALUES, len(VALUES))))
    derived = ", ".join(f"x{place} = {formula}" for place, formula in enumerate(formulas))
    text = f"data t = table(a = [{a}], b = [{b}]) |> derive({derived})\ngoal g = save(t)"
    checked = check_spec(desk.folder / "spec.epi", lambda _: text).spec
    node = checked.declarations["t"].node
    return Tables(checked, DiagnosticLog()).table(node), [column.value for column in node.steps[0].columns]


def number(draw, depth):
    if not depth:
        return draw.choice(["a", "b", "a", "b", "0.2", "2"])
    x, y = number(draw, depth - 1), number(draw, depth - 1)
    forms = [f"({x} {symbol} {y})" for symbol in "+-*/"] + [f"{name}({x})" for name in ("log", "sqrt", "abs", "round", "-")]
    forms += [
        f"({x})^2",
        f"round({x}, 2)",
        f"min({x}, {y})",
        f"max({x}, {y}, 0.3)",
        f"if({condition(draw, depth - 1)}, {x}, {y})",
    ]
    return draw.choice(forms)


def condition(draw, depth):
    x, y = number(draw, min(depth, 1)), number(draw, 0)
    forms = [f"({x} {symbol} {y})" for symbol in ("<", "<=", ">", ">=", "==", "!=")]
    forms += [f"({x} in [0.3, 1])", f"({x} in [none, {y}])", f"is_missing({x})"]
    if depth > 1:
        p, q = condition(draw, depth - 1), condition(draw, depth - 1)
        forms = [f"({p} and {q})", f"({p} or {q})", f"(not {p})"]
    return draw.choice(forms)


def test_random_expressions_have_the_tables_values(desk):
    draw = np.random.default_rng(0)
    conditions = [
        "a + 0.2 <= 0.3",
        "a + b == 0.3",
        "a in [none]",
        "is_missing(a) or b > 0",
        *(condition(draw, depth) for depth in [1, 2, 3] * 4),
    ]
    numbers = ["round(a, 2)", "a^b + exp(-a)", "case(a > b, 1, a in [1], number(b), 7)", *(number(draw, 2) for _ in range(14))]
    table, exprs = parsed(desk, conditions + numbers)

    def computed(variables):
        formulas = Formulas(table, variables)
        return [formulas.value(expr) for expr in exprs], [formulas.excess(expr) for expr in exprs[: len(conditions)]]

    variables = {name: table.frame[name].to_numpy() for name in "ab"}
    for values, excesses in (computed(variables), jit_to_numpy(computed)(variables)):
        for text, expr, value in zip(conditions + numbers, exprs, values, strict=True):
            np.testing.assert_allclose(value, table.numbers(expr), rtol=1e-12, atol=1e-15, err_msg=text)
        for text, expr, excess in zip(conditions, exprs, excesses, strict=False):
            assert ((excess <= 0) == (table.flags(expr) == 1)).all(), text
    assert table.frame.x0[table.frame.a == 0.1].all() and table.frame.x2[table.frame.a.isna()].all()


@pytest.mark.parametrize(
    ("formula", "slopes"),
    [
        ("if(a > 0, sqrt(a), 0)", [0, 0, 0.25]),
        ("if(a > 0, log(a) + a^0.5, 2 * a)", [2, 2, 0.5]),
        ("if(a == 0, a, 1 / a)", [-1, 1, -1 / 16]),
    ],
)
def test_a_branch_that_is_not_taken_does_not_spoil_the_slope(desk, formula, slopes):
    table, (expr,) = parsed(desk, [formula])
    slope = jit_to_numpy(jax.grad(lambda a: Formulas(table.only(np.arange(3)), {"a": a}).value(expr).sum()))
    assert slope(np.array([-1.0, 0, 4])).tolist() == pytest.approx(slopes)
