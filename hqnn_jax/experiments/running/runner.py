"""The one runner: an experiment in, a record out."""

import logging
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager, nullcontext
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
from hqnn_jax.experiments.running.cost import announce
from hqnn_jax.experiments.running.estimator_fits import steady_warning_filters
from hqnn_jax.experiments.running.memo import Memo
from hqnn_jax.experiments.running.setup import RunSetup
from hqnn_jax.experiments.running.worker import Finished, Job, Runner, Worker
from hqnn_jax.experiments.spec.experiment import Experiment, tuning_trials
from hqnn_jax.records.folder import RecordFolder, open_folder
from hqnn_jax.records.growth import conflicts
from hqnn_jax.records.identity import Identity, Parts, describe_experiment, refuse_or_warn
from hqnn_jax.records.record import DatasetRecord, Record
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
        path: A folder that keeps each fit as it finishes. The same call then resumes a broken run, and
            one with more seeds, splits, conditions or datasets trains only the new fits.
        n_jobs: Threads that train side by side; by default one per core. It changes no result.
        cluster: A Dask client, or a scheduler's address, to run the fits on.
        fits_per_batch: Fits vmapped together and spread over the local devices; by default one per CPU
            device, and on an accelerator as many as its memory holds. A resumed run keeps its first value.
    """
    with growing_run(path, n_jobs=n_jobs, cluster=cluster, fits_per_batch=fits_per_batch) as rounds:
        return rounds.run(experiment, last=True)


class Rounds:
    """Runs experiments one after another, and trains no fit that an earlier one or the folder has."""

    def __init__(
        self, folder: RecordFolder | None, n_jobs: int, cluster: Any, fits_per_batch: int | None
    ) -> None:
        self._folder, self._n_jobs, self._cluster, self._width = folder, n_jobs, cluster, fits_per_batch
        self._last: tuple[Experiment, Record] | None = None
        self._splits = Memo()
        self._announced: set[tuple[str, str]] = set()
        self._started, self._n_trained = time.perf_counter(), 0

    def run(self, experiment: Experiment, *, last: bool = False) -> Record:
        """The record that a fresh run of this experiment would give.

        The `last` round is refused if it has new fits and yet lacks some of the folder's.
        """
        if not isinstance(experiment, Experiment):
            raise InputError(f"run takes an Experiment, not {type(experiment).__name__}.")
        pools = ThreadpoolController()
        # Fits fill the cores, so a BLAS with its own threads would only make rounding depend on the machine.
        with pools.limit(limits=1):
            with task("checking"):
                setup, record = _prepare(experiment, self._width, self._splits)
            record = self._begin(record, Identity(experiment, Parts.of(record)), last)
            setup.keep_splits(schedule.splits_per_batch(record))
            worker = Worker(setup, record.execution["fits_per_batch"], record.execution["precision"])
            with _runner(worker, self._n_jobs, self._cluster, pools) as runner:
                self._announce_findings(record)
                for tuning in (True, False):
                    record = self._run_stage(setup, record, runner, tuning=tuning)
        if self._n_trained or not record.seconds:
            record = replace(record, seconds=_seconds(record, time.perf_counter() - self._started))
        self._last = experiment, record
        return record

    def finish(self) -> None:
        """Make the last experiment the folder's record."""
        if self._folder and self._last:
            experiment, record = self._last
            self._folder.finish(record, experiment.analysis.read(record).to_dict())

    def _begin(self, record: Record, identity: Identity, last: bool) -> Record:
        if self._last:
            found = [each for each in conflicts(self._last[1], record, identity) if each.certain]
            refuse_or_warn(found, "This round does not continue the one before: {}.")
        if self._folder:
            record = self._folder.begin(record, identity, last=last)
        if self._width not in (None, kept := record.execution["fits_per_batch"]):
            _log.warning("A resumed run keeps fits_per_batch=%d, so that its rounding stays.", kept)
        self._width = kept
        return record

    def _announce_findings(self, record: Record) -> None:
        """Say what could bias the result while there is still time to stop."""
        for name, data in record.datasets.items():
            for finding in data.findings:
                if (name, finding.message) not in self._announced:
                    self._announced.add((name, finding.message))
                    level = logging.INFO if finding.severity == "info" else logging.WARNING
                    _log.log(level, "%s", printable(f"{name}: {finding.message} {finding.remedy}".rstrip()))

    def _run_stage(self, setup: RunSetup, record: Record, runner: Runner, *, tuning: bool) -> Record:
        """The record with its tuning fits or its outer fits added."""
        experiment, folder = setup.experiment, self._folder
        keys = [key for batch in schedule.batches(experiment, record, tuning=tuning) for key in batch]
        if not keys:
            return record
        tuned = record.tuned_settings(keys)
        fits = self._earlier_fits(tuned)
        n_saved, kind = len(fits), "tuning fits" if tuning else "fits"
        if n_saved and not self._last:
            _log.info("%d of %d %s are already saved.", n_saved, len(keys), kind)
        if not self._last:
            missing = {key: tuned[key] for key in keys if key not in fits}
            announce(setup, missing, f"{len(missing):,} {kind} to train", self._n_jobs, self._cluster)
        # A half-saved batch runs whole, since regrouping its fits could change their rounding.
        inherited = {key for key in fits if not (folder and folder.began(key))}
        batches = schedule.batches(experiment, record, tuning=tuning, without=inherited)
        jobs = [
            {key: tuned[key] for key in batch} for batch in batches if any(key not in fits for key in batch)
        ]
        with task("tuning" if tuning else "training", total=len(keys) - n_saved) as counted:
            for finished in runner(jobs):
                for key in finished.keys() - fits.keys():
                    if folder:
                        folder.save(key, finished[key], tuned[key])
                    fits[key] = finished[key]
                    counted.advance()
        self._n_trained += len(keys) - n_saved
        return replace(record, fits={**record.fits, **{key: fits[key] for key in keys}})

    def _earlier_fits(self, tuned: Job) -> Finished:
        """Those of these fits that the last round has, or else the folder. One that raised is tried again."""
        fits: Finished = {}
        if self._last:
            last = self._last[1]
            for key, settings in last.tuned_settings(last.fits.keys() & tuned.keys()).items():
                if settings == tuned[key] and last.fits[key].status != "error":
                    fits[key] = last.fits[key]
        if self._folder:
            fits |= self._folder.load(tuned, known=fits)
        return fits


