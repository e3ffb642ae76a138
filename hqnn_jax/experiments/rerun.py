"""From a record back to its result, and to its experiment."""

import functools
import itertools
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np

from hqnn_jax.data import Dataset, as_dataset, load_dataset
from hqnn_jax.data.builtin import BUILT_IN
from hqnn_jax.data.suite import suite_name
from hqnn_jax.errors import InputError, check_choice, printable
from hqnn_jax.experiments.analysis.result import Result
from hqnn_jax.experiments.catalog import loadable_classes, rebuilt
from hqnn_jax.experiments.running.own_code import (
    begins_alike,
    behaviour_of,
    choose_samples,
    digests_in,
    runs_own_code,
)
from hqnn_jax.experiments.running.runner import growing_run, run
from hqnn_jax.experiments.spec.experiment import Experiment, MatchedControl, tuning_trials
from hqnn_jax.experiments.spec.tuning import MODEL
from hqnn_jax.models import count_parameters
from hqnn_jax.records.identity import SETTINGS, describe_experiment
from hqnn_jax.records.loading import load_record
from hqnn_jax.records.privacy import file_name, remembered_file
from hqnn_jax.records.record import DatasetRecord, Record
from hqnn_jax.settings.versions import changed_packages

_log = logging.getLogger("hqnn_jax")


def read_result(record: Record, *, metric: str | None = None, custom: Iterable[Any] = ()) -> Result:
    """The tables and verdicts of a record, computed afresh from its stored predictions.

    `metric` reads it by another score; its fits keep the epochs and thresholds that their own score chose.
    Pass an analysis class of your own again in `custom`, as nothing that a record names is imported.
    """
    analysis = rebuilt("analysis", record.settings["analysis"], loadable_classes(custom))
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
            The others are looked for where they were, in the working folder and beside the record.
        custom: Your own classes and functions that the experiment used. They must be unchanged.
        record_path: A new folder for the repeated run's record.
        n_jobs: Threads; by default one per core.
        cluster: A Dask client or a scheduler's address.
    """
    near = [Path()]
    if not isinstance(record, Record):
        folder, record = Path(record).expanduser().resolve(), load_record(record)
        folder = folder.parent if folder.is_file() else folder
        if record_path is not None and Path(record_path).expanduser().resolve() == folder:
            raise InputError("A rerun into the record's own folder would train nothing; choose another.")
        near += [folder.parent, folder]
    given, settings, known = datasets or {}, record.settings, loadable_classes(custom)
    for name in given:
        check_choice("dataset", name, record.datasets)
    where = {"n_jobs": n_jobs, "cluster": cluster, "fits_per_batch": record.execution["fits_per_batch"]}
    with jax.enable_x64(record.execution["precision"] == "float64"):
        experiment = Experiment(
            {name: _same_data(name, data, given.get(name), near) for name, data in record.datasets.items()},
            {name: rebuilt(name, condition, known) for name, condition in settings["conditions"].items()},
            **{name: rebuilt(name, settings[name], known) for name in SETTINGS},
        )
        _check_controls(record, experiment)
        if changed := changed_packages(record.environment):
            _log.warning("%s", printable(_describe_changes(changed)))
        else:
            _check_own_code(record, experiment, where)
        repeated = run(experiment, record_path, **where)
    return experiment.analysis.read(repeated)


def differing_fits(first: Record, second: Record) -> int:
    """How many fits of `first` have other test logits or another threshold in `second`."""

    def outputs(record: Record, key: Any) -> np.ndarray:
        fit = record.fits.get(key)
        return np.empty(0) if fit is None else np.append(fit.test_logits, fit.threshold)

    return sum(
        not np.array_equal(outputs(first, key), outputs(second, key), equal_nan=True) for key in first.fits
    )


def _describe_changes(changed: Mapping[str, tuple[Any, Any]]) -> str:
    versions = "; ".join(f"{name} was {then} and is now {now}" for name, (then, now) in changed.items())
    return (
        f"{versions}. Another version can round differently, and early stopping can then keep another epoch, "
        "so scores may differ."
    )


def _check_controls(record: Record, experiment: Experiment) -> None:
    """A matched control is not stored, but built from its hybrid by today's count of parameters."""
    sizes = {(*key[:2], fit.n_features, fit.n_parameters) for key, fit in record.fits.items()}
    for dataset, name, n_features, then in sizes:
        condition = experiment.conditions[name]
        has_own_models = any(MODEL in trial for trial in record.trials.get(name, ()))
        if isinstance(condition.learner, MatchedControl) and n_features and then and not has_own_models:
            module = condition.module_for(experiment.datasets[dataset], n_features)
            if (now := count_parameters(module, n_features=n_features).total) != then:
                own = "the hybrid has other code, or since " if runs_own_code(record, name) else ""
                raise InputError(
                    f"{name!r} has {then:,} parameters in this record, and a control of equal size now has "
                    f"{now:,}, since {own}only weights that can change an output count; make a new run."
                )


