"""From paired fold scores to an outcome and one plain sentence."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from hqnn_jax import evaluation as ev
from hqnn_jax.errors import InputError, check_choice
from hqnn_jax.evaluation.significance.corrected_t import Estimate, equivalence_of, t_test_of
from hqnn_jax.evaluation.significance.corrections import rejects
from hqnn_jax.evaluation.significance.paired import PairedTests, adjusted, paired_tests
from hqnn_jax.evaluation.significance.ties import ROUND_OFF
from hqnn_jax.experiments.analysis.fixed_test import Bootstrap
from hqnn_jax.records.summaries import mean

TESTS = {"corrected-t": "corrected t-test", "wilcoxon": "Wilcoxon test"}


class _Unset(float):
    """A default that equals its number, yet can be told from the same number written by the user."""


DEFAULT_MARGIN: float = _Unset(0.02)


@dataclass(frozen=True, kw_only=True)
class Rule:
    """How a difference is judged. With a `margin` of None, each pair has its own."""

    alpha: float = 0.05
    margin: float | None = DEFAULT_MARGIN
    test: str = "corrected-t"

    def __post_init__(self) -> None:
        check_choice("test", self.test, TESTS)
        if not 0 < self.alpha < 0.5:
            raise InputError(f"alpha must lie between 0 and 0.5, such as 0.05, not {self.alpha!r}.")
        if self.margin is not None and not 0 < self.margin < math.inf:
            raise InputError(
                f"margin must be a positive score difference, such as 0.02, not {self.margin!r}."
            )


@dataclass(frozen=True, eq=False)
class Pair:
    """The fold scores of a model and of its rival, higher being better. NaN marks a fold with no score.

    A `sign` of −1 says that the scores and `chance` are an error or a cost, negated. On one test set the
    `bootstrap` takes the place of the tests over folds.
    """

    scores: np.ndarray
    rival_scores: np.ndarray
    test_train_ratio: float
    n_failed: int = 0
    name: str = "the hybrid"
    rival_name: str = "its control"
    metric: str = "MCC"
    chance: float | None = 0.0
    sign: int = 1
    margin: float = DEFAULT_MARGIN
    bootstrap: Bootstrap | None = None
    paired: tuple[np.ndarray, np.ndarray] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        both = ~np.isnan(self.scores + self.rival_scores)
        object.__setattr__(self, "paired", (self.scores[both], self.rival_scores[both]))

    def tests(self, alpha: float) -> PairedTests:
        """The tests of the lead. A bootstrap's test and interval stand where the corrected t-test's would."""
        if self.bootstrap is None:
            return paired_tests(*self.paired, self.test_train_ratio, alpha=alpha)
        lead = self.bootstrap.lead.estimate
        if not lead.degrees_of_freedom:
            return PairedTests(mean(self.scores - self.rival_scores))
        return PairedTests(lead.mean, corrected=t_test_of(lead, confidence=1 - alpha))

    @property
    def rows(self) -> str:
        """What the scores are of, for a sentence."""
        return "these folds" if self.bootstrap is None else "these test rows"

    @property
    def digits(self) -> int:
        """The decimals that show a difference of the margin's size."""
        return max(3, 1 - math.floor(math.log10(self.margin)))

    @property
    def unit(self) -> str:
        """What follows a lead in a sentence."""
        return self.metric if self.sign > 0 else f"saved in {self.metric}"


@dataclass(frozen=True)
class Verdict:
    """An outcome, the reason for it as a clause, and the `evidence` that its public dict lists."""

    outcome: Literal["better", "worse", "equivalent", "inconclusive"]
    reason: str
    evidence: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        sentence = f"{self.outcome.capitalize()}: {self.reason}."
        return {"outcome": self.outcome, "sentence": sentence, **self.evidence}


def judge(pairs: Sequence[Pair], rule: Rule) -> list[Verdict]:
    """One verdict per pair. The pairs are one family, so the deciding p-values are Holm-adjusted."""
    family = [pair.tests(rule.alpha) for pair in pairs]
    p_values = adjusted((t.wilcoxon if rule.test == "wilcoxon" else t.corrected).p_value for t in family)
    return [_verdict(*each, len(pairs), rule) for each in zip(pairs, family, p_values, strict=True)]