@contextmanager
def growing_run(
    path: str | os.PathLike[str] | None = None,
    *,
    n_jobs: int | None = None,
    cluster: Any = None,
    fits_per_batch: int | None = None,
) -> Iterator[Rounds]:
    """Rounds of one growing record, with the arguments of `run`. It is complete when the block ends.

    To resume, run the same rounds from the first: those that the folder holds train nothing.
    """
    if cluster is not None and n_jobs is not None:
        _log.warning("n_jobs (--jobs) has no effect on a cluster, whose workers set their own threads.")
    n_jobs = joblib.cpu_count() if n_jobs in (None, -1) else n_jobs
    check_count("n_jobs", n_jobs)
    check_count("fits_per_batch", 1 if fits_per_batch is None else fits_per_batch)
    with nullcontext() if path is None else open_folder(path) as folder:
        rounds = Rounds(folder, n_jobs, cluster, fits_per_batch)
        yield rounds
        rounds.finish()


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


def _prepare(experiment: Experiment, fits_per_batch: int | None, splits: Memo) -> tuple[RunSetup, Record]:
    """Fix the splits, the trials and the size of a batch, and refuse what cannot run."""
    datasets, trials = schedule.split_datasets(experiment, splits), tuning_trials(experiment)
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


def _seconds(record: Record, elapsed: float) -> dict[str, float]:
    fits = record.fits.items()
    return {
        "elapsed": elapsed,
        "training": sum(fit.seconds for key, fit in fits if key.trial is None),
        "tuning": sum(fit.seconds for key, fit in fits if key.trial is not None),
        "compiling": sum(fit.compile_seconds for _, fit in fits),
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
