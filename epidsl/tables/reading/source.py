"""What every format's reader is given, and the grid of cells that it gives back."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from epidsl.diagnostics import Code, Record, SpecError, fault
from epidsl.ir import tables as ir
from epidsl.ir.base import Node
from epidsl.ir.expressions import Among, Apply, Assignment, Binary, Column, ColumnRange, Constant
from epidsl.ir.spec import Spec
from epidsl.tables.cells import NUMBER
from epidsl.view import Array

_KEY_SETTINGS = ("by", "on", "strata", "area", "name")
_PADDING = " \t\r\n\f\v\x00\x1a\xa0\u2002\u2003\u2007\u2009\u200b\u200e\u200f\u202f\u3000\ufeff"


@dataclass(frozen=True)
class Mentions:
    """What a spec says of its data, which shows where a header is and which columns must stay as typed."""

    columns: frozenset[str]
    keys: frozenset[str]
    key_ranges: frozenset[tuple[str, str]]
    texts: frozenset[str]

    @classmethod
    def of(cls, spec: Spec) -> Mentions:
        roots = (entry.node for entry in spec.declarations.values() if entry.node)
        nodes = list({id(node): node for root in roots for node in root.walk(Node, stop_at=ir.InlineTable)}.values())
        settings = [getattr(node, name) for node in nodes for name in _KEY_SETTINGS if name in node.__dict__]
        settings += [node.names for node in nodes if isinstance(node, ir.Pivot)]
        settings += [operand for node in nodes for operand in _used_as_text(node)]
        listed = [key for setting in settings for key in (setting if isinstance(setting, tuple) else (setting,))]
        ranges = frozenset((key.first.name, key.last.name) for key in listed if isinstance(key, ColumnRange))
        keys = {key.name for key in listed if isinstance(key, Column)}
        aliases = [
            (node.name, node.value.name)
            for node in nodes
            if isinstance(node, ir.Renaming | Assignment) and isinstance(node.value, Column)
        ]
        while earlier := {old for new, old in aliases if new in keys} - keys:
            keys |= earlier
        texts = (node.value for node in nodes if isinstance(node, Constant) and isinstance(node.value, str))
        return cls(frozenset(node.name for node in nodes if isinstance(node, Column)), frozenset(keys), ranges, frozenset(texts))

    def keys_among(self, names: Sequence[str]) -> frozenset[str]:
        """With the ranges written out, for a file that has these columns."""
        spans = (
            names[names.index(first) : names.index(last) + 1] for first, last in self.key_ranges if {first, last} <= {*names}
        )
        return self.keys.union(*spans)


def _used_as_text(node: Node) -> Iterator[Node]:
    """The operands of `code == "1.10"` and of `extract`, in which a cell's spelling matters."""
    match node:
        case Apply(function="extract"):
            yield node.arguments[0]
        case Binary(operator="==" | "!=") | Among():
            texts = (part.value for part in node.children() if isinstance(part, Constant) and isinstance(part.value, str))
            if any(re.search(NUMBER, text) for text in texts):
                yield from node.children()


@dataclass(frozen=True)
class Source:
    """A file being read, and where to tell the user about it."""

    name: str
    settings: ir.Read
    mentions: Mentions
    record: Record

    def note(self, message: str) -> None:
        self.record.add(Code.DATA_NOTE, f"{self.name}: {message}", self.settings.place)

    def warn(self, message: str, hint: str | None = None) -> None:
        self.record.add(Code.DATA_WARNING, f"{self.name}: {message}", self.settings.place, hint)

    def refuse(
        self, message: str, hint: str | None = None, setting: str = "path", code: Code = Code.UNREADABLE_DATA
    ) -> SpecError:
        return fault(code, f"{self.name}: {message}", self.settings.place_of(setting), hint)


@dataclass(frozen=True)
class Grid:
    """Trimmed cells as text, null where empty, before anything is known of a header."""

    columns: list[pa.ChunkedArray]
    lines: Array
    """The line of the file on which each row starts."""
    widths: Array = None
    """In a text file, the number of cells written in each row."""
    delimiter: str | None = None
    stored_numbers: frozenset[str] = field(default_factory=frozenset)
    """In a workbook, the texts made here from number cells, whose decimal mark is not in doubt."""

    def filled(self) -> Array:
        """The number of cells in each row that are not empty."""
        counts = np.full(len(self.lines), len(self.columns), np.int32)
        for column in self.columns:
            if column.null_count:
                counts -= column.is_null().to_numpy()
        return counts

    def rows(self, positions: Array) -> list[tuple[str | None, ...]]:
        return list(zip(*(taken(column, positions).to_pylist() for column in self.columns), strict=True))


def taken(column: pa.ChunkedArray, positions: Array) -> pa.ChunkedArray:
    """The cells at rising positions, copying as little of a long column as it can."""
    if not len(positions):
        return column.slice(0, 0)
    stretch = column.slice(positions[0], positions[-1] - positions[0] + 1)
    return stretch if len(stretch) == len(positions) else stretch.take(positions - positions[0])


def raw_bytes(chunk: pa.StringArray) -> tuple[Array, Array]:
    """A chunk's bytes, and where each cell starts among them. A glance at these is many times quicker than a text search."""
    _, offsets, content = chunk.buffers()
    starts = np.frombuffer(offsets, np.int32)[chunk.offset : chunk.offset + len(chunk) + 1]
    return np.frombuffer(content or b"", np.uint8)[starts[0] : starts[-1]], starts - starts[0]


def trimmed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pa.chunked_array([_trimmed(chunk) for chunk in column.chunks if len(chunk)], pa.string())


def _trimmed(chunk: pa.StringArray) -> pa.StringArray:
    content, starts = raw_bytes(chunk)
    if len(content) and np.count_nonzero(np.diff(starts)) + chunk.null_count == len(chunk):
        # As signed numbers, the bytes of other scripts are below a space too.
        signed = content.view(np.int8)
        if signed.min() > 32 or min(signed.take(starts, mode="clip").min(), signed[starts - 1].min()) > 32:
            return chunk
    cells = pc.utf8_trim(chunk, _PADDING)
    return pc.if_else(pc.equal(cells, ""), None, cells)
