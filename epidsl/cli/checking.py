"""The `check` command."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Literal

from epidsl.cli import Status, assignments, show
from epidsl.cli.many import Outcome, for_each, main_specs, shared_overrides
from epidsl.cli.options import Allow, Flag, Jobs, Overrides
from epidsl.common.diagnostics import Diagnostic
from epidsl.common.threads import cores
from epidsl.language.load import check_file
from epidsl.tooling.rendering import FORMATS

if TYPE_CHECKING:
    from epidsl.driver import DataCheck
    from epidsl.language.ir.spec import Spec


def check(
    *specs: Path,
    no_data: Flag = False,
    format: Literal["text", "json", "sarif", "github"] = "text",
    set: Overrides = None,
    jobs: Jobs = None,
    allow: Allow = None,
) -> int:
    """Report every error and warning, and the number of fits with a rough time and memory, without fitting.

    Parameters
    ----------
    specs
        The specs to check, or folders of them.
    no_data
        Check the spec alone, without reading its data.
    format
        How to write the diagnostics. All but text go to standard output.
    jobs
        The number of threads that the rough time is for. By default, one for each core.
    """
    paths = main_specs(specs, allow or ())
    overrides = shared_overrides(paths, assignments(set, "--set"), allow or ())
    found: list[Diagnostic] = []

    def check_one(path: Path) -> Outcome:
        checked = check_file(path, overrides[path], allow or ())
        diagnostics, size = checked.diagnostics, ""
        if not (checked.errors or no_data):
            from epidsl.driver import check_data

            facts = check_data(checked.spec)
            diagnostics = [*diagnostics, *(entry for entry in facts.diagnostics if entry.severity != "note")]
            size = _size(facts, checked.spec, jobs or cores())
        found.extend(diagnostics)
        if format == "text":
            show(diagnostics)
        if any(entry.severity == "error" for entry in diagnostics):
            return Outcome(Status.FAULT, "errors")
        return Outcome(Status.DONE, "no errors", size)

    status = for_each(paths, check_one, quiet=format != "text")
    if format != "text":
        # An error in a file that several specs use is listed once.
        print(FORMATS[format](list(dict.fromkeys(found))).rstrip("\n"))
    return status


def _size(facts: DataCheck, spec: Spec, threads: int) -> str:
    size = f", {sum(facts.fits.values()):,} fits"
    if facts.cost.seconds:
        size += f", {facts.cost.shown(threads)}"
    if later := [name for name in spec.goals_to_run() if name not in facts.fits]:
        size += f"; {', '.join(later)} can be checked against data only in a run"
    return size
