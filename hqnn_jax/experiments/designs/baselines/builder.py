"""The baselines and a model, as an experiment for the runner."""

import logging
import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from sklearn.dummy import DummyClassifier

from hqnn_jax.errors import InputError, check_choice
from hqnn_jax.experiments.designs.baselines.analysis import BaselineResult, BaselineTable
from hqnn_jax.experiments.designs.baselines.registry import Entry, entries, made
from hqnn_jax.experiments.designs.kernel_trials import kernel_tuning
from hqnn_jax.experiments.designs.ranked_runs import RankedRun, dataset_of
from hqnn_jax.experiments.running.checks import reason_of
from hqnn_jax.experiments.running.runner import run
from hqnn_jax.experiments.spec.boosters import built_in_weights
from hqnn_jax.experiments.spec.experiment import Condition
from hqnn_jax.kernels.quantum_classifier import QuantumKernelClassifier, rbf_control
from hqnn_jax.models import is_hybrid
from hqnn_jax.training import Recipe
from hqnn_jax.training.recipe import MODULE_SETTINGS

_log = logging.getLogger("hqnn_jax")
_THRESHOLD_RULE = ("monitor", "metric", "threshold_grid")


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
    recipe: Recipe | None = None,
    oversample: bool = False,
    n_seeds: int = 1,
    alpha: float = 0.05,
    margin: float | None = None,
    record_path: str | os.PathLike[str] | None = None,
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
            Unless it names a monitor, `metric` is the monitor where it can be.
        oversample: Run SMOTE on the fit rows, for every model.
        n_seeds: Fits per fold. A fold's score is their mean.
        alpha: The level of the tests.
        margin: A difference too small to matter; by default 0.02, or 2% of an error in the target's units.
        record_path: A folder to keep the record in, and to resume from.
        n_jobs: Threads; by default one per core.
        cluster: A Dask client or a scheduler's address.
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
        shared = replace(shared, class_weight=shared.class_weight or built_in_weights(condition.learner))
    elif preprocess is not None:
        raise InputError("preprocess applies to your model alone, and there is none; pass model too.")
    else:
        unused = [name for name in MODULE_SETTINGS if shared.sets(name)]
        unused += [] if margin is None else ["margin"]
        if unused:
            _log.warning("Without a model of yours, these settings have no effect: %s.", ", ".join(unused))
    tuning = kernel_tuning(own, [dataset])
    baselines, skipped = _screened(ranked, chosen, shared, oversample)
    analysis = BaselineTable(
        metric=ranked.metric, model=next(iter(own), None), skipped=skipped, alpha=alpha, margin=margin
    )
    if not own and not baselines:
        return analysis.read(ranked.record_without_fits(analysis))
    experiment = ranked.experiment(own | baselines, analysis, tuning)
    return analysis.read(run(experiment, record_path, n_jobs=n_jobs, cluster=cluster))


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
    return [*names, "oversample"] if treated.oversample and not given.oversample else names


def _lacks_probabilities(ranked: RankedRun, condition: Condition) -> bool:
    has_them = condition.is_module or hasattr(condition.learner, "predict_proba")
    return ranked.needs_probabilities and not has_them
