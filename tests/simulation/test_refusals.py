"""What the device cannot do raises, and is never answered."""

import jax
import numpy as np
import pennylane as qml
import pytest
from pennylane.exceptions import DeviceError, WireError
from pennylane.tape import QuantumScript

from hqnn_jax.errors import InputError
from tests.circuits.reference import quick

DEVICE = qml.device("hqnn.jax")


def rotation(angle):
    qml.RX(angle, 0)
    return qml.expval(qml.Z(0))


@pytest.mark.parametrize("measured", [0, 1], ids=["seen", "outside the light cone"])
@pytest.mark.parametrize(
    ("gate", "error", "message"),
    [
        (lambda: qml.Projector([1], 0), InputError, "not unitary"),
        (lambda: qml.exp(qml.X(0), 0.5), InputError, "not unitary"),
        (lambda: qml.QubitUnitary(np.triu(np.ones((2, 2))), 0), InputError, "not unitary"),
        (lambda: qml.StatePrep(np.ones(2), 0), InputError, "normalize=True"),
        (lambda: qml.RX(0.1j, 0), InputError, "complex"),
        (lambda: qml.AngleEmbedding(np.array([0.1j]), [0]), InputError, "complex"),
        (lambda: qml.RX(np.zeros(0), 0), InputError, "batch is empty"),
        (lambda: qml.BitFlip(1.5, 0), InputError, "between 0 and 1"),
        (lambda: qml.BitFlip(np.array([0.1]), 0), InputError, "one probability"),
        (lambda: qml.TShift(0), InputError, "does not act on qubits"),
        (lambda: qml.Displacement(0.1, 0, 0), DeviceError, "not supported"),
        (lambda: qml.QubitDensityMatrix(np.eye(2) / 2, 0), DeviceError, "not supported"),
        (lambda: qml.measure(0, postselect=1), ValueError, "Postselection"),
    ],
)
def test_gates(gate, error, message, measured):
    @qml.qnode(DEVICE)
    def circuit():
        gate()
        return qml.expval(qml.Z(measured))

    with pytest.raises(error, match=message):
        circuit()


@pytest.mark.parametrize("gate", [qml.QubitDensityMatrix(np.eye(2) / 2, 0), qml.Displacement(0.1, 0, 0)])
def test_the_pipeline_alone_refuses_what_cannot_run(gate):
    """That is how PennyLane's device suite, and other tools, ask what a device supports."""
    with pytest.raises(DeviceError, match="not supported"):
        DEVICE.preprocess_transforms()([qml.tape.QuantumScript([gate])])


@pytest.mark.parametrize(
    ("gate", "good"),
    [
        (lambda t: qml.QubitUnitary(t * np.eye(2), 0), 1),
        (lambda t: qml.StatePrep(t * np.array([1, 0]), 0), 1),
        (lambda t: qml.BitFlip(t, 0), 0),
    ],
    ids=["matrix", "amplitudes", "probability"],
)
def test_a_traced_value_that_would_be_refused_gives_nan_in_its_row(gate, good):
    @qml.qnode(DEVICE)
    def circuit(t):
        gate(t)
        return qml.expval(qml.Z(0))

    np.testing.assert_allclose(quick(jax.vmap(circuit))(np.array([good, 1.5])), [1, np.nan], atol=1e-6)


@pytest.mark.parametrize(
    "measure",
    [
        lambda t: qml.sample(wires=0),
        lambda t: qml.counts(wires=0),
        lambda t: qml.classical_shadow(wires=0),
        lambda t: qml.expval(qml.S(0)),
        lambda t: qml.expval(qml.s_prod(np.ones(2), qml.Z(0))),
        lambda t: qml.probs(op=qml.Hermitian(t * np.eye(2), 0)),
        lambda t: qml.expval(qml.prod(qml.Hermitian(t * np.eye(2), 0), *map(qml.Z, range(1, 13)))),
    ],
)
@pytest.mark.filterwarnings("ignore:Using qp.probs with a Hermitian")
def test_measurements(measure):
    with pytest.raises(DeviceError):
        jax.eval_shape(qml.QNode(measure, DEVICE), 0.5)


@pytest.mark.filterwarnings("ignore:Setting shots on device")
def test_shots_however_they_are_asked_for():
    for request in [
        lambda: qml.QNode(rotation, qml.device("hqnn.jax", shots=10))(0.5),
        lambda: qml.QNode(rotation, DEVICE, shots=10)(0.5),
        lambda: DEVICE.execute(QuantumScript([], [qml.probs(0)], shots=10)),
    ]:
        with pytest.raises(DeviceError, match=r"Backend\(shots="):
            request()


def test_other_ways_to_measure_mid_circuit_and_wires_that_the_device_lacks():
    with pytest.raises(DeviceError, match="defers"):
        qml.QNode(rotation, DEVICE, mcm_method="tree-traversal")(0.5)
    with pytest.raises(WireError):
        qml.QNode(rotation, qml.device("hqnn.jax", wires=["a"]))(0.5)


@pytest.mark.parametrize("method", ["finite-diff", "spsa"])
def test_finite_differences_need_float64(method):
    slope = jax.grad(qml.QNode(rotation, DEVICE, diff_method=method))
    with pytest.raises(DeviceError, match="float32"):
        slope(0.5)
    with jax.enable_x64(True):
        assert slope(0.5) == pytest.approx(-np.sin(0.5), abs=1e-6)
