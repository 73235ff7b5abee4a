"""Small studies, for testing the numerical rules of the docs as a user would meet them."""

import numpy as np
import pandas as pd

from tests.conftest import rows


class Outcome:
    """One goal's tables. Arrays have a row for each series, in the order in which they were given."""

    def __init__(self, tables):
        self.tables = tables

    def forecast(self, model="m", column="predicted"):
        table = rows(self.tables["predictions"], model=model, part="future")
        return table.pivot(index="k", columns="horizon", values=column).to_numpy()

    def reach(self, model="m", level=0.975):
        """How far a quantile lies above the prediction."""
        return self.forecast(model, f"q{level}") - self.forecast(model)

    def applied(self, model="m"):
        return rows(self.tables["predictions"], model=model, part="apply").predicted.to_numpy()

    def parameter(self, name, model="m"):
        """Of the final fit."""
        table = rows(self.tables["parameters"], model=model)
        origins = table.origin.astype(object).fillna("")
        return rows(table[origins == origins.iloc[-1]], name=name).value.tolist()


def long_table(panel, **columns):
    """Series may differ in length, and then end together. Each of `columns` has a value for each step."""
    panel = [panel] if np.ndim(panel[0]) == 0 else panel
    steps = max(map(len, panel))
    parts = [pd.DataFrame({"k": f"s{k:03}", "t": np.arange(steps - len(y), steps), "y": y}) for k, y in enumerate(panel)]
    table = pd.concat(parts, ignore_index=True)
    return table.assign(**{name: np.asarray(values)[table.t] for name, values in columns.items()})


def _declared(models):
    models = {"m": models} if isinstance(models, str) else models
    return "".join(f"model {name} = {text}\n" for name, text in models.items()), ", ".join(models)


def forecast(desk, panel, models, goal="test = none", period="none", library=None, **columns):
    """`models` is the text of the model `m`, or a text for each name. A `library` of series is the table `library`."""
    desk.write("d.csv", long_table(panel, **columns))
    spec = f'data d = read("d.csv") |> series(time = t, by = [k], period = {period})\n'
    if library is not None:
        table = long_table(library)
        # It ends where the panel does, so that all of it is known at the final origin.
        desk.write("library.csv", table.assign(t=table.t - table.t.max() + long_table(panel).t.max()))
        spec += 'data library = read("library.csv") |> series(time = t, by = [k], period = none)\n'
    declarations, names = _declared(models)
    return Outcome(desk.run(f"{spec}{declarations}goal g = forecast(target = d.y, models = [{names}], {goal})")["g"])


def regress(desk, columns, models, goal="test = none", steps="", before="", kind="regress"):
    """`steps` are piped onto the table, and `before` holds other declarations."""
    desk.write("d.csv", pd.DataFrame(columns))
    declarations, names = _declared(models)
    spec = f'data d = read("d.csv") {steps}\n{before}\n{declarations}goal g = {kind}(target = d.y, models = [{names}], {goal})'
    return Outcome(desk.run(spec)["g"])


def wave(days):
    """An outbreak with a peak of 1 on day 20."""
    return np.exp(-(np.log(np.maximum(days, 0.01) / 20) ** 2) / 0.18)
