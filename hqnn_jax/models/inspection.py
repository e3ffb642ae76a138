"""What a model holds, what running it takes, and what it gives without its circuit's information."""

import functools
import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp

from hqnn_jax.circuits import Backend
from hqnn_jax.circuits.circuit import AnyCircuit
from hqnn_jax.circuits.execution import RunPlan, check_unchanged, plan_run
from hqnn_jax.errors import InputError, check_count
from hqnn_jax.models.layers import QuantumLayer, replacing_circuits
from hqnn_jax.models.nnx_model import NNXModel

Result = TypeVar("Result")


class LayerUse(NamedTuple):
    """A quantum layer of a model. It runs `runs_per_row` circuits for each row that the model gets."""

    circuit: AnyCircuit
    backend: Backend
    frozen: bool
    n_inputs: int
    runs_per_row: int
    path: tuple[str, ...]
    position: int

    def plan(self, batch_size: int) -> RunPlan:
        """How it runs in a training step of the model."""
        return plan_run(self.circuit, self.backend, self.n_inputs, batch_size * self.runs_per_row)


class Layout(NamedTuple):
    """The sizes of a model."""

    n_parameters: int
    n_outputs: int
    layers: tuple[LayerUse, ...]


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


def layer_weights(model: nn.Module, n_features: int, layer: LayerUse, params: Any) -> tuple[Any, Any]:
    """The layer's weights, and its input scales or None, from the model's variables."""
    collection = "frozen" if layer.frozen else "params"
    if isinstance(model, NNXModel):
        own = call_of(model, params, jnp.zeros((1, n_features)), layer, {"rngs": jax.random.key(0)})[1]
        return own[collection]["weights"], own[collection].get("input_scales")
    try:
        for name in (collection, *layer.path):
            params = params[name]
        return params["weights"], params.get("input_scales")
    except (KeyError, TypeError, IndexError):
        raise InputError("params must be the variables of this model, as its init returns them.") from None


def call_of(model: nn.Module, params: Any, x: Any, layer: LayerUse, options: Any) -> tuple[jax.Array, Any]:
    """The rows that one quantum layer gets when the model is applied to `x`, and that layer's variables."""
    calls: dict[Hashable, tuple[jax.Array, Any]] = {}

    def note(module: QuantumLayer, rows: jax.Array, run: Callable[[], jax.Array]) -> jax.Array:
        if (key := _layer_key(model, module)) is not None:
            calls.setdefault(key, (rows, module.variables))
        # Only the layers before this one can change its inputs.
        if key is None or len(calls) > layer.position:
            return jnp.zeros((len(rows), module.circuit.n_readouts), rows.dtype)
        return run()

    apply_replaced(model, params, x, note, options)
    return list(calls.values())[layer.position]


def _layer_key(model: nn.Module, layer: QuantumLayer) -> Hashable | None:
    """What tells a model's layers apart. None for the call with which an NNX module initialises one."""
    if not isinstance(model, NNXModel) and (layer.path or isinstance(model, QuantumLayer)):
        return layer.path
    return None if layer.is_initializing() else tuple(map(id, jax.tree.leaves(layer.variables)))


def trace_layout(model: nn.Module, n_features: int) -> Layout:
    """Initialise the model abstractly, and note each quantum layer that it calls."""
    if not isinstance(model, nn.Module):
        raise InputError(f"A Linen module is needed, such as SerialHybrid(Circuit()), not {model!r}.")
    check_count("n_features", n_features)
    layout = _trace_layout(model, n_features)
    # Every run and prediction comes by here, also one that will find its code compiled.
    for layer in layout.layers:
        check_unchanged(layer.circuit, layer.backend.noise)
    return layout


def cached_by_model(function: Callable[[nn.Module, int], Result]) -> Callable[[nn.Module, int], Result]:
    """`function(model, n_features)`, remembered for each model that can be hashed."""
    cached = functools.lru_cache(maxsize=256)(function)

    def call(model: nn.Module, n_features: int) -> Result:
        try:
            hash(model)
        except TypeError:
            return function(model, n_features)
        return cached(model, n_features)

    return call


@cached_by_model
def _trace_layout(model: nn.Module, n_features: int) -> Layout:
    uses: dict[Hashable, LayerUse] = {}

    def note(layer: QuantumLayer, x: jax.Array, run: Any) -> jax.Array:
        if (key := _layer_key(model, layer)) is not None:
            first = LayerUse(
                layer.circuit, layer.backend, layer.frozen, x.shape[-1], 0, layer.path, len(uses)
            )
            use = uses.get(key, first)
            uses[key] = use._replace(runs_per_row=use.runs_per_row + len(x))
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
