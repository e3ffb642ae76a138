"""A `qml.NoiseModel` and two-qubit rates, against `qml.add_noise` on `default.mixed`."""

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
import pytest
from pennylane import numpy as anp
from pennylane.noise import meas_eq, op_eq, op_in, partial_wires, wires_eq, wires_in

from hqnn_jax.circuits import Backend, Circuit, CircuitFunction, Noise
from hqnn_jax.errors import InputError
from hqnn_jax.experiments import NoiseSweep
from hqnn_jax.models import VQC, QuantumLayer, circuit_summary, execution_plan
from hqnn_jax.settings import describe, rebuild
from tests.circuits.reference import computed, draw_point, pauli_channel, plain_gates, quick

pytestmark = pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")

CIRCUIT = Circuit(2, 1, rotation="Y")
X, PARAMS, MIX = POINT = draw_point(CIRCUIT)
KEY = jax.random.key(0)
EACH_Z = [qml.Z(0), qml.Z(1)]


def depolarizing_pair(p):
    return pauli_channel([1 - p, *[p / 15] * 15])


def relax(op, t1, **_):
    for wire in op.wires:
        qml.ThermalRelaxationError(0.05, t1 + wire % 2, 4.0, 0.2 * len(op.wires), wires=wire)


def misread(measurement, **_):
    for wire in measurement.wires:
        qml.GeneralizedAmplitudeDamping(0.1 + 0.1 * (wire % 2), 0.2, wires=wire)


def device_model(p=0.05):
    rules = {
        op_eq(qml.CNOT): lambda op, **_: qml.QubitChannel(depolarizing_pair(p), op.wires),
        op_in([qml.RY, qml.Rot, qml.CNOT]): relax,
        op_eq(qml.RY) & wires_in([0]): partial_wires(qml.BitFlip, 0.03),
    }
    return qml.NoiseModel(rules, meas_map={meas_eq(qml.expval): misread}, t1=3.0)


def reference(model, observables=EACH_Z):
    """The readouts of `CIRCUIT` for one row, and their gradients, from PennyLane alone."""

    def circuit(x, weights):
        with qml.QueuingManager.stop_recording():
            gates = plain_gates(CIRCUIT, None, x, weights)
        for gate in gates:
            qml.apply(gate)
        return [qml.expval(observable) for observable in observables]

    node = qml.add_noise(qml.QNode(circuit, qml.device("default.mixed", wires=2)), model)
    return lambda x=X, weights=PARAMS["weights"]: anp.stack([anp.stack(node(row, weights)) for row in x])


def with_gradients(values):
    gradients = qml.grad(lambda *point: anp.sum(values(*point) * MIX))(
        anp.array(X), anp.array(PARAMS["weights"])
    )
    return np.concatenate([np.ravel(part) for part in (values(), *gradients)])


def readouts(backend, circuit=CIRCUIT, x=X, **options):
    return quick(lambda x: QuantumLayer(circuit, backend=backend).apply({"params": PARAMS}, x, **options))(x)


@pytest.fixture(scope="module")
def wanted():
    return with_gradients(reference(device_model()))


@pytest.mark.parametrize(
    ("engine", "method"), [("chain", "best"), ("pauli", "parameter-shift"), (None, "best")]
)
def test_a_device_model_is_exact(engine, method, wanted):
    device = qml.device("hqnn.jax", engine=engine) if engine else "default.mixed"
    with jax.enable_x64(True):
        found = computed(CIRCUIT, Backend(device, diff_method=method, noise=device_model()), *POINT)
    np.testing.assert_allclose(found, wanted, atol=1e-11)


@pytest.mark.parametrize("noise", [device_model(), Noise(0.001, two_qubit_p=0.01)])
def test_a_wide_circuit_stays_on_a_sparse_engine(noise):
    model = VQC(Circuit(24, 2, rotation="Y", entangler="brickwork"), backend=Backend(noise=noise))
    assert execution_plan(model, n_features=24, batch_size=4)[0]["engine"] in ("pauli", "chain")


def test_noise_may_follow_the_angle_and_come_before_the_gate():
    def drift(op, **_):
        qml.AmplitudeDamping(0.1, op.wires)
        qml.apply(op)
        qml.RY(0.05 * op.data[0], op.wires)
        qml.DepolarizingChannel(0.02 * op.data[0] ** 2, op.wires)

    model = qml.NoiseModel({op_in([qml.RY, qml.Rot]): drift})
    found = computed(CIRCUIT, Backend(noise=model), *POINT)
    np.testing.assert_allclose(found, with_gradients(reference(model)), atol=2e-6)


