"""The standard populations. Each maps the first age of a band to its weight, and its last band is open."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Standard:
    title: str
    weights: Mapping[int, float]


# In percent: Ahmad and others, "Age standardization of rates: a new WHO standard", 2001.
_WHO = "8.86 8.69 8.60 8.47 8.22 7.93 7.61 7.15 6.59 6.04 5.37 4.55 3.72 2.96 2.21 1.52 0.91 0.44 0.15 0.04 0.005"
# In 100,000: Eurostat, "Revision of the European Standard Population", 2013.
_EUROPEAN = "1000 4000 5500 5500 5500 6000 6000 6500 7000 7000 7000 7000 6500 6000 5500 5000 4000 2500 1500 800 200"

STANDARDS = {
    "who": Standard("the WHO world standard", dict(zip(range(0, 101, 5), map(float, _WHO.split()), strict=True))),
    "european": Standard(
        "the European standard of 2013", dict(zip((0, 1, *range(5, 96, 5)), map(float, _EUROPEAN.split()), strict=True))
    ),
}
