"""Estimates of Pauli words from a finite number of measurements, drawn from an explicit key."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

# Drawing each shot costs in proportion to the shots, and drawing each outcome's count to the outcomes.
_SHOTS_PER_OUTCOME = 8


def sampled_parities(
    key: jax.Array,
    probabilities: jax.Array,
    shots: int,
    subsets: Sequence[Sequence[int]],
    flips: Sequence[tuple[Any, Any]],
) -> jax.Array:
    """The mean product of Z over each subset of the bits, in `shots` strings: (..., 2ⁿ) gives (..., subsets).

    All subsets are read from the same strings, so their errors are correlated as on hardware.
    `flips` holds each bit's chances (p01, p10) of being misread if it is 0 and if it is 1.
    """
    n_outcomes = probabilities.shape[-1]
    rows = jnp.maximum(probabilities.reshape(-1, n_outcomes), 0)
    for bit, (p01, p10) in enumerate(flips):
        zero, one = jnp.unstack(rows.reshape(len(rows), 2**bit, 2, -1), axis=2)
        flow = p01 * zero - p10 * one
        rows = jnp.stack([zero - flow, one + flow], axis=2).reshape(rows.shape)
    masks = np.array([sum(n_outcomes >> (bit + 1) for bit in subset) for subset in subsets], np.int32)
    draw = _odd_by_shot if shots <= _SHOTS_PER_OUTCOME * n_outcomes else _odd_by_outcome
    means = 1 - 2 * draw(key, rows, shots, masks).astype(rows.dtype) / shots
    # A diverged fit must stay NaN, and not turn into plausible samples.
    means = jnp.where(jnp.isnan(rows).any(axis=-1, keepdims=True), jnp.nan, means)
    return means.reshape(*probabilities.shape[:-1], len(masks))


def _odd_by_shot(key: jax.Array, rows: jax.Array, shots: int, masks: np.ndarray) -> jax.Array:
    cumulative = jnp.cumsum(rows, axis=-1)
    # Scaling by the total absorbs its rounding, and draws from (0, 1] never hit an impossible outcome.
    draws = (1 - jax.random.uniform(key, (len(rows), shots), rows.dtype)) * cumulative[:, -1:]
    outcomes = jax.vmap(jnp.searchsorted)(cumulative, draws)
    return jnp.stack([_is_odd(outcomes & mask).sum(axis=-1) for mask in masks], axis=-1)


def _odd_by_outcome(key: jax.Array, rows: jax.Array, shots: int, masks: np.ndarray) -> jax.Array:
    counts, outcomes = jax.random.multinomial(key, shots, jnp.nan_to_num(rows)), jnp.arange(rows.shape[-1])
    return jnp.stack([(counts * _is_odd(outcomes & mask)).sum(axis=-1) for mask in masks], axis=-1)


def _is_odd(bits: jax.Array) -> jax.Array:
    return jax.lax.population_count(bits) & 1
