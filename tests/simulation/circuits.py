"""Seeded random circuits that resemble no preset, and their comparison with PennyLane's simulators."""

import warnings

import jax
import numpy as np
import pennylane as qml
from pennylane import numpy as anp
from scipy.stats import unitary_group

from hqnn_jax.simulation.device import GateLayer
from tests.circuits.reference import quick

ROUTES = {
    "pauli": {"engine": "pauli"},
    "chain": {"engine": "chain"},
    "statevector": {"engine": "statevector", "gradient": "backprop"},
    "adjoint": {"gradient": "adjoint"},
    "mixed": {"engine": "mixed"},
}
TOLERANCES = {"float32": 1e-5, "float64": 1e-10}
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
                CHANNELS[(seed + i // 2) % 5](0.3 * qml.math.sin(w[i, 2]) ** 2 + 0.01, first)
            if dense and i % 7 == 3:
                qml.QubitUnitary(unitary_group.rvs(4, random_state=rng), [first, second])
        total = 0.5 * qml.X("a") @ qml.Y(0) - 1.5 * qml.Z("c") + 0.25 * qml.Identity(3)
        return [qml.expval(o) for o in (qml.Z(3), qml.Y("c") @ qml.Y("a"), total, qml.Z("idle"))]

    return circuit


def arguments(seed, n_gates=14, rows=3):
    rng = np.random.default_rng(seed)
    # Rounded to float32, so that one reference serves both precisions.
    return [np.float32(rng.uniform(-3, 3, shape)).astype(float) for shape in [(rows, 4), (n_gates, 3)]]


def stacked(circuit, device, **options):
    """The QNode with each row's results in one vector."""
    qnode = qml.QNode(circuit, device, **options)

    def function(x, w):
        parts = [qml.math.reshape(part, (*x.shape[:-1], -1)) for part in qnode(x, w)]
        return qml.math.concatenate(parts, axis=-1)

    return function


def expected(circuit, x, w, *, noisy=False):
    """The values, and the gradients of one mixture of them, row by row from PennyLane and Autograd."""
    function, values = stacked(circuit, qml.device("default.mixed" if noisy else "default.qubit")), []

    def mixed(x, w):
        results = anp.stack([function(row, w) for row in x])
        values.append(qml.math.to_numpy(results))
        return anp.sum(results * mixture(results.shape))

    # Autograd warns of complex casts and of the square roots in default.mixed's channels.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        gradients = qml.grad(mixed)(anp.array(x), anp.array(w))
    return np.concatenate([np.ravel(part) for part in (values[0], *gradients)])


def computed(circuit, x, w, precision="float64", *, mapped=False, jit=quick, **options):
    """The same vector from a plain QNode on hqnn.jax, given the whole batch or mapped over its rows."""
    function = stacked(circuit, qml.device("hqnn.jax", **options))

    def run(x, w):
        values, pull_back = jax.vjp(jax.vmap(function, (0, None)) if mapped else function, x, w)
        return values, *pull_back(mixture(values.shape).astype(precision))

    with jax.enable_x64(precision == "float64"):
        parts = jit(run)(x, w)
    assert {part.dtype.name for part in parts} == {precision}
    return np.concatenate([np.ravel(part) for part in parts])


def mixture(shape):
    return np.cos(np.arange(np.prod(shape))).reshape(shape)


def plan_tape(tape, batch_size=None, **options):
    return qml.device("hqnn.jax", **options).plan(tape, batch_size=batch_size)
