"""Training on a whole `Dataset`, with the preparation that a fit of the comparison gets."""

import dataclasses

import flax.linen as nn
import jax
import numpy as np

from hqnn_jax.data import Dataset, TableEncoder
from hqnn_jax.data.dataset import refuse_given_split
from hqnn_jax.data.splits import hold_out, lacking, strata_of
from hqnn_jax.errors import InputError, check_count
from hqnn_jax.training.recipe import Recipe
from hqnn_jax.training.train import train_model
from hqnn_jax.training.trained.model import TrainedModel

_VALIDATION_SHARE = 0.2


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
    refuse_given_split(dataset, "a final model")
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
    return hold_out(strata_of(dataset), _VALIDATION_SHARE, seed, groups=dataset.groups, times=dataset.times)


def _check_parts(dataset: Dataset, held_out: np.ndarray) -> None:
    for part, rows in (("fit", ~held_out), ("validation", held_out)):
        if missing := lacking(dataset, rows):
            raise InputError(
                f"{dataset.name!r} would have {missing} among its {part} rows; add rows, from more groups "
                "or periods if it has them."
            )
