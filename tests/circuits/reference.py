"""The circuits written again from their definitions, gate by gate, for PennyLane's own simulators.

Gradients come from Autograd in float64, so nothing here passes through JAX or hqnn_jax.
"""

import itertools
import warnings

import jax
import numpy as np
import pennylane as qml
from pennylane import numpy as anp

from hqnn_jax.models import QuantumLayer

CHANNELS = {
    "depolarizing": qml.DepolarizingChannel,
    "amplitude_damping": qml.AmplitudeDamping,
    "bit_flip": qml.BitFlip,
    "phase_damping": qml.PhaseDamping,
}
ENCODINGS = ["angle", "reuploading", "iqp", "amplitude"]
ENTANGLERS = ["ring", "strongly_entangling", "brickwork", "hardware_efficient", "none"]


def quick(function):
    """`jax.jit` without optimisation, since a test runs its function once or twice."""
    options = {"xla_backend_optimization_level": 0, "xla_cpu_use_fusion_emitters": False}
    return jax.jit(function, compiler_options=options)


def pauli_channel(chances):
    """The Kraus operators of a Pauli channel on two wires, with these 16 chances from II to ZZ."""
    paulis = [gate.compute_matrix() for gate in (qml.I, qml.X, qml.Y, qml.Z)]
    pairs = itertools.product(paulis, repeat=2)
    return [np.sqrt(chance) * np.kron(*pair) for chance, pair in zip(chances, pairs, strict=True)]


def random_params(model, n_features, seed=0):
    rng = np.random.default_rng(seed)
    shapes = jax.eval_shape(model.init, jax.random.key(0), np.zeros((1, n_features)))
    return jax.tree.map(lambda leaf: rng.normal(size=leaf.shape).astype(leaf.dtype), shapes)


def encoding_gates(circuit, x):
    n = circuit.n_qubits
    if circuit.encoding == "amplitude":
        padded = anp.concatenate([x, np.zeros(2**n - len(x))])
        yield qml.StatePrep(padded / anp.sqrt(anp.sum(padded**2)), wires=range(n))
    elif circuit.encoding == "iqp":
        for i in range(n):
            yield from [qml.Hadamard(i), qml.RZ(x[i], i)]
        for i, j in itertools.combinations(range(n), 2):
            yield from [qml.CNOT([i, j]), qml.RZ(x[i] * x[j], j), qml.CNOT([i, j])]
    else:
        yield from ({"X": qml.RX, "Y": qml.RY}[circuit.rotation](x[i], i) for i in range(n))


def layer_gates(entangler, n, layer, w):
    if entangler == "hardware_efficient":
        return [qml.CZ([i, i + 1]) for i in range(n - 1)] + [qml.RY(w[i], i) for i in range(n)]
    rots = [qml.Rot(w[i, 0], w[i, 1], w[i, 2], i) for i in range(n)]
    if entangler == "strongly_entangling":
        return rots + [qml.CNOT([i, (i + layer % (n - 1) + 1) % n]) for i in range(n)]
    pairs = {
        "ring": [(i, (i + 1) % n) for i in range(n)],
        "brickwork": [(i, i + 1) for parity in (0, 1) for i in range(n - 1) if i % 2 == parity],
        "none": [],
    }[entangler]
    return [qml.CNOT(pair) for pair in pairs] + rots


def plain_gates(circuit, noise, x, w, scales=None):
    gates = []
    for layer in range(circuit.n_layers):
        if layer == 0 or circuit.encoding == "reuploading":
            gates += encoding_gates(circuit, x if scales is None else x * scales[layer])
        gates += layer_gates(circuit.entangler, circuit.n_qubits, layer, w[layer])
    if noise is None:
        return gates
    channel = CHANNELS[noise.channel]
    if noise.position == "end":
        return gates + [channel(noise.p, wire) for wire in range(circuit.n_qubits)]
    return [op for gate in gates for op in [gate, *(channel(noise.p, wire) for wire in gate.wires)]]


def qnode(circuit, noise=None, *, probabilities=False):
    @qml.qnode(qml.device("default.mixed" if noise else "default.qubit", wires=circuit.n_qubits))
    def node(*point):
        with qml.QueuingManager.stop_recording():
            gates = plain_gates(circuit, noise, *point)
        for gate in gates:
            qml.apply(gate)
        wires = range(circuit.n_qubits if circuit.readout == "all" else 1)
        return qml.probs(wires) if probabilities else [qml.expval(qml.Z(wire)) for wire in wires]

    return node


def draw_point(circuit, seed=0, rows=2):
    """Rows, the layer's parameters, and a mix of the readouts to differentiate."""
    rng = np.random.default_rng(seed)
    width = circuit.n_inputs - (circuit.encoding == "amplitude")
    params = {"weights": rng.uniform(-3, 3, circuit.weight_shape)}
    if circuit.input_scales:
        params["input_scales"] = rng.uniform(0.5, 1.5, (circuit.n_layers, width))
    return rng.uniform(-2, 2, (rows, width)), params, rng.normal(size=(rows, circuit.n_readouts))


def expected(circuit, noise, x, params, mix):
    """The readouts, and the gradients of their mix by inputs, weights and any scales, as one vector."""
    node, values = qnode(circuit, noise), []

    def mixed(x, *arrays):
        z = anp.stack([anp.stack(node(row, *arrays)) for row in x])
        values.append(qml.math.to_numpy(z))
        return anp.sum(z * mix)

    with warnings.catch_warnings(action="ignore", category=np.exceptions.ComplexWarning):
        gradients = qml.grad(mixed)(*(anp.array(a, requires_grad=True) for a in (x, *params.values())))
    return np.concatenate([np.ravel(part) for part in (values[0], *gradients)])


def computed(circuit, backend, x, params, mix, **options):
    """The same vector from hqnn_jax."""
    layer = QuantumLayer(circuit, backend=backend)

    def run(x, arrays, mix):
        def apply(x, *arrays):
            return layer.apply({"params": dict(zip(params, arrays, strict=True))}, x, **options)

        z, pull_back = jax.vjp(apply, x, *arrays)
        return z, *pull_back(mix)

    return np.concatenate([np.ravel(part) for part in quick(run)(x, list(params.values()), mix)])
