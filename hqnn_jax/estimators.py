"""Hybrid models and quantum kernels as scikit-learn estimators."""

import dataclasses
import math
import os
import warnings
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, Self

import flax.linen as nn
import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, _safe_indexing, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from hqnn_jax.circuits import Circuit
from hqnn_jax.data.estimator_input import checked_data, checked_rows, estimator_dataset, taking_any_table
from hqnn_jax.data.roles import CHOICES
from hqnn_jax.errors import InputError, unknown_name
from hqnn_jax.evaluation import BaseRateScaler, PlattScaler
from hqnn_jax.kernels.classifier import KernelClassifier
from hqnn_jax.kernels.features import QuantumFeatures
from hqnn_jax.kernels.quantum_classifier import QuantumKernelClassifier
from hqnn_jax.models import SerialHybrid
from hqnn_jax.training import Recipe, TrainedModel, load_model
from hqnn_jax.training.model import class_codes
from hqnn_jax.training.train import checked_weights, train_on_dataset

__all__ = [
    "HybridClassifierEstimator",
    "HybridRegressorEstimator",
    "QuantumFeatures",
    "QuantumKernelClassifier",
    "load_estimator",
]

_CIRCUIT_SETTINGS = ("n_qubits", "n_layers", "encoding", "entangler", "readout")
_RECIPE_SETTINGS = ("lr", "batch_size", "max_epochs", "patience", "weight_decay")


@dataclasses.dataclass(eq=False, repr=False)
class _HybridEstimator(BaseEstimator):
    """What the two estimators share: checking input, holding out validation rows, and training."""

    model: nn.Module | None = None
    _: dataclasses.KW_ONLY
    n_qubits: int = 4
    n_layers: int = 2
    encoding: Any = "angle"
    entangler: Any = "ring"
    readout: Any = "all"
    lr: float = Recipe.lr
    batch_size: int | str = Recipe.batch_size
    max_epochs: int | str = Recipe.max_epochs
    patience: int | str | None = Recipe.patience
    weight_decay: float | str = Recipe.weight_decay
    validation_fraction: float = 0.2
    as_is: bool = False
    random_state: Any = 0

    def __sklearn_tags__(self) -> Tags:
        return taking_any_table(super().__sklearn_tags__())

    def _checked_rows(self, X: Any) -> Any:
        # A saved model finds its columns by name, and its file may have had others.
        by_name = isinstance(X, pd.DataFrame) and hasattr(self, "_was_loaded")
        return X if by_name else checked_rows(self, X, reset=False)

    def _adopt(self, trained: TrainedModel) -> Self:
        """Become fitted, with a model that was trained elsewhere."""
        self.trained_model_, self.history_, self._was_loaded = trained, trained.history, True
        first_step = trained.preprocess[0] if trained.preprocess else None
        self.n_features_in_ = getattr(first_step, "n_features_in_", trained.n_features)
        if trained.choices.features:
            self.feature_names_in_ = np.array(list(trained.choices.features), dtype=object)
        return self

    def _checked_data(self, X: Any, y: Any, sample_weight: Any, dtype: Any) -> tuple[Any, np.ndarray, Any]:
        """The rows that have a weight, with their targets and weights."""
        if not isinstance(self.validation_fraction, Real) or not 0 < float(self.validation_fraction) < 1:
            raise InputError(f"validation_fraction must lie in (0, 1), not {self.validation_fraction!r}.")
        vars(self).pop("_was_loaded", None)
        X, y = checked_data(self, X, y, dtype)
        weights = None if sample_weight is None else checked_weights(sample_weight, len(y))
        if weights is not None and not weights.all():
            X, y, weights = (_safe_indexing(each, np.flatnonzero(weights)) for each in (X, y, weights))
        if len(y) < 2:
            raise InputError("There is 1 sample; training needs more, since some are held out to validate.")
        return X, y, weights

    def _network(self) -> nn.Module:
        if self.model is None:
            return SerialHybrid(Circuit(**{name: getattr(self, name) for name in _CIRCUIT_SETTINGS}))
        if not isinstance(self.model, nn.Module):
            raise InputError(f"model must be a Linen module, such as SerialHybrid(), not {self.model!r}.")
        defaults = _HybridEstimator()
        if unused := [name for name in _CIRCUIT_SETTINGS if getattr(self, name) != getattr(defaults, name)]:
            raise InputError(
                f"With model= given, these settings have no effect: {', '.join(unused)}. "
                "Set them in the model's Circuit."
            )
        return self.model

    def _train(
        self, X: Any, y: np.ndarray, weights: Any, task: str, calibration: str | None = None, **settings: Any
    ) -> TrainedModel:
        model, recipe = self._network(), {name: getattr(self, name) for name in _RECIPE_SETTINGS} | settings
        dataset = estimator_dataset(X, y, task, as_is=self.as_is)
        self.findings_ = dataset.notes
        for finding in self.findings_:
            if finding.severity == "warning":
                warnings.warn(f"{finding.message} {finding.remedy}", UserWarning, stacklevel=3)
            elif finding.code in CHOICES:
                finding.log()
        trained = train_on_dataset(
            *(model, recipe, dataset),
            seed=int(check_random_state(self.random_state).randint(2**31 - 1)),
            calibration=calibration,
            validation_share=self.validation_fraction,
            X=X,
            weights=weights,
        )
        trained.check_usable()
        self.history_ = trained.history
        return trained


