"""Finds the files that a `read` names, tells their format by their content, and stacks them."""

from __future__ import annotations

import glob
import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import numpy as np
import pyarrow as pa

from epidsl.common import limits
from epidsl.common.diagnostics import Code, DiagnosticLog, counted, fault, listing, suggest
from epidsl.data import cells
from epidsl.data.reading.codes import without_codes
from epidsl.data.reading.columns import typed
from epidsl.data.reading.delimited import as_utf8, split
from epidsl.data.reading.grid import DataFile
from epidsl.data.reading.mentions import Mentions
from epidsl.data.reading.outline import table_in
from epidsl.data.steps.combining import stacked, stacked_names
from epidsl.data.table import Table, require_room
from epidsl.language.ir import tables as ir
from epidsl.language.ir.spec import Spec

_SIGNATURES = {b"PK\x03\x04": "a workbook", b"\xd0\xcf\x11\xe0": "a workbook", b"PAR1": "Parquet"}
_IDLE_SETTINGS = {
    "text": ("sheet",),
    "a workbook": ("encoding", "delimiter"),
    "Parquet": ("sheet", "header", "rows", "encoding", "delimiter"),
}


@dataclass(frozen=True)
class _Untyped:
    columns: dict[str, pa.ChunkedArray]
    length: int
    delimiter: str | None
    stored_numbers: frozenset[str]

    def __len__(self) -> int:
        return self.length


class Reader:
    def __init__(self, spec: Spec, record: DiagnosticLog, replaced: Mapping[ir.Read, Path]) -> None:
        self._spec, self._record, self._replaced = spec, record, replaced
        self._folder = spec.path.parent
        self.files: dict[str, str] = {}
        self.rows_by_file: dict[ir.Read, dict[str, int]] = {}

    def read(self, node: ir.Read) -> Table:
        mentions = Mentions.of(self._spec, node)
        try:
            paths = self._paths(node)
            parts = [self._file(path, DataFile(self._name(path), node, mentions, self._record)) for path in paths]
        except OSError as error:
            message = f"cannot read {error.filename or node.path.text}: {error.strerror}"
            raise fault(Code.UNREADABLE_DATA, message, node.place_of("path"), "check the path and its permissions") from None
        file = DataFile(self._name(paths[0]) if len(paths) == 1 else node.path.text, node, mentions, self._record)
        tables = [part for part in parts if isinstance(part, Table)]
        if untyped := [part for part in parts if isinstance(part, _Untyped)]:
            tables.append(_typed_together(untyped, file))
        table = tables[0] if len(tables) == 1 else stacked(tables, "the files", node.place)
        files = f" from {len(paths):,} files: {listing(path.name for path in paths)}" if len(paths) > 1 else ""
        file.note(f"read {counted(len(table), 'row')} of {counted(table.frame.shape[1], 'column')}{files}")
        # The files that came with types are stacked above the others.
        stacking = sorted(zip(paths, parts, strict=True), key=lambda pair: isinstance(pair[1], _Untyped))
        lengths = {self._short_name(path, node): len(part) for path, part in stacking}
        self.rows_by_file[node] = lengths
        return _with_file_names(without_codes(table, file), lengths, file)

    def read_arrow(self, node: ir.Read, name: str, stored: pa.Table) -> Table:
        """A table that is already in memory, read as a Parquet file with the same columns would be. Messages call it `name`."""
        from epidsl.data.reading.parquet import from_arrow

        file = DataFile(name, node, Mentions.of(self._spec, node), self._record)
        require_room(stored.num_rows, stored.num_columns, node.place)
        table = from_arrow(stored, file)
        file.note(f"read {counted(len(table), 'row')} of {counted(table.frame.shape[1], 'column')}")
        table = without_codes(table, file)
        return table if node.source_ and node.source_.name in table.frame else _with_file_names(table, {name: len(table)}, file)

    def _short_name(self, path: Path, node: ir.Read) -> str:
        """A file's name, with the folders that the pattern leaves open: `2020/cases.csv` for "*/cases.csv"."""
        written = () if node in self._replaced else Path(node.path.text).parts
        fixed = list(takewhile(lambda part: not glob.has_magic(part), written))
        if len(written) - len(fixed) < 2:
            return path.name
        return Path(os.path.relpath(path, self._folder.joinpath(*fixed))).as_posix()

    def _name(self, path: Path) -> str:
        return Path(os.path.relpath(path, self._folder) if path.drive == self._folder.drive else path).as_posix()

    def _paths(self, node: ir.Read) -> list[Path]:
        text, place = node.path.text, node.place_of("path")
        path = self._replaced.get(node, self._folder / text)
        if "\0" in text or "://" in text or text.startswith(("http:", "https:")):
            raise fault(Code.UNREADABLE_DATA, "a spec reads only files on this machine", place, "download it, and give its path")
        access, pattern = self._spec.access, node not in self._replaced and glob.has_magic(text)
        if not pattern:
            access.require(path, text, place)
        if access.permits(path) and path.is_file():
            return [path]
        if access.permits(path) and path.exists():
            hint = 'name a file, or stack the files of a folder with "folder/*.csv"'
            raise fault(Code.UNREADABLE_DATA, f"{self._name(path)} is not a file", place, hint)
        if pattern:
            # Excel keeps a lock file, named ~$.., beside an open workbook.
            matches = access.matches(self._folder, text, place)
            if paths := [match for match in matches if match.is_file() and not match.name.startswith("~$")]:
                return paths
            raise fault(Code.UNREADABLE_DATA, f"no file matches {text}", place, "paths are relative to the spec's folder")
        nearby = sorted(other.name for other in path.parent.glob("[!.]*.*")) if access.permits(path.parent) else []
        hint = suggest(path.name, nearby) or "paths are relative to the spec's folder"
        raise fault(Code.UNREADABLE_DATA, f"there is no file {self._name(path)}", place, hint)

    def _file(self, path: Path, file: DataFile) -> Table | _Untyped:
        node = file.settings
        limits.require_within(path.stat().st_size, limits.DATA_BYTES, "bytes in a data file", node.place)
        content = path.read_bytes()
        self.files[file.name] = hashlib.sha256(content).hexdigest()
        form = _form(content, path)
        if node not in self._replaced and (idle := [setting for setting in _IDLE_SETTINGS[form] if node.given(setting)]):
            raise file.refuse(f"it is {form}, so `{idle[0]}` has no effect", "remove it", idle[0], Code.NO_EFFECT)
        if form == "Parquet":
            from epidsl.data.reading.parquet import read_parquet

            return read_parquet(content, file)
        if form == "a workbook":
            from epidsl.data.reading.workbook import read_sheet

            grid = read_sheet(content, file)
        elif not content:
            raise file.refuse("it is empty")
        elif content.startswith(b"\x1f\x8b"):
            raise file.refuse("it is compressed", "unpack it first")
        else:
            content = as_utf8(content, file)
            grid = split(content, file)
        del content
        columns = table_in(grid, file)
        return _Untyped(columns, max(map(len, columns.values()), default=0), grid.delimiter, grid.stored_numbers)


