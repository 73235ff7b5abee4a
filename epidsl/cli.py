"""The `epidsl` command."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Literal, NoReturn

from cyclopts import App, CycloptsError

from epidsl import __version__, store
from epidsl.check.scope import UnknownParam
from epidsl.commands import Status, WrongUsage, checking, review, running, show, writing
from epidsl.diagnostics import Code, Diagnostic, SpecError
from epidsl.tooling.rendering import harmless

app = App("epidsl", "A language and compiler for disease-forecasting studies.", version=__version__, result_action="return_value")
for command in (running.run, checking.check, running.predict, review.explain, review.diff, review.lock, review.verify):
    app.command(command)
for command in (writing.init, writing.fmt, writing.lsp):
    app.command(command)


@app.command
def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print a script that makes a shell complete epidsl's commands and options."""
    print(app.generate_completion(shell=shell))


def main(arguments: Sequence[str]) -> int:
    try:
        return int(app(list(arguments), exit_on_error=False) or 0)
    except CycloptsError:
        return Status.USAGE
    except WrongUsage as error:
        print(f"epidsl: {harmless(str(error))}", file=sys.stderr)
        return Status.USAGE
    except SpecError as error:
        show(error.diagnostics)
        return Status.USAGE if isinstance(error, UnknownParam | store.FolderInUse) else Status.FAULT
    except MemoryError:
        show(
            [
                Diagnostic(
                    Code.LIMIT, "this run is past the limit of the memory available", None, "lower `--jobs`, or use less data"
                )
            ]
        )
        return Status.FAULT
    except BrokenPipeError:
        return Status.DONE


def script() -> NoReturn:
    """Works on a second thread, since a compiled loop cannot be interrupted but the thread that waits for it can."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if not any("gpu" in argument for argument in sys.argv):
        os.environ.setdefault("JAX_PLATFORMS", "cpu")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        status = ThreadPoolExecutor(1).submit(main, sys.argv[1:]).result()
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        store.abandon()
        # The progress bar hides the cursor.
        print("\x1b[?25h\n" * sys.stderr.isatty() + "epidsl: stopped", file=sys.__stderr__)
        status = Status.INTERRUPTED
    with suppress(OSError):
        sys.stdout.flush()
        sys.stderr.flush()
    # A normal exit would wait for that thread, and spend time unloading libraries.
    os._exit(status)
