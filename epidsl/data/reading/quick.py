"""Short cuts for long columns that raise no doubt, with which a file of measurements is read about ten times as fast.

Each gives None unless the whole column is as plain as a glance suggests.
"""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from epidsl.common.arrays import Array
from epidsl.data.cells import mask
from epidsl.data.reading.grid import raw_bytes

_ZERO, _POINT, _COMMA, _MINUS = b"0.,-"


def glance_at(raw: pa.ChunkedArray, cells: int) -> pa.Array:
    """About that many cells, from all along a column."""
    stretches = [raw] if len(raw) <= cells else [raw.slice(len(raw) * part // 10, cells // 10) for part in range(10)]
    return (
        pa.chunked_array([chunk for stretch in stretches for chunk in stretch.chunks], pa.string()).combine_chunks().drop_null()
    )


def all_match(glance: pa.Array, pattern: str) -> bool:
    return bool(mask(pc.match_substring_regex(glance, f"^(?:{pattern})$")).all())


def proven_mark(glance: pa.Array) -> str | None:
    """The decimal mark of a cell that cannot be a number of thousands."""
    certain = glance.filter(pc.invert(pc.match_substring_regex(glance, r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$")))
    return next((mark for mark in ".," if pc.any(pc.match_substring(certain, mark)).as_py()), None)


def holds_byte(raw: pa.ChunkedArray, byte: bytes) -> bool:
    return any((raw_bytes(chunk)[0] == ord(byte)).any() for chunk in raw.chunks if len(chunk))


def numbers(raw: pa.ChunkedArray, mark: str | None) -> Array | None:
    """A column as numbers with this decimal mark, or without one as whole numbers that read back as typed."""
    if (mark != "." and holds_byte(raw, b".")) or (mark is None and holds_byte(raw, b"+")):
        return None
    chunks = [_with_points(chunk) if mark == "," else chunk for chunk in raw.chunks if len(chunk)]
    if any(_has_leading_zero(chunk) for chunk in chunks):
        return None
    try:
        values = pa.chunked_array(chunks).cast("float64" if mark else "int64").to_numpy().astype(float, copy=False)
    except pa.ArrowInvalid:
        return None
    finite = np.isfinite(values).sum() + raw.null_count == len(raw)
    return values if finite and max(np.nanmax(values), -np.nanmin(values)) < 2**53 else None


def _with_points(chunk: pa.StringArray) -> pa.StringArray:
    content, starts = raw_bytes(chunk)
    swapped = pa.py_buffer(np.where(content == _COMMA, np.uint8(_POINT), content))
    valid = chunk.is_valid().buffers()[1] if chunk.null_count else None
    return pa.Array.from_buffers(pa.string(), len(chunk), [valid, pa.py_buffer(starts), swapped])


def _has_leading_zero(chunk: pa.StringArray) -> bool:
    content, starts = raw_bytes(chunk)
    long = starts[:-1][np.diff(starts) > 1]
    long = long + (content[long] == _MINUS)
    return bool((content.take(long[content[long] == _ZERO] + 1, mode="clip") != _POINT).any())


def iso_dates(raw: pa.ChunkedArray) -> Array | None:
    try:
        dates = raw.cast(pa.timestamp("us")).to_numpy()
    except pa.ArrowInvalid:
        return None
    # Such years may be of another era.
    return None if (dates > np.datetime64("2400")).any() else dates


def is_plain_text(raw: pa.ChunkedArray) -> bool:
    """Whether no cell needs its accents composed, or an apostrophe removed."""
    ascii_only = all(raw_bytes(chunk)[0].max(initial=0) < 128 for chunk in raw.chunks if len(chunk))
    return ascii_only and not holds_byte(raw, b"'")
