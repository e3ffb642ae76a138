"""The lead of one model over another: the one estimate behind every verdict."""

import math
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from hqnn_jax.errors import InputError
from hqnn_jax.evaluation.checks import check_between
from hqnn_jax.evaluation.significance.ties import round_off

Answer = Literal["yes", "no", "unknown"]

DEFAULT_MARGIN = 0.02


@dataclass(frozen=True)
class Lead:
    """A mean difference in score, whose error follows Student's t distribution.

    Attributes:
        mean: Positive where the model scores above its rival. It is NaN if a score is missing.
        between: The variance of one fit's difference that all seeds of its split share. On one test set, the
            variance that other test rows would give.
        within: The variance that changes from seed to seed.
        n_splits, n_seeds: What the mean is over.
        test_train_ratio: Test rows over training rows, for splits that share rows; 0 for independent ones.
        row_degrees: On one test set, the degrees of freedom of `between`. None for splits.

    >>> lead = Lead(0.05, between=0.0, within=0.001, n_splits=10, n_seeds=1, test_train_ratio=1 / 9)
    >>> round(lead.standard_error, 4), lead.answer()
    (0.0145, 'yes')
    """

    mean: float
    between: float
    within: float
    n_splits: int
    n_seeds: int
    test_train_ratio: float
    row_degrees: int | None = None

    @property
    def standard_error(self) -> float:
        """That of Nadeau and Bengio (2003), with their correction doubled for the part between splits.

        The single correction is too small once the seeds' noise, which needs none, has averaged out.
        """
        of_a_split = self.between + self.within / self.n_seeds
        if self.row_degrees is not None:
            return math.sqrt(of_a_split)
        ratio = self.test_train_ratio
        return math.sqrt((1 / self.n_splits + ratio) * of_a_split + ratio * self.between)

    @property
    def degrees_of_freedom(self) -> int:
        """On one test set, those of Welch and Satterthwaite. They are 0 where nothing varies."""
        if not self.standard_error > 0:
            return 0
        if self.row_degrees is None:
            return self.n_splits - 1
        share_of_rows = self.between / self.standard_error**2
        # The seeds of one split share its validation rows, so with several splits each counts as one seed.
        n_draws = self.n_splits if self.n_splits > 1 else self.n_seeds
        return max(
            int(1 / (share_of_rows**2 / self.row_degrees + (1 - share_of_rows) ** 2 / (n_draws - 1))), 1
        )

    def at(self, n_splits: int, n_seeds: int) -> Self:
        """What a run of another size would probably show."""
        return replace(self, n_splits=n_splits, n_seeds=n_seeds)

    def reach(self, tail: float) -> float:
        """The distance from the mean to the bound that is passed with the probability `tail`."""
        return -float(special.stdtrit(self.degrees_of_freedom, tail)) * self.standard_error

    def interval(self, alpha: float = 0.05) -> list[float]:
        """The two-sided 1 − alpha interval. It is NaN where the differences have no spread."""
        reach = self.reach(alpha / 2)
        return [self.mean - reach, self.mean + reach]

    def upper_bound(self, alpha: float = 0.05) -> float:
        """The one-sided 1 − alpha bound."""
        return self.mean + self.reach(alpha)

    def chance_above(self, value: float) -> float:
        """The share of the lead's t distribution above `value`: the p-value for a true lead below it."""
        if not self.degrees_of_freedom:
            return math.nan
        return float(special.stdtr(self.degrees_of_freedom, (self.mean - value) / self.standard_error))

    @property
    def p_value(self) -> float:
        """Two-sided, for a true lead of zero."""
        return 2 * replace(self, mean=-abs(self.mean)).chance_above(0)

    def smallest_margin(self, alpha: float = 0.05) -> float:
        """With any larger margin, the answer is yes or no wherever the mean lies."""
        return self.reach(alpha / 2) + self.reach(alpha)

    def answer(self, margin: float = DEFAULT_MARGIN, alpha: float = 0.05) -> Answer:
        """Whether the model gains on its rival. A gain that is surely below the margin does not count."""
        if self.upper_bound(alpha) < margin:
            return "no"
        return "yes" if self.interval(alpha)[0] > 0 else "unknown"


def estimate_lead(scores: ArrayLike, rival_scores: ArrayLike, *, test_train_ratio: float) -> Lead:
    """The lead from paired test scores, of shape (splits,) or (splits, seeds), where higher is better.

    `test_train_ratio` is test rows over training rows: 1/(k − 1) for k folds, repeated or not. Pass 0 for
    scores that share no rows, such as one for each table.

    >>> lead = estimate_lead([0.68, 0.71, 0.65, 0.70], [0.56, 0.57, 0.54, 0.55], test_train_ratio=1 / 3)
    >>> round(lead.mean, 3), [round(end, 3) for end in lead.interval()], lead.answer(margin=0.02)
    (0.13, [0.074, 0.186], 'yes')
    """
    if test_train_ratio != 0:
        check_between("test_train_ratio", test_train_ratio, 0, np.inf, example=0.25)
    ours, theirs = np.asarray(scores), np.asarray(rival_scores)
    if ours.shape != theirs.shape or ours.ndim not in (1, 2) or not ours.size:
        raise InputError(
            f"The scores have the shapes {ours.shape} and {theirs.shape}; give both models one score for "
            "each split, or for each split and seed."
        )
    differences = (ours.astype(np.float64) - theirs).reshape(len(ours), -1)
    n_splits, n_seeds = differences.shape
    mean, by_split, total, within = float(differences.mean()), differences.mean(axis=1), 0.0, 0.0
    if np.ptp(by_split) > max(round_off(ours).max(), round_off(theirs).max()):
        total = float(by_split.var(ddof=1))
        within = min(float(differences.var(axis=1, ddof=1).mean()), total * n_seeds) if n_seeds > 1 else 0.0
    between = max(total - within / n_seeds, 0.0)
    return Lead(mean, between, within, n_splits, n_seeds, float(test_train_ratio))


def lead_on_one_test_set(differences: np.ndarray, resampled: np.ndarray, row_degrees: int) -> Lead:
    """From the (splits, seeds) differences, and those of some fits on resampled rows, as (resamples, fits).

    What the fits have in common under the same resample is the rows' share of the variance. The spread
    between seeds holds all the rest, and its share is known exactly, so seeds need no drawing.
    """
    n_splits, n_seeds = differences.shape
    draws = differences.mean(axis=1) if n_splits > 1 else differences[0]
    resampled, between, within = resampled[np.isfinite(resampled).all(axis=1)], 0.0, 0.0
    if min(len(draws), *resampled.shape) > 1:
        covariance = np.cov(resampled, rowvar=False)
        between = max(float(covariance[np.triu_indices(len(covariance), 1)].mean()), 0.0)
        within = float(draws.var(ddof=1)) / len(draws) * n_seeds
    degrees = max(min(row_degrees, len(resampled) - 1), 1)
    return Lead(float(differences.mean()), between, within, n_splits, n_seeds, 0.0, degrees)
