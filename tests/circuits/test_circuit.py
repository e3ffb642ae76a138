import pickle

import jax
import numpy as np
import pennylane as qml
import pytest

from hqnn_jax.circuits import (
    Ansatz,
    Backend,
    Circuit,
    Encoding,
    Noise,
    layers,
    register_ansatz,
    register_encoding,
)
from hqnn_jax.circuits.circuit import initial_spread
from hqnn_jax.errors import InputError
from hqnn_jax.models import SETTINGS_CLASSES, QuantumLayer, circuit_summary, execution_plan
from hqnn_jax.settings import describe, rebuild
from tests.circuits.reference import computed, draw_point, quick


def dense_angles(row, wires):
    for i, wire in enumerate(wires):
        qml.RY(row[2 * i], wire)
        qml.RZ(qml.math.sin(row[2 * i + 1]), wire)


def leaky_angles(row, wires):
    qml.RY(row[0], wires[0])
    qml.RY(row[1], wires[1])
    qml.AmplitudeDamping(0.1, wires[0])


def controlled_layers(weights, wires):
    for layer in weights:
        qml.CRX(layer[0], wires)
        qml.RY(layer[1] * layer[0], wires[0])


def two_per_layer(n_layers, n_qubits):
    return n_layers, 2


CONTROLLED = Ansatz(controlled_layers, shape=two_per_layer)


@pytest.fixture
def empty_registries(monkeypatch):
    monkeypatch.setattr(layers, "_registered_encodings", {})
    monkeypatch.setattr(layers, "_registered_entanglers", {})


@pytest.mark.parametrize(
    ("encoding", "entangler", "method"),
    [
        (Encoding(dense_angles, inputs_per_qubit=2, reupload=True), CONTROLLED, "parameter-shift"),
        (Encoding(qml.IQPEmbedding), Ansatz(qml.BasicEntanglerLayers), "best"),
        (Encoding(leaky_angles), CONTROLLED, "best"),
    ],
)
def test_users_functions_give_what_pennylane_gives(encoding, entangler, method):
    circuit = Circuit(2, 2, encoding=encoding, entangler=entangler)
    x, params, mix = draw_point(circuit, rows=2)

    @qml.qnode(qml.device("default.mixed", wires=2))
    def node(row, weights):
        for part in np.split(weights, 2) if encoding.reupload else [weights]:
            encoding.apply(row, wires=[0, 1])
            entangler.apply(part, wires=[0, 1])
        return qml.expval(qml.Z(0)), qml.expval(qml.Z(1))

    def z(flat):
        return np.array([node(row, flat[x.size :].reshape(2, 2)) for row in flat[: x.size].reshape(x.shape)])

    flat = np.concatenate([x.ravel(), params["weights"].ravel()])
    slopes = [((z(flat + step) - z(flat - step)) * mix).sum() / 2e-5 for step in 1e-5 * np.eye(flat.size)]
    reference = [*z(flat).ravel(), *slopes]
    found = computed(circuit, Backend(diff_method=method), x, params, mix)
    np.testing.assert_allclose(found, reference, atol=1e-5)


def test_a_registered_name_is_resolved_once(empty_registries):
    register_encoding("dense", Encoding(dense_angles, inputs_per_qubit=2))
    register_ansatz("controlled", CONTROLLED)
    circuit = Circuit(2, 3, encoding="dense", entangler="controlled")
    layers._registered_encodings.clear()
    layers._registered_entanglers.clear()
    sent = pickle.loads(pickle.dumps(circuit))
    assert sent == circuit
    assert circuit_summary(sent).gate_counts == {"RY": 5, "RZ": 2, "CRX": 3}
    known = [*SETTINGS_CLASSES, dense_angles, controlled_layers, two_per_layer]
    assert rebuild(describe(circuit), known) == circuit


def test_noise_follows_each_gate_of_a_users_template():
    circuit = Circuit(3, 2, encoding=qml.AngleEmbedding, entangler=qml.StronglyEntanglingLayers)
    layer = QuantumLayer(circuit, backend=Backend(noise=Noise(0.1)))
    assert circuit_summary(layer).n_noise_channels == 3 + 6 + 2 * 6


@pytest.mark.parametrize("method", ["best", "parameter-shift"])
def test_amplitudes_of_zero_tiny_and_huge_rows(method):
    circuit = Circuit(2, 1, encoding="amplitude")
    _, params, _ = draw_point(circuit)
    x = np.array([[0, 0, 0], [1, 0, 0], [3, 0, 4], [3e-12, 0, 4e-12], [3e25, 0, 4e25]])
    found = computed(circuit, Backend(diff_method=method), x, params, np.ones((5, 2)))
    z, by_input = found[:10].reshape(5, 2), found[10:25].reshape(5, 3)
    np.testing.assert_allclose(z, z[[1, 1, 2, 2, 2]], atol=1e-6)
    assert np.isfinite(found).all()
    assert not by_input[0].any()


def test_initial_spreads():
    assert initial_spread(Circuit(8, 2)) == pytest.approx(np.pi / 4)
    assert initial_spread(Circuit(8, 2, init=0.3)) == pytest.approx(0.3)
    per_layer = initial_spread(Circuit(4, 3, init="per_layer"))
    np.testing.assert_allclose(per_layer[:, 2, 1], np.pi / np.sqrt([12, 16, 20]))


