"""Several models on several datasets, compared by rank as in Demšar (2006)."""

import itertools
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from hqnn_jax.errors import InputError, check_count, unknown_name
from hqnn_jax.evaluation.checks import as_numbers, check_between, check_same_length
from hqnn_jax.evaluation.significance.corrections import holm_correction, rejects
from hqnn_jax.evaluation.significance.ties import ROUND_OFF, midranks, round_off

# A (datasets, models) array or DataFrame, or each model's scores under its name.
ScoreTable = ArrayLike | Mapping[Any, ArrayLike]

# Papers print ranks to two decimals or more.
_PRINTED_RANK_ERROR = 0.005
N_SHUFFLES = 9_999
LEAST_SAMPLED_P = 1 / (N_SHUFFLES + 1)
# Counting stops where it would take longer than sampling.
_MOST_COUNTED_SUMS = 300_000


@dataclass(frozen=True)
class FriedmanResult:
    """Friedman's χ² and Iman and Davenport's F, each with its approximate p-value. Go by `decisive_p_value`.

    >>> result = friedman_test([[0.9, 0.8, 0.7], [0.9, 0.7, 0.8]])
    >>> result.statistic, result.iman_davenport, result.n_datasets, result.n_models
    (3.0, 3.0, 2, 3)
    >>> result.decisive_p_value
    0.5
    """

    statistic: float
    p_value: float
    iman_davenport: float
    iman_davenport_p_value: float
    average_ranks: np.ndarray
    n_datasets: int
    n_models: int
    # Each dataset's ranks, where they are known.
    _ranks: np.ndarray | None = field(default=None, repr=False)

    @cached_property
    def decisive_p_value(self) -> float:
        """The permutation p-value, which holds its level with few datasets and with ties.

        It is exact for a small table, and else comes from 9,999 seeded shuffles.
        """
        untied = np.broadcast_to(np.arange(1, self.n_models + 1), (self.n_datasets, self.n_models))
        ranks = untied if self._ranks is None else self._ranks
        return permutation_p_value(ranks, self.n_datasets * np.asarray(self.average_ranks))

    def rejects(self, alpha: float = 0.05) -> bool:
        """Whether the models differ at level `alpha`. This is the gate of every post-hoc test."""
        return rejects(self.decisive_p_value, alpha)


class ControlComparison(NamedTuple):
    """One model against the control. `rank_difference` and `z` are negative when the model ranks better.

    >>> (only,) = compare_to_control([[0.7, 0.9]] * 4, control=0)
    >>> only.model, only.rank_difference, only.z
    (1, -1.0, -2.0)
    """

    model: Any
    rank_difference: float
    z: float
    p_value: float
    p_adjusted: float


def score_table(scores: ScoreTable) -> tuple[np.ndarray, list]:
    """The checked (datasets, models) table in its own precision, and the models' names or positions."""
    names = list(getattr(scores, "columns", ()))
    if isinstance(scores, Mapping):
        check_same_length(**{repr(name): as_numbers(repr(name), column) for name, column in scores.items()})
        names, scores = list(scores), np.array([np.ravel(column) for column in scores.values()]).T
    table = as_numbers("scores", scores, ndim=2)
    if table.shape[1] < 2:
        raise InputError("scores has one column; pass a row per dataset and a column for each of the models.")
    given = np.asarray(scores)
    return given if given.dtype.kind == "f" else table, names or list(range(table.shape[1]))


def column_of(model: Hashable, names: Sequence) -> int:
    """The column of a model given by name or by position."""
    if model in names:
        return names.index(model)
    if isinstance(model, Integral) and 0 <= int(model) < len(names):
        return int(model)
    raise unknown_name("model", model, names)


def average_ranks(scores: ScoreTable, *, higher_is_better: bool = True) -> np.ndarray:
    """Each model's mean rank over the rows of a (datasets, models) table. Rank 1 is best; ties share.

    >>> average_ranks([[0.9, 0.8, 0.7], [0.6, 0.6, 0.5]]).tolist()
    [1.25, 1.75, 3.0]
    """
    return np.mean(_ranks(scores, higher_is_better), axis=0)


