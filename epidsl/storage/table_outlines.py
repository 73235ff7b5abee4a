"""What a manifest keeps of a table: enough to tell revised data from new data later, without keeping the data."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from epidsl.common.diagnostics import counted, listing

if TYPE_CHECKING:
    from epidsl.data import Table

_NEWEST_TIMES = 5000
"""Revisions reach the newest times, and a checksum for every minute of a long series would swell the manifest."""


def outline(table: Table) -> dict[str, Any]:
    """A table's size and columns. For a series, also a checksum of the rows at each time, as `time=checksum;..`."""
    import numpy as np
    from pandas.util import hash_pandas_object

    found: dict[str, Any] = {"rows": len(table), "columns": list(table.frame.columns)}
    if (layout := table.layout) is None or not len(table):
        return found
    steps, step_of_row = np.unique(layout.index, return_inverse=True)
    checksums = np.zeros(len(steps), np.uint64)
    np.add.at(checksums, step_of_row, hash_pandas_object(table.frame, index=False).to_numpy())
    times = zip(layout.calendar.format(steps[-_NEWEST_TIMES:]), checksums[-_NEWEST_TIMES:].tolist(), strict=True)
    return found | {
        "series": max(len(layout.key_frame), 1),
        "all_times": len(steps) <= _NEWEST_TIMES,
        "times": ";".join(f"{time}={checksum >> 32:08x}" for time, checksum in times),
    }


def outline_changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    """How a table changed, as phrases that follow its name."""
    if added := [name for name in new["columns"] if name not in old["columns"]]:
        yield f"has new columns: {listing(added)}"
    if dropped := [name for name in old["columns"] if name not in new["columns"]]:
        yield f"no longer has the columns {listing(dropped)}"
    if "times" not in old or "times" not in new:
        if old["rows"] != new["rows"]:
            yield f"had {counted(old['rows'], 'row')}, and has {new['rows']:,}"
        return
    if old["series"] != new["series"]:
        yield f"had {old['series']:,} series, and has {new['series']:,}"
    before, after = (dict(entry.split("=") for entry in side["times"].split(";")) for side in (old, new))
    if later := [time for time in after if time not in before]:
        yield f"has new data for {_some_times(later)}"
    # With other columns or series, every time's checksum differs whether or not a value was revised.
    comparable = old["columns"] == new["columns"] and old["series"] == new["series"]
    if comparable and (revised := [time for time in after if before.get(time, after[time]) != after[time]]):
        yield f"has revised values for {_some_times(revised)}"
    if new["all_times"] and (gone := [time for time in before if time not in after]):
        yield f"no longer has data for {_some_times(gone)}"


def _some_times(times: list[str]) -> str:
    return listing(times) if len(times) <= 4 else f"{len(times):,} times between {times[0]} and {times[-1]}"
