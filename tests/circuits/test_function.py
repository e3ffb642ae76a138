"""Circuit functions and Pauli readouts, against the same function on PennyLane's own simulators."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
import pytest
from pennylane import numpy as anp

from hqnn_jax import diagnostics
from hqnn_jax.circuits import Backend, Circuit, CircuitFunction, Encoding, Noise
from hqnn_jax.circuits.circuit import operations
from hqnn_jax.circuits.inert import reach
from hqnn_jax.errors import InputError
from hqnn_jax.models import VQC, QuantumLayer, count_parameters, execution_plan, separable_control
from tests.circuits.reference import CHANNELS, computed, quick

KEY = jax.random.key(0)


def gates(x, weights, wires):
    for wire in wires:
        qml.RY(weights[wire, 0] * x[wire] + weights[wire, 1], wire)
    qml.CNOT(wires)
    qml.IsingZZ(x[0] * x[2], wires)
    qml.RX(weights[0, 2], wires[0])
    qml.RZ(weights[1, 2], wires[1])


def observables():
    return [qml.Z(0) @ qml.Z(1), qml.Y(0) @ qml.X(1), qml.Z(0), 0.5 * qml.Y(0) - 2 * qml.X(0) + qml.I(0)]


def measuring(x, weights, wires):
    gates(x, weights, wires)
    return [qml.expval(observable) for observable in observables()]


MINE = CircuitFunction(measuring, n_qubits=2, n_inputs=3, weight_shape=(2, 3))
RNG = np.random.default_rng(0)
X, WEIGHTS, MIX = RNG.uniform(-2, 2, (2, 3)), RNG.uniform(-2, 2, (2, 3)), RNG.normal(size=(2, 4))


def noisy_gates(x, weights, noise):
    for gate in qml.tape.make_qscript(gates)(x, weights, [0, 1]).operations:
        qml.apply(gate)
        for wire in gate.wires if noise.position == "all" else ():
            CHANNELS[noise.channel](noise.p, wire)
    for wire in (0, 1) if noise.position == "end" else ():
        CHANNELS[noise.channel](noise.p, wire)


def as_on_hardware(x, weights, noise, word):
    """A word's mean from the bits: change the basis, misread each bit, and multiply the signs."""

    @qml.qnode(qml.device("default.mixed", wires=2))
    def bits():
        noisy_gates(x, weights, noise)
        for wire, letter in word.items():
            getattr(qml, letter).compute_diagonalizing_gates(wire)
        return qml.probs([0, 1])

    p01, p10 = noise.readout_error
    signs = np.array([1, -1]) @ np.array([[1 - p01, p10], [p01, 1 - p10]])
    return bits() @ np.kron(*(signs if wire in word else np.ones(2) for wire in (0, 1)))


def expected_readouts(x, noise):
    return [
        sum(c * as_on_hardware(x, WEIGHTS, noise, word) for word, c in observable.pauli_rep.items())
        for observable in observables()
    ]


@functools.cache
def values_and_gradients():
    node = qml.QNode(measuring, qml.device("default.qubit"))

    def readouts(x, weights):
        return anp.stack([anp.stack(node(row, weights, [0, 1])) for row in x])

    gradients = qml.grad(lambda *point: anp.sum(readouts(*point) * MIX))(anp.array(X), anp.array(WEIGHTS))
    return np.concatenate([np.ravel(part) for part in (readouts(X, WEIGHTS), *gradients)])


@pytest.mark.parametrize(
    "backend", [Backend(), Backend(diff_method="parameter-shift"), Backend("lightning.qubit")], ids=str
)
def test_values_and_gradients_are_pennylanes(backend):
    found = computed(MINE, backend, X, {"weights": WEIGHTS}, MIX)
    np.testing.assert_allclose(found, values_and_gradients(), atol=2e-5)


