"""Every score of a regression."""

import math

import numpy as np
from numpy.typing import ArrayLike

from hqnn_jax.evaluation.checks import as_numbers, check_same_length
from hqnn_jax.evaluation.tasks.scores import Scores


def regression(y_true: ArrayLike, y_pred: ArrayLike) -> Scores:
    """r2, explained variance and the usual errors. `mape` is a fraction, and is left out if a target is 0.

    >>> scores = regression([1.0, 2.0, 3.0], [1.0, 2.0, 4.0])
    >>> scores.primary, scores.score, scores["max_error"]
    ('r2', 0.5, 1.0)
    """
    truth, predicted = as_numbers("y_true", y_true), as_numbers("y_pred", y_pred)
    check_same_length(y_true=truth, y_pred=predicted)
    errors = predicted - truth
    sizes, mse = np.abs(errors), float(np.mean(errors**2))
    # The variance of [0.1] * 3 is 2e-34 and not 0, so the range is what shows a constant.
    constant = np.ptp(truth) <= 4 * np.spacing(np.abs(truth).max())
    variance = math.nan if constant else float(truth.var())
    values = {
        "r2": 1 - mse / variance,
        "mse": mse,
        "rmse": math.sqrt(mse),
        "mae": float(sizes.mean()),
        "median_absolute_error": float(np.median(sizes)),
        "max_error": float(sizes.max()),
        "explained_variance": 1 - float(errors.var()) / variance,
    }
    notes = []
    if constant:
        notes.append("The target is constant, so r2 and explained_variance are undefined (NaN); read mae.")
    elif values["r2"] <= 0:
        notes.append(f"r2 is {values['r2']:.3g}: the model does no better than predicting the target's mean.")
    if truth.all():
        values["mape"] = float(np.mean(sizes / np.abs(truth)))
    else:
        notes.append("mape is left out, since it divides by the target and some target is 0.")
    return Scores("regression", values, "r2", truth.size, tuple(notes))
