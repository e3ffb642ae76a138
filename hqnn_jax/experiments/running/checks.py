"""Refusing a condition that cannot run, before anything is compiled."""

from collections.abc import Iterator

import numpy as np

from hqnn_jax.circuits.geometry import bytes_per_row
from hqnn_jax.data import Dataset
from hqnn_jax.errors import InputError
from hqnn_jax.experiments.running.setup import RunSetup
from hqnn_jax.experiments.spec.boosters import built_in_weights
from hqnn_jax.experiments.spec.experiment import Condition, Experiment
from hqnn_jax.kernels.classifier import KernelClassifier
from hqnn_jax.models.inspection import trace_layout
from hqnn_jax.records.choosing import check_metric
from hqnn_jax.records.identity import Tuned
from hqnn_jax.records.privacy import without_folders
from hqnn_jax.records.record import FitKey
from hqnn_jax.records.scores import MetricLike, get_metric
from hqnn_jax.training import Recipe
from hqnn_jax.training.unused_settings import unused_settings


def check_condition(setup: RunSetup, dataset: str, name: str) -> int:
    """Refuse a condition that cannot run on the first split. Returns the bytes that a fit needs."""
    key, data = FitKey(dataset, name, 0), setup.experiment.datasets[dataset]
    recipe = setup.recipe(key, {})
    if not setup.experiment.conditions[name].old_rules:
        _check_settings_take_effect(setup.experiment, name)
    _check_weights(name, recipe, dataset, data)
    if recipe.metric is not None:
        _check_metric(setup, dataset, name, recipe.metric)
    try:
        n_features = setup.rows(key).n_features
    except ValueError as error:
        raise InputError(f"The rows of {dataset!r} cannot be prepared for {name!r}: {error}") from error
    return max(_check_trial(setup, key, trial, n_features) for trial in setup.trials.get(name, [{}]))


def _check_trial(setup: RunSetup, key: FitKey, trial: Tuned, n_features: int) -> int:
    (dataset, name), condition, recipe = key[:2], setup.condition(key, trial), setup.recipe(key, trial)
    if isinstance(condition.learner, KernelClassifier):
        condition.learner.check_size(setup.capacity(key).fit, n_features)
    if not condition.is_module:
        return 0
    model, data = setup.module(key, trial, n_features), setup.datasets[dataset]
    try:
        hash(model)
    except TypeError:
        raise InputError(f"The module of {name!r} cannot be hashed; make its list fields tuples.") from None
    needed = len(data.classes) if data.task == "multiclass" else 1
    if (found := trace_layout(model, n_features).n_outputs) != needed:
        raise InputError(
            f"The module of {name!r} gives {found} outputs per row, and {dataset!r} needs {needed}."
        )
    for layer in trace_layout(model, n_features).layers if recipe.natural_gradient else ():
        if not layer.frozen:
            bytes_per_row(layer.circuit)
    models = dict.fromkeys([model, *(variant for variant, _ in setup.variants(key, model).values())])
    plans = [setup.facts(each, key, n_features, recipe)["circuits"] for each in models]
    pooled = sum(setup.capacity(key)) * (n_features + 1) * 8
    return pooled + max(sum(layer["memory_bytes"] for layer in plan) for plan in plans)


def reason_of(error: Exception) -> str:
    """An error as the reason why a condition was skipped or a fit failed."""
    reason = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return without_folders(reason).strip().rstrip(".")


def _check_settings_take_effect(experiment: Experiment, name: str) -> None:
    """One recipe for all conditions and datasets is usual, so a value that any of them uses is allowed."""
    tasks = dict.fromkeys(data.task for data in experiment.datasets.values())
    condition = experiment.conditions[name]

    def unused(each: Condition, task: str) -> dict[str, str]:
        return unused_settings(each.recipe, task, oversample=each.oversample, is_module=each.is_module)

    def uses(other: Condition, setting: str) -> bool:
        mine, theirs = (
            getattr(c if setting == "oversample" else c.recipe, setting) for c in (condition, other)
        )
        return bool(mine == theirs) and any(setting not in unused(other, task) for task in tasks)

    problems = [
        sentence
        for setting, sentence in unused(condition, next(iter(tasks))).items()
        if not any(uses(other, setting) for other in experiment.conditions.values())
    ]
    if problems := [*problems, *_conflicts(condition, has_classes=list(tasks) != ["regression"])]:
        raise InputError(f"In {name!r}: {' '.join(problems)}")


def _conflicts(condition: Condition, *, has_classes: bool) -> Iterator[str]:
    learner, recipe = condition.learner, condition.recipe
    if recipe.uses_spsa and getattr(getattr(learner, "backend", None), "diff_method", "best") != "best":
        yield "diff_method has no effect, since SPSA takes no gradient; leave it out."
    if condition.is_module or not has_classes:
        return
    settings = learner.get_params() if hasattr(learner, "get_params") else {}
    if (
        condition.oversample
        and not condition.is_search
        and any(k.rpartition("__")[2] == "cv" for k in settings)
    ):
        yield (
            "The estimator's own cross-validation would score it on SMOTE's rows, and so favour settings "
            "that overfit; use Tuning, or leave out oversample."
        )
    if recipe.class_weight and built_in_weights(learner):
        yield "The estimator has class weights of its own, which the recipe's would multiply; set only one."


def _check_metric(setup: RunSetup, dataset: str, name: str, metric: MetricLike) -> None:
    data, condition = setup.datasets[dataset], setup.experiment.conditions[name]
    fewest = min((data.y[split.validation] for split in data.splits), key=lambda y: np.sum(y == 0))
    check_metric(metric, data.task, fewest, len(data.classes))
    found = get_metric(data.task, metric)
    if found.needs_probabilities and not (condition.is_module or hasattr(condition.learner, "predict_proba")):
        raise InputError(f"{name!r} has no predict_proba, which {found.label} needs; choose another metric.")


def _check_weights(name: str, recipe: Recipe, dataset: str, data: Dataset) -> None:
    weights = recipe.class_weight
    if data.classes and isinstance(weights, tuple) and len(weights) > len(data.classes):
        codes = ", ".join(f"{code} for {label!r}" for code, label in enumerate(data.classes))
        raise InputError(
            f"{name!r} has a weight for class {len(weights) - 1}, but only {len(data.classes)} classes "
            f"are in {dataset!r}; class_weight takes the codes {codes}."
        )
