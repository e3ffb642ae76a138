"""Reading a record as a decision: its first condition against its second, with the others as context."""

from dataclasses import dataclass
from typing import Any

from hqnn_jax.errors import InputError, check_count
from hqnn_jax.experiments.analysis.comparison import Comparison
from hqnn_jax.experiments.analysis.result import Analysis
from hqnn_jax.experiments.analysis.verdict import Rule, find_obstacle, judge
from hqnn_jax.experiments.designs.decide.answer import Answer
from hqnn_jax.experiments.designs.decide.lead import measure
from hqnn_jax.experiments.designs.decide.planning import Plan
from hqnn_jax.experiments.designs.decide.result import DecisionResult
from hqnn_jax.records.metric import MetricLike
from hqnn_jax.records.record import Record
from hqnn_jax.records.scores import get_metric, primary_metric
from hqnn_jax.records.summaries import fit_facts, fold_scores, mean, spread

_CONTEXT_COLUMNS = ("outcome", "sentence", "mean_difference", "interval", "confidence", "p_value")


@dataclass(frozen=True, kw_only=True)
class Decision(Analysis):
    """The analysis of `decide`. `repeats` is the number of passes that the record's splits form."""

    metric: MetricLike | None = None
    margin: float | None = None
    alpha: float = 0.05
    repeats: int = 1

    def __post_init__(self) -> None:
        self._as_comparison()
        check_count("repeats", self.repeats)

    def deciding_metric(self) -> MetricLike | None:
        return self.metric

    def check(self, experiment: Any) -> None:
        self._as_comparison().check(experiment)
        if "hybrid" in list(experiment.conditions)[1:]:
            raise InputError("Only the model on trial can be called 'hybrid'; rename the other.")

    def read(self, record: Record) -> DecisionResult:
        answers = {
            dataset: self.answer(record, dataset).to_dict() | {"context": self._context(record, dataset)}
            for dataset in record.datasets
        }
        rows = [
            self._row(record, dataset, model, answers[dataset])
            for dataset in record.datasets
            for model in record.conditions
        ]
        return DecisionResult(record, rows, answers, self._metric(record))

    def answer(self, record: Record, dataset: str) -> Answer:
        """Datasets share alpha equally, so that it bounds the chance of any wrong answer among them."""
        data, alpha = record.datasets[dataset], self.alpha / len(record.datasets)
        pair, lead = measure(record, dataset, record.conditions[1], self._metric(record), self.margin)
        obstacle = find_obstacle(pair, pair.tests(self.alpha), Rule(alpha=self.alpha))
        plan = Plan(len(data.splits) // self.repeats, len(data.splits), pair.margin, alpha)
        scarce = "rows" if data.task != "binary" else "positives" if data.y.mean() <= 0.5 else "negatives"
        return Answer(pair, lead, plan, obstacle, scarce)

    def _as_comparison(self) -> Comparison:
        return Comparison(alpha=self.alpha, margin=self.margin, metric=self.metric)

    def _metric(self, record: Record) -> MetricLike:
        return self.metric or primary_metric(next(iter(record.datasets.values())).task)

    def _context(self, record: Record, dataset: str) -> dict[str, dict[str, Any]]:
        """The verdicts of `compare` against the further models, as one family."""
        others = record.conditions[2:]
        pairs = [measure(record, dataset, name, self._metric(record), self.margin)[0] for name in others]
        verdicts = (verdict.to_dict() for verdict in judge(pairs, self._as_comparison()))
        return {
            name: {column: verdict[column] for column in _CONTEXT_COLUMNS}
            for name, verdict in zip(others, verdicts, strict=True)
        }

    def _row(self, record: Record, dataset: str, model: str, answer: dict[str, Any]) -> dict[str, Any]:
        data, size, metric = record.datasets[dataset], record.extent(dataset, model), self._metric(record)
        folds = fold_scores(record.condition_scores(dataset, model, metric)[: size.n_splits])
        name = get_metric(data.task, metric).name
        against = {record.conditions[1]: answer, **answer["context"]}.get(model, {})
        return {
            "dataset": dataset,
            "model": model,
            "n_samples": len(data.y),
            "n_positives": int(data.y.sum()) if data.task == "binary" else None,
            **size._asdict(),
            **fit_facts(record, dataset, model),
            f"{name}_mean": mean(folds),
            f"{name}_std": spread(folds),
            "hybrid_lead": against.get("mean_difference"),
            "interval": against.get("interval"),
        }
