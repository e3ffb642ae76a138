"""Sines and cosines of per-row angles.

XLA's CPU backend calls the C library once per angle, which would cost more than all the rest of a small
circuit. In float32 a polynomial is as accurate, and it vectorises.
"""

from math import factorial, pi

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hqnn_jax.simulation.arrays import materialised

# π in parts of at most 8 bits, so that their multiples by a count of half turns are exact up to 2¹⁵.
_PI_PARTS = (3.125, 0.0166015625, -8.881092071533203e-06)
_PI_REST = pi - sum(_PI_PARTS)
# For each power of the square, highest first: its coefficient in cos x and in (sin x) / x.
_TAYLOR = np.array(
    [[(-1) ** k / factorial(2 * k + odd) for odd in (0, 1)] for k in range(6, 0, -1)], "float32"
)


@jax.custom_jvp
def cos_sin(angles: Array) -> Array:
    """The cosines and the sines, stacked along a new first axis.

    In float32 they are within 3e-7 for angles up to 1e5, and beyond that within the angle's own rounding.
    """
    if angles.dtype != jnp.float32 or jax.default_backend() != "cpu":
        return jnp.stack([jnp.cos(angles), jnp.sin(angles)])
    # Both share one reduction, so that they stay on the unit circle however large the angle.
    half_turns = jnp.floor(angles * (1 / pi) + 0.5)
    rest = angles
    for part in (*_PI_PARTS, _PI_REST):
        rest = rest - half_turns * part
    # A huge angle's count of half turns is rounded, so its rest can pass π/2. The series holds up to 2.
    rest = jax.lax.clamp(-2.0, rest, 2.0)
    pair = (2, *[1] * angles.ndim)
    square, series = rest * rest, jnp.float32(0)
    for coefficients in _TAYLOR:
        series = (series + coefficients.reshape(pair)) * square
    first_term = jnp.where(np.array([True, False]).reshape(pair), 1, rest)
    sign = 1 - 2 * (half_turns - 2 * jnp.floor(half_turns * 0.5))
    return materialised(sign * (first_term + first_term * series))


@cos_sin.defjvp
def _derivative(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    values = cos_sin(*primals)
    return values, jnp.stack([-values[1], values[0]]) * tangents[0]
