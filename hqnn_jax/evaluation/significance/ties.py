"""Differences and ranks in which round-off does not split a tie."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hqnn_jax.evaluation.checks import as_numbers, check_same_length

ROUND_OFF = 1e-12


def round_off(values: Any) -> np.ndarray:
    """How far each value may be from an equal one: 1e-12 of the largest, up to 1, or of its own size.

    In single precision it is that precision. No unit is assumed, so tiny scores do not all tie.
    """
    given = np.asarray(values)
    precision = 2 * float(np.finfo(given.dtype).eps) if given.dtype.kind == "f" else 0.0
    sizes = np.abs(given.astype(np.float64))
    return np.maximum(ROUND_OFF * min(sizes.max(initial=0), 1), max(ROUND_OFF, precision) * sizes)


def paired_differences(a: ArrayLike, b: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """`a - b`, and the round-off of each difference."""
    first, second = as_numbers("a", a), as_numbers("b", b)
    check_same_length(a=first, b=second)
    return first - second, np.maximum(round_off(a).ravel(), round_off(b).ravel())


def midranks(values: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
    """Ranks from 1 for the smallest. Neighbours within their tolerance share their mean rank."""
    order = np.argsort(values)
    slack = tolerance[order]
    apart = np.diff(values[order]) > np.maximum(slack[1:], slack[:-1])
    edges = np.flatnonzero(np.concatenate([[True], apart, [True]]))
    ranks = np.empty(values.size)
    ranks[order] = np.repeat((edges[:-1] + edges[1:] + 1) / 2, np.diff(edges))
    return ranks
