"""Qiskit Aer's noisy simulation of a routed circuit, under the noise model that Aer makes of the device."""

import re

import numpy as np
from qiskit import QuantumCircuit
from qiskit_aer import AerSimulator

from hqnn_jax.circuits.circuit import operations
from hqnn_jax.circuits.standard_gates import in_standard_gates


def as_routed(route, circuit, x, weights, n_device_qubits):
    """From the text that a record holds."""
    gates = in_standard_gates(operations(circuit, [x] * circuit.n_uploads, weights))
    angles, routed = (
        [float(a) for gate in gates for a in gate.data],
        QuantumCircuit(n_device_qubits, circuit.n_qubits),
    )
    for name, wires, *formulas in map(str.split, route.gates):
        values = [eval(re.sub(r"a(\d+)", r"a[\1]", each), {"a": angles}) for each in formulas]
        getattr(routed, name)(*values, *(route.qubits[int(wire)] for wire in wires.split(",")))
    routed.measure(route.qubits[: circuit.n_qubits], range(circuit.n_qubits))
    return routed


def simulator_of(device):
    return AerSimulator.from_backend(device, method="density_matrix", seed_simulator=0)


def sampled_readouts(simulator, routed, circuit, shots):
    counts = simulator.run(routed, shots=shots).result().get_counts()
    signs = np.array([[1 - 2 * int(bit) for bit in bits[::-1]] for bits in counts])
    words = [[wire for wire, _ in word] for [(_, word)] in circuit.observables]
    return np.array([signs[:, word].prod(axis=1) @ list(counts.values()) / shots for word in words])
