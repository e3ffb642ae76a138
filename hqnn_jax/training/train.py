"""One model trained from the host: checked input, preprocessing, a history, and progress between epochs."""

import dataclasses
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from sklearn.utils import _safe_indexing

from hqnn_jax import watching
from hqnn_jax.data import Dataset, TableEncoder
from hqnn_jax.data.dataset import refuse_given_split
from hqnn_jax.data.preparation import Part, apply_steps, fit_steps, prepare_targets
from hqnn_jax.data.splits import hold_out_rows, strata_of
from hqnn_jax.errors import InputError, check_count
from hqnn_jax.models.inspection import trace_layout
from hqnn_jax.models.nnx_model import as_linen
from hqnn_jax.records.choosing import check_metric
from hqnn_jax.training import loop
from hqnn_jax.training.fitting import is_regression, rows_for
from hqnn_jax.training.forward import is_small, jitted
from hqnn_jax.training.loop import run_epochs
from hqnn_jax.training.losses import check_labels
from hqnn_jax.training.model import (
    History,
    TrainedModel,
    as_table,
    calibrated,
    check_calibration,
    validation_temperature,
)
from hqnn_jax.training.monitor import best_threshold
from hqnn_jax.training.recipe import Recipe, as_recipe
from hqnn_jax.training.rows import Rows, as_numbers, as_pair, check_finite, float_type, pad
from hqnn_jax.training.unused_settings import refuse_unused

VALIDATION_SHARE = 0.2
# Weighted validation rows are repeated up to so many times on average.
_REPEATS_PER_ROW = 8


def train_model(
    model: nn.Module,
    recipe: Recipe | Mapping[str, Any] | None,
    key: jax.Array,
    fit_data: tuple[Any, ...],
    validation_data: tuple[Any, ...],
    *,
    preprocess: Any = None,
    oversample: bool = False,
    calibration: str | None = None,
    scale_target: bool = True,
) -> TrainedModel:
    """Train one model with early stopping, as `fit` does, and keep all that is needed to predict.

    Args:
        fit_data, validation_data: Pairs (X, y), or (X, y, weights) where a row of weight 2 counts twice.
            Labels are class codes from 0, or real numbers.
        preprocess: A scikit-learn transformer, a pipeline or a list of them. Copies learn from the fit rows,
            and `key` seeds those that have no `random_state` of their own.
        oversample: Apply SMOTE to the fit rows, after preprocessing.
        calibration: "temperature" or "platt", fitted on the validation rows. After SMOTE, class weights or
            the focal loss, the probabilities are always calibrated to the real shares. No label changes.
        scale_target: Standardise a regression's target; `predict` undoes it.

    A fit that diverges is returned with `history.diverged` set, and refuses to predict.
    """
    model, recipe = as_linen(model), as_recipe(recipe)
    (fit_X, fit_y, weights), (validation_X, validation_y, repeats) = map(
        _weighted, (fit_data, validation_data)
    )
    seed = int(jax.random.key_data(key)[-1])
    steps, fit_x = fit_steps(_listed_steps(preprocess), fit_X, fit_y, seed=seed)
    fit, validation = (as_table(fit_x), fit_y), (as_table(apply_steps(steps, validation_X)), validation_y)
    n_classes = _check_task(model, recipe, fit, validation)
    check_calibration(calibration, n_classes)
    task = {0: "regression", 2: "binary"}.get(n_classes, "multiclass")
    if recipe.metric is not None:
        check_metric(recipe.metric, task, validation_y, n_classes)
    given, recipe = recipe, recipe.for_task(task)
    refuse_unused(given, task, oversample=oversample)
    if oversample and weights is not None:
        raise InputError("The rows that SMOTE makes have no weights; leave out oversample or the weights.")
    fit, validation, target = prepare_targets(
        fit,
        _repeated(validation, repeats),
        oversample=oversample,
        scale_target=scale_target and task == "regression",
        seed=seed,
    )

    n_made = len(fit[1]) - len(fit_y)
    fit_rows, validation_rows = rows_for(model, recipe, fit, validation)
    if weights is not None:
        weights = pad((weights / weights.mean()).astype(float_type()), len(fit_rows.y))
    fit_rows = dataclasses.replace(fit_rows, weights=weights, n_made=np.int32(n_made))
    progress = _train(model, recipe, key, fit_rows, validation_rows)
    losses, scores = (np.asarray(h[: progress.epoch], np.float64) for h in (progress.losses, progress.scores))
    sizes, diverged = recipe.sizes(len(fit[1]), n_made), bool(progress.diverged)
    trained = TrainedModel(
        model=model,
        params=progress.best_params,
        n_features=fit_x.shape[1],
        classes=tuple(range(n_classes)),
        threshold=math.nan,
        target_offset=target.offset,
        target_scale=target.scale,
        chunk_size=loop.chunk_size(recipe, fit_rows),
        recipe=recipe,
        history=History(losses, scores, int(progress.best_epoch), math.nan, math.nan, diverged, sizes),
    )
    if n_classes and not diverged:
        logits, y = _validation_logits(trained, progress, validation[0]), validation[1].astype(int)
        trained = _with_threshold(trained, recipe, logits, y)
        if (is_shifted := oversample or recipe.shifts_probabilities) or calibration:
            # A temperature alone cannot undo a shift.
            trained = calibrated(
                trained, None if is_shifted and calibration != "platt" else calibration, logits, y
            )
    return dataclasses.replace(trained, preprocess=steps)


