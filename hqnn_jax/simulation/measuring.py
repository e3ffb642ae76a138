"""Turn PennyLane's measurements into a program's readouts, and the readouts into results.

A measurement that is a function of a few Pauli expectations can use every engine. The others are
taken from the whole state by PennyLane's own code.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
from jax import Array
from pennylane.devices import qubit, qubit_mixed
from pennylane.measurements import ExpectationMP, MeasurementProcess, ProbabilityMP, VarianceMP
from scipy.linalg import hadamard

from hqnn_jax.simulation.algebra import pauli_basis
from hqnn_jax.simulation.kernels import HIGHEST
from hqnn_jax.simulation.program import Word, X, Y, Z

Wires = Mapping[Hashable, int]
_LETTERS = {"X": X, "Y": Y, "Z": Z}


class PauliReading(NamedTuple):
    """`finish` turns the expectations (words, rows) into a result whose first axis is the batch."""

    words: list[Word]
    finish: Callable[[Array], Array]


def pauli_reading(measurement: MeasurementProcess, wires: Wires, *, noisy: bool) -> PauliReading | None:
    """The measurement as a function of Pauli expectations, or None if it is cheaper from the state."""
    observable, measured = measurement.obs, [wires[wire] for wire in measurement.wires]
    if (
        type(measurement) is ProbabilityMP
        and observable is None
        and 0 < len(measured) <= (10 if noisy else 2)
    ):
        return PauliReading(_all_words(measured, (0, Z)), _probabilities)
    if type(measurement) not in (ExpectationMP, VarianceMP) or observable is None:
        return None
    mean = _linear_reading(observable, wires, squared=False)
    if type(measurement) is ExpectationMP or mean is None:
        return mean
    square = _linear_reading(observable, wires, squared=True)
    if square is None:
        return None
    count = len(mean.words)
    return PauliReading(
        mean.words + square.words,
        lambda values: square.finish(values[count:]) - mean.finish(values[:count]) ** 2,
    )


def _linear_reading(observable: Any, wires: Wires, *, squared: bool) -> PauliReading | None:
    sentence = observable.pauli_rep
    if sentence is not None and not (squared and len(sentence) > 16):
        terms = list((sentence @ sentence if squared else sentence).items())
        words = [tuple(sorted((wires[w], _LETTERS[a]) for w, a in word.items())) for word, _ in terms] or [()]
        weights = [weight for _, weight in terms] or [0.0]
        if len(words) == 1 and isinstance(weights[0], int | float) and weights[0] == 1:
            return PauliReading(words, lambda values: jnp.squeeze(values, 0))
        return PauliReading(
            words, lambda values: _weighted(jnp.stack([jnp.real(w) for w in weights]), values)
        )
    if observable.has_matrix and 0 < len(observable.wires) <= 2:
        matrix, basis = jnp.asarray(observable.matrix()), pauli_basis(len(observable.wires))
        matrix = jnp.matmul(matrix, matrix, precision=HIGHEST) if squared else matrix
        shares = jnp.einsum("aij,ji->a", basis, matrix, precision=HIGHEST).real / len(matrix)
        words = _all_words([wires[wire] for wire in observable.wires], range(4))
        return PauliReading(words, lambda values: _weighted(shares, values))
    return None


def _weighted(weights: Array, values: Array) -> Array:
    return (weights.reshape(len(weights), -1) * values).sum(axis=0)


def _all_words(wires: Sequence[int], letters: Sequence[int]) -> list[Word]:
    strings = product(letters, repeat=len(wires))
    return [tuple(sorted((w, a) for w, a in zip(wires, string, strict=True) if a)) for string in strings]


def _probabilities(values: Array) -> Array:
    transform = np.asarray(hadamard(len(values)) / len(values), values.dtype)
    probabilities = jnp.matmul(values.T, transform, precision=HIGHEST)
    # Round-off can leave an impossible outcome just below zero, which a sampler would refuse.
    return probabilities - jax.lax.stop_gradient(jnp.minimum(probabilities, 0))


def from_state(measurement: MeasurementProcess, state: Array, wires: Wires, *, batched: bool) -> Array:
    """Measure amplitudes (2ⁿ, rows) or density matrices (2ⁿ, 2ⁿ, rows)."""
    measure = qubit.measure if state.ndim == 2 else qubit_mixed.measure
    n_axes = (state.ndim - 1) * (len(state).bit_length() - 1)
    state = jnp.moveaxis(state, -1, 0).reshape(-1, *[2] * n_axes)
    with qml.QueuingManager.stop_recording(), jax.default_matmul_precision("highest"):
        return measure(measurement.map_wires(wires), state if batched else state[0], is_state_batched=batched)
