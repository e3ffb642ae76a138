import functools

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
import pytest
from scipy.spatial.distance import cdist

from hqnn_jax.circuits import Circuit, CircuitFunction, Noise
from hqnn_jax.errors import InputError
from hqnn_jax.kernels import alignment, bloch_vectors, fidelity_kernel, nearest_psd, projected_kernel
from hqnn_jax.kernels.gram import sampled_means

A, B = np.random.default_rng(0).uniform(-2, 2, (2, 4, 3))
WIRES = range(3)
WEIGHTS = np.random.default_rng(1).uniform(-2, 2, (2, 3, 3))


def twice(x, wires):
    qml.IQPEmbedding(x, wires, n_repeats=2)


def reuploaded(x, wires):
    for layer in WEIGHTS:
        qml.AngleEmbedding(x, wires)
        for wire in wires:
            qml.CNOT([wire, (wire + 1) % 3])
        for wire in wires:
            qml.Rot(*layer[wire], wire)


def amplitudes(x, wires):
    qml.AmplitudeEmbedding(x, wires[:2], pad_with=0, normalize=True)


def chain(x, wires):
    qml.AngleEmbedding(x, wires, rotation="Y")
    for wire in wires[:-1]:
        qml.CZ([wire, wire + 1])


@pytest.mark.parametrize(
    ("encoding", "options", "gates"),
    [
        ("iqp", {"repeats": 2}, twice),
        (qml.IQPEmbedding, {}, qml.IQPEmbedding),
        ("amplitude", {}, amplitudes),
        (Circuit(3, 2, encoding="reuploading"), {"weights": WEIGHTS}, reuploaded),
        (CircuitFunction(lambda x, w, wires: twice(x, wires), n_qubits=3, weight_shape=(0,)), {}, twice),
    ],
)
def test_the_fidelity_kernel_equals_default_qubit_pair_by_pair(encoding, options, gates):
    @qml.qnode(qml.device("default.qubit", wires=3))
    def state(x):
        gates(x, WIRES)
        return qml.state()

    expected = [[abs(np.vdot(state(a), state(b))) ** 2 for b in B] for a in A]
    np.testing.assert_allclose(fidelity_kernel(encoding, A, B, **options), expected, atol=1e-5)


def test_one_table_gives_what_two_copies_of_it_give():
    np.testing.assert_allclose(
        fidelity_kernel("iqp", A, repeats=2), fidelity_kernel("iqp", A, A, repeats=2), atol=1e-6
    )


def test_rotations_give_the_closed_form_at_a_width_that_no_state_vector_has():
    x, bandwidth = np.random.default_rng(0).normal(size=(4, 40)), np.linspace(0.05, 0.4, 40)
    expected = np.prod(np.cos(bandwidth * (x[:, None] - x) / 2) ** 2, axis=-1)
    np.testing.assert_allclose(fidelity_kernel("angle", x, bandwidth=bandwidth), expected, atol=1e-5)


def test_the_projected_kernel_equals_default_qubit():
    @qml.qnode(qml.device("default.qubit"))
    def means(x):
        twice(0.7 * x, WIRES)
        return [qml.expval(pauli(wire)) for wire in WIRES for pauli in (qml.X, qml.Y, qml.Z)]

    expected = np.exp(-0.4 * cdist([means(a) for a in A], [means(b) for b in B], "sqeuclidean"))
    found = projected_kernel("iqp", A, B, gamma=0.4, bandwidth=0.7, repeats=2)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_the_iqp_vectors_of_128_qubits_and_their_gradient_equal_default_qubit():
    @qml.qnode(qml.device("default.qubit"))
    def means(x):
        qml.IQPEmbedding(x, WIRES)
        return [qml.expval(pauli(wire)) for wire in WIRES for pauli in (qml.X, qml.Y, qml.Z)]

    def among_idle_wires(x):
        return bloch_vectors("iqp", jnp.zeros((1, 128)).at[0, ::50].set(x))[0, ::50].ravel()

    for row in A[:2]:
        np.testing.assert_allclose(among_idle_wires(row), means(row), atol=1e-5)
    np.testing.assert_allclose(jax.jacrev(among_idle_wires)(row), jax.jacrev(means)(row), atol=1e-5)


def test_a_shallow_encoding_of_64_qubits_gives_its_closed_form():
    x = np.random.default_rng(0).normal(size=(3, 64))
    beside = np.pad(np.cos(x), [(0, 0), (1, 1)], constant_values=1)
    vectors = np.hstack([np.sin(x) * beside[:, :-2] * beside[:, 2:], np.cos(x)])
    expected = np.exp(-0.02 * cdist(vectors, vectors, "sqeuclidean"))
    np.testing.assert_allclose(projected_kernel(chain, x, gamma=0.02), expected, atol=1e-5)


