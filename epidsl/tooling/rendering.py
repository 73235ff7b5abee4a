"""Diagnostics as text for people, and as JSON, SARIF and workflow commands for programs."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from epidsl import __version__
from epidsl.common.diagnostics import Diagnostic, Span
from epidsl.common.printable import printable, width

_COLORS = {"error": "1;31", "warning": "1;33", "note": "1;36", "margin": "34", "message": "1"}
_CONTEXT = 100


def as_text(diagnostics: Sequence[Diagnostic], color: bool = False) -> str:
    def paint(text: str, role: str) -> str:
        return f"\x1b[{_COLORS[role]}m{text}\x1b[0m" if color else text

    def quoted_line(span: Span, severity: str) -> list[str]:
        if not span.source_line:
            return []
        source, carets = _excerpt(span)
        number = f"{span.line:>5}"
        return [
            f"{paint(f'{number} |', 'margin')} {source}",
            f"{paint(' ' * len(number) + ' |', 'margin')} {paint(carets, severity)}",
        ]

    entries = []
    for diagnostic in diagnostics:
        span, severity = diagnostic.span, diagnostic.severity
        place = f"{printable(str(span))}: " if span else ""
        lines = [f"{place}{paint(f'{severity}[{diagnostic.code}]', severity)}: {paint(printable(diagnostic.message), 'message')}"]
        if span:
            lines += quoted_line(span, severity)
            for note, related in span.related:
                lines += [printable(f"  {related}: {note}"), *quoted_line(related, "note")]
        if diagnostic.hint:
            lines.append(f"{paint('  hint:', 'margin')} {printable(diagnostic.hint)}")
        entries.append("\n".join(lines))
    return "\n\n".join(entries)


def _excerpt(span: Span) -> tuple[str, str]:
    """The part of the line around the span, and the carets to print under it."""
    line = span.source_line.replace("\t", " ").rstrip()
    start = span.column - 1
    end = min(span.end_column - 1 if span.end_line == span.line else len(line), start + 2 * _CONTEXT)
    before = printable(line[max(start - _CONTEXT, 0) : start])
    if start > _CONTEXT:
        before = f"…{before}"
    marked = printable(line[start:end])
    after = printable(line[end : end + _CONTEXT])
    if len(line) > end + _CONTEXT:
        after += "…"
    return before + marked + after, " " * width(before) + "^" * max(width(marked), 1)


def as_json(diagnostics: Sequence[Diagnostic]) -> str:
    places = ("file", "line", "column", "end_line", "end_column")
    entries = [
        {"code": d.code, "severity": d.severity, "message": d.message, "hint": d.hint}
        | {name: getattr(d.span, name, None) for name in places}
        | _related(d.span)
        for d in diagnostics
    ]
    return json.dumps({"format": 1, "diagnostics": entries}, indent=2)


def _related(span: Span | None) -> dict[str, Any]:
    if span is None or not span.related:
        return {}
    return {"related": [{"message": note, "file": at.file, "line": at.line, "column": at.column} for note, at in span.related]}


def as_sarif(diagnostics: Sequence[Diagnostic]) -> str:
    from epidsl.tooling.code_pages import page

    rules = [
        {"id": code, "shortDescription": _sarif_message(page(code).title), "help": _sarif_message(page(code).advice)}
        for code in sorted({d.code for d in diagnostics})
    ]
    results = [
        {"ruleId": d.code, "level": d.severity, "message": _sarif_message(with_hint(d)), "locations": _sarif_locations(d.span)}
        for d in diagnostics
    ]
    driver = {"name": "epidsl", "version": __version__, "rules": rules}
    run = {"tool": {"driver": driver}, "columnKind": "unicodeCodePoints", "results": results}
    return json.dumps({"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}, indent=2)


def _sarif_message(text: str) -> dict[str, str]:
    """A viewer would take `{0}` for a placeholder and `[a](b)` for a link (SARIF 2.1.0, sections 3.11.5 and 3.11.6)."""
    if "](" in text:
        text = re.sub(r"[\\\[\]]", r"\\\g<0>", text)
    return {"text": text.replace("{", "{{").replace("}", "}}")}


def _sarif_locations(span: Span | None) -> list[dict[str, Any]]:
    if span is None:
        return []
    path = Path(span.file)
    uri = path.as_uri() if path.is_absolute() else quote(path.as_posix(), errors="surrogateescape")
    region = {"startLine": span.line, "startColumn": span.column, "endLine": span.end_line, "endColumn": span.end_column}
    return [{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}]


def as_github(diagnostics: Sequence[Diagnostic]) -> str:
    """Workflow commands, which GitHub Actions shows on the lines of a pull request."""
    commands = []
    for diagnostic in diagnostics:
        properties: dict[str, object] = {"title": f"epidsl {diagnostic.code}"}
        if span := diagnostic.span:
            properties |= {"file": Path(span.file).as_posix(), "line": span.line, "endLine": span.end_line}
            # GitHub rejects columns on an annotation of several lines.
            properties |= {"col": span.column, "endColumn": span.end_column} if span.line == span.end_line else {}
        listed = ",".join(f"{name}={_escaped(str(value), '%:,')}" for name, value in properties.items())
        level = diagnostic.severity.replace("note", "notice")
        commands.append(f"::{level} {listed}::{_escaped(with_hint(diagnostic), '%')}")
    return "\n".join(commands)


def _escaped(text: str, special: str) -> str:
    lines = (printable(line).translate({ord(c): f"%{ord(c):02X}" for c in special}) for line in text.split("\n"))
    return "%0A".join(lines)


def with_hint(diagnostic: Diagnostic) -> str:
    """The message, then a line for each related place, then the hint."""
    lines = [diagnostic.message, *(f"{place}: {note}" for note, place in (diagnostic.span.related if diagnostic.span else ()))]
    if diagnostic.hint:
        lines.append(f"hint: {diagnostic.hint}")
    return "\n".join(lines)


FORMATS: dict[str, Callable[[Sequence[Diagnostic]], str]] = {"json": as_json, "sarif": as_sarif, "github": as_github}
