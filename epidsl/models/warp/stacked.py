"""Records of arrays that have a row for each series or each warp."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from epidsl.common.arrays import Array

_BATCH = 2**17
"""Values in one batch of warps: enough to pay for NumPy's calls, few enough to stay in the processor's cache."""


@dataclass(frozen=True)
class Stacked:
    """Its fields are arrays that share their first axis, so that it can be indexed as one."""

    def __getitem__(self, rows: Array | slice | list[int]) -> Self:
        return replace(self, **{field.name: getattr(self, field.name)[rows] for field in fields(self)})

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))


def batches(rows: int, values_per_row: int) -> list[slice]:
    size = max(1, _BATCH // values_per_row)
    return [slice(first, first + size) for first in range(0, rows, size)]
