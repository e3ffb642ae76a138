"""Measurements, wire order and interfaces, against PennyLane's simulators."""

import re

import jax
import numpy as np
import pennylane as qml
import pytest
from pennylane import numpy as anp
from scipy import sparse

from tests.circuits.reference import quick

MATRIX = np.cos(np.arange(64.0) ** 2).reshape(8, 8) + 1j * np.sin(np.arange(64.0)).reshape(8, 8)
MATRIX += MATRIX.conj().T


def entangle(angle, *, noisy=False):
    qml.RX(angle, "b")
    qml.RY(0.9, 2)
    qml.CNOT(["b", 0])
    qml.H("b")
    if noisy:
        qml.GeneralizedAmplitudeDamping(0.2, 0.3, 0)
    qml.CZ([2, 0])


def assert_same(function, *args, reference="default.qubit", wires=None, jit=quick):
    with jax.enable_x64(True):
        found = jit(qml.QNode(function, qml.device("hqnn.jax", wires=wires)))(*args)
    wanted = qml.QNode(function, qml.device(reference, wires=wires))(*args)
    for own, other in zip(jax.tree.leaves(found), jax.tree.leaves(wanted), strict=True):
        assert np.shape(own) == np.shape(other)
        np.testing.assert_allclose(own, other, rtol=0, atol=1e-10)


@pytest.mark.parametrize("noisy", [False, True])
def test_measurements_of_the_whole_state(noisy):
    def circuit(angle):
        entangle(angle, noisy=noisy)
        return [
            qml.state(),
            qml.probs(),
            qml.probs(op=qml.X(2) @ qml.Y("b")),
            qml.density_matrix([0, "b"]),
            qml.purity([0]),
            qml.var(qml.Hermitian(MATRIX, [2, "b", 0])),
        ]

    reference = "default.mixed" if noisy else "default.qubit"
    assert_same(circuit, np.array([0.3, 2.0]), reference=reference, wires=[0, "idle", "b", 2])


def test_measurements_that_are_pauli_readouts():
    def circuit(angle):
        entangle(angle, noisy=True)
        return [
            qml.probs([2, 0, "b"]),
            qml.var(qml.X("b") @ qml.Z(0) - 0.5 * qml.Y(0)),
            qml.var(qml.Hermitian(MATRIX[:4, :4], [0, "b"])),
            qml.expval(qml.Projector([1, 0], [0, 2])),
            qml.expval(qml.X(0) - qml.X(0)),
        ]

    assert_same(circuit, 0.3, reference="default.mixed")


@pytest.mark.parametrize("wires", [[5, 2], [1, 0], ["b", "a"]], ids=str)
def test_a_decomposition_does_not_change_the_order_of_the_wires(wires):
    def circuit():
        qml.Barrier(["unused"])
        qml.CRX(0.2, wires)  # Its decomposition begins on the second wire.
        qml.RX(0.3, wires[0])
        return qml.probs()

    assert_same(circuit)


@pytest.mark.parametrize("rows", [1, 2])
def test_a_batch_of_template_weights(rows):
    def circuit(weights):
        qml.StronglyEntanglingLayers(weights, [1, 0])
        return qml.expval(qml.Z(0))

    assert_same(circuit, np.arange(6.0 * rows).reshape(rows, 1, 2, 3))


def test_a_special_unitary_under_jit():
    def circuit(angles):
        qml.SpecialUnitary(angles, 0)
        return qml.expval(qml.X(0))

    assert_same(circuit, np.array([0.3, -0.8, 1.1]))


def test_a_sparse_preparation_and_a_mid_circuit_measurement():
    def circuit():
        qml.StatePrep(sparse.csr_matrix([[0.6, 0, 0.8j, 0]]), [1, 0])
        outcome = qml.measure(1, reset=True)
        qml.cond(outcome, qml.RY)(0.7, 0)
        return qml.probs([0, 1]), qml.expval(2 * outcome)

    assert_same(circuit)


