"""A trained model with all that turns raw rows into predictions."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from scipy import special

from hqnn_jax.data import TableEncoder
from hqnn_jax.data.columns.cells import Declared
from hqnn_jax.data.columns.table import Choices
from hqnn_jax.data.new_rows import as_fitted
from hqnn_jax.data.preparation import apply_steps
from hqnn_jax.errors import InputError, check_choice
from hqnn_jax.evaluation import BaseRateScaler, MulticlassTemperatureScaler, PlattScaler, TemperatureScaler
from hqnn_jax.records.choosing import mapped_threshold
from hqnn_jax.training.forward import CHUNK_SIZE, predict_logits
from hqnn_jax.training.recipe import Recipe
from hqnn_jax.training.rows import as_numbers, check_finite

CALIBRATIONS = ("temperature", "platt")


@dataclass(frozen=True, eq=False)
class History:
    """How a fit went.

    Attributes:
        losses: Each epoch's mean training loss.
        scores: Each epoch's validation score.
        best_epoch: The index of the epoch that was kept; −1 if none had a score.
        threshold: That epoch's best validation threshold, before calibration; NaN unless binary.
        temperature: The temperature that would calibrate its validation logits; NaN where none exists.
        diverged: Whether the loss, the parameters or the validation logits stopped being finite.
        sizes: The number of fit rows, and the batch size, most epochs, patience and decay that they got.
    """

    losses: np.ndarray
    scores: np.ndarray
    best_epoch: int
    threshold: float
    temperature: float
    diverged: bool
    sizes: Mapping[str, Any] = field(default_factory=dict)

    @property
    def n_epochs(self) -> int:
        """How many epochs ran."""
        return len(self.losses)

    @property
    def best_score(self) -> float:
        """The validation score of the epoch that was kept."""
        return float(self.scores[self.best_epoch]) if self.best_epoch >= 0 else np.nan


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TrainedModel:
    """What `train_model` and `load_model` return. Its methods take raw rows and return NumPy arrays.

    Attributes:
        model: The Linen module.
        params: Its variables, ready for `model.apply`.
        n_features: The width of a row after preprocessing.
        classes: The label that each class code stands for; empty for regression.
        preprocess: Fitted scikit-learn transformers, applied in order.
        threshold: Of two classes, a row is the second where `predict_proba` reaches this.
        calibrator: A scaler from `hqnn_jax.evaluation` that turns logits into probabilities, or None.
        target_offset, target_scale: A regression predicts offset + scale × the model's output.
        chunk_size: The rows in one forward pass.
        recipe, history: How it was trained, where known.
        source: Facts about the data that it was trained on, ready for JSON.
    """

    model: nn.Module
    params: Any
    n_features: int
    classes: tuple[Any, ...] = (0, 1)
    preprocess: tuple[Any, ...] = ()
    threshold: float = 0.5
    calibrator: Callable[[Any], np.ndarray] | None = None
    target_offset: float = 0.0
    target_scale: float = 1.0
    chunk_size: int = CHUNK_SIZE
    recipe: Recipe | None = None
    history: History | None = None
    source: Mapping[str, Any] = field(default_factory=dict)

    @property
    def task(self) -> str:
        """One of "binary", "multiclass" and "regression"."""
        return {0: "regression", 2: "binary"}.get(len(self.classes), "multiclass")

    @cached_property
    def choices(self) -> Choices:
        """How the training table was read. Unless `hqnn-jax fit` saved that, only its columns are known."""
        if "reading" in self.source:
            return Choices.from_state(self.source["reading"])
        first_step = self.preprocess[0] if self.preprocess else None
        features = dict.fromkeys(getattr(first_step, "feature_names_in_", ()), Declared("numbers"))
        if features and isinstance(first_step, TableEncoder):
            features = {column["name"]: _declared(column) for column in first_step.columns_}
        return Choices(features=features, missing=tuple(self.source.get("missing", ())))

    def logits(self, X: Any, *, seed: int = 0) -> np.ndarray:
        """The model's outputs in float64, one a row for two classes. `seed` draws the shots, if any."""
        self.check_usable()
        with in_own_precision(self):
            x = prepared_rows(self, X)
            key = jax.random.key(seed)
            logits = predict_logits(self.model, self.params, x, key=key, chunk_size=self.chunk_size)
        logits = logits.astype(np.float64)
        return logits[:, 1] - logits[:, 0] if self.task == "binary" and logits.ndim == 2 else logits

    def predict_proba(self, X: Any, *, seed: int = 0) -> np.ndarray:
        """One column of probabilities for each of `classes`."""
        if not self.classes:
            raise InputError("A regression model has no class probabilities; use predict.")
        return self.probabilities(self.logits(X, seed=seed))

    def predict(self, X: Any, *, seed: int = 0) -> np.ndarray:
        """Each row's label, or its value in the target's units."""
        logits = self.logits(X, seed=seed)
        if not self.classes:
            return self.target_offset + self.target_scale * logits
        return self.labels(self.probabilities(logits))

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """`predict_proba` from the result of `logits`."""
        if logits.ndim == 2:
            return special.softmax(logits, axis=1) if self.calibrator is None else self.calibrator(logits)
        positive = (self.calibrator or special.expit)(logits)
        return np.column_stack([1 - positive, positive])

    def labels(self, probabilities: np.ndarray) -> np.ndarray:
        """`predict` from the result of `predict_proba`."""
        is_mixed = len(set(map(type, self.classes))) > 1
        return np.array(self.classes, dtype=object if is_mixed else None)[class_codes(self, probabilities)]

    def check_usable(self) -> None:
        """Raise if the fit diverged."""
        if self.history is not None and self.history.diverged:
            raise InputError(
                f"Training diverged in epoch {self.history.n_epochs}: a value stopped being finite. "
                "Lower the learning rate, or scale the features."
            )

    def __repr__(self) -> str:
        diverged = ", diverged" if self.history is not None and self.history.diverged else ""
        return f"TrainedModel({type(self.model).__name__}, {self.task}, {self.n_features} features{diverged})"


