"""The one runner: an experiment in, a record out."""

import functools
import logging
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import jax
import joblib
from threadpoolctl import ThreadpoolController

from hqnn_jax.diagnostics import fingerprint
from hqnn_jax.errors import InputError, check_count, printable
from hqnn_jax.experiments.running import schedule
from hqnn_jax.experiments.running.batching import choose_width
from hqnn_jax.experiments.running.checks import check_condition
from hqnn_jax.experiments.running.setup import RunSetup
from hqnn_jax.experiments.running.warning_filters import steady_warning_filters
from hqnn_jax.experiments.running.worker import Finished, Job, Runner, Worker
from hqnn_jax.experiments.spec.experiment import Experiment, tuning_trials
from hqnn_jax.records.identity import Identity, Parts, describe_experiment
from hqnn_jax.records.record import DatasetRecord, FitKey, Record
from hqnn_jax.records.store import Store, open_store
from hqnn_jax.watching import task

_log = logging.getLogger("hqnn_jax")

# The options of JAX that change random draws or rounding, with their defaults.
_JAX_OPTIONS = {
    "jax_default_prng_impl": "threefry2x32",
    "jax_threefry_partitionable": True,
    "jax_default_matmul_precision": None,
}


def run(
    experiment: Experiment,
    path: str | os.PathLike[str] | None = None,
    *,
    n_jobs: int | None = None,
    cluster: Any = None,
    fits_per_batch: int | None = None,
) -> Record:
    """Train and score every fit. Whatever can be refused is refused before the first one starts.

    Args:
        experiment: What to run.
        path: A folder that keeps each fit as it finishes. The same call then resumes a broken run.
        n_jobs: Threads that train side by side; by default one per core. It changes no result.
        cluster: A Dask client, or a scheduler's address, to run the fits on.
        fits_per_batch: Fits vmapped together and spread over the local devices; by default one per CPU
            device, and on an accelerator as many as its memory holds. A resumed run keeps its first value.
    """
    if not isinstance(experiment, Experiment):
        raise InputError(f"run takes an Experiment, not {type(experiment).__name__}.")
    if cluster is not None and n_jobs is not None:
        _log.warning("n_jobs (--jobs) has no effect on a cluster, whose workers set their own threads.")
    n_jobs = joblib.cpu_count() if n_jobs in (None, -1) else n_jobs
    check_count("n_jobs", n_jobs)
    check_count("fits_per_batch", 1 if fits_per_batch is None else fits_per_batch)
    started, pools = time.perf_counter(), ThreadpoolController()
    # Fits fill the cores, so a BLAS with threads of its own would only make rounding depend on the machine.
    with pools.limit(limits=1), ExitStack() as stack:
        with task("checking"):
            setup, record = _prepare(experiment, fits_per_batch)
        store = None
        if path is not None:
            store = stack.enter_context(open_store(path, record, Identity(experiment, Parts.of(record))))
            record = store.record
            if fits_per_batch not in (None, kept := record.execution["fits_per_batch"]):
                _log.warning("A resumed run keeps fits_per_batch=%d, so that its rounding stays.", kept)
        setup.keep_splits(schedule.splits_per_batch(record))
        worker = Worker(setup, record.execution["fits_per_batch"], record.execution["precision"])
        runner = stack.enter_context(_runner(worker, n_jobs, cluster, pools))
        _announce_findings(record)
        record, n_trials_trained = _run_stage(experiment, record, runner, store, tuning=True)
        record, n_trained = _run_stage(experiment, record, runner, store, tuning=False)
        if n_trials_trained or n_trained or not record.seconds:
            record = replace(record, seconds=_seconds(record, time.perf_counter() - started))
        if store is not None:
            store.finish(record, experiment.analysis.read(record).to_dict())
    return record


def empty_record(
    settings: Mapping[str, Any],
    datasets: Mapping[str, DatasetRecord],
    trials: Mapping[str, Sequence[Mapping[str, Any]]],
    fits_per_batch: int = 1,
) -> Record:
    """The record before its first fit."""
    environment = fingerprint(settings["seed"])
    execution = {"precision": environment["precision"], "fits_per_batch": int(fits_per_batch)}
    options = {name: getattr(jax.config, name) for name in _JAX_OPTIONS}
    if changed := {name: value for name, value in options.items() if value != _JAX_OPTIONS[name]}:
        execution["jax_options"] = changed
    conditions, n_seeds = tuple(settings["conditions"]), settings["n_seeds"]
    record = Record(settings, datasets, conditions, n_seeds, trials, execution, environment)
    return replace(record, id=Parts.of(record).sha256())


