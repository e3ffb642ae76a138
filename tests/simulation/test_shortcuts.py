"""The forms that engines take only for some circuits, each against default.qubit."""

import jax
import numpy as np
import pennylane as qml
import pytest

from hqnn_jax.simulation.adapter.measuring import translate
from hqnn_jax.simulation.arrays import add_up
from hqnn_jax.simulation.device import GateLayer
from hqnn_jax.simulation.engines import chain, pauli, statevector
from hqnn_jax.training.forward import unoptimised
from tests.circuits.reference import quick
from tests.simulation.circuits import computed, expected, stacked


def ring(upload=None, measure=lambda n: [qml.expval(qml.Z(wire)) for wire in range(n)]):
    """The default circuit, which uploads again with the gate `upload` before each later layer."""

    def circuit(x, w):
        n = x.shape[-1]
        for layer in range(len(w)):
            if upload or not layer:
                GateLayer(x, gate=upload or "RX", wires=range(n))
            for wire in range(n):
                qml.CNOT([wire, (wire + 1) % n])
            GateLayer(w[layer], gate="Rot", wires=range(n))
        return measure(n)

    return circuit


def point(n, layers, rows=2):
    rng = np.random.default_rng(n)
    return rng.uniform(-3, 3, (rows, n)), rng.uniform(-3, 3, (layers, n, 3))


def program(circuit, x, w):
    return translate(qml.tape.make_qscript(circuit)(x, w)).program


def assert_exact(circuit, x, w, **options):
    np.testing.assert_allclose(
        computed(circuit, x, w, **options), expected(circuit, x, w), rtol=0, atol=1e-10
    )


@pytest.mark.parametrize(("upload", "gradient", "n_stages"), [("RX", "backprop", 2), ("RY", "adjoint", 3)])
def test_reuploading_on_complex_blocks_of_unequal_width(upload, gradient, n_stages):
    circuit, (x, w) = ring(upload), point(5, 2)
    # Zero weights are where Euler angles would have no gradient.
    w[0, :2] = 0
    engine = statevector.prepare(program(circuit, x, w))
    assert not engine.real and sum(map(len, engine.segments)) == n_stages
    assert_exact(circuit, x, w, engine="statevector", gradient=gradient)


def brickwork(x, w):
    GateLayer(x, gate="RX", wires=range(8))
    for layer in w:
        for wire in (0, 2, 4, 6, 1, 3, 5):
            qml.CNOT([wire, wire + 1])
        GateLayer(layer, gate="Rot", wires=range(8))
    return [qml.expval(qml.Z(wire)) for wire in range(8)]


def test_observables_share_their_strings_on_a_shifted_tree():
    x, w = point(8, 2)
    engine = pauli.prepare(program(brickwork, x, w), 10_000)
    # Unshared and unshifted, the levels have 33, 82 and 144 products.
    assert [level.size for level in engine.levels] == [33, 49, 93]
    assert_exact(brickwork, x, w, engine="pauli")


def test_short_loops_on_one_thread_change_no_value_and_no_derivative():
    (x, w), mixture = point(8, 2, rows=256), np.random.default_rng(0).normal(size=(256, 8))

    def results(engine):
        function = stacked(brickwork, qml.device("hqnn.jax", engine=engine))

        def of_one(w):
            values, pull = jax.vjp(function, x, w)
            return values, pull(mixture / 16), jax.jvp(lambda x: function(x, w), (x,), (x / 3,))[1]

        lowered = jax.jit(jax.vmap(of_one)).lower(np.stack([w, -w]))
        return lowered.as_text(), jax.tree.leaves(lowered.compile(unoptimised())(np.stack([w, -w])))

    (text, found), (_, wanted) = results("pauli"), results("chain")
    assert "dynamic_update_slice" in text or jax.default_backend() != "cpu"
    for mine, theirs in zip(found, wanted, strict=True):
        np.testing.assert_allclose(mine, theirs, rtol=0, atol=2e-5)


def test_real_blocks_of_unequal_width():
    circuit, (x, w) = ring(), point(5, 2)
    assert statevector.prepare(program(circuit, x, w)).real
    assert_exact(circuit, x, w, engine="statevector")


def test_the_x_basis_keeps_the_global_phase():
    circuit, (x, w) = ring("RX", lambda n: qml.state()), point(3, 3)
    assert len(statevector.prepare(program(circuit, x, w)).segments[0]) == 3
    found = quick(qml.QNode(circuit, qml.device("hqnn.jax")))(x, w)
    np.testing.assert_allclose(
        found, qml.QNode(circuit, qml.device("default.qubit"))(x, w), rtol=0, atol=1e-5
    )


def test_the_circuits_matrix_serves_many_rows():
    assert_exact(ring(), *point(2, 2, rows=10), engine="statevector")


def test_pauli_strings_in_halves():
    assert pauli.prepare(program(ring(), *point(4, 2)), 10_000).pairs
    assert_exact(ring(), *point(4, 2), engine="pauli")


def test_a_chain_with_fused_ends_has_no_scatter_on_a_gpu(monkeypatch):
    circuit, (x, w) = ring(), point(6, 2)
    engine = chain.prepare(program(circuit, x, w), 10_000)
    assert [len(stretch.edges.source) for stretch in engine.stretches] == [1, 2, 1]
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert_exact(circuit, x, w, engine="chain")
    function, wider = stacked(circuit, qml.device("hqnn.jax")), point(8, 2)
    gradient = jax.jit(jax.grad(lambda x, w: function(x, w).sum(), (0, 1)))
    assert "stablehlo.scatter" not in gradient.lower(*wider).as_text()


def test_sums_without_a_scatter(monkeypatch):
    rng = np.random.default_rng(0)
    target, terms = np.minimum(rng.geometric(0.3, 1000), 30), rng.integers(-9, 9, (1000, 2)).astype("float32")
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    found = quick(lambda terms: add_up(terms, target, 40))(terms)
    np.testing.assert_array_equal(found.T, [np.bincount(target, column, 40) for column in terms.T])
