"""Writes a table as CSV that reads back the same, and that a spreadsheet cannot be made to run."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from epidsl.common.threads import parallel_map
from epidsl.data.cells import NUMBER, arrow_text, as_text, distinct, kind_of, normalized, text_column

FORMULA_START = r"[\t\r]|\s*[=+\-@＝＋－＠]"
_CELLS_A_BLOCK = 500_000
_BLOCKS_AT_ONCE = 8


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    columns = [normalized(values) for _, values in frame.items()]
    # Dates are written all at once, so that every row shows the same precision.
    columns = [as_text(values) if kind_of(values) == "dates" else values for values in columns]
    rows = max(_CELLS_A_BLOCK // max(len(columns), 1), 1)

    def block(start: int) -> pa.Buffer:
        return _lines([_cells(values.iloc[start : start + rows]) for values in columns])

    with path.open("wb") as file:
        file.write((",".join(_cells(text_column([str(name) for name in frame.columns])).to_pylist()) + "\n").encode())
        starts = range(0, len(frame) if columns else 0, rows)
        for first in range(0, len(starts), _BLOCKS_AT_ONCE):
            file.writelines(parallel_map(block, starts[first : first + _BLOCKS_AT_ONCE]))


def _text(value: str) -> pa.Scalar:
    return pa.scalar(value, pa.large_string())


def _cells(values: pd.Series) -> pa.Array:
    if kind_of(values) != "text":
        return arrow_text(as_text(values))
    codes, texts = distinct(values)
    runnable = pc.and_not(pc.match_substring_regex(texts, f"^({FORMULA_START})"), pc.match_substring_regex(texts, NUMBER))
    texts = pc.if_else(runnable, pc.binary_join_element_wise(_text("'"), texts, _text("")), texts)
    quoted = pc.binary_join_element_wise(_text('"'), pc.replace_substring(texts, '"', '""'), _text('"'), _text(""))
    # Semicolons and tabs split cells in some spreadsheets, which would uncover a formula after them.
    return pc.if_else(pc.match_substring_regex(texts, '[",;\t\r\n]'), quoted, texts).take(pa.array(codes, mask=codes < 0))


def _lines(columns: list[pa.Array]) -> pa.Buffer:
    # A lone empty cell is quoted, since readers skip a blank line.
    empty = '""' if len(columns) == 1 else ""
    lines = pc.binary_join_element_wise(*columns, _text(","), null_handling="replace", null_replacement=empty)
    lines = pc.binary_join_element_wise(lines, _text(""), _text("\n"))
    _, offsets, content = lines.buffers()
    return content.slice(0, int(np.frombuffer(offsets, np.int64)[len(lines)]))
