"""Users' input as checked NumPy arrays."""

from collections.abc import Sized
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hqnn_jax.errors import InputError

# Wide enough for a float32 softmax or four printed decimals, and far too narrow for logits or counts.
_ROW_SUM_TOLERANCE = 1e-3


def as_array(name: str, values: Any, *, ndim: int | tuple[int, ...] = 1) -> np.ndarray:
    """A non-empty array of that many dimensions. A single column counts as a vector."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"The rows of {name} differ in length; give each the same number.") from error
    allowed = (ndim,) if isinstance(ndim, int) else ndim
    if array.size == 0:
        raise InputError(f"{name} is empty; pass at least one row.")
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise InputError(f"{name} has masked values; drop those rows from every argument.")
    if 1 in allowed and array.shape[1:] == (1,):
        return array[:, 0]
    if array.ndim not in allowed:
        wanted = " or ".join("one value per row" if n == 1 else "a table of rows" for n in allowed)
        raise InputError(f"{name} has shape {array.shape}; pass {wanted}, as a list or an array.")
    return array


def as_numbers(
    name: str, values: Any, *, ndim: int | tuple[int, ...] = 1, allow_infinite: bool = False
) -> np.ndarray:
    """A float64 array without NaN."""
    array = as_array(name, values, ndim=ndim)
    if array.dtype == object:
        refuse_where(is_missing(array), name, "missing (NaN or None)")
    try:
        if array.dtype.kind in "USmMc":
            raise TypeError(f"its type is {array.dtype}")
        numbers = array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold real numbers ({error}); convert it first.") from error
    if not np.isfinite(numbers).all():
        refuse_where(np.isnan(numbers), name, "NaN")
        if not allow_infinite:
            refuse_where(np.isinf(numbers), name, "infinite")
    return numbers


def is_missing(array: np.ndarray) -> np.ndarray:
    """Where a value is None, NaN or pandas' NA."""
    if array.dtype != object:
        return array != array
    # NA == NA is neither True nor False, hence the test of identity.
    present = [x is not None and ((x == x) is True or (x == x) is np.True_) for x in array.flat]
    return ~np.array(present, dtype=bool).reshape(array.shape)


def refuse_where(bad: np.ndarray, name: str, fault: str) -> None:
    """Raise if any entry is `bad`, saying how many and where the first is."""
    if bad.any():
        raise InputError(
            f"{name} is {fault} in {np.count_nonzero(bad)} of {bad.size} values, first in row "
            f"{np.argwhere(bad)[0, 0]}; fix what produced them, or drop those rows from every argument."
        )


def as_binary(name: str, values: ArrayLike) -> np.ndarray:
    """Labels 0 and 1 as booleans."""
    array = as_array(name, values)
    if array.dtype == bool:
        return array
    if array.dtype.kind in "US" or isinstance(array[0], str):
        raise _not_binary(name, str(array[0]))
    numbers = array if array.dtype.kind in "iu" else as_numbers(name, array)
    positive = numbers == 1
    if np.count_nonzero(positive) != np.count_nonzero(numbers):
        raise _not_binary(name, numbers[~positive & (numbers != 0)][0].item())
    return positive


def _not_binary(name: str, example: object) -> InputError:
    if isinstance(example, float) and not example.is_integer():
        remedy = f"turn scores into hard labels first, as in `{name} >= threshold`"
    else:
        remedy = f"pass `{name} == positive_label`, or use classification(), which takes any labels"
    return InputError(f"{name} must hold only the labels 0 and 1, but has {example!r}; {remedy}.")


def as_probabilities(name: str, values: ArrayLike, *, ndim: int | tuple[int, ...] = 1) -> np.ndarray:
    """Numbers in [0, 1]. The rows of a table must each sum to 1."""
    numbers = as_numbers(name, values, ndim=ndim)
    if numbers.min() < 0 or numbers.max() > 1:
        raise InputError(
            f"{name} must lie in [0, 1], but runs from {numbers.min()} to {numbers.max()}; "
            "if these are logits, apply a sigmoid or a softmax first."
        )
    if numbers.ndim == 2:
        off = np.flatnonzero(np.abs(numbers.sum(axis=1) - 1) > _ROW_SUM_TOLERANCE)
        if off.size:
            raise InputError(
                f"Each row of {name} must sum to 1, but row {off[0]} sums to {numbers[off[0]].sum():.6g}; "
                "pass one column per class, from a softmax."
            )
    return numbers


def as_class_indices(name: str, values: ArrayLike, n_classes: int) -> np.ndarray:
    """Labels that index the columns of a table of `n_classes` scores."""
    if n_classes < 2:
        raise InputError("The scores have one column; pass one per class, or use the binary function.")
    numbers = as_numbers(name, values)
    wrong = (numbers < 0) | (numbers >= n_classes) | (numbers != np.floor(numbers))
    if wrong.any():
        raise InputError(
            f"{name} has the label {numbers[wrong][0]:g}, but the scores have {n_classes} columns; "
            f"number the classes 0 to {n_classes - 1}, in the order of the columns."
        )
    return numbers.astype(np.intp)


def as_number(name: str, value: Any) -> float:
    """One finite number."""
    array = np.asarray(value)
    if array.ndim or array.dtype.kind not in "iuf" or not np.isfinite(array):
        raise InputError(f"{name} must be one finite number, not {value!r}.")
    return float(array)


def check_between(name: str, value: Any, low: float, high: float, *, example: float) -> None:
    """Raise unless `low < value < high`."""
    if not low < as_number(name, value) < high:
        bounds = f"above {low:g}" + ("" if high == np.inf else f" and below {high:g}")
        raise InputError(f"{name} must be {bounds}, such as {example}, not {value!r}.")


def check_same_length(**arrays: Sized) -> None:
    """Raise unless all the arrays have as many rows."""
    if len({len(array) for array in arrays.values()}) > 1:
        sizes = ", ".join(f"{name} has {len(array)}" for name, array in arrays.items())
        raise InputError(f"The lengths differ: {sizes}; pass the same rows, in the same order, in each.")
