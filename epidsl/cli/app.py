"""Finds the command that the arguments name, and turns what it raises into an exit status."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Literal

from cyclopts import App, CycloptsError

from epidsl import __version__
from epidsl.cli import Status, WrongUsage, checking, exporting, fetching, locking, review, running, writing
from epidsl.cli.failures import report_failure
from epidsl.common.diagnostics import SpecError
from epidsl.common.printable import printable

app = App("epidsl", "A language and compiler for disease-forecasting studies.", version=__version__, result_action="return_value")
_REVIEW = (review.explain, review.diff, locking.lock, locking.verify)
for command in (
    running.run,
    checking.check,
    running.predict,
    exporting.export,
    *_REVIEW,
    writing.init,
    fetching.fetch,
    writing.fmt,
    writing.lsp,
):
    app.command(command)


@app.command
def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print a script that makes a shell complete epidsl's commands and options."""
    print(app.generate_completion(shell=shell))


def dispatch(arguments: Sequence[str]) -> int:
    try:
        return int(app(list(arguments), exit_on_error=False) or 0)
    except CycloptsError:
        return Status.USAGE
    except WrongUsage as error:
        print(f"epidsl: {printable(str(error))}", file=sys.stderr)
        return Status.USAGE
    except (SpecError, MemoryError) as error:
        return report_failure(error)
