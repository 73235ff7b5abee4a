"""Which references a warp may use, and how likely each is for a series before its values are seen."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from epidsl.common import arrays
from epidsl.common.arrays import Array
from epidsl.language.ir.printing import label
from epidsl.language.ir.warp import ByInputs, Warp
from epidsl.models.base import FailedFit
from epidsl.models.warp.points import share_of_peak
from epidsl.views.base import View

if TYPE_CHECKING:
    from jaxtyping import Bool, Float

FINISHED = 0.5
"""What `finished = auto` asks for."""
FEWEST_VALUES = 5
MOST_REFERENCES = 500
"""Every series is compared with every reference, so without a limit a panel's cost would grow with its square."""


@dataclass(frozen=True)
class ReferenceLibrary:
    view: View
    """The usable references, in the order of their keys."""
    finished: Bool[Array, " references"]
    """Whether each has fallen far enough from its peak. A surface always counts as finished."""
    why_none: str
    """Why a series that is the only reference has none."""
    available: int
    """How many there were before `MOST_REFERENCES` applied."""

    @classmethod
    def of(cls, node: Warp, view: View) -> ReferenceLibrary:
        whole = view.others[node.reference.digest]
        whole = whole.but(target=whole.training_target)
        values = np.where(located(whole, node), whole.y, np.nan)
        varied = (arrays.highest(values, 1) > arrays.lowest(values, 1))[:, 0]
        rows = np.flatnonzero(varied & (np.isfinite(values).sum(axis=1) >= FEWEST_VALUES))
        if not len(rows):
            raise FailedFit(f"no reference has {FEWEST_VALUES} values that vary" + ("" if node.over else " up to the origin"))
        rows = np.array(sorted(rows, key=lambda row: whole.keys[row]))
        share = FINISHED if node.finished == "auto" else node.finished
        finished = np.array([bool(node.over) or share_of_peak(values[row]) < share or share == 1 for row in rows])
        strict = node.finished != "auto"
        if strict and not finished.any():
            raise FailedFit(f"no reference has fallen below {share:.0%} of its peak by the origin")
        # A curve is no reference for itself, so the only finished one of a panel needs the others.
        one_is_itself = whole.own or _copies(view.y, values[rows[finished]]).any()
        if strict or finished.sum() >= (2 if one_is_itself else 1):
            rows, finished = rows[finished], finished[finished]
        by_size = np.lexsort([np.nansum(np.abs(values[rows]), axis=1), finished])
        kept = np.sort(by_size[np.linspace(0, len(rows) - 1, min(len(rows), MOST_REFERENCES)).round().astype(int)])
        why_none = (
            f"no other series has fallen below {share:.0%} of its peak" if strict else "a series is no reference for itself"
        )
        return cls(whole.only(rows[kept].tolist()), finished[kept], why_none, len(rows))

    def allowed(self, view: View) -> Bool[Array, "S references"]:
        """A series may never use itself, and may use an unfinished reference only when no finished one is left."""
        if self.view.own:
            other = np.array(view.keys, object)[:, None] != np.array(self.view.keys, object)
        else:
            other = ~_copies(view.y, self.view.y)
        return other & (self.finished | ~(other & self.finished).any(axis=1, keepdims=True))

    def log_prior(self, node: Warp, view: View) -> Float[Array, "S references"]:
        """Equal for the references that are allowed, and -inf for the others.

        Under `by_inputs` it is a Gaussian kernel, -Σ (d / bandwidth)² / 2, on the differences d between the D covariates' ranks.
        The bandwidth shrinks as n^(-1 / (D + 4)) for n references, by Scott's rule (Multivariate Density Estimation, 1992).
        """
        prior = np.where(self.allowed(view), 0.0, -np.inf)
        if isinstance(node.choose, ByInputs):
            names = [label(column) for column in node.choose.columns]
            bandwidth = 0.15 * self.view.series ** (-1 / (len(names) + 4))
            for name in names:
                theirs, ours = (arrays.mean(side.inputs[name][:, : side.steps], 1)[:, 0] for side in (self.view, view))
                if np.isnan(theirs).all():
                    raise FailedFit(f"no reference has a value of `{name}`")
                distances = (_rank(ours, theirs)[:, None] - _rank(theirs, theirs)) / bandwidth
                # A missing covariate is at a typical distance: two random ranks differ by 1/6 in the mean square.
                prior -= np.where(np.isnan(distances), 1 / 6 / bandwidth**2, distances**2) / 2
        return prior


def _copies(series: Float[Array, "S T"], references: Float[Array, "references steps"]) -> Bool[Array, "S references"]:
    """Where the two end in the same values, as when a series and the library are cut from one file."""
    ours, theirs = ([row[np.isfinite(row)] for row in side] for side in (series, references))
    sharing_an_end: dict[bytes, list[int]] = {}
    for column, values in enumerate(theirs):
        sharing_an_end.setdefault(values[-FEWEST_VALUES:].tobytes(), []).append(column)
    copies = np.zeros((len(ours), len(theirs)), bool)
    for row, values in enumerate(ours):
        for column in sharing_an_end.get(values[-FEWEST_VALUES:].tobytes(), ()):
            length = min(len(values), len(theirs[column]))
            copies[row, column] = np.array_equal(values[-length:], theirs[column][-length:]) and np.ptp(values[-length:])
    return copies


def located(view: View, node: Warp) -> Bool[Array, "S T"]:
    """The rows that have all of a surface's coordinates."""
    rows = np.ones(view.y.shape, bool)
    for column in node.over:
        rows &= np.isfinite(view.inputs[column.name][:, : view.steps])
    return rows


def _rank(values: Float[Array, " S"], among: Float[Array, " references"]) -> Float[Array, " S"]:
    """The share of `among` that lies below each value, with ties counting half."""
    levels, counts = np.unique(among[np.isfinite(among)], return_counts=True)
    return np.where(np.isnan(values), np.nan, np.interp(values, levels, (np.cumsum(counts) - counts / 2) / counts.sum()))
