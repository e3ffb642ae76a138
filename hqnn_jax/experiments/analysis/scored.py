"""From a record to a `Lead`: over splits, or on one test set by a paired bootstrap of its rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hqnn_jax import evaluation as ev
from hqnn_jax.evaluation.lead import Lead, estimate_lead, lead_on_one_test_set
from hqnn_jax.evaluation.metrics import RecallAt, count_formula
from hqnn_jax.experiments.analysis.summaries import mean
from hqnn_jax.records.choosing import guesses
from hqnn_jax.records.record import DatasetRecord, Extent, FitKey, FitRecord, Record
from hqnn_jax.records.scores import MetricLike, get_metric, predictions, score

# Resamples, and the most fits that are scored on each. A score of counts takes one product for all fits.
_OF_COUNTS, _OF_OTHERS = (1000, 64), (300, 8)
# None where a guess is already perfect.
_CHANCE = {"mcc": 0.0, "r2": 0.0, "explained_variance": 0.0, "roc_auc": 0.5, "recall": None, "ece": None}


@dataclass(frozen=True, eq=False)
class Scored:
    """One condition's (splits, seeds) test scores, turned so that higher is better.

    `data` holds just those splits. On one test set, `resampled` has some fits' scores as (resamples, fits).
    All conditions get the same resamples.
    """

    data: DatasetRecord
    scores: np.ndarray
    resampled: np.ndarray | None

    @classmethod
    def of(
        cls,
        record: Record,
        dataset: str,
        condition: str,
        metric: MetricLike,
        size: Extent,
        swept: str | None = None,
    ) -> Self:
        data = record.datasets[dataset]
        sign, on_one_test_set = get_metric(data.task, metric).sign, data.has_one_test_set
        data = replace(data, splits=data.splits[: size.n_splits])
        scores = sign * record.condition_scores(dataset, condition, metric, swept=swept)
        scores = scores[: size.n_splits, : size.n_seeds]
        if not (on_one_test_set and np.isfinite(scores).all()):
            return cls(data, scores, None)
        places = np.ndindex((size.n_splits, 1) if size.n_splits > 1 else size)
        fits = [record.fits[FitKey(dataset, condition, *place)].at_level(swept) for place in places]
        return cls(data, scores, sign * _resampled(data, metric, fits, record.settings["seed"]))

    @property
    def folds(self) -> np.ndarray:
        return self.scores.mean(axis=1)

    def lead_over(self, rival: "Scored | float") -> Lead:
        """Over another condition, or over a fixed score."""
        if not isinstance(rival, Scored):
            resampled = None if self.resampled is None else np.full_like(self.resampled, rival)
            rival = Scored(self.data, np.full_like(self.scores, rival), resampled)
        if self.resampled is None or rival.resampled is None:
            return estimate_lead(self.scores, rival.scores, test_train_ratio=self.data.test_train_ratio)
        degrees = _n_independent(self.data) - 1
        return lead_on_one_test_set(self.scores - rival.scores, self.resampled - rival.resampled, degrees)


def chance_level(metric: MetricLike, data: DatasetRecord) -> float | None:
    """The score of the best answer that is the same for every row, as a mean over the splits' test rows."""
    if isinstance(metric, str) and metric in _CHANCE:
        return _CHANCE[metric]
    found = get_metric(data.task, metric)
    if isinstance(found.function, RecallAt):
        # A threshold with k of n negatives above it has, on average, (k + 1)/(n + 1) of new ones above it.
        negatives = np.array([np.sum(data.y[split.validation] == 0) for split in data.splits])
        return mean((found.function.allowed(negatives) + 1) / (negatives + 1))
    best = [
        max(found.sign * found.function(y, guess) for guess in guesses(found.takes, y, len(data.classes)))
        for y in (data.y[split.test] for split in data.splits)
    ]
    return None if np.isnan(best).all() else found.sign * mean(best)


def repeats_test_rows(data: DatasetRecord) -> bool:
    """Whether a row is tested in several splits, so that a test of ranks would count it as new data."""
    return bool(np.bincount(np.concatenate([split.test for split in data.splits])).max() > 1)


def _resampled(data: DatasetRecord, metric: MetricLike, fits: Sequence[FitRecord], seed: int) -> np.ndarray:
    by_counts = data.task == "binary" and get_metric(data.task, metric).function in ev.METRICS.values()
    n_resamples, most_fits = _OF_COUNTS if by_counts else _OF_OTHERS
    y, fits = data.y[data.splits[0].test], fits[:most_fits]
    draws = _draws(data, y, n_resamples, np.random.default_rng(seed))
    if by_counts:
        return _of_counts(metric, y, fits, draws)
    resamples = (np.repeat(np.arange(len(y)), weights) for weights in draws)
    return np.array(
        [
            [
                score(data.task, metric, y[rows], fit.test_logits[rows], fit.label_rule, fit.probabilistic)
                for fit in fits
            ]
            for rows in resamples
        ]
    )


def _draws(
    data: DatasetRecord, y: np.ndarray, count: int, random: np.random.Generator
) -> Iterator[np.ndarray]:
    """How often each row is in a resample. Groups are drawn whole, and a draw that lacks a class is left."""
    units = _units(data)
    n_units = units.max() + 1
    for _ in range(count):
        weights = np.bincount(random.integers(n_units, size=n_units), minlength=n_units)[units]
        if not data.classes or np.bincount(y, weights).all():
            yield weights


def _units(data: DatasetRecord) -> np.ndarray:
    if data.test_groups is None:
        return np.arange(len(data.splits[0].test))
    return np.unique(data.test_groups, return_inverse=True)[1]


def _n_independent(data: DatasetRecord) -> int:
    """The rows or groups of the rarest class, on which a score mostly rests."""
    units, y = _units(data), data.y[data.splits[0].test]
    return min(len(np.unique(units[y == code])) for code in np.unique(y)) if data.classes else units.max() + 1


def _of_counts(
    metric: MetricLike, y: np.ndarray, fits: Sequence[FitRecord], draws: Iterator[np.ndarray]
) -> np.ndarray:
    formula = count_formula(get_metric("binary", metric).function)
    assert formula is not None
    flags = np.array([predictions("binary", fit.test_logits, fit.threshold) for fit in fits], bool).T
    # Rows that no fit flags add to no count of alarms, and on imbalanced data they are most rows.
    flagged = [np.flatnonzero(flags.any(axis=1) & (y == code)) for code in (1, 0)]
    alarms = [flags[rows].astype(float) for rows in flagged]
    counts = [
        (*(weights[rows] @ part for rows, part in zip(flagged, alarms, strict=True)), np.bincount(y, weights))
        for weights in draws
    ]
    hits, false_alarms, sizes = map(np.array, zip(*counts, strict=True))
    return formula(hits, false_alarms, sizes[:, 1:], sizes[:, :1])
