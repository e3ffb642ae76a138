"""From paired fold scores to an outcome and one plain sentence."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hqnn_jax import evaluation as ev
from hqnn_jax.errors import InputError, check_choice
from hqnn_jax.experiments.summaries import mean

TESTS = {"corrected-t": "corrected t-test", "wilcoxon": "Wilcoxon test"}
_ROUND_OFF = 1e-12


@dataclass(frozen=True, kw_only=True)
class Rule:
    """How a difference is judged."""

    alpha: float = 0.05
    margin: float = 0.02
    test: str = "corrected-t"

    def __post_init__(self) -> None:
        check_choice("test", self.test, TESTS)
        if not 0 < self.alpha < 0.5:
            raise InputError(f"alpha must lie between 0 and 0.5, such as 0.05, not {self.alpha!r}.")
        if not 0 < self.margin < math.inf:
            raise InputError(
                f"margin must be a positive score difference, such as 0.02, not {self.margin!r}."
            )


@dataclass(frozen=True, eq=False)
class Pair:
    """The fold scores of a model and of its rival, higher being better. NaN marks a fold with no score."""

    scores: np.ndarray
    rival_scores: np.ndarray
    test_train_ratio: float
    n_failed: int = 0
    name: str = "the hybrid"
    rival_name: str = "its control"
    metric: str = "MCC"
    chance: float | None = 0.0
    paired: tuple[np.ndarray, np.ndarray] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        both = ~np.isnan(self.scores + self.rival_scores)
        object.__setattr__(self, "paired", (self.scores[both], self.rival_scores[both]))

    @property
    def differences(self) -> np.ndarray:
        return self.paired[0] - self.paired[1]


def wilcoxon_columns(a: np.ndarray, b: np.ndarray, alternative: str = "two-sided") -> dict[str, Any]:
    """If every pair ties there is no test: p is missing, not 1, and the effect is 0."""
    if not np.any(np.abs(a - b) > _ROUND_OFF):
        return {"wilcoxon_p": np.nan, "wilcoxon_min_p": np.nan, "rank_biserial": 0.0, "n_pairs": 0}
    result = ev.wilcoxon_signed_rank(a, b, alternative=alternative)
    return {
        "wilcoxon_p": result.p_value,
        "wilcoxon_min_p": result.min_p_value,
        "rank_biserial": ev.rank_biserial_correlation(a, b),
        "n_pairs": result.n,
    }


def holm_with_gaps(p_values: Sequence[float]) -> list[float]:
    """Holm's adjustment, in which an undefined test keeps its place as p = 1 and stays missing."""
    missing = np.isnan(p_values)
    return list(map(float, np.where(missing, np.nan, ev.holm_correction(np.where(missing, 1.0, p_values)))))


def judge(pairs: Sequence[Pair], rule: Rule) -> list[dict[str, Any]]:
    """One verdict per pair. The pairs are one family, so the deciding p-values are Holm-adjusted."""
    evidence = [_evidence(pair, rule) for pair in pairs]
    deciding = "wilcoxon_p" if rule.test == "wilcoxon" else "corrected_p"
    adjusted = holm_with_gaps([facts[deciding] for facts in evidence])
    verdicts = []
    for pair, facts, p_value in zip(pairs, evidence, adjusted, strict=True):
        facts = {"test": rule.test, "p_value": p_value, "n_comparisons": len(pairs), **facts}
        outcome, reason = _outcome(pair, facts, rule)
        sentence = f"{outcome.capitalize()}: {reason}."
        verdicts.append({"outcome": outcome, "sentence": sentence, **facts})
    return verdicts


def _has_spread(values: np.ndarray) -> bool:
    return len(values) > 1 and bool(np.ptp(values) > _ROUND_OFF)


