"""The published credit-card fraud experiment (Kobilarov 2026), with the control that it lacked."""

import logging
import math
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import flax.linen as nn
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, RobustScaler

from hqnn_jax.controls import CONTROLS
from hqnn_jax.data import Dataset, HoldoutFolds, PCAReducer, load_dataset
from hqnn_jax.data.columns.names import folded
from hqnn_jax.errors import InputError
from hqnn_jax.experiments.designs.fraud.analysis import RULES, FraudAnalysis, condition_name
from hqnn_jax.experiments.designs.fraud.result import FraudResult
from hqnn_jax.experiments.designs.study_inputs import binary_dataset, chosen
from hqnn_jax.experiments.running.runner import run
from hqnn_jax.experiments.spec.experiment import Condition, Experiment
from hqnn_jax.models import published_shnn
from hqnn_jax.training import Recipe

PUBLISHED_GRID = tuple(percent / 100 for percent in range(5, 95))
PUBLISHED_RECIPE = Recipe(
    loss="cross_entropy", lr=0.01, weight_decay=1e-5, batch_size=256, max_epochs=100, patience=20
)
_log = logging.getLogger("hqnn_jax")


def fraud_study(
    data: Any,
    hybrid: nn.Module | None = None,
    *,
    threshold_rules: Sequence[str] = RULES,
    control: bool = True,
    n_components: int = 8,
    n_splits: int = 5,
    n_seeds: int = 1,
    recipe: Recipe = PUBLISHED_RECIPE,
    alpha: float = 0.05,
    seed: int = 42,
    record_path: str | os.PathLike[str] | None = None,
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
        recipe: How both models train. Its `threshold_grid`, if it has one, replaces the published grid.
        alpha: Intervals have the confidence 1 − alpha.
        seed: The root of every random choice, the test rows included.
        record_path: A folder to keep the record in, and to resume from.
        n_jobs: Threads; by default one per core.
        cluster: A Dask client or a scheduler's address.
    """
    hybrid = published_shnn(dense_init="fan_in") if hybrid is None else hybrid
    if not isinstance(hybrid, nn.Module):
        raise InputError(f"hybrid must be a Linen module, such as published_shnn(), not {hybrid!r}.")
    rules, splits = chosen("threshold rule", threshold_rules, RULES), HoldoutFolds(n_splits)
    preprocess = make_pipeline(RobustScaler(), MinMaxScaler((0, math.pi)), PCAReducer(n_components))
    shared = Condition(hybrid, preprocess=preprocess, recipe=recipe, oversample=True)
    if recipe.threshold_grid and "grid" not in rules:
        _log.warning("threshold_grid has no effect without the threshold rule 'grid'.")
    grid = tuple(recipe.threshold_grid or PUBLISHED_GRID)
    matched = CONTROLS["matched"]
    learners = {"hybrid": hybrid} | ({matched.condition: matched.make(hybrid)} if control else {})
    conditions = {
        condition_name(model, rule): replace(
            shared, learner=learner, recipe=replace(recipe, threshold_grid=grid if rule == "grid" else None)
        )
        for rule in rules
        for model, learner in learners.items()
    }
    analysis = FraudAnalysis(grid_end=grid[-1], alpha=alpha)
    dataset = _without_time(binary_dataset(data))
    experiment = Experiment(
        {dataset.name: dataset}, conditions, splits=splits, n_seeds=n_seeds, seed=seed, analysis=analysis
    )
    return analysis.read(run(experiment, record_path, n_jobs=n_jobs, cluster=cluster))


def _without_time(dataset: Dataset) -> Dataset:
    """The dataset that `load_dataset(..., drop="Time")` gives, so that a rerun reads the same one."""
    if dataset.times is not None:
        raise InputError(
            "The fraud study splits at random, as published; leave out --time, "
            "or use `hqnn-jax compare` for folds that go forward in time."
        )
    columns = [name for name in dataset.X.columns if folded(name) == "time"]
    if not columns:
        return dataset
    source = dataset.source and {**dataset.source, "drop": [*dataset.source.get("drop", ()), *columns]}
    if source and source.get("keep_duplicates_together"):
        # Most twins differ in their time alone, so they must be looked for again.
        return replace(load_dataset(**source), name=dataset.name)
    return replace(dataset, X=dataset.X.drop(columns=columns), source=source)
