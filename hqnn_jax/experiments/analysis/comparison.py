"""Reading a record as a comparison: its first condition against each of the others."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hqnn_jax import evaluation as ev
from hqnn_jax.errors import InputError
from hqnn_jax.evaluation.decisions import RecallAt
from hqnn_jax.evaluation.significance.paired import adjusted, paired_tests
from hqnn_jax.experiments.analysis.comparison_result import BenchmarkResult
from hqnn_jax.experiments.analysis.pairs import pair_of
from hqnn_jax.experiments.analysis.ranking import check_folds
from hqnn_jax.experiments.analysis.result import Analysis
from hqnn_jax.experiments.analysis.verdict import DEFAULT_MARGIN, Pair, Rule, judge
from hqnn_jax.records.metric import MetricLike
from hqnn_jax.records.record import DatasetRecord, Record
from hqnn_jax.records.scores import FALSE_ALARM_RATE, METRICS, get_metric, primary_metric
from hqnn_jax.records.summaries import fit_facts, fold_scores, mean, spread

_TEST_COLUMNS = ("wilcoxon_p", "wilcoxon_min_p", "wilcoxon_p_holm", "rank_biserial", "corrected_p")

# {dataset: {control: verdict}}
Verdicts = dict[str, dict[str, dict[str, Any]]]


@dataclass(frozen=True, kw_only=True)
class Comparison(Rule, Analysis):
    """The analysis of `run_benchmark`. The first condition is on trial, and the second is its control.

    `metric` is the score that decides; by default MCC, or r2 for regression.
    """

    metric: MetricLike | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.metric is not None:
            get_metric(None, self.metric)
            if self.margin is DEFAULT_MARGIN:
                object.__setattr__(self, "margin", None)

    def deciding_metric(self) -> MetricLike | None:
        return self.metric

    def check(self, experiment: Any) -> None:
        if len(experiment.conditions) < 2:
            raise InputError("A comparison needs at least one control beside the hybrid.")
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
        tested = np.concatenate([split.test for split in data.splits])
        if self.test == "wilcoxon" and (data.has_one_test_set or np.bincount(tested).max() > 1):
            raise InputError(
                f"The Wilcoxon test needs several folds that share no test row, and {name!r} is not split "
                "like that; use the default test."
            )
        if data.has_one_test_set and len(data.splits) * n_seeds == 1:
            raise InputError(
                f"{name!r} has one test set, where a single fit cannot show how much of a lead is luck; "
                "use more seeds, such as --seeds 10 (n_seeds=10)."
            )

    def read(self, record: Record) -> BenchmarkResult:
        hybrid, control, *further = record.conditions
        verdicts = self._verdicts(record, record.conditions[1:])
        rows = [
            _row(record, dataset, model, self._metric(record))
            | {name: verdicts[dataset][control if model == hybrid else model][name] for name in _TEST_COLUMNS}
            for dataset in record.datasets
            for model in record.conditions
        ]
        main = {
            dataset: against[control] | {"further_controls": {name: against[name] for name in further}}
            for dataset, against in verdicts.items()
        }
        return BenchmarkResult(
            record, rows, main, self._cross_dataset(record), self._sweeps(record, verdicts), self.metric
        )

    def _metric(self, record: Record) -> MetricLike:
        return self.metric or primary_metric(next(iter(record.datasets.values())).task)

    def _pair(self, record: Record, dataset: str, control: str, swept: str | None) -> Pair:
        hybrid = record.conditions[0]
        return pair_of(record, dataset, hybrid, control, self.metric, margin=self.margin, swept=swept)

    def _verdicts(self, record: Record, controls: tuple[str, ...], swept: str | None = None) -> Verdicts:
        places = [(dataset, control) for dataset in record.datasets for control in controls]
        judged = judge([self._pair(record, *place, swept) for place in places], self)
        verdicts: Verdicts = {dataset: {} for dataset in record.datasets}
        for (dataset, control), found in zip(places, judged, strict=True):
            verdicts[dataset][control] = found.to_dict()
        for control in controls:
            family = [against[control] for against in verdicts.values()]
            for verdict, p in zip(family, adjusted(v["wilcoxon_p"] for v in family), strict=True):
                verdict["wilcoxon_p_holm"] = p
        return verdicts

    def _cross_dataset(self, record: Record) -> dict[str, Any] | None:
        if len(record.datasets) < 2:
            return None
        metric = self._metric(record)
        means = get_metric(None, metric).sign * np.array(
            [[mean(_folds(record, d, c, metric)) for c in record.conditions] for d in record.datasets]
        )
        # A mean over the fits that happened to survive is no fair score for a dataset.
        whole = [
            not any(fit_facts(record, dataset, name)["n_failed"] for name in record.conditions)
            for dataset in record.datasets
        ]
        means = means[np.array(whole) & ~np.isnan(means).any(axis=1)]
        return {
            "n_datasets": len(means),
            "n_left_out": len(record.datasets) - len(means),
            **paired_tests(means[:, 0], means[:, 1]).wilcoxon_columns(),
            "friedman": self._friedman(record.conditions, means) if min(means.shape) > 1 else None,
        }

    def _friedman(self, models: tuple[str, ...], means: np.ndarray) -> dict[str, Any] | None:
        if len(models) < 3:
            return None
        test = ev.friedman_test(means)
        return {
            "statistic": test.statistic,
            "p_value": test.p_value,
            "iman_davenport": test.iman_davenport,
            "iman_davenport_p_value": test.iman_davenport_p_value,
            "decisive_p_value": test.decisive_p_value,
            "average_ranks": dict(zip(models, map(float, test.average_ranks), strict=True)),
            "critical_difference": ev.nemenyi_critical_difference(len(models), len(means), alpha=self.alpha),
            "against_control": [
                {"model": models[c.model], "rank_difference": c.rank_difference, "p_holm": c.p_adjusted}
                for c in (ev.compare_to_control(means, 1) if test.rejects(self.alpha) else ())
            ],
        }

    def _sweeps(self, record: Record, noiseless: Verdicts) -> dict[str, dict[str, Any]]:
        hybrid, control = record.conditions[:2]
        levels: dict[str, dict[str, list[dict[str, Any]]]] = {}
        for label, kind, level in record.sweep_levels(hybrid):
            # The family is that of the noiseless verdict, so a level of 0 repeats it exactly.
            for dataset, against in self._verdicts(record, record.conditions[1:], label).items():
                pair = self._pair(record, dataset, control, label)
                metric, folds = get_metric(None, self._metric(record)).name, pair.sign * pair.scores
                levels.setdefault(dataset, {}).setdefault(kind, []).append(
                    {
                        "level": level,
                        f"{metric}_mean": mean(folds),
                        f"{metric}_std": spread(folds),
                        f"fold_{metric}": folds.tolist(),
                        **against[control],
                        "wilcoxon_p_greater": paired_tests(
                            *pair.paired, alternative="greater"
                        ).wilcoxon.p_value,
                    }
                )
        return {
            dataset: {kind: _survival(rows, noiseless[dataset][control]) for kind, rows in kinds.items()}
            for dataset, kinds in levels.items()
        }


def _survival(rows: list[dict[str, Any]], noiseless: dict[str, Any]) -> dict[str, Any]:
    better = noiseless["outcome"] == "better"
    lost_at = next((row["level"] for row in rows if row["outcome"] != "better"), None) if better else None
    return {"better_noiseless": better, "lost_at": lost_at, "rows": rows}


def _folds(record: Record, dataset: str, condition: str, metric: MetricLike) -> np.ndarray:
    return fold_scores(record.condition_scores(dataset, condition, metric))


def _row(record: Record, dataset: str, model: str, deciding: MetricLike) -> dict[str, Any]:
    data = record.datasets[dataset]
    found = get_metric(data.task, deciding)
    metric, scores = found.name, record.condition_scores(dataset, model, deciding)
    folds, facts = fold_scores(scores), fit_facts(record, dataset, model)
    others = {
        name: _folds(record, dataset, model, name)
        if name in METRICS[data.task]
        else np.full(len(folds), np.nan)
        for name in ("pr_auc", "brier", "ece")
    }
    if isinstance(found.function, RecallAt):
        others["false_alarm_rate"] = _folds(record, dataset, model, FALSE_ALARM_RATE)
    others[metric] = folds
    per_fit = np.full((2, *scores.shape), np.nan)
    for key, fit in record.fits_of(dataset, model).items():
        per_fit[:, key.split, key.seed] = fit.threshold, np.nan if fit.epochs is None else fit.epochs
    sized = facts["n_parameters"] and found.higher_is_better and not np.isnan(mean(folds))
    return {
        "dataset": dataset,
        "model": model,
        "n_samples": len(data.y),
        "n_positives": int(data.y.sum()) if data.task == "binary" else None,
        "n_folds": len(data.splits),
        "n_seeds": record.n_seeds,
        **facts,
        f"{metric}_mean": mean(folds),
        f"{metric}_std": spread(folds),
        f"{metric}_seed_std": mean([spread(seeds) for seeds in scores]),
        f"{metric}_per_kparam": ev.parameter_efficiency(facts["n_parameters"], mean(folds))
        if sized
        else np.nan,
        **{f"{name}_mean": mean(values) for name, values in others.items()},
        f"fold_{metric}": folds.tolist(),
        "fold_brier": others["brier"].tolist(),
        "fold_ece": others["ece"].tolist(),
        "fold_threshold": fold_scores(per_fit[0]).tolist(),
        "fold_epochs": fold_scores(per_fit[1]).tolist(),
    }
