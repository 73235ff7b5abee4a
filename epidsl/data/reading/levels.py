"""Names the columns of a header that has several rows, such as diseases above `cases, rate, cases, rate`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from epidsl.data.reading.header import RowSample, tidy

_MOST_ROWS_ABOVE = 2


def header_names(head: RowSample, place: int, last: int) -> list[str]:
    """For a header on the sample's row `place`, with sub-headings down to `last`.

    A column has one name from one row where that tells it apart. Otherwise its labels are joined: `measles_cases`.
    """
    first = place
    while first > max(place - _MOST_ROWS_ABOVE, 0) and _is_level(head, first - 1):
        first -= 1
    rows = [[tidy(cell) for cell in row] for row in head.rows[first : last + 1]]
    own = place - first
    names = [next(filter(None, column), "") for column in zip(*rows[own:], *rows[:own][-1:], strict=True)]
    counts, mentioned = Counter(names), head.file.mentions.columns
    # A spec that tells repeated names apart by their numbers gets those.
    numbered = {f"{name}_{number}" for name, count in counts.items() if count > 1 for number in range(1, count + 1)}
    if len(rows) == 1 or numbered & mentioned:
        return names
    labels = _labels(rows)
    spans = Counter(column[: own + 1] for column in labels)
    for position, (name, column) in enumerate(zip(names, labels, strict=True)):
        parts = list(dict.fromkeys(filter(None, column)))
        divided = spans[column[: own + 1]] > 1 and column[own] and any(column[own + 1 :])
        if (counts[name] > 1 and name and parts) or (divided and name not in mentioned):
            names[position] = "_".join(parts)
    return names


def _is_level(head: RowSample, row: int) -> bool:
    """Whether a row stands directly above the next, and has more than a title."""
    return bool(head.positions[row] + 1 == head.positions[row + 1] and head.present[row].sum() > 1)


def _labels(rows: Sequence[Sequence[str]]) -> list[tuple[str, ...]]:
    """Each column's label in each row. A merged cell is saved in its first column, and reaches over the headings below it."""
    labels: list[tuple[str, ...]] = []
    for column in zip(*rows, strict=True):
        start = next((level for level, cell in enumerate(column) if cell), 0)
        labels.append((*labels[-1][:start], *column[start:]) if labels else column)
    return labels
