"""PennyLane's transforms see the real gates, as they do on default.mixed."""

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
import pytest

from hqnn_jax.circuits import Backend, Circuit
from hqnn_jax.circuits.execution import plan_run
from hqnn_jax.models import QuantumLayer
from hqnn_jax.simulation.device import GateLayer

ANGLES, WEIGHTS = np.array([0.3, 1.1]), np.linspace(0.2, 1.3, 6).reshape(1, 2, 3)
DAMPING = qml.noise.partial_wires(qml.AmplitudeDamping, 0.2)


def on_each_wire(op, **_):
    for wire in op.wires:
        qml.DepolarizingChannel(0.1, wire)


NOISE = qml.NoiseModel({qml.noise.op_in([qml.RX, qml.Rot]): DAMPING, qml.noise.op_eq(qml.CRY): on_each_wire})
READOUT = qml.NoiseModel({qml.noise.op_eq(qml.RX): DAMPING}, {qml.noise.wires_eq(0): DAMPING})


@qml.transform
def without_rx(tape):
    return [tape.copy(operations=[op for op in tape.operations if op.name != "RX"])], lambda r: r[0]


TRANSFORMS = {
    "add_noise": lambda target: qml.add_noise(target, NOISE),
    "insert": lambda target: qml.insert(target, qml.AmplitudeDamping, 0.2, position=qml.RX),
    "own": without_rx,
    "two": lambda target: qml.add_noise(without_rx(target), NOISE),
    "device level": lambda target: qml.add_noise(target, NOISE, level="device"),
}


def fused():
    GateLayer(ANGLES, gate="RX", wires=[0, 1])
    qml.AngleEmbedding(ANGLES, [0, 1])
    qml.CRY(0.7, [0, 1])
    qml.StronglyEntanglingLayers(WEIGHTS, [0, 1])
    return qml.expval(qml.Z(0)), qml.expval(qml.Z(1))


def written_out():
    for wire in [0, 1, 0, 1]:
        qml.RX(ANGLES[wire], wire)
    qml.CRY(0.7, [0, 1])
    qml.StronglyEntanglingLayers.compute_decomposition(WEIGHTS, qml.wires.Wires([0, 1]), (1,), qml.CNOT)
    return qml.expval(qml.Z(0)), qml.expval(qml.Z(1))


@pytest.mark.parametrize(
    ("name", "target"),
    [(name, "device") for name in TRANSFORMS]
    + [(name, "qnode") for name in ("add_noise", "insert", "device level")],
)
def test_a_transform_sees_each_gate(name, target):
    transform, device = TRANSFORMS[name], qml.device("hqnn.jax", wires=2)
    ours = qml.QNode(fused, transform(device)) if target == "device" else transform(qml.QNode(fused, device))
    plain = qml.QNode(written_out, qml.device("default.mixed", wires=2))
    expected = transform(plain)()
    assert not np.allclose(expected, plain(), atol=0.01)
    np.testing.assert_allclose(ours(), expected, atol=1e-5)


def test_layers_stay_whole_without_a_transform(monkeypatch):
    monkeypatch.setattr(GateLayer, "decomposition", lambda self: pytest.fail("The layer was opened."))
    layer, x = QuantumLayer(Circuit(2, 1)), jnp.ones((3, 2))
    assert jax.eval_shape(layer.init_with_output, jax.random.key(0), x)[0].shape == (3, 2)
    assert plan_run(layer.circuit, layer.backend, 2, 7).device == "hqnn.jax"


@pytest.mark.parametrize(("noise", "method"), [(NOISE, "parameter-shift"), (READOUT, "best")])
@pytest.mark.slow
def test_a_model_trains_under_a_noise_model(noise, method):
    x, params = jnp.array([[0.3, 1.1], [0.9, -0.4]]), {"params": {"weights": jnp.asarray(WEIGHTS)}}

    def run(name, method):
        backend = Backend(qml.add_noise(qml.device(name, wires=2), noise), diff_method=method)
        layer = QuantumLayer(Circuit(2, 1), backend=backend)
        assert plan_run(layer.circuit, backend, 2, 2).memory_bytes > 0
        return jax.jit(jax.value_and_grad(lambda params: layer.apply(params, x).sum()))(params)

    ours, theirs = run("hqnn.jax", method), run("default.mixed", "best")
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), ours, theirs)
