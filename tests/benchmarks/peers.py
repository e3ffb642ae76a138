"""A hybrid's quantum layer written for other simulators, each the way its users would write it."""

import jax
import jax.numpy as jnp
import pennylane as qml


def _layers(circuit, weights, rotate, link):
    n = circuit.n_qubits
    for depth, angles in enumerate(weights):
        if circuit.entangler == "strongly_entangling":
            rotate(angles)
            link([(wire, (wire + 1 + depth % (n - 1)) % n) for wire in range(n)])
        else:
            link([(wire, (wire + 1) % n) for wire in range(n)])
            rotate(angles)


def qnode(circuit, device="default.qubit", **options):
    def gates(inputs, weights):
        qml.AngleEmbedding(inputs, range(circuit.n_qubits), rotation=circuit.rotation)
        _layers(
            circuit,
            weights,
            lambda angles: [qml.Rot(*three, wires=wire) for wire, three in enumerate(angles)],
            lambda pairs: [qml.CNOT(pair) for pair in pairs],
        )
        return [qml.expval(qml.Z(wire)) for wire in range(circuit.n_readouts)]

    return qml.QNode(gates, qml.device(device, wires=circuit.n_qubits), **options)


def default_qubit(circuit):
    """(inputs of a batch, weights) → readouts, by vmap."""
    one_row = qnode(circuit, diff_method="backprop")
    return jax.vmap(lambda inputs, weights: jnp.stack(one_row(inputs, weights)), (0, None))


def tensorcircuit(circuit):
    import tensorcircuit as tc

    tc.set_backend("jax")

    def one_row(inputs, weights):
        register = tc.Circuit(circuit.n_qubits)

        def rotate(angles):
            for wire, (first, second, third) in enumerate(angles):
                register.rz(wire, theta=first)
                register.ry(wire, theta=second)
                register.rz(wire, theta=third)

        for wire, angle in enumerate(inputs):
            (register.rx if circuit.rotation == "X" else register.ry)(wire, theta=angle)
        _layers(circuit, weights, rotate, lambda pairs: [register.cnot(*pair) for pair in pairs])
        return jnp.stack([register.expectation_ps(z=[wire]).real for wire in range(circuit.n_readouts)])

    return jax.vmap(one_row, (0, None))


def torch_steps(circuit, x, y):
    """A function that takes one Adam step on each batch of x and y, with PennyLane's `TorchLayer`."""
    import torch

    quantum = qml.qnn.TorchLayer(qnode(circuit, diff_method="backprop"), {"weights": circuit.weight_shape})
    encoder, head = torch.nn.Linear(x.shape[-1], circuit.n_qubits), torch.nn.Linear(circuit.n_readouts, 1)
    model = torch.nn.Sequential(encoder, torch.nn.Tanh(), quantum, head)
    adam, loss = torch.optim.Adam(model.parameters(), lr=0.01), torch.nn.BCEWithLogitsLoss()

    def train():
        for rows, labels in zip(torch.tensor(x), torch.tensor(y), strict=True):
            adam.zero_grad()
            loss(model(rows).squeeze(-1), labels).backward()
            adam.step()

    return train