@pytest.mark.parametrize(
    "noise",
    [
        Noise(0.1, readout_error=(0.05, 0.15)),
        *(Noise(0.2, channel=channel, position="end") for channel in CHANNELS),
        Noise(0.2, channel="amplitude_damping", position="end", readout_error=(0.1, 0.02)),
    ],
)
def test_noise_acts_on_pauli_readouts_as_on_hardware(noise):
    layer = QuantumLayer(MINE, backend=Backend(noise=dataclasses.replace(noise, p=0.5)))
    found = quick(layer.apply)({"params": {"weights": WEIGHTS}}, X[:1], noise.p)
    np.testing.assert_allclose(found[0], expected_readouts(X[0], noise), atol=2e-6)


def test_shots_have_the_mean_and_spread_of_separate_measurement_groups():
    noise, rows, shots = Noise(0.05, readout_error=(0.02, 0.1)), 6000, 20
    layer = QuantumLayer(MINE, backend=Backend(shots=shots, noise=noise))
    apply = quick(lambda x: layer.apply({"params": {"weights": WEIGHTS}}, x, rngs={"shots": KEY}))
    found, means = np.asarray(apply(np.tile(X[0], (rows, 1)))), expected_readouts(X[0], noise)
    z1, y0, x0 = (
        as_on_hardware(X[0], WEIGHTS, noise, qml.pauli.PauliWord(word))
        for word in ({1: "Z"}, {0: "Y"}, {0: "X"})
    )
    variances = [*(1 - np.square(means[:3])), 0.25 * (1 - y0**2) + 4 * (1 - x0**2)]
    assert np.all(np.abs(found.mean(axis=0) - means) < 4 * np.sqrt(np.divide(variances, rows * shots)))
    covariance = np.cov(found.T) * shots
    np.testing.assert_allclose(np.diag(covariance), variances, rtol=0.07)
    # Z0 Z1 and Z0 come from the same bit strings, and Y0 X1 from others.
    np.testing.assert_allclose(covariance[0, 1:3], [0, z1 - means[0] * means[2]], atol=0.05)
    assert diagnostics.plan(MINE).measurement_groups == 3


def test_only_gates_that_hold_the_row_get_a_batch_axis():
    def layered(x, weights, wires):
        qml.StronglyEntanglingLayers(weights[:1], wires)
        qml.RX(np.pi / 2, wires[0])
        qml.StronglyEntanglingLayers(weights[1:] * jnp.where(x[0] > 0, 1.0, 2.0), wires)

    circuit = CircuitFunction(layered, n_qubits=2, weight_shape=(2, 2, 3))
    ops = operations(circuit, [jnp.ones((5, 2))], jnp.ones((2, 2, 3)))
    assert [op.batch_size for op in ops] == [None, None, 5, 5, None, None]
    assert type(ops[1].data[0]) is float


@pytest.mark.parametrize("readout", ["first", "Z0 Z1", ["X0", "Y1"], "Z0 + Z1"])
def test_the_live_weights_are_those_with_a_gradient(readout):
    def exchanging(x, weights, wires):
        gates(x, weights[:2], wires)
        qml.IsingXY(weights[2, 0], wires)

    circuit = CircuitFunction(exchanging, n_qubits=2, n_inputs=3, weight_shape=(3, 3), readout=readout)
    written = {"first": [qml.Z(0)], "Z0 Z1": [qml.Z(0) @ qml.Z(1)], "Z0 + Z1": [qml.Z(0) + qml.Z(1)]}

    @qml.qnode(qml.device("default.qubit"))
    def node(weights):
        exchanging(X[0], weights, [0, 1])
        return qml.expval(qml.sum(*written.get(str(readout), [qml.X(0), 1.7 * qml.Y(1)]), qml.I(0)))

    live = np.abs(qml.grad(node)(anp.array(np.random.default_rng(1).normal(size=(3, 3))))) > 1e-10
    np.testing.assert_array_equal(reach(circuit, 3).live_weights, live)
    head = circuit.n_readouts + 1
    assert count_parameters(VQC(circuit), n_features=3) == (9 + head, live.sum() + head)


