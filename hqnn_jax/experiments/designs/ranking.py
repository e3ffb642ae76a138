"""What `baseline` and `search` both settle first: the data, the folds, the metric, and who cannot run."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils import resample

from hqnn_jax.data import Dataset, Folds, Split
from hqnn_jax.data.dataset import refuse_given_split
from hqnn_jax.data.given_splits import splitter_for
from hqnn_jax.errors import InputError, check_count
from hqnn_jax.experiments.analysis.comparison import check_folds
from hqnn_jax.experiments.analysis.result import Analysis, Overview
from hqnn_jax.experiments.running.checks import check_condition, reason_of
from hqnn_jax.experiments.running.runner import empty_record
from hqnn_jax.experiments.running.schedule import capacity, check_size, split_dataset
from hqnn_jax.experiments.running.setup import RunSetup
from hqnn_jax.experiments.spec.experiment import Condition, Experiment, check_seeds
from hqnn_jax.experiments.spec.tuning import Tuning
from hqnn_jax.records.record import Record
from hqnn_jax.records.scores import get_metric
from hqnn_jax.settings import describe
from hqnn_jax.training.recipe import Recipe, as_recipe


@dataclass(frozen=True)
class Subsample:
    """The splits that `splits` makes of `n_rows` rows.

    Sampling here, and not in the dataset, leaves the record with the whole file's hash and row numbers.
    """

    splits: Any
    n_rows: int

    def __post_init__(self) -> None:
        check_count("max_samples", self.n_rows)

    def split(self, dataset: Dataset, seed: int) -> list[Split]:
        strata = None if dataset.task == "regression" else dataset.y
        everything, size = np.arange(dataset.n_samples), min(self.n_rows, dataset.n_samples)
        rows = np.sort(
            resample(everything, replace=False, n_samples=size, stratify=strata, random_state=seed)
        )
        try:
            if strata is not None and len(np.unique(strata[rows])) < len(dataset.classes):
                raise InputError("One class has no row left.")
            splits = self.splits.split(dataset.take(rows), seed)
        except InputError as error:
            raise InputError(
                f"A sample of {size:,} rows is too small; raise max_samples (--max-samples). {error}"
            ) from None
        return [Split(*(rows[part] for part in split)) for split in splits]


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
        splitter = splitter_for(_splitter(cv), [dataset])
        splitter = splitter if max_samples is None else Subsample(splitter, max_samples)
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

    def recipe(self, given: Recipe | Mapping[str, Any] | None) -> Recipe:
        """The recipe, which stops training and picks the threshold by the metric unless it has its own."""
        recipe = as_recipe(given)
        recipe = replace(recipe, metric=recipe.metric or self.metric)
        recipe.for_task(self.dataset.task)
        return recipe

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


def check_rankable(experiment: Any, metric: str) -> None:
    """Refuse an experiment whose record is no ranking."""
    if len(experiment.datasets) != 1:
        raise InputError("A ranking is of one dataset; run each dataset on its own.")
    get_metric(next(iter(experiment.datasets.values())).task, metric)
    check_folds(experiment.splits)


def _splitter(cv: Any) -> Any:
    if hasattr(cv, "get_n_splits"):
        raise InputError(
            f"{type(cv).__name__} sets no validation rows aside; pass cv a number, Folds or ForwardFolds."
        )
    check_folds(cv)
    return cv if hasattr(cv, "split") and not isinstance(cv, str) else Folds(cv)
