"""How many of a model's parameters can change an output."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from hqnn_jax.circuits.circuit import AnyCircuit
from hqnn_jax.circuits.inert import Reach, reach
from hqnn_jax.circuits.observables import as_text
from hqnn_jax.models.hybrids import VQC, ParallelHybrid, SerialHybrid
from hqnn_jax.models.inspection import LayerUse, cached_by_model, trace_layout
from hqnn_jax.models.layers import MLP, QuantumLayer, replacing_circuits, skipping_circuits

# Behind ReLUs a weight has a gradient at only some points, so many are tried.
_POINTS, _ROWS = 32, 8
_FEW_QUBITS = 8


class ParameterCount(NamedTuple):
    """The trainable parameters, and those of them that can change an output."""

    total: int
    live: int


def count_parameters(model: nn.Module, *, n_features: int) -> ParameterCount:
    """The size of any Linen module on rows of `n_features`. Noise plays no part.

    >>> from hqnn_jax.models import published_shnn
    >>> count_parameters(published_shnn(), n_features=8)
    ParameterCount(total=122, live=102)
    """
    layout = trace_layout(model, n_features)
    if type(model) not in (MLP, QuantumLayer, VQC, SerialHybrid, ParallelHybrid):
        return ParameterCount(layout.n_parameters, _count_by_gradient(model, n_features))
    inert = sum(_count_inert(model, n_features, layer) for layer in layout.layers)
    return ParameterCount(layout.n_parameters, layout.n_parameters - inert)


def _count_inert(model: Any, n_features: int, layer: LayerUse) -> int:
    """For a built-in model, without compiling: its Dense layers lose what feeds or reads a dead end."""
    encoded, circuit = isinstance(model, SerialHybrid | ParallelHybrid), layer.circuit
    found = reach(
        circuit, layer.n_inputs, follow_inputs=circuit.input_scales or (encoded and _is_quick(circuit))
    )
    in_circuit = (~found.live_weights).sum() + circuit.input_scales * (~found.live_uploads).sum()
    in_encoder = encoded * (n_features + 1) * (~found.live_inputs).sum()
    in_head = getattr(model, "n_outputs", 0) * (~found.live_readouts).sum()
    return int((not layer.frozen) * in_circuit + in_encoder + in_head)


def _is_quick(circuit: Any) -> bool:
    """Whether to follow the inputs. A wide IQP encoding has too many pairs, which join all inputs anyway."""
    return getattr(circuit, "encoding", None) != "iqp" or circuit.separable or circuit.n_qubits <= _FEW_QUBITS


@cached_by_model
def _count_by_gradient(model: nn.Module, n_features: int) -> int:
    """For any other module: the parameters with a gradient at some random point.

    A readout that the module does not use keeps no weight alive, so the search is repeated without it.
    """
    layout = trace_layout(model, n_features)
    used = {_place(layer): np.ones(layer.circuit.n_readouts, bool) for layer in layout.layers}
    while True:
        try:
            live, still_used = _with_gradient(model, n_features, used)
        except ValueError:
            # JAX cannot differentiate a `while_loop` or a callback. A control then errs on the large side.
            return layout.n_parameters
        if all((used[key] <= still_used[key]).all() for key in used):
            return live
        used = {key: used[key] & still_used[key] for key in used}


def _place(layer: LayerUse | QuantumLayer) -> Hashable:
    """A module may build its circuit anew in each call, from a new function with the same gates."""
    circuit = layer.circuit
    return layer.path, circuit.digest or circuit, circuit.separable


def _with_gradient(
    model: nn.Module, n_features: int, used: Mapping[Any, np.ndarray]
) -> tuple[int, dict[Hashable, np.ndarray]]:
    """How many parameters have a gradient, and for each quantum layer which of its readouts have one."""
    places = list(used)
    # Found before tracing, since the search computes with real numbers.
    reaches = {
        place: _reach_of(layer.circuit, layer.n_inputs, used[place])
        for layer in trace_layout(model, n_features).layers
        if used[(place := _place(layer))].any()
    }

    def output(params: Any, nudges: list[jax.Array], others: Any, x: jax.Array, key: jax.Array) -> jax.Array:
        def stand_in(layer: QuantumLayer, rows: jax.Array, run: Any) -> jax.Array:
            place = _place(layer)
            return _stand_in(layer, rows, used[place], reaches.get(place)) + nudges[places.index(place)]

        with replacing_circuits(stand_in):
            outputs: Any = model.apply({**others, "params": params}, x, rngs=key)
        return jnp.sum(outputs * jax.random.normal(key, outputs.shape))

    def moved(leaf: jax.Array, key: jax.Array) -> jax.Array:
        """Away from a start such as 0, at which the weights behind it have no gradient."""
        return leaf + (jnp.std(leaf) + 0.1) * jax.random.uniform(key, leaf.shape, leaf.dtype, -0.5, 0.5)

    def at_point(key: jax.Array) -> Any:
        start_key, row_key, move_key, call_key = jax.random.split(key, 4)
        x = jax.random.normal(row_key, (_ROWS, n_features))
        # A jitted part of the module would keep the stand-in in its trace.
        with jax.disable_jit():
            with skipping_circuits():
                variables = dict(model.init(start_key, x))
            leaves, structure = jax.tree.flatten(variables.pop("params", {}))
            params = jax.tree.unflatten(
                structure, map(moved, leaves, jax.random.split(move_key, len(leaves)))
            )
            nudges = [jnp.zeros(len(mask)) for mask in used.values()]
            slopes = jax.grad(output, argnums=(0, 1))(params, nudges, variables, x, call_key)
        return jax.tree.map(lambda slope: slope != 0, slopes)

    def anywhere(keys: jax.Array) -> Any:
        return jax.tree.map(lambda found: found.any(axis=0), jax.lax.map(at_point, keys))

    by_param, by_readout = jax.device_get(jax.jit(anywhere)(jax.random.split(jax.random.key(0), _POINTS)))
    count = sum(int(leaf.sum()) for leaf in jax.tree.leaves(by_param))
    return count, dict(zip(places, by_readout, strict=True))


def _stand_in(layer: QuantumLayer, x: jax.Array, used: np.ndarray, found: Reach | None) -> jax.Array:
    """A cheap function of just those inputs and weights that the used readouts of the circuit depend on."""
    if found is None:
        return jnp.zeros((len(x), len(used)))
    own, rng = layer.variables.get("params", {}), np.random.default_rng(0)
    masks = {"weights": found.live_weights, "input_scales": found.live_uploads}
    inputs = found.live_inputs[:, None] * rng.normal(size=(x.shape[-1], len(used)))
    phases = x @ inputs + sum((own[name] * masks[name]).sum() for name in own) + rng.normal(size=len(used))
    live = np.zeros(len(used))
    live[used] = found.live_readouts
    return jnp.sin(phases) * live


def _reach_of(circuit: AnyCircuit, n_inputs: int, used: np.ndarray) -> Reach:
    readout = [
        as_text(observable) for observable, kept in zip(circuit.observables, used, strict=True) if kept
    ]
    return reach(
        circuit if used.all() else replace(circuit, readout=readout),
        n_inputs,
        follow_inputs=_is_quick(circuit),
    )
