"""Running a spec from Python."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from epidsl.common.device import Device
from epidsl.common.diagnostics import Code, fault, suggest
from epidsl.language.access import Paths

if TYPE_CHECKING:
    import pandas as pd

    from epidsl.driver import Run
    from epidsl.language.ir.spec import Spec


class Results(Mapping[str, Mapping[str, "pd.DataFrame"]]):
    """The tables of each goal, as in `results["outlook"]["metrics"]`."""

    def __init__(self, finished: Run) -> None:
        self._results = finished.results
        self.findings = {name: result.findings for name, result in finished.results.items()}
        self.diagnostics = finished.diagnostics
        """Every warning and note."""
        self.claims_hold = finished.claims_hold
        """False if an `expect` claim is false."""

    def __getitem__(self, goal: str) -> Mapping[str, pd.DataFrame]:
        return self._results[goal].tables

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def __repr__(self) -> str:
        return "\n".join(f"{goal} ({', '.join(self[goal])}): {' '.join(self.findings[goal])}" for goal in self)


def require_goals(spec: Spec, names: Sequence[str]) -> None:
    for name in names:
        if name not in spec.goals:
            raise fault(Code.UNKNOWN_NAME, f"{spec.path} has no goal `{name}`", None, suggest(name, spec.goals))
    if not spec.goals_to_run(list(names)):
        raise fault(Code.MISSING_SETTING, f"{spec.path} has no goal to run", None, "add one, such as `goal g = forecast(..)`")


def _literal(value: object) -> str:
    if isinstance(value, list | tuple | range):
        return "[" + ", ".join(f'"{item}"' if isinstance(item, str) else _literal(item) for item in value) + "]"
    return str(value).lower() if isinstance(value, bool) or value is None else str(value)


def run(
    path: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str] | None = None,
    goals: str | Sequence[str] = (),
    set: Mapping[str, object] | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    cache: bool = True,
    cluster: str | None = None,
    device: Device = "cpu",
    allow: str | os.PathLike[str] | Paths = (),
) -> Results:
    """Runs a spec as `epidsl run` does, and writes a run folder only if `out` is given. A fault raises `SpecError`.

    `allow` names folders that the spec may read besides its project.
    """
    from epidsl import driver
    from epidsl.language.load import load
    from epidsl.storage import outputs, run_folder

    overrides, names = (
        {name: _literal(value) for name, value in (set or {}).items()},
        [goals] if isinstance(goals, str) else goals,
    )
    checked = load(Path(path), overrides, [allow] if isinstance(allow, str | os.PathLike) else allow)
    require_goals(checked.spec, names)
    if out is not None:
        outputs.require_room_for(checked.spec, Path(out), names)
    finished = driver.execute(
        checked.spec, driver.Options(names, seed, jobs, cache, cluster, device, overrides), checked.diagnostics
    )
    if out is not None:
        run_folder.write_run(finished, Path(out))
    return Results(finished)
