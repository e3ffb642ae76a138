"""Which weights and inputs can change a readout, from exact float64 derivatives in NumPy.

A readout is an analytic function of the angles, so a derivative that vanishes at generic points vanishes
everywhere. Following sets of Pauli strings is not enough, because their contributions can cancel.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
from pennylane.operation import Channel, Operator, StatePrepBase

from hqnn_jax.circuits.circuit import AnyCircuit, Circuit, batches_rows, loads_amplitudes, operations
from hqnn_jax.circuits.gates import expanded, simulated
from hqnn_jax.circuits.observables import Observable, Word, as_operator, words_of
from hqnn_jax.errors import InputError
from hqnn_jax.simulation.arrays import float64_on_cpu, in_float64
from hqnn_jax.simulation.device import JaxDevice

PAULIS = {"X": np.array([[0, 1], [1, 0]]), "Y": np.array([[0, -1j], [1j, 0]]), "Z": np.diag([1, -1])}


class Gate(NamedTuple):
    """A unitary, or a state to load if `matrix` is a vector. A rotation is exp(iθ·generator).

    It may change the bits of the wires in `flips`. If it `permutes`, basis states stay basis states.
    """

    matrix: np.ndarray
    wires: tuple[int, ...]
    flips: tuple[int, ...]
    permutes: bool = False
    generator: np.ndarray | None = None


def unitary_gate(matrix: np.ndarray, wires: tuple[int, ...], generator: np.ndarray | None) -> Gate:
    """A gate, with its structure read from the zeros of its matrix."""
    rows, columns = np.nonzero(matrix if generator is None else np.abs(matrix) + np.abs(generator))
    changed = np.bitwise_or.reduce(rows ^ columns)
    flips = tuple(wire for bit, wire in enumerate(reversed(wires)) if changed >> bit & 1)
    return Gate(matrix, wires, flips, len(rows) == len(matrix), generator)


def light_cone(gates: Sequence[Gate], words: Iterable[Word]) -> tuple[list[int], set[int]]:
    """The indices of the gates that can affect `words` at the end, and every wire that they touch.

    Where all that counts is Z, gates that commute with it are left out.
    """
    factors = [factor for word in words for factor in word]
    reached, beyond_z = {wire for wire, _ in factors}, {wire for wire, letter in factors if letter != "Z"}
    indices = []
    for index in reversed(range(len(gates))):
        gate = gates[index]
        sees_only_z = beyond_z.isdisjoint(gate.wires)
        if sees_only_z and reached.isdisjoint(gate.flips):
            continue
        reached.update(gate.wires)
        indices.append(index)
        if not (sees_only_z and gate.permutes):
            beyond_z.update(gate.wires)
    return indices[::-1], reached


def angle_derivatives(
    gates: Sequence[Gate], readout: Mapping[Word, float]
) -> tuple[np.ndarray, dict[Word, float]]:
    """The derivative of Σ readout[word]·⟨word⟩ by each gate's angle (0 without one), and each ⟨word⟩."""
    indices, wires = light_cone(gates, readout)
    axis = {wire: position for position, wire in enumerate(sorted(wires))}
    state = final_state([gates[index] for index in indices], axis)
    costate, means = np.zeros_like(state), {}
    for word, factor in readout.items():
        term = state
        for wire, letter in word:
            term = apply(PAULIS[letter], term, [axis[wire]])
        means[word] = float(np.vdot(state, term).real)
        costate += factor * term
    both = np.stack([state, costate], axis=-1)
    derivatives = np.zeros(len(gates))
    for index in reversed(indices):
        gate = gates[index]
        axes = [axis[wire] for wire in gate.wires]
        if gate.generator is not None:
            derivatives[index] = -2 * np.vdot(both[..., 1], apply(gate.generator, both[..., 0], axes)).imag
        if gate.matrix.ndim == 2:
            both = apply(gate.matrix.conj().T, both, axes)
    return derivatives, means


def final_state(gates: Sequence[Gate], axis: Mapping[int, int]) -> np.ndarray:
    """The state after `gates`, with each wire on the axis that `axis` gives it."""
    state = np.zeros((2,) * len(axis), complex)
    state.flat[0] = 1
    for gate in gates:
        state = apply(gate.matrix, state, [axis[wire] for wire in gate.wires])
    return state


