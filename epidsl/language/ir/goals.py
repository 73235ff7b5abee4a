"""The goals that fit and test models, and `save`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from epidsl.common import limits
from epidsl.common.diagnostics import Code
from epidsl.language.ir.base import Count, Node, OpenShare, Problem
from epidsl.language.ir.expressions import Columns, Expr, Interval, Window
from epidsl.language.ir.kinds import Goal, ModelNode, TableNode, Task
from epidsl.language.ir.models import Mean, Naive, SeasonalNaive
from epidsl.language.ir.tables import FilePath, TableColumn

Seed = Annotated[int, Field(ge=0, lt=2**63)]
HUB_LEVELS = (0.01, 0.025, *(percent / 100 for percent in range(5, 100, 5)), 0.975, 0.99)
POINT_METRICS = ("mae", "rmse", "mape", "smape", "r2", "skill")
METRICS: dict[Task, tuple[str, ...]] = {
    "forecast": ("mae", "rmse", "mape", "smape", "mase", "r2", "skill", "wis", "relative_wis", "coverage80", "coverage95"),
    "regress": POINT_METRICS,
    "classify": ("sensitivity", "specificity", "ppv", "accuracy", "auc", "brier", "log_loss"),
}


class Test(Node):
    noun = "a test"


class Last(Test):
    """Holds out the newest periods. In a plain table, the last rows, by its column of times if it has one."""

    op = "last"
    positional = ("count",)
    count: Count
    """How many."""


class Rolling(Test):
    """Refits at a run of origins, and tests each fit on what follows it."""

    op = "rolling"
    positional = ("origins",)
    origins: Count | Window
    """How many of the last origins with a full horizon after them, or the range of origins."""
    step: Count = 1
    """The periods from one origin to the next."""


class Random(Test):
    """Holds out rows of a plain table at random, by the seed."""

    op = "random"
    positional = ("share",)
    share: OpenShare = 0.2
    """The share held out."""


class Folds(Test):
    """Cross-validation on a plain table, shuffled by the seed. In `classify`, each fold gets its share of each class."""

    op = "folds"
    positional = ("count",)
    count: Annotated[int, Field(ge=2)] = 5
    """The number of folds."""


class Groups(Test):
    """Holds out whole series of a panel, by the seed."""

    op = "groups"
    positional = ("share",)
    share: OpenShare = 0.2
    """The share of series held out."""


class NamedModel(Node):
    """A model under the name that it has in the results."""

    noun = "a model"
    name: str
    model: ModelNode


class Score(Expr):
    """A test score in `expect`: `model.metric` or `model.target.metric`."""

    model: str
    target: str | None
    metric: str


class Claim(Node):
    noun = "a claim such as `hybrid.mae < naive.mae`"
    condition: Expr


class Hubverse(Node):
    """Writes a forecast hub's submission file for every origin."""

    op = "hubverse"
    noun = "an export"
    model: NamedModel
    """One of the goal's models."""
    name: str
    """The hub's name for it, "team-model"."""
    target: str
    """The hub's name for the target."""
    first_horizon: int = 0
    """The hub's number for the first period after the origin."""
    levels: Annotated[tuple[OpenShare, ...], Field(min_length=1, max_length=999)] = HUB_LEVELS
    """The quantile levels that the hub takes. The goal reports them too, and is scored on them."""
    tasks: FilePath | None = None
    """The hub's `tasks.json`, to check the columns, dates, locations, horizons and levels against."""
    stored_without: ClassVar[Mapping[str, Any]] = {"levels": HUB_LEVELS, "tasks": None}

    def problems(self) -> Iterator[Problem]:
        if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_+.-]{0,99}", self.name):
            yield Problem(
                "name", "`name` becomes a file's name, so it takes only letters, digits and `_ + . -`", 'write "team-model"'
            )


