"""The lead of one model over another, and how its error would shrink with more splits and seeds."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from hqnn_jax.experiments.analysis.fixed_test import Uncertain
from hqnn_jax.experiments.analysis.pairs import pair_of
from hqnn_jax.experiments.analysis.verdict import Pair
from hqnn_jax.records.metric import MetricLike
from hqnn_jax.records.record import Extent, Record


@dataclass(frozen=True)
class Lead:
    """A mean difference in score, with the variance of one fit's difference in two parts.

    Attributes:
        between: The part that all seeds of a split share.
        within: The part that changes from seed to seed.
        test_train_ratio: The correction of Nadeau and Bengio for splits that share rows.
    """

    mean: float
    size: Extent
    between: float
    within: float
    test_train_ratio: float

    @classmethod
    def of(cls, differences: np.ndarray, test_train_ratio: float) -> Self:
        """From (splits, seeds) differences."""
        size = Extent(*differences.shape)
        total = float(differences.mean(axis=1).var(ddof=1))
        within = float(differences.var(axis=1, ddof=1).mean()) if size.n_seeds > 1 else 0.0
        within = min(within, total * size.n_seeds)
        return cls(float(differences.mean()), size, total - within / size.n_seeds, within, test_train_ratio)

    def at(self, size: Extent) -> Self:
        """What a run of another size would probably show."""
        return replace(self, size=size)

    @property
    def standard_error(self) -> float:
        """That of the corrected resampled t-test, with its correction doubled for the part between splits.

        The single correction is too small once the seeds' noise, which needs none, has averaged out.
        """
        corrected = (1 / self.size.n_splits + self.test_train_ratio) * (
            self.between + self.within / self.size.n_seeds
        )
        return math.sqrt(max(corrected + self.test_train_ratio * self.between, 0))

    @property
    def degrees_of_freedom(self) -> int:
        return self.size.n_splits - 1

    def reach(self, tail: float) -> float:
        """The distance from the mean to the bound that is passed with the probability `tail`."""
        return -float(special.stdtrit(self.degrees_of_freedom, tail)) * self.standard_error

    def smallest_margin(self, alpha: float) -> float:
        """With any larger margin, the answer is yes or no wherever the mean lies."""
        return self.reach(alpha / 2) + self.reach(alpha)


@dataclass(frozen=True)
class OneTestSetLead(Lead):
    """On one test set the parts come from a bootstrap, and `between` is the variance from its rows."""

    row_degrees: int

    @classmethod
    def of_bootstrap(cls, lead: Uncertain, size: Extent) -> Self:
        return cls(
            lead.mean, size, lead.row_variance, lead.seed_variance * size.n_seeds, 0.0, lead.row_degrees
        )

    @property
    def standard_error(self) -> float:
        return math.sqrt(self.between + self.within / self.size.n_seeds)

    @property
    def degrees_of_freedom(self) -> int:
        n_splits, n_seeds = self.size
        parts = self.between, self.within / n_seeds, self.row_degrees
        return (
            Uncertain(self.mean, *parts, n_splits if n_splits > 1 else n_seeds).estimate.degrees_of_freedom
            or 1
        )


def measure(
    record: Record, dataset: str, rival: str, metric: MetricLike, margin: float | None
) -> tuple[Pair, Lead]:
    """The first condition against `rival`, on the splits that both have."""
    model = record.conditions[0]
    size = Extent(*map(min, record.extent(dataset, model), record.extent(dataset, rival)))
    pair = pair_of(record, dataset, model, rival, metric, margin=margin)
    pair = replace(pair, scores=pair.scores[: size.n_splits], rival_scores=pair.rival_scores[: size.n_splits])
    if pair.bootstrap is not None:
        return pair, OneTestSetLead.of_bootstrap(pair.bootstrap.lead, size)
    ours, theirs = (
        pair.sign * record.condition_scores(dataset, name, metric)[: size.n_splits, : size.n_seeds]
        for name in (model, rival)
    )
    return pair, Lead.of(ours - theirs, pair.test_train_ratio)
