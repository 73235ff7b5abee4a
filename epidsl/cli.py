"""The `epidsl` process. The commands are imported only once it is set up."""

from __future__ import annotations

import gc
import os
import signal
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NoReturn

from epidsl.commands import Status


def main(arguments: Sequence[str]) -> int:
    from epidsl.commands.app import dispatch

    return dispatch(arguments)


def script() -> NoReturn:
    """Works on a second thread, since a compiled loop cannot be interrupted but the thread that waits for it can."""
    # Starting up makes many objects and little garbage: at the usual threshold, collection slows a `check` down.
    gc.set_threshold(100_000)
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if not any("gpu" in argument for argument in sys.argv):
        os.environ.setdefault("JAX_PLATFORMS", "cpu")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        status = ThreadPoolExecutor(1).submit(main, sys.argv[1:]).result()
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        from epidsl import store

        store.abandon()
        # The progress bar hides the cursor.
        print("\x1b[?25h\n" * sys.stderr.isatty() + "epidsl: stopped", file=sys.__stderr__)
        status = Status.INTERRUPTED
    with suppress(OSError):
        sys.stdout.flush()
        sys.stderr.flush()
    # A normal exit would wait for that thread, and spend time unloading libraries.
    os._exit(status)
