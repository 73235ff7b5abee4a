"""The `epidsl` process. The commands are imported only once it is set up."""

from __future__ import annotations

import gc
import os
import signal
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NoReturn

from epidsl.cli import Status
from epidsl.cli.streams import Outlet
from epidsl.common.process import dedicate_to_commands


def main(arguments: Sequence[str]) -> int:
    from epidsl.cli.app import dispatch

    return dispatch(arguments)


def script() -> NoReturn:
    """Works on a second thread, since a compiled loop cannot be interrupted but the thread that waits for it can."""
    # Starting up makes many objects and little garbage: at the usual threshold, collection slows a `check` down.
    gc.set_threshold(100_000)
    dedicate_to_commands()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    output, errors = Outlet("stdout"), Outlet("stderr")
    # The progress bar puts a stream of its own in `sys.stderr`.
    messages = sys.stderr
    try:
        status = ThreadPoolExecutor(1).submit(main, sys.argv[1:]).result()
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        from epidsl.storage import outputs

        outputs.abandon()
        # The progress bar hides the cursor.
        print("\x1b[?25h\nepidsl: stopped" if errors.isatty() else "epidsl: stopped", file=messages)
        status = Status.INTERRUPTED
    sys.stdout.flush()
    # A reader that stops early, as `head` does, has all that it wants.
    if output.error and not isinstance(output.error, BrokenPipeError):
        print(f"epidsl: cannot write to standard output: {output.error.strerror}", file=messages)
        status = Status.FAULT if status in (Status.DONE, Status.NO) else status
    messages.flush()
    if status == Status.INTERRUPTED:
        # A normal exit would wait for the thread that is still working.
        os._exit(status)
    # Otherwise Python spends its last moments searching the libraries' objects for garbage.
    gc.freeze()
    sys.exit(status)
