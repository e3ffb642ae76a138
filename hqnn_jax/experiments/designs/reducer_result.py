"""Reading a record as a reducer study: its families of tests, and their sentences and tables."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hqnn_jax.errors import InputError, check_count, joined
from hqnn_jax.evaluation.lead import estimate_lead
from hqnn_jax.evaluation.significance.corrections import adjusted, rejects
from hqnn_jax.evaluation.significance.wilcoxon import SignedRanks
from hqnn_jax.experiments.analysis.result import Analysis, Result
from hqnn_jax.experiments.analysis.summaries import Row, failure_sentence, further_scores, score_row
from hqnn_jax.records.record import Record
from hqnn_jax.records.scores import get_metric
from hqnn_jax.tables import Table
from hqnn_jax.verdicts.pooling import friedman_row
from hqnn_jax.verdicts.verdict import Rule

WILCOXON_ONLY = "wilcoxon only"
_TEST_COLUMNS = {
    "mean_difference": "difference",
    "wilcoxon_p_adjusted": "Wilcoxon p (published)",
    "corrected_p_adjusted": "corrected p",
    "supported_by": "supported by",
}
_COUNT_COLUMNS = {
    "pairs_surviving": "pairs survive",
    "pairs_wilcoxon_only": "Wilcoxon only",
    "sweep_surviving": "sweep survives",
    "sweep_wilcoxon_only": "Wilcoxon only",
}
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


@dataclass(frozen=True, eq=False, repr=False)
class ReducerResult(Result):
    """Reducers and learners on shared splits. Everything in it is plain data.

    Attributes:
        rows: One per reducer, learner and qubit count, with each metric's mean, spread and split scores.
        friedman: One per metric: the test over the final comparison's conditions.
        pairs: For each metric whose Friedman test rejects, the tests of every pair of those conditions.
        sweep_tests: For each metric, the tests of each reducer against the reference at each qubit count.
        alpha: The level of the tests.
        metric: The score that the sentences go by.
        labels: What each metric is called, that one first.
    """

    title = "Reducer study"

    friedman: list[Row]
    pairs: list[Row]
    sweep_tests: list[Row]
    alpha: float
    metric: str
    labels: Mapping[str, str]

    def metric_for(self, dataset: str) -> str:
        return self.metric

    def to_dict(self) -> dict[str, Any]:
        tests = {"friedman": self.friedman, "pairs": self.pairs, "sweep_tests": self.sweep_tests}
        return super().to_dict() | tests

    def tables(self) -> list[Table]:
        """Of the hundreds of tests, it lists those of the first metric."""
        return self._tables([self._name])

    def report_tables(self) -> list[Table]:
        return self._tables(self.labels)

    @property
    def _name(self) -> str:
        return next(iter(self.labels))

    @property
    def _label(self) -> str:
        return self.labels[self._name]

    def _tables(self, metrics: Iterable[str]) -> list[Table]:
        tables = [self._scores(), self._sweep(), self._gates()]
        for metric in metrics:
            pairs, swept = _of(metric, self.pairs), _of(metric, self.sweep_tests)
            title = f"{self.labels[metric]} of a − b; p-values × {len(pairs)} (Bonferroni)"
            tables.append(Table(f"pairs_{metric}", title, pairs, {"a": "a", "b": "b"} | _TEST_COLUMNS))
            if swept:
                reference = swept[0]["reference"]
                title = f"{self.labels[metric]} against {reference}; p-values × {len(swept)} (Bonferroni)"
                columns = {"n_qubits": "qubits", "reducer": "reducer"} | _TEST_COLUMNS
                tables.append(Table(f"sweep_tests_{metric}", title, swept, columns))
        return [table for table in tables if table.rows]

    def sentences(self) -> list[str]:
        sentences = [f"{failure_sentence(row)} It is in no test." for row in self.rows if row["n_failed"]]
        sentences += self._final_sentences() + self._sweep_sentences()
        if any(test["supported_by"] == WILCOXON_ONLY for test in [*self.pairs, *self.sweep_tests]):
            sentences.append(
                "The Friedman and Wilcoxon tests are those of the published design. They treat repeated "
                "folds as new data, so a difference that they alone support is not established."
            )
        if self.pairs or self.sweep_tests:
            sentences.append("The tests of every metric are in `pairs` and `sweep_tests` (--json).")
        return sentences

    def methods(self) -> list[str]:
        return [
            f"As in the published design, where the Friedman test (Demšar 2006) rejected at the level "
            f"{self.alpha:g}, each pair of models was compared by the signed-rank test (Wilcoxon 1945). "
            "Beside it stands the corrected resampled t-test (Nadeau and Bengio 2003) with its correction "
            "doubled, which decides. Both are Bonferroni-adjusted."
        ]

    def leading_conditions(self) -> list[str]:
        """Those of the final comparison: the best VQC, and then the others, best first."""
        final = [row for row in self.rows if row["in_final"]]
        sign = get_metric(None, self.metric).sign
        final.sort(key=lambda row: math.inf if row["n_failed"] else -sign * row["mean"])
        best_vqc = [row["model"] for row in final if row["learner"] == "vqc"][:1]
        return list(dict.fromkeys([*best_vqc, *(row["model"] for row in final)]))

    def qubit_series(self) -> dict[str, list[Row]]:
        series = defaultdict(list)
        for row in self.rows:
            if row["in_sweep"]:
                series[f"{row['reducer']} + {row['learner']}"].append(row)
        return series

    def _scores(self) -> Table:
        rows, [data] = [row for row in self.rows if row["in_final"]], self.record.datasets.values()
        title = (
            f"{rows[0]['dataset']} at {rows[0]['n_qubits']} qubits: means over {rows[0]['n_splits']} splits, "
            f"with the label {data.classes[1]!r} positive"
        )
        columns = {"reducer": "reducer", "learner": "learner", f"{self._name}_mean": "", "std": "sd"}
        return Table(
            "scores", title, rows, columns | {f"{key}_mean": text for key, text in self.labels.items()}
        )

    def _sweep(self) -> Table:
        swept = [row for row in self.rows if row["in_sweep"]]
        rows = sorted(swept, key=lambda row: row["n_qubits"])
        columns = {"n_qubits": "qubits", "reducer": "reducer", "learner": "learner", "n_splits": "splits"}
        columns |= {"mean": self._label, "std": "sd", "exploratory": "exploratory"}
        return Table("qubit_sweep", "Qubit sweep", rows, columns)

    def _gates(self) -> Table:
        rows = []
        for gate in self.friedman:
            counts: dict[str, int] = {}
            for family, tests in [("pairs", self.pairs), ("sweep", self.sweep_tests)]:
                if tests := _of(gate["metric"], tests):
                    survivors, doubtful = _sorted_out(tests)
                    counts |= {
                        f"{family}_surviving": len(survivors),
                        f"{family}_wilcoxon_only": len(doubtful),
                    }
            rows.append(gate | dict.fromkeys(_COUNT_COLUMNS) | counts)
        columns = {"metric": "metric", "statistic": "Friedman χ² (published)", "decisive_p_value": "p"}
        title = "Differences that survive the corrected test, and those of Wilcoxon alone"
        return Table("friedman", title, rows, columns | _COUNT_COLUMNS)

    def _final_sentences(self) -> list[str]:
        opening, pairs = f"At {self.rows[0]['n_qubits']} qubits", _of(self._name, self.pairs)
        if not pairs and self.friedman[0]["n_conditions"] < 2:
            return [f"{opening} too many fits failed for any test."]
        if not pairs:
            return [f"{opening} the Friedman test of {self._label} does not reject, so no pair was tested."]
        short = {row["model"]: f"{row['reducer']} + {row['learner']}" for row in self.rows}
        beaten = defaultdict(list)
        for test in _sorted_out(pairs)[0]:
            beaten[test["better"]].append(short[test["b" if test["better"] == test["a"] else "a"]])
        return [f"{opening}, {_tally(pairs, self._label)}."] + [
            f"{short[winner]} is better than {joined(losers)}."
            for winner, losers in sorted(beaten.items(), key=lambda item: -len(item[1]))
        ]

    def _sweep_sentences(self) -> list[str]:
        tests, counts = _of(self._name, self.sweep_tests), defaultdict(list)
        for test in _sorted_out(tests)[0]:
            side = "better" if test["better"] == test["a"] else "worse"
            counts[f"{test['reducer']} is {side} than {test['reference']}"].append(test["n_qubits"])
        sentences = [f"In the qubit sweep, {_tally(tests, self._label)}."] if tests else []
        sentences += [f"{claim} at {joined(qubits)} qubits." for claim, qubits in counts.items()]
        if exploratory := {row["n_qubits"]: row["n_splits"] for row in self.rows if row["exploratory"]}:
            sentences.append(
                f"The scores at {joined(list(exploratory))} qubits are exploratory: they cover the first "
                f"{max(exploratory.values())} splits and are in no test."
            )
        return sentences


def _of(metric: str, tests: list[Row]) -> list[Row]:
    return [test for test in tests if test["metric"] == metric]


def _sorted_out(tests: list[Row]) -> tuple[list[Row], list[Row]]:
    """The differences that survive the corrected test, and those that only the Wilcoxon test supports."""
    doubtful = [test for test in tests if test["supported_by"] == WILCOXON_ONLY]
    return [test for test in tests if test["better"]], doubtful


def _tally(tests: list[Row], label: str) -> str:
    survivors, doubtful = _sorted_out(tests)
    more = f", and the Wilcoxon test alone supports {len(doubtful)} more" if doubtful else ""
    return f"{len(survivors)} of {len(tests)} differences in {label} survive the corrected test{more}"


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
