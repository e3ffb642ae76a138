"""The verdicts of a record: its paired scores, and what may stand in the way of a test."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hqnn_jax.evaluation.lead import DEFAULT_MARGIN, Lead
from hqnn_jax.evaluation.significance.corrections import adjusted, rejects
from hqnn_jax.evaluation.significance.ties import ROUND_OFF
from hqnn_jax.evaluation.significance.wilcoxon import SignedRanks
from hqnn_jax.experiments.analysis.scored import Scored, chance_level, repeats_test_rows
from hqnn_jax.experiments.analysis.summaries import fit_facts
from hqnn_jax.records.record import Extent, Record
from hqnn_jax.records.scores import MetricLike, get_metric
from hqnn_jax.verdicts.contrasts import decimals
from hqnn_jax.verdicts.verdict import Question, Rule, Verdict, without_spread

# What a sentence calls one condition and several, by its name or by its name and class. A user's own goes by
# its name.
_PHRASES: dict[Any, tuple[str, str]] = {
    "hybrid": ("the hybrid", "hybrids"),
    "control": ("its control", "controls"),
    "separable": ("the separable control", "separable controls"),
    "frozen": ("the frozen control", "frozen controls"),
    "fourier": ("the Fourier control", "Fourier controls"),
    ("hybrid", "QuantumKernelClassifier"): ("the quantum kernel", "quantum kernels"),
    ("control", "RBFKernelClassifier"): ("its RBF control", "RBF controls"),
}


def judge(
    record: Record, questions: Sequence[Question], rule: Rule, *, n_tables: int = 1, swept: str | None = None
) -> list[Verdict]:
    """The verdicts on one family of questions, on a dataset that shares alpha with `n_tables` in all.

    `swept` names a level of each model's sweep.
    """
    verdicts = [_alone(record, question, rule, n_tables, swept) for question in questions]
    p_values = adjusted(verdict.adjusted_p for verdict in verdicts)
    return [
        replace(verdict, adjusted_p=p_value, n_rivals=len(verdicts))
        for verdict, p_value in zip(verdicts, p_values, strict=True)
    ]


def paired_scores(
    record: Record, question: Question, metric: MetricLike, swept: str | None = None
) -> tuple[Scored, Scored]:
    """The model's and the rival's, on the splits and seeds that both have."""
    dataset, model, rival = question
    size = Extent(*map(min, record.extent(dataset, model), record.extent(dataset, rival)))
    ours = Scored.of(record, dataset, model, metric, size, swept)
    return ours, Scored.of(record, dataset, rival, metric, size)


def signed_ranks_of(ours: Scored, theirs: Scored, alternative: str = "two-sided") -> SignedRanks:
    """Where splits repeat test rows, the test rejects far too often, so only its effect size is kept."""
    ranks = SignedRanks.of(ours.folds, theirs.folds, alternative)
    holds = not (repeats_test_rows(ours.data) or ours.data.has_one_test_set)
    return ranks if holds else SignedRanks(rank_biserial=ranks.rank_biserial)


def phrase_for(record: Record, condition: str) -> str:
    phrases, n_trials = _PHRASES.get(condition), len(record.trials.get(condition, ()))
    match record.settings["conditions"].get(condition):
        case {"arguments": {"learner": {"class": str(kind)}}}:
            phrases = _PHRASES.get((condition, kind), phrases)
    if phrases is None:
        return condition
    return f"the best of {n_trials} {phrases[1]}" if n_trials > 1 else phrases[0]


def _alone(record: Record, question: Question, rule: Rule, n_tables: int, swept: str | None) -> Verdict:
    dataset, model, rival = question
    metric = rule.metric_of(record)
    ours, theirs = paired_scores(record, question, metric, swept)
    found, chance = get_metric(ours.data.task, metric), chance_level(metric, ours.data)
    lead, ranks = ours.lead_over(theirs), signed_ranks_of(ours, theirs)
    # An error or a cost has a unit of its own, which must not change an answer.
    scale = abs(chance) if chance and not found.higher_is_better else 1.0
    verdict = Verdict(
        question=question,
        names=(phrase_for(record, model) if model == "hybrid" else model, phrase_for(record, rival)),
        metric=found,
        lead=lead,
        ranks=ranks,
        test="bootstrap" if record.datasets[dataset].has_one_test_set else rule.test,
        margin=float(rule.margin or f"{DEFAULT_MARGIN * scale:.2g}"),
        scale=scale,
        alpha=rule.alpha / n_tables,
        adjusted_p=ranks.wilcoxon_p if rule.test == "wilcoxon" else lead.p_value,
        n_tables=n_tables,
        n_failed=sum(fit_facts(record, dataset, name)["n_failed"] for name in (model, rival)),
    )
    learned = chance is None or any(
        _is_above(side.lead_over(found.sign * chance), scale, rule.alpha) for side in (ours, theirs)
    )
    return replace(verdict, obstacle=_obstacle(verdict, ours, theirs, learned))


def _is_above(lead: Lead, scale: float, alpha: float) -> bool:
    return lead.mean - lead.reach(alpha) > 0 if lead.degrees_of_freedom else lead.mean > ROUND_OFF * scale


def _obstacle(verdict: Verdict, ours: Scored, theirs: Scored, learned: bool) -> str | None:
    metric, digits = verdict.metric, decimals(verdict.margin)
    rows, part = ("test rows", "resample") if verdict.test == "bootstrap" else ("folds", "fold")
    if verdict.n_failed:
        fits = "1 fit" if verdict.n_failed == 1 else f"{verdict.n_failed} fits"
        return f"{fits} failed, and the scores of the others alone could mislead"
    if n_undefined := sum(map(math.isnan, ours.folds + theirs.folds)):
        return f"{metric.label} is undefined on {n_undefined} of the folds"
    if verdict.test == "bootstrap" and ours.scores.size < 2:
        return "one test set needs two seeds or more, to show how much of a lead is luck"
    if not learned:
        means = " and ".join(f"{metric.sign * side.scores.mean():.{digits}f}" for side in (ours, theirs))
        return f"neither model learned enough to beat chance on these {rows} (mean {metric.label} {means})"
    if obstacle := without_spread(verdict, part):
        return obstacle
    if verdict.test == "wilcoxon" and repeats_test_rows(ours.data):
        return "the Wilcoxon test would treat repeated folds as new data, so use the default test"
    if verdict.test == "wilcoxon" and not rejects(verdict.ranks.wilcoxon_min_p, verdict.alpha):
        return (
            f"with {verdict.ranks.n_pairs} untied folds the Wilcoxon test cannot go below "
            f"p = {verdict.ranks.wilcoxon_min_p:.3g}, so use more folds"
        )
    return None
