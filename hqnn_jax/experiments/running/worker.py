"""Carrying out batches of fits."""

import functools
import threading
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from hqnn_jax.evaluation import BaseRateScaler
from hqnn_jax.experiments.running.batching import MOST_PROGRAMS, Batcher, turn_on_device
from hqnn_jax.experiments.running.checks import reason_of
from hqnn_jax.experiments.running.choosing import (
    race,
    race_estimators,
    rung_epochs,
    winner_of,
    with_choice,
    with_merit,
)
from hqnn_jax.experiments.running.estimator_fits import fit_estimator
from hqnn_jax.experiments.running.memo import Memo
from hqnn_jax.experiments.running.module_fits import Entrant, pool_shape, start_all
from hqnn_jax.experiments.running.setup import FitSetup, RunSetup
from hqnn_jax.experiments.spec.experiment import Condition
from hqnn_jax.experiments.spec.tuning import MODEL
from hqnn_jax.records.choosing import mapped_threshold, smooth_threshold
from hqnn_jax.records.identity import Tuned
from hqnn_jax.records.record import DatasetRecord, FitKey, FitRecord
from hqnn_jax.records.scores import MetricLike, get_metric, score
from hqnn_jax.training import best_threshold

# Fits of one dataset and condition that run together, each with the settings that tuning gave it.
Job = dict[FitKey, Mapping[str, Any]]
# Fits that can share a batch, each with one entry for each of its trials.
Group = Mapping[FitKey, Sequence[FitSetup]]
Finished = dict[FitKey, FitRecord]
Runner = Callable[[Sequence[Job]], Iterator[Finished]]


class Worker:
    """Runs jobs of one experiment, in any order and on any thread or machine, with the same results."""

    def __init__(self, setup: RunSetup, fits_per_batch: int, precision: str) -> None:
        self._setup, self._fits_per_batch, self._precision = setup, fits_per_batch, precision
        n_models = max(
            (len({repr(each.get(MODEL)) for each in own}) for own in setup.trials.values()), default=1
        )
        self._programs, self._stopping = Memo(MOST_PROGRAMS * n_models), threading.Event()

    def __reduce__(self) -> tuple[Any, ...]:
        return Worker, (self._setup, self._fits_per_batch, self._precision)

    def stop(self) -> None:
        """Make running jobs give up at their next pause."""
        self._stopping.set()

    def run(self, job: Job) -> Finished:
        """A fit that raises is recorded as failed, so that it costs no other fit its result."""
        # Precision can be set per thread, and a cluster's process has its own.
        with jax.enable_x64(self._precision == "float64"):
            try:
                return self._run(job)
            except CancelledError:
                raise
            except Exception as error:
                return {key: _raised(error, self._setup.seed(key)) for key in job}

    def _run(self, job: Job) -> Finished:
        setup = self._setup
        alike: dict[Any, dict[FitKey, list[FitSetup]]] = defaultdict(dict)
        for key, tuned in job.items():
            trials, seed, rows = setup.trials_of(key, tuned), setup.seed(key), setup.rows(key)
            fits = [FitSetup(setup.recipe(key, trial), seed, rows) for trial in trials]
            static = [
                (fit.recipe.batch_width(len(rows.fit[1])), jax.tree.structure(fit.recipe)) for fit in fits
            ]
            alike[rows.n_features, repr(tuned.get(MODEL)), rung_epochs(trials, fits[0]), *static][key] = fits
        finished: Finished = {}
        for group in alike.values():
            is_module = setup.experiment.conditions[next(iter(group)).condition].is_module
            with turn_on_device() if is_module else nullcontext():
                finished |= self._fit_modules(group, job) if is_module else self._fit_estimators(group, job)
        return finished

    def _fit_estimators(self, group: Group, job: Job) -> Finished:
        dataset, finished = self._setup.experiment.datasets[next(iter(group)).dataset], {}

        def train(condition: Condition, fit: FitSetup) -> FitRecord:
            if self._stopping.is_set():
                raise CancelledError
            try:
                return fit_estimator(condition, fit, dataset)
            except Exception as error:
                return _raised(error, fit.seed)

        for key, fits in group.items():
            conditions = self._conditions(key, job[key])
            records, dropped = race_estimators(conditions, fits, train, dataset.task)
            finished[key] = self._best(key, conditions, fits, records, dropped, lambda place: {})
        return finished

    def _conditions(self, key: FitKey, tuned: Tuned) -> list[Condition]:
        return [self._setup.condition(key, trial) for trial in self._setup.trials_of(key, tuned)]

    def _fit_modules(self, group: Group, job: Job) -> Finished:
        setup, (key, fits) = self._setup, next(iter(group.items()))
        trials, n_features = setup.trials_of(key, job[key]), fits[0].rows.n_features
        models = [setup.module(key, trial, n_features) for trial in trials]
        entrants = [
            Entrant(model, setup.variants(key, model), own)
            for model, own in zip(models, zip(*group.values(), strict=True), strict=True)
        ]
        condition = setup.experiment.conditions[key.condition]
        shapes = [pool_shape(each, setup.capacity(key), condition) for each in entrants]
        exact = any(shape.exact for shape in shapes)
        if exact and len(group) > 1:
            # In a batch, spare places and fits that have stopped would go on sending jobs.
            return {key: self._fit_modules({key: fits}, job)[key] for key, fits in group.items()}
        facts = [setup.facts(each.model, key, n_features, each.fits[0].recipe) for each in entrants]
        batcher = Batcher(1 if exact else self._fits_per_batch, self._programs)
        trainings = start_all(entrants, shapes, batcher, self._stopping)
        dropped = race(
            trainings, rung_epochs(trials, fits[0]), lower_is_better=fits[0].recipe.lower_is_better
        )
        by_trial = [training.records() for training in trainings]
        swept, finished = functools.cache(lambda place: trainings[place].swept_logits()), {}
        for index, (key, fits) in enumerate(group.items()):
            records = [replace(own[index], **more) for own, more in zip(by_trial, facts, strict=True)]
            conditions, task = self._conditions(key, job[key]), setup.datasets[key.dataset].task
            records = [with_merit(*each, task) for each in zip(records, fits, conditions, strict=True)]
            own, logits = list(dropped[:, index]), lambda place, i=index: swept(place)[i]
            finished[key] = self._best(key, conditions, fits, records, own, logits)
        compiling = batcher.compile_seconds / len(group)
        return {key: replace(record, compile_seconds=compiling) for key, record in finished.items()}

    def _best(
        self,
        key: FitKey,
        conditions: Sequence[Condition],
        fits: Sequence[FitSetup],
        records: Sequence[FitRecord],
        dropped: Sequence[bool],
        swept_logits: Callable[..., Mapping[str, Any]],
    ) -> FitRecord:
        """From a fit's trials, or its only one, to what the record keeps."""
        setup, data = self._setup, self._setup.datasets[key.dataset]
        record = records[place := winner_of(records, dropped)]
        if setup.chooses(key):
            names = setup.trial_names(key, fits[0].rows.n_features)
            record = with_choice(records, dropped, names, fits[0], data.task)
        if not record.failed:
            record = replace(record, **swept_logits(place))
        record = _concluded(record, fits[place], conditions[place], data.task)
        return (
            record if key.trial is None else _with_trial_score(record, fits[place].recipe.metric, key, data)
        )


