"""The published credit-card fraud experiment (Kobilarov 2026), with the control that it lacked."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import flax.linen as nn
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, RobustScaler

from hqnn_jax.data import Dataset, HoldoutFolds, PCAReducer, as_dataset, load_dataset
from hqnn_jax.data.columns.names import IfPresent, folded
from hqnn_jax.errors import InputError
from hqnn_jax.experiments.analysis.result import Analysis, Result
from hqnn_jax.experiments.analysis.scored import Scored
from hqnn_jax.experiments.analysis.summaries import Row, failure_sentence, further_scores, score_row
from hqnn_jax.experiments.designs.inputs import Folder, binary_dataset, changed_recipe, chosen
from hqnn_jax.experiments.designs.rounds import carry_out
from hqnn_jax.experiments.spec.experiment import Condition, Experiment, MatchedControl
from hqnn_jax.models import published_shnn
from hqnn_jax.records.record import Record
from hqnn_jax.records.scores import get_metric
from hqnn_jax.tables import Table
from hqnn_jax.training import Recipe
from hqnn_jax.verdicts.contrasts import Contrast
from hqnn_jax.verdicts.verdict import Rule, unit_of

RULES = ("grid", "exhaustive")
PUBLISHED_GRID = tuple(percent / 100 for percent in range(5, 95))
PUBLISHED_RECIPE = Recipe(
    loss="cross_entropy",
    lr=0.01,
    weight_decay=1e-5,
    batch_size=256,
    max_epochs=100,
    patience=20,
    monitor="mcc",
    averaging=None,
    smooth_threshold=False,
)
# The published rows were split one by one, without their time.
PUBLISHED_READING = {"drop": IfPresent(["Time"]), "keep_duplicates_together": False}
# The credit-card table's rows, positives and features, and what the SHNN was published to score on it.
_PUBLISHED_SHAPE = (284_807, 492, 29)
_PUBLISHED_SCORES = "MCC 0.576 ± 0.037 and PR-AUC 0.591"


@dataclass(frozen=True, eq=False, repr=False)
class FraudResult(Result):
    """The hybrid and its control under each threshold rule.

    Attributes:
        rows: One per threshold rule and model. `epochs` counts those of all its fits.
        differences: One per rule: the hybrid's lead over the control, with its interval.
        grid_end: The highest threshold of the grid rule.
        confidence: Of every interval.
    """

    title = "Fraud study"

    differences: list[Row]
    grid_end: float
    confidence: float
    metric: str

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"differences": self.differences}

    def metric_for(self, dataset: str) -> str:
        return self.metric

    def tables(self) -> list[Table]:
        first, metric = self.rows[0], get_metric(None, self.metric)
        title = (
            f"{first['dataset']}: {first['n_folds']} folds × {first['n_seeds']} "
            f"seed{'s' * (first['n_seeds'] > 1)}, all tested on the same {first['n_test_rows']:,} rows "
            f"({first['n_test_positives']:,} positive)"
        )
        columns = {"threshold_rule": "rule", "model": "model", "n_parameters": "params", "mean": metric.label}
        columns |= {"std": "sd", f"{metric.name}_interval": f"{self.confidence * 100:g}% interval"}
        columns |= {"pr_auc_mean": "PR-AUC", "epochs": "all epochs", "train_seconds": "seconds"}
        return [Table("scores", title, self.rows, columns)]

    def sentences(self) -> list[str]:
        failures = [
            f"[{row['threshold_rule']}] {failure_sentence(row)}" for row in self.rows if row["n_failed"]
        ]
        leads = [self._lead(each) for each in self.differences if not each["n_failed"]]
        limit = (
            "This is no verdict: the study repeats a published design, whose split ignores time and copied "
            "rows, which makes every score too high. For a verdict use `hqnn-jax decide`."
        )
        return [*failures, *leads, limit, *self._grid_end(), *self._published()]

    def contrasts(self) -> list[Contrast]:
        [dataset] = self.record.datasets
        return [
            Contrast(
                *(dataset, "hybrid", _condition_name("control", row["threshold_rule"])),
                **{name: row[name] for name in ("mean_difference", "interval", "confidence", "n_failed")},
            )
            for row in self.differences
        ]

    def methods(self) -> list[str]:
        return [
            "Intervals come from a paired bootstrap (Efron and Tibshirani 1993) of the shared test rows, "
            "with the variance between folds added."
        ]

    def _lead(self, difference: Row) -> str:
        (low, high), by_fit = difference["interval"], difference["fit_differences"]
        return (
            f"Under the {difference['threshold_rule']} rule, the lead of the hybrid over its control is "
            f"{difference['mean_difference']:+.3f} {unit_of(get_metric(None, self.metric))} "
            f"({self.confidence * 100:g}% interval {low:+.3f} to {high:+.3f}); from fit to fit it runs from "
            f"{min(by_fit):+.3f} to {max(by_fit):+.3f}."
        )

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


@dataclass(frozen=True, kw_only=True)
class FraudAnalysis(Analysis):
    """The analysis of `fraud_study`. `grid_end` is the highest threshold that the grid rule may choose."""

    grid_end: float = 0.94
    alpha: float = 0.05
    metric: str = "mcc"

    def __post_init__(self) -> None:
        Rule(alpha=self.alpha, metric=self.metric)

    def read(self, record: Record) -> FraudResult:
        [dataset], rows, differences = record.datasets, [], []
        for rule in RULES:
            names = {model: _condition_name(model, rule) for model in ("hybrid", "control")}
            scored = {
                model: Scored.of(record, dataset, name, self.metric, record.extent(dataset, name))
                for model, name in names.items()
                if name in record.conditions
            }
            own = [self._row(record, model, rule, each) for model, each in scored.items()]
            rows += own
            if "control" in scored:
                lead = scored["hybrid"].lead_over(scored["control"])
                by_fit = (scored["hybrid"].scores - scored["control"].scores).ravel().tolist()
                differences.append(
                    {
                        "threshold_rule": rule,
                        "mean_difference": lead.mean,
                        "interval": lead.interval(self.alpha),
                    }
                    | {"confidence": 1 - self.alpha, "fit_differences": by_fit}
                    | {"n_failed": sum(row["n_failed"] for row in own)}
                )
        return FraudResult(record, rows, differences, self.grid_end, 1 - self.alpha, self.metric)

    def _row(self, record: Record, model: str, rule: str, scored: Scored) -> Row:
        [(dataset, data)], condition = record.datasets.items(), _condition_name(model, rule)
        fits, test = record.fits_of(dataset, condition).values(), data.splits[0].test
        metric = get_metric(data.task, self.metric)
        return {
            **further_scores(record, dataset, condition, ("mcc", "pr_auc", "roc_auc", "precision", "recall")),
            **score_row(record, dataset, condition, self.metric),
            "model": model,
            "threshold_rule": rule,
            "n_test_rows": len(test),
            "n_test_positives": int(data.y[test].sum()),
            f"{metric.name}_interval": sorted(
                metric.sign * end for end in scored.lead_over(0).interval(self.alpha)
            ),
            "epochs": sum(fit.epochs or 0 for fit in fits),
            f"fit_{metric.name}": (metric.sign * scored.scores).ravel().tolist(),
            "fit_threshold": [fit.uncalibrated_threshold or fit.threshold for fit in fits],
            "fit_kept_epoch": [None if fit.best_epoch is None else fit.best_epoch + 1 for fit in fits],
        }


def fraud_study(
    data: Any,
    hybrid: nn.Module | None = None,
    *,
    threshold_rules: Sequence[str] = RULES,
    control: bool = True,
    n_components: int = 8,
    n_splits: int = 5,
    n_seeds: int = 1,
    recipe: Recipe | Mapping[str, Any] | None = None,
    oversample: bool = True,
    metric: str | None = None,
    alpha: float = 0.05,
    seed: int = 42,
    record_path: Folder = None,
    n_jobs: int | None = None,
    cluster: Any = None,
) -> FraudResult:
    """Train the published SHNN and its matched control, under each rule for choosing the threshold.

    The defaults are the published design. All folds share one set of test rows.

    Args:
        data: The credit-card table, as a path, a `Dataset`, an (X, y) pair or "credit-card-fraud".
            A column named Time is left out.
        hybrid: Any Linen module; by default `published_shnn(dense_init="fan_in")`.
        threshold_rules: Of "grid" (0.05, 0.06, …, 0.94) and "exhaustive". Early stopping watches the
            MCC under the rule, so each rule is a training run of its own.
        control: Also train the MLP of the hybrid's size.
        n_components: The principal components that the models see.
        n_splits: Folds of fit and validation rows.
        n_seeds: Initialisations per fold. A fold's score is their mean.
        recipe: Changes to the published recipe, such as {"lr": 0.03}, or a `Recipe` in its place.
            A `threshold_grid` replaces the published grid.
        oversample: Run SMOTE on the fit rows, as published.
        metric: A score in place of MCC, for stopping, the threshold and the intervals.
        alpha: Intervals have the confidence 1 − alpha.
        seed: The root of every random choice, the test rows included.
        record_path, n_jobs, cluster: As in `decide`.
    """
    hybrid = published_shnn(dense_init="fan_in") if hybrid is None else hybrid
    if not isinstance(hybrid, nn.Module):
        raise InputError(f"hybrid must be a Linen module, such as published_shnn(), not {hybrid!r}.")
    rules, splits = chosen("threshold rule", threshold_rules, RULES), HoldoutFolds(n_splits)
    preprocess = make_pipeline(RobustScaler(), MinMaxScaler((0, math.pi)), PCAReducer(n_components))
    recipe = changed_recipe(PUBLISHED_RECIPE, recipe)
    if metric is not None:
        recipe = replace(recipe, metric=metric, monitor="metric")
    if recipe.threshold_grid and "grid" not in rules:
        raise InputError("A threshold_grid needs the threshold rule 'grid'; add that rule, or leave it out.")
    grid = tuple(recipe.threshold_grid or PUBLISHED_GRID)
    recipes = {
        "grid": replace(recipe, threshold_grid=grid),
        "exhaustive": replace(recipe, threshold_grid=None),
    }
    learners = {"hybrid": hybrid} | ({"control": MatchedControl(hybrid)} if control else {})
    conditions = {
        _condition_name(model, rule): Condition(
            learner, preprocess=preprocess, recipe=recipes[rule], oversample=oversample
        )
        for rule in rules
        for model, learner in learners.items()
    }
    analysis = FraudAnalysis(grid_end=grid[-1], alpha=alpha, metric=metric or "mcc")
    dataset = _as_published(binary_dataset(data, **PUBLISHED_READING))
    experiment = Experiment(
        {dataset.name: dataset}, conditions, splits=splits, n_seeds=n_seeds, seed=seed, analysis=analysis
    )
    return carry_out(experiment, record_path, n_jobs, cluster)


def _condition_name(model: str, rule: str) -> str:
    return f"{model} ({rule})"


def _as_published(dataset: Dataset) -> Dataset:
    """A `Dataset` that was read in another way, as `PUBLISHED_READING` gives it, so that a rerun agrees."""
    columns = [name for name in (*dataset.X.columns, *dataset.set_aside) if folded(name) == "time"]
    if dataset.times is not None and not columns:
        raise InputError(
            "The fraud study splits at random, as published; leave out --time, "
            "or use `hqnn-jax compare` for folds that go forward in time."
        )
    if columns and (source := dataset.source):
        # Most copies differ in their time alone, so they must be looked for again.
        again = {"keep_duplicates_together": False, **source, "drop": [*source.get("drop", ()), *columns]}
        return replace(load_dataset(**again), name=dataset.name)
    timeless = replace(dataset, X=dataset.X.drop(columns=columns, errors="ignore"), times=None)
    return as_dataset(timeless, name=dataset.name, keep_duplicates_together=False)
