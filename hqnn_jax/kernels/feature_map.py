"""From rows to what a kernel compares: the Bloch vector of each qubit, or whole states.

States come in the three forms whose overlaps are cheapest, and hold JAX or NumPy arrays.
"""

import functools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
from pennylane.operation import Channel, Operator, StatePrepBase

from hqnn_jax.circuits import Circuit, Encoding, Noise
from hqnn_jax.circuits.circuit import AnyCircuit, check_width, loads_amplitudes
from hqnn_jax.circuits.execution import check_unchanged, noisy_operations, takes_whole_batch
from hqnn_jax.circuits.gates import expanded, is_entangling, is_gate, simulated
from hqnn_jax.circuits.layers import resolve_encoding
from hqnn_jax.circuits.noise import end_channels
from hqnn_jax.errors import InputError, check_count
from hqnn_jax.simulation.adapter.operations import PENNYLANE_LOCK
from hqnn_jax.simulation.bounded_jit import BoundedJit
from hqnn_jax.simulation.device import GateLayer, JaxDevice
from hqnn_jax.simulation.planner import MEMORY_LIMIT


class ProductStates(NamedTuple):
    """Wires that no gate joins, with or without noise: Bloch vectors of shape (rows, wires, 3)."""

    values: Any

    def overlaps(self, other: Self) -> Any:
        pairs = zip(self.values.swapaxes(0, 1), other.values.swapaxes(0, 1), strict=True)
        return functools.reduce(operator.mul, ((1 + own @ others.T) / 2 for own, others in pairs))


class PureStates(NamedTuple):
    """The real and then the imaginary parts of the amplitudes: (rows, 2 · 2ⁿ).

    Real matrix products run faster than complex ones.
    """

    values: Any

    def overlaps(self, other: Self) -> Any:
        a, b, half = self.values, other.values, self.values.shape[1] // 2
        cross = a[:, :half] @ b[:, half:].T
        mirrored = cross.T if other is self else a[:, half:] @ b[:, :half].T
        return (a @ b.T) ** 2 + (cross - mirrored) ** 2


class MixedStates(NamedTuple):
    """Re ρ + Im ρ, flattened: (rows, 4ⁿ). One part is symmetric and one antisymmetric, so both survive."""

    values: Any

    def overlaps(self, other: Self) -> Any:
        return self.values @ other.values.T


States = ProductStates | PureStates | MixedStates


def check_memory(what: str, n_bytes: int, remedy: str) -> None:
    if n_bytes > MEMORY_LIMIT:
        raise InputError(
            f"{what} would need about {n_bytes >> 30:,} GiB, and the limit is {MEMORY_LIMIT >> 30} GiB; "
            f"{remedy}."
        )


def check_room_for_states(n_rows: int, bytes_per_row: int) -> None:
    remedy = "use fewer qubits or rows, or the projected kernel, which keeps no states"
    check_memory(f"The states of {n_rows:,} rows", n_rows * bytes_per_row, remedy)


_MOST_REPEATS = 100


@dataclass(frozen=True)
class FeatureMap:
    """The gates that a row goes through. The circuit's readout plays no part."""

    circuit: AnyCircuit
    repeats: int = 1
    noise: Noise | None = None

    def __post_init__(self) -> None:
        check_count("repeats", self.repeats, most=_MOST_REPEATS)
        if not isinstance(self.noise, Noise | None):
            raise InputError(f"noise must be a Noise, such as Noise(0.01), not {self.noise!r}.")
        if self.noise is not None and self.noise.model is not None and self.noise.model.meas_map:
            raise InputError("A kernel cannot follow the readout rules of a noise model; leave them out.")
        if self.noise is not None and self.noise.processor is not None:
            raise InputError("A kernel cannot run on a named device; use Noise(p), or a hybrid.")
        if self.repeats > 1 and (not isinstance(self.circuit, Circuit) or self.circuit.n_layers):
            raise InputError("repeats is for an encoding alone; a Circuit repeats by encoding='reuploading'.")
        if self.repeats > 1 and loads_amplitudes(self.circuit):
            raise InputError("The amplitude encoding prepares a state, so it cannot be repeated.")
        if self.circuit.input_scales:
            raise InputError("A kernel has no input_scales; give a bandwidth for each column instead.")

    def check_inputs(self, n_columns: int, weights: Any, bandwidth: Any) -> None:
        """Raise unless the rows, the weights and the bandwidth suit these gates."""
        circuit = self.circuit
        check_unchanged(circuit, self.noise)
        check_width(circuit, n_columns)
        wanted = circuit.weight_shape if math.prod(circuit.weight_shape) else None
        if (None if weights is None else np.shape(weights)) != wanted:
            raise InputError(
                f"This circuit needs weights of shape {wanted}."
                if wanted
                else "weights belong to the layers of a Circuit; pass one as the encoding."
            )
        if np.shape(bandwidth) not in ((), (n_columns,)):
            raise InputError(f"bandwidth is one number, or one for each of the {n_columns} columns.")
        if isinstance(bandwidth, jax.core.Tracer):
            return
        values = np.asarray(bandwidth)
        if values.dtype.kind not in "iuf" or not np.isfinite(values).all() or not values.any():
            raise InputError(f"bandwidth must be a finite number other than 0, not {bandwidth!r}.")
        if loads_amplitudes(circuit) and not values.ndim and values != 1:
            raise InputError("The amplitude encoding normalises each row, so one bandwidth has no effect.")


