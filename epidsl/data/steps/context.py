"""Finds a step's implementation, and gives it what it may need beside its own table."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Protocol, TypeVar, cast

if TYPE_CHECKING:
    import pandas as pd

    from epidsl.data.table import AsOf, Table
    from epidsl.language.ir.kinds import Step, TableNode
    from epidsl.language.ir.transforms import Within

from epidsl.language.ir.tables import TableStep

T = TypeVar("T")


class TableLookup(Protocol):
    """The other tables of a spec."""

    def table(self, node: TableNode, as_of: AsOf | None = None, ahead: int = 0) -> Table: ...

    def ranges(self, node: Within) -> dict[str, tuple[float, float]]: ...


class SharedWork:
    """The part of each step's work that is the same at every origin, kept so that a backtest does it once."""

    def __init__(self) -> None:
        self._done: dict[Step, tuple[pd.DataFrame, object]] = {}

    def get(self, step: Step, table: Table, work: Callable[[], T], afresh: bool) -> T:
        """The result of `work`, which is done again if the step's table is another, or `afresh` for the notes it makes."""
        if afresh or step not in self._done or self._done[step][0] is not table.frame:
            self._done[step] = table.frame, work()
        return cast(T, self._done[step][1])


@dataclass(frozen=True)
class StepContext:
    tables: TableLookup
    shared: SharedWork
    as_of: AsOf | None = None
    """The origin whose versions of revised data are wanted. None is the newest."""
    ahead: int = 0
    """The empty steps that the table has after its last time, and that a joined table should have too."""


def apply_step(table: Table, step: Step, context: StepContext) -> Table:
    assert isinstance(step, TableStep)
    implementation: Callable[[Table, Step, StepContext], Table] = resolve_name(step.implementation)
    return implementation(table, step, context)