def _prepare(experiment: Experiment, fits_per_batch: int | None) -> tuple[RunSetup, Record]:
    """Fix the splits, the trials and the size of a batch, and refuse what cannot run."""
    datasets, trials = schedule.split_datasets(experiment), tuning_trials(experiment)
    # Described before the checks call the user's objects, which may change them.
    settings, setup = describe_experiment(experiment), RunSetup(experiment, datasets)
    needs = [
        check_condition(setup, dataset, name, trials.get(name, ()))
        for dataset in datasets
        for name in experiment.conditions
    ]
    n_fits = max(len(data.splits) for data in datasets.values()) * experiment.n_seeds
    width = fits_per_batch or choose_width(n_fits, max(1, *needs))
    return setup, empty_record(settings, datasets, trials, width)


def _announce_findings(record: Record) -> None:
    """Say what could bias the result while there is still time to stop."""
    for name, data in record.datasets.items():
        for finding in data.findings:
            level = logging.INFO if finding.severity == "info" else logging.WARNING
            _log.log(level, "%s", printable(f"{name}: {finding.message} {finding.remedy}".rstrip()))


def _run_stage(
    experiment: Experiment, record: Record, runner: Runner, store: Store | None, *, tuning: bool
) -> tuple[Record, int]:
    """The record with its tuning fits or its outer fits added, and how many of them were trained now."""
    batches = list(schedule.batches(experiment, record, tuning=tuning))
    keys = [key for batch in batches for key in batch]
    if not keys:
        return record, 0
    tuned = _tuned_settings(record, keys)
    fits: Finished = {key: fit for key in keys if store and (fit := store.load(key, tuned[key]))}
    if n_saved := len(fits):
        _log.info("%d of %d %s are already saved.", n_saved, len(keys), "tuning fits" if tuning else "fits")
    # A half-saved batch runs whole, since regrouping its fits could change their rounding.
    jobs = [{key: tuned[key] for key in batch} for batch in batches if not all(key in fits for key in batch)]
    with task("tuning" if tuning else "training", total=len(keys) - n_saved) as counted:
        for finished in runner(jobs):
            for key in finished.keys() - fits.keys():
                if store is not None:
                    store.save(key, finished[key], tuned[key])
                fits[key] = finished[key]
                counted.advance()
    in_order = {key: fits[key] for key in keys}
    return replace(record, fits={**record.fits, **in_order}), len(keys) - n_saved


def _tuned_settings(record: Record, keys: Sequence[FitKey]) -> Job:
    chosen = functools.cache(record.chosen_settings)
    return {
        key: chosen(*key[:3]) if key.trial is None else record.trials[key.condition][key.trial]
        for key in keys
    }


def _seconds(record: Record, elapsed: float) -> dict[str, float]:
    fits = record.fits.items()
    return {
        "elapsed": elapsed,
        "training": sum(fit.seconds for key, fit in fits if key.trial is None),
        "tuning": sum(fit.seconds for key, fit in fits if key.trial is not None),
    }


def _runner(worker: Worker, n_jobs: int, cluster: Any, pools: ThreadpoolController) -> Any:
    if cluster is None:
        return _on_threads(worker, n_jobs, pools)
    from hqnn_jax.experiments.running.cluster import on_cluster

    return on_cluster(worker, cluster)


@contextmanager
def _on_threads(worker: Worker, n_jobs: int, pools: ThreadpoolController) -> Iterator[Runner]:
    """JAX and scikit-learn release the GIL, so threads fill the cores and share rows and compiled code."""
    # OpenMP's limit holds per thread.
    threads = ThreadPoolExecutor(n_jobs, initializer=lambda: pools.limit(limits=1, user_api="openmp"))

    def run_jobs(jobs: Sequence[Job]) -> Iterator[Finished]:
        for future in as_completed([threads.submit(worker.run, job) for job in jobs]):
            yield future.result()

    try:
        with steady_warning_filters():
            yield run_jobs
    finally:
        worker.stop()
        threads.shutdown(wait=False, cancel_futures=True)
