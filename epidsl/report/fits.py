"""What each model's final fit found: its coefficients, orders and checks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from epidsl.diagnostics import listing
from epidsl.ir.kinds import Model, Table
from epidsl.ir.models import Grey
from epidsl.report.content import EMPTY, Facts, Listed, number
from epidsl.report.digest import Digest

_MOST_VALUES = 40
_BY_SERIES = {
    "form": ("form", "aicc"),
    "grade": ("a", "b", "beta1", "beta2", "C", "P", "grade", "level_ratios"),
    "reference": ("reference", "weight", "shift", "stretch", "height", "peaked"),
}
"""What to list for each series of a panel, by a parameter that only one family has."""
_GREY_CHECKS = "C = {C} and P = {P} grade the fit, not the forecast, as {grade}. Level-ratio check: {level_ratios}."


def _shown(value: Any) -> str:
    return value if isinstance(value, str) else str(value).lower() if isinstance(value, bool) else number(value)


def _summary(name: str, values: np.ndarray[Any, Any]) -> str:
    """One value as it is, and those of many series in a few words."""
    if name.endswith(("selected", "dropped")):
        return listing(dict.fromkeys(values), 30)
    if len(values) == 1:
        return _shown(values[0])
    if pd.api.types.infer_dtype(values) not in ("floating", "integer", "mixed-integer-float"):
        counts = Counter(map(_shown, values)).most_common()
        return counts[0][0] if len(counts) == 1 else listing((f"{value} in {count:,}" for value, count in counts), 4)
    if not len(finite := values.astype(float)[np.isfinite(values.astype(float))]):
        return EMPTY
    low, middle, high = map(number, np.percentile(finite, [0, 50, 100]))
    return middle if low == high else f"{middle} ({low} to {high})"


def _by_member(values: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """Names that share a prefix, as in `correction.epochs`, are gathered under it."""
    counts = Counter(name.partition(".")[0] for name in values if "." in name)
    parts: dict[str, dict[str, str]] = {}
    for name, value in values.items():
        member, _, rest = name.partition(".")
        member, rest = (member, rest) if rest and counts[member] > 1 else ("", name)
        parts.setdefault(member, {})[rest] = value
    return parts


def _sum(*terms: tuple[float, str]) -> str:
    written = " ".join(f"{'−' if factor < 0 else '+'} {number(abs(factor))} {symbol}".rstrip() for factor, symbol in terms)
    return written.removeprefix("+ ") if written[0] == "+" else f"−{written[2:]}"


def _grey_equation(values: Mapping[str, Any], verhulst: bool) -> str:
    if "beta1" in values:
        return f"X(k + 1) = {_sum((values['beta1'], 'X(k)'), (values['beta2'], ''))}"
    drivers = [
        (factor, f"U[{name[2:]}]" if name != "b" else "X²" * verhulst) for name, factor in values.items() if name[0] == "b"
    ]
    return f"dX/dt = {_sum((-values['a'], 'X'), *drivers)}"


def _grey_equations(model: Model, values: Mapping[str, Any], series: str) -> dict[str, str]:
    """Each grey model's parameters share a prefix, and come in the order in which the models are written."""
    prefixes, equations = [name.removesuffix("level_ratios") for name in values if name.endswith("level_ratios")], {}
    variants = [node.variant for node in model.walk(Grey, Table)]
    for place, prefix in enumerate(prefixes):
        own = {name.removeprefix(prefix): value for name, value in values.items() if name.startswith(prefix)}
        variant = own.get("variant", variants[min(place, len(variants) - 1)])
        coefficients = {name: v for name, v in own.items() if name in ("a", "b", "beta1", "beta2") or name.startswith("b.")}
        checks = _GREY_CHECKS.format(**{name: _shown(own[name]) for name in ("C", "P", "grade", "level_ratios")})
        where = f"{prefix.rstrip('.')}: " * bool(prefix) + f"For {series}. " * bool(series)
        equations[_grey_equation(coefficients, variant == "verhulst")] = f"{where}X is the running sum. {checks}"
    return equations


def facts(digest: Digest) -> Iterator[Facts | Listed]:
    parameters = digest.result.details["parameters"]
    values, members = parameters["value"].to_numpy(), tuple(f"{model}." for model in digest.models)
    called = np.array(digest.called(parameters), object)
    of_shown = pd.Index(called).isin(digest.shown)
    positions = sorted(parameters.groupby(["model", "name"]).indices.items(), key=lambda entry: entry[1][0])
    for entrant in (entrant for entrant in digest.goal.entrants() if entrant.name in digest.models):
        # A member that is also one of the goal's models has its own entry, and selection scores have a figure.
        own = {name: rows for (model, name), rows in positions if model == entrant.name and not name.startswith(members)}
        own = {name: rows for name, rows in own.items() if "score." not in name}
        if not own:
            continue
        by_series: dict[str, dict[str, Any]] = {series: {} for series in digest.shown}
        for name, rows in own.items():
            for row in rows[of_shown[rows]]:
                by_series[called[row]][name] = values[row]
        by_series = {series: found for series, found in by_series.items() if found}
        first = next(iter(by_series), "")
        equations = _grey_equations(entrant.model, by_series.get(first, {}), first)
        # Of a single series, the equation and its sentence have said these.
        said = _BY_SERIES["grade"] if equations and len(digest.shown) == 1 else ()
        summaries = {name: _summary(name, values[rows]) for name, rows in list(own.items())[:_MOST_VALUES] if name not in said}
        if len(own) > _MOST_VALUES:
            summaries["and"] = f"{len(own) - _MOST_VALUES:,} more in parameters.csv"
        yield Facts(entrant.name, digest.colors[entrant.name], _by_member(summaries), equations)
        columns = [name for family, listed in _BY_SERIES.items() if family in own for name in listed if name in own]
        if columns and len(by_series) > 1:
            cells = {name: [_shown(found.get(name, np.nan)) for found in by_series.values()] for name in columns}
            numeric = [name for name in columns if not isinstance(values[own[name][0]], str)]
            note = "`parameters.csv` has every series." * (len(digest.largest) > len(by_series))
            yield Listed(f"{entrant.name}, by series", {", ".join(digest.keys): list(by_series)} | cells, numeric, note)
