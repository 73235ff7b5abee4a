"""The commands that a reviewer uses: `explain`, `diff`, `lock` and `verify`."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter, validators

from epidsl.api import require_goals
from epidsl.cli import Status, WrongUsage, assignments, show
from epidsl.cli.options import Allow, Repeatable
from epidsl.common.diagnostics import Code, Diagnostic
from epidsl.language.load import load
from epidsl.tooling.blocks import Block, as_markdown, as_terminal
from epidsl.tooling.rendering import printable

Format = Literal["text", "markdown"]
_MOST_DIFFERENCES = 20


def _print(blocks: Iterable[Block], format: Format) -> None:
    print((as_markdown if format == "markdown" else as_terminal)(list(blocks)))


def explain(
    subject: str,
    /,
    *,
    format: Format = "text",
    no_data: Annotated[bool, Parameter(negative=())] = False,
    set: Repeatable = None,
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
    set
        Override a param, as name=value.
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


def diff(old: str, new: str, /, *, format: Format = "text", allow: Allow = None) -> int:
    """Show what changed in meaning between two specs. It needs no data, and exits with 3 if anything did.

    Parameters
    ----------
    old
        A spec, or REV:path for one in git.
    new
        The same, for the other side.
    format
        How to write it. Markdown suits a pull-request comment.
    """
    from epidsl.tooling.diff import diff as compare
    from epidsl.tooling.revisions import spec_at

    difference = compare(spec_at(old, allow or ()), spec_at(new, allow or ()))
    _print(difference.blocks(), format)
    return Status.NO if difference.changes else Status.DONE


def lock(spec: Path, /, *, allow: Allow = None) -> int:
    """Run a spec afresh, and write SPEC.lock: the resolved spec, data hashes, versions and scores.

    Parameters
    ----------
    spec
        The spec to lock.
    """
    checked = load(spec, allow=allow or ())
    require_goals(checked.spec, ())
    from epidsl.storage.lock import lock_path, write_lock

    run = write_lock(checked.spec)
    show([diagnostic for diagnostic in (*checked.diagnostics, *run.diagnostics) if diagnostic.severity == "warning"])
    print(printable(f"Wrote {lock_path(checked.spec)}."))
    for claim in run.false_claims:
        print(printable(f"The claim {claim}"))
    return Status.DONE if run.claims_hold else Status.NO


def verify(
    spec: Path,
    /,
    *,
    tolerance: Annotated[float, Parameter(validator=validators.Number(gte=0, lt=1))] = 0.001,
    allow: Allow = None,
) -> int:
    """Run a spec afresh, and compare it with its lock. It exits with 3 if it differs, or a claim is false.

    Parameters
    ----------
    spec
        The spec, with SPEC.lock beside it.
    tolerance
        The relative difference allowed in a result, since other machines round differently.
    """
    checked = load(spec, allow=allow or ())
    from epidsl.storage.lock import verify as compare

    verdict = compare(checked.spec, tolerance)
    _print_part("spec", verdict.spec)
    if verdict.defaults:
        likely_cause = verdict.results and not (verdict.spec or verdict.data)
        advice = "which may be why the results differ; to keep an old value, write it in the spec"
        _print_part("defaults", verdict.defaults, different=f"different, {advice}" if likely_cause else "different")
    _print_part("data", verdict.data)
    _print_part("versions", verdict.versions)
    _print_part("results", verdict.results, same=f"the same, to within {tolerance * 100:g}%")
    if verdict.false_claims:
        _print_part("claims", verdict.false_claims, different="not all hold")
    return Status.DONE if verdict.reproduced else Status.NO


def _print_part(part: str, lines: list[str], same: str = "the same", different: str = "different") -> None:
    print(f"{part}: {different if lines else same}")
    for line in lines[:_MOST_DIFFERENCES]:
        print(f"  {printable(line)}")
    if len(lines) > _MOST_DIFFERENCES:
        print(f"  and {len(lines) - _MOST_DIFFERENCES:,} more")
