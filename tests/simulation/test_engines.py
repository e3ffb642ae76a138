"""Each engine against PennyLane's simulators. tests/benchmarks/random_circuits.py draws many more."""

from functools import cache

import jax
import numpy as np
import pennylane as qml
import pytest

from tests.circuits.reference import quick
from tests.simulation.circuits import (
    ROUTES,
    TOLERANCES,
    arguments,
    computed,
    expected,
    plan_tape,
    random_circuit,
)

KINDS = {
    "plain": {},
    "reuploading": {"reupload": True},
    "dense": {"dense": True},
    "noisy": {"noisy": True},
    "noisy reuploading": {"noisy": True, "reupload": True},
    "noisy dense": {"noisy": True, "dense": True},
}


@cache
def case(kind):
    seed = list(KINDS).index(kind)
    circuit, point = random_circuit(seed, n_gates=10, **KINDS[kind]), arguments(seed, n_gates=10)
    reference = expected(circuit, *point, noisy="noisy" in kind)
    assert (abs(reference) > 1e-3).mean() > 0.4
    return circuit, point, reference


@pytest.mark.parametrize(
    ("route", "kind", "precision", "batching"),
    [
        ("pauli", "plain", "float64", "vmap"),
        ("pauli", "noisy", "float32", "batch"),
        ("pauli", "noisy reuploading", "float64", "batch"),
        ("chain", "plain", "float32", "batch"),
        ("chain", "noisy", "float64", "vmap"),
        ("chain", "noisy reuploading", "float64", "batch"),
        ("statevector", "plain", "float32", "vmap"),
        ("statevector", "dense", "float64", "batch"),
        ("statevector", "reuploading", "float64", "batch"),
        ("adjoint", "dense", "float64", "vmap"),
        ("adjoint", "reuploading", "float32", "batch"),
        ("mixed", "noisy", "float32", "vmap"),
        ("mixed", "noisy dense", "float64", "batch"),
        ("mixed", "noisy reuploading", "float64", "batch"),
    ],
)
def test_values_and_gradients_equal_pennylanes(route, kind, precision, batching):
    # Each route has one float32 case, which compiles as it does for users, with XLA's optimisation on.
    jit = jax.jit if precision == "float32" else quick
    circuit, point, reference = case(kind)
    found = computed(circuit, *point, precision, mapped=batching == "vmap", jit=jit, **ROUTES[route])
    np.testing.assert_allclose(found, reference, rtol=0, atol=TOLERANCES[precision])


def ladder(x, w):
    qml.AngleEmbedding(x, wires=range(4))
    qml.StronglyEntanglingLayers(w.reshape(-1, 4, 3), wires=range(4))
    return [qml.expval(qml.Z(0)), qml.expval(qml.X(2))]


def test_adjoint_equals_backprop_after_many_layers():
    point = arguments(0, n_gates=4 * 12)
    adjoint, backprop = (computed(ladder, *point, **ROUTES[route]) for route in ("adjoint", "statevector"))
    np.testing.assert_allclose(adjoint, backprop, rtol=0, atol=1e-12)


@pytest.mark.parametrize("route", ["pauli", "adjoint"])
def test_chunks_of_rows_change_nothing(route):
    point = arguments(1, n_gates=4, rows=7)
    tape = qml.tape.make_qscript(ladder)(*point)
    with jax.enable_x64(True):
        limit = plan_tape(tape, batch_size=3, **ROUTES[route]).memory_bytes
        assert plan_tape(tape, memory_limit=limit, **ROUTES[route]).chunk_rows == 3
    found = computed(ladder, *point, memory_limit=limit, **ROUTES[route])
    np.testing.assert_allclose(found, expected(ladder, *point), rtol=0, atol=1e-10)


def pair(angles):
    qml.RY(angles[0], 0)
    qml.RX(angles[1], 1)
    qml.CNOT([0, 1])
    qml.RY(angles[0] * angles[1], 1)
    return qml.expval(qml.Z(1))


def closed_form(angles):
    return jax.numpy.cos(jax.numpy.append(angles, angles.prod())).prod()


@pytest.mark.parametrize("route", ROUTES)
def test_second_derivatives_are_exact(route):
    circuit, angles = qml.QNode(pair, qml.device("hqnn.jax", **ROUTES[route])), np.array([0.4, -1.3])

    def both(function):
        return quick(lambda a: (jax.hessian(function)(a), jax.jacrev(jax.grad(function))(a)))(angles)

    with jax.enable_x64(True):
        np.testing.assert_allclose(both(circuit), both(closed_form), rtol=0, atol=1e-10)


def test_forward_mode_works_with_the_shift_rule():
    circuit = qml.QNode(pair, qml.device("hqnn.jax"), diff_method="parameter-shift")
    found, reference = (jax.jacfwd(f)(np.float32([0.4, -1.3])) for f in (circuit, closed_form))
    np.testing.assert_allclose(found, reference, rtol=0, atol=1e-5)