def in_own_precision(trained: TrainedModel) -> AbstractContextManager[None]:
    """Within it, the precision is the model's own, so that it predicts alike in every process."""
    return jax.enable_x64(any(leaf.dtype == np.float64 for leaf in jax.tree.leaves(trained.params)))


def prepared_rows(trained: TrainedModel, X: Any) -> np.ndarray:
    """Raw rows as the module takes them."""
    if "reading" in trained.source:
        X = as_fitted(X, trained.choices)
    x = as_table(apply_steps(trained.preprocess, X))
    if trained.preprocess and isinstance(trained.preprocess[0], TableEncoder):
        trained.preprocess[0].report_unseen(X)
    if x.shape[1] != trained.n_features:
        raise InputError(f"The model takes {trained.n_features} features, but the rows have {x.shape[1]}.")
    check_finite("X", x)
    return x


def _declared(column: Mapping[str, Any]) -> Declared:
    """What an encoder learnt of a column."""
    if "categories" in column:
        return Declared("categories", tuple(text for text in column["categories"] if text is not None))
    return Declared("numbers", unit=column.get("unit"))


def class_codes(trained: TrainedModel, probabilities: np.ndarray) -> np.ndarray:
    """The index into `classes` that each row is given."""
    if trained.task == "binary":
        return (probabilities[:, 1] >= trained.threshold).astype(np.intp)
    # Calibration moved the classes' probabilities by these offsets, and must not move a label.
    offsets = np.asarray(getattr(trained.calibrator, "offsets", 0.0))
    return (probabilities * np.exp(offsets.min() - offsets)).argmax(axis=1)


def as_table(X: Any) -> np.ndarray:
    """Numbers of shape (rows, features)."""
    x = as_numbers("X", X)
    if x.ndim != 2 or 0 in x.shape:
        raise InputError(f"X has shape {x.shape}; pass a table of at least one row and one column.")
    return x


def check_calibration(method: str | None, n_classes: int) -> None:
    """Raise unless `method` can calibrate this many classes; 0 stands for regression."""
    if method is None:
        return
    check_choice("calibration", method, CALIBRATIONS)
    if n_classes == 0:
        raise InputError("A regression has no probabilities to calibrate; leave the calibration out.")
    if method == "platt" and n_classes > 2:
        raise InputError(f"Platt scaling is for two classes, and there are {n_classes}; use 'temperature'.")


def validation_temperature(logits: np.ndarray, y: np.ndarray) -> float:
    """The temperature with the least log loss, or NaN where none exists."""
    try:
        return float(_fit_scaler("temperature", logits, y).temperature)
    except InputError:
        return math.nan


def calibrated(trained: TrainedModel, method: str | None, logits: np.ndarray, y: np.ndarray) -> TrainedModel:
    """`trained` with a calibrator and its threshold mapped through it, so that no label changes.

    Without a `method`, and where that has no fit or would reverse the ranking, it is a `BaseRateScaler`.
    """

    def with_scaler(scaler: Any) -> TrainedModel:
        threshold = mapped_threshold(scaler, trained.threshold, logits) if logits.ndim == 1 else math.nan
        return dataclasses.replace(trained, calibrator=scaler, threshold=threshold)

    with contextlib.suppress(InputError):
        if method is not None and getattr(scaler := _fit_scaler(method, logits, y), "a", 1) > 0:
            outcome = with_scaler(scaler)
            before, after = (class_codes(each, each.probabilities(logits)) for each in (trained, outcome))
            # A steep curve may round the probabilities on both sides of the threshold to 1.
            if (before == after).all():
                return outcome
    return with_scaler(BaseRateScaler.fit(logits, y))


def _fit_scaler(method: str, logits: np.ndarray, y: np.ndarray) -> Any:
    if logits.ndim == 2:
        return MulticlassTemperatureScaler.fit(logits, y)
    return (PlattScaler if method == "platt" else TemperatureScaler).fit(logits, y)