class HybridRegressorEstimator(RegressorMixin, _HybridEstimator):
    """A hybrid model for a real-valued target, trained on squared error with early stopping.

    Gaps are filled, text columns encoded, and features and target standardised, all from the fit rows.

    Args:
        model: Any Linen module. None builds a `SerialHybrid` from the five settings that follow.
        n_qubits, n_layers, encoding, entangler, readout: As in `Circuit`.
        lr, batch_size, max_epochs, patience, weight_decay: As in `Recipe`.
        validation_fraction: The share of rows held out to stop training.
        as_is: Keep every column as a feature, and split row by row, whatever looks like an ID or a copy.
        random_state: Seeds the split, the initial parameters and the order of batches.

    Attributes:
        trained_model_: The `TrainedModel`, which `save_model` can write.
        history_: Its `History`.
        findings_: The notes and warnings that the data would get as a file. `fit` shows the warnings.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train from scratch. A row of weight 2 counts as two rows."""
        self.trained_model_ = self._train(*self._checked_data(X, y, sample_weight, np.float64), "regression")
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Each row's value, in the target's units."""
        check_is_fitted(self, "trained_model_")
        return self.trained_model_.predict(self._checked_rows(X))


@dataclasses.dataclass(eq=False, repr=False, kw_only=True)
class HybridClassifierEstimator(ClassifierMixin, _HybridEstimator):
    """A hybrid model for any labels and any number of classes. It shares the regressor's settings.

    Args:
        loss, monitor: As in `Recipe`.
        class_weight: "balanced", or a mapping from label to weight. A mapping states costs, so it also
            shifts the optimal threshold's odds by the ratio of the two weights.
        threshold: For two classes: "optimal" maximises the validation MCC (or the `monitor`, unless that
            is the loss). A number applies to the calibrated probability of `classes_[1]`.
        calibration: None, "temperature" or "platt" (two classes only), fitted on the validation rows.
            After class weights or the focal loss, the probabilities are always calibrated.

    Attributes:
        classes_: The labels, sorted.
        threshold_: `predict` gives `classes_[1]` where its probability reaches this; NaN for several classes.
        calibrator_: The fitted scaler, or None.
    """

    loss: Any = Recipe.loss
    monitor: str = Recipe.monitor
    class_weight: str | Mapping[Any, float] | None = None
    threshold: str | float = "optimal"
    calibration: str | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train from scratch. A row of weight 2 counts as two rows."""
        X, y, sample_weight = self._checked_data(X, y, sample_weight, None)
        check_classification_targets(y)
        classes = np.unique(y)
        labels = classes.tolist()
        if len(labels) < 2:
            raise InputError(f"y holds only one class, {labels[0]!r}; a classifier needs at least two.")
        if self.loss == "squared_error":
            raise InputError("loss='squared_error' is for regression; use HybridRegressorEstimator.")
        self._check_threshold(len(labels))
        weights = self._weights(labels)
        task = "binary" if len(labels) == 2 else "multiclass"
        settings = {"loss": self.loss, "monitor": self.monitor, "class_weight": weights}
        trained = self._train(X, y, sample_weight, task, self.calibration, **settings)
        self.threshold_ = self._threshold(trained, weights)
        self.classes_, self.calibrator_ = classes, trained.calibrator
        self.trained_model_ = dataclasses.replace(trained, threshold=self.threshold_)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """One column of probabilities for each of `classes_`, calibrated if a calibrator was fitted."""
        return self._probabilities(X)[:, self._order()]

    def predict(self, X: Any) -> np.ndarray:
        """Each row's label: by `threshold_` for two classes, and the likeliest of several."""
        probabilities = self._probabilities(X)
        return self.classes_[np.argsort(self._order())[class_codes(self.trained_model_, probabilities)]]

    def _probabilities(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "trained_model_")
        return self.trained_model_.predict_proba(self._checked_rows(X))

    def _order(self) -> np.ndarray:
        """The model's code for each of `classes_`. A saved model may have its positive class last."""
        return np.argsort(np.array(self.trained_model_.classes), kind="stable")

    def _adopt(self, trained: TrainedModel) -> Self:
        super()._adopt(trained)
        # scikit-learn's scorers rely on sorted classes.
        self.classes_, self.calibrator_ = np.array(trained.classes)[self._order()], trained.calibrator
        self.threshold_ = math.nan
        if trained.task == "binary":
            self.threshold_ = trained.threshold if self._order()[1] else 1 - trained.threshold
        return self

    def _check_threshold(self, n_classes: int) -> None:
        if self.threshold == "optimal":
            return
        if not isinstance(self.threshold, Real) or not 0 <= float(self.threshold) <= 1:
            raise InputError(f"threshold must be 'optimal' or a probability, not {self.threshold!r}.")
        if n_classes > 2 and self.threshold != 0.5:
            raise InputError(f"A threshold is for two classes, and y has {n_classes}; leave it at 'optimal'.")

    def _weights(self, labels: list[Any]) -> Any:
        if not isinstance(self.class_weight, Mapping):
            return self.class_weight
        unweighted = [label for label in labels if label not in self.class_weight]
        # A weight for a class that this fold lacks is harmless, unless it may be a misspelling.
        if unweighted and (strangers := [label for label in self.class_weight if label not in labels]):
            raise unknown_name("label in class_weight", strangers[0], labels)
        return [self.class_weight.get(label, 1.0) for label in labels]

    def _threshold(self, trained: TrainedModel, weights: Any) -> float:
        if trained.task != "binary":
            return math.nan
        if self.threshold != "optimal":
            return float(self.threshold)
        if not isinstance(self.class_weight, Mapping) or trained.history is None:
            return trained.threshold
        # Tuning on unweighted rows undoes whatever the weights did to the logits, so apply them again.
        log_weights = np.log(np.maximum(weights, np.finfo(float).tiny))
        logit = special.logit(np.clip(trained.history.threshold, 0, 1)) + log_weights[0] - log_weights[1]
        if not np.isfinite(logit):
            return trained.threshold
        return float(trained.probabilities(np.array([logit]))[0, 1])


