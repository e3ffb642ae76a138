"""Estimates of ⟨Z⟩ from a finite number of measurements, drawn from an explicit key."""

from typing import Any

import jax
import jax.numpy as jnp

# Drawing each shot costs in proportion to the shots, and drawing each outcome's count to the outcomes.
_SHOTS_PER_OUTCOME = 8


def sampled_z(key: jax.Array, probabilities: jax.Array, shots: int, p01: Any, p10: Any) -> jax.Array:
    """Each wire's mean Z over `shots` bit strings: probabilities (..., 2ⁿ) give (..., n).

    All wires are read from the same strings, so their errors are correlated as on hardware.
    Each bit is misread with chance `p01` if it is 0 and `p10` if it is 1.
    """
    n_outcomes = probabilities.shape[-1]
    rows = jnp.maximum(probabilities.reshape(-1, n_outcomes), 0)
    n_wires = n_outcomes.bit_length() - 1
    for wire in range(n_wires):
        zero, one = jnp.unstack(rows.reshape(len(rows), 2**wire, 2, -1), axis=2)
        flow = p01 * zero - p10 * one
        rows = jnp.stack([zero - flow, one + flow], axis=2).reshape(rows.shape)
    draw = _ones_by_shot if shots <= _SHOTS_PER_OUTCOME * n_outcomes else _ones_by_outcome
    z = 1 - 2 * draw(key, rows, shots, n_wires).astype(rows.dtype) / shots
    # A diverged fit must stay NaN, and not turn into plausible samples.
    z = jnp.where(jnp.isnan(rows).any(axis=-1, keepdims=True), jnp.nan, z)
    return z.reshape(*probabilities.shape[:-1], n_wires)


def _ones_by_shot(key: jax.Array, rows: jax.Array, shots: int, n_wires: int) -> jax.Array:
    cumulative = jnp.cumsum(rows, axis=-1)
    # Scaling by the total absorbs its rounding, and draws from (0, 1] never hit an impossible outcome.
    draws = (1 - jax.random.uniform(key, (len(rows), shots), rows.dtype)) * cumulative[:, -1:]
    outcomes = jax.vmap(jnp.searchsorted)(cumulative, draws)
    return jnp.stack([((outcomes >> shift) & 1).sum(axis=-1) for shift in reversed(range(n_wires))], axis=-1)


def _ones_by_outcome(key: jax.Array, rows: jax.Array, shots: int, n_wires: int) -> jax.Array:
    counts = jax.random.multinomial(key, shots, jnp.nan_to_num(rows))
    ones = [counts.reshape(len(rows), 2**wire, 2, -1)[:, :, 1].sum(axis=(1, 2)) for wire in range(n_wires)]
    return jnp.stack(ones, axis=-1)
