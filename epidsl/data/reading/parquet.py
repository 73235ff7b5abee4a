"""Reads a Parquet file, whose columns already have types."""

from __future__ import annotations

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from epidsl.common.diagnostics import counted
from epidsl.data import cells
from epidsl.data.reading.columns import typed
from epidsl.data.reading.grid import DataFile, trimmed
from epidsl.data.reading.outline import column_names
from epidsl.data.table import Table, require_room


def read_parquet(content: bytes, file: DataFile) -> Table:
    try:
        parquet = pa.parquet.ParquetFile(pa.BufferReader(content))
        require_room(parquet.metadata.num_rows, parquet.metadata.num_columns, file.settings.place)
        stored = parquet.read(use_threads=False)
    except MemoryError:
        raise
    except (pa.ArrowException, OSError) as error:
        raise file.refuse(f"it cannot be read as Parquet ({error})", "download or write it again") from None
    return from_arrow(stored, file)


def from_arrow(stored: pa.Table, file: DataFile) -> Table:
    """A table whose columns keep their types, but for text, which is read as a CSV file's is."""
    names = column_names(stored.column_names, file)
    read = {name: _column(name, column, file) for name, column in zip(names, stored.columns, strict=True)}
    texts = typed({name: column for name, column in read.items() if isinstance(column, pa.ChunkedArray)}, file)
    columns = {name: texts.get(name, column) for name, column in read.items() if column is not None}
    return Table.of(columns, stored.num_rows, file.record)


def _column(name: str, column: pa.ChunkedArray, file: DataFile) -> pd.Series | pa.ChunkedArray | None:
    """Text is left as it is, to be read as a CSV file's would be."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _column(name, column.cast(kind.value_type), file)
    if pa.types.is_boolean(kind):
        return cells.flag_column(column.cast("float64").to_numpy())
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return cells.normalized(column.to_pandas(date_as_object=False))
    if pa.types.is_duration(kind):
        file.note(f"the durations in `{name}` were read as numbers of days")
        return column.to_pandas() / pd.Timedelta(days=1)
    if pa.types.is_float64(kind) or pa.types.is_integer(kind):
        values = cells.normalized(pd.Series(pd.arrays.ArrowExtensionArray(column)))
        if cells.kind_of(values) == "text":
            return values
        missing = [*cells.plain_numbers(pa.array([str(item) for item in file.settings.missing], pa.string())), np.inf, -np.inf]
        if count := (absent := values.isin(missing) & values.notna()).sum():
            file.note(f"{counted(count, 'cell')} of `{name}`, infinite or listed in `missing`, read as missing")
        return values.mask(absent)
    try:
        # Through text, so that 0.1 stored in single precision is still 0.1.
        return trimmed(column.cast(pa.string()))
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        file.note(f"left out `{name}`, which holds {kind}")
        return None
