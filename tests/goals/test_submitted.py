"""Forecasts made elsewhere: how they are read, when they count, and how teams that skip tasks are ranked."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import gmean, norm

from epidsl.evaluation.league import relative_skill
from tests.conftest import rows

WEEKS = pd.date_range("2024-01-06", periods=40, freq="7D")
LEVELS = np.array([0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975])
COLUMNS = [f"q{level}" for level in LEVELS]
TRUTH = pd.DataFrame(
    {
        "state": np.repeat(["01", "US"], 40),
        "week": np.tile(WEEKS, 2),
        "y": np.random.default_rng(0).poisson(np.repeat([50, 5000], 40)),
    }
)
DATA = 'data d = read("d.csv") |> series(time = week, by = [state])\n'
HUB = DATA + 'model hub = submitted(read("hub/*/*"), target = "flu")\n'


def forecasts(bias=0.0, rounds=range(26, 40), states=("01", "US"), horizons=(0, 1)):
    """A team's rows. Each median tells its round and its horizon apart, and is no whole number."""
    return pd.DataFrame(
        {
            "reference_date": WEEKS[0] + pd.Timedelta(weeks=week),
            "target": "flu",
            "horizon": horizon,
            "target_end_date": WEEKS[0] + pd.Timedelta(weeks=week + horizon),
            "location": state,
            "output_type": "quantile",
            "output_type_id": level,
            "value": norm.ppf(level, size * (1 + bias) + week / 100 + horizon / 1000, size**0.5),
        }
        for week in rounds
        for state, size in (("01", 50), ("US", 5000))
        if state in states
        for horizon in horizons
        for level in LEVELS
    )


def write_hub(desk, **teams):
    desk.write("d.csv", TRUTH)
    for team, frame in teams.items():
        desk.write(f"hub/{team}-x/2024-01-06-{team}-x.csv", frame)


def goal(settings="", models="hub"):
    return f"goal g = forecast(target = d.y, models = [{models}], horizon = 2{settings})"


def test_rows_are_scored_as_given_from_the_origin_before_their_reference_date(desk):
    own = forecasts(horizons=(-1, 0, 1), rounds=range(26, 41))
    other = [own.assign(target="deaths", value=1), own.assign(output_type="pmf", output_type_id="increase", value=0.2)]
    write_hub(desk, a=pd.concat([own, *other]))
    results = desk.run(HUB + goal())
    found = rows(results["g"]["predictions"], model="hub", state="01")
    assert set(found.part) == {"test", "future"} and not found.fallback.any()
    expected = rows(own, location="01").query("horizon >= 0")
    assert found[COLUMNS].to_numpy().ravel() == pytest.approx(expected.value.to_numpy(), abs=1e-9)
    assert found.origin.tolist() == [str(week.date()) for week in WEEKS[25:].repeat(2)]
    assert not [entry for entry in results.diagnostics if entry.severity == "warning"]


@pytest.mark.parametrize(("days_late", "horizons", "origin"), [(0, (1, 2), 30), (2, (0, 1), 30), (0, (0, 1), 29)])
def test_a_forecast_is_not_used_before_it_was_made(desk, days_late, horizons, origin):
    own = forecasts(rounds=[30], horizons=horizons)
    write_hub(desk, a=own.assign(reference_date=own.reference_date + pd.Timedelta(days=days_late)))
    spec = HUB + "model blend = ensemble([hub, naive()])\n" + goal(", test = rolling(12)", "hub, blend")
    table = rows(desk.run(spec)["g"]["predictions"], part="test").pivot(
        index=["origin", "state", "time"], columns="model", values="predicted"
    )
    made = [str(WEEKS[origin].date())]
    assert table.hub.dropna().index.unique("origin").tolist() == made
    assert table[~np.isclose(table.blend, table.naive)].index.unique("origin").tolist() == made
    assert table.dropna().blend.tolist() == pytest.approx(table.dropna()[["hub", "naive"]].mean(axis=1).tolist(), rel=0.02)


def test_a_team_cannot_win_by_skipping_the_hard_tasks(desk):
    write_hub(desk, good=forecasts(), picky=forecasts(0.3, states=["01"]))
    late = forecasts(0.1, rounds=range(30, 40))
    (desk.folder / "hub/late-x").mkdir()
    late.to_parquet(desk.folder / "hub/late-x/2024-01-06-late-x.parquet")
    results = desk.run(HUB + goal(), out="out")
    board, metrics = results["g"]["leaderboard"].set_index("model"), rows(results["g"]["metrics"], part="test")
    assert board.wis.idxmin() == "hub[picky-x]" and board.index[0] == "hub[good-x]"
    assert board.tasks.to_dict() == {"hub[good-x]": 54, "naive": 54, "hub[late-x]": 38, "hub[picky-x]": 27}
    assert set(rows(metrics, metric="wis").n) == {19}
    wis = results["g"]["scores"].pivot(index=["state", "origin", "time"], columns="model", values="wis")
    skill = {i: gmean([wis[i][wis[j].notna()].sum() / wis[j][wis[i].notna()].sum() for j in wis]) for i in wis}
    relative = rows(metrics, metric="relative_wis").set_index("model").value
    assert relative.to_dict() == pytest.approx({model: value / skill["naive"] for model, value in skill.items()})
    assert results.findings["g"][0].startswith("hub[good-x]") and "2 models skipped" in results.findings["g"][1]
    assert not [entry for entry in results.diagnostics if entry.severity == "warning"]
    desk.epidsl("predict", "out", "--out", "again")