@pytest.mark.parametrize(("encoding", "position"), [(chain, "all"), (chain, "end"), ("angle", "all")])
def test_noise_gives_the_overlap_of_default_mixed_states(encoding, position):
    @qml.qnode(qml.device("default.mixed", wires=3))
    def state(x):
        with qml.QueuingManager.stop_recording():
            gates = [(qml.RY if encoding is chain else qml.RX)(x[wire], wire) for wire in WIRES]
            gates += [qml.CZ([0, 1]), qml.CZ([1, 2])] * (encoding is chain)
        for gate in gates:
            qml.apply(gate)
            for wire in gate.wires if position == "all" else ():
                qml.AmplitudeDamping(0.1, wire)
        for wire in WIRES if position == "end" else ():
            qml.AmplitudeDamping(0.1, wire)
        return qml.density_matrix(WIRES)

    expected = np.einsum("aij,bji->ab", *[[state(a) for a in A]] * 2).real
    noise = Noise(0.1, channel="amplitude_damping", position=position)
    np.testing.assert_allclose(fidelity_kernel(encoding, A, noise=noise), expected, atol=1e-5)


def test_readout_error_shrinks_and_shifts_each_mean():
    exact = np.stack([0 * A, -np.sin(A), np.cos(A)], axis=-1)
    read = bloch_vectors("angle", A, noise=Noise(readout_error=(0.02, 0.1)))
    np.testing.assert_allclose(read, (1 + exact) / 2 * 0.96 - (1 - exact) / 2 * 0.8, atol=1e-5)


def test_shots_are_binomial_and_symmetric_and_can_be_repaired():
    x, key = np.random.default_rng(0).normal(size=(60, 3)) / 2, jax.random.key(0)
    exact, drawn = (np.asarray(fidelity_kernel("angle", x, shots=n, key=key)) for n in (None, 50))
    pairs = np.triu_indices(60, 1)
    errors = (drawn - exact)[pairs] / np.sqrt(exact * (1 - exact) / 50 + 1e-6)[pairs]
    assert abs(errors.mean()) < 0.1 and abs(errors.std() - 1) < 0.1
    np.testing.assert_array_equal(drawn, drawn.T)
    repaired = nearest_psd(drawn)
    assert np.linalg.eigvalsh(drawn)[0] < -0.1 and np.linalg.eigvalsh(repaired)[0] > -1e-10
    assert np.linalg.norm(repaired - exact) < np.linalg.norm(drawn - exact)


def test_a_sampled_pauli_mean_has_the_spread_of_its_shots():
    sampled = sampled_means(np.random.default_rng(0).binomial, np.full(5000, 0.6), shots=25)
    assert (sampled.mean(), sampled.std()) == pytest.approx((0.6, 0.8 / 5), abs=0.01)


def test_alignment_has_the_gradient_of_its_closed_form_through_an_encoding():
    y = np.array([0, 1, 1, 1])

    def simulated(scales):
        return alignment(fidelity_kernel(lambda row, wires: chain(row * scales, wires), A), y)

    def closed(scales):
        return alignment(jnp.prod(jnp.cos(scales * (A[:, None] - A) / 2) ** 2, axis=-1), y)

    found, expected = (jax.jit(jax.grad(f))(jnp.array([0.5, 1, 1.5])) for f in (simulated, closed))
    assert np.abs(expected).min() > 1e-3
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (functools.partial(fidelity_kernel, "iqp", A[0]), "at least one row"),
        (functools.partial(fidelity_kernel, "iqp", A, B[:, :2]), "same columns"),
        (functools.partial(fidelity_kernel, "iqq", A), "did you mean 'iqp'"),
        (functools.partial(fidelity_kernel, "iqp", A, shots=10), "key="),
        (functools.partial(fidelity_kernel, "iqp", A, bandwidth=0), "other than 0"),
        (functools.partial(fidelity_kernel, "iqp", A, bandwidth=[1, 2]), "each of the 3"),
        (functools.partial(fidelity_kernel, "iqp", A, weights=WEIGHTS), "layers of a Circuit"),
        (functools.partial(fidelity_kernel, Circuit(3), A), r"shape \(2, 3, 3\)"),
        (functools.partial(fidelity_kernel, "reuploading", A), "needs layers"),
        (functools.partial(fidelity_kernel, "amplitude", A, bandwidth=2), "no effect"),
        (functools.partial(fidelity_kernel, "amplitude", A, repeats=2), "cannot be repeated"),
        (functools.partial(fidelity_kernel, "iqp", A, noise=Noise(readout_error=(0.1, 0))), "readout"),
        (functools.partial(fidelity_kernel, chain, np.ones((4, 40))), "projected kernel"),
        (functools.partial(fidelity_kernel, "iqp", np.ones((60_000, 1))), "landmarks"),
        (functools.partial(projected_kernel, "iqp", A, gamma=-1), "gamma"),
    ],
)
def test_what_cannot_work_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
