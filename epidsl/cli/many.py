"""Runs one command on several specs, or a folder of them, in one process."""

from __future__ import annotations

import os
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from epidsl.cli import Status, WrongUsage
from epidsl.cli.failures import report_failure
from epidsl.common.diagnostics import SpecError, counted
from epidsl.common.printable import printable
from epidsl.language.access import Paths, real
from epidsl.language.check.scope import UnknownParam
from epidsl.language.load import check_file

P = TypeVar("P", Path, str)

_BEST_TO_WORST = (Status.DONE, Status.NO, Status.FAULT, Status.USAGE)


@dataclass(frozen=True)
class Outcome:
    """What a command found for one spec."""

    status: Status
    verdict: str
    """A word or two, by which the summary counts the specs."""
    remark: str = ""
    """The rest of the spec's line."""
    details: Sequence[str] = ()
    worth_a_line: bool = True


NO_GOAL = Outcome(Status.DONE, "no goal to run")


def is_one_spec(paths: Sequence[Path]) -> bool:
    return len(paths) == 1 and not os.path.isdir(paths[0])


def spec_files(paths: Sequence[Path], choose: Callable[[list[Path]], list[Path]] = list) -> list[Path]:
    """Each named file once, and what `choose` keeps of the `.epi` files below each named folder. Hidden ones are passed over."""
    if not paths:
        raise WrongUsage("name at least one spec, or a folder of specs")
    found: dict[Path, Path] = {}
    for path in paths:
        files = choose(_files_below(path)) if os.path.isdir(path) else [path]
        if not files:
            raise WrongUsage(f"{path} holds no .epi file")
        for file in files:
            found.setdefault(real(file.parent) / file.name, file)
    return list(found.values())


def _files_below(folder: Path) -> list[Path]:
    def refuse(error: OSError) -> None:
        raise WrongUsage(f"cannot list {error.filename}: {error.strerror}")

    files = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += [Path(parent, name) for name in names if name.endswith(".epi") and not name.startswith(".")]
    return sorted(files)


def main_specs(paths: Sequence[Path], allow: Paths) -> list[Path]:
    """As `spec_files`, without the files of a folder that others in it use."""

    def unused(files: list[Path]) -> list[Path]:
        uses = {file: _used_by(file, allow) for file in files}
        used = set().union(*uses.values())
        # Files that use each other in a circle are reached from no other spec, and their error must still be shown.
        reached = set().union(*(uses[file] for file in files if real(file) not in used))
        return [file for file in files if real(file) not in reached]

    return spec_files(paths, unused)


def _used_by(file: Path, allow: Paths) -> set[Path]:
    return {real(name) for name in check_file(file, allow=allow).spec.texts} - {real(file)}


def shared_overrides(specs: Sequence[Path], overrides: Mapping[str, str], allow: Paths) -> dict[Path, dict[str, str]]:
    return share_out(specs, overrides, lambda path, values: check_file(path, values, allow))


def share_out(
    specs: Sequence[P], overrides: Mapping[str, str], read: Callable[[P, dict[str, str]], object]
) -> dict[P, dict[str, str]]:
    """For each spec, the `--set` values that `read` finds a param for. One that no spec takes is an error."""
    if len(specs) == 1:
        return {specs[0]: dict(overrides)}
    taken: dict[P, dict[str, str]] = {spec: {} for spec in specs}
    for name, value in overrides.items():
        refusals = []
        for spec in specs:
            try:
                read(spec, {name: value})
                taken[spec][name] = value
            except UnknownParam as refusal:
                refusals.append(refusal)
        if len(refusals) == len(specs):
            raise refusals[0]
    return taken


def for_each(specs: Sequence[Path], work: Callable[[Path], Outcome], quiet: bool = False) -> Status:
    """Works on one spec after another, with a line for each and a summary unless `quiet`. Gives the worst status."""
    outcomes = {}
    for number, path in enumerate(specs, 1):
        if sys.stderr.isatty() and len(specs) > 1 and not quiet:
            print(printable(f"[{number}/{len(specs)}] {path}"), file=sys.stderr)
        outcome = outcomes[path] = _attempt(work, path, alone=len(specs) == 1)
        # The errors of a spec that is alone say all that there is to say.
        said_already = len(specs) == 1 and outcome.status in (Status.FAULT, Status.USAGE)
        if outcome.worth_a_line and not (quiet or said_already):
            print(printable(f"{path}: {outcome.verdict}{outcome.remark}"))
            for line in outcome.details:
                print(printable(f"  {line}"))
    if len(specs) > 1 and not quiet:
        _print_summary(outcomes)
    return max((outcome.status for outcome in outcomes.values()), key=_BEST_TO_WORST.index)


def _attempt(work: Callable[[Path], Outcome], path: Path, alone: bool) -> Outcome:
    try:
        return work(path)
    except (SpecError, MemoryError) as error:
        return Outcome(report_failure(error), "failed")
    except Exception as error:
        if alone:
            raise
        # A defect in epidsl or in a plug-in must not cost the other specs their turn.
        print(printable(f"epidsl: {path} raised {type(error).__name__}: {error}; run it alone to see where"), file=sys.stderr)
        return Outcome(Status.FAULT, "failed")


def _print_summary(outcomes: Mapping[Path, Outcome]) -> None:
    counts = Counter(outcome.verdict for outcome in outcomes.values())
    print(f"\n{counted(len(outcomes), 'spec')}: {', '.join(f'{verdict} ({count:,})' for verdict, count in counts.items())}.")
    for path, outcome in outcomes.items():
        if outcome.status != Status.DONE:
            print(printable(f"  {outcome.verdict}: {path}"))


def out_folders(specs: Sequence[Path], out: Path) -> dict[Path, Path]:
    """A run folder under `out` for each spec, laid out as the specs are: `north/flu.epi` gets `north/flu`."""
    places = {path: Path(os.path.abspath(path)) for path in specs}
    common = Path(os.path.commonpath([place.parent for place in places.values()]))
    relative = {path: place.relative_to(common) for path, place in places.items()}
    # Beside the folder `north`, the run of `north.epi` keeps its suffix, so that no run is inside another.
    taken = Counter(name.with_suffix("") for name in relative.values())
    taken.update({folder for name in relative.values() for folder in name.parents})
    return {path: out / (name if taken[name.with_suffix("")] > 1 else name.with_suffix("")) for path, name in relative.items()}
