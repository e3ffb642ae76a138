"""Families of paired tests over shared splits: Wilcoxon's test, with the corrected t-test beside it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hqnn_jax import evaluation as ev
from hqnn_jax.errors import InputError
from hqnn_jax.experiments.verdict import wilcoxon_columns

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
    """Friedman's χ² over the conditions that have a score on every split."""
    whole = {name: values for name, values in scores.items() if not np.isnan(values).any()}
    gate = {"n_conditions": len(whole), "statistic": np.nan, "p_value": np.nan, "rejects": False}
    if len(whole) < 2:
        return gate | {"average_ranks": {}}
    test = ev.friedman_test(whole)
    return gate | {
        "statistic": test.statistic,
        "p_value": test.p_value,
        "rejects": bool(test.p_value < alpha),
        "average_ranks": dict(zip(whole, map(float, test.average_ranks), strict=True)),
    }


def compare_pairs(
    scores: Scores, pairs: Sequence[tuple[str, str]], *, test_train_ratio: float, alpha: float
) -> list[dict[str, Any]]:
    """Both tests of each pair, Bonferroni-adjusted for all the pairs. `better` goes by the corrected test.

    An undefined test, as where a fit failed or every split ties, stays missing and keeps its place.
    """
    rows: list[dict[str, Any]] = [
        {"a": a, "b": b, **_both_tests(scores[a], scores[b], test_train_ratio, alpha)} for a, b in pairs
    ]
    for test in ("wilcoxon_p", "corrected_p") if rows else ():
        missing = np.isnan([row[test] for row in rows])
        adjusted = ev.bonferroni_correction(np.where(missing, 1.0, [row[test] for row in rows]))
        for row, p_value in zip(rows, np.where(missing, np.nan, adjusted), strict=True):
            row[f"{test}_adjusted"] = float(p_value)
    for row in rows:
        survives = row["corrected_p_adjusted"] < alpha
        row["supported_by"] = _SUPPORT[row["wilcoxon_p_adjusted"] < alpha, survives]
        row["better"] = row["a" if row["mean_difference"] > 0 else "b"] if survives else None
    return rows


def _both_tests(a: np.ndarray, b: np.ndarray, test_train_ratio: float, alpha: float) -> dict[str, Any]:
    difference = float(np.mean(a - b))
    row = {"mean_difference": difference, "interval": [np.nan, np.nan], "corrected_p": np.nan}
    if np.isnan(difference):
        return row | {"wilcoxon_p": np.nan, "wilcoxon_min_p": np.nan, "rank_biserial": np.nan, "n_pairs": 0}
    try:
        test = ev.corrected_resampled_ttest(a, b, test_train_ratio=test_train_ratio, confidence=1 - alpha)
    except InputError:  # the differences have no spread
        return row | wilcoxon_columns(a, b)
    return row | {"interval": [test.low, test.high], "corrected_p": test.p_value} | wilcoxon_columns(a, b)