def test_a_weight_behind_a_relu_is_live():
    def rectified(x, weights, wires):
        qml.RY(weights @ jax.nn.relu(x.at[0].add(0.1)), wires[0])

    assert reach(CircuitFunction(rectified, n_qubits=1, n_inputs=12, weight_shape=12), 12).live_weights.all()


def test_the_diagnostics_read_a_function():
    model = VQC(MINE)
    assert "NO_ENTANGLEMENT" not in diagnostics.diagnose(model, n_draws=4).codes
    assert "NO_ENTANGLEMENT" in diagnostics.diagnose(separable_control(model), flat_below=None).codes
    assert diagnostics.circuit_summary(MINE).gate_counts == {
        "RY": 2,
        "CNOT": 1,
        "IsingZZ": 1,
        "RX": 1,
        "RZ": 1,
    }
    assert "<Y@X>" in diagnostics.draw(MINE)
    assert diagnostics.plan(model).circuits == 3 * (1 + 2 * 4)
    assert 0 < diagnostics.entangling_capability(MINE, n_draws=8) < 1
    assert not diagnostics.selfcheck(MINE, routes=["hqnn.jax pauli", "default.qubit backprop"])


def test_a_wide_function_runs_on_a_sparse_engine():
    def wide(x, weights, wires):
        qml.AngleEmbedding(weights[0] * x + weights[1], wires, rotation="Y")
        for wire in wires[1:]:
            qml.CZ([wire - 1, wire])

    circuit = CircuitFunction(wide, n_qubits=40, weight_shape=(2, 40), readout=["X0", "X20 Z21"])
    assert execution_plan(VQC(circuit), n_features=40, batch_size=64)[0]["memory_bytes"] < 2**24


def test_other_starts():
    def start(init):
        circuit = Circuit(4, 50, init=init)
        return np.asarray(VQC(circuit).init(KEY, np.zeros((1, 4)))["params"]["quantum"]["weights"])

    assert np.percentile(start("uniform"), [0, 50, 100]) == pytest.approx([0, np.pi, 2 * np.pi], abs=0.3)
    assert (start(jax.nn.initializers.ones) == 1).all()
    with pytest.raises(InputError, match="must return weights of shape"):
        start(lambda key, shape: 1.0)


def test_readouts_are_equal_however_they_are_written():
    written = [qml.Z(1) @ qml.Z(0), qml.expval(qml.Hamiltonian([1e-7, -1 / 3], [qml.X(0), qml.Y(1)]))]
    circuit = Circuit(2, readout=written)
    assert (
        circuit == Circuit(2, readout=("Z(0) @ Z(1)", f"1e-7*X0-{1 / 3}Y1")) == dataclasses.replace(circuit)
    )
    assert circuit.observables[1] == ((1e-7, ((0, "X"),)), (-1 / 3, ((1, "Y"),)))


@pytest.mark.parametrize(
    ("readout", "message"),
    [
        ("frist", "did you mean 'first'"),
        ("Z0, Z1", "Cannot read"),
        ("Z0 2 Z1", "Cannot read"),
        ("Z0 X0", "twice"),
        ("Z2", "wire 2"),
        ("Z0 - Z0", "some wire"),
        ([], "at least one"),
        (qml.Z("a"), "by number"),
        (1j * qml.Z(0), "Hermitian"),
        (qml.Hermitian(np.eye(2), 0), "pauli_decompose"),
    ],
)
def test_bad_readouts_are_refused(readout, message):
    with pytest.raises(InputError, match=message):
        Circuit(2, readout=readout)


