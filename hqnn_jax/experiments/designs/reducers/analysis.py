"""The design of a reducer study, and the reading of its record."""

import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hqnn_jax.errors import InputError, check_count
from hqnn_jax.experiments.analysis.result import Analysis
from hqnn_jax.experiments.analysis.verdict import Rule
from hqnn_jax.experiments.designs.reducers.paired_tests import compare_pairs, friedman_gate
from hqnn_jax.experiments.designs.reducers.result import METRICS, ReducerResult
from hqnn_jax.records.record import Record
from hqnn_jax.records.summaries import fit_facts, mean, spread

Row = dict[str, Any]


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

    def __post_init__(self) -> None:
        for count in (self.n_qubits, *self.sweep_qubits, *self.exploratory_qubits):
            check_count("A qubit count", count)
        Rule(alpha=self.alpha)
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
        rows = {point: self._row(record, point) for point in self.points}
        [data] = record.datasets.values()
        options = {"test_train_ratio": data.test_train_ratio, "alpha": self.alpha}
        final = [point.name for point in self.final]
        swept = [point for point in self.sweep if point.reducer != self.reference]
        rivals = [(point.name, point._replace(reducer=self.reference).name) for point in swept]
        gates, pairs, sweep = [], [], []
        for metric in METRICS:
            scores = {point.name: np.array(row[f"fold_{metric}"]) for point, row in rows.items()}
            gate = friedman_gate({name: scores[name] for name in final}, self.alpha)
            gates.append({"metric": metric} | gate)
            family = list(itertools.combinations(final, 2)) if gate["rejects"] else []
            pairs += [{"metric": metric} | test for test in compare_pairs(scores, family, **options)]
            sweep += [
                {"metric": metric, **point._asdict(), "reference": self.reference} | test
                for point, test in zip(swept, compare_pairs(scores, rivals, **options), strict=True)
            ]
        return ReducerResult(record, list(rows.values()), gates, pairs, sweep, self.alpha)

    def _swept(self, counts: tuple[int, ...]) -> list[Point]:
        learner = "vqc" if "vqc" in self.learners else self.learners[0]
        return [Point(reducer, learner, count) for count in counts for reducer in self.reducers]

    def _row(self, record: Record, point: Point) -> Row:
        [dataset] = record.datasets
        n_splits, exploratory = len(record.fits_of(dataset, point.name)), point in self.exploratory
        row = {
            "dataset": dataset,
            "model": point.name,
            **point._asdict(),
            "in_final": point in self.final,
            "in_sweep": exploratory or point in self.sweep,
            "exploratory": exploratory,
            "n_splits": n_splits,
            **fit_facts(record, dataset, point.name),
        }
        folds = {name: record.condition_scores(dataset, point.name, name)[:n_splits, 0] for name in METRICS}
        for name, scores in folds.items():
            row |= {f"{name}_mean": mean(scores), f"{name}_std": spread(scores)}
        return row | {f"fold_{name}": scores.tolist() for name, scores in folds.items()}
