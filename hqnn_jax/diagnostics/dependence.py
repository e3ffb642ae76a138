"""What a gradient has to pass through, read from JAX's tracing and not from values."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from hqnn_jax.models import VQC, ParallelHybrid, QuantumLayer, SerialHybrid, skipping_circuits
from hqnn_jax.models.inspection import trace_layout
from hqnn_jax.models.quantum_layer import replacing_circuits

# A search asks about hundreds of these, so they are not traced.
_HAS_ENCODER = {SerialHybrid: True, ParallelHybrid: True, VQC: False, QuantumLayer: False}


def differentiated(function: Callable[[Any], list[Any]], argument: Any) -> list[bool]:
    """For each array that `function` returns, whether JAX carries a derivative by `argument` to it."""
    found: list[bool] = []

    def mark(array: Any, index: int) -> Any:
        def note(primals: Any, tangents: Any) -> Any:
            found[index] = not isinstance(tangents[0], SymbolicZero)
            return primals[0], tangents[0]

        identity = jax.custom_jvp(lambda array: array)
        identity.defjvp(note, symbolic_zeros=True)
        return identity(array)

    def marked(argument: Any) -> list[Any]:
        arrays = function(argument)
        found.extend([False] * len(arrays))
        return [mark(array, index) for index, array in enumerate(arrays)]

    jax.eval_shape(lambda argument: jax.jvp(marked, (argument,), (argument,)), argument)
    return found


def encoded_layers(model: nn.Module, n_features: int) -> set[tuple[str, ...]]:
    """The paths of the quantum layers whose inputs depend on trainable parameters."""
    if type(model) in _HAS_ENCODER:
        return {layer.path for layer in trace_layout(model, n_features).layers if _HAS_ENCODER[type(model)]}
    paths: list[tuple[str, ...]] = []
    with skipping_circuits():
        variables = jax.eval_shape(lambda: model.init(jax.random.key(0), jnp.zeros((1, n_features))))

    def layer_inputs(params: Any) -> list[jax.Array]:
        inputs = []

        def stand_in(layer: QuantumLayer, x: jax.Array, run: Any) -> jax.Array:
            paths.append(layer.path)
            inputs.append(x)
            total = sum(leaf.sum() for leaf in jax.tree.leaves((x, layer.variables.get("params"))))
            return jnp.full((len(x), layer.circuit.n_readouts), total)

        others = jax.tree.map(jnp.zeros_like, dict(variables))
        with replacing_circuits(stand_in):
            x, key = jnp.zeros((1, n_features)), jax.random.key(0)
            model.apply({**others, "params": params}, x, rngs=key, mutable=True)
        return inputs

    flags = differentiated(layer_inputs, variables.get("params", {}))
    return {path for path, flag in zip(paths, flags, strict=True) if flag}