def _ranks(scores: ScoreTable, higher_is_better: bool) -> np.ndarray:
    table, _ = score_table(scores)
    losses = table.astype(np.float64) * (-1 if higher_is_better else 1)
    return np.array([midranks(*row) for row in zip(losses, round_off(table), strict=True)])


def friedman_test(scores: ScoreTable, *, higher_is_better: bool = True) -> FriedmanResult:
    """Test whether all the models of a (datasets, models) table rank alike.

    >>> scores = [[0.9, 0.8, 0.7], [0.8, 0.6, 0.7], [0.7, 0.6, 0.5], [0.9, 0.7, 0.6]]
    >>> result = friedman_test(scores)
    >>> result.statistic, round(result.p_value, 4), round(result.decisive_p_value, 4)
    (6.5, 0.0388, 0.0417)
    """
    ranks = _ranks(scores, higher_is_better)
    return replace(friedman_from_ranks(ranks.mean(axis=0), len(ranks)), _ranks=ranks)


def friedman_from_ranks(average_ranks: ArrayLike, n_datasets: int) -> FriedmanResult:
    """`friedman_test` from average ranks, such as a paper prints. They hide ties, so none are assumed.

    F is infinite, with p = 0, when every dataset ranks the models in the same order.

    >>> result = friedman_from_ranks([3.143, 2.000, 2.893, 1.964], 14)
    >>> round(result.statistic, 2), round(result.iman_davenport, 2)
    (9.28, 3.69)
    """
    ranks = _as_average_ranks(average_ranks)
    check_count("The number of datasets", n_datasets, least=2)
    n, k = int(n_datasets), ranks.size
    ceiling = n * (k - 1)
    # Centred, so that the rounding of printed ranks is not multiplied by their size.
    statistic = min(float(ceiling), 12 * n * float(np.sum((ranks - (k + 1) / 2) ** 2)) / (k * (k + 1)))
    unanimous = statistic >= ceiling * (1 - ROUND_OFF)
    f = math.inf if unanimous else (n - 1) * statistic / (ceiling - statistic)
    p_value, f_p_value = special.chdtrc(k - 1, statistic), special.fdtrc(k - 1, (k - 1) * (n - 1), f)
    return FriedmanResult(statistic, float(p_value), f, float(f_p_value), ranks, n, k)


def _as_average_ranks(values: ArrayLike) -> np.ndarray:
    ranks = as_numbers("average_ranks", values)
    k = ranks.size
    check_count("The number of models", k, least=2)
    # The j best models hold at least the ranks 1 to j between them, and all k hold exactly 1 to k.
    excess = np.cumsum(np.sort(ranks) - np.arange(1, k + 1))
    if max(-excess.min(), excess[-1]) > _PRINTED_RANK_ERROR * k + ROUND_OFF:
        raise InputError(
            f"These cannot be the average ranks of {k} models, which lie between 1 and {k} and sum to "
            f"{k * (k + 1) // 2} (these sum to {ranks.sum():g}); pass every model's rank, 1 being best."
        )
    return ranks


def nemenyi_critical_difference(n_models: int, n_datasets: int, alpha: float = 0.05) -> float:
    """The least gap between two average ranks that is significant when all pairs are compared.

    >>> round(nemenyi_critical_difference(4, 14), 2)
    1.25
    """
    # scipy.stats takes several times as long to import as all the rest of this package.
    from scipy.stats import studentized_range

    check_count("n_models", n_models, least=2)
    check_count("n_datasets", n_datasets)
    check_between("alpha", alpha, 0, 1, example=0.05)
    q = float(studentized_range.ppf(1 - alpha, n_models, np.inf)) / math.sqrt(2)
    return q * _rank_standard_error(n_models, n_datasets)


