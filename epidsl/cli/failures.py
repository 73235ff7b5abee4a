"""Shows what stopped a command, and gives its exit status."""

from __future__ import annotations

from epidsl.cli import Status, show
from epidsl.common.diagnostics import Code, Diagnostic, SpecError
from epidsl.language.check.scope import UnknownParam
from epidsl.storage.outputs import FolderInUse


def report_failure(error: SpecError | MemoryError) -> Status:
    if isinstance(error, MemoryError):
        hint = "lower `--jobs`, or use less data"
        show([Diagnostic(Code.LIMIT, "this run is past the limit of the memory available", None, hint)])
        return Status.FAULT
    show(error.diagnostics)
    return Status.USAGE if isinstance(error, UnknownParam | FolderInUse) else Status.FAULT
