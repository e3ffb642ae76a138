"""The one runner: an experiment in, a record out."""

import ctypes
import itertools
import logging
import os
import sys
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
from hqnn_jax.errors import InputError, check_count
from hqnn_jax.experiments.running import schedule
from hqnn_jax.experiments.running.batching import choose_width
from hqnn_jax.experiments.running.checks import check_condition
from hqnn_jax.experiments.running.cost import announce
from hqnn_jax.experiments.running.estimator_fits import steady_warning_filters
from hqnn_jax.experiments.running.memo import Memo
from hqnn_jax.experiments.running.own_code import (
    Sample,
    behaviour_of,
    choose_samples,
    is_same_fit,
    runs_own_code,
    traces_own_code,
)
from hqnn_jax.experiments.running.setup import RunSetup
from hqnn_jax.experiments.running.worker import Finished, Job, Runner, Worker
from hqnn_jax.experiments.spec.experiment import Experiment
from hqnn_jax.records.folder import RecordFolder, open_folder
from hqnn_jax.records.identity import FitNames, Plan, describe_experiment, in_words
from hqnn_jax.records.privacy import without_cells
from hqnn_jax.records.record import DatasetRecord, FitRecord, Record
from hqnn_jax.settings.versions import changed_packages
from hqnn_jax.simulation.bounded_jit import forget_traces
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
        self._fits: dict[str, FitRecord] = {}
        self._splits = Memo()
        self._announced: set[tuple[str, str]] = set()
        self._checked: set[tuple[str, str]] = set()
        self._started, self._n_trained, self._has_traced = time.perf_counter(), 0, False

    def run(self, experiment: Experiment, *, last: bool = False) -> Record:
        """The record that a fresh run of this experiment would give.

        If the `last` round is the first to need new fits, and lacks some of the folder's, it is refused.
        """
        with self._prepared(experiment) as (setup, record):
            self._check_saved_fits(setup, record)
            self._announce_findings(setup)
            names = FitNames(record)
            with self._runner(setup, record) as runner:
                for tuning in (True, False):
                    record = self._run_stage(setup, record, names, runner, tuning=tuning, last=last)
        if self._n_trained or not record.seconds:
            record = replace(record, seconds=_seconds(record, time.perf_counter() - self._started))
        self._last = experiment, record
        return record

    def reach(self, largest: Experiment) -> None:
        """Check the folder against all that the rounds may come to, so that no refusal waits for them."""
        if self._folder and any(self._folder.path.glob("*")):
            with self._prepared(largest) as (setup, record):
                self._check_saved_fits(setup, record)

    def train_again(self, experiment: Experiment, samples: Sequence[Sample]) -> Finished:
        """These fits as they come out now. Nothing is saved."""
        with self._prepared(experiment) as (setup, record):
            return self._train_again(setup, record, samples)

    def finish(self) -> None:
        """Make the last experiment the folder's record."""
        if self._folder and self._last:
            experiment, record = self._last
            self._folder.finish(record, experiment.analysis.read(record).to_dict())

    @contextmanager
    def _prepared(self, experiment: Experiment) -> Iterator[tuple[RunSetup, Record]]:
        if not isinstance(experiment, Experiment):
            raise InputError(f"run takes an Experiment, not {type(experiment).__name__}.")
        self._pools = ThreadpoolController()
        # Fits fill the cores, so a BLAS with its own threads would only make rounding depend on the machine.
        with self._pools.limit(limits=1):
            with task("checking"):
                setup, record = _prepare(experiment, self._width, self._splits)
            if self._folder:
                self._folder.open(record)
                record = self._folder.continued(record)
            if self._width not in (None, kept := record.execution["fits_per_batch"]):
                raise InputError(
                    f"This run began with fits_per_batch={kept}, and another number would round differently; "
                    "leave it out, or choose another folder."
                )
            self._width = kept
            setup.keep_splits(schedule.splits_per_batch(record))
            yield setup, record

    def _runner(self, setup: RunSetup, record: Record) -> Any:
        worker = Worker(setup, record.execution["fits_per_batch"], record.execution["precision"])
        # JAX would go on running what a module or a loss did when an earlier run traced it.
        modules = [name for name, condition in setup.experiment.conditions.items() if condition.is_module]
        anew = not self._has_traced and any(traces_own_code(record, name) for name in modules)
        self._has_traced |= anew
        if self._cluster is None:
            if anew:
                forget_traces()
            return _on_threads(worker, self._n_jobs, self._pools)
        from hqnn_jax.experiments.running.cluster import on_cluster

        return on_cluster(worker, self._cluster, trace_anew=anew)

    def _train_again(self, setup: RunSetup, record: Record, samples: Sequence[Sample]) -> Finished:
        with self._runner(setup, record) as runner, task("checking saved fits"):
            jobs = [{key: tuned} for key, tuned, _ in samples]
            return {key: fit for finished in runner(jobs) for key, fit in finished.items()}

    def _check_saved_fits(self, setup: RunSetup, record: Record) -> None:
        """Train a saved fit again wherever the settings cannot show that it is this experiment's."""
        if not self._folder:
            return
        names, changed, samples = FitNames(record), changed_packages(record.environment), []
        for dataset, name in itertools.product(record.datasets, record.conditions):
            if (dataset, name) not in self._checked and (changed or runs_own_code(record, name)):
                saved = self._folder.saved_fits(names, dataset, name)
                samples += choose_samples(record, name, ((s.key, s.header["tuned"], s.fit) for s in saved))
            self._checked.add((dataset, name))
        if not samples:
            return
        again = self._train_again(setup, record, samples)
        for key, _, fit in samples:
            if not is_same_fit(fit, again[key]):
                causes = ["your code, or something that it reads or draws at random, has changed"]
                causes *= runs_own_code(record, key.condition)
                causes += [
                    f"{package} was {then} and is now {now}" for package, (then, now) in changed.items()
                ]
                outcome = f"fails ({again[key].reason})" if again[key].failed else "comes out differently"
                raise InputError(
                    f"{self._folder.path} holds a different experiment: a saved fit of {key.condition!r} now "
                    f"{outcome}, so {in_words(causes)}. It is never overwritten; choose another folder."
                )
        _log.info("Trained again as a check, %d of the saved fits came out the same.", len(samples))

    def _announce_findings(self, setup: RunSetup) -> None:
        """Say what could bias the result while there is still time to stop. Cells are quoted only here."""
        for name, data in setup.datasets.items():
            for finding in data.findings:
                if (data.content_sha256, finding.message) not in self._announced:
                    self._announced.add((data.content_sha256, finding.message))
                    finding.log(f"{setup.experiment.analysis.table_of(name)}: ")

    def _run_stage(
        self, setup: RunSetup, record: Record, names: FitNames, runner: Runner, *, tuning: bool, last: bool
    ) -> Record:
        """The record with its tuning fits or its outer fits added."""
        experiment, folder = setup.experiment, self._folder
        keys = [key for batch in schedule.batches(experiment, record, tuning=tuning) for key in batch]
        if not keys:
            return record
        tuned = record.tuned_settings(keys)
        named = {key: names.of(key, tuned[key]) for key in keys}
        fits = {key: fit for key, name in named.items() if (fit := self._finished(name))}
        missing = {key: tuned[key] for key in keys if key not in fits}
        kind = "tuning fits" if tuning else "fits"
        if folder and missing:
            folder.allow_training(record, missing, last=last)
        if fits and not self._last:
            _log.info("%d of %d %s are already saved.", len(fits), len(keys), kind)
        earlier = self._last[1] if self._last and self._n_trained else None
        announce(setup, missing, f"{len(missing):,} {kind} to train", self._n_jobs, self._cluster, earlier)
        batches = schedule.batches(experiment, record, tuning=tuning, without=fits)
        jobs = [{key: tuned[key] for key in batch} for batch in batches]
        with task("tuning" if tuning else "training", total=len(missing)) as counted:
            for finished in runner(jobs):
                for key, fit in finished.items():
                    if folder:
                        folder.save(record, named[key], key, tuned[key], fit)
                    fits[key] = fit
                    counted.advance()
        self._n_trained += len(missing)
        self._fits |= {named[key]: fit for key, fit in fits.items() if fit.status != "error"}
        return replace(record, fits={**record.fits, **{key: fits[key] for key in keys}})

    def _finished(self, name: str) -> FitRecord | None:
        """The fit of that name from an earlier round, or else from the folder."""
        return self._fits.get(name) or (self._folder.load(name) if self._folder else None)


