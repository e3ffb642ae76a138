"""The default reading of a record: each condition's mean score, and no claim about differences."""

from dataclasses import dataclass

from hqnn_jax.experiments.analysis.result import Analysis, Result
from hqnn_jax.records.record import Record
from hqnn_jax.records.scores import primary_metric
from hqnn_jax.records.summaries import fit_facts, fold_scores, mean, spread
from hqnn_jax.tables import Table


class OverviewResult(Result):
    """One row per dataset and condition."""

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
    """Report MCC, or r2 for regression."""

    def read(self, record: Record) -> OverviewResult:
        rows = []
        for dataset, data in record.datasets.items():
            metric = primary_metric(data.task)
            for condition in record.conditions:
                folds = fold_scores(record.condition_scores(dataset, condition, metric))
                names = {"dataset": dataset, "model": condition, "metric": metric}
                scores = {"mean": mean(folds), "std": spread(folds), "fold_scores": folds.tolist()}
                rows.append(names | scores | fit_facts(record, dataset, condition))
        return OverviewResult(record, rows)
