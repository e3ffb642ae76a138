"""What each fit of an experiment starts from: its recipe, seed, rows and module."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hqnn_jax.data import Dataset, Split, TableEncoder
from hqnn_jax.data.given_splits import goes_forward, names_validation_rows
from hqnn_jax.data.preparation import Part, TargetScale, apply_steps, fit_steps, prepare_targets
from hqnn_jax.data.splits import shuffle_within, strata_of
from hqnn_jax.errors import InputError
from hqnn_jax.experiments.running.memo import Memo
from hqnn_jax.experiments.running.schedule import Capacity, capacity
from hqnn_jax.experiments.spec.experiment import Condition, Experiment, tuning_trials
from hqnn_jax.experiments.spec.sweeps import Variant
from hqnn_jax.experiments.spec.tuning import MODEL, trial_names, with_trial
from hqnn_jax.models import count_parameters, execution_plan
from hqnn_jax.records.identity import Tuned
from hqnn_jax.records.record import DatasetRecord, FitKey
from hqnn_jax.settings.versions import package_of
from hqnn_jax.simulation.adapter.operations import PENNYLANE_LOCK
from hqnn_jax.training import Recipe
from hqnn_jax.training.loop import rows_per_step
from hqnn_jax.watching import task

# Conditions take turns seed by seed, so only the latest draws are asked for again.
_DRAWS_KEPT = 4

_PREPARING, _FITTING, _REDRAWING = 0, 1, 2


class Prepared(NamedTuple):
    """A learner's inputs. The test labels are absent, so no learner can read them."""

    fit: Part
    validation: Part
    test_x: np.ndarray
    target: TargetScale
    # Where the real fit rows are in the dataset.
    fit_index: np.ndarray

    @property
    def n_made(self) -> int:
        """How many fit rows SMOTE added."""
        return len(self.fit[1]) - len(self.fit_index)

    @property
    def n_features(self) -> int:
        return self.test_x.shape[1]


class FitSetup(NamedTuple):
    """What sets one fit apart from the others of its batch."""

    recipe: Recipe
    seed: int
    rows: Prepared


class SplitRows:
    """One split of one dataset. Conditions and seeds share whatever they would compute alike."""

    def __init__(self, dataset: Dataset, split: Split, seed: int) -> None:
        self._dataset, self._split, self._seed = dataset, split, seed
        self._memo, self._draws = Memo(), Memo(_DRAWS_KEPT)

    def prepared(self, condition: Condition) -> Prepared:
        oversample = condition.oversample and self._dataset.task != "regression" and not condition.is_search
        return self._memo.get(
            (id(condition.preprocess), oversample), lambda: self._prepare(condition.preprocess, oversample)
        )

    def redrawn(self, condition: Condition, seed: int, *, exchange: bool) -> Prepared:
        """Prepared with another seed. With `exchange`, fit and validation rows of one class change places."""

        def draw() -> SplitRows:
            split, (fit_x, validation_x, test_x) = self._split, self._memo.get("encoded", self._encode)
            if exchange:
                rows = np.append(split.fit, split.validation)
                strata = strata_of(self._dataset).astype(int)
                if (copies := self._dataset.copies) is not None:
                    # A row that has copies is a kind of its own, and so stays beside them.
                    has_copies = pd.Series(copies).duplicated(keep=False)
                    strata = np.where(has_copies, -1 - np.arange(len(strata)), strata)
                order = shuffle_within(strata[rows], seed)
                split = Split(rows[order[: len(fit_x)]], rows[order[len(fit_x) :]], split.test)
                # The encoder saw no label and no test row, so it need not be fitted again.
                x = np.vstack([fit_x, validation_x])[order]
                x.flags.writeable = False
                fit_x, validation_x = np.split(x, [len(fit_x)])
            drawn = SplitRows(self._dataset, split, seed)
            drawn._memo.get("encoded", lambda: [fit_x, validation_x, test_x])
            return drawn

        return self._draws.get((seed, exchange), draw).prepared(condition)

    def _encode(self) -> list[np.ndarray]:
        table, split = self._dataset.X, self._split
        encoder = TableEncoder(guess_missing=False)  # reading the dataset settled its gaps
        fit = encoder.fit_transform(table.iloc[split.fit])
        parts = [fit, *(encoder.transform(table.iloc[rows]) for rows in (split.validation, split.test))]
        for part in parts:
            # A transformer with copy=False would otherwise change the rows of every other condition.
            part.flags.writeable = False
        return parts

    def _prepare(self, preprocess: Any, oversample: bool) -> Prepared:
        fit_x, *held_out = self._memo.get("encoded", self._encode)
        fit_y, validation_y = self._dataset.y[self._split.fit], self._dataset.y[self._split.validation]
        if preprocess is not None:
            steps, fit_x = fit_steps([preprocess], fit_x, fit_y, seed=self._seed, memory=self._memo)
            fit_x = _checked(fit_x, len(fit_y))
            held_out = [_checked(apply_steps(steps, x), len(x)) for x in held_out]
        validation_x, test_x = held_out
        fit, validation, target = prepare_targets(
            (fit_x, fit_y),
            (validation_x, validation_y),
            oversample=oversample,
            scale_target=self._dataset.task == "regression",
            seed=self._seed,
        )
        return Prepared(fit, validation, test_x, target, self._split.fit)


def _checked(features: np.ndarray, n_rows: int) -> np.ndarray:
    features = np.asarray(features, np.float64)
    if len(features) != n_rows:
        raise InputError(
            f"The preprocessing turned {n_rows:,} rows into {len(features):,}; it must keep every row. "
            "For SMOTE, set oversample=True."
        )
    if not np.isfinite(features).all():
        raise InputError("The preprocessing returned NaN or infinite features; fix it or add an imputer.")
    return features


