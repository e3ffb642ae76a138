"""The hybrid in each simulator that can differentiate all of it, as `logits(parameters, x)`."""

from importlib import import_module

import numpy as np


def hqnn_jax(case):
    from hqnn_jax.circuits import Circuit
    from hqnn_jax.models import SerialHybrid, published_shnn

    names = ("encoding", "rotation", "entangler", "readout")
    circuit = Circuit(case.n_qubits, case.n_layers, **{name: getattr(case, name) for name in names})
    model = published_shnn() if case.published else SerialHybrid(circuit)
    return lambda parameters, x: model.apply({"params": parameters}, x)


def default_qubit(case, *, broadcast, interface="jax"):
    import jax
    import pennylane as qml

    @qml.qnode(qml.device("default.qubit", wires=case.n_qubits), interface=interface, diff_method="backprop")
    def node(inputs, weights):
        for gate in case.gates:
            operation = getattr(qml, {"RZZ": "IsingZZ"}.get(gate.name, gate.name))
            operation(*_angles(gate, inputs, weights), wires=gate.wires)
        return [qml.expval(qml.prod(*map(qml.Z, word))) for word in case.words]

    def layer(inputs, weights):
        return qml.math.cast_like(qml.math.stack(node(inputs, weights), axis=-1), inputs)

    return _hybrid(case, layer if broadcast else jax.vmap(layer, (0, None)), interface)


def tensorcircuit(case, *, light_cone):
    import jax
    import tensorcircuit as tc

    tc.set_backend("jax")

    def one_row(inputs, weights):
        circuit = tc.Circuit(case.n_qubits)
        for gate in case.gates:
            if gate.source is None:
                getattr(circuit, gate.name.lower())(*gate.wires)
                continue
            names = ["rz", "ry", "rz"] if gate.name == "Rot" else [gate.name.lower()]
            for name, angle in zip(names, _angles(gate, inputs, weights), strict=True):
                getattr(circuit, name)(*gate.wires, theta=angle)
        readouts = [circuit.expectation_ps(z=list(word), enable_lightcone=light_cone) for word in case.words]
        return jax.numpy.stack(readouts).real

    return _hybrid(case, jax.vmap(one_row, (0, None)))


def jaqsi(case, *, adjoint):
    """Its expectation values have an adjoint gradient, and its probabilities JAX's own."""
    import jaqsi

    def circuit(inputs, weights):
        for gate in case.gates:
            operation = getattr(jaqsi.gateset, {"CNOT": "CX"}.get(gate.name, gate.name))
            operation(*_angles(gate, inputs, weights), wires=list(gate.wires))

    script, n = jaqsi.Script(circuit, n_qubits=case.n_qubits), case.n_qubits
    bits = np.arange(2**n)[:, None] >> (n - 1 - np.arange(n)) & 1
    signs = np.float32([(1 - 2 * bits[:, word]).prod(axis=1) for word in case.words]).T
    observables = [jaqsi.PauliZ(wires=wire) for [wire] in case.words] if adjoint else []

    def layer(*arguments):
        if adjoint:
            return script.execute("expval", observables, args=arguments, in_axes=(0, None))
        return script.execute("probs", args=arguments, in_axes=(0, None)) @ signs

    return _hybrid(case, layer)


def _angles(gate, inputs, weights):
    if gate.name == "Rot":
        return list(weights[gate.source])
    if isinstance(gate.source, tuple):
        return [weights[gate.source]]
    return [] if gate.source is None else [inputs[..., gate.source]]


def _hybrid(case, layer, interface="jax"):
    library = import_module({"jax": "jax.numpy"}.get(interface, interface))

    def logits(parameters, x):
        encoder, head = parameters["encoder"], parameters["head"]
        inputs = case.inputs(x @ encoder["kernel"] + encoder["bias"], library)
        return (layer(inputs, parameters["quantum"]["weights"]) @ head["kernel"] + head["bias"])[:, 0]

    return logits