def checked_weights(weights: Any, n_rows: int) -> np.ndarray:
    """One finite weight of at least 0 for each row."""
    weights = as_numbers("sample_weight", weights).astype(np.float64)
    if weights.shape != (n_rows,) or not (np.isfinite(weights).all() and weights.min() >= 0):
        raise InputError(
            f"sample_weight must hold one finite number of at least 0 for each of {n_rows:,} rows."
        )
    if not weights.any():
        raise InputError("Every sample weight is zero; give some rows a positive weight.")
    return weights


def _weighted(data: Any) -> tuple[Any, np.ndarray, np.ndarray | None]:
    """X, y, and the weights unless they are all the same."""
    has_weights = isinstance(data, tuple | list) and len(data) == 3
    X, y = as_pair(data[:2] if has_weights else data)
    y = as_numbers("y", y)
    weights = checked_weights(data[2], len(y)) if has_weights else None
    return X, y, weights if weights is not None and np.ptp(weights) else None


def _repeated(part: Part, weights: np.ndarray | None) -> Part:
    """The rows in proportion to their weights, so that every score, threshold and calibration obeys those."""
    if weights is None:
        return part
    counts, most = weights, _REPEATS_PER_ROW * len(weights)
    if np.any(weights % 1) or weights.sum() > most:
        counts = np.diff(np.round(np.cumsum(weights) / weights.sum() * most), prepend=0)
    return np.repeat(part[0], counts.astype(int), axis=0), np.repeat(part[1], counts.astype(int), axis=0)


def _listed_steps(preprocess: Any) -> list[Any]:
    if preprocess is None or (isinstance(preprocess, str) and preprocess == "passthrough"):
        return []
    if hasattr(preprocess, "steps"):
        preprocess = [transformer for _, transformer in preprocess.steps]
    if isinstance(preprocess, Sequence) and not isinstance(preprocess, str):
        return [transformer for item in preprocess for transformer in _listed_steps(item)]
    if not hasattr(preprocess, "fit_transform"):
        raise InputError(f"preprocess takes scikit-learn transformers, such as PCA(4), not {preprocess!r}.")
    return [preprocess]


def _check_task(model: nn.Module, recipe: Recipe, fit: Part, validation: Part) -> int:
    """Refuse what cannot be trained, and return the number of classes; 0 for regression."""
    n_classes = max(2, trace_layout(model, fit[0].shape[1]).n_outputs)
    # A loss of the user's own does not say what the task is, so there the labels do.
    if is_regression(recipe, fit[1]) or (
        recipe.takes_any_target and not np.isin(fit[1], range(n_classes)).all()
    ):
        n_classes = 0
    for name, (x, y) in (("fit", fit), ("validation", validation)):
        if y.shape[:1] != x.shape[:1]:
            raise InputError(f"There are {len(x):,} {name} rows, but their labels have shape {y.shape}.")
        check_finite(f"The {name} data's X", x)
        check_finite(f"The {name} data's y", y)
        if n_classes:
            check_labels(y, n_classes)
            if np.ptp(y) == 0:
                raise InputError(f"The {name} rows hold only one class; split the rows by class, stratified.")
    return n_classes


