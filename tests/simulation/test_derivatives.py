"""Forward mode on every engine, and the primitive that allows it beside a hand-written backward pass."""

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
import pytest
from jax.sharding import PartitionSpec

from hqnn_jax.simulation.engines.derivatives import product, with_backward
from tests.circuits.reference import quick
from tests.simulation.circuits import ROUTES, mixture, stacked
from tests.simulation.test_engines import case, closed_form, pair


@pytest.mark.parametrize("route", ROUTES)
def test_a_directional_derivative_equals_pennylanes(route):
    circuit, point, reference = case("noisy reuploading" if route == "mixed" else "reuploading")
    function = stacked(circuit, qml.device("hqnn.jax", **ROUTES[route]))
    direction = [np.sin(3 * part) for part in point]
    with jax.enable_x64(True):
        values, slopes = map(
            np.asarray, quick(lambda *point: jax.jvp(function, point, tuple(direction)))(*point)
        )
    expected = reference[values.size :] @ np.concatenate([part.ravel() for part in direction])
    assert (slopes * mixture(slopes.shape)).sum() == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("gradient", ["backprop", "adjoint"])
def test_the_jacobian_of_the_state_equals_default_qubits(gradient):
    def state(angles):
        qml.RY(angles[0], 0)
        qml.CNOT([0, 1])
        qml.Rot(*angles, 1)
        qml.RX(angles[1], 0)
        return qml.state()

    devices = qml.device("hqnn.jax", gradient=gradient), qml.device("default.qubit")
    found, expected = (quick(jax.jacfwd(qml.QNode(state, d)))(np.float32([0.4, -1.3, 2])) for d in devices)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5)


def test_forward_mode_nests_in_both_modes():
    circuit = qml.QNode(pair, qml.device("hqnn.jax"))

    def both(function):
        inner = jax.jacfwd(function)
        return quick(lambda a: (jax.jacfwd(inner)(a), jax.jacrev(inner)(a)))(np.float32([0.4, -1.3]))

    np.testing.assert_allclose(both(circuit), both(closed_form), rtol=0, atol=1e-5)


def test_reverse_mode_takes_the_given_pass_and_forward_mode_does_not():
    double = with_backward(lambda x: (2 * x, ()), lambda _, cotangent: [7 * cotangent])
    assert jax.grad(double)(1.0) == 7
    assert jax.jvp(double, (1.0,), (1.0,))[1] == 2
    assert jax.grad(lambda x: jax.vmap(double)(x).sum())(jnp.ones(2)).tolist() == [7, 7]


@pytest.mark.parametrize("axes", [(0, None), (None, 1), (2, 0)], ids=str)
def test_a_mapped_gradient_sums_over_the_batch_for_what_is_shared(axes):
    rng = np.random.default_rng(0)
    factors = [rng.normal(size=(3, 3) if axis is None else (3, 3, 3)).astype("float32") for axis in axes]

    def gradients(multiply):
        return quick(jax.grad(lambda pair: jnp.sin(jax.vmap(multiply, axes)(*pair)).sum()))(factors)

    for found, expected in zip(gradients(product), gradients(jnp.matmul), strict=True):
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5)


def test_a_sharded_gradient_sums_over_the_devices_for_what_is_shared():
    mesh = jax.sharding.Mesh(jax.devices(), ["rows"])
    columns = PartitionSpec(None, "rows")
    sharded = jax.shard_map(product, mesh=mesh, in_specs=(PartitionSpec(), columns), out_specs=columns)
    right = np.arange(4 * mesh.size, dtype="float32").reshape(2, -1)
    found = quick(jax.grad(lambda left: sharded(left, right).sum()))(np.ones((1, 2), "float32"))
    np.testing.assert_allclose(found, [right.sum(axis=1)])
