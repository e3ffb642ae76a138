import jax
import numpy as np
import pennylane as qml
import pytest

from hqnn_jax.circuits import Backend, Circuit, Noise
from hqnn_jax.circuits.readout import sampled_parities
from hqnn_jax.errors import InputError
from hqnn_jax.models import QuantumLayer, circuit_summary, published_shnn
from tests.circuits.reference import CHANNELS, computed, draw_point, expected, qnode, quick

CIRCUIT = Circuit(2, 1, rotation="Y")
X, PARAMS, MIX = draw_point(CIRCUIT, rows=1)
KEY = jax.random.key(0)


def readouts(backend, x=X, circuit=CIRCUIT, **options):
    return QuantumLayer(circuit, backend=backend).apply({"params": PARAMS}, x, **options)


def exact_z(noise=None):
    return np.array(qnode(CIRCUIT, noise)(X[0], PARAMS["weights"]))


def test_noise_at_the_end_equals_the_channels_and_then_the_readout_error():
    noises = [Noise(0.2, channel=name, position="end", readout_error=(0.03, 0.1)) for name in CHANNELS]
    found = quick(lambda: [readouts(Backend(noise=noise))[0] for noise in noises])()
    np.testing.assert_allclose(found, [0.87 * exact_z(noise) + 0.07 for noise in noises], atol=1e-6)


def test_the_published_model_gets_56_channels():
    model = published_shnn(backend=Backend(noise=Noise(0.01)))
    assert circuit_summary(model, n_features=8).n_noise_channels == 56


@pytest.mark.parametrize(
    ("noise", "channel"), [(None, "depolarizing"), (Noise(0.5, channel="bit_flip"), "bit_flip")]
)
def test_the_strength_can_be_traced_vmapped_and_differentiated(noise, channel):
    levels = np.array([0, 0.1, 0.3])
    total = jax.value_and_grad(lambda p: readouts(Backend(noise=noise), noise_level=p).sum())
    values, slopes = quick(jax.vmap(total))(levels)

    def reference(p):
        return exact_z(Noise(p, channel=channel)).sum()

    np.testing.assert_allclose(values, [reference(p) for p in levels], atol=1e-6)
    np.testing.assert_allclose(
        slopes, [(reference(p + 1e-7) - reference(p)) / 1e-7 for p in levels], atol=1e-4
    )


def test_a_level_out_of_range_and_shots_without_a_key_are_refused():
    with pytest.raises(InputError, match="noise_level must be a number from 0 to 1"):
        readouts(Backend(), noise_level=5)
    with pytest.raises(InputError, match="rngs"):
        readouts(Backend(shots=10))


@pytest.mark.parametrize(
    ("backend", "readout"),
    [
        (Backend(shots=20), "all"),
        (Backend(shots=500, noise=Noise(0.05, readout_error=(0.2, 0.05))), "all"),
        (Backend(shots=10), "first"),
        (Backend(qml.device("default.qubit", seed=KEY), shots=20), "all"),
    ],
)
def test_shots_have_the_mean_and_covariance_of_joint_measurements(backend, readout):
    circuit, rows = Circuit(2, 1, rotation="Y", readout=readout), 20_000
    sample = quick(lambda key: readouts(backend, X.repeat(rows, axis=0), circuit, rngs={"shots": key}))
    z = np.asarray(sample(KEY), float)
    np.testing.assert_array_equal(z, sample(KEY))
    assert (z != sample(jax.random.key(1))).mean() > 0.5

    p01, p10 = backend.noise.readout_error if backend.noise else (0, 0)
    confusion = np.array([[1 - p01, p10], [p01, 1 - p10]])
    ideal = qnode(CIRCUIT, backend.noise, probabilities=True)(X[0], PARAMS["weights"])
    probabilities = np.kron(confusion, confusion) @ ideal
    signs = np.array([[1, 1, -1, -1], [1, -1, 1, -1]])[: circuit.n_readouts]
    mean = signs @ probabilities
    covariance = (signs * probabilities) @ signs.T - np.outer(mean, mean)
    assert np.abs(covariance).min() > 0.1
    np.testing.assert_allclose(z.mean(axis=0), mean, atol=4 / np.sqrt(rows * backend.shots))
    np.testing.assert_allclose(np.atleast_2d(np.cov(z.T)) * backend.shots, covariance, atol=0.035)
    counts = (z + 1) * backend.shots / 2
    np.testing.assert_allclose(counts, counts.round(), atol=1e-3)


