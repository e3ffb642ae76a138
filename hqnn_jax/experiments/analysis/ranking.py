"""Ranking the conditions of a record by one metric, in that metric's own direction."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hqnn_jax.data import HoldoutFolds
from hqnn_jax.errors import InputError
from hqnn_jax.experiments.analysis.verdict import Pair
from hqnn_jax.records.chance import chance_level
from hqnn_jax.records.record import DatasetRecord, Record
from hqnn_jax.records.scores import METRICS, get_metric
from hqnn_jax.records.summaries import fit_facts, fold_scores, mean, spread

Row = dict[str, Any]


@dataclass(frozen=True)
class Ranking:
    """The one dataset of a record, read by one metric."""

    record: Record
    metric: str

    @property
    def dataset(self) -> str:
        return next(iter(self.record.datasets))

    @property
    def data(self) -> DatasetRecord:
        return self.record.datasets[self.dataset]

    @property
    def sign(self) -> int:
        """What to multiply a score by, so that higher is better."""
        return get_metric(self.data.task, self.metric).sign

    @property
    def label(self) -> str:
        return "MCC" if self.metric == "mcc" else self.metric.replace("_", " ")

    @property
    def n_rows(self) -> int:
        """The rows that the splits use, which is fewer than the dataset's after subsampling."""
        return len(np.unique(np.concatenate([part for split in self.data.splits for part in split])))

    @property
    def title(self) -> str:
        direction = "" if self.sign > 0 else ", lower is better"
        return f"{self.dataset}: {self.n_rows:,} rows, {len(self.data.splits)} folds; {self.label}{direction}"

    def scores(self, condition: str) -> Row:
        """A condition's scores. One failed fit voids them, as the folds that survive are no fair sample."""
        facts = fit_facts(self.record, self.dataset, condition)
        costs = {name: facts[name] for name in ("n_parameters", "train_seconds")}
        if facts["n_failed"]:
            n_fits = len(self.record.fits_of(self.dataset, condition))
            return unscored(f"{facts['n_failed']} of {n_fits} fits failed: {facts['failure']}") | costs
        folds = fold_scores(self.record.condition_scores(self.dataset, condition, self.metric))
        if np.isnan(folds).all():
            return unscored(f"its {self.label} is undefined on every fold") | costs
        scores = {"mean": mean(folds), "std": spread(folds), "fold_scores": folds.tolist()}
        return scores | {"skipped": None} | costs

    def best_first(self, rows: Iterable[Row]) -> list[Row]:
        """The scored rows with their `rank`, which ties share, and then the others with none."""
        rows = list(rows)
        scored = sorted((r for r in rows if not np.isnan(r["mean"])), key=lambda r: -self.sign * r["mean"])
        ranks: dict[float, int] = {}
        for place, row in enumerate(scored, 1):
            ranks.setdefault(row["mean"], place)
        ordered = scored + [row for row in rows if np.isnan(row["mean"])]
        return [{"rank": ranks.get(row["mean"]), **row} for row in ordered]

    def pair(self, row: Row, rival: Row, names: tuple[str, str]) -> Pair:
        """Two rows as `judge` takes them. A positive difference favours the first."""
        return Pair(
            self.sign * np.array(row["fold_scores"]),
            self.sign * np.array(rival["fold_scores"]),
            self.data.test_train_ratio,
            name=names[0],
            rival_name=names[1],
            metric=self.label if self.sign > 0 else f"negated {self.label}",
            chance=self._chance(),
        )

    def _chance(self) -> float | None:
        """The score of a guess, where it has one."""
        if self.metric not in METRICS[self.data.task]:
            return self.sign * (chance_level(self.metric, self.data) or 0.0)
        if self.metric == "balanced_accuracy":
            return 1 / len(self.data.classes)
        if self.metric == "pr_auc":
            return float(self.data.y.mean())
        return {"mcc": 0.0, "roc_auc": 0.5, "r2": 0.0, "explained_variance": 0.0}.get(self.metric)


def unscored(reason: str | None) -> Row:
    """The columns of `Ranking.scores` for a condition that has none."""
    scores = {"mean": np.nan, "std": np.nan, "fold_scores": []}
    return scores | {"skipped": reason, "n_parameters": None, "train_seconds": 0.0}


def check_folds(splits: Any) -> None:
    if isinstance(splits, HoldoutFolds):
        raise InputError("HoldoutFolds share their test rows, so no test over folds holds; use Folds.")


def check_rankable(experiment: Any, metric: str) -> None:
    """Refuse an experiment whose record `Ranking` could not read."""
    if len(experiment.datasets) != 1:
        raise InputError("A ranking is of one dataset; run each dataset on its own.")
    get_metric(next(iter(experiment.datasets.values())).task, metric)
    check_folds(experiment.splits)
