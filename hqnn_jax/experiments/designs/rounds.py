"""Carrying out a design: at once, or in rounds until each interval is as narrow as it will get."""

import logging
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from hqnn_jax.data import Dataset, Folds
from hqnn_jax.data.given_splits import goes_forward, splitter_for
from hqnn_jax.errors import InputError, check_count, printable
from hqnn_jax.experiments.analysis.comparison import Comparison
from hqnn_jax.experiments.analysis.sizing import MOST_PASSES, Round, count_fits, first_size
from hqnn_jax.experiments.analysis.verdict import Question, Verdict
from hqnn_jax.experiments.designs.inputs import Folder
from hqnn_jax.experiments.running.cost import announce_most, seconds_per_fit
from hqnn_jax.experiments.running.runner import Rounds, growing_run, run
from hqnn_jax.experiments.spec.experiment import Experiment, Splitter, tuning_trials
from hqnn_jax.records.record import Extent, Record
from hqnn_jax.watching import task

_log = logging.getLogger("hqnn_jax")

# Seconds of one core, as the sizes predict them. A whole run then takes about two minutes on two cores.
_SECONDS_OF_WORK = 60
# The sizes say nothing of an estimator's time.
_SECONDS_OF_AN_ESTIMATOR = 0.1
_MOST_FITS_BY_DEFAULT = 600
# The rounds end long before a higher limit, so its time would say nothing.
_MOST_FITS_ANNOUNCED = 5000

Sizes = Mapping[Question, Extent]


