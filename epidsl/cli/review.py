"""The commands that a reviewer uses: `explain` and `diff`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from epidsl.cli import Status, WrongUsage, assignments, show
from epidsl.cli.many import share_out
from epidsl.cli.options import Allow, Overrides
from epidsl.common.diagnostics import Code, Diagnostic
from epidsl.language.load import load
from epidsl.tooling.blocks import Block, as_markdown, as_terminal

Format = Literal["text", "markdown"]


def _print(blocks: Iterable[Block], format: Format) -> None:
    print((as_markdown if format == "markdown" else as_terminal)(list(blocks)))


def explain(
    subject: str,
    /,
    *,
    format: Format = "text",
    no_data: Annotated[bool, Parameter(negative=())] = False,
    set: Overrides = None,
    allow: Allow = None,
) -> int:
    """Describe a spec as a methods section, or print an error code's page.

    Parameters
    ----------
    subject
        A spec, or a code such as E201.
    format
        How to write it.
    no_data
        Leave out the numbers of fits and weights, which need the data.
    """
    if re.fullmatch(r"[EWN]\d+", subject.upper()) and not Path(subject).exists():
        from epidsl.tooling.code_pages import page

        if subject.upper() not in list(Code):
            raise WrongUsage(f"there is no code {subject}; the codes are {', '.join(Code)}")
        _print(page(Code(subject.upper())).blocks(), format)
        return Status.DONE
    from epidsl.tooling.explain import explain as methods

    spec, facts = load(Path(subject), assignments(set, "--set"), allow or ()).spec, None
    if not no_data:
        from epidsl.driver import check_data

        facts = check_data(spec)
        # A reviewer often lacks the data, and still needs the rest.
        if errors := [diagnostic for diagnostic in facts.diagnostics if diagnostic.severity == "error"]:
            show(
                [Diagnostic(Code.DATA_WARNING, f"some numbers are left out: {errors[0].message}", errors[0].span, errors[0].hint)]
            )
    _print(methods(spec, facts), format)
    return Status.DONE


def diff(old: str, new: str, /, *, format: Format = "text", set: Overrides = None, allow: Allow = None) -> int:
    """Show what changed in meaning between two specs, or why two runs differ. It exits with 3 if anything changed.

    Parameters
    ----------
    old
        A spec, REV:path for one in git, or a run folder.
    new
        The same, for the other side.
    format
        How to write it. Markdown suits a pull-request comment.
    """
    overrides = assignments(set, "--set")
    if os.path.isdir(old) or os.path.isdir(new):
        if overrides or os.path.isfile(old) or os.path.isfile(new):
            raise WrongUsage("a run folder can be compared only with another, and without --set")
        from epidsl.storage.history import compare_runs

        runs = compare_runs(Path(old), Path(new), allow or ())
        _print(runs.blocks(), format)
        return Status.NO if runs.changed else Status.DONE
    from epidsl.tooling.diff import diff as compare
    from epidsl.tooling.revisions import spec_at

    taken = share_out([old, new], overrides, lambda place, values: spec_at(place, allow or (), values))
    difference = compare(spec_at(old, allow or (), taken[old]), spec_at(new, allow or (), taken[new]))
    _print(difference.blocks(), format)
    return Status.NO if difference.changes else Status.DONE
