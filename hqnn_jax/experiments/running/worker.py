"""Carrying out batches of fits. A workbench holds an experiment and the caches that its threads share."""

import threading
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from hqnn_jax.errors import InputError
from hqnn_jax.experiments.running import seeds
from hqnn_jax.experiments.running.batching import MOST_PROGRAMS, PENNYLANE_LOCK, Lanes
from hqnn_jax.experiments.running.estimator_fits import fit_estimator
from hqnn_jax.experiments.running.memo import Memo
from hqnn_jax.experiments.running.module_fits import Lane, fit_modules
from hqnn_jax.experiments.running.preparation import Prepared, SplitRows
from hqnn_jax.experiments.running.schedule import Capacity, capacity, splits_per_batch
from hqnn_jax.experiments.spec.experiment import Experiment
from hqnn_jax.experiments.spec.sweeps import Variant
from hqnn_jax.models import count_parameters, execution_plan
from hqnn_jax.models.inspection import trace_layout
from hqnn_jax.records.record import FitKey, FitRecord, Record
from hqnn_jax.training import Recipe, best_threshold
from hqnn_jax.training.core.rows import bucket
from hqnn_jax.watching import task

# Fits of one dataset and condition that run together, each with the recipe settings that tuning gave it.
Job = dict[FitKey, Mapping[str, Any]]
Finished = dict[FitKey, FitRecord]
Runner = Callable[[Sequence[Job]], Iterator[Finished]]


def reason_of(error: Exception) -> str:
    """An error as the reason of a failed fit."""
    reason = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return reason.strip().rstrip(".")


