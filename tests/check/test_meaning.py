from pathlib import Path

import pytest

from epidsl.language.check import check_spec
from epidsl.language.check.scope import UnknownParam
from epidsl.language.ir.printing import to_text
from epidsl.language.load import check_file
from tests.check.generating import checked
from tests.conftest import rows, series


def last_node(text, **files):
    result = checked(text, **files)
    assert not result.errors
    return list(result.spec.declarations.values())[-1].node


@pytest.mark.parametrize(("written", "same"), [
    ("model m = bp { lags = 3\n hidden = 7 }", "model m = bp(hidden = [7], lags = [3, 2, 1], loss = mse)"),
    ("model a = bp(lags = 2, pool = true)\nmodel m = a(lags = 4)", "model m = bp(lags = 4, pool = true)"),
    ("model a = log(1) |> bp()\nmodel m = a(lags = 4)", "model m = log(1) |> bp(lags = 4)"),
    ("param p = [a, b]\nmodel m = bp(inputs = [p, [c]])", "model m = bp(inputs = [a, `b`, c])"),
    ("steps s = filter(a or b and not c < 1 + 2 * -d ^ 2)", "steps s = filter(a or (b and (not (c < (1 + (2 * (-(d ^ 2))))))))"),
    ("steps s = filter(x in 1..3)", "steps s = filter(x >= 1 and x <= 3)"),
    ("transform t = drop_sparse(7%)", "transform t = drop_sparse(0.07)"),
    ("data d = table(m = 2020-11..2021-01)", "data d = table(m = [2020-11, 2020-12, 2021-01])"),
])  # fmt: skip
def test_two_ways_to_write_one_meaning(written, same):
    assert last_node(written) == last_node(same)


@pytest.mark.parametrize(("given", "printed"), [("1..4", "1..4"), ("[2, 12]", "[2, 12]"), ("none", "none")])
def test_set_overrides_a_param(given, printed):
    result = check_spec(Path("a.epi"), lambda path: "param p = 2\nmodel m = bp(lags = p)", {"p": given})
    assert to_text(result.spec.declarations["m"].node) == f"bp(lags = {printed})"


def test_set_takes_text_without_quotes_and_refuses_unknown_names():
    text = 'param p = "a"\nsteps s = filter(x == p)'
    assert to_text(check_spec(Path("a.epi"), lambda path: text, {"p": "01"}).spec.declarations["s"].node) == 'filter(x == "01")'
    with pytest.raises(UnknownParam):
        check_spec(Path("a.epi"), lambda path: text, {"q": "1"})


def test_paths_start_at_the_file_that_holds_them_and_used_goals_do_not_run(tmp_path):
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared/data.epi").write_text('data d = read("d.csv")\ndata spare = d\ngoal theirs = save(d)')
    (tmp_path / "a.epi").write_text('use "shared/data.epi"\n# First line,\n# second.\ngoal mine = save(d)')
    result = check_file(tmp_path / "a.epi")
    assert not result.diagnostics
    assert result.spec.declarations["d"].node.path.text == "shared/d.csv"
    assert list(result.spec.goals_to_run()) == ["mine"]
    assert result.spec.declarations["mine"].description == "First line, second."


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_spec_as_people_save_it(tmp_path, encoding, line_end):
    text = '# 全国尘肺病每年的发病数。\ndata 病例 = read("病例.csv")\n  |> filter(省份 == "辽宁")\n'
    (tmp_path / "a.epi").write_bytes(text.replace("\n", line_end).encode(encoding))
    assert check_file(tmp_path / "a.epi").spec.declarations["病例"].node == last_node(text)


@pytest.mark.parametrize("steps", [
    'join(read("p.csv"), on = [place])',
    'join(read("p.csv") |> keep([place, t, people]), on = [place, t])',
    "derive(people = 5) |> stack(read(\"more.csv\"))",
    "derive(people = 5) |> derive(people = people * t)",
])  # fmt: skip
def test_a_divisor_that_may_vary_raises_no_warning(steps):
    table = f'data d = read("d.csv") |> {steps} |> series(time = t, by = [place])\n'
    assert not checked(table + "goal g = forecast(target = d.y, models = [per(people) |> zscore() |> bp()])").diagnostics


def test_a_tune_that_stands_for_a_member_is_searched_by_its_owner(desk):
    model = "model m = residual(base = tune([naive(), drift()]), correction = tune([naive(), gm(window = tune(4..5))]))"
    assert len(last_node(model).own_tunes()) == 2
    goal = "goal g = forecast(target = d.y, models = [residual(tune([mean(), drift()]), mean())], test = none)"
    predictions = desk.run(series(range(10, 130, 10)) + goal)["g"]["predictions"]
    assert rows(predictions, model="residual", part="future").predicted.tolist() == pytest.approx([130])


def test_a_trainer_takes_its_epochs_and_target_error_by_position():
    short, long = (
        checked(f"model m = bp(train = levenberg({given}))") for given in ("80, 0.005", "epochs = 80, stop_at = 0.005")
    )
    assert short.spec.declarations["m"].node == long.spec.declarations["m"].node
