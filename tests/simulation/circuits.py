"""Seeded random circuits that resemble no preset, and their comparison with PennyLane's simulators."""

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
from scipy.stats import unitary_group

from hqnn_jax.simulation.device import GateLayer

WIRES = ["a", 3, "c", 0]
ROTATIONS = [qml.RX, qml.RY, qml.RZ, qml.PhaseShift]
FIXED = [qml.H, qml.S, qml.T, qml.X, qml.Y, qml.Z, qml.SX]
CHANNELS = [qml.DepolarizingChannel, qml.BitFlip, qml.PhaseFlip, qml.AmplitudeDamping, qml.PhaseDamping]


def random_circuit(seed, *, n_gates=14, noisy=False, reupload=False, dense=False):
    """A quantum function of inputs (..., 4) and weights (n_gates, 3)."""

    def circuit(x, w):
        rng = np.random.default_rng(seed)

        def pick(choices):
            return choices[rng.integers(len(choices))]

        GateLayer(x, gate=pick(["RX", "RY"]), wires=WIRES)
        for i in range(n_gates):
            first, second = (WIRES[k] for k in rng.permutation(4)[:2])
            if i % 2:
                pick([qml.CNOT, qml.CNOT, qml.CZ, qml.CY, qml.SWAP])([first, second])
                pick(FIXED)(second)
            elif i % 6 == 4:
                pick([qml.CRY, qml.IsingXX, qml.IsingZZ])(w[i, 0], [first, second])
            else:
                qml.Rot(*w[i], first)
                pick(ROTATIONS)(x[..., i % 4] if reupload else w[i - 1, 1], second)
            if noisy and i % 2:
                CHANNELS[(seed + i // 2) % 5](0.3 * jnp.sin(w[i, 2]) ** 2 + 0.01, first)
            if dense and i % 7 == 3:
                qml.QubitUnitary(unitary_group.rvs(4, random_state=rng), [first, second])
        total = 0.5 * qml.X("a") @ qml.Y(0) - 1.5 * qml.Z("c") + 0.25 * qml.Identity(3)
        return [qml.expval(o) for o in (qml.Z(3), qml.Y("c") @ qml.Y("a"), total, qml.Z("idle"))]

    return circuit


def arguments(seed, n_gates=14, rows=3):
    rng = np.random.default_rng(seed)
    return rng.uniform(-3, 3, (rows, 4)), rng.uniform(-3, 3, (n_gates, 3))


def stacked(circuit, device, **options):
    qnode = qml.QNode(circuit, device, **options)
    return lambda *args: qml.math.stack(qnode(*args), axis=-1)


def with_gradients(function, *args):
    """The values, and the gradient of one fixed mixture of them with respect to every argument."""
    values, pull_back = jax.vjp(function, *args)
    return values, *pull_back(mixture(values.shape).astype(values.dtype))


def mixture(shape):
    return np.cos(np.arange(np.prod(shape))).reshape(shape)
