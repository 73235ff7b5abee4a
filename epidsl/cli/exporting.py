"""The command that takes a fitted model out of a run."""

from __future__ import annotations

import sys
from pathlib import Path

from epidsl.cli import Status, WrongUsage
from epidsl.cli.options import Allow
from epidsl.common.printable import printable
from epidsl.language.access import real


def export(run: Path, /, *, out: Path, goal: str | None = None, model: str | None = None, allow: Allow = None) -> int:
    """Write a fitted model's weights by name, and a JAX program that predicts without epidsl.

    Parameters
    ----------
    run
        A folder that `epidsl run` wrote.
    out
        A new or empty folder, or an earlier export that nobody has changed.
    goal
        The goal that fitted the model, if the run has several.
    model
        The model. By default, the best of those that the goal lists.
    """
    if real(out).is_relative_to(real(run)):
        raise WrongUsage("--out must be outside the run")
    from epidsl.storage import export as exporting

    about = exporting.export(run, goal, model, out, allow or ())
    print(printable(f"Exported `{about['name']}` of `{about['goal']}` to {out}: model.json, {', '.join(about['outputs'])}"))
    if about["program"] is None:
        print(printable(f"There is no program: {about['no_program']}."), file=sys.stderr)
    return Status.DONE
