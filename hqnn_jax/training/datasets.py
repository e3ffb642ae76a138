"""Training on a whole `Dataset`, with the preparation that a fit of the comparison gets."""

import dataclasses

import flax.linen as nn
import jax
import numpy as np

from hqnn_jax.data import Dataset, TableEncoder, stratified_split
from hqnn_jax.data.splitting.grouping import deal_groups, most_typical_fold
from hqnn_jax.errors import InputError, check_count
from hqnn_jax.training.recipe import Recipe
from hqnn_jax.training.train import train_model
from hqnn_jax.training.trained.model import TrainedModel

_VALIDATION_FOLDS = 5


def train_on_dataset(
    model: nn.Module,
    recipe: Recipe,
    dataset: Dataset,
    *,
    seed: int,
    oversample: bool,
    calibration: str | None,
) -> TrainedModel:
    """A model that takes the dataset's raw columns and gives its labels. A fifth of the rows validate."""
    check_count("seed", seed, least=0)
    held_out = validation_mask(dataset, seed)
    _check_parts(dataset, held_out)
    trained = train_model(
        model.clone(n_outputs=len(dataset.classes) if dataset.task == "multiclass" else 1),
        recipe.for_task(dataset.task),
        jax.random.key(seed % 2**32),
        (dataset.X[~held_out], dataset.y[~held_out]),
        (dataset.X[held_out], dataset.y[held_out]),
        preprocess=TableEncoder(),
        oversample=oversample,
        calibration=calibration,
        scale_target=True,
    )
    source = {
        "name": dataset.name,
        "sha256": dataset.sha256,
        "target": dataset.target,
        "missing": (dataset.source or {}).get("missing", []),
        "n_fit_rows": int((~held_out).sum()),
        "n_validation_rows": int(held_out.sum()),
        "seed": seed,
    }
    if dataset.choices is not None:
        source["reading"] = dataset.choices.to_state()
    return dataclasses.replace(trained, classes=dataset.classes, source=source)


def validation_mask(dataset: Dataset, seed: int) -> np.ndarray:
    """The latest rows where there are times, whole groups where there are groups, or a stratified draw."""
    strata = np.zeros(dataset.n_samples, int) if dataset.task == "regression" else dataset.y
    if dataset.times is not None:
        if dataset.groups is not None:
            raise InputError("The latest rows cannot also keep groups whole; use --time or groups, not both.")
        return dataset.times > np.quantile(dataset.times, 1 - 1 / _VALIDATION_FOLDS, method="lower")
    if dataset.groups is not None:
        folds = deal_groups(dataset.groups, strata, _VALIDATION_FOLDS, np.random.RandomState(seed % 2**32))
        return folds == most_typical_fold(folds, strata, _VALIDATION_FOLDS)
    return np.isin(np.arange(dataset.n_samples), stratified_split(strata, 1 / _VALIDATION_FOLDS, seed)[1])


def _check_parts(dataset: Dataset, held_out: np.ndarray) -> None:
    for part, rows in (("fit", ~held_out), ("validation", held_out)):
        absent = np.setdiff1d(np.arange(len(dataset.classes)), dataset.y[rows])
        if len(absent) or not rows.any():
            lacking = f"no row of class {dataset.classes[absent[0]]!r}" if len(absent) else "no rows"
            raise InputError(
                f"{dataset.name!r} would have {lacking} among its {part} rows; add rows, from more groups "
                "or periods if it has them."
            )
