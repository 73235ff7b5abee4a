"""Decides what each column of text holds. A column that is not wholly of one kind stays text, and loses nothing."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from epidsl.calendars.dates import LAST_SHORT_YEAR, in_order, iso_text, parse_dates
from epidsl.common.arrays import Array
from epidsl.common.diagnostics import Code, listing
from epidsl.common.threads import parallel_map
from epidsl.data import cells
from epidsl.data.cells import MISSING_TEXTS, for_each_cell, mask
from epidsl.data.reading import quick, timing
from epidsl.data.reading.grid import DataFile
from epidsl.data.reading.numerals import Numerals, lost_thousands, unguarded

_GLANCE = 200
_MARKERS = "missing-value markers read as missing"


@dataclass
class _Column:
    name: str
    codes: Array
    """Each cell's place among `texts`, or -1."""
    texts: pa.Array

    def without(self, unwanted: Array) -> _Column:
        places = np.where(unwanted, -1, np.cumsum(~unwanted) - 1)
        return _Column(self.name, for_each_cell(places, self.codes, -1), self.texts.filter(~unwanted)) if unwanted.any() else self

    def as_text(self, texts: pa.Array) -> pd.Series:
        return cells.text_column(texts.cast(pa.large_string()).take(pa.array(self.codes, mask=self.codes < 0)))


def typed(
    raw: dict[str, pa.ChunkedArray], file: DataFile, delimiter: str | None = None, stored_numbers: Collection[str] = ()
) -> dict[str, pd.Series]:
    """Each column of text as the kind that it holds. It empties `raw` as it goes, so that a large file is not held twice."""
    return _ColumnTyper(file, file.mentions.keys_among(list(raw)), delimiter, stored_numbers).columns(raw)


