"""A grid of configurations, as an experiment for the runner."""

import logging
import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import flax.linen as nn

from hqnn_jax.circuits import Backend
from hqnn_jax.circuits.circuit import AnyCircuit
from hqnn_jax.errors import InputError, check_count
from hqnn_jax.experiments.designs.ranked_runs import RankedRun, dataset_of
from hqnn_jax.experiments.designs.search.analysis import SearchTable
from hqnn_jax.experiments.designs.search.grid import Settings, configurations
from hqnn_jax.experiments.designs.search.result import SearchResult
from hqnn_jax.experiments.designs.search.screening import Pruning, Screen
from hqnn_jax.experiments.running.runner import run
from hqnn_jax.experiments.spec.experiment import Condition
from hqnn_jax.experiments.spec.tuning import check_lr_can_vary
from hqnn_jax.models import SerialHybrid
from hqnn_jax.training import Recipe

_log = logging.getLogger("hqnn_jax")


def search(
    X: Any,
    y: Any = None,
    *,
    task: str = "auto",
    cv: Any = 3,
    metric: str | None = None,
    seed: int = 0,
    prune: str | Iterable[str] = "error",
    max_configs: int | None = None,
    dry_run: bool = False,
    model: nn.Module | None = None,
    recipe: Recipe | None = None,
    oversample: bool = False,
    n_seeds: int = 1,
    alpha: float = 0.05,
    record_path: str | os.PathLike[str] | None = None,
    n_jobs: int | None = None,
    cluster: Any = None,
    **axes: Any,
) -> SearchResult:
    """Diagnose every configuration of a grid, train those that can learn on the same folds, and rank them.

    Args:
        X: The features; or, with no `y`, a `Dataset`, a path or a built-in name.
        y: The labels or target values.
        task: "binary", "multiclass", "classification" (either), "regression", or "auto".
        cv: A number of stratified folds, or a splitter such as `Folds(10, repeats=3)`.
        metric: What ranks the configurations; by default balanced accuracy, or r2 for regression.
        seed: The root of every random choice.
        prune: What is not trained: "none", "error" (it cannot learn), "untrainable" (also flat gradients
            and no entanglement), "warning" (also wasted weights), or a list of the codes of `diagnose`.
        max_configs: Take a seeded sample of so many configurations.
        dry_run: Diagnose and count, but train and save nothing.
        model: The model whose circuit and backend the axes change; by default `SerialHybrid()`.
        recipe: The recipe that the axes change.
        oversample: Run SMOTE on the fit rows.
        n_seeds: Fits per fold. A fold's score is their mean.
        alpha: The level of the test that names a winner.
        record_path: A folder to keep the record in, and to resume from.
        n_jobs: Threads; by default one per core.
        cluster: A Dask client or a scheduler's address.
        **axes: A value or a list for any of n_qubits, n_layers, encoding, entangler, readout, lr,
            batch_size, max_epochs, class_weight, focal_gamma, diff_method and shots.
    """
    check_count("seed", seed, least=0)
    base = Condition(_searchable(model), recipe=Recipe() if recipe is None else recipe, oversample=oversample)
    (grid, grid_size), pruning = configurations(base, axes, max_configs, seed), Pruning.of(prune)
    dataset = dataset_of(X, y, task)
    _check_effect(grid, base, dataset.task)
    if dry_run and record_path is not None:
        _log.warning("A dry run saves nothing, so record_path has no effect.")
    ranked = RankedRun(dataset, cv=cv, metric=metric, oversample=oversample, n_seeds=n_seeds, seed=seed)
    base = replace(base, recipe=ranked.recipe(recipe))
    analysis = SearchTable(metric=ranked.metric, configurations=(), grid_size=grid_size, alpha=alpha)
    screened, conditions = Screen(ranked, base, pruning, dry_run=dry_run).sort(grid)
    analysis = replace(analysis, configurations=tuple(screened))
    if dry_run or not conditions:
        return analysis.read(ranked.record_without_fits(analysis))
    record = run(ranked.experiment(conditions, analysis), record_path, n_jobs=n_jobs, cluster=cluster)
    return replace(analysis.read(record), _conditions=conditions)


def _searchable(model: Any) -> nn.Module:
    model = SerialHybrid() if model is None else model
    parts = getattr(model, "circuit", None), getattr(model, "backend", None)
    if not (
        isinstance(model, nn.Module) and isinstance(parts[0], AnyCircuit) and isinstance(parts[1], Backend)
    ):
        raise InputError(
            f"model must be a module with a circuit and a backend, such as SerialHybrid(), not {model!r}."
        )
    return model


def _check_effect(grid: list[Settings], base: Condition, task: str) -> None:
    """An axis that changes nothing would only multiply the fits."""
    for axis in ("class_weight", "focal_gamma"):
        if task == "regression" and axis in grid[0]:
            raise InputError(f"{axis} needs classes, and the task is regression; leave that axis out.")
    if "focal_gamma" in grid[0] and base.recipe.loss != "focal":
        raise InputError("focal_gamma changes only the focal loss; use loss='focal', or leave that axis out.")
    if "lr" in grid[0]:
        check_lr_can_vary("the recipe", base.recipe)