def _check_own_code(record: Record, experiment: Experiment, where: Mapping[str, Any]) -> None:
    """Refuse code that traces to something else, or with which a recorded fit begins otherwise."""
    own = [name for name in record.conditions if runs_own_code(record, name)]
    if not own:
        return
    now = replace(record, trials=tuning_trials(experiment))
    described = describe_experiment(experiment, behaviour_of)

    def digests(settings: Mapping[str, Any], name: str) -> list[str]:
        return digests_in(
            [settings["conditions"][name], settings["tuning"] if name in record.trials else None]
        )

    changed = [name for name in own if digests(record.settings, name) not in ([], digests(described, name))]
    if not changed:
        samples = []
        for dataset, name in itertools.product(record.datasets, own):
            tuned = now.tuned_settings(key for key in record.fits if key[:2] == (dataset, name))
            samples += choose_samples(now, name, ((key, tuned[key], record.fits[key]) for key in tuned))
        with growing_run(**where) as rounds:
            again = rounds.train_again(experiment, samples)
        changed = [key.condition for key, _, fit in samples if not begins_alike(fit, again[key])]
    if changed:
        raise InputError(
            f"This is not the recorded experiment: the code of {changed[0]!r} does something else. Pass your "
            "own classes and functions as they were, in custom=[...], and those that share a name in the "
            "order of their first use; or make a new run."
        )


def _same_data(name: str, stored: DatasetRecord, given: Any, near: Sequence[Path]) -> Dataset:
    """The recorded table with the recorded splits, whichever this release would choose."""
    if given is None and stored.source is None:
        raise InputError(
            f"Dataset {name!r} came from arrays, which a record does not keep; pass it again from Python, "
            f"as rerun_benchmark(folder, {{{name!r}: (X, y)}})."
        )
    first: Dataset | InputError | None = None
    for read in _readings(name, stored, given, near):
        try:
            dataset = read()
        except InputError as error:
            first = first or error
            continue
        if dataset.content_sha256 == stored.content_sha256:
            return replace(dataset, recorded_splits=(stored.splits, stored.inner_splits))
        first = first if isinstance(first, Dataset) else dataset
    if not isinstance(first, Dataset):
        raise InputError(
            f"Dataset {name!r} cannot be read as it was recorded (SHA-256 {stored.sha256[:12]}…); "
            f"if its file is elsewhere, name it with --data. {first}"
        )
    if first.sha256 == stored.sha256 and "test_file" not in (stored.source or ()):
        raise InputError(
            f"The file of {name!r} is unchanged, but this release reads other values from it than the record "
            "had, as with merged cells or spellings such as AA and Aa; make a new run of it."
        )
    field = "sha256" if first.sha256 != stored.sha256 else "content_sha256"
    raise InputError(
        f"Dataset {name!r} has changed: its SHA-256 hash is {getattr(first, field)[:12]}… and the "
        f"record has {getattr(stored, field)[:12]}…; restore the data, or make a new run of it."
    )


def _readings(
    name: str, stored: DatasetRecord, given: Any, near: Sequence[Path]
) -> Iterator[Callable[[], Dataset]]:
    """The ways to read the data, the likeliest first. Its hash tells which one is right."""
    source = stored.source
    if source is None or not isinstance(given, str | os.PathLike | None):
        read = functools.partial(as_dataset, given, name=name, task=stored.task)
        yield read
        # As format 1 read arrays, before any column or value had a role of its own.
        yield functools.partial(read, as_is=True, guess_missing=False)
        return
    main = "local_copy" if "local_copy" in source else "source"
    for path in _places(stored, main, near) if given is None else [given]:
        if "test_file" not in source:
            yield functools.partial(load_dataset, **{**source, main: path})
            continue
        for test_file in _places(stored, "test_file", [Path(path).expanduser().parent, *near]):
            yield functools.partial(load_dataset, **{**source, main: path, "test_file": test_file})


def _places(stored: DatasetRecord, role: str, near: Sequence[Path]) -> list[Any]:
    """Where a file may be of which the record has the name. Built-in data and format 1 need no search."""
    recorded = (stored.source or {})[role]
    if recorded in BUILT_IN or suite_name(recorded):
        return [recorded]
    places = [remembered_file(stored, role), Path(recorded), *(each / file_name(recorded) for each in near)]
    return list(dict.fromkeys(path.resolve() for path in places if path and path.is_file())) or [recorded]
