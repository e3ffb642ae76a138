"""A circuit as NumPy matrices at a generic point, with how its gates depend on weights and inputs."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import pennylane as qml
from pennylane.operation import Channel, Operator, StatePrepBase

from hqnn_jax.circuits.circuit import AnyCircuit, loads_amplitudes, operations
from hqnn_jax.circuits.gates import expanded
from hqnn_jax.circuits.inert.adjoint import PAULIS, Gate, unitary_gate
from hqnn_jax.simulation.precision import float64_on_cpu

_STEP = 1e-5
_AXES = {f"R{letter}": matrix for letter, matrix in PAULIS.items()}


class Slopes(NamedTuple):
    """How gates depend on variables: gate `gates[k]` turns by `slopes[k]` per unit of `variables[k]`.

    The slope is NaN where the variable changes the gate in another way than by its angle.
    """

    gates: np.ndarray
    variables: np.ndarray
    slopes: np.ndarray


class Probe(NamedTuple):
    """A circuit as matrices at one generic point."""

    gates: list[Gate]
    by_weight: Slopes
    by_upload: Slopes | None
    unitary: bool


def probe(
    circuit: AnyCircuit, n_inputs: int, seed: int, *, follow_inputs: bool = False, skip: Any = False
) -> Probe:
    """The circuit at the generic point that `seed` picks.

    Following the inputs can take two builds of the circuit for each, so by default their slopes are unknown.
    `skip` marks weights whose slopes may be left out.
    """
    uploads, weights = generic_point(circuit, n_inputs, seed)

    def build(uploads: np.ndarray, weights: np.ndarray) -> list[Operator]:
        ops = expanded(operations(circuit, list(uploads), weights), _is_elementary)
        return [op for op in ops if not isinstance(op, qml.GlobalPhase | qml.Barrier | qml.Snapshot)]

    # A user's function may call jax.numpy, which would otherwise round the angles to float32.
    with float64_on_cpu(), jax.ensure_compile_time_eval(), qml.QueuingManager.stop_recording():
        ops = build(uploads, weights)
        if loads_amplitudes(circuit) or not follow_inputs:
            by_upload = None
        else:
            by_upload = _slopes(lambda uploads: build(uploads, weights), uploads, ops)
        return Probe(
            [_gate(op) for op in ops],
            _slopes(lambda weights: build(uploads, weights), weights, ops, skip),
            by_upload,
            unitary=not any(isinstance(op, Channel) for op in ops),
        )


def generic_point(circuit: AnyCircuit, n_inputs: int, seed: int) -> list[np.ndarray]:
    """Uploads and weights with no relation among them."""
    rng, shapes = np.random.default_rng([1, seed]), [(circuit.n_uploads, n_inputs), circuit.weight_shape]
    # Sines and cosines stay away from 0, so that a product of many stays far above rounding.
    return [rng.uniform(0.4, 1.1, shape) * rng.choice([-1, 1], shape) for shape in shapes]


def _is_rotation(op: Operator) -> bool:
    return op.num_params == 1 and op.has_generator and op.has_matrix


def _is_elementary(op: Operator) -> bool:
    fixed = op.has_matrix and (op.num_params == 0 or isinstance(op, qml.QubitUnitary))
    return isinstance(op, StatePrepBase) or (len(op.wires) <= 4 and (fixed or _is_rotation(op)))


def _gate(op: Operator) -> Gate:
    wires = tuple(op.wires)
    if isinstance(op, StatePrepBase):
        return Gate(np.asarray(op.state_vector()).ravel(), wires, flips=wires)
    if isinstance(op, Channel):
        return Gate(np.eye(2 ** len(wires)), wires, flips=wires)
    if op.name in _AXES:
        # By far the commonest gates, and PennyLane takes ten times as long to give their matrices.
        half, pauli = float(op.data[0]) / 2, _AXES[op.name]
        return unitary_gate(np.cos(half) * np.eye(2) - 1j * np.sin(half) * pauli, wires, -pauli / 2)
    generator = np.asarray(qml.matrix(op.generator(), wire_order=wires)) if _is_rotation(op) else None
    return unitary_gate(np.asarray(op.matrix()), wires, generator)


def _slopes(
    build: Callable[[np.ndarray], list[Operator]], values: np.ndarray, ops: list[Operator], skip: Any = False
) -> Slopes:
    """Where the angles are the values themselves, one more build finds them; otherwise two for each value."""
    moved = values * np.random.default_rng(2).uniform(1.1, 1.2, values.shape)
    index_of = {pair: index for index, pair in enumerate(zip(values.flat, moved.flat, strict=True))}
    changes = list(_changes(ops, build(moved)))
    if all((before, after) in index_of for _, before, after in changes):
        entries = [(gate, index_of[before, after], 1.0) for gate, before, after in changes]
    else:
        entries = []
        for index in np.flatnonzero(~np.broadcast_to(skip, values.shape)).tolist():
            step = _STEP * np.eye(1, values.size, index).reshape(values.shape)
            for gate, before, after in _changes(build(values - step), build(values + step)):
                entries.append((gate, index, (after - before) / (2 * _STEP)))
    gates, variables, slopes = np.reshape(entries, (-1, 3)).T
    return Slopes(gates.astype(int), variables.astype(int), slopes)


def _changes(before: Sequence[Operator], after: Sequence[Operator]) -> Iterator[tuple[int, float, float]]:
    """Each gate that differs between two builds, with its two angles, or NaN if it is not a rotation."""
    for index, (old, new) in enumerate(zip(before, after, strict=True)):
        if not all(map(np.array_equal, old.data, new.data)):
            yield (
                (index, float(old.data[0]), float(new.data[0]))
                if _is_rotation(old)
                else (index, np.nan, np.nan)
            )
