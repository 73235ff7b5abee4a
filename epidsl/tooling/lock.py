"""The lock file: what a study was made from and what it gave, a fact on each line."""

from __future__ import annotations

import hashlib
import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, ValidationError

from epidsl.diagnostics import Code, SpecError, fault, listing
from epidsl.driver import Options, Run, execute
from epidsl.goals.base import GoalResult
from epidsl.ir.goals import ModelGoal
from epidsl.ir.printing import to_text
from epidsl.ir.spec import Spec
from epidsl.tooling.files import replace_file
from epidsl.versions import versions

Fact = float | str | None
# These are differences from 1, so a tolerance relative to their own size would be far too strict near zero.
_RATIOS = (" r2", " skill")


class Lock(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    format: Literal["epidsl lock 1"]
    spec: dict[str, str]
    """Each declaration, with its params filled in and its defaults written out."""
    data: dict[str, str]
    """Each file's SHA-256."""
    versions: dict[str, str]
    results: dict[str, Fact]


@dataclass(frozen=True)
class Verdict:
    differences: dict[str, list[str]]
    """For the spec, the data, the versions and the results."""

    @property
    def reproduced(self) -> bool:
        """Other versions are no failure if they give the same results."""
        return not any(found for part, found in self.differences.items() if part != "versions")


def lock_path(spec: Spec) -> Path:
    return spec.path.with_name(f"{spec.path.name}.lock")


def write_lock(spec: Spec) -> Run:
    run = execute(spec, Options(cache=False))
    lock = Lock(
        format="epidsl lock 1", spec=_resolved(spec), data=_sorted(run.files), versions=run.versions, results=_results(run)
    )
    replace_file(lock_path(spec), f"{lock.model_dump_json(indent=2)}\n".encode())
    return run


def verify(spec: Spec, tolerance: float) -> Verdict:
    lock = _read(lock_path(spec))
    found = {"spec": _changes(lock.spec, _resolved(spec)), "data": [], "versions": _changes(lock.versions, versions(), show=True)}
    try:
        run = execute(spec, Options(cache=False))
    except SpecError as error:
        # A changed file may be the very reason why the spec no longer runs.
        found["data"] = _changes(lock.data, _hashes(spec.path.parent, lock.data))
        if not (found["spec"] or found["data"]):
            raise
        return Verdict(found | {"results": [f"the run failed: {diagnostic.message}" for diagnostic in error.diagnostics]})
    results = {name: _settled(name, lock.results.get(name), value, tolerance) for name, value in _results(run).items()}
    return Verdict(found | {"data": _changes(lock.data, run.files), "results": _changes(lock.results, results, show=True)})


def _read(path: Path) -> Lock:
    try:
        return Lock.model_validate_json(path.read_bytes())
    except OSError as error:
        problem = f"cannot be read: {error.strerror}"
    except ValidationError as error:
        places = listing(dict.fromkeys(str(detail["loc"][0]) for detail in error.errors() if detail["loc"]))
        problem = f"is not a lock of this version of epidsl: see its {places}" if places else "is not valid JSON"
    raise fault(Code.BAD_LOCK, f"{path} {problem}", None, "write it with `epidsl lock`")


def _resolved(spec: Spec) -> dict[str, str]:
    entries = spec.in_use().values()
    return _sorted({f"{entry.kind} {entry.name}": to_text(entry.node, defaults=True) for entry in entries if entry.node})


def _sorted(texts: Mapping[str, str]) -> dict[str, str]:
    return dict(sorted(texts.items()))


def _hashes(folder: Path, names: Mapping[str, str]) -> dict[str, str]:
    hashes = {}
    for name in names:
        if os.path.isfile(folder / name) and os.access(folder / name, os.R_OK):
            with (folder / name).open("rb") as file:
                hashes[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return hashes


def _results(run: Run) -> dict[str, Fact]:
    facts = ((f"{goal} {name}", value) for goal, result in sorted(run.results.items()) for name, value in _facts(result))
    return {name: value if isinstance(value, str) else _rounded(value) for name, value in facts}


def _rounded(value: float) -> float | None:
    return float(f"{value:.9g}") if math.isfinite(value) else None


def _facts(result: GoalResult) -> Iterator[tuple[str, float | str]]:
    """Every test score in full. Numbers cannot be hashed under a tolerance, so each column has a fingerprint."""
    tables = dict(result.tables)
    if isinstance(result.goal, ModelGoal):
        metrics, predictions = tables["metrics"], tables["predictions"]
        for row in metrics[metrics.part == "test"].itertuples():
            yield f"{row.model} {row.target} test {row.metric}", float(row.value)
        quantiles = [name for name in predictions.columns[predictions.columns.get_loc("predicted") + 1 :] if name != "fallback"]
        yield "predictions rows", _outline(predictions, ["predicted", *quantiles])
        for (model, part), rows in predictions.groupby(["model", "part"], observed=True):
            yield f"{model} {part} predictions", _fingerprint(rows.predicted)
            if rows[quantiles].notna().any(axis=None):
                yield f"{model} {part} intervals", _fingerprint(rows[quantiles])
        tables = {name: table for name, table in tables.items() if name == "onsets"}
    for name, table in tables.items():
        numbers = table.select_dtypes("number")
        yield f"{name} rows", _outline(table, list(numbers.columns))
        yield from ((f"{name} {column}", _fingerprint(values)) for column, values in numbers.items())


def _outline(table: pd.DataFrame, measured: list[str]) -> str:
    """All that must be exactly the same: the other columns, and which of the `measured` cells are empty."""
    labels = table.drop(columns=measured).to_csv(index=False, lineterminator="\n").encode()
    digest = hashlib.sha256(labels + table[measured].isna().to_numpy(bool).tobytes())
    return f"{len(table)}, with labels {digest.hexdigest()[:16]}"


def _fingerprint(values: pd.Series | pd.DataFrame) -> float:
    """The numbers' length as a vector, plus their sum under fixed random signs and weights.

    One changed cell among n moves it by about 1/√n of the change, where it would move a mean by 1/n.
    """
    numbers = np.nan_to_num(values.to_numpy(float, na_value=np.nan).ravel(), posinf=0, neginf=0)
    if not (largest := np.abs(numbers).max(initial=0)):
        return 0.0
    # NumPy promises that a generator's raw bits stay the same in every version.
    draws = np.random.PCG64(0).random_raw(len(numbers)) / 2**64 - 0.5
    mixed = float((numbers / largest) @ (draws + np.copysign(0.5, draws)))
    return float(largest * (np.linalg.norm(numbers / largest) + max(mixed, -2 * mixed)))


def _settled(name: str, locked: Fact, found: Fact, tolerance: float) -> Fact:
    """The locked value, if the one found is within tolerance of it."""
    if not (isinstance(locked, float) and isinstance(found, float)):
        return found
    return locked if math.isclose(locked, found, rel_tol=tolerance, abs_tol=tolerance * name.endswith(_RATIOS)) else found


def _changes(locked: Mapping[str, Fact], found: Mapping[str, Fact], show: bool = False) -> list[str]:
    changes = [f"{name} is gone" for name in locked if name not in found]
    for name, value in found.items():
        if name not in locked:
            changes.append(f"{name} is new")
        elif value != locked[name]:
            changes.append(f"{name} was {locked[name]}, and is {value}" if show else f"{name} changed")
    return changes
