"""The choice among the trials of one fit. It sees that fit's validation rows, and nothing else."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from hqnn_jax.experiments.running.module_fits import Training
from hqnn_jax.experiments.running.setup import FitSetup
from hqnn_jax.experiments.spec.experiment import Condition
from hqnn_jax.findings import Finding
from hqnn_jax.kernels.classifier import KernelClassifier
from hqnn_jax.kernels.machines import landmark_rows
from hqnn_jax.records.choosing import best_trial
from hqnn_jax.records.record import FitRecord
from hqnn_jax.training.monitor import choosing_metric, validation_merit

# After so many steps, so large a share of the trials goes on. docs/decide.md says what that changes.
RUNGS = ((200, 1 / 2), (500, 1 / 4))
FEWEST_KEPT = 3
# A kernel's time grows with the square of the rows, so on a large table its trials first run on so many.
SCREENING_ROWS = 1000
# A slow start says nothing of a trial that differs in one of these.
_OF_PACE = {"lr", "batch_size", "max_epochs", "patience"}


def rung_epochs(trials: Sequence[Mapping[str, Any]], fit: FitSetup) -> tuple[int, ...]:
    """The epochs after which the trials that are behind stop; none if they all run to their end."""
    if len(trials) <= FEWEST_KEPT or any(_OF_PACE & trial.keys() for trial in trials):
        return ()
    n_steps = int(fit.recipe.length(len(fit.rows.fit[1])).n_steps)
    return tuple(-(-steps // n_steps) for steps, _ in RUNGS)


def race(trainings: Sequence[Training], epochs: Sequence[int], *, lower_is_better: bool) -> np.ndarray:
    """Train all trials. Returns which were dropped early, as (trials, fits)."""
    dropped = np.zeros((len(trainings), trainings[0].width), bool)
    for epoch, (_, share) in zip(epochs, RUNGS, strict=False):
        for training in trainings:
            training.train(epoch)
        losses = np.array([each.best_scores() for each in trainings]) * (1 if lower_is_better else -1)
        ranks = np.where(dropped, np.nan, losses).argsort(axis=0, kind="stable").argsort(axis=0)
        behind = ranks >= max(share * len(trainings), FEWEST_KEPT)
        dropped |= np.array([each.stop(own) for each, own in zip(trainings, behind, strict=True)])
    for training in trainings:
        training.train()
    return dropped


def is_screened(learners: Sequence[Any], n_rows: int) -> bool:
    are_kernels = all(isinstance(learner, KernelClassifier) for learner in learners)
    return are_kernels and len(learners) > FEWEST_KEPT and n_rows > 2 * SCREENING_ROWS


def race_estimators(
    conditions: Sequence[Condition],
    fits: Sequence[FitSetup],
    train: Callable[[Condition, FitSetup], FitRecord],
    task: str,
) -> tuple[list[FitRecord], list[bool]]:
    """Each trial's fit, and whether it was dropped after a fit on a sample of the fit rows."""
    trials, rows = list(zip(conditions, fits, strict=True)), fits[0].rows
    if not is_screened([condition.learner for condition in conditions], len(rows.fit[1])):
        records = [with_merit(train(condition, fit), fit, condition, task) for condition, fit in trials]
        return records, [False] * len(trials)
    # The sample holds as much of a rare class as it can, so its scores need calibrating.
    sample = np.sort(landmark_rows(rows.fit[1], SCREENING_ROWS, np.random.default_rng(fits[0].seed)))
    few = rows._replace(fit=(rows.fit[0][sample], rows.fit[1][sample]), test_x=rows.test_x[:1])
    records = []
    for condition, fit in trials:
        quick = replace(condition, learner=clone(condition.learner).set_params(calibration=None))
        records.append(with_merit(train(quick, fit._replace(rows=few)), fit, quick, task))
    merits = np.array([record.trial_score for record in records], float)
    kept = np.argsort(-merits, kind="stable")[:FEWEST_KEPT]
    for place in kept:
        whole = with_merit(train(*trials[place]), fits[place], conditions[place], task)
        records[place] = replace(whole, seconds=whole.seconds + records[place].seconds)
    return records, [place not in kept for place in range(len(trials))]


def with_merit(record: FitRecord, fit: FitSetup, condition: Condition, task: str) -> FitRecord:
    """The fit with its `trial_score`, or as diverged if its outputs are not finite."""
    if record.failed:
        return record
    if not np.isfinite(record.validation_logits).all():
        return replace(record, status="diverged", reason="its outputs are not finite")
    calibrate = condition.shifts_probabilities or not record.probabilistic
    y, logits = fit.rows.validation[1], record.validation_logits
    merit = validation_merit(fit.recipe, task, y, logits, calibrate=calibrate)
    return replace(record, trial_score=merit if np.isfinite(merit) else None)


def winner_of(records: Sequence[FitRecord], dropped: Sequence[bool]) -> int:
    """The first best of the trials that ran to their end; without scores, the first that did not fail."""
    finished = [place for place, is_dropped in enumerate(dropped) if not is_dropped]
    best = best_trial(np.array([records[place].trial_score for place in finished], float))
    return min(finished, key=lambda place: records[place].failed) if best is None else finished[best]


def with_choice(
    records: Sequence[FitRecord], dropped: Sequence[bool], names: Sequence[str], fit: FitSetup, task: str
) -> FitRecord:
    """The winner, with the score and the time of every trial."""
    place, metric = winner_of(records, dropped), choosing_metric(fit.recipe, task)
    winner = records[place]
    trials = [
        {
            "name": name,
            "score": record.trial_score,
            "epochs": record.epochs,
            "n_parameters": record.n_parameters,
            "dropped": bool(is_dropped),
        }
        for name, record, is_dropped in zip(names, records, dropped, strict=True)
    ]
    findings = list(winner.findings)
    failed = [(name, each.reason) for name, each in zip(names, records, strict=True) if each.failed]
    if failed and not winner.failed:
        message = "The trial {} failed ({}), so the choice was among the others.".format(*failed[0])
        findings.append(vars(Finding("TRIAL_FAILED", "warning", message)))
    choice = {"by": metric.label, "sign": metric.sign, "chosen": None if winner.failed else place}
    seconds = sum(record.seconds for record in records)
    return replace(winner, choice=choice | {"trials": trials}, findings=findings or (), seconds=seconds)