def _raised(error: Exception, seed: int) -> FitRecord:
    return FitRecord("error", seed, reason_of(error), traceback=traceback.format_exc())


def _concluded(record: FitRecord, fit: FitSetup, condition: Condition, task: str) -> FitRecord:
    """Choose the threshold and calibrate on the validation rows, or put a regression back in its units."""
    if record.failed:
        return record
    if not np.isfinite(record.test_logits).all():
        return replace(record, status="diverged", reason="its outputs are not finite")
    if condition.old_rules:
        record = replace(record, swept_validation_logits={})
    if task == "regression":
        return _with_outputs(record, fit.rows.target.restore)
    recipe, y, logits = fit.recipe, fit.rows.validation[1], record.validation_logits
    if task == "binary" and condition.old_rules and recipe.smooths:
        record = replace(record, threshold=smooth_threshold(recipe.threshold_metric, y, logits, tame=False))
    elif task == "binary":
        swept = {
            label: best_threshold(recipe, y, own)
            for label, own in record.swept_validation_logits.items()
            if np.isfinite(own).all()
        }
        record = replace(record, threshold=best_threshold(recipe, y, logits), swept_thresholds=swept)
    if condition.old_rules or not (record.probabilistic and condition.shifts_probabilities):
        return record
    scaler = BaseRateScaler.fit(logits, y)
    if task == "multiclass":
        return replace(_with_outputs(record, scaler.logits), class_offsets=list(scaler.offsets))

    def mapped(own: FitRecord) -> float:
        every = np.concatenate([own.validation_logits, own.test_logits])
        return mapped_threshold(scaler, own.threshold, every[np.isfinite(every)])

    return replace(
        _with_outputs(record, scaler.logits),
        threshold=mapped(record),
        swept_thresholds={label: mapped(record.at_level(label)) for label in record.swept_thresholds},
        uncalibrated_threshold=record.threshold,
    )


def _with_outputs(record: FitRecord, change: Callable[[np.ndarray], np.ndarray]) -> FitRecord:
    return replace(
        record,
        test_logits=change(record.test_logits),
        validation_logits=change(record.validation_logits),
        swept_logits={label: change(values) for label, values in record.swept_logits.items()},
        swept_validation_logits={label: change(z) for label, z in record.swept_validation_logits.items()},
    )


def _with_trial_score(
    record: FitRecord, metric: MetricLike | None, key: FitKey, data: DatasetRecord
) -> FitRecord:
    """The score is stored, so that a record can name its best trial without the user's function."""
    if metric is None or record.failed:
        return replace(record, trial_score=None)
    found, y = get_metric(data.task, metric), data.y[data.split_of(key).test]
    value = score(data.task, found, y, record.test_logits, record.label_rule, record.probabilistic)
    if not np.isfinite(value):
        return replace(record, status="error", reason=f"its {found.label} is undefined", trial_score=None)
    return replace(record, trial_score=found.sign * value)
