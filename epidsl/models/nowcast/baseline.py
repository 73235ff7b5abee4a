"""`as_reported`: the baseline that expects no more reports."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from epidsl.models.nowcast.outlook import Outlook

if TYPE_CHECKING:
    from jaxtyping import Float

    from epidsl.common.arrays import Array
    from epidsl.language.ir.nowcast import AsReported


class AsReportedModel:
    def __init__(self, node: AsReported, totals: Float[Array, "S T D"], week: int) -> None:
        self._series = len(totals)

    def outlook(self, origin: int, reported: Float[Array, "S H"], window: int) -> Outlook:
        nothing = np.zeros_like(reported)
        return Outlook(reported, nothing, nothing, only_rises=np.ones(self._series, bool), whole=np.zeros(self._series, bool))

    def parameters(self, origin: int) -> dict[str, Float[Array, " S"]]:
        return {}