def _train(model: nn.Module, recipe: Recipe, key: jax.Array, fit: Rows, validation: Rows) -> Any:
    """Epoch by epoch, so that each one shows in the progress."""
    max_epochs = int(recipe.length(int(fit.count)).max_epochs)
    n_visits = int(fit.count) * max_epochs
    small = is_small(model, fit.x.shape[1], n_visits, loop.rows_per_step(recipe, fit.capacity))
    advance = jitted(loop.advance, small=small)
    with watching.task("compiling"):
        # Keeping the best epoch's logits saves a device one more pass over the validation rows.
        first_row, kept = Rows.of(fit.x[:1], fit.y[:1]), validation if validation.exact else None
        progress = jitted(loop.start, small=True)(model, recipe, key, first_row, kept)
        rows = jax.device_put((fit, validation))
        progress = advance(model, recipe, progress, *rows, 0)
    with watching.task("training", max_epochs) as epochs:

        def one_epoch(progress: loop.Progress, until: int) -> loop.Progress:
            progress = advance(model, recipe, progress, *rows, until)
            watching.log(
                loss=np.asarray(progress.losses)[until - 1], score=np.asarray(progress.scores)[until - 1]
            )
            epochs.advance()
            return progress

        trained: Any = run_epochs(one_epoch, progress)
    return jax.device_get(trained._replace(state=None))


def _validation_logits(trained: TrainedModel, progress: loop.Progress, x: np.ndarray) -> np.ndarray:
    if progress.best_logits is None:
        return trained.logits(x)
    logits = np.asarray(progress.best_logits, np.float64)
    return logits[:, 1] - logits[:, 0] if trained.task == "binary" and logits.ndim == 2 else logits


def _with_threshold(trained: TrainedModel, recipe: Recipe, logits: np.ndarray, y: np.ndarray) -> TrainedModel:
    assert trained.history is not None
    threshold = best_threshold(recipe, y, logits) if trained.task == "binary" else math.nan
    temperature = validation_temperature(logits, y)
    history = dataclasses.replace(trained.history, threshold=threshold, temperature=temperature)
    return dataclasses.replace(trained, threshold=threshold, history=history)


def train_on_dataset(
    model: nn.Module | Callable[[int], nn.Module],
    recipe: Recipe | Mapping[str, Any] | None,
    dataset: Dataset,
    *,
    seed: int,
    preprocess: Any = None,
    oversample: bool = False,
    calibration: str | None = None,
    validation_share: float = VALIDATION_SHARE,
    X: Any = None,
    weights: np.ndarray | None = None,
) -> TrainedModel:
    """A model that takes the dataset's raw columns and gives its labels. It holds out its validation rows.

    `X` is the table that the dataset was made from, where the model is to take that form of it. `preprocess`
    follows the encoding. A plain function in place of `model` makes it from the width of a prepared row.
    """
    check_count("seed", seed, least=0)
    refuse_given_split(dataset, "a final model")
    model, recipe = as_linen(model), as_recipe(recipe)
    if hasattr(model, "n_outputs"):
        model = model.clone(n_outputs=len(dataset.classes) if dataset.task == "multiclass" else 1)
    refuse_unused(recipe, dataset.task, oversample=oversample)
    if X is not None and np.sum(np.bincount(strata_of(dataset)) > 1) < (2 if dataset.classes else 1):
        # scikit-learn expects a fit even where under two classes can spare a row.
        fit = validation = np.arange(dataset.n_samples)
    else:
        fit, validation = hold_out_rows(dataset, validation_share, seed)
    # Reading a file has settled its gaps, and left out the columns that are no features.
    table, encoder = dataset.X, TableEncoder(guess_missing=False)
    if X is not None:
        table, encoder = X, TableEncoder(drop=list(dataset.set_aside))
    parts = [
        (_safe_indexing(table, rows), dataset.y[rows], *(() if weights is None else [weights[rows]]))
        for rows in (fit, validation)
    ]
    steps = [encoder, *_listed_steps(preprocess)]
    if inspect.isfunction(model):
        model = model(fit_steps(steps, *parts[0][:2], seed=seed % 2**32)[1].shape[1])
    trained = train_model(
        *(model, recipe.for_task(dataset.task), jax.random.key(seed % 2**32), parts[0], parts[1]),
        preprocess=steps,
        oversample=oversample,
        calibration=calibration,
    )
    if len(trained.classes) != len(dataset.classes):
        raise InputError(f"The model has {len(trained.classes)} classes, but y has {len(dataset.classes)}.")
    if X is not None:
        return dataclasses.replace(trained, classes=dataset.classes)
    source = {
        "name": dataset.name,
        "sha256": dataset.sha256,
        "target": dataset.target,
        "missing": (dataset.source or {}).get("missing", []),
        "n_fit_rows": len(fit),
        "n_validation_rows": len(validation),
        "seed": seed,
    }
    if dataset.choices is not None:
        source["reading"] = dataset.choices.to_state()
    return dataclasses.replace(trained, classes=dataset.classes, source=source)
