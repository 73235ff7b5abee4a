"""A hub's `tasks.json`: the columns, and the values in them, that it takes in each round."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, ValidationError

from epidsl.common.diagnostics import Code, Span, fault


class Choices(BaseModel):
    required: list[Any] | None = None
    optional: list[Any] | None = None

    @property
    def allowed(self) -> list[Any]:
        return [*(self.required or ()), *(self.optional or ())]


class Range(BaseModel):
    minimum: float = float("-inf")
    maximum: float = float("inf")


class _Quantiles(BaseModel):
    output_type_id: Choices
    value: Range = Range()


class _SampleRules(BaseModel):
    min_samples_per_task: int = 1
    max_samples_per_task: int = 10**9
    compound_taskid_set: list[str] | None = None
    """The columns that stay the same within one sample. If the hub names none, it is all of them."""


class Samples(BaseModel):
    output_type_id_params: _SampleRules = _SampleRules()
    value: Range = Range()


class _OutputTypes(BaseModel):
    quantile: _Quantiles | None = None
    sample: Samples | None = None


class _Target(BaseModel):
    target_id: str


class ModelTask(BaseModel):
    task_ids: dict[str, Choices]
    output_type: _OutputTypes
    target_metadata: list[_Target] = []

    @property
    def targets(self) -> list[str]:
        """A hub with one target may have no column for it."""
        if "target" in self.task_ids:
            return [str(name) for name in self.task_ids["target"].allowed]
        return [target.target_id for target in self.target_metadata]


class Round(BaseModel):
    round_id_from_variable: bool
    round_id: str
    """The column that dates a round, or else the round's own name."""
    model_tasks: list[ModelTask]


class HubTasks(BaseModel):
    rounds: list[Round]

    @classmethod
    def parse(cls, content: bytes, name: str, place: Span | None) -> HubTasks:
        try:
            return cls.model_validate_json(content.decode("utf-8-sig", "replace"))
        except ValidationError as error:
            detail = error.errors()[0]
            where = ".".join(map(str, detail["loc"]))
            problem = f"its `{where}` is missing or of the wrong kind" if where else "it is not a JSON object"
            hint = "name the hub's hub-config/tasks.json"
            raise fault(Code.UNREADABLE_DATA, f"{name} is not a hub's list of tasks: {problem}", place, hint) from None

    def taking_quantiles(self) -> Iterator[tuple[Round, ModelTask]]:
        return ((one, task) for one in self.rounds for task in one.model_tasks if task.output_type.quantile)