class Workbench:
    """Runs jobs of one experiment, in any order and on any thread or worker, with the same results."""

    def __init__(self, experiment: Experiment, record: Record) -> None:
        self._experiment = experiment
        self._splits, self._memo, self._programs = Memo(), Memo(), Memo(MOST_PROGRAMS)
        self._stopping = threading.Event()
        self.adopt(record)

    def adopt(self, record: Record) -> None:
        """Follow this record's batch width, and keep no more prepared splits than its batches need."""
        self._record = record
        per_split = max(len(data.inner_splits[0]) for data in record.datasets.values()) or 1
        self._splits.size = (splits_per_batch(record) + 1) * per_split

    def __reduce__(self) -> tuple[Any, ...]:
        return Workbench, (self._experiment, self._record)

    def stop(self) -> None:
        """Make running jobs give up at their next pause."""
        self._stopping.set()

    def check(self, dataset: str, name: str) -> int:
        """Refuse a condition that cannot run on the first split. Returns the bytes that a fit needs."""
        key, data = FitKey(dataset, name, 0), self._experiment.datasets[dataset]
        recipe = self._recipe(key, {})
        weights = recipe.class_weight
        if data.classes and isinstance(weights, tuple) and len(weights) > len(data.classes):
            codes = ", ".join(f"{code} for {label!r}" for code, label in enumerate(data.classes))
            raise InputError(
                f"{name!r} has a weight for class {len(weights) - 1}, but only {len(data.classes)} classes "
                f"are in {dataset!r}; class_weight takes the codes {codes}."
            )
        try:
            rows = self._rows(key)
        except ValueError as error:
            raise InputError(f"The rows of {dataset!r} cannot be prepared for {name!r}: {error}") from error
        if not self._experiment.conditions[name].is_module:
            return 0
        model = self._module(key, rows.n_features)
        try:
            hash(model)
        except TypeError:
            raise InputError(
                f"The module of {name!r} cannot be hashed; make its list fields tuples."
            ) from None
        needed = len(data.classes) if data.task == "multiclass" else 1
        if (found := trace_layout(model, rows.n_features).n_outputs) != needed:
            raise InputError(
                f"The module of {name!r} gives {found} outputs per row, and {dataset!r} needs {needed}."
            )
        trials = self._record.trials.get(name, [{}])
        batch_size = max(trial.get("batch_size", recipe.batch_size) for trial in trials)
        models = dict.fromkeys([model, *(variant for variant, _ in self._variants(key, model).values())])
        plans = [self._facts(each, key, rows.n_features, batch_size)["circuits"] for each in models]
        pooled = sum(self._capacity(key)) * (rows.n_features + 1) * 8
        return pooled + max(sum(layer["memory_bytes"] for layer in plan) for plan in plans)

    def run(self, job: Job) -> Finished:
        """A fit that raises is recorded as failed, so that it costs no other fit its result."""
        # Precision can be set per thread, and a worker's process has its own.
        with jax.enable_x64(self._record.execution["precision"] == "float64"):
            try:
                return self._run(job)
            except CancelledError:
                raise
            except Exception as error:
                reason, trace = reason_of(error), traceback.format_exc()
                return {key: FitRecord("error", self._seed(key), reason, traceback=trace) for key in job}

    def _run(self, job: Job) -> Finished:
        lanes = {key: Lane(self._recipe(key, job[key]), self._seed(key), self._rows(key)) for key in job}
        alike = defaultdict(list)
        for key, lane in lanes.items():
            alike[lane.rows.n_features, jax.tree.structure(lane.recipe)].append(key)
        finished = {}
        for keys in alike.values():
            for key, fit in zip(keys, self._fit(keys[0], [lanes[key] for key in keys]), strict=True):
                finished[key] = self._conclude(key, lanes[key], fit)
        return finished

    def _fit(self, key: FitKey, fits: list[Lane]) -> list[FitRecord]:
        condition = self._experiment.conditions[key.condition]
        if not condition.is_module:
            dataset = self._experiment.datasets[key.dataset]
            return [
                fit_estimator(condition.learner, recipe, seed, dataset, rows) for recipe, seed, rows in fits
            ]
        n_features = fits[0].rows.n_features
        model = self._module(key, n_features)
        facts = self._facts(model, key, n_features, fits[0].recipe.batch_size)
        records = fit_modules(
            model,
            fits,
            self._variants(key, model),
            lanes=Lanes(self._record.execution["fits_per_batch"], self._programs),
            capacity=self._capacity(key),
            stopping=self._stopping,
        )
        return [replace(record, **facts) for record in records]

    def _conclude(self, key: FitKey, lane: Lane, fit: FitRecord) -> FitRecord:
        """Choose the threshold on the validation rows, and put a regression back in its units."""
        if fit.failed:
            return fit
        if not (np.isfinite(fit.validation_logits).all() and np.isfinite(fit.test_logits).all()):
            return replace(fit, status="diverged", reason="its outputs are not finite")
        if self._record.datasets[key.dataset].task == "binary":
            return replace(
                fit, threshold=best_threshold(lane.recipe, lane.rows.validation[1], fit.validation_logits)
            )
        return replace(
            fit,
            test_logits=lane.rows.restore(fit.test_logits),
            validation_logits=lane.rows.restore(fit.validation_logits),
            swept_logits={label: lane.rows.restore(values) for label, values in fit.swept_logits.items()},
        )

    def _recipe(self, key: FitKey, settings: Mapping[str, Any]) -> Recipe:
        recipe = replace(self._experiment.conditions[key.condition].recipe, **settings)
        return recipe.for_task(self._record.datasets[key.dataset].task)

    def _seed(self, key: FitKey) -> int:
        return seeds.fit_seed(self._experiment.seed, len(self._record.datasets[key.dataset].y), key)

    def _rows(self, key: FitKey) -> Prepared:
        dataset, split = (
            self._experiment.datasets[key.dataset],
            self._record.datasets[key.dataset].split_of(key),
        )
        seed = seeds.preparation_seed(self._experiment.seed, dataset.n_samples, key)
        rows = self._splits.get(
            (key.dataset, key.split, key.inner_fold), lambda: SplitRows(dataset, split, seed)
        )
        with task("preparing"):
            return rows.prepared(self._experiment.conditions[key.condition])

    def _capacity(self, key: FitKey) -> Capacity:
        oversample = self._experiment.conditions[key.condition].oversample
        data = self._record.datasets[key.dataset]
        return self._memo.get(("capacity", key.dataset, oversample), lambda: capacity(data, oversample))

    def _module(self, key: FitKey, n_features: int) -> Any:
        condition, dataset = (
            self._experiment.conditions[key.condition],
            self._experiment.datasets[key.dataset],
        )
        return self._in_turn(
            ("module", *key[:2], n_features), lambda: condition.module_for(dataset, n_features)
        )

    def _variants(self, key: FitKey, model: Any) -> dict[str, Variant]:
        sweeps = self._experiment.conditions[key.condition].sweeps if key.trial is None else ()
        return {label: variant for sweep in sweeps for label, variant in sweep.variants(model).items()}

    def _facts(self, model: Any, key: FitKey, n_features: int, batch_size: int) -> dict[str, Any]:
        size = min(batch_size, bucket(self._capacity(key).fit))

        def find() -> dict[str, Any]:
            circuits = execution_plan(model, n_features=n_features, batch_size=size)
            total, live = count_parameters(model, n_features=n_features)
            return {
                "n_features": n_features,
                "n_parameters": total,
                "n_live_parameters": live,
                "circuits": circuits,
            }

        return self._in_turn(("facts", model, n_features, size), find)

    def _in_turn(self, name: tuple[Any, ...], compute: Callable[[], Any]) -> Any:
        def locked() -> Any:
            with PENNYLANE_LOCK:
                return compute()

        return self._memo.get(name, locked)
