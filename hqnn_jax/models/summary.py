"""A model's circuit as counts of gates and parameters, and as a text diagram."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import flax.linen as nn
import pennylane as qml
from pennylane.operation import Channel, Operator

from hqnn_jax.circuits.circuit import AnyCircuit, operations
from hqnn_jax.circuits.execution import noisy_operations
from hqnn_jax.circuits.gates import expanded, is_entangling, is_gate
from hqnn_jax.circuits.inert import generic_point, reach
from hqnn_jax.circuits.noise import end_channels
from hqnn_jax.circuits.observables import as_operator
from hqnn_jax.circuits.routing import count_wires
from hqnn_jax.errors import InputError
from hqnn_jax.models.counting import count_parameters
from hqnn_jax.models.hybrids import EncodedHybrid
from hqnn_jax.models.inspection import LayerUse, as_model, quantum_layers


@dataclass(frozen=True)
class CircuitSummary:
    """Gates and parameters. `n_parameters` and `n_live_params` count the whole model.

    Where `inert_is_exact` is false, `n_inert_params` is the light-cone bound: at least that many are inert.
    Of several quantum layers, counts are summed, and `n_qubits` and `depth` are the largest.
    """

    n_qubits: int
    depth: int
    n_gates: int
    gate_counts: dict[str, int]
    n_two_qubit_gates: int
    n_noise_channels: int
    n_parameters: int
    n_circuit_params: int
    n_inert_params: int
    n_live_params: int
    inert_is_exact: bool

    def __str__(self) -> str:
        counts = ", ".join(f"{count} {name}" for name, count in self.gate_counts.items())
        inert = f"{self.n_inert_params}"
        if not self.inert_is_exact:
            inert = f"at least {inert} (the light-cone bound; this circuit cannot be counted exactly)"
        lines = {
            "qubits": self.n_qubits,
            "depth": self.depth,
            "gates": f"{self.n_gates} ({counts})",
            "two-qubit gates": self.n_two_qubit_gates,
            **({"noise channels": self.n_noise_channels} if self.n_noise_channels else {}),
            "parameters": f"{self.n_parameters} ({self.n_circuit_params} in the circuit)",
            "inert": inert,
            "live": self.n_live_params if self.inert_is_exact else f"at most {self.n_live_params}",
        }
        return "\n".join(f"{name:16}{value}" for name, value in lines.items())


def circuit_summary(model: nn.Module | AnyCircuit, *, n_features: int | None = None) -> CircuitSummary:
    """Count the gates and parameters of a model, or of a bare circuit. It simulates in NumPy alone.

    >>> from hqnn_jax.models import published_shnn
    >>> print(circuit_summary(published_shnn(), n_features=8))
    qubits          8
    depth           15
    gates           40 (8 RY, 16 Rot, 16 CNOT)
    two-qubit gates 16
    parameters      122 (48 in the circuit)
    inert           20
    live            102
    """
    if n_features is None and isinstance(model, EncodedHybrid):
        raise InputError("Pass n_features, as the size of the encoder depends on it.")
    model, n_features = as_model(model, n_features)
    layers, count = quantum_layers(model, n_features), count_parameters(model, n_features=n_features)
    per_layer = [_gates(layer) for layer in layers]
    gates = [gate for part in per_layer for gate in part]
    return CircuitSummary(
        n_qubits=max(layer.circuit.n_qubits for layer in layers),
        depth=max(map(_depth, per_layer)),
        n_gates=len(gates),
        gate_counts=dict(Counter(gate.name for gate in gates)),
        n_two_qubit_gates=sum(is_entangling(gate) and len(gate.wires) == 2 for gate in gates),
        n_noise_channels=sum(map(_count_channels, layers)),
        n_parameters=count.total,
        n_circuit_params=sum(_count_weights(layer) for layer in layers if not layer.frozen),
        n_inert_params=count.total - count.live,
        n_live_params=count.live,
        inert_is_exact=all(layer.frozen or reach(layer.circuit, layer.n_inputs).exact for layer in layers),
    )


def _count_weights(layer: LayerUse) -> int:
    """The layer's weights, input scales included."""
    circuit = layer.circuit
    return math.prod(circuit.weight_shape) + circuit.input_scales * circuit.n_uploads * layer.n_inputs


def _gates(layer: LayerUse) -> list[Operator]:
    uploads, weights = generic_point(layer.circuit, layer.n_inputs, seed=0)
    gates = expanded(operations(layer.circuit, list(uploads), weights), is_gate)
    return [gate for gate in gates if not isinstance(gate, Channel | qml.Barrier | qml.GlobalPhase)]


def _count_channels(layer: LayerUse) -> int:
    circuit, noise = layer.circuit, layer.backend.noise
    uploads, weights = generic_point(circuit, layer.n_inputs, seed=0)
    ops = noisy_operations(circuit, noise, uploads[0], weights) + end_channels(noise, circuit.n_qubits)
    return sum(isinstance(op, Channel) for op in ops)


def _depth(gates: Iterable[Operator]) -> int:
    depths: Counter[int] = Counter()
    for gate in gates:
        depth = 1 + max((depths[wire] for wire in gate.wires), default=0)
        for wire in gate.wires:
            depths[wire] = depth
    return max(depths.values(), default=0)


class Drawing(str):
    """Text that also shows as itself at a prompt or in a notebook."""

    __repr__ = str.__str__


def draw(model: nn.Module | AnyCircuit, *, width: int = 100, n_features: int | None = None) -> Drawing:
    """Each of the model's circuits, with its noise, wrapped at `width` characters.

    >>> from hqnn_jax.circuits import Circuit
    >>> draw(Circuit(2, 1))
    0: ──RX─╭●─╭X──Rot─┤  <Z>
    1: ──RX─╰X─╰●──Rot─┤  <Z>
    """
    return Drawing(
        "\n\n".join(_diagram(layer, width) for layer in quantum_layers(*as_model(model, n_features)))
    )


def _diagram(layer: LayerUse, width: int) -> str:
    circuit, noise = layer.circuit, layer.backend.noise
    uploads, weights = generic_point(circuit, layer.n_inputs, seed=0)
    gates = expanded(noisy_operations(circuit, noise, uploads[0], weights), is_gate)
    measurements = [qml.expval(as_operator(observable)) for observable in circuit.observables]
    tape = qml.tape.QuantumScript([*gates, *end_channels(noise, circuit.n_qubits)], measurements)
    wires = list(range(count_wires(circuit, noise)))
    return qml.drawer.tape_text(tape, wires, show_all_wires=True, max_length=width, show_matrices=False)