@pytest.mark.parametrize(
    ("measure", "noisy"),
    [
        (lambda t: qml.expval(qml.SparseHamiltonian(sparse.csr_matrix(MATRIX), [2, "b", 0])), False),
        (lambda t: qml.var(qml.Hermitian(MATRIX * t + np.diag(np.arange(8)), [0, 2, "b"])), True),
        (lambda t: qml.expval(qml.Hermitian(MATRIX[:2, :2] * t, 0) @ qml.X("b") @ qml.Z(2)), False),
        (lambda t: qml.expval(qml.Hamiltonian([t, t**2], [qml.X("b"), qml.Z(2)])), False),
    ],
    ids=["sparse", "variance", "product", "coefficients"],
)
def test_gradients_pass_through_observables(measure, noisy):
    def circuit(t):
        entangle(t, noisy=noisy)
        return measure(t)

    reference = qml.QNode(circuit, qml.device("default.mixed" if noisy else "default.qubit"))
    values = np.array([reference(0.7 + 1e-3 * step) for step in range(-2, 3)])
    slope = values @ [1, -8, 0, 8, -1] / 12e-3
    assert abs(slope) > 0.01
    with jax.enable_x64(True):
        found = quick(jax.value_and_grad(qml.QNode(circuit, qml.device("hqnn.jax"))))(0.7)
    np.testing.assert_allclose(found, [values[2], slope], rtol=0, atol=1e-10)


def rotation(angle):
    qml.RX(angle, 0)
    return qml.expval(qml.Z(0))


def test_numpy_and_autograd_get_float64_and_jax_keeps_its_precision():
    circuit = qml.QNode(rotation, qml.device("hqnn.jax"))
    assert isinstance(circuit(0.5), np.float64) and circuit(0.5) == pytest.approx(np.cos(0.5), abs=1e-14)
    assert qml.grad(circuit)(anp.array(0.5)) == pytest.approx(-np.sin(0.5), abs=1e-14)
    assert jax.eval_shape(circuit, 0.5).dtype == np.float32


def test_a_qnodes_adjoint_method_reaches_the_planner():
    def circuit(angle):
        qml.BitFlip(0.1, 0)
        return rotation(angle)

    device = qml.device("hqnn.jax")
    slope = quick(jax.grad(qml.QNode(rotation, device, diff_method="adjoint")))(0.5)
    assert slope == pytest.approx(-np.sin(0.5), abs=1e-6)
    with pytest.raises(ValueError, match="cannot undo a noise channel"):
        jax.eval_shape(qml.QNode(circuit, device, diff_method="adjoint"), 0.5)


def test_float32_probabilities_are_never_negative():
    @quick
    @qml.qnode(qml.device("hqnn.jax"))
    def circuit(x):
        qml.RY(x, 0)
        qml.CNOT([0, 1])
        qml.RY(x, 1)
        qml.RY(-x, 1)
        return qml.probs([0, 1])

    probabilities = np.asarray(circuit(np.linspace(0, 7, 500)))
    assert probabilities.min() >= 0
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-6)


@pytest.mark.parametrize("order", [(False, True), (True, False)], ids=["32 then 64", "64 then 32"])
@pytest.mark.parametrize("engine", ["pauli", "chain", "statevector", "mixed"])
def test_one_process_can_use_both_precisions(engine, order):
    """JAX remembers a NumPy array in the precision it was first traced in, while that trace is alive."""
    constant, matrix, unitary = np.array([0.1, 0.2]), MATRIX[:2, :2].copy(), qml.Rot(1, 2, 3, 0).matrix()

    @qml.qnode(qml.device("hqnn.jax", engine=engine))
    def circuit(angle):
        qml.AngleEmbedding(constant, [0, 1])
        qml.CNOT([0, 1] if order[0] else [1, 0])
        qml.QubitUnitary(unitary, 0)
        qml.RY(angle, 0)
        return qml.expval(qml.Hermitian(matrix, 0))

    traces = []
    for x64 in order:
        with jax.enable_x64(x64):
            traces.append(jax.make_jaxpr(jax.grad(circuit))(0.5))
        stale = re.findall(r"(?:f32|c64)\[.*?\]" if x64 else r"(?:f64|c128)\[.*?\]", str(traces[-1]))
        assert all(array.endswith("[4,2,2]") for array in stale)  # The Pauli matrices are exact in both.
