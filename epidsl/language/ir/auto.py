"""`auto`, and the model that it is made from."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Literal

from epidsl.common.diagnostics import Code
from epidsl.language.ir.base import Node, Problem, Share, Source
from epidsl.language.ir.kinds import ModelNode, Traits
from epidsl.language.ir.models import Ensemble, WithInputs
from epidsl.language.ir.tables import TableColumn


class Primed(WithInputs):
    """A quantile network that was trained on simulated epidemics, and goes on to learn from all the goal's series."""

    op = "primed"
    implementation = "epidsl.models.primed:PrimedModel"
    equation = "y[t+h]^(1/4) = smoothed level + typical change * network(recent changes, earlier seasons, the panel's means, h)"
    learn_from: tuple[TableColumn, ...] = ()
    """Other series to add as training examples, cut at the origin."""
    simulated: Share | Literal["auto"] = "auto"
    """The share of simulations in its further training. `auto` falls as the data grow. At 100% it is left as it was primed.
    At 0% it is not primed at all, and learns from the data alone, if they give 500 examples."""

    def own_traits(self) -> Traits:
        return Traits(scope="pooled", gives="quantiles", costly=True, kernel="numpy: adam")

    def fit_seconds(self, steps: int, period: int | None, references: int) -> float:
        return 2e-3

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        for setting in ("inputs", "learn_from") if self.simulated == 1 else ():
            if getattr(self, setting):
                yield Problem(
                    setting, f"`{setting}` has no effect when it learns only from simulations", "remove it", Code.NO_EFFECT
                )


class Auto(WithInputs):
    """The forecast to start with, which needs no settings: a blend of networks that learn from simulations and the data."""

    op = "auto"
    implementation = "epidsl.models.combinators.auto:AutoModel"
    equation = (
        "each quantile is the mean of three `primed` models: one as it was primed, one trained further, one on the data alone"
    )
    learn_from: tuple[TableColumn, ...] = ()
    """Other series to add as training examples, cut at the origin."""

    def members(self) -> tuple[ModelNode, ...]:
        return (self.written_out(),)

    @cached_property
    def _children(self) -> tuple[Node, ...]:
        """Its member too, which no setting holds, so that whatever walks a spec finds what that reads."""
        return (*super()._children, self.written_out())

    def written_out(self) -> Ensemble:
        """The model that this stands for. A saved `auto` holds this model's state, so a change here needs a new setting."""
        data = {name: value for name in ("inputs", "learn_from") if (value := getattr(self, name))}

        def primed(**settings: object) -> Primed:
            return Primed.model_construct(source=Source(self.place, given=dict.fromkeys(settings)), **settings)  # type: ignore[arg-type]

        models = (primed(simulated=1.0), primed(simulated="auto", **data), primed(simulated=0.0, **data))
        source = Source(self.place, given={"models": None})
        return Ensemble.model_construct(source=source, models=models)
