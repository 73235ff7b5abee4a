"""Writes a run folder: its tables, report, models and manifest."""

from __future__ import annotations

import json
import operator
import os
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from epidsl.common.threads import cores, parallel_map, threads
from epidsl.language.ir.goals import ModelGoal
from epidsl.language.ir.printing import resolved_text
from epidsl.storage.outputs import FORMAT, MANIFEST, file_digest, manifest_digest, staged, system_errors

if TYPE_CHECKING:
    from epidsl.driver import Run
    from epidsl.goals.base import GoalResult

FORMAT_VERSION = 2


def file_name(name: str) -> str:
    """A goal's or model's name as one safe part of a path."""
    return "".join(c if c.isalnum() or c in "_-" else "".join(f"%{byte:02X}" for byte in c.encode()) for c in name)


def new_folder(spec: Path) -> Path:
    base = Path("runs") / f"{spec.stem}-{datetime.now():%Y%m%d-%H%M%S}"
    return base.with_name(f"{base.name}-{os.getpid()}") if base.exists() else base


def write_run(run: Run, out: Path) -> None:
    from epidsl.data import write_csv
    from epidsl.report.html import write_report
    from epidsl.storage.saved_models import write_models

    with system_errors(out), staged(out) as folder, threads(run.options.jobs or cores()):
        writers = [partial(write_report, run, folder)]
        for name, result in run.results.items():
            goal = folder / file_name(name)
            for path, frame in ({f"{table}.csv": frame for table, frame in result.tables.items()} | result.files).items():
                (goal / path).parent.mkdir(parents=True, exist_ok=True)
                writers.append(partial(write_csv, frame, goal / path))
            writers.append(partial(write_models, result.fitted, goal))
        parallel_map(operator.call, writers)
        outputs = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
        digests = dict(zip(outputs, parallel_map(file_digest, [folder / name for name in outputs]), strict=True))
        manifest = _manifest(run, out) | {"outputs": outputs, "sha256": digests}
        manifest["checksum"] = manifest_digest(manifest)
        (folder / MANIFEST).write_text(json.dumps(manifest, indent=1, ensure_ascii=False) + "\n", "utf-8")


def _roles(result: GoalResult) -> dict[str, list[str]]:
    """The saved models by their place in the goal, and best first."""
    if not isinstance(goal := result.goal, ModelGoal):
        return {}
    listed = [entrant.name for entrant in goal.models]
    baselines = [entrant.name for entrant in goal.baseline_entrants() if entrant.name in result.fitted]
    # Some baselines are chosen only once the data is seen.
    baselines += [name for name in result.fitted if name not in (*listed, *baselines)]
    return {"listed": listed, "baselines": baselines, "ranking": result.ranking}


def _manifest(run: Run, out: Path) -> dict[str, Any]:
    spec = run.spec
    goals = {
        name: {
            "kind": result.goal.op,
            "seed": getattr(result.goal, "seed", None),
            "fits": run.facts.fits.get(name),
            "findings": result.findings,
            "claims": [vars(verdict) for verdict in result.verdicts],
            "models": list(result.fitted),
            **_roles(result),
        }
        for name, result in run.results.items()
    }
    folder = os.path.dirname(next(iter(spec.texts)))
    return {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "written": datetime.now(UTC).isoformat(timespec="seconds"),
        "spec": {
            "path": Path(os.path.relpath(spec.path.resolve(), out.resolve())).as_posix(),
            "absolute_path": spec.path.resolve().as_posix(),
            "resolved": resolved_text(spec),
            "set": dict(run.options.overrides),
            "working_folder": Path.cwd().as_posix(),
            "files": {Path(os.path.relpath(name, folder or ".")).as_posix(): text for name, text in spec.texts.items()},
        },
        "seed": run.options.seed
        if run.options.seed is not None
        else next((g["seed"] for g in goals.values() if g["seed"] is not None), 0),
        "device": run.options.device,
        "versions": run.versions,
        "data": {name: {"sha256": digest} for name, digest in run.files.items()},
        "goals": goals,
        "record": [{"code": d.code, "message": d.message, "place": d.span and str(d.span)} for d in run.diagnostics],
    }
