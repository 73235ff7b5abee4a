"""Templates, params that hold anything, and `--set`: what the checker makes of them."""

import sys
import threading
from pathlib import Path

import pytest

from epidsl.common.diagnostics import Code, fault
from epidsl.language.check import check_spec, stored_declarations
from epidsl.language.check.scope import UnknownParam
from epidsl.language.ir.printing import resolved_text, to_text
from epidsl.language.ir.tables import Read
from epidsl.language.stack import deep_stack
from epidsl.language.syntax.formatter import formatted
from epidsl.tooling.blocks import as_markdown
from epidsl.tooling.cursor import Cursor
from epidsl.tooling.diff import diff

TEMPLATE = """param source = "own.csv"
param ahead = 1
param method = drift()
data d = read(source) |> series(time = t)
model m = method
goal outlook = forecast(target = d.y, models = [m], horizon = ahead)
"""
FLU = 'study flu = use("lib/weekly.epi", source = "flu.csv")\n'
TABLE = 'data d = read("d.csv") |> series(time = t)\n'


def check(main, typed=None, template=TEMPLATE, **others):
    files = {"a.epi": main, "lib/weekly.epi": template} | {f"lib/{name}.epi": text for name, text in others.items()}

    def read(path):
        if path.as_posix() not in files:
            raise fault(Code.UNREADABLE_SPEC, f"there is no file {path}")
        return files[path.as_posix()]

    return check_spec(Path("a.epi"), read, typed)


def spec_of(*arguments, **options):
    checked = check(*arguments, **options)
    assert checked.diagnostics == []
    return checked.spec


def test_a_study_means_its_template_with_the_arguments_written_in():
    studies = spec_of(FLU + 'study rsv = flu(source = "rsv.csv", method = log() |> ets())', {"rsv.ahead": "2"})
    by_hand = """data d = read("rsv.csv") |> series(time = t)
model m = log() |> ets()
goal g = forecast(target = d.y, models = [m], horizon = 2)"""
    assert list(studies.goals_to_run()) == ["flu.outlook", "rsv.outlook"]
    assert studies.goals["rsv.outlook"] == spec_of(by_hand).goals["g"]
    assert studies.goals["flu.outlook"].horizon == 1
    assert list(studies.goals_to_run(["rsv"])) == ["rsv.outlook"]


def test_a_path_starts_at_the_file_where_it_was_typed():
    spec = spec_of(FLU + 'study own = use("lib/weekly.epi")')
    assert [read.path.text for goal in spec.goals.values() for read in goal.walk(Read)] == ["flu.csv", "lib/own.csv"]


def test_a_template_and_its_user_do_not_see_each_others_names():
    spec = spec_of('param ahead = 3\nmodel m = mean()\nstudy s = use("lib/weekly.epi", ahead = ahead + 1, method = m)')
    assert (spec.goals["s.outlook"].horizon, spec.declarations["s.m"].node.op) == (4, "mean")
    [error] = check(FLU + "model outer = mean()", template=TEMPLATE.replace("[m]", "[outer]")).errors
    assert error.code == Code.UNKNOWN_NAME


def test_a_studys_declarations_can_be_used_and_copied():
    main = FLU + "study s = flu(method = linear(lags = 2))\nmodel longer = s.m(lags = 4)\n"
    main += "goal g = forecast(target = flu.d.y, models = [s.m, longer], horizon = flu.ahead, expect = s.m.mae < longer.mae)\n"
    goal = spec_of(main).goals["g"]
    assert {model.name: len(model.model.lags.steps) for model in goal.models} == {"s.m": 2, "longer": 4}
    assert formatted(main, "a.epi").count("s.m(lags = 4)") == 1


def test_studies_nest_and_a_used_files_goals_stay_idle():
    outer = 'use "extra.epi"\nparam far = 2\nstudy inner = use("weekly.epi", ahead = far)'
    spec = spec_of('study a = use("lib/outer.epi", far = 5)', outer=outer, extra="goal idle = save(table(x = 1))")
    assert {name: goal.horizon for name, goal in spec.goals_to_run().items()} == {"a.inner.outlook": 5}


