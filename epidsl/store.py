"""Writes a run folder, whole or not at all."""

from __future__ import annotations

import json
import operator
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any

from epidsl.diagnostics import Code, Diagnostic, SpecError, fault, listing
from epidsl.ir.printing import resolved_text
from epidsl.threads import cores, spread, threads

if TYPE_CHECKING:
    from epidsl.driver import Run

FORMAT = "epidsl run"
FORMAT_VERSION = 1
MANIFEST = "manifest.json"
_LEFT_BY_FILE_MANAGERS = {".DS_Store", "Thumbs.db", "desktop.ini"}

_unfinished: set[Path] = set()
_swapping = Lock()


class FolderInUse(SpecError):
    """Wrong usage, rather than a fault in the spec."""


def file_name(name: str) -> str:
    """A goal's or model's name as one safe part of a path."""
    return "".join(c if c.isalnum() or c in "_-" else "".join(f"%{byte:02X}" for byte in c.encode()) for c in name)


def new_folder(spec: Path) -> Path:
    base = Path("runs") / f"{spec.stem}-{datetime.now():%Y%m%d-%H%M%S}"
    return base.with_name(f"{base.name}-{os.getpid()}") if base.exists() else base


def require_replaceable(out: Path) -> None:
    """Only an empty folder or an untouched earlier run may be replaced."""

    def refuse(problem: str) -> FolderInUse:
        return FolderInUse(Diagnostic(Code.BAD_RUN_FOLDER, f"{out} {problem}", None, "choose a new or empty folder for `--out`"))

    with _system_errors(out):
        nearest = next(folder for folder in (out, *out.resolve().parents) if folder.exists())
        if not nearest.is_dir():
            raise refuse("is a file" if nearest == out else f"would be inside the file {nearest}")
        if out.resolve() in (Path.cwd(), *Path.cwd().parents):
            raise refuse("is the working folder")
        if not os.access(nearest if nearest != out else out.resolve().parent, os.W_OK):
            raise refuse("is in a folder that you cannot write")
        present = {p.relative_to(out).as_posix() for p in out.rglob("*") if p.is_symlink() or not p.is_dir()}
        if foreign := sorted(p for p in present - _written_before(out) if p.rpartition("/")[2] not in _LEFT_BY_FILE_MANAGERS):
            raise refuse(f"holds files that no run wrote: {listing(foreign)}")


def _written_before(folder: Path) -> set[str]:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        return {MANIFEST, *manifest["outputs"]} if manifest["format"] == FORMAT else set()
    except (OSError, ValueError, KeyError, TypeError):
        return set()


@contextmanager
def _system_errors(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise fault(
            Code.SYSTEM, f"cannot write {out}: {error.strerror or error}", None, "check the path, and the space on the disk"
        ) from None


def write_run(run: Run, out: Path) -> None:
    from epidsl.report.html import write_report
    from epidsl.saved import write_models
    from epidsl.tables import write_csv

    with _system_errors(out), _staged(out) as folder, threads(run.options.jobs or cores()):
        writers = [partial(write_report, run, folder)]
        for name, result in run.results.items():
            goal = folder / file_name(name)
            for path, frame in ({f"{table}.csv": frame for table, frame in result.tables.items()} | result.files).items():
                (goal / path).parent.mkdir(parents=True, exist_ok=True)
                writers.append(partial(write_csv, frame, goal / path))
            writers.append(partial(write_models, result.fitted, goal))
        spread(operator.call, writers)
        outputs = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
        (folder / MANIFEST).write_text(
            json.dumps(_manifest(run, out) | {"outputs": outputs}, indent=1, ensure_ascii=False) + "\n", "utf-8"
        )


@contextmanager
def _staged(out: Path) -> Iterator[Path]:
    """A folder beside `out` that takes its place if the block ends well."""
    target = out.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    work = Path(tempfile.mkdtemp(".partial", ".epidsl-", target.parent))
    _unfinished.add(work)
    try:
        (work / "new").mkdir()
        yield work / "new"
        with _swapping:
            require_replaceable(out)
            if target.exists():
                target.rename(work / "old")
            try:
                (work / "new").rename(target)
            except OSError:
                if (work / "old").exists():
                    (work / "old").rename(target)
                raise
    finally:
        shutil.rmtree(work, ignore_errors=True)
        _unfinished.discard(work)


def abandon() -> None:
    """For a process that is about to exit: waits out any swap, forbids the next, and removes what is half written."""
    _swapping.acquire()
    for work in list(_unfinished):
        shutil.rmtree(work, ignore_errors=True)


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
