"""The lead of a model over a rival on one test set, by a paired bootstrap over its rows and the seeds.

The scores form a table of rows by seeds. What the seeds have in common under the same resampled rows is
the rows' share of the variance. The spread between seeds holds all the rest, and its share is known exactly,
so seeds need no drawing.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hqnn_jax import evaluation as ev
from hqnn_jax.evaluation.metrics import count_formula
from hqnn_jax.evaluation.significance.corrected_t import Estimate
from hqnn_jax.records.metric import MetricLike
from hqnn_jax.records.record import DatasetRecord, FitKey, FitRecord, Record
from hqnn_jax.records.scores import get_metric, predictions, score

# Resamples, and the most fits that are scored on each. A score of counts takes one product for all fits.
_OF_COUNTS, _OF_OTHERS = (1000, 64), (300, 8)


@dataclass(frozen=True)
class Uncertain:
    """A mean score or lead, with the variance that other test rows and other seeds would give it."""

    mean: float
    row_variance: float
    seed_variance: float
    row_degrees: int
    n_seeds: int

    @property
    def estimate(self) -> Estimate:
        """With the degrees of freedom of Welch and Satterthwaite. They are 0 where nothing varies."""
        variance = self.row_variance + self.seed_variance
        if not variance > 0:
            return Estimate(self.mean, np.nan, 0)
        doubt = self.row_variance**2 / self.row_degrees + self.seed_variance**2 / (self.n_seeds - 1)
        return Estimate(self.mean, float(np.sqrt(variance)), max(int(variance**2 / doubt), 1))


@dataclass(frozen=True)
class Bootstrap:
    """The `lead` of a model over its rival, and the `scores` of the two. Higher is better in all."""

    lead: Uncertain
    scores: tuple[Uncertain, Uncertain]


def bootstrap_lead(
    record: Record, dataset: str, model: str, rival: str, metric: MetricLike, *, swept: str | None = None
) -> Bootstrap:
    """On the splits and seeds that both have. It is NaN if a fit failed, or if there is only one of each.

    The seeds of one split share its validation rows, so with several splits each split counts as one seed.
    """
    data, sides = record.datasets[dataset], [(model, swept), (rival, None)]
    found = get_metric(data.task, metric)
    n_splits, n_seeds = map(min, record.extent(dataset, model), record.extent(dataset, rival))
    scores = found.sign * np.array(
        [record.condition_scores(dataset, name, metric, swept=at)[:n_splits, :n_seeds] for name, at in sides]
    )
    scores = scores.mean(axis=2) if n_splits > 1 else scores[:, 0]
    if scores.shape[1] < 2 or not np.isfinite(scores).all():
        unknown = Uncertain(np.nan, np.nan, np.nan, 1, scores.shape[1])
        return Bootstrap(unknown, (unknown, unknown))
    by_counts = data.task == "binary" and found.function in ev.METRICS.values()
    n_resamples, most_fits = _OF_COUNTS if by_counts else _OF_OTHERS
    places = [(at, 0) if n_splits > 1 else (0, at) for at in range(min(scores.shape[1], most_fits))]
    fits = [(record.fits[FitKey(dataset, name, *place)], at) for name, at in sides for place in places]
    outputs = [(fit, fit.test_logits if at is None else fit.swept_logits[at]) for fit, at in fits]
    y = data.y[data.splits[0].test]
    draws = _draws(data, y, n_resamples, np.random.default_rng(record.settings["seed"]))
    resampled = (
        _of_counts(metric, y, outputs, draws) if by_counts else _of_any(data, metric, y, outputs, draws)
    )
    first, second = np.split(resampled[np.isfinite(resampled).all(axis=1)], 2, axis=1)
    degrees = max(min(_n_independent(data, y), len(first)) - 1, 1)
    return Bootstrap(
        _uncertain(scores[0] - scores[1], first - second, degrees),
        (_uncertain(scores[0], first, degrees), _uncertain(scores[1], second, degrees)),
    )


def _uncertain(by_seed: np.ndarray, resampled: np.ndarray, row_degrees: int) -> Uncertain:
    covariance = np.cov(resampled, rowvar=False)
    shared = float(covariance[np.triu_indices(len(covariance), 1)].mean())
    n_seeds = len(by_seed)
    return Uncertain(
        float(by_seed.mean()), max(shared, 0.0), float(by_seed.var(ddof=1) / n_seeds), row_degrees, n_seeds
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


def _n_independent(data: DatasetRecord, y: np.ndarray) -> int:
    """The rows or groups of the rarest class, on which a score mostly rests."""
    units = _units(data)
    return min(len(np.unique(units[y == code])) for code in np.unique(y)) if data.classes else units.max() + 1


def _of_counts(
    metric: MetricLike,
    y: np.ndarray,
    outputs: Sequence[tuple[FitRecord, np.ndarray]],
    draws: Iterator[np.ndarray],
) -> np.ndarray:
    formula = count_formula(get_metric("binary", metric).function)
    assert formula is not None
    flags = np.array([predictions("binary", logits, fit.threshold) for fit, logits in outputs], bool).T
    # Rows that no fit flags add to no count of alarms, and on imbalanced data they are most rows.
    flagged = [np.flatnonzero(flags.any(axis=1) & (y == code)) for code in (1, 0)]
    alarms = [flags[rows].astype(float) for rows in flagged]
    counts = [
        (*(weights[rows] @ part for rows, part in zip(flagged, alarms, strict=True)), np.bincount(y, weights))
        for weights in draws
    ]
    hits, false_alarms, sizes = map(np.array, zip(*counts, strict=True))
    return formula(hits, false_alarms, sizes[:, 1:], sizes[:, :1])


def _of_any(
    data: DatasetRecord,
    metric: MetricLike,
    y: np.ndarray,
    outputs: Sequence[tuple[FitRecord, np.ndarray]],
    draws: Iterator[np.ndarray],
) -> np.ndarray:
    resamples = (np.repeat(np.arange(len(y)), weights) for weights in draws)
    return np.array(
        [
            [
                score(data.task, metric, y[rows], z[rows], fit.label_rule, fit.probabilistic)
                for fit, z in outputs
            ]
            for rows in resamples
        ]
    )
