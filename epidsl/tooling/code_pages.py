"""A page for each diagnostic code, with an example that raises it and the same example put right."""

from __future__ import annotations

import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from epidsl.common.diagnostics import Code
from epidsl.tooling.blocks import Block, Heading, Listing, Paragraph

_CHECK = "epidsl check spec.epi"


@dataclass(frozen=True)
class Page:
    code: Code
    title: str
    advice: str
    spec: str
    fix: list[list[str]]
    """Each pair is some text of the spec, the command or a file's name, and what replaces it."""
    command: str = _CHECK
    files: dict[str, str] = field(default_factory=dict)

    def fixed(self, text: str) -> str:
        for old, new in self.fix:
            text = text.replace(old, new)
        return text

    def blocks(self, level: int = 1) -> Iterator[Block]:
        yield Heading(level, f"{self.code}: {self.title}")
        yield Paragraph(self.advice)
        for name, content in self.files.items():
            yield from (Paragraph(f"Given `{name}`:"), Listing(content.strip()))
        yield Paragraph(f"`{self.command}` gives {self.code} for:")
        yield Listing(self.spec.strip())
        if self.fixed(self.spec) != self.spec:
            yield from (Paragraph("Fixed:"), Listing(self.fixed(self.spec).strip(), "epi"))
        elif self.fixed(self.command) != self.command:
            yield Paragraph(f"Fixed: `{self.fixed(self.command)}`.")
        else:
            yield from (Paragraph(f"Fixed: move `{name}` to `{self.fixed(name)}`.") for name in self.files)


@cache
def _pages() -> dict[str, Page]:
    files = (tomllib.loads(path.read_text(encoding="utf-8")) for path in Path(__file__).with_name("codes").glob("*.toml"))
    return {code: Page(Code(code), **entry) for file in files for code, entry in file.items()}


def page(code: Code) -> Page:
    return _pages()[code]


def all_pages() -> Iterator[Block]:
    yield Heading(1, "Errors, warnings and notes")
    yield Paragraph(
        "An `E` code stops a command; `W` and `N` do not. The first digit is the phase: 1 syntax, 2 meaning, 3 data, 4 leaks, "
        "5 goals and fits, 6 stored files, 9 limits. `epidsl explain CODE` prints one page. The examples' numbers are invented."
    )
    for code in Code:
        yield from page(code).blocks(level=2)