def test_teams_with_no_task_in_common_are_still_ranked(desk):
    write_hub(desk, a=forecasts(states=["US"]), b=forecasts(0.5, states=["01"]), gone=forecasts(rounds=[45]))
    results = desk.run(HUB + goal(), out="out")
    assert results["g"]["leaderboard"].model.tolist() == ["hub[a-x]", "naive", "hub[b-x]"]
    assert "No task is answered by all" in results.findings["g"][1]
    assert "hub[gone-x] has no forecast for any task" in results.findings["g"][2]


def test_one_team_can_be_the_baseline_and_several_can_be_one_member(desk):
    write_hub(desk, a=forecasts(), b=forecasts(0.2))
    spec = HUB + 'model base = hub(model = "b-x")\nmodel blend = ensemble([hub, base])\n'
    tables = desk.run(spec + goal(", baselines = [base]", "blend"), out="out")["g"]
    desk.epidsl("predict", "out", "--out", "again")
    medians = rows(tables["predictions"], state="US", part="test").groupby("model").predicted.mean()
    assert medians.to_dict() == pytest.approx({"base": 6000, "blend": 5750}, rel=0.03)
    assert rows(tables["metrics"], model="base", metric="relative_wis").value.item() == 1


def test_a_total_that_a_team_leaves_out_is_the_sum_of_its_parts(desk):
    write_hub(desk, a=forecasts(rounds=[30, 40]))
    table = desk.run(HUB + goal(', total = "all"'))["g"]["predictions"]
    assert rows(table, model="hub", state="all", part="future").predicted.tolist() == pytest.approx([5051] * 2, abs=15)


def test_an_earlier_run_scores_as_it_did(desk):
    desk.write("d.csv", TRUTH)
    first = desk.run(DATA + goal(", test = rolling(10)", "drift, mean"), out="first")["g"]
    spec = DATA + 'model then = submitted(read("first/g/predictions.csv"), model = "drift")\n'
    again = desk.run(spec + goal(", test = rolling(10)", "then"))["g"]
    before, after = (
        rows(tables["metrics"], model=name, part="test").set_index("metric").value.to_dict()
        for tables, name in ((first, "drift"), (again, "then"))
    )
    assert after == pytest.approx(before, nan_ok=True)


def test_missing_and_crossing_quantiles_are_mended_with_a_warning(desk):
    own = forecasts(rounds=[30], states=["US"], horizons=[0])
    write_hub(desk, a=own.assign(value=own.value.to_numpy()[::-1]).drop(index=[1, 5]))
    results = desk.run(HUB + goal())
    assert rows(results["g"]["predictions"], model="hub").dropna(subset="predicted")[COLUMNS].iloc[0].tolist() == pytest.approx(
        own.value.tolist()
    )
    said = " ".join(entry.message for entry in results.diagnostics if entry.severity == "warning")
    assert "out of order in 1 task" in said and "no quantile at 0.1, 0.9" in said


@pytest.mark.parametrize(
    ("change", "model", "message"),
    [
        (lambda f: pd.concat([f, f.assign(target="rsv")]), 'submitted(read("hub/*/*"))', "several targets: flu, rsv"),
        (lambda f: f, 'hub(target = "flue")', "no forecasts of `flue`"),
        (lambda f: f, 'hub(model = "a-y")', "no forecasts by `a-y`"),
        (lambda f: f, "log() |> hub", "no transform can come before"),
        (lambda f: f, "residual(drift(), hub)", "cannot learn another model's errors"),
        (lambda f: f, 'submitted(read("d.csv"))', "holds no forecasts"),
        (lambda f: pd.concat([f.assign(age="old"), f.assign(age="young", value=1)]), "hub", "they differ in `age`"),
        (lambda f: f.assign(location="Ohio").drop_duplicates(list(f.columns[:-1])), "hub", "all for other series: Ohio"),
        (lambda f: f.assign(target_end_date=f.target_end_date + pd.Timedelta(days=1)), "hub", "not steps of the goal's series"),
        (lambda f: f.assign(output_type_id=100 * f.output_type_id), "hub", "between 0 and 1"),
        (lambda f: f.drop(columns="reference_date"), "hub", "when these forecasts were made"),
    ],
)
def test_unusable_forecasts_are_refused(desk, change, model, message):
    write_hub(desk, a=change(forecasts(rounds=[30])))
    assert message in desk.refused(HUB + f"model m = {model}\n" + goal(models="m"))


def test_a_claim_must_name_one_team(desk):
    write_hub(desk, a=forecasts(rounds=[30]), b=forecasts(rounds=[30]))
    assert "`hub` stands for several teams" in desk.refused(HUB + goal(", expect = [hub.wis < naive.wis]"))


def test_with_no_skipped_task_relative_skill_is_the_plain_ratio():
    losses = np.random.default_rng(1).exponential(size=(5, 30))
    losses[3] = 0
    assert relative_skill(losses, 2) == pytest.approx(losses.sum(axis=1) / losses[2].sum())