class RunSetup:
    """An experiment with its splits. What the checks work out here is kept for the fits, on any thread."""

    def __init__(self, experiment: Experiment, datasets: Mapping[str, DatasetRecord]) -> None:
        self.experiment, self.datasets = experiment, datasets
        self.trials = tuning_trials(experiment)
        self._splits, self._memo = Memo(), Memo()
        self.keep_splits(1)

    def keep_splits(self, count: int) -> None:
        """Hold the prepared rows of so many outer splits, and of the one that comes next."""
        per_split = max(len(data.inner_splits[0]) for data in self.datasets.values()) or 1
        self._splits.size = (count + 1) * per_split

    def chooses(self, key: FitKey) -> bool:
        """Whether the fit runs all its condition's trials, and keeps the best."""
        return key.condition in self.trials and not self.datasets[key.dataset].inner_splits[0]

    def trials_of(self, key: FitKey, tuned: Tuned) -> Sequence[Tuned]:
        """The settings that a fit trains with, where `tuned` is what was set for it."""
        return self.trials[key.condition] if self.chooses(key) else [tuned]

    def recipe(self, key: FitKey, tuned: Tuned) -> Recipe:
        recipe: Recipe = self.condition(key, tuned).recipe
        return recipe.for_task(self.datasets[key.dataset].task)

    def condition(self, key: FitKey, tuned: Tuned) -> Condition:
        """The fit's condition, with a trial's settings in its recipe or in its learner."""
        condition: Condition = self.experiment.conditions[key.condition]
        if condition.old_rules:
            condition = replace(condition, recipe=condition.recipe_for(key.dataset))
        if tuned and (tuning := self.experiment.tuning):
            values = self._memo.get(
                (key.condition, repr(tuned)), lambda: tuning.values_of(key.condition, tuned)
            )
            condition = with_trial(condition, values, len(self.datasets[key.dataset].split_of(key).fit))
        return condition

    def trial_names(self, key: FitKey, n_features: int) -> list[str]:
        def find() -> list[str]:
            trials, is_module = self.trials[key.condition], self.condition(key, {}).is_module
            learners = [
                self.module(key, each, n_features) if is_module else self.condition(key, each).learner
                for each in trials
            ]
            return trial_names(learners, trials)

        return self._memo.get(("names", *key[:2], n_features), find)

    def seed(self, key: FitKey) -> int:
        return fit_seed(self.experiment.seed, len(self.datasets[key.dataset].y), key)

    def rows(self, key: FitKey) -> Prepared:
        dataset, split = self.experiment.datasets[key.dataset], self.datasets[key.dataset].split_of(key)
        seed = preparation_seed(self.experiment.seed, dataset.n_samples, key)
        rows = self._splits.get(
            (key.dataset, key.split, key.inner_fold), lambda: SplitRows(dataset, split, seed)
        )
        condition = self.experiment.conditions[key.condition]
        with task("preparing"):
            if not key.seed or (condition.old_rules and not condition.old_rules.redraw):
                return rows.prepared(condition)
            in_order = goes_forward(self.experiment.splits, dataset) or dataset.times is not None
            fixed = in_order or dataset.groups is not None or names_validation_rows(dataset)
            # A user's splitter may have its reasons for the validation rows.
            fixed |= package_of(type(self.experiment.splits)) != "hqnn_jax" and not condition.old_rules
            own_seed = redraw_seed(self.experiment.seed, dataset.n_samples, key)
            return rows.redrawn(condition, own_seed, exchange=not fixed)

    def capacity(self, key: FitKey) -> Capacity:
        data, oversample = self.datasets[key.dataset], self.experiment.conditions[key.condition].oversample
        return self._memo.get(("capacity", key.dataset, oversample), lambda: capacity(data, oversample))

    def module(self, key: FitKey, tuned: Tuned, n_features: int) -> Any:
        def build() -> Any:
            return self.condition(key, tuned).module_for(self.experiment.datasets[key.dataset], n_features)

        return self._in_turn(("module", *key[:2], repr(tuned.get(MODEL)), n_features), build)

    def variants(self, key: FitKey, model: Any) -> dict[str, Variant]:
        sweeps = self.experiment.conditions[key.condition].sweeps if key.trial is None else ()
        return {label: variant for sweep in sweeps for label, variant in sweep.variants(model).items()}

    def facts(self, model: Any, key: FitKey, n_features: int, recipe: Recipe) -> dict[str, Any]:
        """The fields of a `FitRecord` that say how large the model is and how its circuits run."""
        size = rows_per_step(recipe, self.capacity(key).fit)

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


def preparation_seed(root: int, n_rows: int, key: FitKey) -> int:
    """For the preprocessing and SMOTE of the key's split."""
    return _derive(root, _PREPARING, n_rows, key, 0)


def redraw_seed(root: int, n_rows: int, key: FitKey) -> int:
    """For the validation rows, preprocessing and SMOTE that one seed has to itself."""
    return _derive(root, _REDRAWING, n_rows, key, key.seed)


def fit_seed(root: int, n_rows: int, key: FitKey) -> int:
    """For one fit: `jax.random.key(seed)` of a module, or the `random_state` of an estimator."""
    return _derive(root, _FITTING, n_rows, key, key.seed)


def _derive(root: int, purpose: int, n_rows: int, key: FitKey, index: int) -> int:
    """No condition enters, so all conditions share their rows, batch order and initialisation seed.

    A dataset enters by its row count: its name would let a renamed file score differently, and its
    contents would let test rows steer a fit.
    """
    inner = 0 if key.inner_fold is None else key.inner_fold + 1
    sequence = np.random.SeedSequence(root, spawn_key=(purpose, n_rows, key.split, inner, index))
    return int(sequence.generate_state(1)[0] >> 1)
