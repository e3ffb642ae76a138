"""Re-scoring a trained model without its circuit's information.

An ablation shows what a trained model depends on. It is no control: nothing is trained again, so a loss of
score does not mean that a classical layer could not have done the same job.
"""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from hqnn_jax.models.inspection import quantum_layers
from hqnn_jax.models.quantum_layer import replacing_circuits


def disable_quantum_layer(
    model: nn.Module, params: Any, x: Any, *, value: Any = 0.0, **apply_options: Any
) -> Any:
    """The model's logits with the circuit's output replaced by `value`: a number, or one per readout."""

    def constant(layer: Any, rows: jax.Array, run: Any) -> jax.Array:
        return jnp.full((len(rows), layer.circuit.n_readouts), jnp.asarray(value), rows.dtype)

    return apply_replaced(model, params, x, constant, apply_options)


def permute_quantum_layer(
    model: nn.Module, params: Any, x: Any, *, key: jax.Array, **apply_options: Any
) -> Any:
    """The model's logits with the circuit's outputs shuffled across the rows of `x`."""
    return apply_replaced(
        model, params, x, lambda layer, rows, run: jax.random.permutation(key, run()), apply_options
    )


def apply_replaced(
    model: nn.Module, params: Any, x: Any, replacement: Callable[..., Any], options: Any
) -> Any:
    """`model.apply` with each circuit's output replaced, as in `replacing_circuits`."""
    quantum_layers(model, jnp.shape(x)[-1])

    def compiled_again(*arguments: Any) -> Any:
        with jax.disable_jit(False):
            return replacement(*arguments)

    # A jitted part of a user's module would reuse its unablated trace, or keep the ablated one.
    with replacing_circuits(compiled_again), jax.disable_jit():
        return model.apply(params, x, **options)
