"""Writes one fitted model out of a run folder, for use without epidsl."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from epidsl.common.diagnostics import Code, fault, listing, suggest
from epidsl.common.versions import versions
from epidsl.goals.modelling.categories import fitted_levels
from epidsl.language.access import Access, Paths, real
from epidsl.language.ir.goals import ForecastGoal, ModelGoal
from epidsl.language.ir.printing import to_text
from epidsl.models.build import build_model
from epidsl.models.tree import lower_model
from epidsl.storage.export.parts import Exported, NoProgram
from epidsl.storage.export.weights import named_weights
from epidsl.storage.manifest import MANIFEST, goal_folder, manifest_digest
from epidsl.storage.outputs import FolderKind, file_digest, require_replaceable, staged, system_errors
from epidsl.storage.saved_models import read_run
from epidsl.views.categories import codes_of

EXPORT = FolderKind("export", "model.json", "epidsl export")
FORMAT_VERSION = 1
PROGRAM = "predict.jax"


def export(run: Path, goal: str | None, model: str | None, out: Path, allow: Paths = ()) -> dict[str, Any]:
    """Returns what `model.json` holds. By default it takes the only goal with models, and that goal's best listed model."""
    require_replaceable(out, EXPORT)
    trained = read_run(run, allow)
    if goal is None and len(trained.saved) > 1:
        raise fault(Code.UNKNOWN_NAME, f"{run} has the models of several goals: {listing(trained.saved)}", None, "add `--goal`")
    goal = _named(goal or next(iter(trained.saved)), trained.saved, f"{run} has no fitted models of a goal")
    node = trained.spec.goals[goal]
    assert isinstance(node, ModelGoal)
    listed = [named.name for named in node.models]
    best = next((name for name in [*trained.rankings[goal], *listed] if name in listed), "")
    model = _named(model or best, trained.saved[goal], f"the goal `{goal}` has no fitted model")
    fit, written = trained.saved[goal][model], next(named.model for named in node.all_models() if named.name == model)
    if fit["state"] is None:
        raise fault(Code.FAILED_FIT, f"`{model}` has no final fit", None, "the run's report says why it failed")
    exported = Exported(trained.spec, node, build_model(lower_model(written, node.task)), fit["state"], fit)
    manifest = json.loads((run / MANIFEST).read_bytes())
    about = {
        "format": EXPORT.format,
        "format_version": FORMAT_VERSION,
        "goal": goal,
        "name": model,
        "task": node.task,
        "model": to_text(written, defaults=True),
        "targets": [target.column.name for target in node.target],
        "inputs": exported.inputs,
        "categories": {
            name: dict(zip(texts, codes_of(texts).tolist(), strict=True)) for name, texts in fitted_levels(fit["state"])
        },
        "dtype": "float64",
        "series": exported.series,
        "trained_on": _training(exported, manifest, _planned_fit(run, goal, model, allow)),
        "versions": versions(),
    }
    files = {"parameters.csv": _final_parameters(run, goal_folder(manifest, goal), model, allow)}
    try:
        about["program"], files[PROGRAM] = _program(exported)
    except NoProgram as reason:
        about |= {"program": None, "no_program": str(reason)}
    with system_errors(out), staged(out, EXPORT) as folder:
        for name, content in files.items():
            (folder / name).write_bytes(content)
        np.savez(folder / "weights.npz", allow_pickle=False, **named_weights(exported))
        digests = {path.name: file_digest(path) for path in sorted(folder.iterdir())}
        about |= {"outputs": list(digests), "sha256": digests}
        about["checksum"] = manifest_digest(about)
        (folder / EXPORT.record).write_text(json.dumps(about, indent=1, ensure_ascii=False) + "\n", "utf-8")
    return about


def _named(name: str, choices: Collection[str], lacking: str) -> str:
    if name not in choices:
        raise fault(Code.UNKNOWN_NAME, f"{lacking} `{name}`", None, suggest(name, choices))
    return name


def _program(exported: Exported) -> tuple[dict[str, Any], bytes]:
    """What `model.json` says of the program, and the program."""
    from epidsl.storage.export import forecasting, regressing, tracing

    with tracing.in_double_precision():
        build = forecasting.program if isinstance(exported.goal, ForecastGoal) else regressing.program
        about, program = build(exported)
        return {"file": PROGRAM, **about}, bytes(program.serialize())


def _training(exported: Exported, manifest: dict[str, Any], final: dict[str, Any]) -> dict[str, Any]:
    table = exported.goal.table
    outline = manifest.get("tables", {}).get(table.source.name, {})
    return {
        "table": table.source.name or to_text(table),
        "rows": outline.get("rows"),
        "first": final.get("first"),
        "last": final.get("last"),
        "data": manifest.get("data"),
        "spec": Path(manifest["spec"]["path"]).name,
        "git": manifest.get("git"),
        "run": manifest.get("written"),
        "versions": manifest.get("versions"),
    }


def _planned_fit(run: Path, goal: str, model: str, allow: Paths) -> dict[str, Any]:
    """The plan's row for the final fit. The oldest runs have no plan."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        fits = json.loads(_text(run, "plan.json", allow))["goals"][goal]["fits"]
        return next((fit for fit in fits if (fit["model"], fit["role"]) == (model, "final")), {})
    return {}


def _text(run: Path, name: str, allow: Paths) -> str:
    Access.around(real(run), allow).require(run / name, str(run / name))
    return (run / name).read_bytes().decode("utf-8-sig", "replace")


def _final_parameters(run: Path, goal: str, model: str, allow: Paths) -> bytes:
    """The model's rows of the run's `parameters` that are of its final fit, as they were written."""
    name = f"{goal}/parameters.csv"
    try:
        rows = csv.DictReader(io.StringIO(_text(run, name, allow), newline=""))
        own = [row for row in rows if row["model"] == model and not row["origin"].startswith("split")]
    except (OSError, csv.Error, KeyError, AttributeError):
        raise fault(Code.BAD_RUN_FOLDER, f"{run / name} is missing or damaged", None, "run the spec again") from None
    # The final fit of a plain table has no origin. Any other's is the latest, as a date or a number.
    final = max((row["origin"] for row in own), key=lambda origin: (not origin, len(origin), origin), default="")
    text = io.StringIO()
    writer = csv.DictWriter(text, rows.fieldnames or (), extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    writer.writerows(row for row in own if row["origin"] == final)
    return text.getvalue().encode()