def circuit_for(encoding: Any, n_columns: int) -> AnyCircuit:
    """A circuit as it is, or else the encoding alone, on the fewest qubits that take the columns."""
    if isinstance(encoding, AnyCircuit):
        return encoding
    encoding = resolve_encoding(encoding)
    if encoding == "reuploading":
        raise InputError(
            "Re-uploading needs layers between its uploads; pass Circuit(encoding='reuploading') and weights."
        )
    if encoding == "amplitude":
        return Circuit(max((n_columns - 1).bit_length(), 1), 0, encoding=encoding)
    per_qubit = encoding.inputs_per_qubit if isinstance(encoding, Encoding) else 1
    if n_columns % per_qubit:
        raise InputError(
            f"This encoding takes {per_qubit} columns for each qubit, and there are {n_columns}."
        )
    return Circuit(n_columns // per_qubit, 0, encoding=encoding)


@functools.partial(BoundedJit, static_argnums=0)
def states(feature_map: FeatureMap, x: jax.Array, weights: Any) -> States:
    """The state of each row."""
    noise, n = feature_map.noise, feature_map.circuit.n_qubits
    if noise is not None and np.any(noise.readout_error):
        raise InputError("The overlap of two states has no readout error; leave it out of the Noise.")
    with PENNYLANE_LOCK:
        ops = _operations(feature_map, x[0], weights)
        if _is_product(ops):
            return ProductStates(pauli_means(feature_map, x, weights))
        if any(isinstance(op, Channel) for op in ops):
            check_room_for_states(len(x), 4**n * x.itemsize)
            matrices = _measured(feature_map, x, weights, qml.state)
            return MixedStates((matrices.real + matrices.imag).reshape(len(x), -1))
        check_room_for_states(len(x), 2 * 2**n * x.itemsize)
        amplitudes = _measured(feature_map, x, weights, qml.state)
        return PureStates(jnp.concatenate([amplitudes.real, amplitudes.imag], axis=1))


@functools.partial(BoundedJit, static_argnums=0)
def pauli_means(feature_map: FeatureMap, x: jax.Array, weights: Any) -> jax.Array:
    """⟨X⟩, ⟨Y⟩ and ⟨Z⟩ of each wire, as they are read: (rows, wires, 3)."""
    wires = range(feature_map.circuit.n_qubits)
    if _is_plain_iqp(feature_map):
        # Its gates commute, so each other wire only shortens the vector. No engine takes it past 30 wires.
        couplings = x[:, :, None] * x[:, None, :] * (1 - jnp.eye(len(wires), dtype=x.dtype))
        length = jnp.cos(couplings).prod(axis=2)
        return jnp.stack([length * jnp.cos(x), length * jnp.sin(x), jnp.zeros_like(x)], axis=-1)

    def paulis() -> list[Any]:
        return [qml.expval(pauli(wire)) for wire in wires for pauli in (qml.X, qml.Y, qml.Z)]

    with PENNYLANE_LOCK:
        means = jnp.stack(_measured(feature_map, x, weights, paulis), axis=-1).reshape(len(x), -1, 3)
    p01, p10 = (feature_map.noise or Noise()).readout_error
    return (1 - p01 - p10) * means + p10 - p01


def without_entanglement(feature_map: FeatureMap) -> FeatureMap:
    """The same gates, less those that join wires."""
    return replace(feature_map, circuit=replace(feature_map.circuit, separable=True))


def _is_plain_iqp(feature_map: FeatureMap) -> bool:
    circuit = feature_map.circuit
    if not isinstance(circuit, Circuit) or feature_map.noise or feature_map.repeats > 1:
        return False
    return circuit.encoding == "iqp" and not (circuit.n_layers or circuit.separable)


def _operations(feature_map: FeatureMap, x: jax.Array, weights: Any) -> list[Operator]:
    circuit, noise = feature_map.circuit, feature_map.noise
    with qml.QueuingManager.stop_recording():
        # Repeats share their operations, so that each angle is traced and computed once.
        ops = noisy_operations(circuit, noise, x, _weights(circuit, weights)) * feature_map.repeats
        return ops + end_channels(noise, circuit.n_qubits)


def _weights(circuit: AnyCircuit, weights: Any) -> Any:
    return np.zeros(circuit.weight_shape) if weights is None else jnp.asarray(weights, float)


def _is_product(ops: list[Operator]) -> bool:
    gates = expanded(ops, lambda op: isinstance(op, GateLayer) or is_gate(op))
    return not any(
        isinstance(gate, StatePrepBase) or is_entangling(gate)
        for gate in gates
        if not isinstance(gate, GateLayer)
    )


def _measured(feature_map: FeatureMap, x: jax.Array, weights: Any, measurements: Callable[[], Any]) -> Any:
    circuit = feature_map.circuit

    def node(x: jax.Array) -> Any:
        return simulated(JaxDevice(circuit.n_qubits), _operations(feature_map, x, weights), measurements)

    whole = takes_whole_batch(circuit, feature_map.noise, x, _weights(circuit, weights), None)
    return node(x) if whole else jax.vmap(node)(x)