def carry_out(
    experiment: Experiment, record_path: Folder, n_jobs: int | None, cluster: Any, max_fits: int | None = None
) -> Any:
    """Run an experiment and read its record. A comparison with `passes` grows in rounds, up to `max_fits`."""
    analysis = experiment.analysis
    if not (isinstance(analysis, Comparison) and analysis.passes):
        return analysis.read(run(experiment, record_path, n_jobs=n_jobs, cluster=cluster))
    one_pass = replace(experiment.splits, repeats=1) if analysis.passes > 1 else experiment.splits  # type: ignore[type-var]
    per_pass = {
        name: len(one_pass.split(table, experiment.seed)) for name, table in experiment.datasets.items()
    }
    pairs = analysis.controls_of(experiment.conditions).items()
    first = {Question(name, *pair): first_size(count) for name, count in per_pass.items() for pair in pairs}
    _check_limit(max_fits, first)
    with growing_run(record_path, n_jobs=n_jobs, cluster=cluster, largest=experiment) as rounds:
        record = rounds.run(_sized(experiment, first))
        # How long a fit trains is known only now.
        costed = replace(experiment, splits=one_pass)
        limits = dict.fromkeys(first, max_fits) if max_fits else _limits(_sized(costed, first), record, first)
        planned = _next_rounds(analysis, record, limits)
        if max(limits.values()) <= _MOST_FITS_ANNOUNCED:
            largest = {each: Extent(n, limits[each] // (2 * n)) for each, (n, _) in first.items()}
            announce_most(_sized(costed, largest), record, n_jobs, cluster)
        sizes = _grow(rounds, experiment, analysis, first, planned, limits)
        with task("context"):
            record = rounds.run(_sized(experiment, sizes, per_pass), last=True)
    return analysis.read(record)


def in_passes(splits: Any, tables: Mapping[str, Dataset]) -> tuple[Splitter, int]:
    """The splitter of a growing design, and its passes. Only random folds can be drawn again."""
    splits = splitter_for(splits, tables.values())
    if not isinstance(splits, Folds) or any(goes_forward(splits, table) for table in tables.values()):
        return splits, 1
    passes = MOST_PASSES if splits.repeats == 1 else splits.repeats
    return replace(splits, repeats=passes), passes


def _check_limit(max_fits: int | None, first: Sizes) -> None:
    if max_fits is not None:
        check_count("max_fits", max_fits)
        if max_fits < (least := max(map(count_fits, first.values()))):
            raise InputError(f"The first round takes {least} fits, so max_fits cannot be {max_fits}.")


def _limits(experiment: Experiment, record: Record, first: Sizes) -> dict[Question, int]:
    """The most fits for each question. Sizes and epochs set it, never the clock, so that runs repeat."""
    trials, known = tuning_trials(experiment), seconds_per_fit(experiment, record)
    inner_folds = (experiment.tuning and experiment.tuning.inner_folds) or 0

    def seconds_of(dataset: str, model: str) -> float:
        n_trials = len(trials.get(model, ()))
        # Inner folds run once for a split, which has two seeds or more. Outside JAX the time is None.
        alone = known[dataset].get(model, _SECONDS_OF_AN_ESTIMATOR * (1 if inner_folds else n_trials or 1))
        return (1 + n_trials * inner_folds / 2) * (alone or math.inf)

    limits = {}
    for question, size in first.items():
        seconds = sum(seconds_of(question.dataset, name) for name in question[1:])
        # Whole steps of the first round's size; however costly, the second round runs whole.
        step, affordable = count_fits(size), min(2 * _SECONDS_OF_WORK / seconds, _MOST_FITS_BY_DEFAULT)
        limits[question] = step * max(math.ceil(affordable / step), 4)
    return limits


def _grow(
    rounds: Rounds,
    whole: Experiment,
    analysis: Comparison,
    sizes: Sizes,
    planned: Mapping[Question, tuple[Round, Verdict]],
    limits: Mapping[Question, int],
) -> Sizes:
    """Run rounds until every question has stopped, and return the sizes reached."""
    while planned:
        sizes = {**sizes, **{question: step.size for question, (step, _) in planned.items()}}
        so_far = f"so far {next(iter(planned.values()))[1].numbers}"
        with task(so_far if len(sizes) == 1 else f"a further round for {len(planned)} of {len(sizes)}"):
            record = rounds.run(_sized(whole, sizes))
        left = {question: 0 if step.is_last else limits[question] for question, (step, _) in planned.items()}
        planned = _next_rounds(analysis, record, left)
    return sizes


def _next_rounds(
    analysis: Comparison, record: Record, limits: Mapping[Question, int]
) -> dict[Question, tuple[Round, Verdict]]:
    """Say each question's interval so far, and plan its next round, if it has one."""
    planned = {}
    for question, limit in limits.items():
        verdict, plan = analysis.so_far(record, question)
        if verdict.lead.degrees_of_freedom:
            about = f"{question.model} on {question.dataset}" if analysis.pairs else question.dataset
            _log.info("%s", printable(f"{about} after {count_fits(verdict.lead):,} fits: {verdict.numbers}."))
        if step := plan.next_round(verdict.lead, limit):
            planned[question] = step, verdict
    return planned


def _sized(whole: Experiment, sizes: Sizes, context_splits: Mapping[str, int] | None = None) -> Experiment:
    """The experiment of one round. The context waits for the last, which gives `context_splits`."""
    if whole.tuning and whole.tuning.trials_per_model < whole.tuning.n_trials and context_splits is None:
        # Its search spaces may set the number of trials, so here it runs on one split from the start.
        context_splits = dict.fromkeys(whole.datasets, 1)
    conditions = {}
    for name, condition in whole.conditions.items():
        largest: dict[str, Extent] = {}
        for asked, size in sizes.items():
            if name in asked[1:]:
                # Several models may share a control.
                largest[asked.dataset] = Extent(*map(max, size, largest.get(asked.dataset, size)))
        if largest:
            n_splits = {dataset: size.n_splits for dataset, size in largest.items()}
            n_seeds = {dataset: size.n_seeds for dataset, size in largest.items()}
            conditions[name] = replace(condition, max_splits=n_splits, max_seeds=n_seeds)
        elif context_splits:
            conditions[name] = replace(condition, max_splits=context_splits, max_seeds=1)
    tuning, n_seeds = (
        whole.tuning and whole.tuning.only(conditions),
        max(size.n_seeds for size in sizes.values()),
    )
    return replace(whole, conditions=conditions, n_seeds=n_seeds, tuning=tuning)
