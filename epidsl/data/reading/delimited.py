"""Splits CSV and its relatives into a grid."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice, zip_longest

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from epidsl.common import limits
from epidsl.common.arrays import Array
from epidsl.common.diagnostics import Code
from epidsl.common.text import decode
from epidsl.common.threads import parallel_map
from epidsl.data.cells import mask
from epidsl.data.reading.grid import CellGrid, DataFile, raw_bytes, trimmed
from epidsl.data.table import require_room

_DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}
"""On a tie the earlier wins, since commas also turn up inside cells."""
_NO_DELIMITER = "\x1f"
_LINE_END = r"\r\n|\r|\n"
_SAMPLE_BYTES, _SAMPLE_ROWS = 2**21, 300
_BLOCK_BYTES = 2**22
_MOST_COLUMNS = 10**5


def as_utf8(content: bytes, file: DataFile) -> bytes:
    if (encoding := file.settings.encoding) is not None:
        try:
            return content.decode(encoding).removeprefix("\ufeff").encode()
        except LookupError:
            raise file.refuse(f'there is no text encoding "{encoding}"', 'try "utf-8", "gbk" or "cp1252"', "encoding") from None
        except ValueError as error:
            raise file.refuse(
                f"it is not {encoding} text: {error}", "remove `encoding` to have it detected", "encoding"
            ) from None
    if content.isascii() and b"\0" not in content[:1000]:
        return content
    if (decoded := decode(content)) is None or decoded[0].count("\0", 0, 1000) * 10 > len(decoded[0][:1000]):
        hint = 'save it as CSV UTF-8, or name its encoding, as in `encoding = "cp1251"`'
        raise file.refuse("it is neither a workbook, nor Parquet, nor text in a usual encoding", hint)
    text, encoding = decoded
    if encoding.startswith("utf-8"):
        return content.removeprefix(b"\xef\xbb\xbf")
    file.note(f"read as {encoding} text; if names look wrong, set `encoding`")
    return text.encode()


def split(content: bytes, file: DataFile) -> CellGrid:
    """The cells of a text file, whose `content` is UTF-8."""
    settings = file.settings
    if re.match(rb"\s*(<[?!]?[A-Za-z][^<>]*>\s*<|\[?\s*\{\s*\"|version https://git-lfs)", content[:1000]):
        raise file.refuse("it holds a web page, XML, JSON or a Git LFS pointer, not a table", "download or save it again as CSV")
    declared = re.match(rb'"?sep=([\t -~])"?[ \t,;]*(?:\r\n|\r|\n)', content)
    stated = [line for line in (settings.header, settings.rows and settings.rows.first) if isinstance(line, int)]
    skipped = min(stated) - 1 if stated and settings.header != "auto" else int(bool(declared))
    ends = [end.end() for end in islice(re.finditer(_LINE_END.encode(), content), skipped)]
    content = (content[ends[-1] :] if ends else content) or b"\n"
    delimiter = _stated_delimiter(file) or (declared[1].decode() if declared else _likeliest_delimiter(content))
    if delimiter == " ":
        content = re.sub(rb'(?m)("[^"]*")|^[ \t]+|[ \t]+(?=[ \r\n])', rb"\1", content)
    elif (spaced := delimiter.encode() + b' "') in content[:_SAMPLE_BYTES]:
        content = re.sub(rb'("[^"]*")|(?<=' + re.escape(spaced[:1]) + rb') +(?=")', rb"\1", content)
    if delimiter != "," and delimiter in _DELIMITERS and settings.delimiter is None:
        file.note(f"cells are separated by {_DELIMITERS[delimiter]}")
    columns, widths = _columns(content, delimiter, file)
    lines = _lines(columns, content, delimiter, len(ends) + 1, file)
    # One at a time, so that a large file is never held twice.
    return CellGrid([trimmed(columns.pop(0)) for _ in range(len(columns))], lines, widths, delimiter)


def _stated_delimiter(file: DataFile) -> str | None:
    written = file.settings.delimiter
    delimiter = {"tab": "\t", "\\t": "\t", "space": " "}.get(written or "", written)
    if delimiter is not None and not re.fullmatch(r"[\t -!#-~]", delimiter):
        raise file.refuse(
            f'"{written}" cannot be a delimiter', 'write one ASCII character, or "tab"', "delimiter", Code.BAD_VALUE
        )
    return delimiter


def _sample_widths(content: bytes, delimiter: str) -> Counter[int]:
    widths: Counter[int] = Counter()
    sample = io.StringIO(content[:_SAMPLE_BYTES].decode(errors="ignore"), newline="")
    try:
        for row in islice(csv.reader(sample, delimiter=delimiter, skipinitialspace=delimiter != " "), _SAMPLE_ROWS):
            if any(cell.strip() for cell in row):
                widths[len(row)] += 1
    except csv.Error:
        pass  # A cell too long to sample: the rows before it must do.
    return widths


def _likeliest_delimiter(content: bytes) -> str:
    # Notes below a ruled line can outnumber the rows above it.
    if ruled := re.search(rb'\n"?-{3,}"?\r?\n', content[:_SAMPLE_BYTES]):
        above = content[: ruled.start()]
        content = above if any(_is_even(above, delimiter) for delimiter in _DELIMITERS) else content

    def agreement(delimiter: str) -> float:
        """The share of rows that it splits into the same number of cells, counting a little for the others that it splits."""
        widths = _sample_widths(content, delimiter)
        counts = [count for width, count in widths.items() if width > 1]
        return (0.9 * max(counts) + 0.1 * sum(counts)) / widths.total() if counts else 0

    scores = {delimiter: agreement(delimiter) for delimiter in _DELIMITERS}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] > 0.15 else _NO_DELIMITER


def _is_even(content: bytes, delimiter: str) -> bool:
    widths = _sample_widths(content, delimiter)
    return any(width > 1 and count > max(widths.total() / 2, 2) for width, count in widths.items())


def _columns(content: bytes, delimiter: str, file: DataFile) -> tuple[list[pa.ChunkedArray], Array]:
    """Every row of the file in order, blank and ragged ones too, and the number of cells written in each."""
    sampled = _sample_widths(content, delimiter)
    width = max(sampled, key=lambda width: (width * sampled[width], width), default=1)
    _require_width(width, file)
    if len(content) * width > limits.TABLE_CELLS:
        require_room(content.count(b"\n"), width, file.settings.place)
    ragged: dict[int, str] = {}
    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    try:
        before = 0
        for table, others in parallel_map(lambda piece: _parse(piece, delimiter, width), _pieces(content)):
            ragged |= {before + row: text for row, text in others.items()}
            before += len(table) + len(others)
            for so_far, column in zip(chunks, table.columns, strict=True):
                so_far += column.chunks
        odd = [next(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter), []) for text in ragged.values()]
    except (pa.ArrowInvalid, csv.Error):
        raise file.refuse("its rows cannot be told apart", "look for a double quote that is never closed") from None
    columns = [pa.chunked_array(column, pa.string()) for column in chunks]
    widths = np.full(len(columns[0]) + len(odd), width, np.int32)
    if not odd:
        return columns, widths
    widths[list(ragged)] = [len(row) for row in odd]
    _require_width(widths.max(), file)
    require_room(len(widths), widths.max(), file.settings.place)
    regular = np.delete(np.arange(len(widths)), list(ragged))
    order = np.argsort(np.concatenate([regular, list(ragged)]), kind="stable")
    merged = []
    for column, extra in zip_longest(columns, zip_longest(*odd)):
        parts = [pa.nulls(len(regular), pa.string())] if column is None else column.chunks
        merged.append(pa.chunked_array([*parts, pa.array(extra or [None] * len(odd), pa.string())]).take(order))
    return merged, widths


def _pieces(content: bytes) -> Iterator[memoryview]:
    """Stretches of whole rows, to parse side by side. Where there are quotes, a line end may be inside a cell."""
    start, quoted = 0, b'"' in content
    while start < len(content):
        end = (0 if quoted else content.find(b"\n", start + _BLOCK_BYTES) + 1) or len(content)
        yield memoryview(content)[start:end]
        start = end


def _parse(piece: memoryview, delimiter: str, width: int) -> tuple[pa.Table, dict[int, str]]:
    """The rows that have `width` cells, and the text of the others by their position."""
    others: dict[int, str] = {}

    def set_aside(row: pa.csv.InvalidRow) -> str:
        others[row.number - 1] = row.text
        return "skip"

    names = [str(place) for place in range(width)]
    table = pa.csv.read_csv(
        pa.BufferReader(pa.py_buffer(piece)),
        # Only on one thread does it number the rows that it sets aside.
        pa.csv.ReadOptions(column_names=names, use_threads=False, block_size=2 * _BLOCK_BYTES),
        pa.csv.ParseOptions(
            delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
        ),
        pa.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True, check_utf8=False
        ),
    )
    return table, others


def _require_width(width: int, file: DataFile) -> None:
    if width > _MOST_COLUMNS:
        raise file.refuse(f"a row has {width:,} cells: the limit is {_MOST_COLUMNS:,}", code=Code.LIMIT)


def _lines(columns: list[pa.ChunkedArray], content: bytes, delimiter: str, first: int, file: DataFile) -> Array:
    """The line on which each row starts, allowing for line breaks inside quotes."""
    lines = np.arange(first, first + len(columns[0]))
    if b'"' not in content:
        return lines
    columns_with_breaks = (
        column for column in columns if any((raw_bytes(chunk)[0] <= ord("\r")).any() for chunk in column.chunks if len(chunk))
    )
    broken = [(column, np.flatnonzero(mask(pc.match_substring_regex(column, "[\r\n]")))) for column in columns_with_breaks]
    breaks = np.zeros(len(lines), np.int64)
    suspects: list[int] = []
    unpaired = content.count(b'"') % 2
    for column, rows in broken:
        for row, cell in zip(rows, column.take(rows).to_pylist() if len(rows) else (), strict=True):
            parts = re.split(_LINE_END, cell)[1:]
            breaks[row] += len(parts)
            # An unclosed quote swallows the rows below it, up to the next quote or the end of the file.
            whole_rows = sum(part.count(delimiter) == len(columns) - 1 for part in parts if part)
            if (whole_rows and unpaired) or (len(columns) > 2 and 0 < whole_rows >= max(len(parts) - 1, 2)):
                suspects.append(int(row))
    lines += np.cumsum(breaks) - breaks
    if suspects:
        message = f"a double quote on line {lines[min(suspects)]} is never closed, and swallows the rows below it"
        raise file.refuse(message, "close it or remove it")
    return lines
