"""The default reading of a record: each condition's mean score, and no claim about differences."""

from dataclasses import dataclass

from hqnn_jax.experiments.analysis.result import Analysis, Result
from hqnn_jax.records.metric import MetricLike
from hqnn_jax.records.record import Record
from hqnn_jax.records.scores import get_metric, primary_metric
from hqnn_jax.records.summaries import fit_facts, fold_scores, mean, spread
from hqnn_jax.tables import Table


@dataclass(frozen=True, eq=False, repr=False)
class OverviewResult(Result):
    """One row per dataset and condition."""

    _metric: MetricLike | None = None

    def metric_for(self, dataset: str) -> MetricLike:
        return self._metric or super().metric_for(dataset)

    def tables(self) -> list[Table]:
        columns = {key: key for key in ("dataset", "model", "metric", "mean")}
        columns |= {"std": "sd", "n_parameters": "parameters", "n_failed": "failed"}
        return [Table("scores", "Test scores over folds", self.rows, columns)]

    def sentences(self) -> list[str]:
        return [
            f"{row['dataset']}: {row['n_failed']} of the fits of {row['model']} failed ({row['failure']})."
            for row in self.rows
            if row["n_failed"]
        ]


@dataclass(frozen=True)
class Overview(Analysis):
    """Report `metric`; by default MCC, or r2 for regression."""

    metric: MetricLike | None = None

    def deciding_metric(self) -> MetricLike | None:
        return self.metric

    def read(self, record: Record) -> OverviewResult:
        rows = []
        for dataset, data in record.datasets.items():
            metric = self.metric or primary_metric(data.task)
            for condition in record.conditions:
                folds = fold_scores(record.condition_scores(dataset, condition, metric))
                names = {"dataset": dataset, "model": condition, "metric": get_metric(data.task, metric).name}
                scores = {"mean": mean(folds), "std": spread(folds), "fold_scores": folds.tolist()}
                rows.append(names | scores | fit_facts(record, dataset, condition))
        return OverviewResult(record, rows, self.metric)
