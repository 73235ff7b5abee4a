"""The fits that failed, and what becomes of them. One model's failure does not stop the others."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from epidsl.common.diagnostics import Code, Diagnostic, DiagnosticLog, SpecError, counted, listing
from epidsl.language.ir.goals import NamedModel
from epidsl.lowering.forecast import ForecastData
from epidsl.lowering.rows import RowData


@dataclass(frozen=True)
class Attempt:
    """One model at one origin or split."""

    final: bool
    when: str
    """For a message, as in " up to 2006"."""
    series: int
    """How many were to be predicted."""
    reasons: Mapping[int, str]
    """For each series that failed."""


class Failures:
    def __init__(self, data: ForecastData | RowData, record: DiagnosticLog, policy: str = "baseline") -> None:
        self.data, self.record, self.policy = data, record, policy
        self._attempts: dict[NamedModel, list[Attempt]] = {entrant: [] for entrant in data.entrants}

    def add(self, entrant: NamedModel, attempt: Attempt) -> None:
        if attempt.reasons and self.policy == "error" and self.data.study.listed(entrant):
            raise SpecError(self._error(entrant, attempt, "change the model or the test, or set `on_failure = baseline`"))
        if attempt.series:
            self._attempts[entrant].append(attempt)

    def nothing_fitted(self, entrant: NamedModel, final: bool) -> Attempt | None:
        """The first attempt, if every series failed in the final fit, or in every fit of the test."""
        attempts = [attempt for attempt in self._attempts[entrant] if attempt.final == final]
        return attempts[0] if attempts and all(len(attempt.reasons) == attempt.series for attempt in attempts) else None

    def stands_in(self, entrant: NamedModel, final: bool) -> bool:
        """Whether the baseline fills a model's holes. It never passes for a model that gave nothing at all."""
        skipped = self.policy == "skip" and self.data.study.listed(entrant)
        return not (skipped or self.nothing_fitted(entrant, final))

    def report(self) -> list[str]:
        """Records each failure, and returns a finding for each model that is lost. If all that are listed are, an error."""
        lost = {e: found for e in self._attempts if (found := self.nothing_fitted(e, False) or self.nothing_fitted(e, True))}
        if all(entrant in lost for entrant in self.data.goal.models):
            hint = "change the model or the test"
            raise SpecError(*(self._error(entrant, lost[entrant], hint) for entrant in self.data.goal.models))
        for entrant, attempts in self._attempts.items():
            self._warn(entrant, attempts)
        return [f"{entrant.name} {self._lost(entrant, attempt)}." for entrant, attempt in lost.items()]

    def _lost(self, entrant: NamedModel, attempt: Attempt) -> str:
        lacks = [what for what, final in (("test score", False), ("final fit", True)) if self.nothing_fitted(entrant, final)]
        return f"could not be fitted, and has no {' or '.join(lacks)}: {next(iter(attempt.reasons.values()))}"

    def _warn(self, entrant: NamedModel, attempts: list[Attempt]) -> None:
        failed = [(series, reason, attempt.final) for attempt in attempts for series, reason in attempt.reasons.items()]
        for (reason, stands_in), count in Counter((why, self.stands_in(entrant, final)) for _, why, final in failed).items():
            names = listing(dict.fromkeys(self.data.grid.name(series) for series, why, _ in failed if why == reason))
            which = f" ({names})" if names else ""
            outcome = "a baseline stands in for them" if stands_in else "they have no prediction"
            message = f"`{entrant.name}` failed in {counted(count, 'fit')}{which}, and {outcome}: {reason}"
            self.record.add(Code.FIT_WARNING, message, entrant.place or self.data.goal.place)

    def _error(self, entrant: NamedModel, attempt: Attempt, hint: str) -> Diagnostic:
        grid, (series, reason) = self.data.grid, next(iter(attempt.reasons.items()))
        which = f" to {grid.name(series)}" if len(grid.keys) > 1 else ""
        message = f"`{entrant.name}` could not be fitted{which}{attempt.when}: {reason}"
        return Diagnostic(Code.FAILED_FIT, message, entrant.model.place or entrant.place, hint)
