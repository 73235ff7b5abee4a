"""Reads a workbook saved as "XML Spreadsheet 2003", which many export buttons still call .xls."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from xml.etree import ElementTree

from epidsl.data.reading.grid import DataFile
from epidsl.data.table import require_room

Merge = tuple[tuple[int, int], tuple[int, int]]
"""The first and last cell of a merged range, as row and column from 0."""
_SS = "{urn:schemas-microsoft-com:office:spreadsheet}"
_DAY_ZERO = datetime(1899, 12, 31)


@dataclass(frozen=True)
class XmlSheet:
    name: str
    visible: bool
    rows: list[list[Any]]
    merged: list[Merge]


def xml_sheets(content: bytes, file: DataFile) -> list[XmlSheet]:
    try:
        if b"<!DOCTYPE" in content.replace(b"\0", b""):
            raise ValueError("it declares a document type")
        book = ElementTree.fromstring(content.lstrip())
        formats = {style.get(f"{_SS}ID"): style.find(f"{_SS}NumberFormat") for style in book.iter(f"{_SS}Style")}
        durations = {name for name, form in formats.items() if form is not None and "[h" in form.get(f"{_SS}Format", "")}
        return [_sheet(sheet, durations, file) for sheet in book.iter(f"{_SS}Worksheet")]
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise file.refuse(f"it cannot be read as a workbook ({error})", "open it in Excel, and save it as xlsx") from None


def _placed(parent: ElementTree.Element, tag: str, reach: str) -> Iterator[tuple[int, ElementTree.Element]]:
    """Each row or cell with its position. It follows the one before, unless it states an index."""
    position = 0
    for element in parent.iter(f"{_SS}{tag}"):
        position = max(int(element.get(f"{_SS}Index", 0)) - 1, position)
        yield position, element
        position += 1 + max(int(element.get(f"{_SS}{reach}", 0)), 0)


def _sheet(sheet: ElementTree.Element, durations: set[str | None], file: DataFile) -> XmlSheet:
    values: dict[tuple[int, int], Any] = {}
    merged: list[Merge] = []
    for row, cells in _placed(sheet, "Row", "Span"):
        for column, cell in _placed(cells, "Cell", "MergeAcross"):
            if (data := cell.find(f"{_SS}Data")) is not None:
                values[row, column] = _value(data, cell.get(f"{_SS}StyleID") in durations)
                if (down := int(cell.get(f"{_SS}MergeDown", 0))) > 0:
                    merged.append(((row, column), (row + down, column)))
    height, width = (max((place[axis] + 1 for place in values), default=0) for axis in (0, 1))
    require_room(height, width, file.settings.place, "delete any stray cell far from the table")
    rows = [[values.get((row, column), "") for column in range(width)] for row in range(height)]
    return XmlSheet(sheet.get(f"{_SS}Name", ""), "Hidden" not in sheet.findtext(".//{*}Visible", ""), rows, merged)


def _value(data: ElementTree.Element, is_duration: bool) -> Any:
    """As the xlsx reader would give it. Exports often mislabel a cell's type, and then it is text."""
    text = "".join(data.itertext())
    try:
        match data.get(f"{_SS}Type"):
            case "Number":
                return float(text)
            case "Boolean":
                return text.strip() in ("1", "true")
            case "DateTime":
                moment = datetime.fromisoformat(text).replace(tzinfo=None)
                return moment - _DAY_ZERO if is_duration else moment.time() if moment.date() == _DAY_ZERO.date() else moment
    except ValueError:
        pass
    return text
