"""How `decide` trains. docs/decide.md says how these values were chosen and checked."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from hqnn_jax.data import Dataset
from hqnn_jax.errors import InputError, check_choice
from hqnn_jax.experiments.spec.experiment import Condition
from hqnn_jax.records.choosing import merit_of_counts
from hqnn_jax.records.metric import MetricLike
from hqnn_jax.records.scores import primary_metric
from hqnn_jax.training import Recipe

LEARNING_RATE = 0.02
PATIENCE_IN_STEPS = 200
MOST_STEPS = 2000
AVERAGED_STEPS = 50
# The weight decay times the fit rows: the precision of a normal prior on every weight.
PRIOR_PRECISION = 1.5

# Of ten folds nine train, and four fifths of those are fit rows.
_FIT_SHARE = 0.72
_BATCH_SIZES = 128, 112, 144, 96, 160
# A large table takes batches of this many times the size.
_LARGE_ROWS, _LARGE_FACTOR = 30_000, 8
_LEAST_PATIENCE, _LEAST_EPOCHS = 3, 20


def sized_settings(dataset: Dataset, *, oversample: bool = False) -> dict[str, Any]:
    """The settings that follow from the size of a table."""
    real = rows = _FIT_SHARE * dataset.n_samples
    if oversample and dataset.task != "regression":
        rows = _FIT_SHARE * len(dataset.classes) * np.bincount(dataset.y).max()
    # A short last batch would be a noisy step, so the size is the one that leaves the fewest places empty.
    sizes = [size * (_LARGE_FACTOR if rows > _LARGE_ROWS else 1) for size in _BATCH_SIZES]
    batch_size = min(sizes, key=lambda size: -math.ceil(rows + 2) % size / size)
    steps = math.ceil(rows / batch_size)
    return {
        "batch_size": batch_size,
        "patience": max(math.ceil(PATIENCE_IN_STEPS / steps), _LEAST_PATIENCE),
        "max_epochs": max(math.ceil(MOST_STEPS / steps), _LEAST_EPOCHS),
        "weight_decay": float(f"{PRIOR_PRECISION / real:.2g}"),
    }


def condition_for(
    learner: Any,
    datasets: Mapping[str, Dataset],
    *,
    metric: MetricLike | None = None,
    preprocess: Any = None,
    oversample: bool = False,
    recipe: Recipe | Mapping[str, Any] | None = None,
) -> Condition:
    """How `decide` runs a learner. A `Condition` keeps its own settings."""
    if isinstance(learner, Condition):
        return learner
    made = Condition(learner, preprocess=preprocess, oversample=oversample, redraw=True)
    made = replace(made, share_compiled_code=made.is_module)
    return with_recipe(made, datasets, metric, {} if recipe is None else recipe)


def with_recipe(
    condition: Condition,
    datasets: Mapping[str, Dataset],
    metric: MetricLike | None,
    changes: Recipe | Mapping[str, Any],
) -> Condition:
    """The condition with the recipe of `decide`. A mapping changes some settings, and a `Recipe` all."""
    if isinstance(changes, Recipe):
        return replace(condition, recipe=changes)
    if not isinstance(changes, Mapping):
        raise InputError(f'recipe is a Recipe, or settings such as {{"lr": 0.03}}, not {changes!r}.')
    for setting in changes:
        check_choice("setting of a recipe", setting, Recipe.__dataclass_fields__)
    task = next(iter(datasets.values())).task
    shared: dict[str, Any] = {}
    if condition.is_module:
        loss = "squared_error" if task == "regression" else "cross_entropy"
        shared = {"lr": LEARNING_RATE, "loss": loss, "averaging": AVERAGED_STEPS}
        if metric in (None, primary_metric(task)):
            shared["monitor"] = "loss"
    can_smooth = "threshold_grid" not in changes and _has_smooth_threshold(metric)
    by_dataset = {}
    for name, dataset in datasets.items():
        own = sized_settings(dataset, oversample=condition.oversample) if condition.is_module else {}
        if dataset.task == "binary" and can_smooth:
            own["smooth_threshold"] = True
        by_dataset[name] = {setting: value for setting, value in own.items() if setting not in changes}
    return replace(condition, recipe=Recipe(**shared | dict(changes)), recipe_by_dataset=by_dataset)


def _has_smooth_threshold(metric: MetricLike | None) -> bool:
    return merit_of_counts(Recipe(metric=metric).threshold_metric) is not None
