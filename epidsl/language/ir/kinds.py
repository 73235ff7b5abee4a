"""The kinds of thing that a spec can declare."""

from __future__ import annotations

from typing import ClassVar, Literal

from epidsl.language.ir.base import Node, Tune, options

Task = Literal["forecast", "regress", "classify"]
Use = Literal["target", "inputs", "clean"]


class TableNode(Node):
    noun = "a table"


class Step(Node):
    noun = "a table step"


class Transform(Node):
    noun = "a transform"
    uses: ClassVar[tuple[Use, ...]] = ("target", "inputs")
    pointwise: ClassVar[bool] = True
    """Whether a value is inverted without its neighbours, and in order, so that quantiles invert too."""

    def chain(self) -> tuple[Transform, ...]:
        return (self,)


class ModelNode(Node):
    noun = "a model"
    tasks: ClassVar[tuple[Task, ...]] = ("forecast",)
    random: ClassVar[bool] = False
    equation: ClassVar[str] = ""
    """The model in symbols, for `explain`."""

    def members(self) -> tuple[ModelNode, ...]:
        """The models that this one is made from, each fitted as a model of its own."""
        return ()

    def own_tunes(self) -> list[Tune]:
        """The settings to search for this model, leaving out those that its members search for themselves."""
        return list(self.walk(Tune, stop_at=ModelNode if self.members() else ()))

    def family(self) -> list[ModelNode]:
        """This model, its members, and theirs."""
        members = (option for member in self.members() for option in options(member))
        return [self, *(model for member in members for model in member.family())]


class Goal(Node):
    noun = "a goal"
    results: ClassVar[tuple[str, ...]] = ()
    """The tables that it writes, which the spec can use as `goal.table`."""


DECLARED: dict[str, type[Node]] = {"data": TableNode, "steps": Step, "transform": Transform, "model": ModelNode, "goal": Goal}
