"""Which weights and inputs can change a readout.

A readout is an analytic function of the angles, so a derivative that vanishes at generic points vanishes
everywhere. Following sets of Pauli strings is not enough, because their contributions can cancel.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np
import pennylane as qml
from pennylane.operation import Channel, Operator, StatePrepBase

from hqnn_jax.circuits.adjoint import Gate, angle_derivatives, light_cone
from hqnn_jax.circuits.circuit import Circuit, operations
from hqnn_jax.circuits.gates import expanded

MAX_WIRES = 18
_CHEAP_WIRES = 10  # Up to here NumPy's overhead outweighs its arithmetic, so readouts share a pass.
_ROUNDING = 1e-12
_STEP = 1e-5


class Reach(NamedTuple):
    """True where a weight or an uploaded input can change a readout. If not `exact`, where it might."""

    weights: np.ndarray
    uploads: np.ndarray
    exact: bool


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
    by_upload: Slopes
    unitary: bool


def count_inert(circuit: Circuit, n_inputs: int) -> int:
    """The weights, input scales included, that cannot change any readout of the noise-free circuit."""
    found = reach(circuit, n_inputs)
    return int((~found.weights).sum() + circuit.input_scales * (~found.uploads).sum())


@functools.lru_cache(maxsize=256)
def reach(circuit: Circuit, n_inputs: int) -> Reach:
    """What reaches a readout, from float64 derivatives at two fixed points."""
    weights = np.zeros(circuit.weight_shape, bool)
    uploads = np.zeros((circuit.n_uploads, n_inputs), bool)
    exact = True
    for seed in range(2):
        point = probe(circuit, n_inputs, seed)
        derivatives = _derivatives(point, circuit.n_readouts, np.random.default_rng(seed))
        exact &= not np.isnan(derivatives).any()
        inside = np.isin(np.arange(len(point.gates)), light_cone(point.gates, range(circuit.n_readouts))[0])
        weights |= _is_live(point.by_weight, derivatives, inside, weights.size).reshape(weights.shape)
        uploads |= _is_live(point.by_upload, derivatives, inside, uploads.size).reshape(uploads.shape)
    return Reach(weights, uploads, exact)


def probe(circuit: Circuit, n_inputs: int, seed: int) -> Probe:
    """The circuit at the generic point that `seed` picks."""
    rng = np.random.default_rng([1, seed])
    weights, uploads = _generic(rng, circuit.weight_shape), _generic(rng, (circuit.n_uploads, n_inputs))

    def build(uploads: np.ndarray, weights: np.ndarray) -> list[Operator]:
        ops = expanded(operations(circuit, list(uploads), weights), _is_elementary)
        return [op for op in ops if not isinstance(op, qml.GlobalPhase | qml.Barrier | qml.Snapshot)]

    # A user's function may call jax.numpy, which would otherwise round the angles to float32.
    with jax.enable_x64(True), jax.ensure_compile_time_eval(), qml.QueuingManager.stop_recording():
        ops = build(uploads, weights)
        return Probe(
            [_gate(op) for op in ops],
            _slopes(lambda weights: build(uploads, weights), weights, ops),
            _slopes(lambda uploads: build(uploads, weights), uploads, ops),
            unitary=not any(isinstance(op, Channel) for op in ops),
        )


def _generic(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    # Sines and cosines stay away from 0, so that a product of many stays far above rounding.
    return rng.uniform(0.4, 1.1, shape) * rng.choice([-1, 1], shape)


def _is_rotation(op: Operator) -> bool:
    return op.num_params == 1 and op.has_generator and op.has_matrix


def _is_elementary(op: Operator) -> bool:
    fixed = op.has_matrix and (op.num_params == 0 or isinstance(op, qml.QubitUnitary))
    return isinstance(op, StatePrepBase) or (len(op.wires) <= 4 and (fixed or _is_rotation(op)))


def _gate(op: Operator) -> Gate:
    wires = tuple(op.wires)
    if isinstance(op, StatePrepBase):
        return Gate(np.asarray(op.state_vector()).ravel(), wires)
    if isinstance(op, Channel):
        return Gate(np.eye(2 ** len(wires)), wires)
    generator = np.asarray(qml.matrix(op.generator(), wire_order=wires)) if _is_rotation(op) else None
    return Gate(np.asarray(op.matrix()), wires, generator)


def _slopes(build: Callable[[np.ndarray], list[Operator]], values: np.ndarray, ops: list[Operator]) -> Slopes:
    """Where the angles are the values themselves, one more build finds them; otherwise two for each value."""
    moved = values * np.random.default_rng(2).uniform(1.1, 1.2, values.shape)
    index_of = {pair: index for index, pair in enumerate(zip(values.flat, moved.flat, strict=True))}
    changes = list(_changes(ops, build(moved)))
    if all((before, after) in index_of for _, before, after in changes):
        entries = [(gate, index_of[before, after], 1.0) for gate, before, after in changes]
    else:
        entries = []
        for index in range(values.size):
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


def _derivatives(point: Probe, n_readouts: int, rng: np.random.Generator) -> np.ndarray:
    """A random mix of the readouts, differentiated by each angle. NaN in light cones that are too wide."""
    total = np.zeros(len(point.gates))
    for group, width in _readout_groups(point.gates, n_readouts):
        if width <= MAX_WIRES and point.unitary:
            total += angle_derivatives(point.gates, {wire: rng.uniform(1, 2) for wire in group})
        else:
            total[light_cone(point.gates, group)[0]] = np.nan
    return total


def _readout_groups(gates: Sequence[Gate], n_readouts: int) -> list[tuple[list[int], int]]:
    """Runs of readouts that are as cheap to simulate together as apart, with their light cone's width."""
    groups: list[tuple[list[int], set[int]]] = []
    for wire in range(n_readouts):
        cone = light_cone(gates, [wire])[1]
        if groups and len(groups[-1][1] | cone) <= max(_CHEAP_WIRES, len(groups[-1][1]), len(cone)):
            groups[-1][0].append(wire)
            groups[-1][1].update(cone)
        else:
            groups.append(([wire], cone))
    return [(group, len(cone)) for group, cone in groups]


def _is_live(dependence: Slopes, derivatives: np.ndarray, inside: np.ndarray, size: int) -> np.ndarray:
    terms = np.where(inside[dependence.gates], derivatives[dependence.gates] * dependence.slopes, 0)
    total = np.bincount(dependence.variables, terms, size)
    # A weight that several gates share can cancel itself, to within the error of the slopes.
    error = _ROUNDING + 1e-7 * np.bincount(dependence.variables, np.abs(terms), size)
    return np.isnan(total) | (np.abs(total) > error)
