"""Strong classical models, ranked with a model of your own on identical folds."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sklearn.dummy import DummyClassifier

from hqnn_jax.errors import InputError, check_choice
from hqnn_jax.experiments.analysis.judging import judge
from hqnn_jax.experiments.analysis.result import Analysis, Result
from hqnn_jax.experiments.analysis.summaries import (
    Row,
    best_first,
    count_used_rows,
    ranked_row,
    ranking_title,
    unscored,
)
from hqnn_jax.experiments.designs.baseline_models import Entry, entries, made
from hqnn_jax.experiments.designs.inputs import Folder, dataset_of
from hqnn_jax.experiments.designs.ranking import RankedRun, check_rankable
from hqnn_jax.experiments.designs.rounds import carry_out
from hqnn_jax.experiments.running.checks import reason_of
from hqnn_jax.experiments.spec.boosters import built_in_weights
from hqnn_jax.experiments.spec.controls import kernel_tuning
from hqnn_jax.experiments.spec.experiment import Condition
from hqnn_jax.kernels.quantum_classifier import QuantumKernelClassifier, rbf_control
from hqnn_jax.models import is_hybrid
from hqnn_jax.records.record import Record
from hqnn_jax.records.scores import get_metric
from hqnn_jax.tables import Table
from hqnn_jax.training.recipe import MODULE_SETTINGS, Recipe
from hqnn_jax.verdicts.contrasts import Contrast, Outcome
from hqnn_jax.verdicts.verdict import Question, Rule, Verdict

_log = logging.getLogger("hqnn_jax")
_THRESHOLD_RULE = ("monitor", "metric", "threshold_grid", "smooth_threshold")
# The least favourable first.
_OUTCOMES, _ANSWERS = ("worse", "inconclusive", "equivalent", "better"), ("no", "unknown", "yes")


@dataclass(frozen=True, eq=False, repr=False)
class BaselineResult(Result):
    """Baselines and a model, best first.

    Attributes:
        rows: `rank`, `model`, `mean`, `std`, `fold_scores` and `skipped` (the reason why there is no score).
        metric: What ranks them.
        model_name: The row of the model on trial, or None.
        against: Its verdict against each baseline that ran, the strongest first.
    """

    title = "Baselines"

    metric: str
    model_name: str | None
    against: Sequence[Verdict]

    @property
    def best_classical(self) -> Row | None:
        """The row of the best baseline that ran."""
        return next((row for row in self.rows if row["rank"] and row["model"] != self.model_name), None)

    @property
    def beats_classical(self) -> bool | None:
        """Whether the model's mean is ahead of every baseline's. It is no test."""
        if self.model_name is None:
            return None
        first = [row["model"] for row in self.rows if row["rank"] == 1]
        return bool(self.against) and first == [self.model_name]

    @property
    def verdict(self) -> Row | None:
        """The least favourable `answer` and `outcome`, the `sentence`, and each verdict under `against`."""
        if self.model_name is None:
            return None
        if not self.against:
            own = next(row for row in self.rows if row["model"] == self.model_name)
            reason = (
                f"{self.model_name} has no score ({own['skipped']})" if own["skipped"] else "no baseline ran"
            )
            return {
                "answer": "unknown",
                "outcome": "inconclusive",
                "sentence": f"Unknown: {reason}.",
                "against": {},
            }
        told = min(
            self.against, key=lambda each: (_ANSWERS.index(each.answer), _OUTCOMES.index(each.outcome))
        )
        outcomes, n_skipped = [each.outcome for each in self.against], len(self.rows) - len(self.against) - 1
        count = f"It is better than {outcomes.count('better')} of the {len(outcomes)} baselines that ran"
        return {
            "answer": told.answer,
            "outcome": min(outcomes, key=_OUTCOMES.index),
            "sentence": f"{told.sentence} {count}{f'; {n_skipped} did not run' * bool(n_skipped)}.",
            "against": {each.question.rival: each.to_dict() for each in self.against},
        }

    def to_dict(self) -> dict[str, Any]:
        names = ("metric", "model_name", "beats_classical", "verdict")
        return super().to_dict() | {name: getattr(self, name) for name in names}

    def tables(self) -> list[Table]:
        columns = {"rank": "", "model": "model", "mean": "mean", "std": "sd", "train_seconds": "seconds"}
        if self.against:
            columns |= {"lead": f"lead of {self.model_name}", "p_value": "Holm p", "answer": "answer"}
        tests = {
            each.question.rival: {"lead": each.lead.mean, "p_value": each.p_value}
            | {"answer": each.answer, "outcome": each.outcome}
            for each in self.against
        }
        rows = [row | tests.get(row["model"], {}) for row in self.rows if row["rank"]]
        skipped = [row for row in self.rows if row["skipped"]]
        tables = [
            Table("scores", ranking_title(self.record, self.metric), rows, columns),
            Table("skipped", "Not ranked", skipped, {"model": "model", "skipped": "reason"}),
        ]
        return [table for table in tables if table.rows]

    def sentences(self) -> list[str]:
        [data], best, verdict = self.record.datasets.values(), self.best_classical, self.verdict
        sentences = [verdict["sentence"]] if verdict else []
        if best is not None:
            label = get_metric(None, self.metric).label
            sentences.append(
                f"The best baseline is {best['model']}, with a mean {label} of {best['mean']:.4g}."
            )
        elif not verdict:
            sentences.append("No baseline could run.")
        if (n_rows := count_used_rows(self.record)) < len(data.y):
            kind = "random" if data.task == "regression" else "stratified"
            sentences.append(f"Every model ran on a {kind} subsample: {n_rows:,} of {len(data.y):,} rows.")
        return sentences

    def outcomes(self) -> list[Outcome]:
        verdict, about = self.verdict, f"{self.model_name} against every baseline"
        return [Outcome.of(verdict["answer"], about)] if verdict else []

    def contrasts(self) -> list[Contrast]:
        return [each.contrast() for each in self.against]

    def methods(self) -> list[str]:
        return self.against[0].methods() if self.against else []

    def metric_for(self, dataset: str) -> str:
        return self.metric

    def leading_conditions(self) -> list[str]:
        ran = [row["model"] for row in self.rows if row["model"] in self.record.conditions]
        return sorted(ran, key=lambda name: name != self.model_name)


@dataclass(frozen=True, kw_only=True)
class BaselineTable(Analysis):
    """The analysis of `baseline`. Every condition but `model` is a baseline.

    `skipped` gives the reason for each one that was left out of the experiment.
    """

    metric: str
    model: str | None = None
    skipped: Mapping[str, str] = field(default_factory=dict)
    alpha: float = 0.05
    margin: float | None = None

    def __post_init__(self) -> None:
        Rule(alpha=self.alpha, margin=self.margin)

    def check(self, experiment: Any) -> None:
        check_rankable(experiment, self.metric)

    def read(self, record: Record) -> BaselineResult:
        # The model comes last, so that it is listed below a baseline that it only ties with.
        names = sorted(record.conditions, key=lambda name: name == self.model)
        rows = [ranked_row(record, name, self.metric) for name in names]
        rows = best_first(rows + [unscored(*each) for each in self.skipped.items()], self.metric)
        [dataset], ranked = record.datasets, [row["model"] for row in rows if row["rank"]]
        rivals = [name for name in ranked if name != self.model] if self.model in ranked else []
        rule = Rule(alpha=self.alpha, margin=self.margin, metric=self.metric)
        against = judge(record, [Question(dataset, str(self.model), rival) for rival in rivals], rule)
        return BaselineResult(record, rows, self.metric, self.model, against)


def baseline(
    X: Any,
    y: Any = None,
    model: Any = None,
    *,
    task: str = "auto",
    cv: Any = 5,
    metric: str | None = None,
    seed: int = 0,
    include: Iterable[str] | None = None,
    max_samples: int | None = None,
    preprocess: Any = None,
    recipe: Recipe | Mapping[str, Any] | None = None,
    oversample: bool = False,
    n_seeds: int = 1,
    alpha: float = 0.05,
    margin: float | None = None,
    record_path: Folder = None,
    n_jobs: int | None = None,
    cluster: Any = None,
) -> BaselineResult:
    """Rank strong classical models, and yours if given, on identical folds and with equal treatment.

    Args:
        X: The features; or, with no `y`, a `Dataset`, a path or a built-in name.
        y: The labels or target values.
        model: A Linen module, a scikit-learn estimator, or a function of no arguments that makes one.
            A `QuantumKernelClassifier` brings its RBF control, and the two are tuned alike.
        task: "binary", "multiclass", "classification" (either), "regression", or "auto".
        cv: A number of stratified folds, or a splitter such as `Folds(10, repeats=3)`.
        metric: What ranks the models; by default balanced accuracy, or r2 for regression.
        seed: The root of every random choice.
        include: The baselines to run; by default all of `list_baselines`.
        max_samples: Run every model on a stratified sample of so many rows.
        preprocess: A scikit-learn transformer for `model` alone, such as a reducer before a VQC.
        recipe: How `model` trains. Its class weights and threshold rule go to every baseline too.
        oversample: Run SMOTE on the fit rows, for every model.
        n_seeds: Fits per fold. A fold's score is their mean.
        alpha: The level of the tests.
        margin: The smallest gain that matters; by default 0.02, or for an error or a cost 2% of a guess's.
        record_path, n_jobs, cluster: As in `decide`.
    """
    dataset = dataset_of(X, y, task)
    chosen = _chosen(dataset.task, include)
    ranked = RankedRun(
        dataset,
        cv=cv,
        metric=metric,
        oversample=oversample,
        n_seeds=n_seeds,
        seed=seed,
        max_samples=max_samples,
    )
    shared, own = ranked.recipe(recipe), {}
    if model is not None:
        condition = Condition(made(model), preprocess=preprocess, recipe=shared, oversample=oversample)
        if _lacks_probabilities(ranked, condition):
            raise InputError(f"The model has no predict_proba, which {metric} needs; choose another metric.")
        own[_name_of(condition.learner, chosen)] = condition
        if isinstance(condition.learner, QuantumKernelClassifier):
            own["rbf_control"] = replace(condition, learner=rbf_control(condition.learner))
        if weights := built_in_weights(condition.learner):
            if oversample and isinstance(weights, str):
                raise InputError(
                    "SMOTE would leave the model's own class weights even; leave out oversample."
                )
            shared = replace(shared, class_weight=weights)
    else:
        unused = [name for name in MODULE_SETTINGS if shared.sets(name)]
        unused += [
            name for name, value in (("preprocess", preprocess), ("margin", margin)) if value is not None
        ]
        if unused:
            raise InputError(f"{unused[0]} applies to your model alone, and there is none; pass model too.")
    tuning = kernel_tuning(own, [dataset])
    baselines, skipped = _screened(ranked, chosen, shared, oversample)
    analysis = BaselineTable(
        metric=ranked.metric, model=next(iter(own), None), skipped=skipped, alpha=alpha, margin=margin
    )
    if not own and not baselines:
        return analysis.read(ranked.record_without_fits(analysis))
    return carry_out(ranked.experiment(own | baselines, analysis, tuning), record_path, n_jobs, cluster)


def _chosen(task: str, include: Iterable[str] | None) -> dict[str, Entry]:
    if include is None:
        return entries(task)
    offered = entries(task, optional=True)
    names = [include] if isinstance(include, str) else list(include)
    for name in names:
        check_choice("baseline", name, offered)
    if not names:
        raise InputError("include names no baseline; name at least one, or leave it out to run them all.")
    return {name: entry for name, entry in offered.items() if name in names}


def _name_of(learner: Any, taken: Iterable[str]) -> str:
    name = "hybrid" if is_hybrid(learner) else type(learner).__name__
    name = "quantum_kernel" if isinstance(learner, QuantumKernelClassifier) else name
    while name in taken:
        name += " (yours)"
    return name


def _screened(
    ranked: RankedRun, chosen: dict[str, Entry], shared: Recipe, oversample: bool
) -> tuple[dict[str, Condition], dict[str, str]]:
    """The baselines that can run, and the reason of each that cannot."""
    conditions, skipped = {}, {}
    for name, entry in chosen.items():
        try:
            conditions[name] = _runnable(ranked, name, entry, shared, oversample)
        except Exception as error:
            skipped[name] = reason_of(error)
    skipped |= ranked.refusals(conditions)
    return {name: condition for name, condition in conditions.items() if name not in skipped}, skipped


def _runnable(ranked: RankedRun, name: str, entry: Entry, shared: Recipe, oversample: bool) -> Condition:
    given = made(entry.model)
    condition = _treated(given, shared, oversample)
    if isinstance(given, Condition) and (replaced := _replaced(given, condition)):
        _log.warning("All models are treated alike, so %r loses its own %s.", name, ", ".join(replaced))
    n_rows = ranked.most_fit_rows(condition.oversample)
    if entry.max_rows is not None and n_rows > entry.max_rows:
        grown = " after oversampling" if n_rows > ranked.most_fit_rows(False) else ""
        raise InputError(
            f"{n_rows:,} fit rows{grown} are more than its limit of {entry.max_rows:,}; "
            "set max_samples (--max-samples) to include it"
        )
    if _lacks_probabilities(ranked, condition):
        raise InputError(f"it gives no probabilities, which {ranked.metric} needs")
    return condition


def _treated(given: Any, shared: Recipe, oversample: bool) -> Condition:
    """A baseline with the model's imbalance handling and threshold rule, but its own way to train."""
    condition = given if isinstance(given, Condition) else Condition(given)
    recipe = replace(condition.recipe, **{name: getattr(shared, name) for name in _THRESHOLD_RULE})
    if isinstance(condition.learner, DummyClassifier):
        # Evening out the classes would hide which of them is the majority.
        return replace(condition, recipe=recipe, oversample=False)
    return replace(condition, recipe=replace(recipe, class_weight=shared.class_weight), oversample=oversample)


def _replaced(given: Condition, treated: Condition) -> list[str]:
    chosen = [name for name in (*_THRESHOLD_RULE, "class_weight") if given.recipe.sets(name)]
    names = [name for name in chosen if getattr(given.recipe, name) != getattr(treated.recipe, name)]
    return [*names, "oversample"] if given.oversample and not treated.oversample else names


def _lacks_probabilities(ranked: RankedRun, condition: Condition) -> bool:
    has_them = condition.is_module or hasattr(condition.learner, "predict_proba")
    return ranked.needs_probabilities and not has_them
