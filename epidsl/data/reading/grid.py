"""What every format's reader is given, and the grid of cells that it gives back."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from epidsl.common.arrays import Array
from epidsl.common.diagnostics import Code, DiagnosticLog, SpecError, fault
from epidsl.data.reading.mentions import Mentions
from epidsl.language.ir import tables as ir

if TYPE_CHECKING:
    from jaxtyping import Int

_PADDING = " \t\r\n\f\v\x00\x1a\xa0\u2002\u2003\u2007\u2009\u200b\u200e\u200f\u202f\u3000\ufeff"


@dataclass(frozen=True)
class DataFile:
    """A file being read, and where to tell the user about it."""

    name: str
    settings: ir.Read
    mentions: Mentions
    record: DiagnosticLog

    def note(self, message: str) -> None:
        self.record.add(Code.DATA_NOTE, f"{self.name}: {message}", self.settings.place)

    def warn(self, message: str, hint: str | None = None) -> None:
        self.record.add(Code.DATA_WARNING, f"{self.name}: {message}", self.settings.place, hint)

    def refuse(
        self, message: str, hint: str | None = None, setting: str = "path", code: Code = Code.UNREADABLE_DATA
    ) -> SpecError:
        return fault(code, f"{self.name}: {message}", self.settings.place_of(setting), hint)


@dataclass(frozen=True)
class CellGrid:
    """Trimmed cells as text, null where empty, before anything is known of a header."""

    columns: list[pa.ChunkedArray]
    lines: Int[Array, " N"]
    """The line of the file on which each row starts."""
    widths: Int[Array, " N"] | None = None
    """In a text file, the number of cells written in each row."""
    delimiter: str | None = None
    stored_numbers: frozenset[str] = field(default_factory=frozenset)
    """In a workbook, the texts made here from number cells, whose decimal mark is not in doubt."""

    def filled(self) -> Int[Array, " N"]:
        """The number of cells in each row that are not empty."""
        counts = np.full(len(self.lines), len(self.columns), np.int32)
        for column in self.columns:
            if column.null_count:
                counts -= column.is_null().to_numpy()
        return counts

    def rows(self, positions: Int[Array, " M"]) -> list[tuple[str | None, ...]]:
        return list(zip(*(taken(column, positions).to_pylist() for column in self.columns), strict=True))


def taken(column: pa.ChunkedArray, positions: Int[Array, " M"]) -> pa.ChunkedArray:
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
