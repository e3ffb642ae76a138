"""Exported circuits, read by Qiskit and by PennyLane's tools."""

import flax.linen as nn
import numpy as np
import pennylane as qml
import pytest
from pennylane import numpy as anp
from qiskit import qasm3
from qiskit.quantum_info import Statevector
from scipy.stats import unitary_group

from hqnn_jax.circuits import Circuit, CircuitFunction
from hqnn_jax.errors import InputError
from hqnn_jax.export import as_qnode, circuit_angles, circuit_inputs, to_openqasm
from hqnn_jax.models import MLP, VQC, QuantumLayer, SerialHybrid
from hqnn_jax.training import TrainedModel
from tests.circuits.reference import quick, random_params

X = np.random.default_rng(0).normal(size=(2, 3))


def every_gate(x, weights, wires):
    for wire in wires:
        qml.U3(x[wire], weights[wire], 0.3, wire)
    for gate in (qml.X, qml.H, qml.S, qml.Y, qml.SX, qml.T, qml.Z, qml.adjoint(qml.S), qml.adjoint(qml.T)):
        gate(0)
        qml.CRY(0.7, [0, 1])
    for gate in (qml.CY, qml.CH, qml.CZ, qml.SWAP, qml.ISWAP):
        gate([2, 0])
    for gate in (qml.CRX, qml.CRZ, qml.ControlledPhaseShift, qml.IsingXY):
        gate(weights[3] * x[0] + x[1], [1, 2])
    qml.Barrier(wires)
    qml.Toffoli([2, 0, 1])
    qml.CSWAP(wires)
    qml.PhaseShift(x[2], 0)
    qml.GlobalPhase(x[0])
    qml.ctrl(qml.GlobalPhase(x[1]), 1)
    qml.QubitUnitary(unitary_group.rvs(4, random_state=0), [1, 0])


def evolutions(x, weights, wires):
    qml.AngleEmbedding(x, wires, rotation="Y")
    qml.evolve(qml.X(0) @ qml.Y(1), x[0])
    qml.adjoint(qml.evolve(0.5 * qml.Y(1) @ qml.X(2), weights[0]))
    qml.ctrl(qml.evolve(qml.X(0), x[1] * weights[1]), 2)
    qml.exp(qml.X(1) @ qml.X(2), 1j * x[2])


def trained(model, n_features=3):
    return TrainedModel(model=model, params=random_params(model, n_features), n_features=n_features)


def mean_sign(program, wires):
    """The mean product of the signs of these bits of c."""
    measured = {
        program.find_bit(step.clbits[0]).index: program.find_bit(step.qubits[0]).index
        for step in program.data
        if step.name == "measure"
    }
    state = Statevector(program.remove_final_measurements(inplace=False))
    chances = state.probabilities_dict([measured[wire] for wire in wires])
    return sum(chance * (-1) ** bits.count("1") for bits, chance in chances.items())


@pytest.mark.parametrize(
    ("circuit", "groups"),
    [
        (Circuit(3, 2, encoding="reuploading", input_scales=True), [[[0], [1], [2]]]),
        (Circuit(3, 1, encoding="iqp", readout="Y0 X2", entangler="hardware_efficient"), [[[0, 2]]]),
        (Circuit(2, 1, encoding="amplitude"), [[[0], [1]]]),
        (
            CircuitFunction(every_gate, n_qubits=3, weight_shape=4, readout=["X0 Y1", "Z2", "Y0 Z1"]),
            [[[0, 1], [2]], [[0, 1]]],
        ),
        (CircuitFunction(evolutions, n_qubits=3, weight_shape=2), [[[0], [1], [2]]]),
    ],
    ids=["reuploading", "iqp", "amplitude", "function", "evolutions"],
)
def test_qiskit_and_the_qnode_give_our_readouts(circuit, groups):
    model = trained(QuantumLayer(circuit, frozen=circuit.n_qubits == 2))
    ours, angles = np.asarray(quick(model.model.apply)(model.params, X)), circuit_angles(model, X)
    for_row = [qasm3.loads(to_openqasm(model, X[1], readout_group=g)) for g in range(len(groups))]
    general = [qasm3.loads(to_openqasm(model, readout_group=g)) for g in range(len(groups))]
    bound = [program.assign_parameters(angles.to_numpy()[0]) for program in general]
    for programs, readouts in zip([bound, for_row], ours, strict=True):
        found = [mean_sign(p, wires) for p, words in zip(programs, groups, strict=True) for wires in words]
        np.testing.assert_allclose(found, readouts, atol=5e-6)
    node = as_qnode(model, device="default.qubit")
    np.testing.assert_allclose(node(circuit_inputs(model, X)[0]), ours[0], atol=5e-6)


