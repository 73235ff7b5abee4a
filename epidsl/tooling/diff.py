"""What changed in meaning between two specs. Layout, comments, order and defaults that are spelled out do not count."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from epidsl.language.ir.goals import ForecastGoal, ModelGoal
from epidsl.language.ir.kinds import Goal
from epidsl.language.ir.printing import name_text, to_text
from epidsl.language.ir.spec import Declaration, Spec, goals_needed
from epidsl.tooling.blocks import Block, Bullets, Heading, Listing, Paragraph, quoted
from epidsl.tooling.changes import Comparer, setting_text

# The settings that can flatter a result without any model getting better.
_WATCHED = {
    "rank": "the metric that ranks and tests the models changed",
    "test": "the test window moved",
    "validate_": "the validation rows moved",
    "seed": "the seed changed",
    "repeats": "the number of repeats changed",
    "horizon": "the horizon changed",
    "on_failure": "the handling of failed fits changed",
    "threshold": "the threshold changed",
    "exclude": "the excluded times changed",
    "over": "the times that are judged changed",
    "method": "the method changed",
    "standard": "the standard population changed",
    "alpha": "the significance level changed",
    "multiplicity": "the correction for many tests changed",
}


@dataclass(frozen=True)
class Change:
    kind: str
    name: str
    verb: str
    lines: tuple[str, ...]
    goals: tuple[str, ...]
    """Those whose meaning it changes."""
    studies: tuple[str, ...] = ()
    """For a change in a template, the studies that it shows in. `name` is then the template's own."""


@dataclass(frozen=True)
class Difference:
    changes: list[Change]
    alerts: list[str]
    """What a reviewer must not miss."""

    def blocks(self) -> list[Block]:
        blocks: list[Block] = [Heading(3, "Check these first"), Bullets(tuple(self.alerts))] if self.alerts else []
        for change in self.changes:
            where = f" in {quoted(change.studies)}" if change.studies else ""
            blocks.append(Heading(3, f"{change.kind} `{change.name}` {change.verb}{where}"))
            if change.lines:
                blocks.append(Listing("\n".join(change.lines), "diff"))
            if change.goals != (change.name,) and (change.goals or change.kind != "goal"):
                blocks.append(Paragraph(f"Affects {quoted(change.goals) or 'no goal'}."))
        return blocks or [Paragraph("No change in meaning.")]


def diff(old: Spec, new: Spec) -> Difference:
    pair = _Pair(old.in_use(), new.in_use())
    old_goals, new_goals = old.goals_to_run(), new.goals_to_run()
    altered: dict[str, set[str]] = {}
    for name, goal in new_goals.items():
        earlier = old_goals.get(pair.renamed.get(name, name))
        if not pair.same(earlier, goal) or not altered.keys().isdisjoint(goals_needed(goal)):
            altered[name] = new.needs([name]) | old.needs([name] if name in old_goals else [])

    def affected(entry: Declaration) -> tuple[str, ...]:
        names = set(new.goals_named(entry.name)) if entry.kind == "study" else {entry.name}
        return tuple(goal for goal, needs in altered.items() if not names.isdisjoint(needs))

    changes = _once_for_each_template(
        [(entry, Change(entry.kind, entry.name, verb, tuple(lines), affected(entry))) for entry, verb, lines in pair.changed()]
    )
    alerts = [f"Goal `{name}` no longer runs." for name in old_goals if name not in {*new_goals, *pair.renamed.values()}]
    for name in filter(old_goals.__contains__, altered):
        alerts += [f"In `{name}`, {alert}." for alert in _alerts(old_goals[name], new_goals[name], pair)]
    # Another metric can turn any verdict around, so that leads, whichever goal it is in.
    return Difference(changes, sorted(alerts, key=lambda alert: _WATCHED["rank"] not in alert))


def _once_for_each_template(changes: list[tuple[Declaration, Change]]) -> list[Change]:
    """Merges the changes that one edit of a template makes alike in several studies."""
    alike: dict[Change, list[tuple[str, Change]]] = {}
    for entry, change in changes:
        # The lines name the study's other declarations by their qualified names.
        qualified = re.compile(rf"`{re.escape(entry.study)}([^`]+)`")
        lines = tuple(qualified.sub(lambda name: name_text(name[1]), line) for line in change.lines)
        in_template = replace(change, name=entry.name.removeprefix(entry.study), lines=lines, goals=())
        alike.setdefault(in_template if entry.study else change, []).append((entry.study.removesuffix("."), change))
    merged = []
    for shared, members in alike.items():
        goals = tuple(dict.fromkeys(goal for _, change in members for goal in change.goals))
        merged.append(replace(shared, goals=goals, studies=tuple(study for study, _ in members if study)))
    return merged


