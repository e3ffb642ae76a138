"""Two conditions of a record as a `Pair`, by any metric."""

from hqnn_jax.controls import phrase_for
from hqnn_jax.experiments.analysis.fixed_test import bootstrap_lead
from hqnn_jax.experiments.analysis.verdict import DEFAULT_MARGIN, Pair
from hqnn_jax.records.chance import chance_level
from hqnn_jax.records.metric import MetricLike
from hqnn_jax.records.record import Record
from hqnn_jax.records.scores import get_metric, primary_metric
from hqnn_jax.records.summaries import fit_facts, fold_scores


def pair_of(
    record: Record,
    dataset: str,
    model: str,
    rival: str,
    metric: MetricLike | None = None,
    *,
    margin: float | None = None,
    swept: str | None = None,
) -> Pair:
    """Their fold scores, turned so that a positive lead favours `model`. `swept` names a level of its sweep.

    The default margin is 0.02. An error or a cost has a scale of its own, so there it is 2% of a guess's.
    """
    data = record.datasets[dataset]
    metric = metric or primary_metric(data.task)
    found, chance = get_metric(data.task, metric), chance_level(metric, data)
    if margin is None:
        scale = abs(chance) if chance and not found.higher_is_better else 1
        margin = float(f"{DEFAULT_MARGIN * scale:.2g}")
    return Pair(
        found.sign * fold_scores(record.condition_scores(dataset, model, metric, swept=swept)),
        found.sign * fold_scores(record.condition_scores(dataset, rival, metric)),
        data.test_train_ratio,
        n_failed=sum(fit_facts(record, dataset, name)["n_failed"] for name in (model, rival)),
        name=_phrase(record, model) if model == "hybrid" else model,
        rival_name=_phrase(record, rival),
        metric=found.label,
        chance=None if chance is None else found.sign * chance,
        sign=found.sign,
        margin=margin,
        bootstrap=bootstrap_lead(record, dataset, model, rival, metric, swept=swept)
        if data.has_one_test_set
        else None,
    )


def _phrase(record: Record, condition: str) -> str:
    match record.settings["conditions"].get(condition):
        case {"arguments": {"learner": {"class": str(learner_class)}}}:
            return phrase_for(condition, learner_class)
    return phrase_for(condition)