def _evidence(pair: Pair, rule: Rule) -> dict[str, Any]:
    facts = {
        "mean_difference": mean(pair.differences),
        "interval": [np.nan, np.nan],
        "confidence": 1 - rule.alpha,
        "equivalence_interval": [np.nan, np.nan],
        "margin": rule.margin,
        "detectable_difference": np.nan,
        "corrected_p": np.nan,
        **wilcoxon_columns(*pair.paired),
        "n_failed": pair.n_failed,
    }
    if not _has_spread(pair.differences):
        return facts
    ratio = pair.test_train_ratio
    test = ev.corrected_resampled_ttest(*pair.paired, test_train_ratio=ratio, confidence=1 - rule.alpha)
    near = ev.equivalence_test(*pair.paired, test_train_ratio=ratio, margin=rule.margin, alpha=rule.alpha)
    return facts | {
        "interval": [test.low, test.high],
        "equivalence_interval": [near.low, near.high],
        "detectable_difference": ev.detectable_difference(
            test.standard_error, test.degrees_of_freedom, alpha=rule.alpha
        ),
        "corrected_p": test.p_value,
    }


def _beats_chance(scores: np.ndarray, pair: Pair, rule: Rule) -> bool:
    if pair.chance is None:
        return True
    if not _has_spread(scores):
        return mean(scores) > pair.chance + _ROUND_OFF
    test = ev.corrected_resampled_ttest(
        scores,
        np.full(len(scores), pair.chance),
        test_train_ratio=pair.test_train_ratio,
        alternative="greater",
    )
    return bool(test.p_value < rule.alpha)


def _obstacle(pair: Pair, facts: dict[str, Any], rule: Rule) -> str | None:
    """Why no test can be trusted on this pair, if so."""
    if pair.n_failed:
        fits = "1 fit" if pair.n_failed == 1 else f"{pair.n_failed} fits"
        return f"{fits} failed, and the scores of the others alone could mislead"
    if len(pair.differences) < len(pair.scores):
        return f"{pair.metric} is undefined on {len(pair.scores) - len(pair.differences)} of the folds"
    if not any(_beats_chance(scores, pair, rule) for scores in pair.paired):
        means = " and ".join(f"{mean(scores):.3f}" for scores in pair.paired)
        return f"neither model learned enough to beat chance on these folds (mean {pair.metric} {means})"
    if not _has_spread(pair.differences):
        difference = f"{facts['mean_difference']:+.3f} {pair.metric}"
        return (
            f"{pair.name} differs from {pair.rival_name} by {difference} on every fold, "
            "which leaves no spread to test it against"
        )
    if rule.test == "wilcoxon" and facts["wilcoxon_min_p"] > rule.alpha:
        return (
            f"with {facts['n_pairs']} untied folds the Wilcoxon test cannot go below "
            f"p = {facts['wilcoxon_min_p']:.3g}, so use more folds"
        )
    return None


def _outcome(pair: Pair, facts: dict[str, Any], rule: Rule) -> tuple[str, str]:
    if obstacle := _obstacle(pair, facts, rule):
        return "inconclusive", obstacle
    low, high = facts["interval"]
    holm = "Holm-adjusted " if facts["n_comparisons"] > 1 else ""
    numbers = (
        f"{facts['mean_difference']:+.3f} {pair.metric}, {facts['confidence'] * 100:g}% interval "
        f"{low:+.3f} to {high:+.3f}, {TESTS[rule.test]} {holm}p = {facts['p_value']:.2g}"
    )
    if facts["p_value"] <= rule.alpha:
        lead = facts["rank_biserial" if rule.test == "wilcoxon" else "mean_difference"]
        outcome, side = ("better", "above") if lead > 0 else ("worse", "below")
        return outcome, f"{pair.name} scores {side} {pair.rival_name} ({numbers})"
    if max(map(abs, facts["equivalence_interval"])) < rule.margin:
        return (
            "equivalent",
            f"{pair.name} and {pair.rival_name} differ by less than {rule.margin:g} ({numbers})",
        )
    return "inconclusive", (
        f"these folds neither separate {pair.name} from {pair.rival_name} nor put them within "
        f"{rule.margin:g} of each other ({numbers}); the smallest difference that this design "
        f"could detect is about {facts['detectable_difference']:.3f}"
    )