@contextmanager
def growing_run(
    path: str | os.PathLike[str] | None = None,
    *,
    n_jobs: int | None = None,
    cluster: Any = None,
    fits_per_batch: int | None = None,
    largest: Experiment | None = None,
) -> Iterator[Rounds]:
    """Rounds of one growing record, with the arguments of `run`. It is complete when the block ends.

    To resume, run the same rounds from the first: those that the folder holds train nothing.
    If later rounds add conditions or datasets, `largest` is an experiment that has them all.
    """
    if cluster is not None and n_jobs is not None:
        raise InputError("A cluster's workers set their own threads; leave out n_jobs (--jobs).")
    n_jobs = joblib.cpu_count() if n_jobs in (None, -1) else n_jobs
    check_count("n_jobs", n_jobs)
    check_count("fits_per_batch", 1 if fits_per_batch is None else fits_per_batch)
    with nullcontext() if path is None else open_folder(path) as folder:
        rounds = Rounds(folder, n_jobs, cluster, fits_per_batch)
        if largest is not None:
            rounds.reach(largest)
        yield rounds
        rounds.finish()
    _return_freed_memory()


def _return_freed_memory() -> None:
    """glibc keeps what each thread's compiling has freed, so a long process would grow with every run."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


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
    datasets = {name: replace(data, findings=without_cells(data.findings)) for name, data in datasets.items()}
    conditions, n_seeds = tuple(settings["conditions"]), settings["n_seeds"]
    record = Record(settings, datasets, conditions, n_seeds, trials, execution, environment)
    return replace(record, id=Plan.of(record).sha256())


def _prepare(experiment: Experiment, fits_per_batch: int | None, splits: Memo) -> tuple[RunSetup, Record]:
    """Fix the splits, the trials and the size of a batch, and refuse what cannot run."""
    datasets = schedule.split_datasets(experiment, splits)
    # Described before the checks call the user's objects, which may change them.
    settings, setup = describe_experiment(experiment, behaviour_of), RunSetup(experiment, datasets)
    needs = [check_condition(setup, dataset, name) for dataset in datasets for name in experiment.conditions]
    n_fits = max(len(data.splits) for data in datasets.values()) * experiment.n_seeds
    width = fits_per_batch or choose_width(n_fits, max(1, *needs))
    return setup, empty_record(settings, datasets, setup.trials, width)


def _seconds(record: Record, elapsed: float) -> dict[str, float]:
    fits = record.fits.items()
    return {
        "elapsed": elapsed,
        "training": sum(fit.seconds for key, fit in fits if key.trial is None),
        "tuning": sum(fit.seconds for key, fit in fits if key.trial is not None),
        "compiling": sum(fit.compile_seconds for _, fit in fits),
    }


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
