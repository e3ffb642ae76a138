"""Circuits and noise models follow what their functions trace to."""

import os
import subprocess
import sys
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
import pytest

from hqnn_jax.circuits import Backend, Circuit, CircuitFunction, Noise, layers, register_ansatz
from hqnn_jax.errors import InputError
from hqnn_jax.kernels import fidelity_kernel
from hqnn_jax.models import VQC, QuantumLayer, count_parameters

X = np.array([[0.7]])
OUTSIDE = SimpleNamespace()


@pytest.fixture(autouse=True)
def outside(monkeypatch):
    monkeypatch.setattr(layers, "_registered_entanglers", {})
    vars(OUTSIDE).update(value=1.0, array=np.ones(1))


def turn(x, weights, wires):
    qml.RY(OUTSIDE.value * x[0], 0)


def own(function=turn, **options):
    return CircuitFunction(function, n_qubits=1, weight_shape=(1,), **options)


def z(circuit, noise=None):
    layer = QuantumLayer(circuit, backend=Backend(noise=noise))
    return float(layer.apply({"params": {"weights": np.zeros(circuit.weight_shape)}}, X)[0, 0])


def encoding(row, wires):
    turn(row, None, wires)


def ansatz(weights, wires):
    qml.RY(OUTSIDE.value * 0.7, 0)


def registered():
    register_ansatz("mine", ansatz)
    return Circuit(1, 1, encoding=nothing, entangler="mine")


def nothing(row, wires):
    qml.RZ(row[0], 0)


@pytest.mark.parametrize("build", [own, lambda: Circuit(1, 0, encoding=encoding), registered])
def test_a_circuit_that_is_built_again_runs_the_new_gates(build):
    first = build()
    assert first == build() and hash(first) == hash(build())
    assert z(first) == pytest.approx(np.cos(0.7), abs=1e-6)
    OUTSIDE.value = 2.0
    assert z(build()) == pytest.approx(np.cos(1.4), abs=1e-6)


def scaled(x, weights, wires):
    qml.RY(jnp.dot(OUTSIDE.array, x), 0)


def test_an_array_that_was_changed_in_place_counts():
    assert z(own(scaled)) == pytest.approx(np.cos(0.7), abs=1e-6)
    OUTSIDE.array *= 2
    assert z(own(scaled)) == pytest.approx(np.cos(1.4), abs=1e-6)


class OwnGate(qml.operation.Operation):
    num_wires = 1

    @staticmethod
    def compute_decomposition(angle, wires):
        return [qml.RY(OUTSIDE.value * angle, wires)]


@pytest.mark.parametrize(
    "function",
    [
        lambda x, w, wires: qml.RY(jnp.clip(x[0], max=1e3 + OUTSIDE.value), 0),
        lambda x, w, wires: qml.RY(jax.lax.fori_loop(0, int(OUTSIDE.value), lambda _, a: a * a, x[0]), 0),
        lambda x, w, wires: (qml.RX if OUTSIDE.value == 1 else qml.RY)(x[0], 0),
        lambda x, w, wires: qml.AngleEmbedding(x, wires, rotation="X" if OUTSIDE.value == 1 else "Y"),
        lambda x, w, wires: qml.QubitUnitary(np.diag([1, np.exp(1j * OUTSIDE.value)]), 0),
        lambda x, w, wires: qml.adjoint(OwnGate(x[0], wires=0)),
        lambda x, w, wires: qml.expval(OUTSIDE.value * qml.Z(0)),
    ],
)
def test_every_kind_of_change_makes_another_circuit(function):
    before = own(function)
    assert before == own(function)
    OUTSIDE.value = 2.0
    assert before != own(function) and before.digest != own(function).digest


def test_the_start_of_the_weights_counts():
    def start(key, shape):
        return OUTSIDE.value * jax.random.normal(key, shape)

    before = Circuit(1, 1, init=start)
    assert before == Circuit(1, 1, init=start)
    OUTSIDE.value = 2.0
    assert before != Circuit(1, 1, init=start)


def test_a_kernel_follows_its_encoding():
    for OUTSIDE.value in (1.0, 2.0):
        found = fidelity_kernel(encoding, X, 0 * X)[0, 0]
        assert found == pytest.approx(np.cos(OUTSIDE.value * 0.35) ** 2, abs=1e-6)


def test_a_noise_model_that_is_wrapped_again_has_the_new_rates():
    model = qml.NoiseModel({qml.noise.op_eq(qml.RX): lambda op, **_: qml.BitFlip(OUTSIDE.value / 10, 0)})
    for OUTSIDE.value in (1.0, 2.0):
        assert z(Circuit(1, 0), model) == pytest.approx((1 - OUTSIDE.value / 5) * np.cos(0.7), abs=1e-6)
    noise = Noise(model=model)
    OUTSIDE.value = 3.0
    with pytest.raises(InputError, match="This noise model has changed"):
        z(Circuit(1, 0), noise)


def test_a_circuit_whose_function_changed_afterwards_is_refused():
    OUTSIDE.value = 5.0
    never_run = own()
    OUTSIDE.value = 1.0
    with pytest.raises(InputError, match="has changed since it was built"):
        z(never_run)
    model = VQC(own())
    count_parameters(model, n_features=1)
    OUTSIDE.value = 2.0
    with pytest.raises(InputError, match="has changed since it was built"):
        count_parameters(model, n_features=1)


def digests():
    noise = qml.NoiseModel({qml.noise.op_in([qml.RX, "RY"]): qml.noise.partial_wires(qml.BitFlip, 0.1)})
    circuit = own(lambda x, w, wires: qml.RY(jax.nn.relu(x @ np.ones(1)) + w[0], 0))
    return circuit.digest + Noise(model=noise).digest


@pytest.mark.slow
def test_another_process_finds_the_same_digests():
    command = [sys.executable, "-c", f"from {__name__} import digests; print(digests())"]
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"PYTHONHASHSEED": "7"}, check=True
    )
    assert done.stdout.strip() == digests()


def test_a_circuit_with_a_numpy_constant_is_counted_after_it_ran():
    circuit = own(lambda x, w, wires: qml.RY(jnp.sin(OUTSIDE.array)[0] * x[0] + w[0], 0))
    z(circuit)
    assert count_parameters(QuantumLayer(circuit), n_features=1) == (1, 1)
