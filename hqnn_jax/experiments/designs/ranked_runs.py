"""What `baseline` and `search` both settle first: the data, the folds, the metric, and who cannot run."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from hqnn_jax.data import Dataset, Folds, as_dataset, load_dataset
from hqnn_jax.data.columns.labels import TASKS
from hqnn_jax.data.dataset import refuse_given_split
from hqnn_jax.errors import InputError, check_choice
from hqnn_jax.experiments.analysis.overview import Overview
from hqnn_jax.experiments.analysis.ranking import check_folds
from hqnn_jax.experiments.analysis.result import Analysis
from hqnn_jax.experiments.designs.subsample import Subsample
from hqnn_jax.experiments.running.checks import check_condition, reason_of
from hqnn_jax.experiments.running.runner import empty_record
from hqnn_jax.experiments.running.schedule import capacity, check_size, split_dataset
from hqnn_jax.experiments.running.setup import RunSetup
from hqnn_jax.experiments.spec.experiment import Condition, Experiment, check_seeds
from hqnn_jax.experiments.spec.tuning import Tuning
from hqnn_jax.records.record import Record
from hqnn_jax.records.scores import METRICS, get_metric
from hqnn_jax.settings import describe
from hqnn_jax.training import Recipe
from hqnn_jax.training.recipe import MONITORS


class RankedRun:
    """One dataset, its splits and a metric, on which any number of conditions can be ranked."""

    def __init__(
        self,
        dataset: Dataset,
        *,
        cv: Any,
        metric: str | None,
        oversample: bool,
        n_seeds: int,
        seed: int,
        max_samples: int | None = None,
    ) -> None:
        refuse_given_split(dataset, "a ranking")
        self.dataset, self.n_seeds = dataset, n_seeds
        self.metric = metric or ("r2" if dataset.task == "regression" else "balanced_accuracy")
        if not isinstance(self.metric, str):
            raise InputError("Here metric is a name, such as 'pr_auc'; run_benchmark also takes a function.")
        self.needs_probabilities = get_metric(dataset.task, self.metric).needs_probabilities
        splitter = _splitter(cv) if max_samples is None else Subsample(_splitter(cv), max_samples)
        if not isinstance(oversample, bool):
            raise InputError(f"oversample is True or False, not {oversample!r}.")
        check_seeds(seed, n_seeds)
        check_size(splitter, n_seeds)
        self.data = split_dataset(dataset, splitter, seed, oversampled=oversample)
        self._shared: dict[str, Any] = {"splits": splitter, "n_seeds": n_seeds, "seed": seed, "tuning": None}

    def experiment(
        self, conditions: Mapping[str, Condition], analysis: Analysis, tuning: Tuning | None = None
    ) -> Experiment:
        settings: dict[str, Any] = self._shared | {"tuning": tuning, "analysis": analysis}
        return Experiment({self.dataset.name: self.dataset}, conditions, **settings)

    def record_without_fits(self, analysis: Analysis) -> Record:
        """For a dry run, or where no condition is left to train."""
        settings = {name: describe(value) for name, value in {**self._shared, "analysis": analysis}.items()}
        return empty_record({"conditions": {}, **settings}, {self.dataset.name: self.data}, {})

    def recipe(self, recipe: Recipe | None) -> Recipe:
        """The recipe, with a default monitor replaced by the metric, since it also picks the threshold."""
        recipe = Recipe() if recipe is None else recipe
        if not isinstance(recipe, Recipe):
            raise InputError(f"recipe must be a Recipe, not {recipe!r}.")
        recipe.for_task(self.dataset.task)
        if self.metric not in METRICS[self.dataset.task]:
            recipe = replace(recipe, metric=self.metric)
        if recipe.sets("monitor") or recipe.metric is not None:
            return recipe
        monitor = "loss" if self.needs_probabilities else self.metric
        return replace(recipe, monitor=monitor) if monitor in MONITORS else recipe

    def most_fit_rows(self, oversample: bool) -> int:
        return capacity(self.data, oversample).fit

    def refusals(self, conditions: Mapping[str, Condition]) -> dict[str, str]:
        """Why the runner would refuse each condition that it would. Nothing is compiled."""
        if not conditions:
            return {}
        setup, reasons = RunSetup(self.experiment(conditions, Overview()), {self.dataset.name: self.data}), {}
        for name in conditions:
            try:
                check_condition(setup, self.dataset.name, name)
            except Exception as error:
                reasons[name] = reason_of(error)
        return reasons


def dataset_of(X: Any, y: Any, task: str) -> Dataset:
    """From features and labels, or from a `Dataset`, a path or a built-in name alone."""
    check_choice("task", task, [*TASKS, "classification"])
    labelled = isinstance(X, Dataset | str | os.PathLike)
    if labelled == (y is not None):
        raise InputError("Pass X and y, or else a Dataset, a path or a built-in name with no y.")
    if isinstance(X, Dataset):
        kind = "regression" if X.task == "regression" else "classification"
        if task not in ("auto", kind, X.task):
            raise InputError(f"{X.name!r} was loaded as {X.task}, not {task}; pass the task when loading it.")
        return X

    def read(task: str) -> Dataset:
        return load_dataset(X, task=task) if labelled else as_dataset((X, y), task=task)

    if task != "classification":
        return read(task)
    dataset = read("multiclass")
    return dataset if len(dataset.classes) > 2 else read("binary")


def _splitter(cv: Any) -> Any:
    if hasattr(cv, "get_n_splits"):
        raise InputError(
            f"{type(cv).__name__} sets no validation rows aside; pass cv a number, Folds or ForwardFolds."
        )
    check_folds(cv)
    return cv if hasattr(cv, "split") and not isinstance(cv, str) else Folds(cv)
