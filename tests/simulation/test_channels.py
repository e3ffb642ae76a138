"""Channels that the sparse engines take as tables, against `default.mixed`."""

import itertools

import jax
import numpy as np
import pennylane as qml
import pytest
from pennylane import numpy as anp

from hqnn_jax.errors import InputError
from hqnn_jax.simulation.adapter.operations import TwoQubitDepolarizing
from tests.circuits.reference import pauli_channel, quick

RNG = np.random.default_rng(0)
UNEVEN = pauli_channel(RNG.dirichlet([30, *[1] * 15]))
RELAXING = [qml.ThermalRelaxationError(0.1, 5.0, t2, 1.0, 0).kraus_matrices() for t2 in (3.0, 8.0)]
# As Qiskit Aer models a two-qubit gate: a Pauli channel and then relaxation, in one list of operators.
CALIBRATED = [np.kron(a, b) @ k for a, b, k in itertools.product(*RELAXING, UNEVEN)]


def circuit(x, w):
    qml.AngleEmbedding(x, range(3), rotation="Y")
    qml.CNOT([0, 1])
    qml.QubitChannel(UNEVEN, [1, 0])
    qml.Rot(*w[0], 1)
    qml.ThermalRelaxationError(0.2, 4.0, 6.0, 1.0, 1)
    qml.CZ([2, 1])
    qml.QubitChannel(CALIBRATED, [1, 2])
    qml.RX(x[..., 0], 2)
    qml.Rot(*w[1], 0)
    qml.PauliError("Y", 0.1, 0)
    qml.PauliError("XZ", 0.2, [2, 0])
    qml.CNOT([2, 0])
    TwoQubitDepolarizing(0.3, [2, 0])
    qml.ResetError(0.1, 0.05, 0)
    return [qml.expval(observable) for observable in (qml.Z(0), qml.X(1) @ qml.Y(2), qml.Z(2))]


@pytest.fixture(scope="module")
def reference():
    x, w, mix = RNG.normal(size=(2, 3)), RNG.normal(size=(2, 3)), RNG.normal(size=(3, 2))
    node = qml.QNode(circuit, qml.device("default.mixed"))
    values = lambda x, w: anp.stack([anp.stack(node(row, w)) for row in x], axis=1)  # noqa: E731
    gradients = qml.grad(lambda x, w: anp.sum(mix * values(x, w)))(anp.array(x), anp.array(w))
    return (x, w, mix), (values(x, w), *gradients)


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("engine", ["pauli", "chain", "mixed"])
def test_values_and_gradients(engine, reference):
    node = qml.QNode(circuit, qml.device("hqnn.jax", engine=engine))

    def run(x, w, mix):
        values, pull_back = jax.vjp(lambda x, w: jax.numpy.stack(node(x, w)), x, w)
        return values, *pull_back(mix)

    with jax.enable_x64(True):
        for found, wanted in zip(quick(run)(*reference[0]), reference[1], strict=True):
            np.testing.assert_allclose(found, wanted, atol=1e-11)


def test_a_channel_of_another_form_goes_to_the_mixed_engine():
    kraus = [np.sqrt(0.9) * np.eye(4), np.sqrt(0.1) * qml.IsingXX.compute_matrix(0.7)]
    tape = qml.tape.QuantumScript([qml.RY(0.4, 0), qml.QubitChannel(kraus, [0, 1])], [qml.expval(qml.Z(1))])
    assert qml.device("hqnn.jax").plan(tape).engine == "mixed"
    found, wanted = (qml.execute([tape], qml.device(name)) for name in ("hqnn.jax", "default.mixed"))
    np.testing.assert_allclose(found, wanted, atol=1e-12)
    with pytest.raises(InputError, match="pauli engine cannot"):
        qml.device("hqnn.jax", engine="pauli").plan(tape)
