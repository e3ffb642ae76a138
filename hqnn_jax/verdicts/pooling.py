"""Tests across tables, where each table gives one number."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hqnn_jax import evaluation as ev
from hqnn_jax.evaluation.lead import Lead, estimate_lead
from hqnn_jax.evaluation.significance.corrections import adjusted, rejects
from hqnn_jax.evaluation.significance.wilcoxon import SignedRanks
from hqnn_jax.verdicts.contrasts import Contrast
from hqnn_jax.verdicts.verdict import Question, Verdict, unit_of

ALL_TABLES = "all tables"

Row = dict[str, Any]


@dataclass(frozen=True)
class PooledLead:
    """A model's mean lead over a rival, across the tables in `verdicts`.

    `leads` lacks the tables with a failed fit. An error or a cost counts as a share of a guess's there, so
    that no table weighs more for its unit. `p_value` is Wilcoxon's, Holm-adjusted over all pooled leads.
    """

    verdicts: Sequence[Verdict]
    leads: np.ndarray
    ranks: SignedRanks
    p_value: float
    alpha: float

    @property
    def question(self) -> Question:
        return self.verdicts[0].question._replace(dataset=ALL_TABLES)

    @property
    def lead(self) -> Lead:
        leads = self.leads if len(self.leads) else np.full(1, np.nan)
        return estimate_lead(leads, np.zeros(len(leads)), test_train_ratio=0)

    @property
    def outcome(self) -> str:
        side = "better" if self.ranks.rank_biserial > 0 else "worse"
        return side if rejects(self.p_value, self.alpha) else "inconclusive"

    def sentence(self, *, adjusted: bool) -> str:
        first, lead, n_left_out = self.verdicts[0], self.lead, len(self.verdicts) - len(self.leads)
        left_out = f" ({n_left_out} left out for failed fits)" if n_left_out else ""
        opening = f"Over {len(self.leads)} tables{left_out}"
        if not self.ranks.n_pairs:
            return f"{opening} there is no difference between {' and '.join(first.names)} to test."
        unit = unit_of(first.metric) + ("" if first.metric.higher_is_better else " as a share of a guess's")
        numbers = f"{'Holm-adjusted ' * adjusted}Wilcoxon p = {self.p_value:.2g}"
        if not rejects(self.ranks.wilcoxon_min_p, self.alpha):
            numbers += f", where the least possible is {self.ranks.wilcoxon_min_p:.2g}"
        if lead.degrees_of_freedom:
            low, high = lead.interval(self.alpha)
            numbers = f"{(1 - self.alpha) * 100:.4g}% interval {low:+.3f} to {high:+.3f}, {numbers}"
        names = " over ".join(first.names)
        return f"{opening}, the mean lead of {names} is {lead.mean:+.3f} {unit} ({numbers})."

    def to_dict(self) -> Row:
        return {
            "model": self.question.model,
            "rival": self.question.rival,
            "n_tables": len(self.leads),
            "n_ahead": int((self.leads > 0).sum()),
            "n_behind": int((self.leads < 0).sum()),
            "mean_difference": self.lead.mean,
            "interval": self.lead.interval(self.alpha),
            "confidence": 1 - self.alpha,
            **self.ranks._asdict(),
            "p_value": self.p_value,
            "outcome": self.outcome,
        }

    def contrast(self, *, is_context: bool) -> Contrast:
        """It has no margin, so it is no answer: only the lead and its interval are shown."""
        lead, alpha = self.lead, self.alpha
        return Contrast(*self.question, lead.mean, lead.interval(alpha), 1 - alpha, is_context=is_context)


def pool(verdicts: Sequence[Verdict], alpha: float) -> list[PooledLead]:
    """One for each model and rival. All their tests are one family."""
    pairs: dict[tuple[str, str], list[Verdict]] = {}
    for verdict in verdicts:
        pairs.setdefault(verdict.question[1:], []).append(verdict)
    leads = [np.array([each.lead.mean / each.scale for each in own]) for own in pairs.values()]
    leads = [each[np.isfinite(each)] for each in leads]
    tests = [SignedRanks.of(each, np.zeros(len(each))) for each in leads]
    p_values = adjusted(test.wilcoxon_p for test in tests)
    return [PooledLead(*parts, alpha) for parts in zip(pairs.values(), leads, tests, p_values, strict=True)]


def friedman_row(scores: Mapping[str, Any], alpha: float) -> Row:
    """The Friedman test of two models or more, from each one's scores, where higher is better."""
    test = ev.friedman_test(scores)
    return {
        "statistic": test.statistic,
        "p_value": test.p_value,
        "iman_davenport": test.iman_davenport,
        "iman_davenport_p_value": test.iman_davenport_p_value,
        "decisive_p_value": test.decisive_p_value,
        "rejects": test.rejects(alpha),
        "average_ranks": dict(zip(scores, map(float, test.average_ranks), strict=True)),
    }


def ranks_over_tables(rows: Sequence[Row], control: str, sign: int, alpha: float) -> Row | None:
    """The ranks of three models or more. A table with a failed fit has no fair means, and is left out."""
    spoiled = {row["dataset"] for row in rows if row["n_failed"] or np.isnan(row["mean"])}
    means: dict[str, list[float]] = {}
    for row in rows:
        if row["dataset"] not in spoiled:
            means.setdefault(row["model"], []).append(sign * row["mean"])
    if len(means) < 3 or (n_tables := len(means[control])) < 2:
        return None
    found = friedman_row(means, alpha)
    return found | {
        "n_tables": n_tables,
        "critical_difference": ev.nemenyi_critical_difference(len(means), n_tables, alpha=alpha),
        "against_control": [
            {"model": each.model, "rank_difference": each.rank_difference, "p_holm": each.p_adjusted}
            for each in (ev.compare_to_control(means, control) if found["rejects"] else ())
        ],
    }


def ranks_sentence(ranks: Row) -> str:
    average = ranks["average_ranks"]
    order = ", ".join(f"{name} {average[name]:.1f}" for name in sorted(average, key=average.get))
    ending = "so no ranks are told apart"
    if ranks["rejects"]:
        ending = f"critical difference {ranks['critical_difference']:.2f}"
    return f"Average ranks: {order} (Friedman test p = {ranks['decisive_p_value']:.2g}, {ending})."
