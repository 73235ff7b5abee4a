"""`manifest.json`: what a run folder was made from, and what it holds."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from epidsl.common.file_names import file_name, goal_path
from epidsl.language.ir.goals import ModelGoal
from epidsl.language.ir.printing import resolved_text
from epidsl.language.plugins import plugins_used
from epidsl.storage.table_outlines import outline
from epidsl.tooling.revisions import checkout_of

if TYPE_CHECKING:
    from epidsl.driver import Run
    from epidsl.goals.base import GoalResult

FORMAT = "epidsl run"
FORMAT_VERSION = 2
MANIFEST = "manifest.json"


def manifest_digest(manifest: Mapping[str, Any]) -> str:
    """The SHA-256 of all of a manifest's entries but the one that holds this digest."""
    return hashlib.sha256(json.dumps({key: manifest[key] for key in manifest if key != "checksum"}).encode()).hexdigest()


def goal_folder(manifest: Mapping[str, Any], goal: str) -> str:
    """Where a goal's files are in the run folder. Runs from before studies do not say."""
    return str(manifest["goals"].get(goal, {}).get("folder", file_name(goal)))


def manifest_of(run: Run, out: Path, digests: Mapping[str, str]) -> dict[str, Any]:
    """`out` is where the run folder will be, and `digests` holds the SHA-256 of each file in it."""
    goals = {name: _goal_entry(run, name) for name in run.results}
    seeds = [run.options.seed, *(entry["seed"] for entry in goals.values())]
    manifest = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "written": datetime.now(UTC).isoformat(timespec="seconds"),
        "spec": _spec_entry(run, out),
        "git": checkout_of(run.spec),
        "seed": next((seed for seed in seeds if seed is not None), 0),
        "device": run.options.device,
        "versions": run.versions,
        "plugins": plugins_used(run.spec),
        "data": {name: {"sha256": digest} for name, digest in run.files.items()},
        "tables": {name: outline(table) for name, table in run.data.items()},
        "goals": goals,
        "record": [
            {"code": note.code, "message": note.message, "place": note.span and str(note.span)} for note in run.diagnostics
        ],
        "outputs": list(digests),
        "sha256": dict(digests),
    }
    return manifest | {"checksum": manifest_digest(manifest)}


def _spec_entry(run: Run, out: Path) -> dict[str, Any]:
    spec = run.spec
    folder = os.path.dirname(next(iter(spec.texts))) or "."
    return {
        "path": Path(os.path.relpath(spec.path.resolve(), out.resolve())).as_posix(),
        "absolute_path": spec.path.resolve().as_posix(),
        "resolved": resolved_text(spec),
        "set": dict(run.options.overrides),
        "working_folder": Path.cwd().as_posix(),
        "files": {Path(os.path.relpath(name, folder)).as_posix(): text for name, text in spec.texts.items()},
    }


def _goal_entry(run: Run, name: str) -> dict[str, Any]:
    result = run.results[name]
    return {
        "kind": result.goal.op,
        "folder": goal_path(name),
        "seed": result.goal.settings().get("seed"),
        "fits": run.facts.fits.get(name),
        "findings": result.findings,
        "claims": [vars(verdict) for verdict in result.verdicts],
        "models": list(result.fitted),
        **_roles(result),
    }


def _roles(result: GoalResult) -> dict[str, list[str]]:
    """The saved models by their place in the goal, and best first."""
    if not isinstance(goal := result.goal, ModelGoal):
        return {}
    listed = [named.name for named in goal.models]
    baselines = [named.name for named in goal.baseline_models() if named.name in result.fitted]
    # Some baselines are chosen only once the data is seen.
    baselines += [name for name in result.fitted if name not in (*listed, *baselines)]
    return {"listed": listed, "baselines": baselines, "ranking": result.ranking}
