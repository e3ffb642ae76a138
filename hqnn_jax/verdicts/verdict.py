"""The one rule: from a lead to yes, no or unknown, and the sentence that says it."""

import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from hqnn_jax import evaluation as ev
from hqnn_jax.errors import InputError, check_choice
from hqnn_jax.evaluation.lead import Answer, Lead
from hqnn_jax.evaluation.significance.corrections import rejects
from hqnn_jax.evaluation.significance.wilcoxon import SignedRanks
from hqnn_jax.records.record import Record
from hqnn_jax.records.scores import Metric, MetricLike, get_metric, primary_metric
from hqnn_jax.verdicts.contrasts import Contrast, decimals

TESTS = ("corrected-t", "wilcoxon")


class Question(NamedTuple):
    """Whether one condition gains on another, on one dataset."""

    dataset: str
    model: str
    rival: str


@dataclass(frozen=True, kw_only=True)
class Rule:
    """How a lead is judged.

    Args:
        alpha: The level of the tests and the bounds.
        margin: The smallest gain that matters; by default 0.02, or for an error or a cost 2% of a guess's.
        test: "corrected-t" or "wilcoxon": the test that says whether a lead differs from zero.
        metric: The score that decides; by default MCC, or r2 for regression.
    """

    alpha: float = 0.05
    margin: float | None = None
    test: str = "corrected-t"
    metric: MetricLike | None = None

    def __post_init__(self) -> None:
        check_choice("test", self.test, TESTS)
        if not 0 < self.alpha < 0.5:
            raise InputError(f"alpha must lie between 0 and 0.5, such as 0.05, not {self.alpha!r}.")
        if self.margin is not None and not 0 < self.margin < math.inf:
            raise InputError(
                f"margin must be a positive score difference, such as 0.02, not {self.margin!r}."
            )
        if self.metric is not None:
            get_metric(None, self.metric)

    def metric_of(self, record: Record) -> MetricLike:
        return self.metric or primary_metric(next(iter(record.datasets.values())).task)


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """What a record says to one question.

    Attributes:
        alpha: The level on this dataset: its share, where `n_tables` datasets share one.
        adjusted_p: Of the deciding `test`, Holm-adjusted for the `n_rivals` on this dataset.
        scale: What a guess's error is, for an error or a cost; else 1.
        obstacle: Why no test can be trusted here, if so.
        advice: What to do about an unknown answer, in place of the size that this design could detect.
        scope: A sentence that says what the answer is about, where the names do not.
    """

    question: Question
    names: tuple[str, str]
    metric: Metric
    lead: Lead
    ranks: SignedRanks
    test: str
    margin: float
    scale: float
    alpha: float
    adjusted_p: float
    n_tables: int = 1
    n_rivals: int = 1
    n_failed: int = 0
    obstacle: str | None = None
    advice: str = ""
    scope: str = ""

    @property
    def outcome(self) -> Literal["better", "worse", "equivalent", "inconclusive"]:
        """Where the lead lies."""
        if self.obstacle:
            return "inconclusive"
        if rejects(self.adjusted_p, self.alpha):
            side = self.ranks.rank_biserial if self.test == "wilcoxon" else self.lead.mean
            return "better" if side > 0 else "worse"
        is_near = max(map(abs, self.lead.interval(2 * self.alpha))) <= self.margin
        return "equivalent" if is_near else "inconclusive"

    @property
    def answer(self) -> Answer:
        """Whether the model gains on its rival. No comes first: a gain surely below the margin is none."""
        if self.obstacle:
            return "unknown"
        if self.outcome == "worse" or self.lead.answer(self.margin, self.alpha) == "no":
            return "no"
        return "yes" if self.outcome == "better" else "unknown"

    @property
    def p_value(self) -> float:
        """Adjusted for the rivals and the datasets."""
        return min(self.adjusted_p * self.n_tables, 1.0)

    @property
    def detectable_difference(self) -> float:
        error, degrees = self.lead.standard_error, self.lead.degrees_of_freedom
        return ev.detectable_difference(error, degrees, alpha=self.alpha) if degrees else math.nan

    @property
    def sentence(self) -> str:
        return f"{self.answer.capitalize()}: {self.reason}. {self.scope}".rstrip()

    @property
    def reason(self) -> str:
        if self.obstacle:
            return self.obstacle
        (name, rival), margin, numbers = self.names, f"{self.margin:g}", self.numbers
        if self.answer == "yes":
            return f"{name} is better than {rival} ({numbers})"
        if self.answer == "unknown":
            size = self._written(self.detectable_difference, sign="")
            advice = self.advice or f"The smallest difference that this design could detect is about {size}"
            return f"{name} may or may not gain {margin} over {rival} ({numbers}). {advice}"
        claim = {
            "worse": f"is worse than {rival}",
            "better": f"is better than {rival}, but by less than {margin}",
            "equivalent": f"is equivalent to {rival}, within {margin}",
            "inconclusive": f"does not gain {margin} over {rival}",
        }[self.outcome]
        bound = self._written(self.lead.upper_bound(self.alpha))
        return f"{name} {claim} ({numbers}). Its lead is at most {bound}"

    @property
    def numbers(self) -> str:
        """The lead and its interval, with the p-value where the interval alone does not decide."""
        low, high = map(self._written, self.lead.interval(self.alpha))
        text = f"{self._written(self.lead.mean)} {unit_of(self.metric)}"
        text += f", {(1 - self.alpha) * 100:.4g}% interval {low} to {high}"
        kinds = ["Holm-adjusted"] * (self.n_rivals > 1) + ["Wilcoxon"] * (self.test == "wilcoxon")
        return f"{text}, {' '.join(kinds)} p = {self.p_value:.2g}" if kinds else text

    def to_dict(self) -> dict[str, Any]:
        lead, alpha = self.lead, self.alpha
        return {
            "answer": self.answer,
            "outcome": self.outcome,
            "sentence": self.sentence,
            "mean_difference": lead.mean,
            "interval": lead.interval(alpha),
            "equivalence_interval": lead.interval(2 * alpha),
            "upper_bound": lead.upper_bound(alpha),
            "standard_error": lead.standard_error if lead.degrees_of_freedom else math.nan,
            "confidence": 1 - alpha,
            "margin": self.margin,
            "smallest_margin": lead.smallest_margin(alpha),
            "detectable_difference": self.detectable_difference,
            "test": self.test,
            "p_value": self.p_value,
            "n_comparisons": self.n_tables * self.n_rivals,
            "corrected_p": math.nan if self.test == "bootstrap" else lead.p_value,
            **self.ranks._asdict(),
            "n_splits": lead.n_splits,
            "n_seeds": lead.n_seeds,
            "n_fits": 2 * lead.n_splits * lead.n_seeds,
            "n_failed": self.n_failed,
        }

    def contrast(self, *, is_context: bool = False) -> Contrast:
        return Contrast(
            *self.question,
            mean_difference=self.lead.mean,
            interval=self.lead.interval(self.alpha),
            confidence=1 - self.alpha,
            outcome=self.answer,
            margin=self.margin,
            equivalence_interval=self.lead.interval(2 * self.alpha),
            n_failed=self.n_failed,
            sentence=self.sentence,
            is_context=is_context,
        )

    def methods(self) -> list[str]:
        """How it came about, for a paper."""
        level = f"{(1 - self.alpha) * 100:.4g}%"
        differs = f"the two-sided {level} interval lies above zero"
        if self.test == "wilcoxon":
            differs = "the signed-rank test (Wilcoxon 1945) over the splits finds a positive lead"
        holm = f"On each table, the tests against {self.n_rivals} rivals were adjusted together (Holm 1979)."
        return [
            describe_bounds(self.lead),
            f"The answer is no if the one-sided {level} upper bound lies below the margin ({self.margin:g}), "
            f"otherwise yes if {differs}, and otherwise unknown.",
            *[holm] * (self.n_rivals > 1),
            *[f"The {self.n_tables} tables share the level of the tests equally."] * (self.n_tables > 1),
        ]

    def _written(self, value: float, sign: str = "+") -> str:
        return f"{value:{sign}.{decimals(self.margin)}f}"


def unit_of(metric: Metric) -> str:
    """What follows a lead in a sentence."""
    return metric.label if metric.higher_is_better else f"saved in {metric.label}"


def describe_bounds(lead: Lead) -> str:
    """Where the bounds on a lead come from, for a paper."""
    if lead.row_degrees is not None:
        return (
            "The bounds on a lead come from a paired bootstrap of the test rows (Efron and Tibshirani 1993), "
            "with the variance between fits added."
        )
    return (
        "The bounds on a lead are those of the corrected resampled t-test (Nadeau and Bengio 2003) on each "
        "split's mean over seeds, with the correction doubled for the part of the variance that lies between "
        "splits."
    )


def without_spread(verdict: Verdict, part: str = "fold") -> str | None:
    """The obstacle where all differences are equal."""
    if verdict.lead.degrees_of_freedom:
        return None
    lead = f"{verdict.lead.mean:+.{decimals(verdict.margin)}f} {unit_of(verdict.metric)}"
    return (
        f"{verdict.names[0]} differs from {verdict.names[1]} by {lead} on every {part}, which leaves no "
        "spread to test it against"
    )
