"""Cosines and sines of many angles at once."""

import jax.numpy as jnp
from jax import Array


def cos_sin(angles: Array) -> tuple[Array, Array]:
    return jnp.cos(angles), jnp.sin(angles)
