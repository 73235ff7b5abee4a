"""Reads data files as people save them."""

from __future__ import annotations

import glob
import hashlib
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from epidsl.diagnostics import Code, Record, fault
from epidsl.ir import tables as ir
from epidsl.ir.spec import Spec
from epidsl.tables import cells
from epidsl.tables.combining import stacked
from epidsl.tables.table import Table


class Reader:
    def __init__(self, spec: Spec, record: Record, replaced: Mapping[ir.Read, Path]) -> None:
        self._folder, self._record, self._replaced = spec.path.parent, record, replaced
        self.files: dict[str, str] = {}

    def read(self, node: ir.Read) -> Table:
        names = (
            [str(self._replaced[node].resolve())] if node in self._replaced else glob.glob(node.path.text, root_dir=self._folder)
        )
        if not (names := sorted(name for name in names if (self._folder / name).is_file())):
            raise fault(Code.UNREADABLE_DATA, f"there is no file {node.path.text}", node.place)
        parts = []
        for name in names:
            self.files[name] = hashlib.sha256((self._folder / name).read_bytes()).hexdigest()
            header = node.header - 1 if isinstance(node.header, int) else node.header and 0
            frame = pd.read_csv(self._folder / name, dtype=str, header=header, keep_default_na=False, na_values=[""])
            frame.columns = [*(column.name for column in node.names), *map(str, frame.columns[len(node.names) :])]
            columns = {}
            for column, values in frame.items():
                numbers = pd.to_numeric(values, errors="coerce")
                parsed = cells.parse_dates(cells.arrow_text(values))
                if numbers.count() == values.count() and not values.str.match(r"0\d").any():
                    values = numbers.astype(float)
                elif pd.notna(parsed.values).sum() == values.count():
                    values = pd.Series(parsed.values)
                columns[column] = values
            parts.append(Table.of(columns, len(frame), self._record))
        return stacked(parts, "the files", node.place)