def test_pennylanes_tools_take_the_qnode():
    model = trained(SerialHybrid(Circuit(2, 1)))
    node, x, params = as_qnode(model), circuit_inputs(model, X), model.params["params"]
    readouts = np.transpose(node(x))
    np.testing.assert_allclose(
        readouts @ params["head"]["kernel"][:, 0] + params["head"]["bias"], model.logits(X), atol=2e-6
    )
    assert qml.specs(node)(x[0]).resources.gate_types == {"RX": 2, "CNOT": 2, "Rot": 2}
    assert qml.draw(node)(x[0]).count("Rot") == 2
    node = as_qnode(model, device="default.mixed")
    np.testing.assert_allclose(qml.compile(node)(x[0]), readouts[0], atol=1e-9)
    noisy = qml.noise.insert(node, qml.DepolarizingChannel, 0.3, position="end")
    np.testing.assert_allclose(noisy(x[0]), 0.6 * readouts[0], atol=1e-6)
    weights = anp.array(params["quantum"]["weights"], float)
    shifted = qml.gradients.param_shift(node)(x[0], weights)[0]
    np.testing.assert_allclose(shifted, qml.grad(lambda w: node(x[0], w)[0])(weights), atol=1e-9)


class Stacked(nn.Module):
    @nn.compact
    def __call__(self, x):
        return QuantumLayer(Circuit(1, 1))(2 * QuantumLayer(Circuit(3, 0, readout="first"))(x))[:, 0]


def test_a_later_layer_gets_the_readouts_of_the_earlier():
    model = trained(Stacked())
    np.testing.assert_allclose(circuit_inputs(model, X, layer=1), 2 * np.cos(X[:, :1]), atol=1e-6)
    with pytest.raises(InputError, match="layer=0"):
        to_openqasm(model)


def of_function(fn, **settings):
    return trained(VQC(CircuitFunction(fn, n_qubits=3, weight_shape=1, **settings)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: to_openqasm(VQC()), "trained model is needed"),
        (lambda: as_qnode(trained(MLP())), "no quantum layer"),
        (lambda: as_qnode(Circuit(3))(X[0]), r"weights of shape \(2, 3, 3\)"),
        (lambda: to_openqasm(trained(VQC(Circuit(3))), X), "one row"),
        (lambda: to_openqasm(trained(VQC(Circuit(3, readout=["X0", "Z0"])))), "0 measures X0; 1 measures Z0"),
        (lambda: to_openqasm(of_function(lambda x, w, wires: qml.BitFlip(0.1, 0))), "no BitFlip"),
        (lambda: circuit_angles(of_function(lambda x, w, wires: qml.RX(x[0] ** 0.5, 0)), -X), "Row 1 gives"),
    ],
)
def test_what_cannot_be_exported_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.filterwarnings("ignore:The Operator.generator")
def test_an_evolution_without_gates_is_refused_in_a_sentence():
    circuit = CircuitFunction(
        lambda x, w, wires: qml.evolve(qml.X(0) + qml.Z(0) @ qml.Y(1), x[0]), n_qubits=3, weight_shape=1
    )
    with pytest.raises(InputError, match="OpenQASM has no Evolution"):
        to_openqasm(trained(QuantumLayer(circuit)))
