"""The `run` and `predict` commands."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter, validators

from epidsl.api import require_goals
from epidsl.cli import Status, WrongUsage, assignments, show
from epidsl.cli.options import Allow, Repeatable
from epidsl.common.device import Device
from epidsl.common.diagnostics import SpecError
from epidsl.common.process import allow_gpu
from epidsl.language.access import real
from epidsl.language.load import load
from epidsl.storage import outputs, run_folder

if TYPE_CHECKING:
    from epidsl.driver import Run


def run(
    spec: Path,
    /,
    *,
    out: Path | None = None,
    goal: Repeatable = None,
    set: Repeatable = None,
    seed: Annotated[int | None, Parameter(validator=validators.Number(gte=0, lt=2**63))] = None,
    jobs: Annotated[int | None, Parameter(validator=validators.Number(gte=1, lte=4096))] = None,
    cache: bool = True,
    cluster: str | None = None,
    device: Device = "cpu",
    allow: Allow = None,
) -> int:
    """Run a spec, and write its tables, report, manifest and fitted models.

    Parameters
    ----------
    spec
        The spec to run.
    out
        The run folder. By default, a new one under runs/.
    goal
        Run only this goal, and those that it needs.
    set
        Override a param, as name=value.
    seed
        Replace every goal's seed.
    jobs
        The number of threads. By default, one for each core.
    cache
        Reuse finished fits from earlier runs.
    cluster
        The address of a Dask scheduler to run the fits on.
    device
        Where networks are trained.
    """
    if device == "gpu":
        allow_gpu()
    overrides = assignments(set, "--set")
    checked = load(spec, overrides, allow or ())
    try:
        require_goals(checked.spec, goal or ())
    except SpecError as error:
        show(error.diagnostics)
        return Status.USAGE if goal else Status.FAULT
    if out:
        outputs.require_room_for(checked.spec, out, goal or ())
    from epidsl import driver
    from epidsl.report.terminal import live_progress

    with live_progress() as progress:
        finished = driver.execute(
            checked.spec, driver.Options(goal or (), seed, jobs, cache, cluster, device, overrides), checked.diagnostics, progress
        )
        progress.goal("writing the results")
        run_folder.write_run(finished, out := out or run_folder.new_folder(spec))
    return _summarize(finished, out)


def predict(run: Path, /, *, data: Repeatable = None, out: Path | None = None, allow: Allow = None) -> int:
    """Predict from new data with a run's saved models, without training.

    Parameters
    ----------
    run
        A folder that `epidsl run` wrote.
    data
        A new file for a data declaration, as name=FILE.
    out
        The folder for the predictions. By default, a new one under runs/.
    """
    files = {name: Path(file) for name, file in assignments(data, "--data").items()}
    if out and real(out).is_relative_to(real(run)):
        raise WrongUsage("--out must be outside the run, whose models it would replace")
    from epidsl import driver
    from epidsl.storage.saved_models import read_run

    trained = read_run(run, allow or ())
    if out:
        outputs.require_room_for(trained.spec, out, new_data=files.values())
    finished = driver.predict(trained, files)
    run_folder.write_run(finished, out := out or run_folder.new_folder(trained.spec.path))
    return _summarize(finished, out)


def _summarize(finished: Run, out: Path) -> int:
    from epidsl.report.terminal import print_summary

    show([entry for entry in finished.diagnostics if entry.severity == "warning"])
    print_summary(finished, out)
    return Status.DONE if finished.claims_hold else Status.NO
