"""Families of paired tests over shared splits: Wilcoxon's test, with the corrected t-test beside it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hqnn_jax import evaluation as ev
from hqnn_jax.evaluation.significance.corrections import rejects
from hqnn_jax.evaluation.significance.paired import adjusted, paired_tests

# {condition: its score on each split}. NaN marks a failed fit.
Scores = Mapping[str, np.ndarray]

BOTH, WILCOXON_ONLY, CORRECTED_ONLY, NEITHER = "both", "wilcoxon only", "corrected only", "neither"
_SUPPORT = {
    (True, True): BOTH,
    (True, False): WILCOXON_ONLY,
    (False, True): CORRECTED_ONLY,
    (False, False): NEITHER,
}


def friedman_gate(scores: Scores, alpha: float) -> dict[str, Any]:
    """The Friedman test over the conditions that have a score on every split."""
    whole = {name: values for name, values in scores.items() if not np.isnan(values).any()}
    gate = {"n_conditions": len(whole), "statistic": np.nan, "p_value": np.nan, "rejects": False}
    if len(whole) < 2:
        return gate | {"decisive_p_value": np.nan, "average_ranks": {}}
    test = ev.friedman_test(whole)
    return gate | {
        "statistic": test.statistic,
        "p_value": test.p_value,
        "decisive_p_value": test.decisive_p_value,
        "rejects": test.rejects(alpha),
        "average_ranks": dict(zip(whole, map(float, test.average_ranks), strict=True)),
    }


def compare_pairs(
    scores: Scores, pairs: Sequence[tuple[str, str]], *, test_train_ratio: float, alpha: float
) -> list[dict[str, Any]]:
    """Both tests of each pair, Bonferroni-adjusted for all the pairs. `better` goes by the corrected test.

    An undefined test, as where a fit failed or every split ties, stays missing and keeps its place.
    """
    rows: list[dict[str, Any]] = [
        {"a": a, "b": b} | paired_tests(scores[a], scores[b], test_train_ratio, alpha=alpha).columns()
        for a, b in pairs
    ]
    for test in ("wilcoxon_p", "corrected_p"):
        for row, p_value in zip(rows, adjusted((row[test] for row in rows), "bonferroni"), strict=True):
            row[f"{test}_adjusted"] = p_value
    for row in rows:
        survives = rejects(row["corrected_p_adjusted"], alpha)
        row["supported_by"] = _SUPPORT[rejects(row["wilcoxon_p_adjusted"], alpha), survives]
        row["better"] = row["a" if row["mean_difference"] > 0 else "b"] if survives else None
    return rows
