import pytest

from epidsl.common import limits
from epidsl.common.diagnostics import Code
from epidsl.language.load import check_file
from tests.check.generating import checked


def doubling(first, step, times):
    return first + "\n" + "".join(step.format(new=f"a{n + 1}", old=f"a{n}") + "\n" for n in range(times))


PAST_A_LIMIT = {
    "brackets": ("param p = " + "(" * 101 + "1" + ")" * 101, "nesting"),
    "operators": ("param p = 1" + " ^ 1" * 200, "nesting"),
    "a long expression": ("param p = " + "-" * 900_000 + "1", "parts in one expression"),
    "a chain of names": (doubling("model a0 = gm()", "model {new} = log() |> {old}", 200), "nesting"),
    "a chain of params": (doubling("param a0 = 1", "param {new} = [{old}]", 150), "nesting"),
    "models that double": (doubling("model a0 = gm()", "model {new} = ensemble([{old}, {old}])", 60), "operations"),
    "params that double": (doubling("param a0 = 1", "param {new} = [{old}, {old}]", 60), "items in a param"),
    "a range": ("data d = table(a = 1..1000001)", "listed range"),
    "tunes": ("model m = bp(lags = tune(1..101), init = ga(population = tune(2..101)))", "combinations"),
    "a horizon": ('goal g = forecast(target = read("d.csv").y, models = [gm()], horizon = 10001)', "horizon"),
}


@pytest.mark.parametrize(("text", "words"), PAST_A_LIMIT.values(), ids=PAST_A_LIMIT)
def test_a_spec_past_a_limit_is_refused_by_its_name(text, words):
    error = checked(text).errors[0]
    assert error.code == Code.LIMIT and words in error.message and error.span


def test_a_spec_at_the_nesting_limit_is_accepted():
    assert not checked("param p = " + "(" * 100 + "1" + ")" * 100).diagnostics


def test_use_goes_32_files_deep():
    def chain(depth):
        return checked('use "f1.epi"', **{f"f{n}": f'use "f{n + 1}.epi"' * (n < depth) for n in range(1, depth + 1)})

    assert not chain(limits.USE_DEPTH).errors
    assert [error.code for error in chain(limits.USE_DEPTH + 1).errors] == [Code.LIMIT]


def test_a_spec_past_1_mb_is_refused(tmp_path):
    (tmp_path / "a.epi").write_text("#" * (limits.SPEC_BYTES + 1))
    assert [error.code for error in check_file(tmp_path / "a.epi").errors] == [Code.LIMIT]


def test_every_unknown_name_is_an_error_but_only_the_first_get_a_suggestion():
    errors = checked("model grey = gm()\n" + "".join(f"model m{n} = gray\n" for n in range(200))).errors
    assert len(errors) == 200 and errors[0].hint == "did you mean `grey`?" and errors[-1].hint == "write a model"


@pytest.mark.parametrize("text", ["model mine = residual(zzz, bp())", "data mine = zzz |> filter(x > 1)"])
def test_a_declaration_is_not_offered_as_a_part_of_itself(text):
    assert "mine" not in checked(text).errors[0].hint