class _Pair(Comparer):
    """The declarations of the old spec and of the new."""

    def __init__(self, before: dict[str, Declaration], after: dict[str, Declaration]) -> None:
        super().__init__()
        self._before, self._after = before, after
        gone: dict[object, list[str]] = {}
        for name, entry in before.items():
            if entry.node and name not in after:
                gone.setdefault(self.meaning(entry.node), []).append(name)
        self.renamed: dict[str, str] = {}
        """New names, each with its old one."""
        for name, entry in after.items():
            if name not in before and (same := gone.get(self.meaning(entry.node))):
                self.renamed[name] = same.pop(0)

    def changed(self) -> Iterator[tuple[Declaration, str, list[str]]]:
        # What comes or goes with a whole study, or with a whole repeat of a sweep, is not listed piece by piece.
        in_both = {""} | {entry.study for entry in self._before.values()} & {entry.study for entry in self._after.values()}
        old_names = set(self.renamed.values())
        for name, old in self._before.items():
            if name not in self._after and name not in old_names and old.study in in_both and self._matters(old):
                yield old, "is removed", [f"- {_definition(old)}"]
        for name, new in self._after.items():
            if name in self.renamed:
                yield new, f"is renamed from `{self.renamed[name]}`", []
            elif name in self._before:
                yield from [(new, "changed", lines)] if (lines := self._own_lines(self._before[name], new)) else []
            elif new.study in in_both and self._matters(new):
                yield new, "is new", [f"+ {_definition(new)}"]

    def _own_lines(self, old: Declaration, new: Declaration) -> list[str]:
        if old.node and new.node:
            return self.lines(old.node, new.node)
        if old.kind == new.kind == "study":
            return []  # What its arguments change shows in its params.
        changed = _definition(old) != _definition(new) and (self._matters(old) or self._matters(new))
        return [f"- {_definition(old)}", f"+ {_definition(new)}"] if changed else []

    def _matters(self, declaration: Declaration) -> bool:
        """A param means nothing by itself, so it counts only when something that uses it changes."""
        sides = (self._before, self._after)
        users = (name for side in sides for name, entry in side.items() if declaration.name in entry.uses)
        nodes = ([side[name].node if name in side else None for side in sides] for name in users)
        return declaration.kind != "param" or any(not self.same(old, new) for old, new in nodes)


def _definition(declaration: Declaration) -> str:
    return to_text(declaration.node) if declaration.node else declaration.value


def _alerts(old: Goal, new: Goal, comparer: Comparer) -> Iterator[str]:
    for field, alert in _WATCHED.items():
        if field in old.settings() and field in new.settings() and not comparer.same(getattr(old, field), getattr(new, field)):
            yield f"{alert} from {quoted([setting_text(old, field)])} to {quoted([setting_text(new, field)])}"
    if not (isinstance(old, ModelGoal) and isinstance(new, ModelGoal)):
        return
    if [target.column for target in old.target] != [target.column for target in new.target]:
        yield f"the target changed to {quoted(map(to_text, new.target))}"
    if not comparer.same(old.table, new.table):
        yield "the target's table changed, so the test may cover other rows"
    yield from _baseline_alerts(old, new, comparer)
    if claims := [to_text(claim) for claim in old.expect if claim not in new.expect]:
        yield f"`expect` no longer claims {quoted(claims)}"
    was_known = old.known if isinstance(old, ForecastGoal) else ()
    if isinstance(new, ForecastGoal) and (known := [to_text(column) for column in new.known if column not in was_known]):
        yield f"`known` now holds {quoted(known)}, so fits see more of the future"


def _baseline_alerts(old: ModelGoal, new: ModelGoal, comparer: Comparer) -> Iterator[str]:
    was, now = ({named.name: named.model for named in goal.baseline_models()} for goal in (old, new))
    for name, model in was.items():
        if name not in now:
            yield f"the baseline `{name}` is removed"
        elif not comparer.same(model, now[name]):
            yield f"the baseline `{name}` is now another model"
    if (yardstick := next(iter(now))) != next(iter(was)):
        yield f"skill is now measured against `{yardstick}`"
    kept = {part for named in new.all_models() for part in (named.name, comparer.meaning(named.model))}
    if dropped := [named.name for named in old.models if kept.isdisjoint([named.name, comparer.meaning(named.model)])]:
        yield f"the comparison no longer includes {quoted(dropped)}"
