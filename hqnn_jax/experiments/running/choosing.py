"""The choice among the trials of one fit. It sees that fit's validation rows, and nothing else."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hqnn_jax.experiments.running.module_fits import Training
from hqnn_jax.experiments.running.setup import FitSetup
from hqnn_jax.experiments.spec.experiment import Condition
from hqnn_jax.findings import Finding
from hqnn_jax.records.choosing import best_trial
from hqnn_jax.records.record import FitRecord
from hqnn_jax.training.monitor import choosing_metric, validation_merit

# After so many steps, so large a share of the trials goes on. docs/decide.md says what that changes.
RUNGS = ((200, 1 / 2), (500, 1 / 4))
_FEWEST_KEPT = 3
# A slow start says nothing of a trial that differs in one of these.
_OF_PACE = {"lr", "batch_size", "max_epochs", "patience"}


def rung_epochs(trials: Sequence[Mapping[str, Any]], fit: FitSetup) -> tuple[int, ...]:
    """The epochs after which the trials that are behind stop; none if they all run to their end."""
    if len(trials) <= _FEWEST_KEPT or any(_OF_PACE & trial.keys() for trial in trials):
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
        behind = ranks >= max(share * len(trainings), _FEWEST_KEPT)
        dropped |= np.array([each.stop(own) for each, own in zip(trainings, behind, strict=True)])
    for training in trainings:
        training.train()
    return dropped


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
    merits = np.array([record.trial_score for record in records], float)
    places = best_trial(np.where(dropped, np.nan, merits)), best_trial(merits)
    return next((place for place in places if place is not None), int(np.argmin([r.failed for r in records])))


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
    if not winner.failed and (
        failed := [each for each in zip(names, records, strict=True) if each[1].failed]
    ):
        message = (
            f"The trial {failed[0][0]} failed ({failed[0][1].reason}), so the choice was among the others."
        )
        findings.append(vars(Finding("TRIAL_FAILED", "warning", message)))
    choice = {"by": metric.label, "sign": metric.sign, "chosen": None if winner.failed else place}
    seconds = sum(record.seconds for record in records)
    return replace(winner, choice=choice | {"trials": trials}, findings=findings or (), seconds=seconds)
