"""Carrying out a design: at once, or in rounds until each interval is as narrow as it will get."""

import logging
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from hqnn_jax.data import Dataset, Folds
from hqnn_jax.data.given_splits import goes_forward, splitter_for
from hqnn_jax.errors import InputError, check_count, printable
from hqnn_jax.experiments.analysis.comparison import Comparison
from hqnn_jax.experiments.analysis.sizing import MOST_PASSES, Round, count_fits, first_size
from hqnn_jax.experiments.designs.inputs import Folder
from hqnn_jax.experiments.running.cost import seconds_per_fit
from hqnn_jax.experiments.running.runner import Rounds, growing_run, run
from hqnn_jax.experiments.spec.experiment import Experiment, Splitter, tuning_trials
from hqnn_jax.records.record import Extent, Record
from hqnn_jax.verdicts.verdict import Question, Verdict
from hqnn_jax.watching import task

_log = logging.getLogger("hqnn_jax")

# Seconds of one core, as the sizes predict them: for any interval, and while it reaches past 1.5 margins.
_SECONDS_OF_WORK, _SECONDS_WHILE_WIDE, _WIDE = 60, 200, 1.5
# The second round, of four times the fits, runs as far as this allows.
_SECONDS_OF_SECOND_ROUND = 400
# For each trial of an estimator whose sizes say nothing of its time.
_SECONDS_OF_AN_ESTIMATOR = 0.1
_MOST_FITS_BY_DEFAULT = 600

Sizes = Mapping[Question, Extent]


class Limit(NamedTuple):
    """The most fits for one question."""

    usual: int
    while_wide: int


Limits = Mapping[Question, Limit]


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
        given = max_fits and dict.fromkeys(first, Limit(max_fits, max_fits))
        limits = given or _limits(_sized(replace(experiment, splits=one_pass), first), record, first)
        planned = _next_rounds(analysis, record, limits)
        if planned and not given:
            _say_limits(limits)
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


def _limits(experiment: Experiment, record: Record, first: Sizes) -> Limits:
    """The most fits for each question. Sizes and epochs set it, never the clock, so that runs repeat."""
    trials, known = tuning_trials(experiment), seconds_per_fit(experiment, record)
    inner_folds = (experiment.tuning and experiment.tuning.inner_folds) or 0

    def seconds_of(dataset: str, model: str) -> float:
        n_trials, alone = len(trials.get(model, ())), known[dataset][model]
        if alone is None and not experiment.conditions[model].is_module:
            alone = _SECONDS_OF_AN_ESTIMATOR * (1 if inner_folds else n_trials or 1)
        # Inner folds run once for a split, which has two seeds or more. Outside JAX there is no time.
        return (1 + n_trials * inner_folds / 2) * (alone or math.inf)

    limits = {}
    for question, size in first.items():
        seconds = sum(seconds_of(question.dataset, name) for name in question[1:])
        # In whole steps of the first round's size.
        step = count_fits(size)
        per_step = seconds * step / 2
        least = min(max(int(_SECONDS_OF_SECOND_ROUND // per_step), 1), 4)
        most = math.ceil(_MOST_FITS_BY_DEFAULT / step)
        affordable = (
            min(round(budget / per_step), most) for budget in (_SECONDS_OF_WORK, _SECONDS_WHILE_WIDE)
        )
        limits[question] = Limit(*(step * max(count, least) for count in affordable))
    return limits


def _say_limits(limits: Limits) -> None:
    usual, while_wide = map(max, zip(*limits.values(), strict=True))
    more = f", or {while_wide:,} while the interval is wide" * (while_wide > usual)
    _log.info("The rounds end by %s fits%s.", f"{usual:,}", more)


def _grow(
    rounds: Rounds,
    whole: Experiment,
    analysis: Comparison,
    sizes: Sizes,
    planned: Mapping[Question, tuple[Round, Verdict]],
    limits: Limits,
) -> Sizes:
    """Run rounds until every question has stopped, and return the sizes reached."""
    while planned:
        sizes = {**sizes, **{question: step.size for question, (step, _) in planned.items()}}
        so_far = f"so far {next(iter(planned.values()))[1].numbers}"
        with task(so_far if len(sizes) == 1 else f"a further round for {len(planned)} of {len(sizes)}"):
            record = rounds.run(_sized(whole, sizes))
        left = {
            question: Limit(0, 0) if step.is_last else limits[question]
            for question, (step, _) in planned.items()
        }
        planned = _next_rounds(analysis, record, left)
    return sizes


def _next_rounds(
    analysis: Comparison, record: Record, limits: Limits
) -> dict[Question, tuple[Round, Verdict]]:
    """Say each question's interval so far, and plan its next round, if it has one."""
    planned = {}
    for question, limit in limits.items():
        verdict, plan = analysis.so_far(record, question)
        if verdict.lead.degrees_of_freedom:
            about = f"{question.model} on {question.dataset}" if analysis.pairs else question.dataset
            _log.info("%s", printable(f"{about} after {count_fits(verdict.lead):,} fits: {verdict.numbers}."))
        is_wide = verdict.lead.reach(verdict.alpha / 2) > _WIDE * verdict.margin
        if step := plan.next_round(verdict.lead, limit.while_wide if is_wide else limit.usual):
            planned[question] = step, verdict
    return planned


def _sized(whole: Experiment, sizes: Sizes, context_splits: Mapping[str, int] | None = None) -> Experiment:
    """The experiment of one round. The context waits for the last, which gives `context_splits`."""
    if whole.tuning and whole.tuning.trials_per_model < whole.tuning.n_trials and context_splits is None:
        # Its search spaces may set the number of trials, so here it runs on one split from the start.
        context_splits = dict.fromkeys(whole.datasets, 1)
    conditions, has_context = {}, getattr(whole.analysis, "context", True)
    for name, condition in whole.conditions.items():
        largest: dict[str, Extent] = {}
        for asked, size in sizes.items():
            if name in asked[1:] or not has_context:
                # Several models may share a control.
                largest[asked.dataset] = Extent(*map(max, size, largest.get(asked.dataset, size)))
        if largest:
            n_splits = {dataset: size.n_splits for dataset, size in largest.items()}
            n_seeds = {dataset: size.n_seeds for dataset, size in largest.items()}
            conditions[name] = replace(condition, max_splits=n_splits, max_seeds=n_seeds)
        elif context_splits:
            conditions[name] = replace(condition, max_splits=context_splits, max_seeds=1)
    tuning = whole.tuning and whole.tuning.only(conditions)
    most_seeds = max(size.n_seeds for size in sizes.values())
    return replace(whole, conditions=conditions, n_seeds=most_seeds, tuning=tuning)
