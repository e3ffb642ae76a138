import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
import pytest

from hqnn_jax.circuits import Ansatz, Circuit, inert
from hqnn_jax.circuits.inert import reach
from hqnn_jax.models import QuantumLayer, circuit_summary, count_parameters, published_shnn
from tests.circuits.reference import ENCODINGS, ENTANGLERS, draw_point, expected


@pytest.mark.parametrize(
    ("circuit", "count"),
    [
        (published_shnn().circuit, 20),
        (Circuit(8), 8),
        (Circuit(4), 4),
        (Circuit(4, readout="first"), 12),
        (Circuit(4, entangler="strongly_entangling", readout="first"), 12),
        (Circuit(4, entangler="brickwork", readout="first"), 17),
    ],
)
def test_known_counts(circuit, count):
    assert circuit_summary(circuit).n_inert_params == count
    with jax.enable_x64(True):
        assert (~reach.__wrapped__(circuit, circuit.n_qubits).live_weights).sum() == count


@pytest.mark.parametrize(("encoding", "entangler"), list(itertools.product(ENCODINGS, ENTANGLERS)))
def test_the_same_weights_are_inert_on_default_qubit(encoding, entangler):
    for n_qubits, n_layers, rotation, readout in [(4, 2, "X", "first"), (3, 1, "Y", "all")]:
        rotation = rotation if encoding in ("angle", "reuploading") else "X"
        options = {"rotation": rotation, "readout": readout, "input_scales": encoding == "reuploading"}
        circuit = Circuit(n_qubits, n_layers, encoding=encoding, entangler=entangler, **options)
        x, params, mix = draw_point(circuit, seed=5, rows=1)
        live = np.abs(expected(circuit, None, x, params, mix)[mix.size + x.size :]) > 1e-11
        found = reach(circuit, x.size).live_weights.ravel()
        np.testing.assert_array_equal(found, live[: found.size])
        assert count_parameters(QuantumLayer(circuit), n_features=x.size).live == live.sum()


def cancelling(weights, wires):
    """Weight 0 undoes itself, 1 is unused, 2 and 3 act, and 4 turns a singlet, which no rotation changes."""
    w = weights[0]
    qml.RY(jnp.sin(w[0]), 0)
    qml.RY(-np.sin(w[0]), 0)
    qml.CRot(w[2], w[3] ** 2, 0.3, [0, 1])
    qml.X(2)
    qml.X(3)
    qml.H(2)
    qml.CNOT([2, 3])
    qml.RY(w[4], 2)
    qml.RY(w[4], 3)
    qml.CNOT([2, 3])


def test_weights_that_cancel_are_inert():
    circuit = Circuit(
        4,
        1,
        encoding=lambda x, wires: qml.AngleEmbedding(x[:2], wires[:2]),
        entangler=Ansatz(cancelling, shape=lambda n_layers, n_qubits: (1, 5)),
    )
    assert reach(circuit, 4).live_weights.tolist() == [[False, False, True, True, False]]


def test_a_wide_circuit_with_narrow_light_cones_is_counted_exactly():
    summary = circuit_summary(Circuit(64, entangler="brickwork"))
    assert (summary.n_inert_params, summary.inert_is_exact) == (64, True)


def test_the_device_finds_the_same_weights_where_numpy_gives_up(monkeypatch):
    circuit = published_shnn().circuit
    live = reach(circuit, 8).live_weights
    monkeypatch.setattr(inert, "MAX_WIRES", 2)
    found = reach.__wrapped__(circuit, 8)
    assert found.exact
    np.testing.assert_array_equal(found.live_weights, live)


def test_the_light_cone_bound_is_a_bound_and_says_so(monkeypatch):
    summary = circuit_summary(Circuit(30, 8, entangler="strongly_entangling"))
    assert not summary.inert_is_exact
    assert "at least" in str(summary)
    monkeypatch.setattr(inert, "MAX_WIRES", 2)
    monkeypatch.setattr(inert, "_reach_on_device", lambda circuit, n_inputs: None)
    bound = reach.__wrapped__(published_shnn().circuit, 8)
    assert (bound.exact, (~bound.live_weights).sum()) == (False, 16)
