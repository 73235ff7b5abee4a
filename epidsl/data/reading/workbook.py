"""Reads one sheet of a workbook into a grid."""

from __future__ import annotations

import io
import re
import zipfile
import zlib
from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import reduce
from typing import IO, Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from epidsl.common import limits
from epidsl.common.diagnostics import Code, counted, listing, suggest
from epidsl.data.reading.grid import CellGrid, DataFile, trimmed
from epidsl.data.reading.spreadsheet_xml import Merge, xml_sheets
from epidsl.data.table import require_room

Rows = list[list[Any]]
_CELL_ADDRESS = re.compile(rb"""\sr=["']([A-Za-z]{1,7})(\d{1,10})["']""")
_BYTES_A_CELL = 64
_HEAD_ROWS = 50


def read_sheet(content: bytes, file: DataFile) -> CellGrid:
    rows, merged = (_binary_sheet if content.startswith((b"PK", b"\xd0\xcf")) else _xml_sheet)(content, file)
    _fill_merged(rows, merged, file)
    numbers: set[str] = set()
    columns = [pa.chunked_array([[_text(cell, numbers) for cell in column]], pa.string()) for column in zip(*rows, strict=True)]
    if any(timedelta in map(type, row) for row in rows):
        file.note("durations were read as numbers of days")
    return CellGrid([trimmed(column) for column in columns], np.arange(1, len(rows) + 1), stored_numbers=frozenset(numbers))


def _xml_sheet(content: bytes, file: DataFile) -> tuple[Rows, list[Merge]]:
    sheets = {sheet.name: sheet for sheet in xml_sheets(content, file)}
    heads = ((sheet.name, sheet.visible, sheet.rows[:_HEAD_ROWS]) for sheet in sheets.values())
    sheet = sheets[_named_sheet(list(sheets), file) or _likeliest_sheet(heads, file)]
    return sheet.rows, sheet.merged


def _binary_sheet(content: bytes, file: DataFile) -> tuple[Rows, list[Merge]]:
    try:
        if content.startswith(b"PK"):
            _require_room_to_unzip(content, file)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        entries = [entry for entry in book.sheets_metadata if entry.typ == SheetTypeEnum.WorkSheet]
        heads = (
            (
                entry.name,
                entry.visible == SheetVisibleEnum.Visible,
                book.get_sheet_by_name(entry.name, load_merged_cells=False).to_python(nrows=_HEAD_ROWS),
            )
            for entry in entries
        )
        name = _named_sheet(book.sheet_names, file) or (entries[0].name if len(entries) == 1 else _likeliest_sheet(heads, file))
        # OpenDocument workbooks are read too, but the library cannot list their merged cells.
        merges = b"opendocument" not in content[:200]
        sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
        return sheet.to_python(skip_empty_area=False, preserve_errors=True), sheet.merged_cell_ranges if merges else []
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError) as error:
        hint = "if it is an archive, unpack it; if it is damaged or has a password, save it again from Excel"
        raise file.refuse(f"it cannot be read as a workbook ({error})", hint) from None


def _require_room_to_unzip(content: bytes, file: DataFile) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        size = sum(member.file_size for member in archive.infolist())
        what, hint = "bytes in an unzipped workbook (2 GB)", "save the sheet as CSV or Parquet"
        limits.require_within(size, limits.WORKBOOK_BYTES, what, file.settings.place, hint)
        cells = 0
        for member in archive.infolist():
            if "sheet" in member.filename.lower() and member.filename.lower().endswith(".xml"):
                with archive.open(member) as xml:
                    height, width = _extent(xml)
                require_room(height, width, file.settings.place, "delete any stray cell far from the table")
                cells = max(cells, height * width)
    # The workbook library ends the process when it runs out of memory, so the memory is asked for here first.
    np.empty(cells * _BYTES_A_CELL + size, np.uint8)


def _extent(xml: IO[bytes]) -> tuple[int, int]:
    """The rows and columns that a sheet's cells span from A1. The size that it declares cannot be trusted."""
    height, width, tail = 0, 0, b""
    while block := xml.read(2**22):
        if addresses := _CELL_ADDRESS.findall(tail + block):
            letters, digits = map(set, zip(*addresses, strict=True))
            height = max(height, *map(int, digits))
            width = max(width, *(reduce(lambda total, letter: total * 26 + letter % 32, name, 0) for name in letters))
        tail = block[-32:]
    return height, width


def _named_sheet(names: list[str], file: DataFile) -> str | None:
    if (wanted := file.settings.sheet) is None:
        return None
    if isinstance(wanted, int) and wanted <= len(names):
        return names[wanted - 1]
    if (name := next((name for name in names if str(wanted) in (name, name.strip())), None)) is None:
        raise file.refuse(f"there is no sheet `{wanted}`", suggest(str(wanted), names), "sheet", Code.UNKNOWN_NAME)
    return name


def _likeliest_sheet(heads: Iterable[tuple[str, bool, Rows]], file: DataFile) -> str:
    """The first visible sheet that holds the most of the spec's columns, passing over covers and notes."""
    ranks: dict[str, tuple[bool, bool, int]] = {}
    for name, visible, rows in heads:
        if rows:
            texts = {_text(cell, set()).strip() for row in rows for cell in row}
            ranks[name] = (visible, len(rows) > 1 and len(rows[0]) > 1, len(texts & file.mentions.columns))
    if not ranks:
        raise file.refuse("every sheet is empty")
    best, *rivals = (name for name in ranks if ranks[name] == max(ranks.values()))
    if rivals:
        file.warn(f'read the sheet "{best}", and not {listing(rivals)}', "choose with `sheet`, and `stack` several")
    elif len(ranks) > 1:
        file.note(f'read the sheet "{best}"')
    return best


def _fill_merged(rows: Rows, merged: list[Merge], file: DataFile) -> None:
    """A label merged down several rows belongs to each. A merged amount does not: it would be counted twice."""
    count = 0
    for (top, left), (bottom, _) in merged:
        if top < len(rows) and left < len(rows[top]):
            label, above = rows[top][left], {str(row[left]).strip() for row in rows[: min(top, _HEAD_ROWS)]}
            if not isinstance(label, int | float) or above & file.mentions.keys or (left < 2 and label in range(1800, 2200)):
                for row in rows[top + 1 : bottom + 1]:
                    row[left], count = label, count + 1
    if count:
        file.note(f"merged labels were repeated in {counted(count, 'cell')} below them")


def _text(cell: Any, numbers: set[str]) -> str:
    match cell:
        case str():
            return cell
        case bool():
            return "true" if cell else "false"
        case float() if not cell.is_integer():
            numbers.add(text := repr(cell))
            return text
        case float():
            return str(int(cell)) if abs(cell) < 1e16 else repr(cell)
        case datetime():
            # Times are stored as fractions of a day, so 08:00 may come back as 07:59:59.999.
            return (
                (cell + timedelta(milliseconds=5))
                .isoformat(" ", "milliseconds")[:-1]
                .removesuffix(".00")
                .removesuffix(" 00:00:00")
            )
        case timedelta():
            return _text(cell / timedelta(days=1), numbers)
        case CellError():
            return cell.value
    return str(cell)