@pytest.mark.parametrize(
    ("main", "code", "words"),
    [
        ('study s = use("lib/weekly.epi", ahaed = 2)', Code.UNKNOWN_SETTING, "did you mean `ahead`"),
        ('study s = use("lib/weekly.epi", 2)', Code.UNKNOWN_SETTING, "name of a param"),
        ('study s = use("lib/weekly.epi", ahead = 2, ahead = 3)', Code.REPEATED_SETTING, "twice"),
        ('study s = use("lib/absent.epi")\ngoal g = save(s.outlook.metrics)', Code.UNREADABLE_SPEC, "absent"),
        ('study s = use("a.epi")', Code.CYCLE, "circle"),
        ("study s = s(ahead = 2)", Code.CYCLE, "copy of itself"),
        ("study s = 3", Code.WRONG_TYPE, "template's path"),
        (FLU + "study s = flo()", Code.UNKNOWN_NAME, "did you mean `flu`"),
        (FLU + "goal g = save(flu.outlok.metrics)", Code.UNKNOWN_NAME, "did you mean `outlook`"),
        (FLU + "goal g = save(flu)", Code.WRONG_TYPE, "is a study"),
        (FLU + "study s = flu(ahead = each([1, 1]))", Code.BAD_VALUE, "twice"),
        (FLU + "study s = flu(ahead = each(1..2))\nmodel x = s.m", Code.UNKNOWN_NAME, "only its goals"),
        (FLU + 'study s = flu(ahead = each(1..600), source = each(["a", "b"]))', Code.LIMIT, "studies"),
        (TABLE + "goal g = forecast(target = d.y, models = [drift], horizon = each(1..2))", Code.BAD_VALUE, "`study`"),
        (TABLE + "goal g = forecast(target = d.y, models = bp(lags = each(1..40), hidden = each(1..40)))", Code.LIMIT, "1,600"),
        ("model m = linear(lags = each(1..2000))", Code.LIMIT, "`each`"),
        ("model m = each([drift(), mean()])", Code.BAD_VALUE, "stands for a setting"),
        ("param p = p(lags = 2)", Code.CYCLE, "by itself"),
    ],
)
def test_a_mistake_gets_one_error(main, code, words):
    [error] = check(main).errors
    assert error.code == code and words in f"{error.message} {error.hint}" and error.span.file == "a.epi"


def test_templates_that_multiply_each_other_are_refused():
    levels = {f"n{n}": "".join(f'study {name} = use("n{n + 1}.epi")\n' for name in "abc") for n in range(20)}
    [error] = check('study s = use("lib/n0.epi")', **levels, n20="").errors
    assert error.code == Code.LIMIT


def test_an_error_shows_both_the_templates_line_and_the_argument():
    [error] = check(FLU + "study rsv = flu(ahead = 0)").errors
    [(what, argument)] = error.span.related
    assert (error.span.file, error.span.line, str(argument)) == ("lib/weekly.epi", 6, "a.epi:2:17") and "`ahead`" in what
    [error] = check(FLU + "study rsv = flu(method = ets(sesaon = 1))").errors
    assert error.span.file == "a.epi" and [str(place) for _, place in error.span.related] == ["lib/weekly.epi:5:11"]


def test_a_fault_of_the_template_itself_is_shown_once():
    [error] = check(FLU + "study rsv = flu()", template=TEMPLATE.replace("horizon", "horizn")).errors
    assert error.span.related[0][1].file == "a.epi"


def test_an_argument_that_the_template_never_uses_is_an_error():
    [error] = check('study s = use("lib/weekly.epi", idle = 2)', template=TEMPLATE + "param idle = 1").errors
    assert error.code == Code.NO_EFFECT


def test_a_param_holds_whatever_a_setting_takes():
    params = (
        "param test = rolling(6)\nparam trainer = levenberg()\nparam net = bp(train = trainer)\nparam adults = filter(age > 17)\n"
    )
    goal = "goal g = forecast(target = (d |> {}).y, models = [m], test = {})"
    held = spec_of(TABLE + params + "model m = net(lags = 2)\n" + goal.format("adults", "test"))
    plain = spec_of(TABLE + "model m = bp(train = levenberg(), lags = 2)\n" + goal.format("filter(age > 17)", "rolling(6)"))
    assert held.goals == plain.goals


REPLACED = TABLE + "param n = 3\nmodel a = bp(lags = n)\nmodel b = a({})\ngoal g = forecast(target = d.y, models = [b])"


def test_a_set_that_changes_nothing_is_an_error():
    with pytest.raises(UnknownParam, match="changes nothing"):
        check(REPLACED.format("lags = 6"), {"n": "5"})
    with pytest.raises(UnknownParam, match="changes nothing"):
        check(FLU + "param unused = 1", {"unused": "2"})
    with pytest.raises(UnknownParam, match="not a param"):
        check(FLU, {"flu.ahed": "2"})
    for value in (3, 5):
        assert len(spec_of(REPLACED.format("hidden = [2]"), {"n": str(value)}).goals["g"].models[0].model.lags.steps) == value


def test_a_set_can_start_and_end_a_sweep():
    assert len(spec_of(FLU, {"flu.source": 'each(["a.csv", "b.csv"])'}).goals) == 3
    assert list(spec_of('study s = use("lib/weekly.epi", ahead = each(1..3))', {"s.ahead": "2"}).goals) == ["s.outlook"]


