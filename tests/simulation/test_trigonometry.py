import jax
import numpy as np
import pennylane as qml
import pytest

from hqnn_jax.simulation.engines.algebra import cos_sin

SCALES = np.logspace(-3, 5, 9)[:, None]
ANGLES = np.float32(SCALES * np.random.default_rng(0).uniform(-1, 1, 7000))
QUARTER_TURNS = np.float32(np.arange(-31500, 31500) * np.pi / 2).reshape(ANGLES.shape)


def exact(angles):
    return np.array([np.cos(angles.astype(float)), np.sin(angles.astype(float))])


@pytest.mark.parametrize("angles", [ANGLES, QUARTER_TURNS], ids=["random", "quarter turns"])
def test_values_and_slopes_equal_float64s_up_to_1e5(angles):
    values, slopes = jax.jit(lambda a: jax.jvp(cos_sin, (a,), (np.ones_like(angles),)))(angles)
    cos, sin = exact(angles)
    np.testing.assert_allclose(values, [cos, sin], rtol=0, atol=3e-7)
    np.testing.assert_allclose(slopes, [-sin, cos], rtol=0, atol=3e-7)


@pytest.mark.parametrize("scale", [4, 1e2])
def test_larger_angles_err_by_no_more_than_their_own_rounding(scale):
    angles = ANGLES * np.float32(scale)
    assert (abs(jax.jit(cos_sin)(angles) - exact(angles)) <= 3e-7 + np.spacing(abs(angles))).all()


@pytest.mark.parametrize("scale", [1e2, 1e6, 1e30])
def test_any_angle_stays_on_the_unit_circle(scale):
    values = jax.jit(cos_sin)(ANGLES * np.float32(scale))
    np.testing.assert_allclose((values**2).sum(axis=0), 1, rtol=0, atol=1e-6)


def test_what_is_not_finite_gives_nan():
    assert np.isnan(jax.jit(cos_sin)(np.float32([np.nan, np.inf, -np.inf]))).all()


@pytest.mark.parametrize("engine", ["pauli", "statevector"])
def test_a_circuit_is_exact_at_large_inputs(engine):
    @jax.jit
    @qml.qnode(qml.device("hqnn.jax", engine=engine))
    def circuit(x):
        qml.RX(x, 0)
        return qml.expval(qml.Z(0))

    np.testing.assert_allclose(circuit(ANGLES[-1]), exact(ANGLES[-1])[0], rtol=0, atol=1e-6)