def compare_to_control(
    scores: ScoreTable, control: Hashable, *, higher_is_better: bool = True, gate: bool = True
) -> list[ControlComparison]:
    """Two-sided z-tests of every other model's average rank against the control's, Holm-adjusted.

    `control` is a column's position, or its name in a DataFrame or mapping. Models are reported likewise.
    `p_adjusted` is raised to the Friedman test's `decisive_p_value`, so that no model differs unless that
    test rejects; `gate=False` leaves Holm's value.

    >>> scores = {"mlp": [0.7] * 6, "vqc": [0.8] * 6, "forest": [0.9] * 6}
    >>> [(row.model, round(row.p_adjusted, 4)) for row in compare_to_control(scores, "mlp")]
    [('vqc', 0.0833), ('forest', 0.0011)]
    """
    table, names = score_table(scores)
    column = column_of(control, names)
    models = list(names if control in names else range(len(names)))
    del models[column]
    by_dataset = _ranks(table, higher_is_better)
    ranks = by_dataset.mean(axis=0)
    differences = np.delete(ranks, column) - ranks[column]
    z = differences / _rank_standard_error(len(names), len(table))
    p_values = 2 * special.ndtr(-np.abs(z))
    adjusted = holm_correction(p_values)
    # Sampling cannot tell smaller p-values apart, so its least one must not hide them.
    if gate and (overall := permutation_p_value(by_dataset, by_dataset.sum(axis=0))) > LEAST_SAMPLED_P:
        adjusted = np.maximum(adjusted, overall)
    numbers = np.column_stack([differences, z, p_values, adjusted]).tolist()
    return [ControlComparison(model, *row) for model, row in zip(models, numbers, strict=True)]


def _rank_standard_error(n_models: int, n_datasets: int) -> float:
    return math.sqrt(n_models * (n_models + 1) / (6 * n_datasets))


def permutation_p_value(ranks: np.ndarray, rank_sums: np.ndarray) -> float:
    """The chance that shuffling each row of `ranks` spreads the columns' sums as widely as `rank_sums`."""
    n, k = ranks.shape
    # Doubled and centred, ranks are whole numbers, so equal spreads compare as equal.
    observed = np.sum((np.rint(2 * rank_sums) - n * (k + 1)) ** 2)
    rows = np.sort(np.rint(2 * ranks).astype(np.int64) - (k + 1), axis=1)
    # In one order, so that the draws owe nothing to the table's. A row that ties throughout adds nothing.
    rows = rows[np.lexsort(rows.T)]
    rows = rows[rows.any(axis=1)]
    if not observed or not len(rows):
        return 1.0
    if counted := _every_shuffle(rows):
        sums, chances = counted
        return min(1.0, float(chances[np.sum(sums**2, axis=1) >= observed].sum()))
    # The table itself counts as one shuffle, which keeps the level (Phipson and Smyth 2010).
    as_wide = np.count_nonzero(np.sum(_sampled_shuffles(rows) ** 2, axis=1) >= observed)
    return (1 + int(as_wide)) / (N_SHUFFLES + 1)


def _every_shuffle(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Each possible set of column sums and its chance, or None if there are too many.

    The models are interchangeable, so sums are kept sorted, and the first row needs no shuffling.
    """
    sums, chances, work = rows[:1], np.ones(1), 0
    k = rows.shape[1]
    for row in rows[1:]:
        work += len(sums) * math.factorial(k)
        if work > _MOST_COUNTED_SUMS:
            return None
        orders = np.array(list(itertools.permutations(row.tolist())))
        grown = np.sort((sums[:, None] + orders).reshape(-1, k), axis=1)
        order = np.lexsort(grown.T)
        grown, shares = grown[order], np.repeat(chances / len(orders), len(orders))[order]
        starts = np.flatnonzero(np.r_[True, np.diff(grown, axis=0).any(axis=1)])
        sums, chances = grown[starts], np.add.reduceat(shares, starts)
    return sums, chances


def _sampled_shuffles(rows: np.ndarray) -> np.ndarray:
    rng, sums = np.random.default_rng(0), np.zeros((N_SHUFFLES, rows.shape[1]))
    for row in rows:
        sums += rng.permuted(np.tile(row, (N_SHUFFLES, 1)), axis=1)
    return sums
