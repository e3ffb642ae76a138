"""How many directions of its parameters a model can really use."""

import math
from numbers import Real
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from scipy import special

from hqnn_jax.errors import InputError, check_choice, check_count
from hqnn_jax.models.inspection import trace_layout
from hqnn_jax.simulation.bounded_jit import BoundedJit
from hqnn_jax.training.core.forward import initial_variables, mode, random_streams
from hqnn_jax.training.core.rows import check_finite
from hqnn_jax.training.trained.model import as_table

MAX_PARAMETERS = 5_000
_ROWS_AT_ONCE = 32


def effective_dimension(
    model: nn.Module,
    X: Any,
    *,
    n_samples: int | None = None,
    gamma: float = 1.0,
    weights: str = "uniform",
    n_draws: int = 100,
    seed: int = 0,
) -> float:
    """The effective dimension of a classifier (Abbas et al. 2021). Compare it with its parameter count.

    Args:
        model: Any Linen module that returns logits.
        X: Prepared rows, over which the Fisher information is averaged. A few hundred are enough.
        n_samples: The size of the table that the model is meant for; by default that of `X`.
        gamma: The constant in κ = gamma · n / (2π ln n), in (0, 1]. κ must be at least e.
        weights: "uniform" draws every parameter from ±1, and "init" from the model's own start.
    """
    x = as_table(X)
    check_finite("X", x)
    check_choice("weights", weights, ["init", "uniform"])
    check_count("n_draws", n_draws)
    kappa = _kappa(len(x) if n_samples is None else n_samples, gamma)
    size = trace_layout(model, x.shape[1]).n_parameters
    check_count("The model's number of parameters", size, most=MAX_PARAMETERS)
    keys = jax.random.split(jax.random.key(seed), n_draws)
    spectra = np.array([_spectrum(_fisher_factor(model, weights, key, x), size) for key in keys])
    mean_trace = spectra.sum(axis=1).mean()
    if not mean_trace:
        return 0.0
    log_volumes = np.log1p(kappa * size * spectra / mean_trace).sum(axis=1) / 2
    return float(2 * (special.logsumexp(log_volumes) - math.log(n_draws)) / math.log(kappa))


def _kappa(n_samples: int, gamma: float) -> float:
    check_count("n_samples", n_samples)
    if not isinstance(gamma, Real) or not 0 < float(gamma) <= 1:
        raise InputError(f"gamma must be above 0 and at most 1, not {gamma!r}.")
    kappa = gamma * n_samples / (2 * math.pi * math.log(max(n_samples, 2)))
    if kappa < math.e:
        raise InputError(
            f"The effective dimension needs κ of at least e, and {n_samples:,} rows give {kappa:.2g}; "
            "raise n_samples (74 is enough with gamma=1)."
        )
    return kappa


def _spectrum(factor: jax.Array, size: int) -> np.ndarray:
    """The Fisher information's eigenvalues, as squared singular values, so that small ones stay exact."""
    if not np.isfinite(factor).all():
        raise InputError("The model's gradients are not finite on these rows; scale the features.")
    values = np.linalg.svd(np.asarray(factor, np.float64), compute_uv=False) ** 2
    return np.pad(values, (0, size - len(values)))


def _factor(model: nn.Module, weights: str, key: jax.Array, x: jax.Array) -> jax.Array:
    """A matrix G of one row for each row and class, such that GᵀG is the Fisher information."""
    start_key, uniform_key, stream_key = jax.random.split(key, 3)
    variables = initial_variables(model, start_key, x[:1])
    point, unravel = ravel_pytree(variables["params"])
    if weights == "uniform":
        point = jax.random.uniform(uniform_key, point.shape, point.dtype, -1, 1)

    def logits(point: jax.Array, row: jax.Array) -> tuple[jax.Array, jax.Array]:
        drawn, options = variables | {"params": unravel(point)}, mode(model, train=False)
        outputs: Any = model.apply(drawn, row[None], rngs=random_streams(stream_key), **options)
        return outputs.ravel(), outputs.ravel()

    def of_row(row: jax.Array) -> jax.Array:
        slopes, z = jax.jacrev(logits, has_aux=True)(point, row)
        if len(z) == 1:
            return jnp.sqrt(jax.nn.sigmoid(z) * jax.nn.sigmoid(-z)) * slopes
        p = jax.nn.softmax(z)[:, None]
        return jnp.sqrt(p) * (slopes - (p * slopes).sum(axis=0))

    # Equal chunks let the circuit be compiled once.
    padded = jnp.resize(x, (-(-len(x) // _ROWS_AT_ONCE) * _ROWS_AT_ONCE, x.shape[1]))
    rows = jax.lax.map(of_row, padded, batch_size=_ROWS_AT_ONCE)[: len(x)]
    return rows.reshape(-1, len(point)) / math.sqrt(len(x))


_fisher_factor = BoundedJit(_factor, static_argnums=(0, 1))
