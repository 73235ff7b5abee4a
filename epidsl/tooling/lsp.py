"""The language server. It checks without the data, so it answers as fast as one types."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from epidsl import __version__
from epidsl.common.diagnostics import Diagnostic, Span, SpecError
from epidsl.language.check import Checked, check_spec
from epidsl.language.load import read_spec, require_spec_size
from epidsl.language.syntax import tree
from epidsl.language.syntax.formatter import formatted
from epidsl.language.syntax.parser import split_lines
from epidsl.tooling.blocks import Block, as_markdown
from epidsl.tooling.cursor import WORD, Cursor
from epidsl.tooling.rendering import with_hint

_Kind, _Severity = types.CompletionItemKind, types.DiagnosticSeverity
_ROLES = {"keyword": _Kind.Keyword, "setting": _Kind.Property, "operation": _Kind.Function, "declaration": _Kind.Variable}
_SEVERITIES = {"error": _Severity.Error, "warning": _Severity.Warning, "note": _Severity.Information}
# Some editors send a file's byte order mark, and count it in their positions. It is no part of the spec.
_BOM = "\ufeff"

server = LanguageServer("epidsl", __version__, text_document_sync_kind=types.TextDocumentSyncKind.Full)


def _editors_text(path: Path) -> str | None:
    """An open file's text, saved or not."""
    documents = server.workspace.text_documents.values()
    return next((document.source for document in documents if os.path.normpath(document.path) == os.path.normpath(path)), None)


def _read(path: Path) -> str:
    if (text := _editors_text(path)) is None:
        return read_spec(path)
    require_spec_size(len(text.encode(errors="replace")))
    return text.removeprefix(_BOM)


class _Document:
    def __init__(self, uri: str) -> None:
        document = server.workspace.get_text_document(uri)
        self.uri, self.text = uri, document.source.removeprefix(_BOM)
        self.lines = split_lines(document.source)
        """As the editor has them."""
        self.checked: Checked = check_spec(Path(document.path), _read)
        self.file = self.checked.scope.main

    def word_at(self, position: types.Position) -> tuple[Cursor, str, str]:
        """The place where the word starts, the word, and the rest of its line."""
        at = server.workspace.position_codec.position_from_client_units(self.lines, position)
        line = self.lines[at.line]
        word = next((match for match in WORD.finditer(line) if match.start() <= at.character <= match.end()), None)
        start, end = word.span() if word else (at.character, at.character)
        before = "\n".join([*self.lines[: at.line], line[:start]]).removeprefix(_BOM)
        return Cursor(before, self.checked), line[start:end].strip("`"), line[end:]

    def range(self, span: Span) -> types.Range:
        lines = self.lines
        if span.file != self.file:
            lines = split_lines(_editors_text(Path(span.file)) or self.checked.scope.texts[span.file])

        def position(line: int, column: int) -> types.Position:
            after_mark = line == 1 and lines[0].startswith(_BOM)
            return types.Position(line - 1, column if after_mark else column - 1)

        ends = position(span.line, span.column), position(span.end_line, span.end_column)
        return server.workspace.position_codec.range_to_client_units(lines, types.Range(*ends))

    def used_paths(self) -> list[tuple[Span, str]]:
        """Each file that this one names, in a `use` or as a study's template, with the place where it does."""
        parsed, found = self.checked.scope.files.get(self.file), []
        for statement in parsed.statements if parsed else ():
            match statement:
                case tree.Use():
                    found.append((statement.span, statement.path))
                case tree.Declaration(kind="study", value=tree.Call(arguments=[tree.Argument(name=None, value=path), *_])):
                    found += [(path.span, path.text)] if isinstance(path, tree.Constant) else []
        return found

    def diagnostic(self, found: Diagnostic) -> types.Diagnostic:
        """One from another file is shown on the argument or study behind it, or else on the first `use`."""
        span, message = found.span, with_hint(found)
        if span and span.file != self.file:
            places = [
                *(place for _, place in span.related if place.file == self.file),
                *(place for place, _ in self.used_paths()),
            ]
            span, message = next(iter(places), None), f"{span}: {message}"
        place = self.range(span or Span(self.file, 1, 1, 1, 1))
        return types.Diagnostic(place, message, _SEVERITIES[found.severity], code=str(found.code), source="epidsl")


@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
@server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
@server.feature(types.TEXT_DOCUMENT_DID_SAVE)
def publish(params: Any) -> None:
    """For every open file, since any of them may `use` the one that changed."""
    for open_file in server.workspace.text_documents.values():
        document = _Document(open_file.uri)
        found = [document.diagnostic(diagnostic) for diagnostic in document.checked.diagnostics]
        server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(open_file.uri, found, open_file.version))


@server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def withdraw(params: types.DidCloseTextDocumentParams) -> None:
    server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(params.text_document.uri, []))
    publish(params)


@server.feature(types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions(trigger_characters=[".", "(", "{"]))
def complete(params: types.CompletionParams) -> list[types.CompletionItem]:
    cursor, _, after = _Document(params.text_document.uri).word_at(params.position)
    has_equals = re.match(r"\s*=", after)
    return [
        types.CompletionItem(
            offer.label,
            kind=_ROLES.get(offer.role, _Kind.Field),
            documentation=_markup(offer.about),
            insert_text=f"{offer.label} = " if offer.role == "setting" and not has_equals else offer.label,
        )
        for offer in cursor.offers()
    ]


@server.feature(types.TEXT_DOCUMENT_HOVER)
def hover(params: types.HoverParams) -> types.Hover | None:
    cursor, word, after = _Document(params.text_document.uri).word_at(params.position)
    about = _markup(cursor.about(word, after))
    return types.Hover(about) if about else None


@server.feature(types.TEXT_DOCUMENT_DEFINITION)
def define(params: types.DefinitionParams) -> types.Location | None:
    document = _Document(params.text_document.uri)
    for place, path in document.used_paths():
        if (extent := document.range(place)).start <= params.position <= extent.end:
            used, start = os.path.realpath(Path(document.file).parent / path), types.Position(0, 0)
            # Only a file that the spec was allowed to read.
            was_read = used in map(os.path.realpath, document.checked.scope.texts)
            return types.Location(Path(used).as_uri(), types.Range(start, start)) if was_read else None
    cursor, word, after = document.word_at(params.position)
    if not (declaration := cursor.declaration(word, after)):
        return None
    span = declaration.name.span
    return types.Location(
        document.uri if span.file == document.file else Path(span.file).absolute().as_uri(), document.range(span)
    )


@server.feature(types.TEXT_DOCUMENT_FORMATTING)
def lay_out(params: types.DocumentFormattingParams) -> list[types.TextEdit]:
    document = _Document(params.text_document.uri)
    # A syntax error is already on the screen as a diagnostic.
    with suppress(SpecError):
        if (text := formatted(document.text, document.file)) != document.text:
            lines = split_lines(document.text)
            whole = Span(document.file, 1, 1, len(lines), len(lines[-1]) + 1)
            return [types.TextEdit(document.range(whole), text)]
    return []


def _markup(blocks: list[Block]) -> types.MarkupContent | None:
    return types.MarkupContent(types.MarkupKind.Markdown, as_markdown(blocks)) if blocks else None