@pytest.mark.parametrize("shots", [16, 10**6])
def test_sampling_takes_rounded_probabilities_and_keeps_nan(shots):
    rows = np.array([[-1e-8, 1.0000002, 0, 0], [np.nan] * 4, *[[0.5, 0, 0, 0.4999999]] * 5000], np.float32)
    z = np.asarray(quick(lambda key, rows: sampled_parities(key, rows, shots, [[0], [1]], []))(KEY, rows))
    np.testing.assert_array_equal(z[:2], [[1, -1], [np.nan, np.nan]])
    np.testing.assert_array_equal(z[:, 0][2:], z[:, 1][2:])
    assert z[2:, 0].var() * shots == pytest.approx(1, abs=0.08)


def test_gradients_under_shots_are_exact_or_have_the_shift_rules_noise():
    rows, shots = 4000, 25
    point = X.repeat(rows, axis=0), PARAMS, np.tile([1.0, 0.0], (rows, 1))
    exact = expected(CIRCUIT, None, X, PARAMS, point[2][:1])[2:4]

    def by_input(method):
        found = computed(CIRCUIT, Backend(shots=shots, diff_method=method), *point, rngs={"shots": KEY})
        return found[2 * rows : 4 * rows].reshape(rows, 2)

    np.testing.assert_allclose(by_input("best"), np.tile(exact, (rows, 1)), atol=1e-5)
    shifted = by_input("parameter-shift")
    z = np.array(
        [qnode(CIRCUIT)(X[0] + [shift, 0], PARAMS["weights"])[0] for shift in (np.pi / 2, -np.pi / 2)]
    )
    np.testing.assert_allclose(shifted.mean(axis=0), exact, atol=0.01)
    assert shifted[:, 0].var() == pytest.approx((1 - z**2).sum() / (4 * shots), rel=0.1)


def test_the_shift_rule_refuses_what_is_not_an_angle():
    with pytest.raises(InputError, match="backprop"):
        total = jax.grad(lambda p: readouts(Backend(diff_method="parameter-shift"), noise_level=p).sum())
        jax.eval_shape(total, 0.1)


def test_a_device_that_is_no_simulator_takes_its_own_shots():
    class Machine(qml.devices.DefaultQubit):
        name = "lab.machine"

    device = Machine(seed=0)
    with qml.Tracker(device) as tracker:
        z = quick(lambda: readouts(Backend(device, shots=4000)))()
        np.testing.assert_allclose(z[0], exact_z(), atol=0.06)
    assert tracker.totals["shots"] == 4000


@pytest.mark.parametrize(
    ("encoding", "method"),
    [("amplitude", "best"), (qml.AngleEmbedding, "adjoint"), ("iqp", "parameter-shift")],
)
def test_shots_go_with_other_encodings_and_gradients_in_float64(encoding, method):
    circuit = Circuit(2, 1, encoding=encoding)
    x, params, _ = draw_point(circuit)
    backend = Backend(shots=9, diff_method=method, noise=None if method == "adjoint" else Noise(0.1))
    layer = QuantumLayer(circuit, backend=backend)
    total = jax.value_and_grad(lambda p, x: layer.apply({"params": p}, x, rngs={"shots": KEY}).sum(), (0, 1))
    with jax.enable_x64(True):
        leaves = jax.tree.leaves(jax.eval_shape(total, params, x))
    assert [(leaf.shape, leaf.dtype) for leaf in leaves] == [(s, float) for s in [(), (1, 2, 3), x.shape]]


def test_more_shots_than_float32_can_count_are_refused():
    with pytest.raises(InputError, match="at most 10,000,000"):
        Backend(shots=10**8)
