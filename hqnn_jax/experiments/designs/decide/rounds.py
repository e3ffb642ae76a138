"""Rounds of one growing experiment, until each question's interval is as narrow as it will get."""

import logging
import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from hqnn_jax.data import Folds
from hqnn_jax.errors import InputError, check_count, printable
from hqnn_jax.experiments.designs.decide.answer import Answer
from hqnn_jax.experiments.designs.decide.budget import default_limits
from hqnn_jax.experiments.designs.decide.planning import Question, count_fits, first_size
from hqnn_jax.experiments.running.cost import announce_most
from hqnn_jax.experiments.running.runner import Rounds, growing_run
from hqnn_jax.experiments.spec.experiment import Experiment
from hqnn_jax.records.record import Extent, Record
from hqnn_jax.watching import task

_log = logging.getLogger("hqnn_jax")

# Ten passes over ten folds would narrow the corrected interval by only 5% more.
MOST_REPEATS = 5

Sizes = Mapping[Question, Extent]
Judge = Callable[[Record, Question], Answer]


def run_rounds(
    whole: Experiment,
    pairs: Sequence[tuple[str, str]],
    judge: Judge,
    *,
    max_fits: int | None,
    record_path: str | os.PathLike[str] | None,
    n_jobs: int | None,
    cluster: Any,
) -> Record:
    """Grow each (model, control) pair on each dataset. The other conditions run last, on one pass."""
    one_pass = replace(whole.splits, repeats=1) if isinstance(whole.splits, Folds) else whole.splits
    per_pass = {name: len(one_pass.split(table, whole.seed)) for name, table in whole.datasets.items()}
    first = {Question(name, *pair): first_size(count) for name, count in per_pass.items() for pair in pairs}
    _check_limit(max_fits, first)
    with growing_run(record_path, n_jobs=n_jobs, cluster=cluster) as rounds:
        record = rounds.run(_sized(whole, first))
        answers = {question: _report(judge, record, question, len(pairs)) for question in first}
        # How long a fit trains is known only now.
        costed = replace(whole, splits=one_pass)
        limits = (
            dict.fromkeys(first, max_fits)
            if max_fits
            else default_limits(_sized(costed, first), record, first)
        )
        largest = {
            question: Extent(size.n_splits, limits[question] // (2 * size.n_splits))
            for question, size in first.items()
        }
        announce_most(_sized(costed, largest), record, n_jobs, cluster)
        sizes = _grow(rounds, whole, judge, answers, limits)
        with task("context"):
            return rounds.run(_sized(whole, sizes, per_pass), last=True)


def _check_limit(max_fits: int | None, first: Sizes) -> None:
    if max_fits is not None:
        check_count("max_fits", max_fits)
        if max_fits < (least := max(map(count_fits, first.values()))):
            raise InputError(f"The first round takes {least} fits, so max_fits cannot be {max_fits}.")


def _grow(
    rounds: Rounds,
    whole: Experiment,
    judge: Judge,
    growing: Mapping[Question, Answer],
    limits: Mapping[Question, int],
) -> Sizes:
    """Run rounds until every question has stopped, and return the sizes reached."""
    sizes = {question: answer.lead.size for question, answer in growing.items()}
    n_pairs = len(sizes) // len(whole.datasets)
    while planned := {
        question: step
        for question, answer in growing.items()
        if (step := answer.plan.next_round(answer.lead, limits[question]))
    }:
        sizes |= {question: step.size for question, step in planned.items()}
        so_far = f"so far {growing[next(iter(planned))].numbers()}"
        with task(so_far if len(sizes) == 1 else f"a further round for {len(planned)} of {len(sizes)}"):
            record = rounds.run(_sized(whole, sizes))
        answers = {question: _report(judge, record, question, n_pairs) for question in planned}
        growing = {question: answers[question] for question, step in planned.items() if not step.is_last}
    return sizes


def _report(judge: Judge, record: Record, question: Question, n_pairs: int) -> Answer:
    answer = judge(record, question)
    if math.isfinite(answer.lead.mean):
        about = question.dataset if n_pairs == 1 else f"{question.model} on {question.dataset}"
        n_fits = count_fits(answer.lead.size)
        _log.info("%s", printable(f"{about} after {n_fits:,} fits: {answer.numbers()}."))
    return answer


def _sized(whole: Experiment, sizes: Sizes, context_splits: Mapping[str, int] | None = None) -> Experiment:
    """The experiment of one round. The context waits for the last, which gives `context_splits`."""
    if whole.tuning and context_splits is None:
        # The search spaces may name its models, so here it runs on one split from the start.
        context_splits = dict.fromkeys(whole.datasets, 1)
    conditions = {}
    for name, condition in whole.conditions.items():
        largest: dict[str, Extent] = {}
        for asked, size in sizes.items():
            if name in asked.pair:
                # Several models may share a control.
                largest[asked.dataset] = Extent(*map(max, size, largest.get(asked.dataset, size)))
        if largest:
            n_splits = {dataset: size.n_splits for dataset, size in largest.items()}
            n_seeds = {dataset: size.n_seeds for dataset, size in largest.items()}
            conditions[name] = replace(condition, max_splits=n_splits, max_seeds=n_seeds)
        elif context_splits:
            conditions[name] = replace(condition, max_splits=context_splits, max_seeds=1)
    return replace(whole, conditions=conditions, n_seeds=max(size.n_seeds for size in sizes.values()))
