"""Submission files, and a hub's own rules for them."""

import json

import numpy as np
import pandas as pd
import pytest

from epidsl.language.ir.goals import HUB_LEVELS
from tests.conftest import rows

WEEKS = pd.date_range("2023-09-02", periods=24, freq="7D")
DATES = WEEKS.strftime("%Y-%m-%d").tolist()


def spec(desk, more="", name="team-m"):
    y = np.random.default_rng(0).poisson(60, 20)
    desk.write("d.csv", pd.concat(pd.DataFrame({"place": place, "t": WEEKS[:20], "y": y}) for place in ("01", "US")))
    return f"""data d = read("d.csv") |> series(time = t, by = [place])
goal g = forecast(target = d.y, models = [drift], horizon = 2, test = rolling(2),
  export = hubverse(model = drift, name = "{name}", target = "wk inc"{more}))"""


def hub(desk, levels=HUB_LEVELS, most=1000, dated_by="reference_date", **changes):
    ids = {dated_by: DATES, "target": ["wk inc"], "horizon": [0, 1], "location": ["US", "01"], "target_end_date": DATES}
    task = {
        "task_ids": {name: {"required": None, "optional": values} for name, values in (ids | changes).items()},
        "output_type": {"quantile": {"output_type_id": {"required": levels}, "value": {"minimum": 0, "maximum": most}}},
    }
    desk.write(
        "tasks.json", json.dumps({"rounds": [{"round_id_from_variable": True, "round_id": dated_by, "model_tasks": [task]}]})
    )
    return ', tasks = "tasks.json"'


def written(desk, text):
    desk.run(text, out="run")
    return {path.name: pd.read_csv(path) for path in sorted(desk.folder.glob("run/g/model-output/*/*"))}


@pytest.mark.parametrize("first", [-1, 0, 1])
def test_a_date_is_its_horizon_s_weeks_after_the_reference_date(desk, first):
    name, newest = written(desk, spec(desk, f", first_horizon = {first}")).popitem()
    weeks = (pd.to_datetime(newest.target_end_date) - pd.to_datetime(newest.reference_date)).dt.days / 7
    assert (weeks == newest.horizon).all() and newest.target_end_date.min() == DATES[20] and name.startswith(DATES[20 - first])


def test_a_goal_is_scored_on_the_levels_that_it_submits(desk):
    tables = desk.run(spec(desk))["g"]
    tested = rows(tables["predictions"], model="drift", part="test")
    errors, levels = tested[["observed"]].to_numpy() - tested[[f"q{q}" for q in HUB_LEVELS]].to_numpy(), np.array(HUB_LEVELS)
    wis = 2 * np.maximum(levels * errors, (levels - 1) * errors).mean()
    assert rows(tables["metrics"], model="drift", part="test", metric="wis").value.item() == pytest.approx(wis)


@pytest.mark.parametrize("name", ["team", "a-b-c", "my.team-m", "team-m+2"])
def test_a_name_that_a_hub_would_reject_is_refused(desk, name):
    assert "a hub would reject" in desk.refused(spec(desk, name=name))


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"location": ["US"]}, "no location 01"),
        ({"horizon": [1, 2]}, "no horizon 0"),
        ({"target": ["wk inc flu"]}, "did you mean `wk inc flu`"),
        ({"reference_date": DATES[:20]}, f"would be {DATES[20]}"),
        ({"target_end_date": DATES[:21]}, f"no target_end_date {DATES[21]}"),
        ({"levels": [0.25, 0.5, 0.75]}, "levels = [0.25, 0.5, 0.75]"),
        ({"levels": [*HUB_LEVELS, 0.999]}, "requires the quantile level 0.999"),
        ({"age_group": ["young", "old"]}, "a column `age_group`"),
        ({"most": 1}, "values from 0 to 1"),
    ],
)
def test_what_the_hub_s_tasks_do_not_allow_is_refused(desk, changes, said):
    assert said in desk.refused(spec(desk, hub(desk, **changes)))


def test_files_take_the_hub_s_own_columns_levels_and_rounds(desk):
    tasks = hub(desk, [0.25, 0.5, 0.75], dated_by="origin_date", origin_date=DATES[18:], age_group=["all"])
    files = written(desk, spec(desk, tasks + ", levels = [0.25, 0.5, 0.75]"))
    assert list(files) == [f"{DATES[18]}-team-m.csv", f"{DATES[20]}-team-m.csv"]
    newest = files.popitem()[1]
    assert (newest.origin_date[0], newest.age_group[0], set(newest.output_type_id)) == (DATES[20], "all", {0.25, 0.5, 0.75})


@pytest.mark.parametrize("content", ["", "[]", '{"rounds": [{}]}'])
def test_another_file_is_not_taken_for_tasks(desk, content):
    desk.write("tasks.json", content)
    assert "not a hub's list of tasks" in desk.refused(spec(desk, ', tasks = "tasks.json"'))