def _with_file_names(table: Table, lengths: Mapping[str, int], file: DataFile) -> Table:
    """With the column that `source` asks for. `lengths` has the number of rows from each file, in order."""
    if (column := file.settings.source_) is None:
        return table
    if column.name in table.frame.columns:
        raise fault(Code.NAME_CLASH, f"{file.name} already has a column `{column.name}`", column.place, "choose another name")
    rows = np.repeat(np.arange(len(lengths)), list(lengths.values()))
    return table.with_columns({column.name: cells.picked(cells.text_column(list(lengths)), rows)})


def _form(content: bytes, path: Path) -> str:
    if re.search(rb"<(\w+:)?Workbook\b[^>]*office:spreadsheet", content[:4000].replace(b"\0", b"")):
        return "a workbook"
    form = _SIGNATURES.get(content[:4], "text")
    return "text" if form == "Parquet" and not content.endswith(b"PAR1") and path.suffix != ".parquet" else form


def _typed_together(parts: list[_Untyped], file: DataFile) -> Table:
    """As one table, so that a date in one file can settle the order of day and month in the others."""
    names = stacked_names([part.columns for part in parts], "the files", file.record, file.settings.place)
    require_room(length := sum(part.length for part in parts), len(names), file.settings.place)

    def chunks(part: _Untyped, name: str) -> list[pa.Array]:
        return part.columns.pop(name).chunks if name in part.columns else [pa.nulls(part.length, pa.string())]

    raw = {name: pa.chunked_array([chunk for part in parts for chunk in chunks(part, name)], pa.string()) for name in names}
    delimiter = ";" if any(part.delimiter == ";" for part in parts) else parts[0].delimiter
    stored = frozenset().union(*(part.stored_numbers for part in parts))
    return Table.of(typed(raw, file, delimiter, stored), length, file.record)
