"""Makes one forecast from several: side by side as a panel, added as a hybrid, or averaged as an ensemble."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from epidsl.common.arrays import Array, namespace
from epidsl.forecasts.base import LEVELS, Forecast, Tabulated, median_over_seeds
from epidsl.forecasts.blend import Blend, Member
from epidsl.forecasts.forms import Parametric, Paths, Point, Quantiles

if TYPE_CHECKING:
    from jaxtyping import Float


def weighted_sum(parts: Sequence[Array], weights: Sequence[Array | float]) -> Array:
    """Repeat by repeat along the first axis, and centred so that its median is the weighted sum of the parts' medians."""

    def total_of(terms: Sequence[Array]) -> Array:
        first, *rest = (weight * term for weight, term in zip(weights, terms, strict=True))
        return sum(rest, first)

    total = total_of(parts)
    if sum(len(part) > 1 for part in parts) < 2:
        return total
    return total - median_over_seeds(total) + total_of([median_over_seeds(part) for part in parts])


def weighted_mean(parts: Sequence[Array], weights: Sequence[Array]) -> Array:
    """As `weighted_sum`, but where a part is missing, the others share its weight."""
    xp = namespace(*parts)
    present = [xp.isfinite(part).all(axis=0) for part in parts]
    weights = [weight * there for weight, there in zip(weights, present, strict=True)]
    total = sum(weights)
    parts = [xp.where(there, part, 0) for part, there in zip(parts, present, strict=True)]
    return xp.where(total > 0, weighted_sum(parts, [weight / xp.where(total > 0, total, 1) for weight in weights]), np.nan)


def stacked(parts: Sequence[tuple[Array | list[int], Forecast]], series: int, horizon: int) -> Forecast:
    """A panel's forecast, from those of groups of its series, each with their positions. The other series get NaN."""
    if not parts:
        return Point.missing(series, horizon)
    blends = [(rows, part) for rows, part in parts if isinstance(part, Blend)]
    if len(blends) == len(parts) and len({tuple(member.recalibrated for member in part.members) for _, part in blends}) == 1:
        return _stacked_blends(blends, series, horizon)
    families = [(rows, part) for rows, part in parts if isinstance(part, Parametric)]
    if len(families) == len(parts) and len({(part.family, *part.parameters) for _, part in families}) == 1:
        parameters = {name: np.full((series, horizon), np.nan) for name in families[0][1].parameters}
        for rows, part in families:
            for name, values in part.parameters.items():
                parameters[name][rows] = values
        return Parametric(families[0][1].family, **parameters)
    tables = [part.tabulated() for _, part in parts]
    form = _common_form(tables)
    pieces = [_in_form(table, form) for table in tables]
    whole = np.full((max(map(len, pieces)), series, horizon, form.values.shape[-1]), np.nan)
    for (rows, _), piece in zip(parts, pieces, strict=True):
        whole[:, rows] = piece
    return form.holding(whole)


def _stacked_blends(parts: Sequence[tuple[Array | list[int], Blend]], series: int, horizon: int) -> Blend:
    members = []
    for position, first in enumerate(parts[0][1].members):
        weight = np.zeros(series)
        for rows, part in parts:
            weight[rows] = part.members[position].weight
        forecast = stacked([(rows, part.members[position].forecast) for rows, part in parts], series, horizon)
        members.append(Member(forecast, weight, first.recalibrated))
    return Blend(stacked([(rows, part.combined) for rows, part in parts], series, horizon), members)


def corrected(base: Forecast, correction: Forecast) -> Forecast:
    """A forecast plus the forecast of its errors. If the latter has a spread, that already describes the base's errors."""
    if isinstance(correction, Point):
        spread, centre = base.tabulated(), correction.values
    else:
        spread, centre = correction.tabulated(), _centres(base)
    return spread.holding(weighted_sum([spread.values, centre], (1, 1)))


def averaged(members: Sequence[Forecast], weights: Sequence[Float[Array, "S 1 1"]]) -> Forecast:
    """Every member sets the centre, and those with a spread set the spread, quantile by quantile (Vincent's average)."""
    centre = weighted_mean([_centres(member) for member in members], weights)
    wide = [
        (member.tabulated(), weight) for member, weight in zip(members, weights, strict=True) if not isinstance(member, Point)
    ]
    if not wide:
        return Point.of_repeats(centre[..., 0])
    tables = [table.reduced() if isinstance(table, Paths) else table for table, _ in wide]
    form = _common_form(tables)
    distances = [_ranked_like(_in_form(table, form), form) - _centres(table) for table in tables]
    spread = np.nan_to_num(weighted_mean(distances, [weight for _, weight in wide]))
    return form.holding(weighted_sum([centre, spread], (1, 1)))


def _centres(forecast: Forecast) -> Float[Array, "R S H 1"]:
    return forecast.median_of_each_repeat()[..., None]


def _common_form(tables: Sequence[Tabulated]) -> Tabulated:
    """A forecast whose form can hold them all: quantiles if any are, else the paths with most draws, else a point."""
    if quantiles := [table for table in tables if isinstance(table, Quantiles)]:
        alike = all(np.array_equal(table.levels, quantiles[0].levels) for table in quantiles)
        return quantiles[0] if alike else Quantiles(quantiles[0].quantiles(LEVELS))
    return max(
        (table for table in tables if isinstance(table, Paths)), key=lambda paths: paths.values.shape[-1], default=tables[0]
    )


def _in_form(table: Tabulated, form: Tabulated) -> Array:
    """Its values as `form` lays them out, or so that they broadcast to that."""
    if isinstance(table, Point):
        return table.values
    if isinstance(form, Quantiles):
        return table.at_levels(form.levels) if isinstance(table, Quantiles) else table.quantiles(form.levels)[None]
    return table.values[..., np.arange(form.values.shape[-1]) % table.values.shape[-1]]


def _ranked_like(values: Array, form: Tabulated) -> Array:
    """Draws put in the rank order of `form`'s (the Schaake shuffle). An average of unrelated draws would be too narrow."""
    if not isinstance(form, Paths):
        return values
    return np.take_along_axis(np.sort(values, axis=-1), form.values.argsort(axis=-1).argsort(axis=-1), axis=-1)