@pytest.mark.parametrize(
    ("rule", "device"),
    [
        (misread, "default.qubit"),
        (lambda m, **_: [qml.RX(0.3, m.wires[0]), qml.PauliError("XX", 0.1, [0, 1])], "hqnn.jax"),
    ],
)
def test_readout_rules_with_any_observables(rule, device):
    observables = [qml.Z(0) @ qml.Z(1), qml.Y(1), qml.X(0) - 0.5 * qml.Z(0)]
    model = qml.NoiseModel({}, meas_map={meas_eq(qml.expval): rule})
    circuit = Circuit(2, 1, rotation="Y", readout=observables)
    found = readouts(Backend(device, noise=model), circuit)
    np.testing.assert_allclose(found, reference(model, observables)(), atol=1e-6)


def test_shots_have_the_mean_and_covariance_of_the_misread_bits():
    shots, rows = 30, 20_000
    backend = Backend(qml.device("hqnn.jax", engine="pauli"), shots=shots, noise=device_model())
    z = np.asarray(readouts(backend, x=X[:1].repeat(rows, axis=0), rngs={"shots": KEY}), float)
    *mean, both = reference(device_model(), [*EACH_Z, qml.Z(0) @ qml.Z(1)])()[0]
    covariance = np.array([[1, both], [both, 1]]) - np.outer(mean, mean)
    assert abs(covariance[0, 1]) > 0.08
    np.testing.assert_allclose(z.mean(axis=0), mean, atol=4 / np.sqrt(rows * shots))
    np.testing.assert_allclose(np.cov(z.T) * shots, covariance, atol=0.035)


def rates(p, two_qubit_p, joint=True):
    def after_cnot(op, **_):
        if joint:
            return qml.QubitChannel(depolarizing_pair(two_qubit_p), op.wires)
        return [qml.AmplitudeDamping(two_qubit_p, wire) for wire in op.wires]

    one_wire = partial_wires(qml.AmplitudeDamping, p)
    return qml.NoiseModel({op_eq(qml.CNOT): after_cnot, op_in([qml.RY, qml.Rot]): one_wire})


@pytest.mark.parametrize(
    ("device", "kind"),
    [("hqnn.jax", "depolarizing"), ("default.mixed", "depolarizing"), ("hqnn.jax", "each_wire")],
)
def test_two_qubit_rates_keep_their_ratio_in_a_sweep(device, kind):
    noise = Noise(0.01, channel="amplitude_damping", two_qubit_p=0.1, two_qubit_channel=kind)
    sweep = NoiseSweep([0, 0.03], channel="amplitude_damping")
    (swept, _), _ = sweep.variants(QuantumLayer(CIRCUIT, backend=Backend(device, noise=noise))).values()
    found = quick(jax.vmap(lambda p: swept.apply({"params": PARAMS}, X, noise_level=p)))(jnp.array([0, 0.02]))
    wanted = [reference(rates(p, 10 * p, joint=kind == "depolarizing"))() for p in (0.0, 0.02)]
    np.testing.assert_allclose(found, wanted, atol=2e-6)


def test_a_level_adds_to_a_model():
    model = rates(0.1, 0.2)
    added = {op_in([qml.RY, qml.Rot, qml.CNOT]): partial_wires(qml.DepolarizingChannel, 0.05)}
    found = readouts(Backend(noise=model), noise_level=0.05)
    np.testing.assert_allclose(found, reference(model + added)(), atol=1e-6)


def test_a_gate_on_three_wires_counts_as_its_two_qubit_gates():
    def toffoli(x, weights, wires):
        qml.RY(x[0] * weights[0], wires[0])
        qml.Toffoli(wires)

    circuit = CircuitFunction(toffoli, n_qubits=3, weight_shape=(1,))
    model = VQC(circuit, backend=Backend(noise=Noise(two_qubit_p=0.01)))
    assert circuit_summary(model, n_features=3).n_noise_channels == 6


def test_a_backend_keeps_the_rules_that_it_was_given():
    used = device_model()
    backend = Backend(noise=used)
    circuit_summary(VQC(CIRCUIT, backend=backend), n_features=2)
    assert backend.noise.digest == Noise(model=used).digest == Noise(model=device_model()).digest
    again = rebuild(describe(backend), [Backend, Noise, used])
    assert again.noise.digest == backend.noise.digest
    used.model_map[op_eq(qml.CZ)] = relax
    others = [Backend(noise=other) for other in (used, device_model(0.06), device_model() + {"t1": 5.0})]
    assert all(backend != other and backend.noise.digest != other.noise.digest for other in others)
    assert len(backend.noise.model.model_map) == 3


@pytest.mark.parametrize(
    ("rule", "device", "message"),
    [
        (lambda op, **_: qml.BitFlip(0.1, 5), "hqnn.jax", "acts on wire 5"),
        (lambda op, **given: qml.BitFlip(given["rate"], 0), "hqnn.jax", "fails on RY. KeyError"),
        (lambda op, **_: qml.BitFlip(0.1 if op.data[0] > 0 else 0.2, 0), "hqnn.jax", "jnp.where"),
        (lambda op, **_: qml.BitFlip(0.1, 0), "lightning.qubit", "cannot apply noise"),
    ],
)
def test_a_model_that_cannot_run_is_refused_by_the_plan(rule, device, message):
    model = VQC(CIRCUIT, backend=Backend(device, noise=qml.NoiseModel({op_eq(qml.RY): rule})))
    with pytest.raises(InputError, match=message):
        execution_plan(model, n_features=2, batch_size=4)


