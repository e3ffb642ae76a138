"""Calibrating a trained model on its validation rows without changing its labels."""

import dataclasses
import math
import warnings
from typing import Any

import numpy as np
from scipy import special

from hqnn_jax.errors import InputError, check_choice
from hqnn_jax.evaluation import MulticlassTemperatureScaler, PlattScaler, TemperatureScaler
from hqnn_jax.training.trained.model import TrainedModel, class_codes

CALIBRATIONS = ("temperature", "platt")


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


def calibrated(trained: TrainedModel, method: str, logits: np.ndarray, y: np.ndarray) -> TrainedModel:
    """`trained` with a calibrator and its threshold mapped through it, or a warning if none fits."""
    try:
        scaler = _fit_scaler(method, logits, y)
        if getattr(scaler, "a", 1) <= 0:
            raise InputError(
                "The validation logits predict the opposite of the labels; check that the model learned."
            )
        threshold = trained.threshold
        if 0 < threshold < 1:
            threshold = float(scaler([special.logit(threshold)])[0])
        outcome = dataclasses.replace(trained, calibrator=scaler, threshold=threshold)
        before, after = (class_codes(model, model.probabilities(logits)) for model in (trained, outcome))
        if (before != after).any():
            raise InputError("Calibrated probabilities would round to 0 or 1 at the threshold.")
    except InputError as error:
        warnings.warn(f"The model stays uncalibrated. {error}", UserWarning, stacklevel=3)
        return trained
    return outcome


def _fit_scaler(method: str, logits: np.ndarray, y: np.ndarray) -> Any:
    if logits.ndim == 2:
        return MulticlassTemperatureScaler.fit(logits, y)
    return (PlattScaler if method == "platt" else TemperatureScaler).fit(logits, y)
