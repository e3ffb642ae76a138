"""The design of a reducer study, and the reading of its record."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hqnn_jax.errors import InputError, check_count
from hqnn_jax.evaluation.lead import estimate_lead
from hqnn_jax.evaluation.significance.corrections import adjusted, rejects
from hqnn_jax.evaluation.significance.wilcoxon import SignedRanks
from hqnn_jax.experiments.analysis.pooling import friedman_row
from hqnn_jax.experiments.analysis.result import Analysis
from hqnn_jax.experiments.analysis.summaries import Row, further_scores, score_row
from hqnn_jax.experiments.analysis.verdict import Rule
from hqnn_jax.experiments.designs.reducer_result import WILCOXON_ONLY, ReducerResult
from hqnn_jax.records.record import Record
from hqnn_jax.records.scores import get_metric

METRICS = ("mcc", "accuracy", "f1", "precision", "recall", "roc_auc")
# By whether the Wilcoxon test and the corrected test reject.
_SUPPORT = {
    (True, True): "both",
    (True, False): WILCOXON_ONLY,
    (False, True): "corrected only",
    (False, False): "neither",
}

# {condition: its score on each split}, where higher is better. NaN marks a failed fit.
Scores = Mapping[str, np.ndarray]


class Point(NamedTuple):
    """One condition of the study."""

    reducer: str
    learner: str
    n_qubits: int

    @property
    def name(self) -> str:
        return f"{self.reducer}({self.n_qubits}) + {self.learner}"


@dataclass(frozen=True, kw_only=True)
class ReducerAnalysis(Analysis):
    """The analysis of `reducer_study`. It fixes the conditions and both families before any training.

    The sweep sets each reducer against "pca", under "vqc". Where one is absent, the first stands in.
    """

    reducers: tuple[str, ...]
    learners: tuple[str, ...]
    n_qubits: int
    sweep_qubits: tuple[int, ...]
    exploratory_qubits: tuple[int, ...]
    alpha: float = 0.05
    metric: str = "mcc"

    def __post_init__(self) -> None:
        for count in (self.n_qubits, *self.sweep_qubits, *self.exploratory_qubits):
            check_count("A qubit count", count)
        Rule(alpha=self.alpha, metric=self.metric)
        if len(self.final) < 2:
            raise InputError("One reducer with one learner leaves nothing to compare; name more of either.")
        # A count that runs on every split anyway needs no exploratory run.
        exploratory = {*self.exploratory_qubits} - {self.n_qubits, *self.sweep_qubits}
        object.__setattr__(self, "sweep_qubits", tuple(sorted({*self.sweep_qubits})))
        object.__setattr__(self, "exploratory_qubits", tuple(sorted(exploratory)))

    @property
    def reference(self) -> str:
        return "pca" if "pca" in self.reducers else self.reducers[0]

    @property
    def final(self) -> list[Point]:
        return [Point(*names, self.n_qubits) for names in itertools.product(self.reducers, self.learners)]

    @property
    def sweep(self) -> list[Point]:
        return self._swept(self.sweep_qubits)

    @property
    def exploratory(self) -> list[Point]:
        return self._swept(self.exploratory_qubits)

    @property
    def points(self) -> list[Point]:
        """Every condition, once: the sweep shares those that the final comparison also has."""
        return list(dict.fromkeys([*self.final, *self.sweep, *self.exploratory]))

    def read(self, record: Record) -> ReducerResult:
        [data], first = record.datasets.values(), get_metric("binary", self.metric).name
        metrics = {first: self.metric} | {name: name for name in METRICS if name != first}
        rows = {point: self._row(record, point, metrics.values()) for point in self.points}
        final = [point.name for point in self.final]
        swept = [point for point in self.sweep if point.reducer != self.reference]
        rivals = [(point.name, point._replace(reducer=self.reference).name) for point in swept]
        gates, pairs, sweep = [], [], []
        for name, metric in metrics.items():
            sign = get_metric("binary", metric).sign
            scores = {point.name: sign * np.array(row[f"fold_{name}"]) for point, row in rows.items()}
            gate = self._gate({each: scores[each] for each in final})
            gates.append({"metric": name} | gate)
            family = list(itertools.combinations(final, 2)) if gate["rejects"] else []
            pairs += [{"metric": name} | test for test in self._tests(scores, family, data.test_train_ratio)]
            sweep += [
                {"metric": name, **point._asdict(), "reference": self.reference} | test
                for point, test in zip(swept, self._tests(scores, rivals, data.test_train_ratio), strict=True)
            ]
        labels = {name: get_metric("binary", metric).label for name, metric in metrics.items()}
        return ReducerResult(
            record, list(rows.values()), gates, pairs, sweep, self.alpha, self.metric, labels
        )

    def _swept(self, counts: tuple[int, ...]) -> list[Point]:
        learner = "vqc" if "vqc" in self.learners else self.learners[0]
        return [Point(reducer, learner, count) for count in counts for reducer in self.reducers]

    def _row(self, record: Record, point: Point, metrics: Iterable[str]) -> Row:
        [dataset], exploratory = record.datasets, point in self.exploratory
        return {
            **score_row(record, dataset, point.name, self.metric),
            **point._asdict(),
            "in_final": point in self.final,
            "in_sweep": exploratory or point in self.sweep,
            "exploratory": exploratory,
            **further_scores(record, dataset, point.name, metrics),
        }

    def _gate(self, scores: Scores) -> Row:
        """The published Friedman test, over the conditions that have a score on every split."""
        whole = {name: values for name, values in scores.items() if not np.isnan(values).any()}
        untested = dict.fromkeys(("statistic", "p_value", "decisive_p_value"), np.nan)
        tested = (
            friedman_row(whole, self.alpha) if len(whole) > 1 else {"rejects": False, "average_ranks": {}}
        )
        return {"n_conditions": len(whole)} | untested | tested

    def _tests(self, scores: Scores, pairs: Sequence[tuple[str, str]], test_train_ratio: float) -> list[Row]:
        """The published Wilcoxon test beside the corrected one, both Bonferroni-adjusted for all the pairs.

        An undefined test, as where a fit failed or every split ties, stays missing and keeps its place.
        """
        rows: list[Row] = []
        for a, b in pairs:
            lead = estimate_lead(scores[a], scores[b], test_train_ratio=test_train_ratio)
            row: Row = {"a": a, "b": b, "mean_difference": lead.mean, "interval": lead.interval(self.alpha)}
            rows.append(row | {"corrected_p": lead.p_value} | SignedRanks.of(scores[a], scores[b])._asdict())
        for test in ("wilcoxon_p", "corrected_p"):
            for row, p_value in zip(rows, adjusted((row[test] for row in rows), "bonferroni"), strict=True):
                row[f"{test}_adjusted"] = p_value
        for row in rows:
            survives = rejects(row["corrected_p_adjusted"], self.alpha)
            row["supported_by"] = _SUPPORT[rejects(row["wilcoxon_p_adjusted"], self.alpha), survives]
            row["better"] = row["a" if row["mean_difference"] > 0 else "b"] if survives else None
        return rows