FLIP = partial_wires(qml.BitFlip, 0.1)
ALONG_A_LINE = {op_eq(qml.CNOT) & wires_eq([i, i + 1]): FLIP for i in range(3)}


@pytest.mark.parametrize(
    ("noise", "message"),
    [
        (qml.NoiseModel({op_eq(qml.RZ): FLIP}), r"matches a gate of this circuit \(RX, CNOT, Rot\)"),
        (qml.NoiseModel({}, meas_map={meas_eq(qml.counts): misread}), "meas_map matches a readout"),
        (qml.NoiseModel(ALONG_A_LINE), r"none for CNOT on wires \[3, 0\]"),
        (qml.NoiseModel({op_in([qml.RX, qml.Rot, qml.CZ]): FLIP}), r"rule for CZ .* none for CNOT"),
        (qml.NoiseModel({op_in([qml.SX, qml.CNOT]): FLIP}), r"rule for SX .* none for RX"),
    ],
)
def test_a_model_that_gates_would_escape_is_refused(noise, message):
    with pytest.raises(InputError, match=message):
        execution_plan(VQC(Circuit(4, 1), backend=Backend(noise=noise)), n_features=4, batch_size=4)


def test_a_model_that_fits_the_circuit_or_frees_a_pair_on_purpose_is_taken():
    line, free = qml.NoiseModel(ALONG_A_LINE), {op_eq(qml.CNOT): lambda op, **_: None}
    models = [
        VQC(Circuit(4, 1, entangler="brickwork"), backend=Backend(noise=line)),
        VQC(Circuit(4, 1), backend=Backend(noise=line + free)),
        VQC(Circuit(4, 1, separable=True), backend=Backend(noise=line)),
    ]
    assert [circuit_summary(model).n_noise_channels for model in models] == [6, 6, 0]


def zz(x, weights, wires):
    qml.RY(x[0], 0), qml.RY(x[1], 1), qml.MultiRZ(x[0] * x[1], wires), qml.RX(weights.sum(), 0)


def embedding(x, weights, wires):
    qml.IQPEmbedding(x, wires), qml.RX(weights.sum(), 0)


@pytest.mark.parametrize(
    ("gates", "condition"),
    [(zz, op_in([qml.RY, qml.MultiRZ, qml.CNOT])), (zz, wires_in([0, 1])), (embedding, op_eq(qml.MultiRZ))],
)
def test_a_rule_for_multirz_is_that_of_add_noise(gates, condition):
    model = qml.NoiseModel({condition: partial_wires(qml.AmplitudeDamping, 0.2)})

    @qml.qnode(qml.device("default.mixed", wires=2))
    def theirs(row):
        gates(row, PARAMS["weights"], [0, 1])
        return qml.expval(qml.Z(0)), qml.expval(qml.Z(1))

    circuit = CircuitFunction(gates, n_qubits=2, weight_shape=CIRCUIT.weight_shape)
    wanted = [qml.add_noise(theirs, model)(row) for row in X]
    np.testing.assert_allclose(readouts(Backend(noise=model), circuit), wanted, atol=2e-6)


def test_the_iqp_encoding_and_the_plain_rate_see_the_gates_of_a_pair():
    everywhere = qml.NoiseModel({wires_in([0, 1]): FLIP})
    # Two H, two RZ, and CNOT, RZ, CNOT.
    assert (
        circuit_summary(
            VQC(Circuit(2, 0, encoding="iqp"), backend=Backend(noise=everywhere))
        ).n_noise_channels
        == 9
    )
    own = CircuitFunction(zz, n_qubits=2, weight_shape=(1,))
    noises = Noise(0.1), Noise(0.1, model=qml.NoiseModel({op_eq(qml.MultiRZ): FLIP}))
    counts = [circuit_summary(VQC(own, backend=Backend(noise=noise))).n_noise_channels for noise in noises]
    assert counts == [8, 10]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Noise(0.1, two_qubit_p=2), "two_qubit_p must be"),
        (lambda: Noise(0.1, two_qubit_p=0.2, position="end"), "position='all'"),
        (lambda: Noise(0.1, two_qubit_channel="each_wire"), "add two_qubit_p"),
        (lambda: Noise(model={}), "qml.NoiseModel"),
        (lambda: Noise(device_model()), "Noise\\(model="),
        (lambda: readouts(Backend(noise=Noise(0.01, two_qubit_p=0.1)), noise_level=0.2), "up to 0.1"),
    ],
)
def test_bad_settings(build, message):
    with pytest.raises(InputError, match=message):
        build()
