"""The model that a run judged: its choice among the candidates, made once more on a whole table."""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from hqnn_jax.data.splits import hold_out_rows
from hqnn_jax.errors import InputError, check_choice
from hqnn_jax.experiments.catalog import loadable_classes, rebuilt
from hqnn_jax.experiments.designs.inputs import named_tables
from hqnn_jax.experiments.spec.tuning import trial_names, with_trial
from hqnn_jax.records.choosing import best_trial
from hqnn_jax.records.loading import load_record
from hqnn_jax.records.record import Record
from hqnn_jax.training import TrainedModel
from hqnn_jax.training.monitor import choosing_metric, validation_merit
from hqnn_jax.training.train import VALIDATION_SHARE, train_on_dataset
from hqnn_jax.watching import track


def fit_from(
    record: Record | str | os.PathLike[str],
    data: Any,
    *,
    condition: str | None = None,
    calibration: str | None = None,
    seed: int = 0,
    custom: Iterable[Any] = (),
) -> TrainedModel:
    """Train each candidate of a run on `data`, with its recipe, and keep the best on the validation rows.

    The model's `source["choice"]` says what won, and how each candidate scored.

    Args:
        record: A record, or its folder.
        data: A path, a built-in name, an (X, y) pair or a `Dataset`.
        condition: Whose candidates; by default those of the record's first model, the hybrid.
        calibration: "platt" or "temperature", as in `train_model`.
        seed: The root of the validation rows and the first weights.
        custom: Your own classes and functions that the run used.
    """
    record = record if isinstance(record, Record) else load_record(record)
    [dataset], name = named_tables(data).values(), condition or next(iter(record.conditions), "hybrid")
    check_choice("condition", name, record.conditions)
    if dataset.task not in (tasks := [each.task for each in record.datasets.values()]):
        raise InputError(
            f"The run judged a {tasks[0]} task, and {dataset.name!r} reads as {dataset.task}; set --task."
        )
    known = loadable_classes(custom)
    base = rebuilt(name, record.settings["conditions"][name], known)
    if not base.is_module:
        raise InputError(
            f"{name!r} is a {type(base.learner).__name__}, and a run gives only a hybrid or an MLP; "
            "fit it in Python, with the settings that the run's `chosen` names."
        )
    if base.old_rules and dataset.name in record.datasets:
        base = replace(base, recipe=base.recipe_for(dataset.name))
    trials = record.trials.get(name, [{}])
    tuning = rebuilt("tuning", record.settings["tuning"], known) if name in record.trials else None
    fit_rows, validation_rows = hold_out_rows(dataset, VALIDATION_SHARE, seed)
    rows, y = dataset.X.iloc[validation_rows], dataset.y[validation_rows]
    models, merits = [], []
    for trial in track(trials, "candidates"):
        own = with_trial(base, tuning.values_of(name, trial) if tuning else {}, len(fit_rows))
        trained = train_on_dataset(
            lambda n_features, own=own: own.module_for(dataset, n_features),  # type: ignore[misc]
            own.recipe,
            dataset,
            seed=seed,
            preprocess=own.preprocess,
            oversample=own.oversample,
            calibration=calibration,
        )
        models.append(trained)
        merits.append(_merit(trained, rows, y, calibrate=own.shifts_probabilities))
    winner = models[place := best_trial(merits) or 0]
    winner.check_usable()
    metric = choosing_metric(base.recipe.for_task(dataset.task), dataset.task)
    names = trial_names([each.model for each in models], trials)
    scores = {name: metric.sign * merit for name, merit in zip(names, merits, strict=True)}
    choice = {"run": record.id, "by": metric.label, "chosen": names[place], "scores": scores}
    return replace(winner, source={**winner.source, "choice": choice})


def _merit(trained: TrainedModel, rows: Any, y: np.ndarray, *, calibrate: bool) -> float:
    assert trained.history is not None and trained.recipe is not None
    if trained.history.diverged:
        return np.nan
    y = y if trained.classes else (y - trained.target_offset) / trained.target_scale
    return validation_merit(trained.recipe, trained.task, y, trained.logits(rows), calibrate=calibrate)
