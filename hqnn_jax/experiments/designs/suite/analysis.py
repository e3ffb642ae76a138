"""Reading the suite's record: what `decide` says on each table alone, and then the tests across tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hqnn_jax import evaluation as ev
from hqnn_jax.evaluation.significance.corrected_t import Estimate, t_test_of
from hqnn_jax.evaluation.significance.corrections import rejects
from hqnn_jax.evaluation.significance.paired import adjusted, paired_tests
from hqnn_jax.experiments.analysis.result import Analysis
from hqnn_jax.experiments.designs.decide.analysis import Decision
from hqnn_jax.experiments.designs.decide.answer import Answer, answer_for
from hqnn_jax.experiments.designs.decide.planning import Question
from hqnn_jax.experiments.designs.suite.result import SuiteResult
from hqnn_jax.records.record import Record

Row = dict[str, Any]


# The two hybrids have the same size, so one MLP is the control of both.
CONTROL_OF = {"hybrid": "control", "reuploading": "control", "kernel": "rbf"}


@dataclass(frozen=True, kw_only=True)
class SuiteAnalysis(Analysis):
    """The analysis of `suite_study`. `repeats` is the number of passes that the record's splits form."""

    margin: float = 0.02
    alpha: float = 0.05
    repeats: int = 1

    def __post_init__(self) -> None:
        self._decision()

    def answer(self, record: Record, question: Question) -> Answer:
        return self._decision().answer(_only(record, question), question.dataset)

    def read(self, record: Record) -> SuiteResult:
        models = [name for name in record.conditions if name in CONTROL_OF]
        context = [name for name in record.conditions if name not in (*models, *CONTROL_OF.values())]
        answers: dict[str, dict[str, Row]] = {model: {} for model in models}
        rows: dict[tuple[str, str], Row] = {}
        for dataset in record.datasets:
            for model in models:
                alone = _only(record, Question(dataset, model, CONTROL_OF[model]), context)
                decided = self._decision().read(alone)
                answers[model][dataset] = decided.answers[dataset]
                rows |= {(dataset, row["model"]): _without_lead(row) for row in decided.rows}
        ordered = [rows[dataset, name] for dataset in record.datasets for name in record.conditions]
        counts = {model: self._counts(record, model, answers[model]) for model in models}
        leads = self._leads_across_tables(answers, context, rows)
        return SuiteResult(record, ordered, answers, counts, leads, self._ranks(record, rows))

    def _decision(self) -> Decision:
        return Decision(margin=self.margin, alpha=self.alpha, repeats=self.repeats)

    def _counts(self, record: Record, model: str, answers: Mapping[str, Row]) -> dict[str, int]:
        words, shared = [answer["answer"] for answer in answers.values()], self.alpha / len(answers)
        leads = (
            self.answer(record, Question(dataset, model, CONTROL_OF[model])).lead
            for dataset, answer in answers.items()
            if answer["answer"] == "yes"
        )
        return {word: words.count(word) for word in ("yes", "no", "unknown")} | {
            "worse": sum(each["answer"] == "no" and each["interval"][1] < 0 for each in answers.values()),
            "yes_at_shared_alpha": sum(answer_for(lead, self.margin, shared) == "yes" for lead in leads),
        }

    def _leads_across_tables(
        self,
        answers: Mapping[str, Mapping[str, Row]],
        context: Sequence[str],
        rows: Mapping[tuple[str, str], Row],
    ) -> list[Row]:
        """A table gives one number. All these tests are one family."""
        found = []
        for model, by_dataset in answers.items():
            for rival in (CONTROL_OF[model], *context):
                # A mean over the fits that happened to survive is no fair score for a table.
                leads = [
                    answer["context"].get(rival, answer)["mean_difference"]
                    for dataset, answer in by_dataset.items()
                    if not (rows[dataset, model]["n_failed"] or rows[dataset, rival]["n_failed"])
                ]
                found.append({"model": model, "rival": rival, **self._test(np.array(leads, float))})
        for row, p_value in zip(found, adjusted(row["wilcoxon_p"] for row in found), strict=True):
            side = "better" if row["rank_biserial"] > 0 else "worse"
            row |= {"p_value": p_value, "outcome": side if rejects(p_value, self.alpha) else "inconclusive"}
        return found

    def _test(self, leads: np.ndarray) -> Row:
        tests, interval = paired_tests(leads, np.zeros(len(leads))), [np.nan, np.nan]
        if len(leads) > 1 and (error := leads.std(ddof=1) / len(leads) ** 0.5) > 0:
            # Tables share no rows, so this t-interval needs no correction.
            plain = t_test_of(
                Estimate(tests.mean_difference, error, len(leads) - 1), confidence=1 - self.alpha
            )
            interval = [plain.low, plain.high]
        return {
            "n_tables": len(leads),
            "n_ahead": int((leads > 0).sum()),
            "n_behind": int((leads < 0).sum()),
            "mean_difference": tests.mean_difference,
            "interval": interval,
            "confidence": 1 - self.alpha,
            **tests.wilcoxon_columns(),
        }

    def _ranks(self, record: Record, rows: Mapping[tuple[str, str], Row]) -> Row | None:
        tables = [[rows[dataset, name] for name in record.conditions] for dataset in record.datasets]
        whole = [table for table in tables if not any(row["n_failed"] for row in table)]
        if len(whole) < 2:
            return None
        test = ev.friedman_test(np.array([[row["mcc_mean"] for row in table] for table in whole]))
        distance = ev.nemenyi_critical_difference(len(record.conditions), len(whole), alpha=self.alpha)
        return {
            "n_tables": len(whole),
            "p_value": test.decisive_p_value,
            "average_ranks": dict(zip(record.conditions, map(float, test.average_ranks), strict=True)),
            "critical_difference": distance if test.rejects(self.alpha) else None,
        }


def _only(record: Record, question: Question, context: Sequence[str] = ()) -> Record:
    """The record as `decide` would have left it for this one model and table."""
    dataset = question.dataset
    return replace(
        record, datasets={dataset: record.datasets[dataset]}, conditions=(*question.pair, *context)
    )


def _without_lead(row: Row) -> Row:
    return {key: value for key, value in row.items() if key not in ("hybrid_lead", "interval")}
