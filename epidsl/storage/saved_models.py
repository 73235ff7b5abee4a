"""A run's fitted models as JSON and `.npz`, and reading them back as they were stored. Nothing here is a pickle."""

from __future__ import annotations

import csv
import hashlib
import io
import json
import os
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from epidsl.common.diagnostics import Code, SpecError, fault
from epidsl.common.file_names import file_name
from epidsl.common.states import NewerState, decode, encode
from epidsl.driver import Trained
from epidsl.goals.modelling.fitted import Fitted, SavedFit, restored_fit
from epidsl.language.access import Access, Paths, real
from epidsl.language.check import stored_declarations
from epidsl.language.ir.base import Node, Source
from epidsl.language.ir.expressions import Column, ColumnRange
from epidsl.language.ir.goals import ModelGoal, NamedModel
from epidsl.language.ir.kinds import ModelNode
from epidsl.language.ir.printing import to_text
from epidsl.language.ir.spec import Spec
from epidsl.language.plugins import require_installed
from epidsl.storage.manifest import FORMAT, FORMAT_VERSION, MANIFEST, goal_folder

MODEL_VERSION = 2
"""From version 2, each state in a model's file says which version of its own class it is."""
_FIRST_BASELINES = {"forecast": ("naive", "seasonal_naive"), "regress": ("mean",), "classify": ("mean",)}
"""What `baselines = auto` stood for in a run of format 1, whose manifest does not name them."""


def _checksum(fit: Any, arrays: bytes) -> str:
    return hashlib.sha256(json.dumps(fit).encode() + arrays).hexdigest()


def write_models(models: Mapping[str, Fitted], folder: Path) -> None:
    for name, fitted in models.items():
        fit, pools = encode(fitted.stored())
        path = folder / "models" / f"{file_name(name)}.npz"
        path.parent.mkdir(exist_ok=True)
        np.savez(path, allow_pickle=False, **pools)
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
    except NewerState as error:
        raise _unusable(path, str(error), "upgrade epidsl, or the plug-in that defines the model") from None
    except (OSError, ValueError, LookupError, EOFError, StopIteration, RecursionError, zipfile.BadZipFile):
        raise _unusable(path, "it is damaged, or epidsl did not write it") from None


def _unusable(path: Path, problem: str, hint: str = "name a folder that `epidsl run` wrote, or run the spec again") -> SpecError:
    return fault(Code.BAD_RUN_FOLDER, f"cannot use {path}: {problem}", None, hint)


def _require_version(path: Path, found: object, newest: int) -> None:
    if found not in range(1, newest + 1):
        raise _unusable(path, f"its format is version {found}, and this epidsl reads up to version {newest}", "upgrade epidsl")


def read_run(folder: Path, allow: Paths = ()) -> Trained:
    """The spec and models as they were resolved then, whatever the defaults are today."""
    # The manifest could name any folder as its spec's, so the run's own place stands for the project.
    access = Access.around(real(folder), allow)
    with _reading(folder):
        return _RunFolder(folder, access).trained()


class _Json(BaseModel):
    """The entries that are read of a JSON file. They are checked first, so that a later `TypeError` is a fault in the code."""

    model_config = ConfigDict(strict=True, defer_build=True)


class _Versioned(_Json):
    format_version: int


class _SpecEntry(_Json):
    path: str
    absolute_path: str
    resolved: list[str]
    files: dict[str, str]


class _GoalEntry(_Json):
    kind: str
    models: list[str]
    folder: str = ""
    listed: list[str] = []
    baselines: list[str] = []
    ranking: list[str] | None = None


class _Manifest(_Json):
    spec: _SpecEntry
    goals: dict[str, _GoalEntry]
    sha256: dict[str, str] = {}
    plugins: dict[str, str] = {}


class _ModelEntry(_Json):
    model: str
    sha256: str
    fit: dict[str, Any]


@dataclass(frozen=True)
class _ModelFile:
    path: Path
    text: str
    """The resolved model."""
    fit: Mapping[str, Any]

    def restored(self, node: ModelNode, goal: ModelGoal) -> SavedFit:
        with _reading(self.path):
            return restored_fit(self.fit, node, goal.task)


