"""P-values adjusted for the size of their family, and the rule by which they reject."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from hqnn_jax.errors import InputError
from hqnn_jax.evaluation.checks import as_array, as_numbers
from hqnn_jax.evaluation.significance.ties import ROUND_OFF


def rejects(p_value: float, alpha: float) -> bool:
    """Whether p ≤ alpha, up to round-off: an exact test can meet alpha itself. A missing p never rejects."""
    return bool(p_value <= alpha * (1 + ROUND_OFF))


def holm_correction(p_values: ArrayLike) -> np.ndarray:
    """Holm's step-down adjustment, in the order given and capped at 1. It never exceeds Bonferroni's.

    >>> holm_correction([0.04, 0.01, 0.5]).tolist()
    [0.08, 0.03, 0.5]
    """
    values = _as_p_values(p_values)
    order = np.argsort(values)
    adjusted = np.empty_like(values)
    adjusted[order] = np.maximum.accumulate(values[order] * np.arange(values.size, 0, -1))
    return np.minimum(adjusted, 1.0)


def bonferroni_correction(p_values: ArrayLike) -> np.ndarray:
    """Each p-value times the number of tests, capped at 1.

    >>> bonferroni_correction([0.04, 0.01, 0.5]).tolist()
    [0.12, 0.03, 1.0]
    """
    values = _as_p_values(p_values)
    return np.minimum(values * values.size, 1.0)


CORRECTIONS = {"holm": holm_correction, "bonferroni": bonferroni_correction}


def adjusted(p_values: Iterable[float], correction: str = "holm") -> list[float]:
    """The p-values of a family, adjusted. An undefined test keeps its place as p = 1, and stays missing."""
    given = np.fromiter(p_values, np.float64)
    if not given.size:
        return []
    missing = np.isnan(given)
    return np.where(missing, np.nan, CORRECTIONS[correction](np.where(missing, 1.0, given))).tolist()


def _as_p_values(p_values: ArrayLike) -> np.ndarray:
    given = as_array("p_values", p_values)
    if given.dtype.kind == "f" and np.isnan(given).any():
        raise InputError(
            "p_values has NaN; pass 1 for an undefined test, which keeps its place in the family."
        )
    values = as_numbers("p_values", given)
    outside = values[(values < 0) | (values > 1)]
    if outside.size:
        raise InputError(
            f"p_values must lie in [0, 1], but has {outside[0]:g}; pass p-values, not statistics."
        )
    return values
