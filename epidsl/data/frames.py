"""Turns a caller's data frame into the plain columns that a file of the same data would have."""

from __future__ import annotations

import hashlib
from collections.abc import Hashable, Mapping
from datetime import date

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from epidsl.data.table import require_room
from epidsl.language.access import GivenTable


def given_table(name: str, given: object) -> GivenTable:
    """`given` is a pandas DataFrame or Series, a dict of columns, or any table that Arrow can read, such as one of Polars."""
    frame = _as_frame(name, given)
    require_room(len(frame), len(frame.columns), None)
    columns = [*_index_columns(frame), *frame.items()]
    table = pa.table([_plain(values) for _, values in columns], names=[_column_name(label) for label, _ in columns])
    # The hash is of the cells as CSV, so it does not depend on how they were held in memory.
    pa.csv.write_csv(table, text := pa.BufferOutputStream())
    return GivenTable(table, hashlib.sha256(text.getvalue()).hexdigest())


def _as_frame(name: str, given: object) -> pd.DataFrame:
    if isinstance(given, pd.Series):
        return given.to_frame("value" if given.name is None else given.name)
    if isinstance(given, pd.DataFrame | Mapping):
        return pd.DataFrame(given)
    if hasattr(given, "__arrow_c_stream__"):
        return pa.table(given).to_pandas(types_mapper=pd.ArrowDtype)
    raise TypeError(f"data[{name!r}] must be a data frame, not {type(given).__name__}")


def _index_columns(frame: pd.DataFrame) -> list[tuple[Hashable, pd.Series]]:
    """Each level of the index that holds data. One of whole numbers without a name only counts the rows."""
    columns: list[tuple[Hashable, pd.Series]] = []
    for level, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        if name is None and not pd.api.types.is_integer_dtype(values):
            name = "index" if frame.index.nlevels == 1 else f"level_{level}"
        if name is not None and name not in list(frame.columns):
            columns.append((name, pd.Series(values)))
    return columns


def _column_name(label: Hashable) -> str:
    if isinstance(label, tuple):
        return "_".join(filter(None, map(_column_name, label)))
    return label.isoformat().removesuffix("T00:00:00") if isinstance(label, date) else str(label)


def _plain(values: pd.Series) -> pa.Array | pa.ChunkedArray:
    """Numbers, dates, flags, durations or text."""
    kind = values.dtype
    if isinstance(kind, pd.CategoricalDtype):
        codes = values.cat.codes.to_numpy()
        return _plain(pd.Series(values.cat.categories)).take(pa.array(codes, mask=codes < 0))
    if isinstance(kind, pd.SparseDtype):
        return _plain(values.sparse.to_dense())
    if isinstance(kind, pd.PeriodDtype):
        return _plain(values.dt.year.where(values.notna()) if kind == "period[Y-DEC]" else values.dt.start_time)
    if isinstance(kind, pd.DatetimeTZDtype):
        # The time on the local clock, since that decides which day a case is counted in.
        return _plain(values.dt.tz_localize(None))
    try:
        column = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return _as_text(values)
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_timestamp(column.type):
        return pa.array(column.to_pandas().dt.tz_localize(None)).cast(pa.timestamp("us"), safe=False)
    is_plain = pa.types.is_primitive(column.type) or pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
    return column if is_plain else _as_text(values)


def _as_text(values: pd.Series) -> pa.Array:
    """Cells of mixed or unusual types, which are then read as a CSV file's would be."""
    return pa.array(values.astype(object).map(str, na_action="ignore"), pa.string(), from_pandas=True)