class ModelGoal(Goal):
    """A goal that fits models and scores them beside baselines."""

    task: ClassVar[Task]
    point_metric: ClassVar[str] = "mae"
    """The score that every prediction has, with or without intervals."""
    results: ClassVar[tuple[str, ...]] = ("predictions", "scores", "metrics", "parameters", "comparisons", "seeds", "residuals")
    target: Annotated[tuple[TableColumn, ...], Field(min_length=1)]
    """What to predict, as `table.column`. `regress` takes a list."""
    models: Annotated[tuple[NamedModel, ...], Field(min_length=1)]
    """The models to compare."""
    baselines: Annotated[tuple[NamedModel, ...], Field(min_length=1)] | Literal["auto"] = "auto"
    """`auto` is `naive`, and `seasonal_naive` given two cycles, in `forecast`; elsewhere `mean`, and `naive` in a test
    that follows time. Skill is against the first, and verdicts against the best."""
    rank: str
    repeats: Count = 10
    """How many times a random model is trained. It predicts their median."""
    seed: Seed = 0
    """The source of all randomness."""
    expect: tuple[Claim, ...] = ()
    """Claims about test scores. The run exits with 3 if one is false."""

    @property
    def table(self) -> TableNode:
        return self.target[0].table

    def baseline_entrants(self, both: bool = True) -> list[NamedModel]:
        """A listed model of the same name replaces one. The data decide whether `both` automatic baselines apply."""
        first, second = (Naive(), SeasonalNaive()) if self.task == "forecast" else (Mean(), Naive())
        automatic = [first, second] if both else [first]
        chosen = [NamedModel(name=model.op, model=model) for model in automatic] if self.baselines == "auto" else self.baselines
        listed = {entrant.name: entrant for entrant in self.models}
        return [listed.get(entrant.name, entrant) for entrant in chosen]

    def entrants(self, both: bool = True) -> list[NamedModel]:
        return list({entrant.name: entrant for entrant in (*self.models, *self.baseline_entrants(both))}.values())


class ForecastGoal(ModelGoal):
    """Tests each model on the past, then fits it on everything and forecasts, with intervals."""

    op = "forecast"
    implementation: ClassVar[str] = "epidsl.goals.forecast"
    task = "forecast"
    # A run or a lock stores no ranking, so no `rank` changes what one meant.
    stored_without: ClassVar[Mapping[str, Any]] = {"rank": "wis"}
    rank: Literal["wis", "relative_wis", "mae", "rmse", "mape", "smape", "mase", "r2", "skill"] = "wis"
    """The metric that ranks the models, and that their verdicts test."""
    horizon: Annotated[int, Field(ge=1)] = 1
    """How many periods ahead."""
    test: Window | Last | Rolling | Literal["auto"] | None = "auto"
    """A window is forecast whole from one origin. `auto` is a rolling test sized to the data."""
    known: Columns = ()
    """Inputs whose values are known for the forecast dates."""
    quantiles: Annotated[tuple[OpenShare, ...], Field(max_length=999)] = (0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975)
    """The levels to report."""
    bounds: Interval | Literal["auto"] | None = "auto"
    """The range of possible values. `auto` predicts nothing negative if the training target never is."""
    cumulative: bool = False
    """The target is a running total, so forecasts never fall."""
    on_failure: Literal["baseline", "skip", "error"] = "baseline"
    """What happens where a model cannot be fitted to a series."""
    export: Hubverse | None = None
    """Files for a forecast hub."""

    def problems(self) -> Iterator[Problem]:
        if self.horizon > limits.HORIZON:
            yield Problem("horizon", f"a horizon of {self.horizon:,}: the limit is {limits.HORIZON:,}", "shorten it", Code.LIMIT)
        if len(set(self.quantiles)) < len(self.quantiles):
            yield Problem("quantiles", "a quantile level is listed twice", "remove one")


class RowGoal(ModelGoal):
    test: Window | Test | Literal["auto"] | None = "auto"
    """`auto` is the newest fifth of a series, or of a table with a column of times. Otherwise it is `folds(5)`."""
    validate_: Window | Last | Random | Groups | None = None
    """Rows of each fit's training data that choose when to stop and what to tune. The fit is then made again with them."""
    apply: TableNode | None = None
    """New rows or series to predict, with a refit on all rows."""


class Regress(RowGoal):
    """Predicts a row from that row's inputs."""

    op = "regress"
    implementation: ClassVar[str] = "epidsl.goals.regress"
    task = "regress"
    stored_without: ClassVar[Mapping[str, Any]] = {"rank": "mae"}
    rank: Literal["mae", "rmse", "mape", "smape", "r2", "skill"] = "mae"
    """The metric that ranks the models, and that their verdicts test."""


class Classify(RowGoal):
    """Predicts the probability that a true/false target is true."""

    op = "classify"
    implementation: ClassVar[str] = "epidsl.goals.classify"
    task = "classify"
    point_metric = "brier"
    stored_without: ClassVar[Mapping[str, Any]] = {"rank": "brier"}
    rank: Literal["brier", "log_loss", "auc", "accuracy"] = "brier"
    """The metric that ranks the models, and that their verdicts test."""
    results = (*ModelGoal.results, "onsets")
    threshold: OpenShare = 0.5
    """The probability from which a row counts as true."""


class Save(Goal):
    """Writes a table, and shows it in the report."""

    op = "save"
    implementation: ClassVar[str] = "epidsl.goals.save"
    results = ("table",)
    positional = ("table",)
    table: TableNode
    """Any table."""
