"""`decide`: rounds of one growing experiment, until each dataset's interval is as narrow as it will get."""

import logging
import math
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import flax.linen as nn

from hqnn_jax.controls import CONTROLS
from hqnn_jax.data import Dataset, Folds
from hqnn_jax.data.splitting.given import splitter_for
from hqnn_jax.errors import InputError, check_count, printable
from hqnn_jax.experiments.designs.decide.analysis import Decision
from hqnn_jax.experiments.designs.decide.answer import Answer
from hqnn_jax.experiments.designs.decide.budget import default_limits, with_epochs_of
from hqnn_jax.experiments.designs.decide.context import context_learners
from hqnn_jax.experiments.designs.decide.planning import count_fits, first_size
from hqnn_jax.experiments.designs.decide.recipe import with_recipe
from hqnn_jax.experiments.designs.decide.result import DecisionResult
from hqnn_jax.experiments.designs.kernel_trials import kernel_tuning
from hqnn_jax.experiments.running.cost.announcing import announce_most
from hqnn_jax.experiments.running.runner import Rounds, growing_run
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
from hqnn_jax.records.record import Extent, Record
from hqnn_jax.training import Recipe
from hqnn_jax.watching import task

_log = logging.getLogger("hqnn_jax")

# Ten passes over ten folds would narrow the corrected interval by only 5% more.
MOST_REPEATS = 5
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

    def condition(learner: Any) -> Condition:
        if isinstance(learner, Condition):
            return learner
        made = Condition(learner, preprocess=preprocess, oversample=oversample, redraw=True)
        made = replace(made, share_compiled_code=made.is_module)
        return with_recipe(made, tables, metric, {} if recipe is None else recipe)

    learners = _learners(SerialHybrid() if hybrid is None else hybrid, control, context, tables)
    conditions = {name: condition(learner) for name, learner in learners.items()}
    tuning = kernel_tuning(conditions, tables.values(), tuning)
    whole = Experiment(tables, conditions, splits=splits, seed=seed, tuning=tuning, analysis=analysis)
    one_pass = replace(splits, repeats=1) if isinstance(splits, Folds) else splits
    per_pass = {name: len(one_pass.split(table, seed)) for name, table in tables.items()}
    first = {name: first_size(count) for name, count in per_pass.items()}
    _check_limit(max_fits, first)
    with growing_run(record_path, n_jobs=n_jobs, cluster=cluster) as rounds:
        record = rounds.run(_sized(whole, first))
        growing = {name: _report(analysis, record, name) for name in tables}
        # How long a fit trains is known only now.
        costed = with_epochs_of(record, replace(whole, splits=one_pass))
        limits = dict.fromkeys(tables, max_fits) if max_fits else default_limits(_sized(costed, first), first)
        largest = {name: Extent(count, limits[name] // (2 * count)) for name, count in per_pass.items()}
        announce_most(_sized(costed, largest), n_jobs, cluster)
        sizes = _grow(rounds, whole, analysis, growing, limits)
        with task("context"):
            return analysis.read(rounds.run(_sized(whole, sizes, per_pass), last=True))


def _check_limit(max_fits: int | None, first: Mapping[str, Extent]) -> None:
    if max_fits is not None:
        check_count("max_fits", max_fits)
        if max_fits < (least := max(map(count_fits, first.values()))):
            raise InputError(f"The first round takes {least} fits, so max_fits cannot be {max_fits}.")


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


def _grow(
    rounds: Rounds,
    whole: Experiment,
    analysis: Decision,
    growing: Mapping[str, Answer],
    limits: Mapping[str, int],
) -> dict[str, Extent]:
    """Run rounds until every dataset has stopped, and return the sizes reached."""
    sizes = {name: answer.lead.size for name, answer in growing.items()}
    while planned := {
        name: step
        for name, each in growing.items()
        if (step := each.plan.next_round(each.lead, limits[name]))
    }:
        sizes |= {name: step.size for name, step in planned.items()}
        with task(f"so far {growing[next(iter(planned))].numbers()}"):
            record = rounds.run(_sized(whole, sizes))
        answers = {name: _report(analysis, record, name) for name in planned}
        growing = {name: answers[name] for name, step in planned.items() if not step.is_last}
    return sizes


def _report(analysis: Decision, record: Record, dataset: str) -> Answer:
    answer = analysis.answer(record, dataset)
    if math.isfinite(answer.lead.mean):
        n_fits = count_fits(answer.lead.size)
        _log.info("%s", printable(f"{dataset} after {n_fits:,} fits: {answer.numbers()}."))
    return answer


def _sized(
    whole: Experiment, sizes: Mapping[str, Extent], context_splits: Mapping[str, int] | None = None
) -> Experiment:
    """The experiment of one round. The context waits for the last, which gives `context_splits`."""
    if whole.tuning and context_splits is None:
        # The search spaces may name its models, so here it runs on one split from the start.
        context_splits = dict.fromkeys(sizes, 1)
    n_splits = {name: size.n_splits for name, size in sizes.items()}
    n_seeds = {name: size.n_seeds for name, size in sizes.items()}
    conditions = {}
    for name, condition in whole.conditions.items():
        if name in _MAIN:
            conditions[name] = replace(condition, max_splits=n_splits, max_seeds=n_seeds)
        elif context_splits:
            conditions[name] = replace(condition, max_splits=context_splits, max_seeds=1)
    return replace(whole, conditions=conditions, n_seeds=max(n_seeds.values()))
