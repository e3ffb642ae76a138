"""A tape as a program: its measurements become readouts, and the readouts become results.

A measurement that is a function of a few Pauli expectations can use every engine. The others are
taken from the whole state, by PennyLane's own code wherever that keeps the gradient.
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
from pennylane.exceptions import DeviceError
from pennylane.measurements import ExpectationMP, MeasurementProcess, ProbabilityMP, VarianceMP
from pennylane.tape import QuantumScript
from scipy import sparse
from scipy.linalg import hadamard

from hqnn_jax.errors import InputError
from hqnn_jax.simulation.adapter.lowering import Lowering, as_array
from hqnn_jax.simulation.arrays import HIGHEST, full_precision, select
from hqnn_jax.simulation.engines.algebra import pauli_basis
from hqnn_jax.simulation.program import Program, Word, X, Y, Z, light_cone

Wires = Mapping[Hashable, int]
_LETTERS = {"X": X, "Y": Y, "Z": Z}
_LOCAL = (
    ExpectationMP,
    VarianceMP,
    ProbabilityMP,
    qml.measurements.DensityMatrixMP,
    qml.measurements.PurityMP,
    qml.measurements.VnEntropyMP,
    qml.measurements.MutualInfoMP,
)
_MOST_MATRIX_WIRES = 12


class PauliReading(NamedTuple):
    """`finish` turns the expectations (words, rows) into a result whose first axis is the batch."""

    words: list[Word]
    finish: Callable[[Array], Array]


def is_local(measurement: MeasurementProcess) -> bool:
    """Whether a measurement is known to look at its own wires only."""
    return type(measurement) in _LOCAL and bool(measurement.wires or measurement.obs)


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
        matrix, basis = as_array(observable.matrix()), as_array(pauli_basis(len(observable.wires)))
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
    with qml.QueuingManager.stop_recording(), jax.default_matmul_precision("highest"):
        measurement = measurement.map_wires(wires)
        if _needs_matrix(measurement):
            values = _by_matrix(measurement, state)
            return values if batched else values[0]
        if state.ndim == 3 and _is_whole_matrix(measurement, len(wires)):
            # PennyLane would cast it to complex128, which warns in float32.
            return jnp.moveaxis(state, -1, 0) if batched else state[..., 0]
        measure = qubit.measure if state.ndim == 2 else qubit_mixed.measure
        n_axes = (state.ndim - 1) * (len(state).bit_length() - 1)
        state = jnp.moveaxis(state, -1, 0).reshape(-1, *[2] * n_axes)
        return measure(measurement, state if batched else state[0], is_state_batched=batched)


def _is_whole_matrix(measurement: MeasurementProcess, n_wires: int) -> bool:
    is_state = type(measurement) in (qml.measurements.StateMP, qml.measurements.DensityMatrixMP)
    return is_state and measurement.wires.tolist() == list(range(n_wires))


def _needs_matrix(measurement: MeasurementProcess) -> bool:
    """PennyLane would multiply by a sparse matrix, or diagonalise, outside JAX and lose the gradient."""
    observable = measurement.obs
    if observable is None or (type(measurement) is ExpectationMP and observable.pauli_rep is not None):
        return False
    return any(sparse.issparse(value) or isinstance(value, jax.core.Tracer) for value in observable.data)


def _by_matrix(measurement: MeasurementProcess, state: Array) -> Array:
    """The expectation or variance for each row."""
    if type(measurement) not in (ExpectationMP, VarianceMP):
        raise DeviceError("A sparse or traced observable is supported in expval and var only.")
    n, own = len(state).bit_length() - 1, measurement.obs.wires.tolist()
    order, size, rows = [*own, *(w for w in range(n) if w not in own)], 2 ** len(own), state.shape[-1]
    if state.ndim == 2:
        ket = state.reshape(*[2] * n, rows).transpose(*order, n).reshape(size, -1, rows)
        bra = ket.conj()
    else:
        state = state.reshape(*[2] * 2 * n, rows).transpose(*order, *(n + w for w in order), 2 * n)
        ket = jnp.trace(state.reshape(size, 2**n // size, size, -1, rows), axis1=1, axis2=3)
        bra = jnp.eye(size)[..., None]
    times = _multiplier(measurement.obs)
    once = times(ket)
    mean = (bra * once).real.sum(axis=(0, 1))
    return mean if type(measurement) is ExpectationMP else (bra * times(once)).real.sum(axis=(0, 1)) - mean**2


def _multiplier(observable: Any) -> Callable[[Array], Array]:
    """The observable as a function on the first of three axes."""
    if not any(isinstance(value, jax.core.Tracer) for value in observable.data):
        entries = sparse.coo_matrix(observable.sparse_matrix())
        values = entries.data[:, None, None]
        return lambda ket: jax.ops.segment_sum(ket[entries.col] * values, entries.row, len(ket))
    if len(observable.wires) > _MOST_MATRIX_WIRES:
        raise DeviceError(
            f"A traced observable is supported on up to {_MOST_MATRIX_WIRES} wires, "
            "or as the expval of a Pauli sum."
        )
    matrix = observable.matrix()
    return lambda ket: jnp.tensordot(matrix, ket, 1, precision=HIGHEST)


class Translation(NamedTuple):
    program: Program
    arrays: list[Any]
    results: Callable[[Array], list[Array]]


def translate(tape: QuantumScript) -> Translation:
    """Lower a tape of native operations, keeping only what its measurements can see."""
    if tape.batch_size == 0:
        raise InputError("The batch is empty; pass at least one row.")
    whole = not all(map(is_local, tape.measurements))
    labels = wire_order(tape)
    wires = {label: i for i, label in enumerate(labels)}
    lowering = Lowering(wires)
    # PennyLane builds some matrices, such as that of SpecialUnitary, from products.
    with full_precision():
        gates = [gate for op in tape.operations for gate in lowering.gates(op)]
    if any(
        len(a) != tape.batch_size for a, own in zip(lowering.arrays, lowering.per_row, strict=True) if own
    ):
        raise InputError("A gate has a batch axis that it does not declare to PennyLane; use jax.vmap.")
    if not whole:
        gates, kept = light_cone(gates, [wires[wire] for m in tape.measurements for wire in m.wires])
        renumbered = {old: new for new, old in enumerate(kept)}
        gates = [gate._replace(wires=tuple(renumbered[w] for w in gate.wires)) for gate in gates]
        wires = {labels[old]: new for old, new in renumbered.items()}
    program = Program(max(len(wires), 1), tuple(gates), None, tuple(lowering.per_row))
    batched = tape.batch_size is not None
    noisy = program.noisy
    candidates = [pauli_reading(m, wires, noisy=noisy) for m in tape.measurements]
    readings = [reading for reading in candidates if reading]

    def of_state(state: Array) -> list[Array]:
        return [from_state(m, state, wires, batched=batched) for m in tape.measurements]

    if len(readings) < len(candidates):
        return Translation(program, lowering.arrays, of_state)
    words = {word: i for i, word in enumerate(dict.fromkeys(w for r in readings for w in r.words))}

    def of_words(values: Array) -> list[Array]:
        results = [r.finish(select(values, np.array([words[word] for word in r.words]))) for r in readings]
        return results if batched else [result[0] for result in results]

    return Translation(program._replace(words=tuple(words) or ((),)), lowering.arrays, of_words)


def wire_order(tape: QuantumScript) -> Sequence[Hashable]:
    """The order of `default.qubit`, which a measurement without wires reveals."""
    used = list(dict.fromkeys(wire for op in tape.operations for wire in op.wires))
    idle = [wire for wire in tape.wires if wire not in set(used)]
    numbered = all(isinstance(wire, int | np.integer) for wire in tape.wires)
    revealed = any(not (m.wires or m.obs) for m in tape.measurements)
    if numbered and (not revealed or set(used) == set(range(len(used)))):
        return sorted(used) + sorted(idle) if revealed else sorted(tape.wires)
    return used + idle
