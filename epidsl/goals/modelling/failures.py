"""The fits that failed, and what becomes of them. One model's failure does not stop the others."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from epidsl.common.diagnostics import Code, Diagnostic, DiagnosticLog, SpecError, counted, listing
from epidsl.language.ir.goals import NamedModel
from epidsl.lowering.forecast import ForecastData
from epidsl.lowering.rows import RowData
from epidsl.models.runaway import RUNAWAY


@dataclass(frozen=True)
class Attempt:
    """One model at one origin or split."""

    final: bool
    when: str
    """Says which fit it was in a message, as in " up to 2006"."""
    series: int
    """How many were to be predicted."""
    reasons: Mapping[int, str]
    """Why each failed series failed, by its position."""


class Failures:
    def __init__(self, data: ForecastData | RowData, log: DiagnosticLog, policy: str = "baseline") -> None:
        self.data, self.log, self.policy = data, log, policy
        self._attempts: dict[NamedModel, list[Attempt]] = {named: [] for named in data.all_models}

    def add(self, named: NamedModel, attempt: Attempt) -> None:
        if attempt.reasons and self.policy == "error" and self.data.study.listed(named):
            raise SpecError(self._error(named, attempt, "change the model or the test, or set `on_failure = baseline`"))
        if attempt.series:
            self._attempts[named].append(attempt)

    def nothing_fitted(self, named: NamedModel, final: bool) -> Attempt | None:
        """The first attempt, if every series failed in the final fit, or in every fit of the test."""
        attempts = [attempt for attempt in self._attempts[named] if attempt.final == final]
        if not attempts or any(len(attempt.reasons) < attempt.series for attempt in attempts):
            return None
        # A model that was tested, and that the newest values merely threw off, is not lost: `on_failure` deals with it.
        tested = any(len(attempt.reasons) < attempt.series for attempt in self._attempts[named] if not attempt.final)
        ran_away = all(reason == RUNAWAY for reason in attempts[0].reasons.values())
        return None if final and tested and ran_away else attempts[0]

    def stands_in(self, named: NamedModel, final: bool) -> bool:
        """Whether the baseline fills a model's holes. It never passes for a model that gave nothing at all."""
        skipped = self.policy == "skip" and self.data.study.listed(named)
        return not (skipped or self.nothing_fitted(named, final))

    def report(self) -> list[str]:
        """Records each failure, and returns a finding for each model that is lost. If all that are listed are, an error."""
        lost = {
            named: found
            for named in self._attempts
            if (found := self.nothing_fitted(named, False) or self.nothing_fitted(named, True))
        }
        if all(named in lost for named in self.data.goal.models):
            hint = "change the model or the test"
            raise SpecError(*(self._error(named, lost[named], hint) for named in self.data.goal.models))
        for named, attempts in self._attempts.items():
            self._warn(named, attempts)
        return [f"{named.name} {self._lost(named, attempt)}." for named, attempt in lost.items()]

    def _lost(self, named: NamedModel, attempt: Attempt) -> str:
        lacks = [what for what, final in (("test score", False), ("final fit", True)) if self.nothing_fitted(named, final)]
        return f"could not be fitted, and has no {' or '.join(lacks)}: {next(iter(attempt.reasons.values()))}"

    def _warn(self, named: NamedModel, attempts: list[Attempt]) -> None:
        failed = [(series, reason, attempt.final) for attempt in attempts for series, reason in attempt.reasons.items()]
        for (reason, stands_in), count in Counter((why, self.stands_in(named, final)) for _, why, final in failed).items():
            names = listing(dict.fromkeys(self.data.grid.name(series) for series, why, _ in failed if why == reason))
            which = f" ({names})" if names else ""
            outcome = "a baseline stands in for them" if stands_in else "they have no prediction"
            message = f"`{named.name}` failed in {counted(count, 'fit')}{which}, and {outcome}: {reason}"
            self.log.add(Code.FIT_WARNING, message, named.place or self.data.goal.place)

    def _error(self, named: NamedModel, attempt: Attempt, hint: str) -> Diagnostic:
        grid, (series, reason) = self.data.grid, next(iter(attempt.reasons.items()))
        which = f" to {grid.name(series)}" if len(grid.keys) > 1 else ""
        message = f"`{named.name}` could not be fitted{which}{attempt.when}: {reason}"
        return Diagnostic(Code.FAILED_FIT, message, named.model.place or named.place, hint)
