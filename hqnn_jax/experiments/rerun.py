"""From a record back to its result, and to its experiment."""

import logging
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from hqnn_jax.data import Dataset, as_dataset, load_dataset
from hqnn_jax.errors import InputError, check_choice
from hqnn_jax.experiments.analysis.result import Result
from hqnn_jax.experiments.catalog import loadable_classes
from hqnn_jax.experiments.running.runner import run
from hqnn_jax.experiments.spec.boosters import boosters_in
from hqnn_jax.experiments.spec.experiment import Experiment
from hqnn_jax.records.identity import SETTINGS, Identity, Parts, describe_experiment, refuse_or_warn
from hqnn_jax.records.loading import changed_packages, describe_changes, load_record
from hqnn_jax.records.record import DatasetRecord, Record
from hqnn_jax.settings import rebuild

_log = logging.getLogger("hqnn_jax")


def read_result(record: Record, *, metric: str | None = None, custom: Iterable[Any] = ()) -> Result:
    """The tables and verdicts of a record, computed afresh from its stored predictions.

    `metric` reads it by another score; its fits keep the epochs and thresholds that their own score chose.
    Pass an analysis class of your own again in `custom`, as nothing that a record names is imported.
    """
    analysis = _rebuilt("analysis", record.settings["analysis"], loadable_classes(custom))
    result: Result = (analysis if metric is None else analysis.by_metric(metric)).read(record)
    return result


def rerun_benchmark(
    record: Record | str | os.PathLike[str],
    datasets: Mapping[str, Any] | None = None,
    *,
    custom: Iterable[Any] = (),
    record_path: str | os.PathLike[str] | None = None,
    n_jobs: int | None = None,
    cluster: Any = None,
) -> Result:
    """Check the data against its hash, then train every fit of a recorded experiment again.

    Args:
        record: A record of any kind of experiment, or its folder.
        datasets: {name: data} for those that came from arrays, or whose files have moved.
            The others are read from where they were.
        custom: Your own classes and functions that the experiment used. They must be unchanged.
        record_path: A new folder for the repeated run's record.
        n_jobs: Threads; by default one per core.
        cluster: A Dask client or a scheduler's address.
    """
    if not isinstance(record, Record):
        folder, record = Path(record).expanduser(), load_record(record)
        if record_path is not None and Path(record_path).expanduser().resolve() == folder.resolve():
            raise InputError("A rerun into the record's own folder would train nothing; choose another.")
    given = datasets or {}
    for name in given:
        check_choice("dataset", name, record.datasets)
    known = loadable_classes(custom)
    experiment = Experiment(
        {name: _same_data(name, stored, given.get(name)) for name, stored in record.datasets.items()},
        {name: _rebuilt(name, condition, known) for name, condition in record.settings["conditions"].items()},
        **{name: _rebuilt(name, record.settings[name], known) for name in SETTINGS},
    )
    recorded = Parts.of(record)
    identity = Identity(experiment, recorded._replace(settings=describe_experiment(experiment)))
    was_migrated = any(condition.old_rules for condition in experiment.conditions.values())
    refuse_or_warn(
        identity.differences(recorded, recorded.sha256() if was_migrated else record.id),
        "This is not the recorded experiment: {}. Pass your own classes and functions as they were, "
        "in custom=[...], or make a new run.",
    )
    if changed := changed_packages(record.environment):
        _log.warning("%s", describe_changes(changed))
    width = record.execution["fits_per_batch"]
    with jax.enable_x64(record.execution["precision"] == "float64"):
        repeated = run(experiment, record_path, n_jobs=n_jobs, cluster=cluster, fits_per_batch=width)
    return experiment.analysis.read(repeated)


def differing_fits(first: Record, second: Record) -> int:
    """How many fits of `first` have other test logits or another threshold in `second`."""

    def outputs(record: Record, key: Any) -> np.ndarray:
        fit = record.fits.get(key)
        return np.empty(0) if fit is None else np.append(fit.test_logits, fit.threshold)

    return sum(
        not np.array_equal(outputs(first, key), outputs(second, key), equal_nan=True) for key in first.fits
    )


def _rebuilt(name: str, description: Any, known: Iterable[Any]) -> Any:
    try:
        return rebuild(description, [*boosters_in(description), *known])
    except InputError:
        raise
    except (TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"The recorded settings of {name!r} do not fit their class: {error}. If the class is your own, "
            "pass it in custom=[...]; otherwise record.json is damaged."
        ) from error


def _same_data(name: str, stored: DatasetRecord, given: Any) -> Dataset:
    if given is None and stored.source is None:
        raise InputError(
            f"Dataset {name!r} came from arrays, which a record does not keep; pass it again from Python, "
            f"as rerun_benchmark(folder, {{{name!r}: (X, y)}})."
        )
    if stored.source is not None and isinstance(given, str | os.PathLike | None):
        moved = (
            {} if given is None else {"local_copy" if stored.source.get("local_copy") else "source": given}
        )
        if given is not None and "test_file" in stored.source:
            test_file = Path(stored.source["test_file"])
            moved["test_file"] = test_file if test_file.exists() else Path(given).with_name(test_file.name)
        try:
            dataset = _read_again({**stored.source, **moved}, stored)
        except InputError as error:
            raise InputError(
                f"Dataset {name!r} cannot be read as it was recorded (SHA-256 {stored.sha256[:12]}…); "
                f"if its file has moved, name it with --data. {error}"
            ) from None
    else:
        dataset = as_dataset(given, name=name, task=stored.task)
    if dataset.content_sha256 != stored.content_sha256:
        field = "sha256" if dataset.sha256 != stored.sha256 else "content_sha256"
        raise InputError(
            f"Dataset {name!r} has changed: its SHA-256 hash is {getattr(dataset, field)[:12]}… and the "
            f"record has {getattr(stored, field)[:12]}…; restore the data, or make a new run of it."
        )
    return dataset


def _read_again(source: Mapping[str, Any], stored: DatasetRecord) -> Dataset:
    try:
        return load_dataset(**source)
    except InputError:
        # An earlier release may have guessed a target that this one takes only by name.
        if guessed := [finding.value for finding in stored.findings if finding.code == "TARGET_COLUMN"]:
            return load_dataset(**{"target": guessed[0], **source})
        raise
