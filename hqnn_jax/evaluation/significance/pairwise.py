"""A family of Wilcoxon tests behind a Friedman gate."""

import itertools
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hqnn_jax.errors import InputError, check_choice
from hqnn_jax.evaluation.checks import check_between
from hqnn_jax.evaluation.scores import Printout
from hqnn_jax.evaluation.significance.corrections import CORRECTIONS, adjusted, rejects
from hqnn_jax.evaluation.significance.friedman import (
    FriedmanResult,
    ScoreTable,
    column_of,
    friedman_test,
    score_table,
)
from hqnn_jax.evaluation.significance.wilcoxon import SignedRanks

_SHOWN = ("a", "b", "mean_difference", "rank_biserial", "p_value", "p_adjusted", "significant")


@dataclass(frozen=True, repr=False)
class PairwiseResult:
    """The Friedman test, and one dict per pair in `rows`, which is empty if the gate stayed shut.

    A row has `a`, `b`, `mean_difference` and `rank_biserial` (of a − b), `statistic`, `n`, `p_value`,
    `min_p_value`, `p_adjusted`, `significant`, and `better`: the winner if significant, else None.

    >>> print(pairwise_wilcoxon({"vqc": [0.7, 0.9], "mlp": [0.8, 0.8]}))
    Friedman p = 1; Wilcoxon tests with the Holm correction at alpha = 0.05
    Note: The Friedman test does not reject, so no pair was tested.
    """

    friedman: FriedmanResult
    rows: list[dict[str, Any]]
    correction: str
    alpha: float

    def _table(self) -> Printout:
        title = (
            f"Friedman p = {self.friedman.decisive_p_value:.3g}; "
            f"Wilcoxon tests with the {self.correction.title()} correction at alpha = {self.alpha:g}"
        )
        notes = [] if self.rows else ["The Friedman test does not reject, so no pair was tested."]
        return Printout("pairs", title, self.rows, {key: key for key in _SHOWN}, notes)

    def __repr__(self) -> str:
        return self._table().to_text()

    def _repr_html_(self) -> str:
        return self._table()._repr_html_()


def pairwise_wilcoxon(
    scores: ScoreTable,
    *,
    pairs: Iterable[tuple[Hashable, Hashable]] | None = None,
    correction: str = "holm",
    alpha: float = 0.05,
    higher_is_better: bool = True,
    gate: bool = True,
) -> PairwiseResult:
    """Two-sided Wilcoxon tests of all pairs of models, or of `pairs`, adjusted by "holm" or "bonferroni".

    `scores` is a (datasets, models) array or DataFrame, or a mapping from names to scores. No pair is tested
    unless the Friedman test of all models rejects at `alpha`; `gate=False` suits a family fixed in advance.
    A pair that ties everywhere has NaN p-values, and still counts in the size of the family.

    >>> import numpy as np
    >>> mlp = np.linspace(0.5, 0.7, 8)
    >>> print(pairwise_wilcoxon({"mlp": mlp, "vqc": mlp, "forest": mlp + 0.1}))
    Friedman p = 0.000457; Wilcoxon tests with the Holm correction at alpha = 0.05
    a    b       mean_difference  rank_biserial  p_value  p_adjusted  significant
    mlp  vqc              0.0000         0.0000      n/a         n/a           no
    mlp  forest          -0.1000        -1.0000   0.0078      0.0234          yes
    vqc  forest          -0.1000        -1.0000   0.0078      0.0234          yes
    """
    check_choice("correction", correction, CORRECTIONS)
    check_between("alpha", alpha, 0, 1, example=0.05)
    table, names = score_table(scores)
    family = _family(pairs, names)
    friedman = friedman_test(table, higher_is_better=higher_is_better)
    if gate and not friedman.rejects(alpha):
        return PairwiseResult(friedman, [], correction, alpha)
    tests = [SignedRanks.of(table[:, i], table[:, j]) for i, j in family]
    p_values = adjusted((test.wilcoxon_p for test in tests), correction)
    rows = []
    for (i, j), test, p_adjusted in zip(family, tests, p_values, strict=True):
        winner, n = names[i if (test.rank_biserial > 0) == higher_is_better else j], test.n_pairs
        difference = float(np.mean(table[:, i].astype(np.float64) - table[:, j]))
        # The ranks sum to n(n + 1)/2, and W⁺ is a whole or a half number.
        statistic = round((1 + test.rank_biserial) * n * (n + 1) / 2) / 2 if n else np.nan
        rows.append(
            {"a": names[i], "b": names[j], "mean_difference": difference, "rank_biserial": test.rank_biserial}
            | {"statistic": statistic, "n": n, "p_value": test.wilcoxon_p, "min_p_value": test.wilcoxon_min_p}
            | {"p_adjusted": p_adjusted, "significant": rejects(p_adjusted, alpha)}
            | {"better": winner if rejects(p_adjusted, alpha) else None}
        )
    return PairwiseResult(friedman, rows, correction, alpha)


def _family(pairs: Iterable[tuple[Hashable, Hashable]] | None, names: list) -> list[tuple[int, int]]:
    if pairs is None:
        return list(itertools.combinations(range(len(names)), 2))
    listed = list(pairs)
    if not listed or any(not isinstance(pair, tuple | list) or len(pair) != 2 for pair in listed):
        raise InputError(f"pairs must be a list of pairs of models, such as [{tuple(names[:2])!r}].")
    family = [(column_of(a, names), column_of(b, names)) for a, b in listed]
    if len({frozenset(pair) for pair in family if pair[0] != pair[1]}) < len(family):
        raise InputError("pairs repeats a pair or sets a model against itself; list each comparison once.")
    return family
