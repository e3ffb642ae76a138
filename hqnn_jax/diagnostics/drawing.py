"""A circuit as a text diagram."""

import flax.linen as nn
import pennylane as qml

from hqnn_jax.circuits.circuit import AnyCircuit
from hqnn_jax.circuits.execution import noisy_operations
from hqnn_jax.circuits.gates import expanded, is_gate
from hqnn_jax.circuits.inert.probe import generic_point
from hqnn_jax.circuits.noise import end_channels
from hqnn_jax.circuits.readout.observables import as_operator
from hqnn_jax.models.inspection import LayerUse, as_model, quantum_layers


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
    wires = list(range(circuit.n_qubits))
    return qml.drawer.tape_text(tape, wires, show_all_wires=True, max_length=width, show_matrices=False)
