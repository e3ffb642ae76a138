"""What each fit of an experiment starts from: its recipe, seed, rows and module."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from sklearn.base import clone

from hqnn_jax.data.given_splits import goes_forward, names_validation_rows
from hqnn_jax.experiments.running import seeds
from hqnn_jax.experiments.running.memo import Memo
from hqnn_jax.experiments.running.schedule import Capacity, capacity
from hqnn_jax.experiments.running.split_rows import Prepared, SplitRows
from hqnn_jax.experiments.spec.experiment import Condition, Experiment
from hqnn_jax.experiments.spec.sweeps import Variant
from hqnn_jax.models import count_parameters, execution_plan
from hqnn_jax.records.record import DatasetRecord, FitKey
from hqnn_jax.simulation.adapter.operations import PENNYLANE_LOCK
from hqnn_jax.training import Recipe
from hqnn_jax.training.core.rows import bucket
from hqnn_jax.watching import task


class RunSetup:
    """An experiment with its splits. What the checks work out here is kept for the fits, on any thread."""

    def __init__(self, experiment: Experiment, datasets: Mapping[str, DatasetRecord]) -> None:
        self.experiment, self.datasets = experiment, datasets
        self._splits, self._memo = Memo(), Memo()
        self.keep_splits(1)

    def keep_splits(self, count: int) -> None:
        """Hold the prepared rows of so many outer splits, and of the one that comes next."""
        per_split = max(len(data.inner_splits[0]) for data in self.datasets.values()) or 1
        self._splits.size = (count + 1) * per_split

    def recipe(self, key: FitKey, tuned: Mapping[str, Any]) -> Recipe:
        return self.condition(key, tuned).recipe.for_task(self.datasets[key.dataset].task)

    def condition(self, key: FitKey, tuned: Mapping[str, Any]) -> Condition:
        """The fit's condition, with a trial's settings in its recipe or in its estimator."""
        condition, tuning = self.experiment.conditions[key.condition], self.experiment.tuning
        if condition.recipe_by_dataset:
            condition = replace(condition, recipe=condition.recipe_for(key.dataset), recipe_by_dataset=None)
        if not (tuned and tuning):
            return condition
        values = tuning.values_of(key.condition, tuned)
        if condition.is_module:
            return replace(condition, recipe=replace(condition.recipe, **values))
        return replace(condition, learner=clone(condition.learner).set_params(**clone(values, safe=False)))

    def seed(self, key: FitKey) -> int:
        return seeds.fit_seed(self.experiment.seed, len(self.datasets[key.dataset].y), key)

    def rows(self, key: FitKey) -> Prepared:
        dataset, split = self.experiment.datasets[key.dataset], self.datasets[key.dataset].split_of(key)
        seed = seeds.preparation_seed(self.experiment.seed, dataset.n_samples, key)
        rows = self._splits.get(
            (key.dataset, key.split, key.inner_fold), lambda: SplitRows(dataset, split, seed)
        )
        condition = self.experiment.conditions[key.condition]
        with task("preparing"):
            if not (condition.redraw and key.seed):
                return rows.prepared(condition)
            in_order = goes_forward(self.experiment.splits, dataset) or dataset.times is not None
            fixed = in_order or dataset.groups is not None or names_validation_rows(dataset)
            own_seed = seeds.redraw_seed(self.experiment.seed, dataset.n_samples, key)
            return rows.redrawn(condition, own_seed, exchange=not fixed)

    def capacity(self, key: FitKey) -> Capacity:
        data, oversample = self.datasets[key.dataset], self.experiment.conditions[key.condition].oversample
        return self._memo.get(("capacity", key.dataset, oversample), lambda: capacity(data, oversample))

    def module(self, key: FitKey, n_features: int) -> Any:
        condition, dataset = self.experiment.conditions[key.condition], self.experiment.datasets[key.dataset]
        return self._in_turn(
            ("module", *key[:2], n_features), lambda: condition.module_for(dataset, n_features)
        )

    def variants(self, key: FitKey, model: Any) -> dict[str, Variant]:
        sweeps = self.experiment.conditions[key.condition].sweeps if key.trial is None else ()
        return {label: variant for sweep in sweeps for label, variant in sweep.variants(model).items()}

    def facts(self, model: Any, key: FitKey, n_features: int, batch_size: int) -> dict[str, Any]:
        """The fields of a `FitRecord` that say how large the model is and how its circuits run."""
        size = min(batch_size, bucket(self.capacity(key).fit))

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
