"""What a run may replace, and how its folder appears whole or not at all."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from threading import Lock
from typing import Any

import locket

from epidsl.common.diagnostics import Code, Diagnostic, SpecError, fault, listing
from epidsl.language.access import real
from epidsl.language.ir.spec import Spec
from epidsl.language.ir.tables import FilePath
from epidsl.storage.manifest import FORMAT, MANIFEST, manifest_digest

_LEFT_BY_FILE_MANAGERS = {".DS_Store", "Thumbs.db", "desktop.ini"}
# A manifest's time is cut to the second, and some file systems keep times to two.
_CLOCK_SLACK = 3

_unfinished: set[Path] = set()
_swapping = Lock()


@dataclass(frozen=True)
class FolderKind:
    """A folder that a command writes, and may write again. One kind never replaces another."""

    noun: str
    record: str
    """The JSON file that lists the folder's other files, with their checksums."""
    format: str


RUN = FolderKind("run", MANIFEST, FORMAT)


class FolderInUse(SpecError):
    """Wrong usage, rather than a fault in the spec."""


def _in_use(out: Path, problem: str) -> FolderInUse:
    return FolderInUse(Diagnostic(Code.BAD_RUN_FOLDER, f"{out} {problem}", None, "choose a new or empty folder for `--out`"))


@contextmanager
def system_errors(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        hint = "check the path, and the space on the disk"
        raise fault(Code.SYSTEM, f"cannot write {out}: {error.strerror or error}", None, hint) from None


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def require_room_for(spec: Spec, out: Path, goals: Collection[str] = (), new_data: Iterable[Path] = ()) -> None:
    """Stops a run that would lose anything by replacing `out`. `goals` are those chosen, if not all are to run."""
    require_replaceable(out)
    if inputs := [path for path in (*_inputs(spec), *new_data) if real(path).is_relative_to(real(out)) and os.path.exists(path)]:
        raise _in_use(out, f"holds what this run reads: {listing(dict.fromkeys(inputs))}")
    earlier = _earlier_manifest(out).get("goals", {})
    if goals and (others := [name for name in earlier if name not in spec.goals_to_run(list(goals))]):
        raise _in_use(out, f"holds the results of other goals, which this run would delete: {listing(others)}")


def _inputs(spec: Spec) -> Iterator[Path]:
    yield from map(Path, spec.texts)
    for text in {path.text for entry in spec.in_use().values() if entry.node for path in entry.node.walk(FilePath)}:
        yield spec.path.parent / text
        # The run itself reports a path that may not be read.
        with suppress(SpecError):
            yield from spec.access.matches(spec.path.parent, text)


def require_replaceable(out: Path, kind: FolderKind = RUN) -> None:
    """Only an empty folder, or an earlier one of its kind in which nobody added or changed a file, may be replaced."""
    with system_errors(out):
        nearest = next(folder for folder in (out, *real(out).parents) if folder.exists())
        if not nearest.is_dir():
            raise _in_use(out, "is a file" if nearest == out else f"would be inside the file {nearest}")
        if Path.cwd().is_relative_to(real(out)):
            raise _in_use(out, "is the working folder")
        if not os.access(nearest if nearest != out else real(out).parent, os.W_OK):
            raise _in_use(out, "is in a folder that you cannot write")
        files = (path for path in out.rglob("*") if path.is_symlink() or not path.is_dir())
        present = sorted(path.relative_to(out).as_posix() for path in files if path.name not in _LEFT_BY_FILE_MANAGERS)
        manifest = _earlier_manifest(out, kind)
        written = {kind.record, *manifest["outputs"]} if manifest else set()
        if foreign := [name for name in present if name not in written]:
            raise _in_use(out, f"holds files that no {kind.noun} wrote: {listing(foreign)}")
        if changed := [name for name in present if not _is_as_written(out, name, manifest, kind)]:
            raise _in_use(out, f"holds files that were changed after the {kind.noun} wrote them: {listing(changed)}")


def _earlier_manifest(folder: Path, kind: FolderKind = RUN) -> dict[str, Any]:
    with suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
        manifest = json.loads((folder / kind.record).read_bytes())
        names = (*manifest["outputs"], *(manifest["goals"] if kind is RUN else ()))
        if manifest["format"] == kind.format and all(isinstance(name, str) for name in names):
            return manifest
    return {}


def _is_as_written(folder: Path, name: str, manifest: Mapping[str, Any], kind: FolderKind) -> bool:
    path = folder / name
    if path.is_symlink() or not path.is_file():
        return False
    with suppress(KeyError, TypeError, ValueError):
        if kind is RUN and manifest["format_version"] == 1:
            # That format has no checksums, but its manifest was written last and says when.
            latest = min(
                datetime.fromisoformat(manifest["written"]).timestamp() + _CLOCK_SLACK, (folder / MANIFEST).stat().st_mtime
            )
            return path.stat().st_mtime <= latest
        if name == kind.record:
            return manifest["checksum"] == manifest_digest(manifest)
        return manifest["sha256"][name] == file_digest(path)
    return False


@contextmanager
def staged(out: Path, kind: FolderKind = RUN) -> Iterator[Path]:
    """A folder beside `out` that takes its place if the block ends well."""
    target = real(out)
    target.parent.mkdir(parents=True, exist_ok=True)
    _clear_abandoned(target.parent)
    work = Path(tempfile.mkdtemp(".partial", ".epidsl-", target.parent))
    new, old = work / "new", work / "old" / target.name
    _unfinished.add(work)
    try:
        with _claim(work):
            new.mkdir()
            old.parent.mkdir()
            yield new
            with _swapping:
                require_replaceable(out, kind)
                if target.exists():
                    target.rename(old)
                new.rename(target)
    finally:
        _clear(work)
        _unfinished.discard(work)


@contextmanager
def _claim(work: Path) -> Iterator[None]:
    """The system frees this lock when its process ends, however it ends. Some network disks have no locks."""
    lock = locket.lock_file(work / "lock", timeout=0)
    try:
        lock.acquire()
    except (OSError, locket.LockError):
        yield
        return
    try:
        yield
    finally:
        lock.release()


def _clear_abandoned(parent: Path) -> None:
    """Removes what killed runs left half written. A live run takes its lock before it makes `new` or `old`."""
    for work in parent.glob(".epidsl-*.partial"):
        with suppress(OSError, locket.LockError):
            if not work.is_symlink() and not (work / "lock").is_symlink() and {"new", "old"} & set(os.listdir(work)):
                with locket.lock_file(work / "lock", timeout=0):
                    pass
                _clear(work)


def _clear(work: Path) -> None:
    """If a swap stopped half way, the earlier run goes back to its place first, or else stays where it is."""
    with suppress(OSError):
        if (work / "new").exists() and (work / "old").exists():
            if (work / "old").is_symlink() or (work / "old" / MANIFEST).exists():
                return  # epidsl 0.1.0 did not keep the folder's name, so there is no telling where it belongs.
            for earlier in (work / "old").iterdir():
                if os.path.lexists(work.parent / earlier.name):
                    return
                earlier.rename(work.parent / earlier.name)
        shutil.rmtree(work, ignore_errors=True)


def abandon() -> None:
    """For a process that is about to exit: waits out any swap, forbids the next, and removes what is half written."""
    _swapping.acquire()
    for work in list(_unfinished):
        _clear(work)
