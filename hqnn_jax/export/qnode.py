"""One quantum layer of a model as a PennyLane QNode, with its weights and what it gets for raw rows."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
from pennylane.operation import Operator

from hqnn_jax.circuits import Backend
from hqnn_jax.circuits.backend import open_device
from hqnn_jax.circuits.circuit import AnyCircuit, batches_rows, check_width
from hqnn_jax.circuits.execution import noisy_operations
from hqnn_jax.circuits.gates import expanded, is_gate
from hqnn_jax.circuits.observables import as_operator
from hqnn_jax.errors import InputError, check_count
from hqnn_jax.models.inspection import (
    LayerUse,
    as_model,
    call_of,
    layer_weights,
    quantum_layers,
)
from hqnn_jax.training import TrainedModel
from hqnn_jax.training.forward import mode, random_streams
from hqnn_jax.training.model import in_own_precision, prepared_rows


class TrainedLayer(NamedTuple):
    """A quantum layer with its model, and its weights and any input scales in float64."""

    trained: TrainedModel
    use: LayerUse
    weights: np.ndarray
    scales: np.ndarray | None


def circuit_inputs(model: Any, X: Any, *, layer: int | None = None) -> np.ndarray:
    """What the circuit gets for raw rows, after the preprocessing and the encoder: (rows, n_inputs).

    Args:
        model: A `TrainedModel` or a fitted estimator.
        X: Rows as `predict` takes them.
        layer: Which of several quantum layers, counted from 0 in the order of their calls.
    """
    return layer_inputs(trained_layer(model, layer), X)


def trained_layer(model: Any, layer: int | None) -> TrainedLayer:
    trained = getattr(model, "trained_model_", model)
    if not isinstance(trained, TrainedModel):
        raise InputError(
            f"A trained model is needed, not a {type(model).__name__}; pass a fitted estimator, the result "
            "of train_model or load_model, or TrainedModel(model=..., params=..., n_features=...)."
        )
    trained.check_usable()
    use = chosen_layer(quantum_layers(trained.model, trained.n_features), layer)
    with in_own_precision(trained):
        arrays = layer_weights(trained.model, trained.n_features, use, trained.params)
    return TrainedLayer(trained, use, *jax.tree.map(lambda array: np.asarray(array, np.float64), arrays))


def chosen_layer(layers: Sequence[LayerUse], layer: int | None) -> LayerUse:
    if layer is None and len(layers) > 1:
        raise InputError(f"The model has {len(layers)} quantum layers; choose one, as in layer=0.")
    check_count("layer", layer or 0, least=0, most=len(layers) - 1)
    return layers[layer or 0]


def layer_inputs(layer: TrainedLayer, X: Any) -> np.ndarray:
    trained = layer.trained
    if layer.use.runs_per_row != 1:
        raise InputError(
            f"The model runs this circuit {layer.use.runs_per_row} times for each row, so a row has no one "
            "set of inputs; call as_qnode(model) on the inputs of each run."
        )
    with in_own_precision(trained):
        x = jnp.asarray(prepared_rows(trained, X), float)
        options = mode(trained.model, train=False) | {"rngs": random_streams(jax.random.key(0))}
        return np.asarray(call_of(trained.model, trained.params, x, layer.use, options)[0], np.float64)


def as_qnode(
    model: Any, *, device: Any = None, layer: int | None = None, n_features: int | None = None
) -> qml.QNode:
    """The model's circuit in plain gates, without the backend's noise and shots.

    The QNode is called as `node(x, weights=None, scales=None)` and returns a tuple of the readouts. `x` is a
    row of `circuit_inputs`, or a batch of them. The weights and input scales default to the trained ones.

    Args:
        model: A `TrainedModel` or a fitted estimator; or a module or a circuit, which brings no weights.
        device: A PennyLane device or its name; by default the model's.
        layer: Which of several quantum layers, counted from 0 in the order of their calls.
        n_features: The width of a row, for an untrained module that has no field `circuit`.

    >>> from hqnn_jax.circuits import Circuit
    >>> node = as_qnode(Circuit(2, 1, entangler="hardware_efficient"))
    >>> print(qml.draw(node)([0.1, 0.2], [[0.3, 0.4]]))
    0: ──RX(0.10)─╭●──RY(0.30)─┤  <Z>
    1: ──RX(0.20)─╰Z──RY(0.40)─┤  <Z>
    """
    if isinstance(model, nn.Module | AnyCircuit):
        use, weights, scales = chosen_layer(quantum_layers(*as_model(model, n_features)), layer), None, None
    else:
        _, use, weights, scales = trained_layer(model, layer)
    chosen = use.backend.device if device is None else device
    if not isinstance(chosen, qml.devices.Device):
        chosen = open_device(Backend(chosen), use.circuit.n_qubits)
    return qml.QNode(_quantum_function(use.circuit, weights, scales), chosen)


def _quantum_function(settings: AnyCircuit, own_weights: Any, own_scales: Any) -> Callable[..., Any]:
    def circuit(x: Any, weights: Any = None, scales: Any = None) -> tuple[Any, ...]:
        weights, scales = (
            own_weights if weights is None else weights,
            own_scales if scales is None else scales,
        )
        arrays = [np.asarray(a, float) if isinstance(a, list | tuple) else a for a in (x, weights, scales)]
        for gate in _gates(settings, *arrays):
            qml.apply(gate)
        return tuple(qml.expval(as_operator(observable)) for observable in settings.observables)

    return circuit


def _gates(circuit: AnyCircuit, x: Any, weights: Any, scales: Any) -> list[Operator]:
    if weights is None or tuple(weights.shape) != circuit.weight_shape:
        raise InputError(
            f"Call this QNode as node(x, weights), with weights of shape {circuit.weight_shape}."
        )
    if qml.math.ndim(x) != 1 and not (qml.math.ndim(x) == 2 and batches_rows(circuit)):
        raise InputError(f"This QNode takes one row of {circuit.n_inputs} inputs; use jax.vmap for several.")
    check_width(circuit, x.shape[-1])
    if scales is not None and not (circuit.input_scales and len(scales) == circuit.n_uploads):
        raise InputError("scales holds one row for each layer, and needs Circuit(input_scales=True).")
    return expanded(noisy_operations(circuit, None, x, weights, scales), is_gate)
