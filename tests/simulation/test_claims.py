"""PennyLane's device interface beyond `execute`, against `default.qubit`."""

import jax
import numpy as np
import pennylane as qml
import pytest
from pennylane import numpy as anp
from pennylane.devices import ExecutionConfig
from pennylane.exceptions import AllocationError, DeviceError, QuantumFunctionError
from pennylane.tape import QuantumScript

from hqnn_jax.errors import InputError
from tests.circuits.reference import quick

OWN, REFERENCE = qml.device("hqnn.jax"), qml.device("default.qubit")
ADJOINT = ExecutionConfig(gradient_method="adjoint")
ANGLES = anp.array([0.4, 0.9, -0.3])
HAMILTONIAN = qml.X(0) @ qml.Y(1) + 0.5 * qml.Z(0)


def circuit(w):
    qml.RX(w[0], 0)
    qml.CRY(w[1], [0, 1])
    qml.RY(w[2], 1)
    return qml.expval(qml.Z(1))


def assert_same(found, wanted):
    assert jax.tree.structure(found) == jax.tree.structure(wanted)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-12, strict=True), found, wanted)


@pytest.mark.parametrize(
    ("measurements", "trainable", "cotangents", "config"),
    [
        ([qml.expval(qml.Z(0)), qml.expval(qml.Y(0))], [0, 2], (0.5, -2.0), None),
        ([qml.state()], [0, 1], np.array([2j, 0.5 + 1j]), ADJOINT),
    ],
)
def test_derivatives_and_products(measurements, trainable, cotangents, config):
    gates = [qml.RX(0.4, 0), qml.RZ(0.9, 0), qml.RY(-0.3, 0)]
    tape = QuantumScript(gates, measurements, trainable_params=trainable)
    assert OWN.supports_derivatives(config, tape) and OWN.supports_vjp(config, tape)
    found, wanted = (
        (d.compute_derivatives(tape, config), d.compute_vjp(tape, cotangents, config))
        for d in (OWN, REFERENCE)
    )
    assert_same(found, wanted)


def test_derivatives_under_noise_unless_the_adjoint_method_is_asked_for():
    tape = QuantumScript([qml.RX(0.4, 0), qml.BitFlip(0.1, 0)], [qml.expval(qml.Z(0))])
    (value,), (slopes,) = OWN.execute_and_compute_derivatives([tape])
    np.testing.assert_allclose([value, *slopes], [0.8 * np.cos(0.4), -0.8 * np.sin(0.4), -2 * np.cos(0.4)])
    with pytest.raises(InputError, match="adjoint gradient cannot undo"):
        OWN.compute_derivatives(tape, ADJOINT)


def test_device_vjp():
    wanted = qml.grad(qml.QNode(circuit, REFERENCE))(ANGLES)
    np.testing.assert_allclose(qml.grad(qml.QNode(circuit, OWN, device_vjp=True))(ANGLES), wanted, atol=1e-12)
    adjoint = qml.QNode(circuit, OWN, diff_method="adjoint", device_vjp=True)
    np.testing.assert_allclose(quick(jax.grad(adjoint))(ANGLES.numpy()), wanted, atol=1e-6)


def test_device_vjp_is_refused_with_a_shift_rule():
    with pytest.raises(QuantumFunctionError, match="device_vjp=True is not supported"):
        qml.QNode(circuit, OWN, diff_method="parameter-shift", device_vjp=True)(ANGLES)


def borrowing(angle):
    qml.RX(angle, 0)
    for _ in range(2):
        with qml.allocate(1) as (extra,):
            qml.CNOT([0, extra])
            qml.RY(angle, 0)
    return qml.expval(qml.Z(0))


@pytest.mark.parametrize("wires", [None, 3])
def test_allocated_wires(wires):
    own, reference = (
        qml.QNode(borrowing, qml.device(name, wires=wires)) for name in ("hqnn.jax", "default.qubit")
    )
    wanted = [reference(0.4), qml.grad(reference)(anp.array(0.4))]
    np.testing.assert_allclose(quick(jax.value_and_grad(own))(0.4), wanted, atol=1e-6)


def test_too_few_wires_to_allocate():
    with pytest.raises(AllocationError, match="Not enough available wires"):
        qml.QNode(borrowing, qml.device("hqnn.jax", wires=2))(0.4)


def test_the_metric_tensor_names_a_remedy_that_works():
    node = qml.QNode(circuit, OWN)
    with pytest.raises(InputError, match="allow_nonunitary=False"):
        qml.metric_tensor(node)(ANGLES)
    wanted = qml.adjoint_metric_tensor(qml.QNode(circuit, REFERENCE))(ANGLES)
    np.testing.assert_allclose(qml.metric_tensor(node, allow_nonunitary=False)(ANGLES), wanted, atol=1e-12)


def evolved(gate, device, method):
    @qml.qnode(device, diff_method=method)
    def node(time):
        qml.RY(0.4, 0)
        qml.H(2)
        gate(time)
        return qml.expval(qml.Z(0))

    return node


@pytest.mark.parametrize(
    ("gate", "method"),
    [
        (lambda t: qml.ctrl(qml.evolve(HAMILTONIAN, t), 2), "backprop"),
        (lambda t: qml.evolve(qml.X(0) @ qml.Y(1), 0.5 * t), "parameter-shift"),
        (lambda t: qml.ApproxTimeEvolution(HAMILTONIAN, t, 1), "parameter-shift"),
    ],
)
def test_evolutions_that_can_be_differentiated(gate, method):
    # Under Autograd, PennyLane's own matrix of such an evolution is not unitary, so it is no reference.
    values = [evolved(gate, REFERENCE, None)(0.3 + step) for step in (-1e-5, 1e-5)]
    found = qml.grad(evolved(gate, OWN, method))(anp.array(0.3))
    np.testing.assert_allclose(found, np.diff(values) / 2e-5, atol=1e-8)


@pytest.mark.parametrize(
    ("gate", "message"),
    [
        (lambda t: qml.evolve(HAMILTONIAN, t), "has coefficients"),
        (lambda t: qml.ctrl(qml.evolve(HAMILTONIAN, t), 2), "has coefficients"),
        (lambda t: qml.evolve(qml.pulse.constant * qml.X(0))([t], t=0.5), "time-dependent"),
    ],
)
def test_evolutions_without_a_shift_rule_are_refused(gate, message):
    with pytest.raises(DeviceError, match=f"{message}.*backprop"):
        jax.grad(evolved(gate, OWN, "parameter-shift"))(0.3)
