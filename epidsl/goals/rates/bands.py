"""Reads age bands as people write them, and matches them to those of a standard population."""

from __future__ import annotations

import math
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from epidsl.common.diagnostics import Code, Span, fault, listing
from epidsl.goals.rates.standards import Standard

_FILLER = re.compile(r"age[ds]?|years?( old| of age)?|yrs?|jahre?|años|anos|ans|周?[岁歲歳]|(?<![a-z])y(?![a-z])")
_AGE = r"(\d{1,3})"
_TO = r"(?:-{1,2}|[‐‑–—−~〜_]|\.\.|to|bis|至|a|à)"
_OR_MORE = r"(?:\+|plus|(?:and|or|&)(?:over|older|above|up|more)|及?以上|[-~])"
_MONTH = re.compile(r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|\d{4}-\d\d-\d\d", re.IGNORECASE)


@dataclass(frozen=True, order=True)
class Band:
    """From the birthday `start` up to the birthday `end`, so that 0-4 is (0, 5)."""

    start: int
    end: float
    after: bool = False
    """Written as `>85` or `over 85`, which people use both for 85+ and for 86+."""

    def __str__(self) -> str:
        if self.end == math.inf:
            return f"{self.start}+"
        return str(self.start) if self.end == self.start + 1 else f"{self.start}-{self.end - 1:.0f}"


@dataclass(frozen=True)
class Matching:
    strata: list[Band]
    """The finest bands that both the data and the standard can be added up to, youngest first."""
    weights: list[float]
    stratum_of_label: list[int]
    band_of_label: list[Band]
    notes: list[str]
    """What had to be interpreted."""


def read_band(label: str) -> Band | None:
    text = unicodedata.normalize("NFKC", label).casefold()
    text = re.sub(r"\s", "", _FILLER.sub("", text)).strip("_")
    if found := re.fullmatch(_AGE, text):
        return Band(int(found[1]), int(found[1]) + 1)
    if found := re.fullmatch(rf"{_AGE}{_TO}?<{_AGE}", text) or re.fullmatch(rf"\[{_AGE},{_AGE}\)", text):
        return Band(int(found[1]), int(found[2]))
    if found := re.fullmatch(f"{_AGE}{_TO}{_AGE}", text) or re.fullmatch(rf"\[{_AGE},{_AGE}\]", text):
        return Band(int(found[1]), int(found[2]) + 1)
    if found := re.fullmatch(f"(?:<|under|below|lessthan|lt){_AGE}", text) or re.fullmatch(f"{_AGE}以下", text):
        return Band(0, int(found[1]))
    if found := re.fullmatch(f"(?:<=|≤){_AGE}", text) or re.fullmatch(f"{_AGE}(?:and|or|&)(?:under|younger|below|less)", text):
        return Band(0, int(found[1]) + 1)
    if found := re.fullmatch(rf"(?:>=|≥|ge|\[){_AGE}(?:,inf[)\]])?", text) or re.fullmatch(f"{_AGE}{_OR_MORE}", text):
        return Band(int(found[1]), math.inf)
    if found := re.fullmatch(f"(?:>|over|above){_AGE}", text):
        return Band(int(found[1]), math.inf, after=True)
    return None


def match_bands(labels: Sequence[str], standard: Standard, place: Span | None) -> Matching:
    """Each band must be made of the standard's bands, or lie inside one. Together they must leave no gap."""
    bands, notes = _in_context(_read_all(labels, place), standard)
    named = dict(zip(bands, labels, strict=True))
    ordered = sorted(named)
    for younger, older in pairwise(ordered):
        if younger.end > older.start:
            message = f'the age bands "{named[younger]}" and "{named[older]}" overlap'
            raise fault(Code.UNUSABLE_DATA, message, place, "`filter` out subtotals, and give every group the same bands")
        if younger.end < older.start:
            missing = Band(int(younger.end), older.start)
            message = f'no age band holds {missing}, between "{named[younger]}" and "{named[older]}"'
            raise fault(Code.UNUSABLE_DATA, message, place, "add its rows, even if they have no cases")

    edges = [*standard.weights, math.inf]
    # Ages past the standard's last edge all count alike, wherever the oldest band is said to end.
    end = math.inf if ordered[-1].end > edges[-2] else ordered[-1].end
    unmatched = [
        band
        for band in ordered
        if band.end > edges[bisect_right(edges, band.start)]
        and not {band.start, end if band == ordered[-1] else band.end} <= {*edges}
    ]
    unmatched += [band for band, edge in ((ordered[0], ordered[0].start), (ordered[-1], end)) if edge not in edges]
    if unmatched:
        which = listing(f'"{named[band]}"' for band in sorted(set(unmatched)))
        starts = f"{', '.join(map(str, edges[:4]))}, .., {edges[-2]}"
        hint = f"its bands start at {starts}: regroup the ages, or give each band's weight in a column, as `standard`"
        raise fault(Code.UNUSABLE_DATA, f"cannot match the ages {which} to {standard.title}", place, hint)

    starts_kept = [band.start for band in ordered if band.start in edges]
    strata = [Band(start, stop) for start, stop in zip(starts_kept, [*starts_kept[1:], end], strict=True)]
    if pooled := [stratum for stratum in strata if sum(stratum.start <= band.start < stratum.end for band in ordered) > 1]:
        notes.append(f"finer age bands are added up to those of the standard: {listing(pooled)}")
    weights = [sum(weight for age, weight in standard.weights.items() if band.start <= age < band.end) for band in strata]
    return Matching(strata, weights, [bisect_right(starts_kept, band.start) - 1 for band in bands], bands, notes)


def _read_all(labels: Sequence[str], place: Span | None) -> list[Band]:
    bands = {label: band for label in labels if (band := read_band(label)) and band.start < band.end}
    if unread := [label for label in labels if label not in bands]:
        if any(_MONTH.search(label) for label in unread):
            hint = "a spreadsheet may have turned bands such as 5-9 into dates: correct the file"
        else:
            hint = "write them like `<1`, `1-4` and `85+`, and `filter` out totals and unknown ages"
        which = listing(f'"{label}"' for label in unread)
        raise fault(Code.UNUSABLE_DATA, f"cannot read {which} as an age band", place, hint)
    return [bands[label] for label in labels]


def _in_context(bands: list[Band], standard: Standard) -> tuple[list[Band], list[str]]:
    """Settles the ways of writing that only the other bands can explain, and notes each."""
    distinct = sorted(set(bands))
    starts = [band.start for band in distinct]
    no_ends = all(band.end in (band.start + 1, math.inf) for band in distinct) and len(set(starts)) == len(starts)
    if no_ends and len(starts) > 2 and set(starts) <= {1, *standard.weights}:
        ends = dict(pairwise([*starts, math.inf]))
        bands = [Band(band.start, ends[band.start]) for band in bands]
        return bands, [f"each age is read as the start of a band: {listing(sorted(set(bands)))}"]

    notes = []
    ranges = [band for band in distinct if band.start + 1 < band.end < math.inf]
    if len(ranges) > 1 and all(younger.end == older.start + 1 for younger, older in pairwise(ranges)):
        bands = [replace(band, end=band.end - 1) if band in ranges else band for band in bands]
        notes.append(f"each age band ends at the age where the next starts, so {ranges[0]} is read as under {ranges[0].end - 1}")
    closed_ends = {band.end for band in bands}
    return [Band(band.start + (band.after and band.start + 1 in closed_ends), band.end) for band in bands], notes