def apply(matrix: np.ndarray, state: np.ndarray, axes: Sequence[int]) -> np.ndarray:
    """`matrix` on the given axes of `state`. A vector is loaded onto axes that are still in |0⟩."""
    order = [*axes, *(axis for axis in range(state.ndim) if axis not in axes)]
    rows = state.transpose(order).reshape(len(matrix), -1)
    rows = matrix @ rows if matrix.ndim == 2 else np.outer(matrix, rows[0])
    return rows.reshape(state.shape).transpose(np.argsort(order))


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
    circuit: AnyCircuit,
    n_inputs: int,
    seed: int,
    *,
    follow_inputs: bool = False,
    skip: tuple[Any, Any] = (False, False),
) -> Probe:
    """The circuit at the generic point that `seed` picks.

    Following the inputs can take two builds of the circuit for each, so by default their slopes are unknown.
    `skip` marks the weights and the uploads whose slopes may be left out.
    """
    uploads, weights = generic_point(circuit, n_inputs, seed)

    def build(uploads: np.ndarray, weights: np.ndarray) -> list[Operator]:
        ops = expanded(operations(circuit, list(uploads), weights), _is_elementary)
        return [op for op in ops if not isinstance(op, qml.GlobalPhase | qml.Barrier | qml.Snapshot)]

    def probed() -> Probe:
        ops = build(uploads, weights)
        if loads_amplitudes(circuit) or not follow_inputs:
            by_upload = None
        else:
            by_upload = _slopes(lambda uploads: build(uploads, weights), uploads, ops, skip[1])
        return Probe(
            [_gate(op) for op in ops],
            _slopes(lambda weights: build(uploads, weights), weights, ops, skip[0]),
            by_upload,
            unitary=not any(isinstance(op, Channel) for op in ops),
        )

    # A user's function may call jax.numpy, which would otherwise round the angles to float32.
    with jax.ensure_compile_time_eval(), qml.QueuingManager.stop_recording():
        return in_float64(probed)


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


MAX_WIRES = 18
_CHEAP_WIRES = 10  # Up to here NumPy's overhead outweighs its arithmetic, so readouts share a pass.
# A user's function may hold a ReLU or the like, which hides a weight at half of all points.
_FUNCTION_POINTS = 12
_ROUNDING = 1e-12
_DEVICE_BYTES = 2**28


class Reach(NamedTuple):
    """The derivative of a random mix of the readouts by each weight and each uploaded input.

    The first axis runs over generic points. An entry is exactly 0 where nothing gets through, and NaN
    where that is unknown: in a light cone that is too wide, or for inputs that were not followed. A weight
    or an input that one point shows to be live may have 0 at the later ones. `values` holds the readouts.
    """

    by_weight: np.ndarray
    by_upload: np.ndarray
    values: np.ndarray

    @property
    def live_weights(self) -> np.ndarray:
        return (self.by_weight != 0).any(axis=0)

    @property
    def live_uploads(self) -> np.ndarray:
        return (self.by_upload != 0).any(axis=0)

    @property
    def live_inputs(self) -> np.ndarray:
        return np.asarray(self.live_uploads.any(axis=0))

    @property
    def live_readouts(self) -> np.ndarray:
        """Those that are not always 0."""
        return (self.values != 0).any(axis=0)

    @property
    def exact(self) -> bool:
        return not np.isnan(self.by_weight).any()


@functools.lru_cache(maxsize=256)
def reach(circuit: AnyCircuit, n_inputs: int, *, follow_inputs: bool = False) -> Reach:
    """What reaches a readout, from float64 derivatives at fixed points."""
    by_upload: list[np.ndarray] = []
    by_weight, values = [], []
    live, words = np.zeros(circuit.weight_shape, bool), words_of(circuit.observables)
    for seed in range(2 if isinstance(circuit, Circuit) else _FUNCTION_POINTS):
        skip = (False, False) if isinstance(circuit, Circuit) else (live, np.any(by_upload, axis=0))
        point = probe(circuit, n_inputs, seed, follow_inputs=follow_inputs, skip=skip)
        by_angle, readouts = _angle_derivatives(point, circuit.observables, np.random.default_rng(seed))
        values.append(readouts)
        inside = np.isin(np.arange(len(point.gates)), light_cone(point.gates, words)[0])
        by_weight.append(_chained(point.by_weight, by_angle, inside, circuit.weight_shape))
        by_upload.append(_chained(point.by_upload, by_angle, inside, (circuit.n_uploads, n_inputs)))
        live |= by_weight[-1] != 0
        if seed and live.all() and np.any(by_upload, axis=0).all() and np.any(values, axis=0).all():
            break
    found = Reach(np.stack(by_weight), np.stack(by_upload), np.stack(values))
    return found if found.exact else _reach_on_device(circuit, n_inputs) or found