def models_of(declarations):
    goal = spec_of(TABLE + declarations + "\ngoal g = forecast(target = d.y, models = [m])").goals["g"]
    return {model.name: to_text(model.model) for model in goal.models}


def test_each_gives_a_model_for_every_combination():
    assert models_of("model m = linear(lags = each(1..2))") == {
        "m[lags=1]": "linear(lags = [1])",
        "m[lags=2]": "linear(lags = [1, 2])",
    }
    assert list(models_of("model m = bp(lags = each([1, 2]), hidden = each([[4], [8]]))"))[-1] == "m[lags=2,hidden=[8]]"
    two = models_of("model ar = linear(lags = each([1, 2]))\nmodel m = residual(ar, bp(lags = each([3, 4])))")
    assert two["m[ar.lags=1,bp.lags=4]"] == "residual(linear(lags = [1]), correction = bp(lags = 1..4))"


def test_one_each_in_two_settings_takes_one_value_at_a_time():
    assert list(models_of("param k = each([1, 2])\nmodel m = residual(linear(lags = k), bp(lags = k))")) == [
        "m[lags=1]",
        "m[lags=2]",
    ]


def test_stored_text_reads_back_as_the_same_declarations():
    main = (
        FLU
        + """study s = flu(ahead = each([1, 2]), method = each([drift(), linear(lags = each(1..2))]))
goal kept = save(s.outlook.metrics |> filter(model != "a ""b"" c"))"""
    )
    spec = spec_of(main)
    lines = [line for line in resolved_text(spec) if not line.startswith("param ")]
    stored = stored_declarations(lines, "stored")
    assert [f"{entry.kind} " for entry in stored.values()] == [line[: line.index(" ") + 1] for line in lines]
    assert all(stored[name].node == spec.goals[name] for name in ("flu.outlook", "s.outlook", "kept"))


def test_lineage_sees_through_a_sweep():
    main = (
        FLU
        + """study s = flu(ahead = each([1, 2]))
data both = flu.d |> join(s.outlook.predictions |> rename(t = time) |> keep([t, predicted]), on = t)
goal g = regress(target = both.y, models = [linear(inputs = [predicted])])"""
    )
    assert [error.code for error in check(main).errors] == [Code.RESULT_LEAK]


def test_diff_follows_a_changed_template_to_every_study_that_it_affects():
    main = FLU + "study rsv = flu(ahead = 2)\nstudy own = flu(method = mean())\n"
    old, new = spec_of(main), spec_of(main + "study new = flu(ahead = 3)", template=TEMPLATE.replace("drift()", "ets()"))
    shown = as_markdown(diff(old, new).blocks())
    assert shown.count("model `m` changed") == 1 and "Affects `flu.outlook` and `rsv.outlook`." in shown.replace(
        "`, `", "` and `"
    )
    assert "own.outlook" not in shown and "study `new` is new" in shown and "`new.d`" not in shown


def test_the_editor_completes_a_studys_arguments_and_declarations():
    def offered(typed):
        text = FLU + typed
        return [offer.label for offer in Cursor(text.partition("¦")[0], check(text.replace("¦", ""))).offers()]

    assert offered("study rsv = flu(ahead = 2, ¦)") == ["source", "method"]
    assert offered("study rsv = ¦") == ["use", "flu"]
    assert offered("goal g = save(flu.¦") == ["source", "ahead", "method", "d", "m", "outlook"]
    assert "metrics" in offered("goal g = save(flu.outlook.¦")
    assert "each" in offered("model m = bp(lags = ¦")
    assert Cursor(FLU + "goal g = save(flu.", check(FLU)).declaration("outlook", ")").span.file == "lib/weekly.epi"


def test_the_recursion_limit_is_put_back_by_the_last_thread_to_leave():
    before, entered, leave = sys.getrecursionlimit(), threading.Event(), threading.Event()

    def other():
        with deep_stack():
            entered.set()
            leave.wait()

    sys.setrecursionlimit(1000)
    try:
        with deep_stack():
            (thread := threading.Thread(target=other)).start()
            entered.wait()
        while_open = sys.getrecursionlimit()
        leave.set()
        thread.join()
        check("model m = " + "residual(gm(), " * 95 + "gm()" + ")" * 95)
        assert while_open > 1000 == sys.getrecursionlimit()
    finally:
        sys.setrecursionlimit(before)


def test_last_years_value_is_known_a_year_ahead_and_next_years_is_not():
    main = """data d = read("d.csv") |> series(time = m)
data past = d |> derive(m = date(year(m) {}, month(m)), before = y) |> keep([m, before])
goal g = forecast(target = (d |> join(past, on = m)).y, known = [before], models = [linear(inputs = [before])], horizon = 3)"""
    assert check(main.format("+ 1")).errors == []
    assert [error.code for error in check(main.format("- 1")).errors] == [Code.TARGET_LEAK]
