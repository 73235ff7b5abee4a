"""Text inputs. A view holds only numbers, so each category stands there as a code that depends on its text alone."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from epidsl.common.arrays import Array, namespace
from epidsl.common.diagnostics import listing
from epidsl.views.base import View

Levels = Mapping[str, Sequence[str]]
"""For each text input, the categories that a fit has seen, in sorted order."""


def codes_of(texts: Iterable[str]) -> Array:
    """The same in every table, so that a later row cannot change an earlier one's code, and a saved model reads new data."""
    return np.array([int.from_bytes(hashlib.blake2b(text.encode(), digest_size=6).digest()) for text in texts], float)


def training_levels(view: View, labels: Iterable[str]) -> dict[str, list[str]]:
    """The categories in the rows that a fit may learn from, for those of `labels` that are text."""
    rows, levels = np.isfinite(view.training_target).any(axis=2), {}
    for label in (label for label in labels if label in view.categories):
        present = np.unique(view.inputs[label][:, : view.steps][rows])
        levels[label] = sorted(view.categories[label][code] for code in present[np.isfinite(present)].tolist())
    return levels


def is_unseen(codes: Array, seen: Sequence[str]) -> Array:
    xp = namespace(codes)
    unseen: Array = xp.isfinite(codes) & ~xp.isin(codes, codes_of(seen))
    return unseen


def indicators(label: str, codes: Array, seen: Sequence[str]) -> dict[str, Array]:
    """A column of 0 and 1 for each category but the first. All are missing where the category is missing or unseen."""
    xp, own = namespace(codes), codes_of(seen)
    usable = xp.isin(codes, own)
    return {f"{label}={text}": xp.where(usable, codes == code, np.nan) for text, code in zip(seen[1:], own[1:], strict=True)}


def unseen_categories(levels: Levels, view: View, cells: Array) -> str:
    """Names the categories in some `cells` of a view that are not among `levels`, as in '`area` is "West"'. Empty if none are."""
    found = []
    for label, seen in levels.items():
        codes, texts = view.inputs[label][cells], view.categories.get(label, {})
        new = sorted(f'"{texts[code]}"' if texts else f"{code:g}" for code in np.unique(codes[is_unseen(codes, seen)]).tolist())
        if new:
            found.append(f"`{label}` is {listing(new)}")
    return " and ".join(found)
