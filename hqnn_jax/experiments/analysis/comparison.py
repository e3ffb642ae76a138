"""The one comparison: models against their controls, on one table or many, in a fixed or a growing design."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hqnn_jax import evaluation as ev
from hqnn_jax.circuits.processor import routing_sentence
from hqnn_jax.data import HoldoutFolds
from hqnn_jax.errors import InputError, check_choice, check_count
from hqnn_jax.evaluation.metrics import RecallAt
from hqnn_jax.evaluation.significance.corrections import adjusted
from hqnn_jax.experiments.analysis.choices import one_circuit, routings, times_chosen
from hqnn_jax.experiments.analysis.comparison_result import ComparisonResult, Trial
from hqnn_jax.experiments.analysis.judging import judge, paired_scores, signed_ranks_of
from hqnn_jax.experiments.analysis.result import Analysis
from hqnn_jax.experiments.analysis.scored import repeats_test_rows
from hqnn_jax.experiments.analysis.sizing import Plan
from hqnn_jax.experiments.analysis.summaries import (
    Row,
    fold_scores,
    further_scores,
    score_columns,
    score_row,
    scores_that_ran,
)
from hqnn_jax.records.record import DatasetRecord, Record
from hqnn_jax.records.scores import FALSE_ALARM_RATE, METRICS, MetricLike, get_metric, primary_metric
from hqnn_jax.verdicts.pooling import pool, ranks_over_tables
from hqnn_jax.verdicts.verdict import Question, Rule, Verdict

_FURTHER_METRICS = ("pr_auc", "brier", "ece")
_TEST_COLUMNS = ("wilcoxon_p", "wilcoxon_min_p", "rank_biserial", "corrected_p")


@dataclass(frozen=True, kw_only=True)
class Comparison(Rule, Analysis):
    """The analysis of `decide`, `run_benchmark` and the suite. It takes the settings of a `Rule`, and these.

    Args:
        pairs: {model on trial: its control}; by default the first condition and the second. Every other
            condition is a further rival of each model.
        context: Judge the further rivals apart, so that they take no power from the test against the control.
        share_alpha: Give each dataset an equal share of alpha, which then bounds the chance of any wrong
            answer among them. Otherwise each is judged as if it were alone.
        passes: For a design that grows in rounds, the passes that its splits form. None for a fixed design.
    """

    pairs: Mapping[str, str] | None = None
    context: bool = False
    share_alpha: bool = True
    passes: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.passes is not None:
            check_count("passes", self.passes)

    def deciding_metric(self) -> MetricLike | None:
        return self.metric

    def controls_of(self, conditions: Any) -> Mapping[str, str]:
        """`pairs`, or what stands for it among these conditions."""
        model, control, *_ = conditions
        return self.pairs or {model: control}

    def check(self, experiment: Any) -> None:
        if len(experiment.conditions) < 2:
            raise InputError("A comparison needs at least one control beside the hybrid.")
        for name in (*(self.pairs or {}), *(self.pairs or {}).values()):
            check_choice("condition in pairs", name, experiment.conditions)
        if self.test == "wilcoxon" and getattr(experiment.splits, "repeats", 1) > 1:
            raise InputError(
                "The Wilcoxon test treats repeated folds as new data, so it rejects far too often; "
                "use the corrected t-test, or one repeat."
            )
        check_folds(experiment.splits)
        if len({primary_metric(data.task) for data in experiment.datasets.values()}) > 1:
            raise InputError(
                "Classification and regression have different scores; compare them in separate runs."
            )

    def check_given_split(self, name: str, data: DatasetRecord, n_seeds: int) -> None:
        if self.test == "wilcoxon" and (data.has_one_test_set or repeats_test_rows(data)):
            raise InputError(
                f"The Wilcoxon test needs several folds that share no test row, and {name!r} is not split "
                "like that; use the default test."
            )
        if data.has_one_test_set and len(data.splits) * n_seeds == 1:
            raise InputError(
                f"{name!r} has one test set, where a single fit cannot show how much of a lead is luck; "
                "use more seeds, such as --seeds 10 (n_seeds=10)."
            )

    def read(self, record: Record) -> ComparisonResult:
        controls, metric = self.controls_of(record.conditions), self.metric_of(record)
        trials = [self.trial(record, dataset, model) for model in controls for dataset in record.datasets]
        rows = [
            _row(record, dataset, name, metric) for dataset in record.datasets for name in record.conditions
        ]
        _add_tests(rows, trials, with_rivals=len(controls) == 1)
        pooled = pool([verdict for trial in trials for verdict in trial.verdicts], self.alpha)
        sign, first_control = get_metric(None, metric).sign, next(iter(controls.values()))
        ranks = ranks_over_tables(rows, first_control, sign, self.alpha)
        return ComparisonResult(record, rows, metric, trials, pooled, ranks, by_model=self.pairs is not None)

    def trial(self, record: Record, dataset: str, model: str) -> Trial:
        """All that the record says of one model on one dataset."""
        (main, *further), context = self._judged(record, dataset, model)
        plan = self._plan(record, main) if self.passes else None
        if plan and main.answer == "unknown" and not main.obstacle:
            main = replace(main, advice=plan.advice(main.lead))
        if self.pairs is None and (circuit := one_circuit(record, model)):
            recipe = "" if model in record.trials else ", with one recipe for both models"
            main = replace(main, scope=f"This is about one circuit ({circuit}){recipe}.")
        if routing := routings(record, model):
            main = replace(main, scope=f"{main.scope} {routing_sentence(routing)}".lstrip())
        chosen = {name: times_chosen(record, dataset, name) for name in main.question[1:]}
        return Trial(main, further, context, plan, self._sweeps(record, main), chosen, routing)

    def so_far(self, record: Record, question: Question) -> tuple[Verdict, Plan]:
        """After a round: the verdict against the control, and the plan of the rounds."""
        [verdict] = judge(record, [question], self, n_tables=self._n_sharing(record))
        return verdict, self._plan(record, verdict)

    def _plan(self, record: Record, verdict: Verdict) -> Plan:
        n_splits = len(record.datasets[verdict.question.dataset].splits)
        return Plan(n_splits // (self.passes or 1), n_splits, verdict.margin, verdict.alpha)

    def _n_sharing(self, record: Record) -> int:
        return len(record.datasets) if self.share_alpha else 1

    def _judged(
        self, record: Record, dataset: str, model: str, swept: str | None = None, n_levels: int = 1
    ) -> tuple[list[Verdict], list[Verdict]]:
        """The verdicts against the controls, and those against the context."""
        controls = self.controls_of(record.conditions)
        further = [name for name in record.conditions if name not in (*controls, *controls.values())]
        main, *others = (Question(dataset, model, rival) for rival in (controls[model], *further))
        n_tables = self._n_sharing(record) * n_levels
        families = ([main], others) if self.context else ([main, *others], [])
        first, second = (judge(record, each, self, n_tables=n_tables, swept=swept) for each in families)
        return first, second

    def _sweeps(self, record: Record, exact: Verdict) -> dict[str, Row]:
        (dataset, model, _), metric = exact.question, self.metric_of(record)
        by_kind: dict[str, dict[str, float]] = {}
        for label, kind, level in record.sweep_levels(model):
            by_kind.setdefault(kind, {})[label] = level

        def sweep(levels: Mapping[str, float]) -> Row:
            def verdict(label: str | None) -> Verdict:
                return self._judged(record, dataset, model, label, len(levels))[0][0]

            rows = []
            for label, level in levels.items():
                ranks = signed_ranks_of(*paired_scores(record, exact.question, metric, label), "greater")
                scores = scores_that_ran(record, dataset, model, metric, label)
                row = {"level": level, **score_columns(exact.metric.name, scores), **verdict(label).to_dict()}
                rows.append(row | {"wilcoxon_p_greater": ranks.wilcoxon_p})
            # A lead that the levels' shared alpha alone would end is not lost to any level.
            is_testable = verdict(None).outcome == "better"
            lost_at = next((row["level"] for row in rows if is_testable and row["outcome"] != "better"), None)
            better = {"better_noiseless": exact.outcome == "better", "better_at_shared_alpha": is_testable}
            return better | {"lost_at": lost_at, "rows": rows}

        return {kind: sweep(levels) for kind, levels in by_kind.items()}


def check_folds(splits: Any) -> None:
    if isinstance(splits, HoldoutFolds):
        raise InputError("HoldoutFolds share their test rows, so no test over folds holds; use Folds.")


def _row(record: Record, dataset: str, model: str, metric: MetricLike) -> Row:
    row, task = score_row(record, dataset, model, metric), record.datasets[dataset].task
    found, per_fit = get_metric(task, metric), np.full((3, row["n_splits"], row["n_seeds"]), np.nan)
    for key, fit in record.fits_of(dataset, model).items():
        per_fit[:2, key.split, key.seed] = fit.threshold, np.nan if fit.epochs is None else fit.epochs
    thresholds, epochs, missing = per_fit
    further: list[MetricLike] = [name for name in _FURTHER_METRICS if name in METRICS[task]]
    further += [FALSE_ALARM_RATE] * isinstance(found.function, RecallAt)
    columns = {key: value for name in _FURTHER_METRICS for key, value in score_columns(name, missing).items()}
    columns |= further_scores(record, dataset, model, further)
    is_sized = row["n_parameters"] and found.higher_is_better and not np.isnan(row["mean"])
    return (row | columns | row) | {
        f"{found.name}_per_kparam": ev.parameter_efficiency(row["n_parameters"], row["mean"])
        if is_sized
        else np.nan,
        "fold_threshold": fold_scores(thresholds).tolist(),
        "fold_epochs": fold_scores(epochs).tolist(),
    }


def _add_tests(rows: list[Row], trials: list[Trial], *, with_rivals: bool) -> None:
    """A model's row gets the tests against its control, and the rivals of a single model get theirs."""
    by_place = {(row["dataset"], row["model"]): row for row in rows}
    for row in rows:
        row |= dict.fromkeys((*_TEST_COLUMNS, "wilcoxon_p_holm"), np.nan) | {
            "hybrid_lead": None,
            "interval": None,
        }
    for trial in trials:
        for verdict in trial.verdicts:
            (dataset, model, rival), facts = verdict.question, verdict.to_dict()
            tests = {name: facts[name] for name in _TEST_COLUMNS}
            if verdict is trial.verdict:
                by_place[dataset, model] |= tests
            if with_rivals:
                by_place[dataset, rival] |= tests | {
                    "hybrid_lead": verdict.lead.mean,
                    "interval": facts["interval"],
                }
    for name in dict.fromkeys(row["model"] for row in rows):
        family = [row for row in rows if row["model"] == name]
        for row, p_value in zip(family, adjusted(row["wilcoxon_p"] for row in family), strict=True):
            row["wilcoxon_p_holm"] = p_value
