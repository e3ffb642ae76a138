"""`hqnn-jax run`, `rerun` and `report`: experiments from a file, and from a record."""

import re
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from hqnn_jax.cli.options import Json, OwnCircuits, RecipeOptions, RunOptions, Sentences, option
from hqnn_jax.cli.output import print_result, say
from hqnn_jax.cli.own_circuits import load_circuits
from hqnn_jax.cli.running import leave_report, run_and_print, training
from hqnn_jax.errors import InputError

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A folder that a run wrote with --out.")]


def run(
    file: Annotated[Path, typer.Argument(metavar="EXPERIMENT.toml", help="The experiment.")],
    *,
    circuits: OwnCircuits = None,
    recipe: RecipeOptions,
    running: RunOptions,
) -> None:
    """Run an experiment written as TOML. A training flag replaces the file's value in every condition."""
    from hqnn_jax import experiments

    experiment = experiments.load_experiment(file, circuits=load_circuits(circuits), **recipe.keywords())

    def run_and_read(record_path: Path | None, **where: Any) -> experiments.Result:
        return experiment.analysis.read(experiments.run(experiment, record_path, **where))

    run_and_print(run_and_read, running)


def rerun(
    folder: Folder,
    *,
    data: Annotated[
        list[str] | None, option("Where a dataset's file is now; one per dataset, in order.", metavar="FILE")
    ] = None,
    circuits: OwnCircuits = None,
    running: RunOptions,
) -> None:
    """Check a record: train every fit again, and say whether the predictions are identical."""
    from hqnn_jax.experiments import load_record, rerun_benchmark
    from hqnn_jax.experiments.rerun import differing_fits

    record = load_record(folder)
    if data and len(data) != len(record.datasets):
        raise InputError(f"The record has the datasets {list(record.datasets)}; give --data once for each.")
    custom = list(load_circuits(circuits).values())
    with training(running.out):
        result = rerun_benchmark(
            folder, dict(zip(record.datasets, data or (), strict=False)), custom=custom, **running.keywords()
        )
    differing = differing_fits(record, result.record)
    print_result(result, running, identical=not differing)
    outcome = f"{differing} differ from" if differing else "all are identical to"
    sentence = f"Of {len(record.fits)} fits, {outcome} the record."
    if differing and record.changed_packages:
        sentence += (
            f" To repeat it to the last bit, install its version of {', '.join(record.changed_packages)}."
        )
    say(sentence, file=sys.stderr if running.json else None)
    leave_report(result, running.out)


def report(
    folder: Folder,
    *,
    metric: Annotated[
        str | None, option("Read it by this score, into a folder of its own under DIR.", metavar="NAME")
    ] = None,
    json: Json = False,
    sentences: Sentences = False,
) -> None:
    """Compute the verdict, report.html, paper.tex and the tables again, from the record alone."""
    from hqnn_jax.experiments import load_record, read_result

    result = read_result(load_record(folder), metric=metric)
    print_result(result, RunOptions(json=json, sentences=sentences))
    # The run's own report stays, since it has the score that was chosen before the results were seen.
    part = "" if metric is None else "by-" + re.sub(r"[^\w.]+", "-", metric)
    leave_report(result, folder.parent if folder.is_file() else folder, part)
