"""The `check` command."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from epidsl.cli import Status, WrongUsage, assignments, show
from epidsl.cli.options import Allow, Repeatable
from epidsl.common.diagnostics import Diagnostic
from epidsl.common.threads import cores
from epidsl.language.load import check_file
from epidsl.tooling.rendering import FORMATS, printable

if TYPE_CHECKING:
    from epidsl.driver import DataCheck
    from epidsl.language.ir.spec import Spec


def check(
    *specs: Path,
    no_data: Annotated[bool, Parameter(negative=())] = False,
    format: Literal["text", "json", "sarif", "github"] = "text",
    set: Repeatable = None,
    allow: Allow = None,
) -> int:
    """Report every error and warning, and the number of fits with a rough time and memory, without fitting.

    Parameters
    ----------
    specs
        The specs to check.
    no_data
        Check the spec alone, without reading its data.
    format
        How to write the diagnostics. All but text go to standard output.
    set
        Override a param, as name=value.
    """
    if not specs:
        raise WrongUsage("name at least one spec")
    found: list[Diagnostic] = []
    for path in specs:
        checked = check_file(path, assignments(set, "--set"), allow or ())
        diagnostics, size = checked.diagnostics, ""
        if not (checked.errors or no_data):
            from epidsl.driver import check_data

            facts = check_data(checked.spec)
            diagnostics = [*diagnostics, *(entry for entry in facts.diagnostics if entry.severity != "note")]
            size = _size(facts, checked.spec)
        found += diagnostics
        if format == "text":
            show(diagnostics)
            if not any(entry.severity == "error" for entry in diagnostics):
                print(printable(f"{path}: no errors{size}"))
    if format != "text":
        print(FORMATS[format](found).rstrip("\n"))
    return Status.FAULT if any(entry.severity == "error" for entry in found) else Status.DONE


def _size(facts: DataCheck, spec: Spec) -> str:
    size = f", {sum(facts.fits.values()):,} fits"
    if facts.cost.seconds:
        size += f", {facts.cost.shown(cores())}"
    if later := [name for name in spec.goals_to_run() if name not in facts.fits]:
        size += f"; {', '.join(later)} can be checked against data only in a run"
    return size
