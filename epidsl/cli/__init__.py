"""Each command as a function that returns its exit status. Its docstring is its help."""

from __future__ import annotations

import os
import sys
from collections import Counter
from collections.abc import Sequence
from enum import IntEnum

from epidsl.common.diagnostics import Diagnostic
from epidsl.tooling.rendering import as_text


class Status(IntEnum):
    DONE = 0
    FAULT = 1
    USAGE = 2
    NO = 3
    INTERRUPTED = 130


class WrongUsage(Exception):
    pass


def show(diagnostics: Sequence[Diagnostic]) -> None:
    if diagnostics:
        print(as_text(diagnostics, color=sys.stderr.isatty() and "NO_COLOR" not in os.environ).rstrip("\n"), file=sys.stderr)


def assignments(texts: Sequence[str] | None, option: str) -> dict[str, str]:
    pairs = [text.partition("=") for text in texts or ()]
    if wrong := [name for name, sign, _ in pairs if not (name and sign)]:
        raise WrongUsage(f"{option} takes name=value, not {wrong[0]!r}")
    if repeated := [name for name, count in Counter(name.strip() for name, _, _ in pairs).items() if count > 1]:
        raise WrongUsage(f"{option} gives {repeated[0]!r} more than once")
    return {name.strip(): value for name, _, value in pairs}