def load_estimator(
    path: str | os.PathLike[str], *, custom: Iterable[Any] = ()
) -> HybridClassifierEstimator | HybridRegressorEstimator | QuantumKernelClassifier:
    """A saved model as a fitted estimator that predicts as `load_model(path, custom=custom)` does.

    Its settings are the model and the parts of the recipe that an estimator has, so it can be cloned.
    """
    trained = load_model(path, custom=custom)
    if isinstance(trained, KernelClassifier):
        return trained
    recipe = trained.recipe
    settings = {name: getattr(recipe, name) for name in _RECIPE_SETTINGS} if recipe else {}
    if not trained.classes:
        return HybridRegressorEstimator(trained.model, **settings)._adopt(trained)
    if recipe is not None:
        settings |= {"loss": recipe.loss, "monitor": "auto" if recipe.monitor == "metric" else recipe.monitor}
        if isinstance(weights := recipe.class_weight, str | None):
            settings["class_weight"] = weights
        else:
            settings["class_weight"] = dict(zip(trained.classes, weights, strict=False))
    if not isinstance(trained.calibrator, BaseRateScaler | None):
        settings["calibration"] = "platt" if isinstance(trained.calibrator, PlattScaler) else "temperature"
    return HybridClassifierEstimator(trained.model, **settings)._adopt(trained)
