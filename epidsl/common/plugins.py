"""Finds and imports the installed packages that add operations, through the entry point group `epidsl.operations`."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path

from epidsl.common.diagnostics import Code, Diagnostic

GROUP = "epidsl.operations"


@dataclass(frozen=True)
class Plugin:
    name: str
    """Of the distribution, as it is installed."""
    version: str
    module: str
    """The module that defines its nodes."""

    @property
    def package(self) -> str:
        return self.module.partition(".")[0]

    def defines(self, kind: type) -> bool:
        return kind.__module__.partition(".")[0] == self.package

    def source_files(self) -> list[Path]:
        package = import_module(self.package)
        if folders := getattr(package, "__path__", None):
            return sorted(path for folder in folders for path in Path(folder).rglob("*.py"))
        return [Path(str(package.__file__))]


@cache
def installed_plugins() -> tuple[Plugin, ...]:
    # Parsing every package's entry points would slow each start, so their files are first searched for the group's name.
    if not any(GROUP.encode() in content for content in _entry_point_files()):
        return ()
    from importlib.metadata import entry_points

    found = {Plugin(point.dist.name, point.dist.version, point.module) for point in entry_points(group=GROUP) if point.dist}
    return tuple(sorted(found, key=lambda plugin: (plugin.name, plugin.module)))


def _entry_point_files() -> Iterator[bytes]:
    for folder in sys.path:
        for name in os.listdir(folder or ".") if os.path.isdir(folder or ".") and os.access(folder or ".", os.R_OK) else ():
            if name.endswith((".dist-info", ".egg-info")):
                with suppress(OSError), open(os.path.join(folder, name, "entry_points.txt"), "rb") as file:
                    yield file.read()


@cache
def import_plugins() -> tuple[Diagnostic, ...]:
    """Imports each plug-in, which defines its operations. Gives an error for each one that cannot be imported."""
    errors = []
    for plugin in installed_plugins():
        try:
            import_module(plugin.module)
        except (Exception, SystemExit) as error:
            message = f"the plug-in {plugin.name} {plugin.version} cannot be loaded: {type(error).__name__}: {error}"
            hint = f'upgrade or uninstall it; `python -c "import {plugin.module}"` shows where it fails'
            errors.append(Diagnostic(Code.SYSTEM, message, None, hint))
    return tuple(errors)
