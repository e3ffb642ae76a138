"""What `fraud_study` returns, and how it reads as sentences and tables."""

from dataclasses import dataclass
from typing import Any

from hqnn_jax.experiments.analysis.contrasts import Contrast
from hqnn_jax.experiments.analysis.result import Result
from hqnn_jax.tables import Table

# The credit-card table's rows, positives and features, and what the SHNN was published to score on it.
_PUBLISHED_SHAPE = (284_807, 492, 29)
_PUBLISHED_SCORES = "MCC 0.576 ± 0.037 and PR-AUC 0.591"


@dataclass(frozen=True, eq=False, repr=False)
class FraudResult(Result):
    """The hybrid and its control under each threshold rule. Everything in it is plain data.

    Attributes:
        rows: One per threshold rule and model. `epochs` counts those of all its fits.
        differences: One per rule: the hybrid's mean MCC minus the control's, with its paired bootstrap
            interval over the test rows.
        grid_end: The highest threshold of the grid rule.
        confidence: Of every interval.
    """

    title = "Fraud study"

    differences: list[dict[str, Any]]
    grid_end: float
    confidence: float

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"differences": self.differences}

    def tables(self) -> list[Table]:
        first = self.rows[0]
        title = (
            f"{first['dataset']}: {first['n_folds']} folds × {first['n_seeds']} "
            f"seed{'s' * (first['n_seeds'] > 1)}, all tested on the same {first['n_test_rows']:,} rows "
            f"({first['n_test_positives']:,} positive)"
        )
        columns = {"threshold_rule": "rule", "model": "model", "n_parameters": "params", "mcc_mean": "MCC"}
        columns |= {"mcc_std": "sd", "mcc_interval": f"{self.confidence * 100:g}% interval"}
        columns |= {"pr_auc_mean": "PR-AUC", "epochs": "all epochs", "train_seconds": "seconds"}
        return [Table("scores", title, self.rows, columns)]

    def sentences(self) -> list[str]:
        sentences = [
            f"{row['n_failed']} of the fits of the {row['model']} under the {row['threshold_rule']} rule "
            f"failed ({row['failure']}), so its mean covers the others only and has no interval."
            for row in self.rows
            if row["n_failed"]
        ]
        sentences += [
            _difference(difference) for difference in self.differences if not difference["n_failed"]
        ]
        sentences.append(
            "This is no verdict: the intervals cover the choice of test rows for these trained models, and "
            "not how training varies. For a verdict use `hqnn-jax compare`, whose folds have test rows of "
            "their own."
        )
        return sentences + self._grid_end() + self._published()

    def contrasts(self) -> list[Contrast]:
        [dataset] = self.record.datasets
        return [
            Contrast.from_dict(
                row, dataset=dataset, model="hybrid", rival=f"control ({row['threshold_rule']})"
            )
            for row in self.differences
        ]

    def methods(self) -> list[str]:
        return [
            "Intervals are percentiles of a paired bootstrap (Efron and Tibshirani 1993) of the shared test "
            "rows, within each class. They do not cover how training varies, so they give no verdict."
        ]

    def _grid_end(self) -> list[str]:
        thresholds = [p for row in self.rows if row["threshold_rule"] == "grid" for p in row["fit_threshold"]]
        if not (at_end := thresholds.count(self.grid_end)):
            return []
        sentence = (
            f"{at_end} of {len(thresholds)} grid thresholds sit at the grid's upper end, {self.grid_end:g}"
        )
        hybrid = {row["threshold_rule"]: row["mcc_mean"] for row in self.rows if row["model"] == "hybrid"}
        if "exhaustive" in hybrid:
            gain = hybrid["exhaustive"] - hybrid["grid"]
            sentence += f"; the exhaustive rule changes the hybrid's mean MCC by {gain:+.3f}"
        return [f"{sentence}."]

    def _published(self) -> list[str]:
        [data] = self.record.datasets.values()
        if (len(data.y), data.y.sum(), data.n_features) != _PUBLISHED_SHAPE:
            return []
        return [f"The SHNN was published with {_PUBLISHED_SCORES} under the grid rule (Kobilarov 2026)."]


def _difference(difference: dict[str, Any]) -> str:
    (low, high), by_fit = difference["interval"], difference["fit_differences"]
    return (
        f"Under the {difference['threshold_rule']} rule, hybrid − control is "
        f"{difference['mean_difference']:+.3f} MCC ({difference['confidence'] * 100:g}% paired bootstrap "
        f"interval {low:+.3f} to {high:+.3f}); from fit to fit it runs from {min(by_fit):+.3f} to "
        f"{max(by_fit):+.3f}."
    )