def test_one_qubit_and_no_layers():
    layer = QuantumLayer(Circuit(1, 0))
    z = quick(layer.apply)({"params": {"weights": np.zeros((0, 1, 3))}}, np.array([[0.5], [2.0]]))
    np.testing.assert_allclose(z[:, 0], np.cos([0.5, 2.0]), atol=1e-6)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Circuit(encoding="iqp", rotation="Y"), "rotation is for"),
        (lambda: Circuit(encoding="amplitude", rotation="Y"), "rotation is for"),
        (lambda: Circuit(encoding=qml.AngleEmbedding, rotation="Y"), "rotation is for"),
        (lambda: Circuit(rotation="Z"), r"leaves \|0⟩ unchanged"),
        (lambda: Circuit(entangler="Strongly-Entangling"), "did you mean 'strongly_entangling'"),
        (lambda: Circuit(encoding="amplitud"), "did you mean 'amplitude'"),
        (lambda: Circuit(encoding=None), "a name or a function"),
        (lambda: Circuit(0), "n_qubits"),
        (lambda: Circuit(40, encoding="amplitude"), "at most 24 qubits"),
        (lambda: Circuit(10**6), "at most 512 qubits"),
        (lambda: Circuit(8, 10**6), "at most 2,500 layers"),
        (lambda: Circuit(2.5), "n_qubits"),
        (lambda: Circuit(init=-1), "standard deviation"),
        (lambda: Circuit(init=None), "standard deviation"),
        (lambda: Circuit(input_scales=True), "reuploading"),
        (lambda: Circuit(3, entangler=qml.SimplifiedTwoDesign).weight_shape, "one array"),
        (lambda: register_encoding("angle", dense_angles), "built-in"),
        (lambda: register_ansatz("ring", CONTROLLED), "built-in"),
        (lambda: circuit_summary(Circuit(2, encoding=lambda x, wires: qml.X(5))), "wire 5"),
        (lambda: circuit_summary(Circuit(2, encoding=lambda x, wires: qml.probs(0))), "measures"),
        (lambda: Noise(1.5), "from 0 to 1"),
        (lambda: Noise(float("nan")), "from 0 to 1"),
        (lambda: Noise(0.1, channel="depolarising"), "did you mean 'depolarizing'"),
        (lambda: Noise(readout_error=0.1), "pair"),
        (lambda: Backend("lightning"), "did you mean 'lightning.qubit'"),
        (lambda: Backend(diff_method="finite-diff"), "not offered"),
        (lambda: Backend(shots=0), "shots"),
        (lambda: Backend(noise=0.1), "must be a Noise"),
    ],
)
def test_bad_settings_are_refused(build, message):
    with pytest.raises(InputError, match=message):
        build()


@pytest.mark.parametrize(
    ("circuit", "backend", "message"),
    [
        (Circuit(2), Backend("lightning.qubit", noise=Noise(0.1)), "cannot apply noise"),
        (Circuit(2), Backend("lightning.qubit", diff_method="backprop"), "cannot run this circuit"),
        (Circuit(2), Backend(diff_method="adjoint", noise=Noise(0.1)), "adjoint"),
        (Circuit(2), Backend(diff_method="hadamard", noise=Noise(0.1)), "Hadamard"),
        (Circuit(3), Backend(qml.device("default.qubit", wires=2)), "wires=3"),
        (Circuit(40), Backend("lightning.qubit"), "GiB"),
        (Circuit(10), Backend("default.mixed"), "GiB"),
        (Circuit(40, 1, entangler="brickwork"), Backend(shots=10), "readout='first'"),
    ],
)
def test_what_a_backend_cannot_run_is_refused_before_compiling(circuit, backend, message):
    with pytest.raises(InputError, match=message):
        execution_plan(QuantumLayer(circuit, backend=backend), n_features=circuit.n_qubits, batch_size=256)


@pytest.mark.filterwarnings("ignore:Setting shots on device")
def test_a_devices_own_shots_are_not_dropped_silently():
    with pytest.raises(InputError, match="shots=100"):
        Backend(qml.device("default.qubit", shots=100))


@pytest.mark.parametrize("device", ["lightning.qubit", "default.qubit"])
def test_a_device_behind_a_callback_is_right_under_nested_vmaps(device):
    circuit = Circuit(2, 1, entangler="hardware_efficient", rotation="Y", readout="first")
    layer = QuantumLayer(circuit, backend=Backend(device, diff_method="adjoint"))
    rng = np.random.default_rng(0)
    weights, x = rng.normal(size=(2, 1, 2)), rng.normal(size=(3, 2, 2))
    over_weights = jax.vmap(lambda w, x: layer.apply({"params": {"weights": w}}, x)[:, 0], (0, None))
    z = quick(jax.vmap(over_weights, (None, 0)))(weights, x)
    a, b, w = x[:, None, :, 0], x[:, None, :, 1], weights[None, :, :, 0]
    np.testing.assert_allclose(z, np.cos(a) * np.cos(w) - np.sin(a) * np.cos(b) * np.sin(w), atol=1e-6)


def test_the_gradient_method_reaches_a_device_object():
    backend = Backend(qml.device("hqnn.jax"), diff_method="adjoint")
    assert (
        execution_plan(QuantumLayer(Circuit(2, 1), backend=backend), n_features=2, batch_size=4)[0]["engine"]
        == "statevector"
    )
    assert backend.device.options.gradient == "auto"
    with pytest.raises(InputError, match="leave out one"):
        Backend(qml.device("hqnn.jax", gradient="backprop"), diff_method="adjoint")
