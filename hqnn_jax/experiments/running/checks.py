"""Refusing a condition that cannot run, before anything is compiled."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hqnn_jax.circuits.geometry import bytes_per_row
from hqnn_jax.data import Dataset
from hqnn_jax.errors import InputError
from hqnn_jax.experiments.running.setup import RunSetup
from hqnn_jax.models.inspection import trace_layout
from hqnn_jax.records.choosing import check_metric
from hqnn_jax.records.metric import MetricLike
from hqnn_jax.records.record import FitKey
from hqnn_jax.records.scores import get_metric
from hqnn_jax.training import Recipe


def check_condition(
    setup: RunSetup, dataset: str, name: str, trials: Sequence[Mapping[str, Any]] = ()
) -> int:
    """Refuse a condition that cannot run on the first split. Returns the bytes that a fit needs."""
    key, data = FitKey(dataset, name, 0), setup.experiment.datasets[dataset]
    recipe = setup.recipe(key, {})
    _check_weights(name, recipe, dataset, data)
    if recipe.metric is not None:
        _check_metric(setup, dataset, name, recipe.metric)
    try:
        n_features = setup.rows(key).n_features
    except ValueError as error:
        raise InputError(f"The rows of {dataset!r} cannot be prepared for {name!r}: {error}") from error
    if not setup.experiment.conditions[name].is_module:
        return 0
    model = setup.module(key, n_features)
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
    batch_size = max(trial.get("batch_size", recipe.batch_size) for trial in trials or [{}])
    models = dict.fromkeys([model, *(variant for variant, _ in setup.variants(key, model).values())])
    plans = [setup.facts(each, key, n_features, batch_size)["circuits"] for each in models]
    pooled = sum(setup.capacity(key)) * (n_features + 1) * 8
    return pooled + max(sum(layer["memory_bytes"] for layer in plan) for plan in plans)


def reason_of(error: Exception) -> str:
    """An error as the reason why a condition was skipped or a fit failed."""
    reason = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return reason.strip().rstrip(".")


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
