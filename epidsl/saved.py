"""A run's fitted models as JSON and `.npz`, and reading them back. Nothing here is a pickle."""

from __future__ import annotations

import hashlib
import io
import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from epidsl import states
from epidsl.check import check_spec
from epidsl.diagnostics import Code, SpecError, fault
from epidsl.ir.printing import to_text
from epidsl.ir.spec import Spec
from epidsl.store import FORMAT, FORMAT_VERSION, MANIFEST, file_name

if TYPE_CHECKING:
    from epidsl.goals.fitted import Fitted
    from epidsl.goals.modelling import Saved

MODEL_VERSION = 1


def _checksum(fit: Any, arrays: bytes) -> str:
    return hashlib.sha256(json.dumps(fit).encode() + arrays).hexdigest()


def write_models(models: Mapping[str, Fitted], goal_folder: Path) -> None:
    for name, fitted in models.items():
        fit, pools = states.split(fitted.stored())
        path = goal_folder / "models" / f"{file_name(name)}.npz"
        path.parent.mkdir(exist_ok=True)
        np.savez(path, **pools)
        about = {
            "format_version": MODEL_VERSION,
            "model": to_text(fitted.node, defaults=True),
            "sha256": _checksum(fit, path.read_bytes()),
        }
        path.with_suffix(".json").write_text(json.dumps(about | {"fit": fit}), "utf-8")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise _unusable(path, f"it has no {Path(error.filename).name}") from None
    except (OSError, ValueError, KeyError, TypeError, AttributeError, StopIteration, RecursionError, zipfile.BadZipFile):
        raise _unusable(path, "it is damaged, or epidsl did not write it") from None


def _unusable(path: Path, problem: str, hint: str = "name a folder that `epidsl run` wrote, or run the spec again") -> SpecError:
    return fault(Code.BAD_RUN_FOLDER, f"cannot use {path}: {problem}", None, hint)


def _require_version(path: Path, found: object, known: int) -> None:
    if found != known:
        raise _unusable(path, f"its format is version {found}, and this epidsl reads version {known}", "upgrade epidsl")


def read_run(folder: Path) -> tuple[Spec, dict[str, Saved]]:
    """The spec as it was run, and each goal's saved models."""
    with _reading(folder):
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] != FORMAT:
            raise ValueError
        _require_version(folder, manifest["format_version"], FORMAT_VERSION)
        spec = _spec(folder, manifest["spec"])
        names = {goal: entry["models"] for goal, entry in manifest["goals"].items() if entry["models"] and spec.goals[goal]}
    if not names:
        raise _unusable(folder, "it holds no fitted model", "name a run of a `forecast`, `regress` or `classify` goal")
    return spec, {g: {m: _read_model(folder / file_name(g) / "models" / f"{file_name(m)}.json") for m in names[g]} for g in names}


def _spec(folder: Path, entry: Mapping[str, Any]) -> Spec:
    """Data files are looked for beside the spec: where it was, or if the project has moved, where it is from the run."""
    beside = Path(os.path.normpath(folder.resolve() / entry["path"]))
    path = beside if beside.exists() else Path(entry["absolute_path"])
    texts = {os.path.normpath(path.parent / name): text for name, text in entry["files"].items()}
    # A path given with `--set` starts at the folder that the run was started in.
    start = Path(os.path.normpath(path.parent / os.path.relpath(entry["working_folder"], Path(entry["absolute_path"]).parent)))
    with chdir(start if start.is_dir() else "."):
        checked = check_spec(path, lambda file: texts[os.path.normpath(file)], entry["set"])
    if checked.errors:
        raise ValueError
    return checked.spec


def _read_model(path: Path) -> Mapping[str, Any]:
    with _reading(path):
        about, arrays = json.loads(path.read_bytes()), path.with_suffix(".npz").read_bytes()
        _require_version(path, about["format_version"], MODEL_VERSION)
        if about["sha256"] != _checksum(about["fit"], arrays):
            raise ValueError
        return json.loads(json.dumps(about["fit"]), object_hook=states.joiner(dict(np.load(io.BytesIO(arrays)))))
