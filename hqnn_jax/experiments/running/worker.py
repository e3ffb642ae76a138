"""Carrying out batches of fits."""

import threading
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from hqnn_jax.evaluation import BaseRateScaler
from hqnn_jax.experiments.running.batching import MOST_PROGRAMS, Batcher, turn_on_device
from hqnn_jax.experiments.running.checks import reason_of
from hqnn_jax.experiments.running.estimator_fits import fit_estimator
from hqnn_jax.experiments.running.memo import Memo
from hqnn_jax.experiments.running.module_fits import fit_modules
from hqnn_jax.experiments.running.setup import FitSetup, RunSetup
from hqnn_jax.experiments.spec.experiment import Condition
from hqnn_jax.records.choosing import mapped_threshold, smooth_threshold
from hqnn_jax.records.record import DatasetRecord, FitKey, FitRecord
from hqnn_jax.records.scores import MetricLike, get_metric, score
from hqnn_jax.training import best_threshold

# Fits of one dataset and condition that run together, each with the settings that tuning gave it.
Job = dict[FitKey, Mapping[str, Any]]
Finished = dict[FitKey, FitRecord]
Runner = Callable[[Sequence[Job]], Iterator[Finished]]


class Worker:
    """Runs jobs of one experiment, in any order and on any thread or machine, with the same results."""

    def __init__(self, setup: RunSetup, fits_per_batch: int, precision: str) -> None:
        self._setup, self._fits_per_batch, self._precision = setup, fits_per_batch, precision
        self._programs, self._stopping = Memo(MOST_PROGRAMS), threading.Event()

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
                reason, trace = reason_of(error), traceback.format_exc()
                return {
                    key: FitRecord("error", self._setup.seed(key), reason, traceback=trace) for key in job
                }

    def _run(self, job: Job) -> Finished:
        setup = self._setup
        fits = {key: FitSetup(setup.recipe(key, job[key]), setup.seed(key), setup.rows(key)) for key in job}
        alike = defaultdict(list)
        for key, fit in fits.items():
            width = fit.recipe.batch_width(len(fit.rows.fit[1]))
            alike[fit.rows.n_features, width, jax.tree.structure(fit.recipe)].append(key)
        finished = {}
        for keys in alike.values():
            for key, record in zip(keys, self._fit({key: fits[key] for key in keys}, job), strict=True):
                data = setup.datasets[key.dataset]
                finished[key] = _concluded(record, fits[key], setup.condition(key, job[key]), data.task)
                if key.trial is not None:
                    finished[key] = _with_trial_score(finished[key], fits[key].recipe.metric, key, data)
        return finished

    def _fit(self, alike: Mapping[FitKey, FitSetup], job: Job) -> list[FitRecord]:
        setup, key, fits = self._setup, next(iter(alike)), list(alike.values())
        condition, dataset = (
            setup.experiment.conditions[key.condition],
            setup.experiment.datasets[key.dataset],
        )
        if not condition.is_module:
            return [fit_estimator(setup.condition(key, job[key]), fit, dataset) for key, fit in alike.items()]
        n_features = fits[0].rows.n_features
        model = setup.module(key, n_features)
        facts = setup.facts(model, key, n_features, fits[0].recipe)
        with turn_on_device():
            records = fit_modules(
                model,
                fits,
                setup.variants(key, model),
                batcher=Batcher(self._fits_per_batch, self._programs),
                capacity=setup.capacity(key),
                share_code=condition.shares_shapes,
                stopping=self._stopping,
            )
        return [replace(record, **facts) for record in records]


def _concluded(record: FitRecord, fit: FitSetup, condition: Condition, task: str) -> FitRecord:
    """Choose the threshold and calibrate on the validation rows, or put a regression back in its units."""
    if record.failed:
        return record
    if not (np.isfinite(record.validation_logits).all() and np.isfinite(record.test_logits).all()):
        return replace(record, status="diverged", reason="its outputs are not finite")
    if task == "regression":
        return _with_outputs(record, fit.rows.target.restore)
    recipe, y, logits = fit.recipe, fit.rows.validation[1], record.validation_logits
    if task == "binary" and condition.old_rules and recipe.smooths:
        record = replace(record, threshold=smooth_threshold(recipe.threshold_metric, y, logits, tame=False))
    elif task == "binary":
        record = replace(record, threshold=best_threshold(recipe, y, logits))
    if condition.old_rules or not (record.probabilistic and condition.shifts_probabilities):
        return record
    scaler = BaseRateScaler.fit(logits, y)
    if task == "multiclass":
        return replace(_with_outputs(record, scaler.logits), class_offsets=list(scaler.offsets))
    every = np.concatenate([logits, record.test_logits, *record.swept_logits.values()])
    threshold = mapped_threshold(scaler, record.threshold, every[np.isfinite(every)])
    return replace(
        _with_outputs(record, scaler.logits), threshold=threshold, uncalibrated_threshold=record.threshold
    )


def _with_outputs(record: FitRecord, change: Callable[[np.ndarray], np.ndarray]) -> FitRecord:
    return replace(
        record,
        test_logits=change(record.test_logits),
        validation_logits=change(record.validation_logits),
        swept_logits={label: change(values) for label, values in record.swept_logits.items()},
    )


def _with_trial_score(
    record: FitRecord, metric: MetricLike | None, key: FitKey, data: DatasetRecord
) -> FitRecord:
    """The score is stored, so that a record can name its best trial without the user's function."""
    if metric is None or record.failed:
        return record
    found, y = get_metric(data.task, metric), data.y[data.split_of(key).test]
    value = score(data.task, found, y, record.test_logits, record.label_rule, record.probabilistic)
    if not np.isfinite(value):
        return replace(record, status="error", reason=f"its {found.label} is undefined")
    return replace(record, trial_score=found.sign * value)
