"""Gradients estimated from loss values alone."""

import dataclasses
import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import jax
from jax.flatten_util import ravel_pytree

from hqnn_jax.errors import InputError, check_count

# Spall's exponent: the perturbation shrinks slowly, so that its bias fades but shot noise stays tolerable.
_SHRINK_EXPONENT = 0.101


@dataclasses.dataclass(frozen=True, kw_only=True)
class SPSA:
    """Simultaneous perturbation stochastic approximation, as a recipe's `optimizer`.

    Each step moves every parameter by ±`perturbation` along `n_directions` random sign vectors, and
    hands the slopes to Adam. It costs 2 × `n_directions` forward passes, whatever the model's size,
    and never differentiates the model.
    """

    perturbation: float = 0.1
    n_directions: int = 1

    def __post_init__(self) -> None:
        if not isinstance(self.perturbation, Real) or not 0 < float(self.perturbation) < math.inf:
            raise InputError(f"perturbation must be a positive number, not {self.perturbation!r}.")
        check_count("n_directions", self.n_directions)


def estimate_gradient(
    spsa: SPSA, objective: Callable[[Any], tuple[jax.Array, Any]], params: Any, key: jax.Array, step: Any
) -> tuple[tuple[jax.Array, Any], Any]:
    """Like `jax.value_and_grad(objective, has_aux=True)(params)`; the value is the mean over the probes."""
    flat, unflatten = ravel_pytree(params)
    size = spsa.perturbation / (step + 1.0) ** _SHRINK_EXPONENT
    directions = jax.random.rademacher(key, (spsa.n_directions, flat.size), flat.dtype)
    probes = flat + size * jax.numpy.concatenate([directions, -directions])
    # One probe at a time: the model is traced once, and memory stays that of one forward pass.
    losses, extras = jax.lax.map(lambda probe: objective(unflatten(probe)), probes)
    ahead, behind = losses.reshape(2, -1, 1)
    gradient = ((ahead - behind) / (2 * size) * directions).mean(axis=0)
    return (losses.mean(), jax.tree.map(lambda leaf: leaf[0], extras)), unflatten(gradient)