def _verdict(pair: Pair, tests: PairedTests, p_value: float, n_comparisons: int, rule: Rule) -> Verdict:
    t_test, near, detectable = tests.corrected, None, math.nan
    margin, digits = rule.margin or pair.margin, pair.digits
    if t_test.degrees_of_freedom:
        lead = Estimate(t_test.mean_difference, t_test.standard_error, t_test.degrees_of_freedom)
        near = equivalence_of(lead, margin, rule.alpha)
        detectable = ev.detectable_difference(
            t_test.standard_error, t_test.degrees_of_freedom, alpha=rule.alpha
        )
    evidence = {
        "test": rule.test,
        "p_value": p_value,
        "n_comparisons": n_comparisons,
        **tests.columns(),
        "confidence": 1 - rule.alpha,
        "equivalence_interval": [near.low, near.high] if near else [math.nan, math.nan],
        "margin": float(margin),
        "detectable_difference": detectable,
        "n_failed": pair.n_failed,
    }
    if pair.bootstrap is not None:
        evidence |= {"test": "bootstrap", "corrected_p": math.nan}
    if obstacle := find_obstacle(pair, tests, rule):
        return Verdict("inconclusive", obstacle, evidence)
    test = TESTS[rule.test] if pair.bootstrap is None else "paired bootstrap"
    holm = "Holm-adjusted " if n_comparisons > 1 else ""
    numbers = (
        f"{tests.mean_difference:+.{digits}f} {pair.unit}, {(1 - rule.alpha) * 100:g}% interval "
        f"{t_test.low:+.{digits}f} to {t_test.high:+.{digits}f}, {test} {holm}p = {p_value:.2g}"
    )
    if rejects(p_value, rule.alpha):
        ahead = (tests.rank_biserial if rule.test == "wilcoxon" else tests.mean_difference) > 0
        side = "above" if ahead == (pair.sign > 0) else "below"
        reason = f"{pair.name} scores {side} {pair.rival_name} ({numbers})"
        return Verdict("better" if ahead else "worse", reason, evidence)
    if near and near.equivalent:
        reason = f"{pair.name} and {pair.rival_name} differ by less than {margin:g} ({numbers})"
        return Verdict("equivalent", reason, evidence)
    reason = (
        f"{pair.rows} neither separate {pair.name} from {pair.rival_name} nor put them within "
        f"{margin:g} of each other ({numbers}); the smallest difference that this design "
        f"could detect is about {detectable:.{digits}f}"
    )
    return Verdict("inconclusive", reason, evidence)


def describe_test(verdict: Mapping[str, Any]) -> list[str]:
    """How a verdict came about, for a paper."""
    test = {
        "corrected-t": "the corrected resampled t-test (Nadeau and Bengio 2003) over the splits",
        "wilcoxon": "the signed-rank test (Wilcoxon 1945) over the splits, with the intervals of the "
        "corrected resampled t-test (Nadeau and Bengio 2003)",
        "bootstrap": "a paired bootstrap of the test rows (Efron and Tibshirani 1993), with the variance "
        "between seeds added",
    }[verdict["test"]]
    sentences = [f"Differences were judged at the level {1 - verdict['confidence']:.4g} by {test}."]
    if (count := verdict["n_comparisons"]) > 1:
        sentences.append(
            f"The p-values of all {count} comparisons were adjusted (Holm 1979), and the intervals were not."
        )
    return [
        *sentences,
        "Two models that the test does not separate count as equivalent if two one-sided tests "
        f"(Schuirmann 1987) put their difference within ±{verdict['margin']:g}.",
    ]


def find_obstacle(pair: Pair, tests: PairedTests, rule: Rule) -> str | None:
    """Why no test can be trusted on this pair, if so."""
    if pair.n_failed:
        fits = "1 fit" if pair.n_failed == 1 else f"{pair.n_failed} fits"
        return f"{fits} failed, and the scores of the others alone could mislead"
    if n_undefined := len(pair.scores) - len(pair.paired[0]):
        return f"{pair.metric} is undefined on {n_undefined} of the folds"
    if pair.bootstrap is not None and pair.bootstrap.lead.n_seeds < 2:
        return "one test set needs two seeds or more, to show how much of a lead is luck"
    if not any(_beats_chance(side, pair, rule) for side in (0, 1)):
        means = " and ".join(f"{pair.sign * mean(scores):.{pair.digits}f}" for scores in pair.paired)
        return f"neither model learned enough to beat chance on {pair.rows} (mean {pair.metric} {means})"
    if not tests.corrected.degrees_of_freedom:
        return (
            f"{pair.name} differs from {pair.rival_name} by {tests.mean_difference:+.{pair.digits}f} "
            f"{pair.unit} on {'every resample' if pair.bootstrap else 'every fold'}, "
            "which leaves no spread to test it against"
        )
    if rule.test == "wilcoxon" and not rejects(tests.wilcoxon.min_p_value, rule.alpha):
        return (
            f"with {tests.wilcoxon.n} untied folds the Wilcoxon test cannot go below "
            f"p = {tests.wilcoxon.min_p_value:.3g}, so use more folds"
        )
    return None


def _beats_chance(side: int, pair: Pair, rule: Rule) -> bool:
    if pair.chance is None:
        return True
    if pair.bootstrap is not None:
        own = pair.bootstrap.scores[side].estimate
        above = own._replace(mean=own.mean - pair.chance)
        if not above.degrees_of_freedom:
            return above.mean > ROUND_OFF
        return rejects(t_test_of(above, alternative="greater").p_value, rule.alpha)
    scores = pair.paired[side]
    lead = paired_tests(
        scores, np.full(len(scores), pair.chance), pair.test_train_ratio, alternative="greater"
    )
    if not lead.corrected.degrees_of_freedom:
        return lead.mean_difference > ROUND_OFF
    return rejects(lead.corrected.p_value, rule.alpha)