class _RunFolder:
    def __init__(self, folder: Path, access: Access) -> None:
        self._folder, self._access = folder, access
        self._manifest = json.loads(self._content(folder / MANIFEST))
        if not isinstance(self._manifest, dict) or self._manifest["format"] != FORMAT:
            raise ValueError
        _require_version(folder, self._manifest["format_version"], FORMAT_VERSION)
        _Manifest.model_validate(self._manifest)
        require_installed(self._manifest.get("plugins", {}), folder)

    def trained(self) -> Trained:
        entries = self._manifest["goals"]
        files = {goal: {name: self._model(goal, name) for name in entry["models"]} for goal, entry in entries.items()}
        if not (files := {goal: models for goal, models in files.items() if models}):
            raise _unusable(self._folder, "it holds no fitted model", "name a run of a `forecast`, `regress` or `classify` goal")
        spec, nodes = self._resolved([file for models in files.values() for file in models.values()])
        saved: dict[str, Mapping[str, SavedFit]] = {}
        for name, models in files.items():
            goal = self._with_models(spec.goals[name], entries[name], {model: nodes[file.path] for model, file in models.items()})
            spec.declarations[name] = replace(spec.declarations[name], node=goal)
            saved[name] = {model: file.restored(nodes[file.path], goal) for model, file in models.items()}
        used = spec.needs(files)
        return Trained(
            spec=replace(spec, declarations={name: entry for name, entry in spec.declarations.items() if name in used}),
            saved=saved,
            rankings={goal: list(entries[goal].get("ranking") or self._first_ranking(goal)) for goal in files},
            other_goals={goal: str(entry["kind"]) for goal, entry in entries.items() if goal not in files},
        )

    def _content(self, path: Path) -> bytes:
        self._access.require(path, str(path))
        return path.read_bytes()

    def _model_path(self, goal: str, name: str) -> Path:
        return self._folder / goal_folder(self._manifest, goal) / "models" / f"{file_name(name)}.json"

    def _model(self, goal: str, name: str) -> _ModelFile:
        with _reading(path := self._model_path(goal, name)):
            content, arrays = self._content(path), self._content(path.with_suffix(".npz"))
            about = json.loads(content)
            _require_version(path, _Versioned.model_validate(about).format_version, MODEL_VERSION)
            _ModelEntry.model_validate(about)
            if about["sha256"] != _checksum(about["fit"], arrays):
                raise ValueError
            written = self._manifest.get("sha256", {}).get(path.relative_to(self._folder).as_posix())
            if written not in (None, hashlib.sha256(content).hexdigest()):
                raise _swapped(path)
            fit = decode(about["fit"], dict(np.lib.npyio.NpzFile(io.BytesIO(arrays), allow_pickle=False)))
            return _ModelFile(path, about["model"], fit)

    def _resolved(self, files: Sequence[_ModelFile]) -> tuple[Spec, dict[Path, Any]]:
        """The spec, and the model that each file says it holds. Both are resolved at once, since a model may name a table."""
        entry, path = self._manifest["spec"], self._spec_path()
        names = {file.path: file.path.relative_to(self._folder).as_posix() for file in files}
        # Every param's value is already written into the places that use it.
        lines = [line for line in entry["resolved"] if not line.startswith("param ")]
        lines += [f"model `{names[file.path]}` = {file.text}" for file in files]
        declarations = stored_declarations(lines, f"{path.name} as stored")
        nodes = {file: declarations.pop(name).node for file, name in names.items()}
        texts = {os.path.normpath(path.parent / name): str(text) for name, text in entry["files"].items()}
        return Spec(path, declarations, texts or {str(path): ""}, self._access), nodes

    def _spec_path(self) -> Path:
        """Data files are looked for beside the spec: where it is from the run, or if only the run has moved, where it was."""
        entry = self._manifest["spec"]
        beside, first = Path(os.path.normpath(real(self._folder) / entry["path"])), Path(entry["absolute_path"])
        permitted = [path for path in (beside, first) if self._access.permits(path)]
        found = [path for path in permitted if path.exists()] or [path for path in reversed(permitted) if path.parent.is_dir()]
        return found[0] if found else first

    def _with_models(self, goal: Node, entry: Mapping[str, Any], nodes: Mapping[str, ModelNode]) -> ModelGoal:
        """The goal with the names and the baselines that it had, which its text does not always show."""
        if not isinstance(goal, ModelGoal):
            raise ValueError
        if self._manifest["format_version"] == 1:
            self._require_declared(goal, nodes)
            entry = {"listed": list(nodes)[: len(goal.models)], "baselines": _first_baselines(goal, nodes)}
        all_models = {
            name: NamedModel(name=name, model=node.replaced(source=replace(node.source, name=name)), source=Source(node.place))
            for name, node in nodes.items()
        }
        # A model whose fit failed was not saved.
        models, baselines = (tuple(all_models[name] for name in entry[role] if name in nodes) for role in ("listed", "baselines"))
        return goal.replaced(models=models, baselines=baselines or models[:1])

    def _require_declared(self, goal: ModelGoal, nodes: Mapping[str, ModelNode]) -> None:
        """A manifest of format 1 has no checksums of its files, so each model is compared with the spec's."""
        for position, (name, node) in enumerate(nodes.items()):
            expected = goal.models[position : position + 1] or goal.baselines
            if not (node.op == name if expected == "auto" else any(_alike(node, named.model) for named in expected)):
                raise _swapped(self._model_path(goal.source.name or "", name))

    def _first_ranking(self, goal: str) -> list[str]:
        """A run of format 1 ranked by MAE or the Brier score, and has them only in its table."""
        path = self._folder / goal_folder(self._manifest, goal) / "metrics.csv"
        if not path.is_file():
            return []
        rows = csv.DictReader(io.StringIO(self._content(path).decode("utf-8-sig", "replace")))
        scored = [row for row in rows if row.get("part") == "test" and row["metric"] in ("mae", "brier") and row["value"]]
        first_target = [row for row in scored if row["target"] == scored[0]["target"]]
        return [row["model"] for row in sorted(first_target, key=lambda row: float(row["value"]))]


def _swapped(path: Path) -> SpecError:
    return _unusable(path, "it is damaged: it holds another model than the run saved under that name")


def _first_baselines(goal: ModelGoal, nodes: Mapping[str, ModelNode]) -> list[str]:
    if goal.baselines == "auto":
        return [name for name in _FIRST_BASELINES[goal.op] if name in nodes]
    return [next(name for name in reversed(list(nodes)) if _alike(nodes[name], named.model)) for named in goal.baselines]


def _alike(saved: Node, declared: Node) -> bool:
    """The same model, given that a saved one has its ranges of columns written out."""
    if not any(declared.walk(ColumnRange)):
        return saved == declared

    def operations(model: Node) -> list[type]:
        return [type(part) for part in model.walk(Node) if not isinstance(part, Column | ColumnRange)]

    return operations(saved) == operations(declared)
