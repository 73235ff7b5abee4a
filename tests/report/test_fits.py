import numpy as np
import pandas as pd

from tests.report.reading import reported


def test_an_input_s_name_does_not_steer_the_report(desk):
    names = ["level_ratios", "grade", "form", "unselected", "risk_score.a"]
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 6)), columns=[*names, "y"])
    desk.write("d.csv", frame.assign(place=np.repeat(["a", "b"], 30), t=np.tile(np.arange(30), 2)))
    reported(
        desk,
        """data d = read("d.csv") |> series(time = t, by = [place])
model m = linear(inputs = [level_ratios, grade, form, unselected, `risk_score.a`])
goal g = regress(target = d.y, models = [m], test = none)""",
    )
    page = (desk.folder / "out" / "report.html").read_text("utf-8")
    assert "m, by series" not in page and "running sum" not in page
    assert all(f">{name}<" in page for name in names)
