"""Reading the fraud study's record. Its folds share their test rows, so nothing is tested over folds."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hqnn_jax.experiments.analysis.result import Analysis
from hqnn_jax.experiments.analysis.verdict import Rule
from hqnn_jax.experiments.designs.fraud.bootstrap import percentile_interval, resampled_mcc
from hqnn_jax.experiments.designs.fraud.result import FraudResult
from hqnn_jax.records.record import Record
from hqnn_jax.records.scores import predictions
from hqnn_jax.records.summaries import fit_facts, fold_scores, mean, spread

RULES = ("grid", "exhaustive")
_MODELS = ("hybrid", "control")

Row = dict[str, Any]


def condition_name(model: str, rule: str) -> str:
    """The name of a model's run under one threshold rule."""
    return f"{model} ({rule})"


@dataclass(frozen=True, kw_only=True)
class FraudAnalysis(Analysis):
    """The analysis of `fraud_study`. `grid_end` is the highest threshold that the grid rule may choose."""

    grid_end: float = 0.94
    alpha: float = 0.05

    def __post_init__(self) -> None:
        Rule(alpha=self.alpha)

    def read(self, record: Record) -> FraudResult:
        rows = {
            (model, rule): self._row(record, model, rule)
            for rule in RULES
            for model in _MODELS
            if condition_name(model, rule) in record.conditions
        }
        # A mean over the fits that happened to survive gets no interval.
        whole = [place for place, row in rows.items() if not row["n_failed"]]
        resamples = _resampled_means(record, whole) if whole else {}
        for place, means in resamples.items():
            rows[place]["mcc_interval"] = percentile_interval(means, self.alpha)
        differences = [
            self._difference(rows["hybrid", rule], rows["control", rule], resamples)
            for rule in RULES
            if ("control", rule) in rows
        ]
        return FraudResult(record, list(rows.values()), differences, self.grid_end, 1 - self.alpha)

    def _row(self, record: Record, model: str, rule: str) -> Row:
        [(dataset, data)], condition = record.datasets.items(), condition_name(model, rule)
        scores, fits = record.condition_scores(dataset, condition, "mcc"), record.fits_of(dataset, condition)
        folds, test = fold_scores(scores), data.splits[0].test
        others = {
            f"{metric}_mean": mean(fold_scores(record.condition_scores(dataset, condition, metric)))
            for metric in ("pr_auc", "roc_auc", "precision", "recall")
        }
        return {
            "dataset": dataset,
            "model": model,
            "threshold_rule": rule,
            "n_samples": len(data.y),
            "n_positives": int(data.y.sum()),
            "n_test_rows": len(test),
            "n_test_positives": int(data.y[test].sum()),
            "n_folds": len(data.splits),
            "n_seeds": record.n_seeds,
            **fit_facts(record, dataset, condition),
            "mcc_mean": mean(folds),
            "mcc_std": spread(folds),
            "mcc_seed_std": mean([spread(seeds) for seeds in scores]),
            "mcc_interval": [np.nan, np.nan],
            **others,
            "epochs": sum(fit.epochs or 0 for fit in fits.values()),
            "fold_mcc": folds.tolist(),
            "fit_mcc": scores.ravel().tolist(),
            "fit_threshold": [fit.threshold for fit in fits.values()],
            "fit_kept_epoch": [
                None if fit.best_epoch is None else fit.best_epoch + 1 for fit in fits.values()
            ],
        }

    def _difference(self, hybrid: Row, control: Row, resamples: dict[tuple[str, str], np.ndarray]) -> Row:
        rule, n_failed = hybrid["threshold_rule"], hybrid["n_failed"] + control["n_failed"]
        by_fit, interval = np.subtract(hybrid["fit_mcc"], control["fit_mcc"]), [np.nan, np.nan]
        if not n_failed:
            interval = percentile_interval(resamples["hybrid", rule] - resamples["control", rule], self.alpha)
        return {
            "threshold_rule": rule,
            "mean_difference": float(by_fit.mean()),
            "interval": interval,
            "confidence": 1 - self.alpha,
            "fit_differences": by_fit.tolist(),
            "n_failed": n_failed,
        }


def _resampled_means(record: Record, places: list[tuple[str, str]]) -> dict[tuple[str, str], np.ndarray]:
    """Each condition's mean MCC over its fits, on the same resamples of the test rows."""
    [(dataset, data)] = record.datasets.items()
    fits = [fit for place in places for fit in record.fits_of(dataset, condition_name(*place)).values()]
    labels = np.column_stack([predictions("binary", fit.test_logits, fit.threshold) > 0 for fit in fits])
    scores = resampled_mcc(data.y[data.splits[0].test], labels, record.settings["seed"])
    by_place = np.split(scores, len(places), axis=1)
    return {place: part.mean(axis=1) for place, part in zip(places, by_place, strict=True)}