def _reach_on_device(circuit: AnyCircuit, n_inputs: int) -> Reach | None:
    """For a wide light cone, the same from an engine that holds no state, if one can run the circuit."""

    def node(uploads: jax.Array, weights: jax.Array) -> Any:
        device = JaxDevice(circuit.n_qubits, memory_limit=_DEVICE_BYTES)
        ops = operations(circuit, list(uploads[:, None]), weights)
        return simulated(device, ops, lambda: [qml.expval(as_operator(each)) for each in circuit.observables])

    @jax.jit
    def relative_derivatives(uploads: jax.Array, weights: jax.Array, mix: jax.Array) -> Any:
        z, pull_back = jax.vjp(lambda *point: jnp.concatenate(node(*point)), uploads, weights)
        # A wide readout is a product of many cosines, so its derivatives count relative to its size.
        return pull_back(jnp.where(jnp.abs(z) > 1e-14, mix / z, jnp.nan))

    if not batches_rows(circuit):
        return None
    mix = np.random.default_rng(0).uniform(1, 2, circuit.n_readouts)
    try:
        with float64_on_cpu():
            points = [relative_derivatives(*generic_point(circuit, n_inputs, seed), mix) for seed in range(2)]
    except InputError:
        return None
    by_upload, by_weight = (np.stack(part) for part in zip(*points, strict=True))
    sizes = np.concatenate([np.abs(part).max(axis=0).ravel() for part in (by_weight, by_upload)])
    if not np.all((sizes < 1e-11) | (sizes > 1e-7)):
        return None  # There is no clear gap between rounding and signal.
    by_weight, by_upload = (np.where(np.abs(part) < 1e-11, 0, part) for part in (by_weight, by_upload))
    return Reach(by_weight, by_upload, np.full((2, circuit.n_readouts), np.nan))


def _angle_derivatives(
    point: Probe, observables: Sequence[Observable], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A random mix of the readouts, differentiated by each angle, and the readouts. NaN where too wide."""
    mix: defaultdict[Word, float] = defaultdict(float)
    for observable in observables:
        factor = rng.uniform(1, 2) / max(abs(coefficient) for coefficient, word in observable if word)
        for coefficient, word in observable:
            mix[word] += factor * coefficient
    total = np.zeros(len(point.gates))
    means: dict[Word, float] = {(): 1.0}
    for group, width in _word_groups(point.gates, words_of(observables)):
        if width <= MAX_WIRES and point.unitary:
            derivatives, found = angle_derivatives(point.gates, {word: mix[word] for word in group})
            total, means = total + derivatives, means | found
        else:
            total[light_cone(point.gates, group)[0]] = np.nan
    terms = [np.array([factor * means.get(word, np.nan) for factor, word in each]) for each in observables]
    sizes = [max(abs(factor) for factor, _ in each) for each in observables]
    values = np.array([own.sum() for own in terms])
    return total, np.where(np.abs(values) <= _ROUNDING * np.array(sizes), 0, values)


def _word_groups(gates: Sequence[Gate], words: Sequence[Word]) -> list[tuple[list[Word], int]]:
    """Runs of words that are as cheap to simulate together as apart, with their light cone's width."""
    groups: list[tuple[list[Word], set[int]]] = []
    for word in words:
        cone = light_cone(gates, [word])[1]
        if groups and len(groups[-1][1] | cone) <= max(_CHEAP_WIRES, len(groups[-1][1]), len(cone)):
            groups[-1][0].append(word)
            groups[-1][1].update(cone)
        else:
            groups.append(([word], cone))
    return [(group, len(cone)) for group, cone in groups]


def _chained(
    dependence: Slopes | None, by_angle: np.ndarray, inside: np.ndarray, shape: tuple[int, ...]
) -> np.ndarray:
    """The chain rule, with what is only rounding set to 0."""
    if dependence is None:
        return np.full(shape, np.nan)
    terms = np.where(inside[dependence.gates], by_angle[dependence.gates] * dependence.slopes, 0)
    total, size = (np.bincount(dependence.variables, t, math.prod(shape)) for t in (terms, np.abs(terms)))
    # A weight that several gates share can cancel itself, to within the error of the slopes.
    return np.where(np.abs(total) <= _ROUNDING + 1e-7 * size, 0, total).reshape(shape)