@pytest.mark.parametrize(
    ("fn", "message"),
    [
        (lambda x, weights: None, r"fn\(x, weights, wires\)"),
        (lambda weights, x, wires: None, "in that order"),
        (qml.QNode(measuring, qml.device("default.qubit")), "without @qml.qnode"),
        (lambda x, w, wires: qml.RX(w[2], 0), r"weights of shape \(2,\).*IndexError"),
        (lambda x, w, wires: qml.RX(w, 0), "single row"),
        (lambda x, w, wires: qml.RX(w[0], 2), "wire 2"),
        (lambda x, w, wires: qml.RX(np.sin(x[0]), 0), "jax.numpy"),
        (lambda x, w, wires: qml.X(0) if x[0] > 0 else None, "jnp.where"),
        (lambda x, w, wires: qml.probs(wires), "expectation of a Pauli"),
        (lambda x, w, wires: qml.expval(w[0] * qml.Z(0)), "fixed coefficients"),
        (lambda x, w, wires: qml.cond(qml.measure(0), qml.X)(1), "mid-circuit"),
        (lambda x, w, wires: [qml.H(0), qml.AmplitudeEmbedding(x, wires, pad_with=0)], "must come first"),
        (lambda x, w, wires: qml.SqueezingEmbedding(x, wires), "modes of light"),
    ],
)
def test_a_wrong_function_is_refused_when_the_circuit_is_built(fn, message):
    with pytest.raises(InputError, match=message):
        CircuitFunction(fn, n_qubits=2, weight_shape=(2,))


@pytest.mark.parametrize(
    ("encoding", "template"),
    [
        (qml.AngleEmbedding, None),
        (functools.partial(qml.IQPEmbedding, n_repeats=2), None),
        (qml.AmplitudeEmbedding, functools.partial(qml.AmplitudeEmbedding, normalize=True)),
        (functools.partial(qml.AmplitudeEmbedding, pad_with=0.5), None),
        (functools.partial(qml.QAOAEmbedding, weights=np.ones((1, 3))), None),
    ],
)
def test_pennylanes_embeddings_work_as_encodings(encoding, template):
    circuit = Circuit(2, 1, encoding=encoding, entangler=qml.BasicEntanglerLayers, readout="Y0 Z1")
    x, weights = np.random.default_rng(2).normal(size=(2, circuit.n_inputs)), WEIGHTS[:1, :2]

    @qml.qnode(qml.device("default.qubit"))
    def node(row):
        (template or encoding)(row, wires=[0, 1])
        qml.BasicEntanglerLayers(weights, [0, 1])
        return qml.expval(qml.Y(0) @ qml.Z(1))

    found = quick(QuantumLayer(circuit).apply)({"params": {"weights": weights}}, x)
    np.testing.assert_allclose(found[:, 0], [node(row) for row in x], atol=2e-6)
    assert count_parameters(VQC(circuit), n_features=circuit.n_inputs).total == 4


def test_the_remedy_for_the_qaoa_embedding_works():
    circuit = CircuitFunction(qml.QAOAEmbedding, n_qubits=2, weight_shape=qml.QAOAEmbedding.shape(2, 2))

    @qml.qnode(qml.device("default.qubit"))
    def node():
        qml.QAOAEmbedding(X[:, :2], WEIGHTS, [0, 1])
        return qml.expval(qml.Z(0)), qml.expval(qml.Z(1))

    found = quick(QuantumLayer(circuit).apply)({"params": {"weights": WEIGHTS}}, X[:, :2])
    np.testing.assert_allclose(found.T, node(), atol=2e-6)


@pytest.mark.parametrize(
    ("template", "remedy"),
    [
        (qml.AmplitudeEmbedding, "encoding='amplitude'"),
        (qml.BasisEmbedding, "bits times π"),
        (qml.QAOAEmbedding, "CircuitFunction"),
        (qml.DisplacementEmbedding, "AngleEmbedding"),
        (functools.partial(qml.SqueezingEmbedding, c=0.2), "AngleEmbedding"),
    ],
)
def test_the_other_embeddings_are_refused_with_the_remedy(template, remedy):
    with pytest.raises(InputError, match=remedy):
        Encoding(template)
