"""Reads a Parquet file, whose columns already have types."""

from __future__ import annotations

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from epidsl.common.diagnostics import counted
from epidsl.data import cells
from epidsl.data.reading.columns import typed
from epidsl.data.reading.outline import column_names
from epidsl.data.reading.source import Source, trimmed
from epidsl.data.steps.reshaping import require_room
from epidsl.data.table import Table


def read_parquet(content: bytes, source: Source) -> Table:
    try:
        file = pa.parquet.ParquetFile(pa.BufferReader(content))
        require_room(file.metadata.num_rows, file.metadata.num_columns, source.settings.place)
        stored = file.read(use_threads=False)
    except MemoryError:
        raise
    except (pa.ArrowException, OSError) as error:
        raise source.refuse(f"it cannot be read as Parquet ({error})", "download or write it again") from None
    names = column_names(stored.column_names, source)
    read = {name: _column(name, column, source) for name, column in zip(names, stored.columns, strict=True)}
    texts = typed({name: column for name, column in read.items() if isinstance(column, pa.ChunkedArray)}, source)
    columns = {name: texts.get(name, column) for name, column in read.items() if column is not None}
    return Table.of(columns, stored.num_rows, source.record)


def _column(name: str, column: pa.ChunkedArray, source: Source) -> pd.Series | pa.ChunkedArray | None:
    """Text is left as it is, to be read as a CSV file's would be."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _column(name, column.cast(kind.value_type), source)
    if pa.types.is_boolean(kind):
        return cells.flag_column(column.cast("float64").to_numpy())
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return cells.normalized(column.to_pandas(date_as_object=False))
    if pa.types.is_duration(kind):
        source.note(f"the durations in `{name}` were read as numbers of days")
        return column.to_pandas() / pd.Timedelta(days=1)
    if pa.types.is_float64(kind) or pa.types.is_integer(kind):
        values = cells.normalized(pd.Series(pd.arrays.ArrowExtensionArray(column)))
        if cells.kind_of(values) == "text":
            return values
        missing = [*cells.plain_numbers(pa.array([str(item) for item in source.settings.missing], pa.string())), np.inf, -np.inf]
        if count := (absent := values.isin(missing) & values.notna()).sum():
            source.note(f"{counted(count, 'cell')} of `{name}`, infinite or listed in `missing`, read as missing")
        return values.mask(absent)
    try:
        # Through text, so that 0.1 stored in single precision is still 0.1.
        return trimmed(column.cast(pa.string()))
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        source.note(f"left out `{name}`, which holds {kind}")
        return None
