"""`decide`: a hybrid, its control and their context, as an experiment that runs in rounds."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import flax.linen as nn

from hqnn_jax.controls import CONTROLS
from hqnn_jax.data import Dataset, Folds
from hqnn_jax.data.given_splits import splitter_for
from hqnn_jax.errors import InputError
from hqnn_jax.experiments.designs.decide.analysis import Decision
from hqnn_jax.experiments.designs.decide.context import context_learners
from hqnn_jax.experiments.designs.decide.result import DecisionResult
from hqnn_jax.experiments.designs.decide.rounds import MOST_REPEATS, run_rounds
from hqnn_jax.experiments.designs.kernel_trials import kernel_tuning
from hqnn_jax.experiments.spec.experiment import (
    Condition,
    Experiment,
    Splitter,
    as_datasets,
)
from hqnn_jax.experiments.spec.tuning import Tuning
from hqnn_jax.kernels.quantum_classifier import QuantumKernelClassifier
from hqnn_jax.models import SerialHybrid
from hqnn_jax.records.metric import MetricLike
from hqnn_jax.training import Recipe

_MAIN = ("hybrid", "control")


def decide(
    datasets: Mapping[str, Any],
    hybrid: Any = None,
    *,
    metric: MetricLike | None = None,
    margin: float | None = None,
    alpha: float = 0.05,
    max_fits: int | None = None,
    control: Any = None,
    context: Mapping[str, Any] | None = None,
    splits: Splitter | None = None,
    preprocess: Any = None,
    oversample: bool = False,
    recipe: Recipe | Mapping[str, Any] | None = None,
    tuning: Tuning | None = None,
    seed: int = 0,
    record_path: str | os.PathLike[str] | None = None,
    n_jobs: int | None = None,
    cluster: Any = None,
) -> DecisionResult:
    """Train a hybrid and its control in rounds, and answer whether the hybrid gains the margin.

    Args:
        datasets: {name: data}, each a `Dataset`, an (X, y) pair, a path or a built-in name.
        hybrid: A Linen module or a scikit-learn estimator; by default `SerialHybrid(Circuit())`.
            Here and below, a `Condition` keeps its own preprocessing, oversampling and recipe.
        metric: The score that decides; by default MCC, or r2 for regression.
        margin: The smallest gain that matters; by default 0.02, or for an error or a cost 2% of a guess's.
        alpha: The level of the bounds. Several datasets share it.
        max_fits: The most fits of hybrid and control together on one dataset, without those of tuning and
            context. The default follows the cost of a fit.
        control: What the hybrid must beat; by default an MLP of its size, or for a kernel an RBF machine.
        context: {name: learner} to show under the answer, in place of the usual three. {} shows none.
        splits: By default `Folds(10)`. `Folds` are repeated as needed; other splits only get more seeds.
        preprocess: A scikit-learn transformer for every model, fitted on the fit rows.
        oversample: Run SMOTE on the fit rows.
        recipe: Changes to the chosen recipe, such as {"lr": 0.03}, or a `Recipe` to use in its place.
        tuning: Equal trials for every model, on the inner folds of each split.
        seed: The root of every random choice.
        record_path: A folder to keep the record in. The same call resumes, and a higher `max_fits` goes on.
        n_jobs: Threads; by default one per core.
        cluster: A Dask client or a scheduler's address.
    """
    tables = as_datasets(datasets)
    splits = splitter_for(Folds() if splits is None else splits, tables.values())
    if isinstance(splits, Folds) and splits.repeats == 1:
        splits = replace(splits, repeats=MOST_REPEATS)
    repeats = splits.repeats if isinstance(splits, Folds) else 1
    analysis = Decision(metric=metric, margin=margin, alpha=alpha, repeats=repeats)
    learners = _learners(SerialHybrid() if hybrid is None else hybrid, control, context, tables)
    conditions = {
        name: learner
        if isinstance(learner, Condition)
        else Condition(learner, preprocess=preprocess, oversample=oversample, recipe=recipe)
        for name, learner in learners.items()
    }
    tuning = kernel_tuning(conditions, tables.values(), tuning)
    record = run_rounds(
        Experiment(tables, conditions, splits=splits, seed=seed, tuning=tuning, analysis=analysis),
        [_MAIN],
        lambda record, question: analysis.answer(record, question.dataset),
        max_fits=max_fits,
        record_path=record_path,
        n_jobs=n_jobs,
        cluster=cluster,
    )
    return analysis.read(record)


def _learners(
    hybrid: Any, control: Any, context: Mapping[str, Any] | None, tables: Mapping[str, Dataset]
) -> dict[str, Any]:
    inner = hybrid.learner if isinstance(hybrid, Condition) else Condition(hybrid).learner
    if control is None:
        if not isinstance(inner, nn.Module | QuantumKernelClassifier):
            raise InputError("Only a Linen module or a quantum kernel has a matched control; pass control=.")
        control = CONTROLS["matched"].make(inner)
        control = replace(hybrid, learner=control, sweeps=()) if isinstance(hybrid, Condition) else control
    if context is None:
        context = context_learners(inner, next(iter(tables.values())).task)
    if not isinstance(context, Mapping) or context.keys() & _MAIN:
        raise InputError("context maps names other than 'hybrid' and 'control' to learners; {} shows none.")
    return {"hybrid": hybrid, "control": control, **context}
