"""A table as stacked folds of arrays, prepared as a run prepares them, for `jax.vmap` over `training.fit`."""

import operator
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import numpy as np
from sklearn.dummy import DummyClassifier

from hqnn_jax.data import Folds, as_dataset
from hqnn_jax.errors import InputError
from hqnn_jax.evaluation import BaseRateScaler
from hqnn_jax.evaluation.metrics import RecallAt
from hqnn_jax.experiments.running.schedule import split_datasets
from hqnn_jax.experiments.running.setup import RunSetup
from hqnn_jax.experiments.spec.experiment import Condition, Experiment, Splitter
from hqnn_jax.records.choosing import choose_threshold
from hqnn_jax.records.record import FitKey
from hqnn_jax.records.scores import Metric, MetricLike, get_metric, primary_metric, probabilities, score
from hqnn_jax.training import Fit, Recipe, Rows
from hqnn_jax.training.unused_settings import refuse_unused


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class PreparedFolds:
    """A PyTree whose leaves have a leading axis of folds. Under `jax.vmap`, or as `folds[i]`, it is one fold.

    Attributes:
        fit, validation, test: `Rows`, padded with zeros to the longest fold and the most columns.
        target_offset, target_scale: A regression's `y` is standardised; it stands for offset + scale × y.
        classes: The label of each class code; empty for regression.
        test_train_ratio: Test rows over training rows, as `estimate_lead` takes it.
    """

    fit: Rows
    validation: Rows
    test: Rows
    target_offset: Any
    target_scale: Any
    classes: tuple[Any, ...] = field(metadata={"static": True})
    test_train_ratio: float = field(metadata={"static": True})

    @property
    def task(self) -> str:
        """One of "binary", "multiclass" and "regression"."""
        return str(self.fit.task)

    @property
    def n_features(self) -> int:
        """The width of a prepared row."""
        return int(self.fit.x.shape[-1])

    def __len__(self) -> int:
        return len(self.target_scale)

    def __getitem__(self, index: Any) -> "PreparedFolds":
        fold: PreparedFolds = jax.tree.map(lambda leaf: leaf[index], self)
        return fold

    def scores(self, fits: Fit, test_logits: Any, metric: MetricLike | None = None) -> np.ndarray:
        """Each fit's test score, by default MCC or r2; NaN where it diverged.

        The first axis of `fits` and of their logits for `test.x` runs over the folds, and any others follow.
        """
        found = get_metric(self.task, primary_metric(self.task) if metric is None else metric)
        fits, logits = jax.device_get(fits._replace(params=None)), np.asarray(test_logits, np.float64)
        shape = np.shape(fits.diverged)
        if shape[:1] != (len(self),) or logits.shape[: len(shape) + 1] != (*shape, self.test.capacity):
            raise InputError(
                f"There are {len(self)} folds of {self.test.capacity} test rows, but the fits have the shape "
                f"{shape} and their logits {logits.shape}; map over the folds last, so that they come first."
            )
        scores = np.full(shape, np.nan)
        for place in map(tuple, np.argwhere(~fits.diverged)):
            fit = jax.tree.map(operator.itemgetter(place), fits)
            scores[place] = self[place[0]]._score(fit, logits[place], found)
        return scores

    def _score(self, fit: Fit, logits: np.ndarray, metric: Metric) -> float:
        y, logits = self.test.y[: self.test.count], logits[: self.test.count]
        if self.task == "regression":
            y, logits = (self.target_offset + self.target_scale * np.float64(each) for each in (y, logits))
            return score(self.task, metric, y, logits, np.nan, probabilistic=True)
        count = self.validation.count
        seen_y, seen = self.validation.y[:count], np.asarray(fit.validation_logits)[:count]
        if self.task == "binary" and logits.ndim == 2:
            raise InputError("Give a model of two classes one output a row (n_outputs=1).")
        threshold = 0.5
        if isinstance(metric.function, RecallAt):
            threshold = choose_threshold(metric, seen_y, probabilities(seen))
        elif metric.takes == "labels" and self.task == "binary":
            logits = np.where(logits >= fit.logit_threshold, 1.0, -1.0)
        elif metric.needs_probabilities and fit.is_shifted:
            logits = BaseRateScaler.fit(seen, seen_y).logits(logits)
        return score(self.task, metric, y, logits, threshold, probabilistic=True)


def prepare_folds(
    data: Any,
    splits: Splitter | None = None,
    *,
    preprocess: Any = None,
    oversample: bool = False,
    seed: int = 0,
) -> PreparedFolds:
    """Split a table, and encode and scale each fold by its own fit rows. The rows are those of `run`.

    Args:
        data: A `Dataset`, a pair (X, y), a path or a built-in name.
        splits: By default `Folds(10)`. Copies, groups and times are kept to, as in any experiment.
        preprocess: A scikit-learn transformer, fitted on each fold's encoded fit rows.
        oversample: Run SMOTE on the fit rows.
        seed: The root of the splits and of the preprocessing's random choices.

    >>> x = np.random.default_rng(0).normal(size=(100, 3))
    >>> folds = prepare_folds((x, x.sum(axis=1) > 0), Folds(5))
    >>> len(folds), folds.test.x.shape, folds.test_train_ratio
    (5, (5, 20, 3), 0.25)
    """
    dataset = as_dataset(data)
    refuse_unused(Recipe(), dataset.task, oversample=oversample)
    # Rows never depend on the learner.
    conditions = {"rows": Condition(DummyClassifier(), preprocess=preprocess, oversample=oversample)}
    splitter = Folds() if splits is None else splits
    experiment = Experiment({dataset.name: dataset}, conditions, splits=splitter, seed=seed)
    setup = RunSetup(experiment, split_datasets(experiment))
    record = setup.datasets[dataset.name]
    for finding in record.findings:
        finding.log()
    folds = [setup.rows(FitKey(dataset.name, "rows", index)) for index in range(len(record.splits))]
    tests = [
        (fold.test_x, y if dataset.classes else (y - fold.target.offset) / fold.target.scale)
        for fold, y in zip(folds, (record.y[split.test] for split in record.splits), strict=True)
    ]
    width = max(fold.n_features for fold in folds)

    def stacked(parts: list[tuple[np.ndarray, np.ndarray]]) -> Rows:
        length = max(len(y) for _, y in parts)
        rows = [Rows.of(np.pad(x, [(0, 0), (0, width - x.shape[1])]), y, length=length) for x, y in parts]
        return replace(jax.tree.map(lambda *leaves: np.stack(leaves), *rows), task=dataset.task)

    n_made = np.array([fold.n_made for fold in folds], np.int32) if oversample else None
    return PreparedFolds(
        replace(stacked([fold.fit for fold in folds]), n_made=n_made),
        stacked([fold.validation for fold in folds]),
        stacked(tests),
        np.array([fold.target.offset for fold in folds]),
        np.array([fold.target.scale for fold in folds]),
        classes=dataset.classes,
        test_train_ratio=record.test_train_ratio,
    )
