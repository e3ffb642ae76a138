"""What a model holds, what running it takes, and what it gives without its circuit's information."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from hqnn_jax.circuits import Backend
from hqnn_jax.circuits.circuit import AnyCircuit
from hqnn_jax.circuits.execution import RunPlan, plan_run
from hqnn_jax.circuits.inert import count_inert
from hqnn_jax.errors import InputError, check_count
from hqnn_jax.models.layers import QuantumLayer, replacing_circuits


class ParameterCount(NamedTuple):
    """The trainable parameters, and those of them that are not inert circuit weights."""

    total: int
    live: int


class LayerUse(NamedTuple):
    """A quantum layer of a model. It runs `runs_per_row` circuits for each row that the model gets."""

    circuit: AnyCircuit
    backend: Backend
    frozen: bool
    n_inputs: int
    runs_per_row: int
    path: tuple[str, ...]

    def plan(self, batch_size: int) -> RunPlan:
        """How it runs in a training step of the model."""
        return plan_run(self.circuit, self.backend, self.n_inputs, batch_size * self.runs_per_row)


class Layout(NamedTuple):
    """The sizes of a model."""

    n_parameters: int
    n_outputs: int
    layers: tuple[LayerUse, ...]


def count_parameters(model: nn.Module, *, n_features: int) -> ParameterCount:
    """The size of any Linen module on rows of `n_features`.

    >>> from hqnn_jax.models import published_shnn
    >>> count_parameters(published_shnn(), n_features=8)
    ParameterCount(total=122, live=102)
    """
    layout = trace_layout(model, n_features)
    inert = sum(count_inert(layer.circuit, layer.n_inputs) for layer in layout.layers if not layer.frozen)
    return ParameterCount(layout.n_parameters, layout.n_parameters - inert)


def execution_plan(model: nn.Module, *, n_features: int, batch_size: int) -> list[dict[str, Any]]:
    """The `device`, `engine` and `memory_bytes` of a training step, for each quantum layer of the model.

    It compiles nothing, and raises `InputError` for a circuit that cannot run.
    """
    check_count("batch_size", batch_size)
    plans = (layer.plan(batch_size) for layer in trace_layout(model, n_features).layers)
    return [{"device": p.device, "engine": p.engine, "memory_bytes": p.memory_bytes} for p in plans]


def as_model(subject: nn.Module | AnyCircuit, n_features: int | None) -> tuple[nn.Module, int]:
    """A model and the width of its rows. A model with a `circuit` defaults to that circuit's width."""
    model = QuantumLayer(subject) if isinstance(subject, AnyCircuit) else subject
    if n_features is not None:
        return model, n_features
    circuit = getattr(model, "circuit", None)
    if not isinstance(circuit, AnyCircuit):
        raise InputError(f"Pass n_features, as {type(model).__name__} has no circuit to take it from.")
    return model, circuit.n_inputs


def quantum_layers(model: nn.Module, n_features: int) -> tuple[LayerUse, ...]:
    """The model's quantum layers, of which there must be at least one."""
    layers = trace_layout(model, n_features).layers
    if not layers:
        raise InputError(f"{type(model).__name__} has no quantum layer; pass a hybrid model or a Circuit.")
    return layers


def only_layer(subject: nn.Module | AnyCircuit, n_features: int | None) -> LayerUse:
    """The quantum layer of a model that has just one."""
    layers = quantum_layers(*as_model(subject, n_features))
    if len(layers) > 1:
        raise InputError(f"The model has {len(layers)} quantum layers; pass each QuantumLayer on its own.")
    return layers[0]


def layer_weights(layer: LayerUse, params: Any) -> tuple[Any, Any]:
    """The layer's weights, and its input scales or None, from the model's variables."""
    try:
        for name in ("frozen" if layer.frozen else "params", *layer.path):
            params = params[name]
        return params["weights"], params.get("input_scales")
    except (KeyError, TypeError, IndexError):
        raise InputError("params must be the variables of this model, as its init returns them.") from None


def trace_layout(model: nn.Module, n_features: int) -> Layout:
    """Initialise the model abstractly, and note each quantum layer that it calls."""
    if not isinstance(model, nn.Module):
        raise InputError(f"A Linen module is needed, such as SerialHybrid(Circuit()), not {model!r}.")
    check_count("n_features", n_features)
    try:
        hash(model)
    except TypeError:
        return _trace_layout.__wrapped__(model, n_features)
    return _trace_layout(model, n_features)


@functools.lru_cache(maxsize=256)
def _trace_layout(model: nn.Module, n_features: int) -> Layout:
    uses: dict[tuple[Any, ...], LayerUse] = {}

    def note(layer: QuantumLayer, x: jax.Array, run: Any) -> jax.Array:
        # Inside an NNX module a layer has no path, and is initialised by a call of its own.
        in_nnx = not layer.path and not isinstance(model, QuantumLayer)
        key = layer.path or tuple(map(id, jax.tree.leaves(layer.variables)))
        if not (in_nnx and layer.is_initializing()):
            runs = len(x) + (uses[key].runs_per_row if key in uses else 0)
            uses[key] = LayerUse(layer.circuit, layer.backend, layer.frozen, x.shape[-1], runs, layer.path)
        return jnp.zeros((len(x), layer.circuit.n_readouts), x.dtype)

    with replacing_circuits(note):
        output, variables = jax.eval_shape(
            lambda: model.init_with_output(jax.random.key(0), jnp.zeros((1, n_features)))
        )
    n_parameters = sum(leaf.size for leaf in jax.tree.leaves(variables.get("params", {})))
    return Layout(n_parameters, math.prod(output.shape), tuple(uses.values()))


def disable_quantum_layer(
    model: nn.Module, params: Any, x: Any, *, value: Any = 0.0, **apply_options: Any
) -> Any:
    """The model's logits with the circuit's output replaced by `value`: a number, or one per readout.

    An ablation shows what a trained model depends on. It is no control: nothing is trained again, so a loss
    of score does not mean that a classical layer could not have done the same job.
    """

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