class _ColumnTyper:
    def __init__(self, file: DataFile, keys: Collection[str], delimiter: str | None, stored_numbers: Collection[str]) -> None:
        self._file, self._settings, self._keys = file, file.settings, keys
        self._delimiter, self._stored = delimiter, stored_numbers
        self._marks: set[str] = set()
        """The decimal marks that the file's columns prove."""
        self._thousands: set[str] = set()
        """The separators that its columns of counts have."""
        self._remarks: dict[str, list[str]] = {}
        """By column, so that their order does not depend on threads."""
        self._doubts: dict[str, tuple[str, str | None]] = {}
        """For each column of dates in an unclear order, an example and what settles it."""
        self._dated: dict[str, bool] = {}
        """The columns read as dates, and whether all their years have two digits."""
        missing = file.settings.missing
        self._missing_texts = pa.array([item.strip() for item in missing if isinstance(item, str)], pa.string())
        self._missing_numbers = [
            *(item for item in missing if not isinstance(item, str)),
            *cells.plain_numbers(self._missing_texts),
        ]

    def columns(self, raw: dict[str, pa.ChunkedArray]) -> dict[str, pd.Series]:
        self._remarks = {name: [] for name in raw}
        read = dict(zip(self._remarks, parallel_map(lambda name: self._column(name, raw.pop(name)), self._remarks), strict=True))
        # Numbers come last, since one column may settle the decimal mark of another.
        columns = {name: self._numbers(*found) if isinstance(found, tuple) else found for name, found in read.items()}
        columns |= self._births(columns)
        if self._settings.dates is not None:
            columns = self._with_dated_headings(columns)
        by_remark: dict[str, list[str]] = {}
        for name, remarks in self._remarks.items():
            for remark in dict.fromkeys(remarks):
                by_remark.setdefault(remark, []).append(f"`{name}`")
        for remark, names in by_remark.items():
            self._file.note(f"{remark}, in {listing(names)}")
        for name in (name for name in columns if name in self._doubts):
            example, hint = self._doubts[name]
            self._file.warn(f'dates whose order is unclear, as in "{example}", were kept as text, in `{name}`', hint)
        return columns

    def _remark(self, remark: str, name: str) -> None:
        self._remarks[name].append(remark)

    def _column(self, name: str, raw: pa.ChunkedArray) -> pd.Series | tuple[_Column, Numerals]:
        if (values := self._quickly(name, raw)) is not None:
            return values
        encoded = raw.dictionary_encode().combine_chunks()
        column = _Column(name, encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary)
        if (listed := mask(pc.is_in(column.texts, self._missing_texts))).any():
            self._remark(_MARKERS, name)
            column = column.without(listed)
        present = column.without(mask(pc.is_in(column.texts, pa.array(MISSING_TEXTS))))
        if not len(present.texts):
            wanted = name in self._keys or self._file.mentions.texts.intersection(column.texts.to_pylist())
            return column.as_text(column.texts) if wanted and len(column.texts) else pd.Series(np.full(len(raw), np.nan))
        for attempt in (self._flags, self._dates):
            if (values := attempt(present)) is not None:
                if present is not column:
                    self._remark(_MARKERS, name)
                return values
        if Numerals.of(present.texts[:_GLANCE], self._stored).numeric.mean() >= 0.2:
            numerals = Numerals.of(column.texts, self._stored)
            if name not in self._keys and numerals.numeric.mean() >= 0.5 and not numerals.mangled_by:
                self._marks |= numerals.proven
                self._thousands |= numerals.thousands
            return column, numerals
        if present is not column:
            self._remark('NA and the like kept as text, unless you add `missing = ["NA"]`', name)
        return column.as_text(unguarded(pc.replace_substring(pc.utf8_normalize(column.texts, "NFC"), "\xa0", " ")))

    def _quickly(self, name: str, raw: pa.ChunkedArray) -> pd.Series | None:
        markers = pa.array([*MISSING_TEXTS, *self._missing_texts.to_pylist()])
        glance = quick.glance_at(raw, _GLANCE)
        glance = glance.filter(pc.invert(pc.is_in(glance, markers)))
        if not len(glance) or timing.fits_pattern(glance[0].as_py(), self._file):
            return None
        key = name in self._keys or self._file.mentions.identifies_rows(name)
        if quick.all_match(glance, r"-?\d+" if key else r"-?\d+([.,]\d+)?([eE][+-]?\d+)?"):
            mark = quick.proven_mark(glance)
            if mark and self._settings.decimal not in (None, mark):
                return None
            return self._quick_numbers(name, raw, mark, None if key else markers)
        if len(glance.unique()) * 2 < len(glance) or pc.any(pc.is_in(raw, markers)).as_py():
            return None
        if quick.all_match(glance, r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?)?"):
            return None if (dates := quick.iso_dates(raw)) is None else pd.Series(dates, copy=False)
        wordy = (
            len(raw) > _GLANCE and mask(pc.match_substring_regex(glance, "[A-Za-z]")).all() and not glance[0].as_py()[0].isdigit()
        )
        if wordy and np.isnat(parse_dates(glance[:1]).values[0]) and quick.is_plain_text(raw):
            return cells.text_column(raw.cast(pa.large_string()))
        return None

    def _quick_numbers(self, name: str, raw: pa.ChunkedArray, mark: str | None, markers: pa.Array | None) -> pd.Series | None:
        numbers = quick.numbers(raw, mark)
        if numbers is None and markers is not None and pc.any(marked := pc.is_in(raw, markers)).as_py():
            numbers = quick.numbers(pc.if_else(marked, None, raw), mark)
            if numbers is not None:
                self._remark(_MARKERS, name)
        if numbers is None or (mark and lost_thousands(numbers)):
            return None
        if mark and not self._stored:
            self._marks.add(mark)
        if mark == ",":
            self._remark("commas read as decimal marks", name)
        if self._missing_numbers and (listed := np.isin(numbers, self._missing_numbers)).any():
            self._remark(_MARKERS, name)
            numbers = np.where(listed, np.nan, numbers)
        return pd.Series(numbers, copy=False)

    def _flags(self, column: _Column) -> pd.Series | None:
        words = [text.lower() for text in column.texts[:7].to_pylist()]
        if len(words) > 6 or not set(words) <= {"true", "false"}:
            return None
        return cells.flag_column(for_each_cell(np.array([word == "true" for word in words], float), column.codes))

    def _dates(self, column: _Column) -> pd.Series | None:
        if (parsed := timing.dates_in(column.texts, column.name, self._file)) is None:
            return None
        if parsed.doubt:
            self._doubts[column.name] = parsed.doubt, parsed.hint
            return None
        self._dated[column.name] = bool(parsed.short.all())
        if parsed.remarks:
            self._remark(f"dates read with {' and '.join(parsed.remarks)}", column.name)
        if (unread := np.isnat(parsed.values)).any():
            return column.as_text(pc.if_else(pa.array(unread), column.texts, pa.array(iso_text(parsed.values), pa.string())))
        return pd.Series(for_each_cell(parsed.values, column.codes, "NaT"), copy=False)

    def _births(self, columns: dict[str, pd.Series]) -> dict[str, pd.Series]:
        """The columns of two-digit years whose century the file's other dates correct."""
        dates = {name: values for name, values in columns.items() if cells.kind_of(values) == "dates"}
        births = [name for name in dates if self._dated.get(name) and timing.are_births(name, dates[name])]
        if not births:
            return {}
        if len(births) == len(dates):
            # Nobody's birth is projected: a cohort born from 25 to 60 is of the last century.
            projected = [name for name in births if dates[name].max().year > LAST_SHORT_YEAR]
            for name in projected:
                self._remark("dates of birth moved a century back", name)
            return {name: dates[name] - pd.DateOffset(years=100) for name in projected}
        latest = max(values.max() for name, values in dates.items() if name not in births)
        late = [name for name in births if dates[name].max() > latest]
        for name in late:
            self._remark(f"dates after the file's other dates, which end on {latest:%Y-%m-%d}, moved a century back", name)
        return {name: timing.born_before(dates[name], latest) for name in late}

    def _with_dated_headings(self, columns: dict[str, pd.Series]) -> dict[str, pd.Series]:
        """`dates` also settles the dates that head a wide table."""
        pattern = self._settings.dates or ""
        headings = {name: text for name in columns if (text := in_order(name, pattern))}
        dates = parse_dates(pa.array(headings.values(), pa.string()), rewritten=True).values
        if 1 < len(dates) == len(np.unique(dates)):
            names = dict(zip(headings, iso_text(dates).tolist(), strict=True))
            self._file.note(f"{len(names):,} columns named by dates now have names such as `{next(iter(names.values()))}`")
            return {names.get(name, name): values for name, values in columns.items()}
        has_dates = self._dated or any(cells.kind_of(values) == "dates" for values in columns.values())
        if not has_dates and any(len(values) for values in columns.values()):
            hint = 'write it as strftime does: "%d/%m/%Y" for 31/12/2020'
            hint = next((self._doubts[name][1] or hint for name in columns if name in self._doubts), hint)
            raise self._file.refuse(f'no column fits `dates = "{pattern}"`', hint, "dates", Code.BAD_TIME)
        return columns

    def _numbers(self, column: _Column, numerals: Numerals) -> pd.Series:
        name, texts = column.name, column.texts
        mangled = name not in self._keys and numerals.mangled_by
        numbers = self._restored(name, numerals) if mangled else numerals.read(self._mark(name, numerals))
        listed = np.isin(numbers, self._missing_numbers)
        if listed.any():
            self._remark(_MARKERS, name)
        marker = mask(pc.is_in(texts, pa.array(MISSING_TEXTS)))
        plain = cells.plain_numbers(texts) == numbers
        rewritten = numerals.numeric & ~plain
        # 1.1 and 1.10 would become one row of a pivot.
        alike = self._file.mentions.identifies_rows(name) and pd.Series(numbers).dropna().duplicated().any()
        if name in self._keys or alike:
            as_typed = mask(pc.equal(cells.number_text(numbers).cast(pa.string()), texts)) | numerals.stored | listed
            if not as_typed.all():
                self._remark("keys kept as text, since not all are plain numbers", name)
                return column.as_text(pc.if_else(pa.array(listed), None, texts))
        percent = mask(pc.match_substring_regex(texts, "[%％]"))
        if (percent & numerals.numeric).any() and (~percent & numerals.numeric & (numbers != 0)).any():
            # 5 beside 4% may be 5% or 500%, so the cells with the sign are left for the spec to deal with.
            numbers, rewritten = np.where(percent, np.nan, numbers), rewritten & ~percent
        if rewritten.any():
            example = int(rewritten.argmax())
            self._remark(f'"{texts[example]}" read as {numbers[example]:.15g}, and others likewise', name)
        if marker.any():
            self._remark(_MARKERS, name)
        # Leading zeros, or more digits than a number can hold, make a code.
        code = mask(pc.match_substring_regex(texts, r"^[+-]?0\d")) | (mask(pc.ascii_is_decimal(texts)) & (numbers >= 2**53))
        if (marker | listed | (~np.isnan(numbers) & ~code)).all():
            return pd.Series(for_each_cell(np.where(listed, np.nan, numbers), column.codes), copy=False)
        canonical = pc.if_else(pa.array(rewritten), cells.number_text(numbers).cast(pa.string()), texts)
        return column.as_text(pc.if_else(pa.array(marker | listed), None, canonical))

    def _restored(self, name: str, numerals: Numerals) -> Array:
        """The numbers of a column such as 812, 987, 1.046, 1.25, once `decimal` says whether a spreadsheet has mangled it."""
        sign = numerals.mangled_by
        assert sign
        numbers, other = numerals.read(sign), "," if sign == "." else "."
        fractional = numbers % 1 > 0
        if self._settings.decimal == sign:
            return numbers
        if self._settings.decimal is None:
            place = int(np.argmax(fractional))
            small, count = f"{numbers[place]:.15g}", f"{1000 * numbers[place]:.0f}"
            message = (
                f'"{numerals.texts[place]}" in `{name}` stands among whole hundreds, '
                f"as if a spreadsheet had taken the thousands of {count} for decimals"
            )
            hint = f'add `decimal = "{other}"` to `read` for {count}, or `decimal = "{sign}"` for {small}'
            raise self._file.refuse(message, hint, code=Code.AMBIGUOUS_DATA)
        # 2.000 has become 2. That is sure only if no count is small.
        single = (numbers > 0) & (numbers < 10) & ~fractional
        if not ((numbers >= 10) & (numbers < 100) & ~fractional).any():
            fractional |= single
        elif single.any():
            self._file.warn(
                f"in `{name}`, a cell such as 2 may have been 2{sign}000, and is read as 2", "check the original file"
            )
        return np.where(fractional, np.round(1000 * numbers), numbers)

    def _mark(self, name: str, numerals: Numerals) -> str:
        if self._settings.decimal or not numerals.doubtful.any():
            return self._settings.decimal or "."
        if mark := numerals.mark(self._marks, self._thousands, self._delimiter):
            return mark
        place = int(numerals.doubtful.argmax())
        point, comma = numerals.point[place], numerals.comma[place]
        message = (
            f'"{numerals.texts[place]}" in `{name}` may be {point:.15g} or {comma:.15g}, and the other cells do not settle it'
        )
        hint = f'add `decimal = "."` to `read` for {point:.15g}, or `decimal = ","` for {comma:.15g}'
        raise self._file.refuse(message, hint, code=Code.AMBIGUOUS_DATA)
