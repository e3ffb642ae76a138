"""One quantum layer of a trained model: its weights, and what it gets for raw rows."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hqnn_jax.errors import InputError, check_count
from hqnn_jax.models import QuantumLayer
from hqnn_jax.models.ablations import apply_replaced
from hqnn_jax.models.inspection import LayerUse, layer_weights, quantum_layers
from hqnn_jax.training import TrainedModel
from hqnn_jax.training.core.forward import mode, random_streams
from hqnn_jax.training.trained.model import in_own_precision, prepared_rows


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
    arrays = jax.tree.map(lambda array: np.asarray(array, np.float64), layer_weights(use, trained.params))
    return TrainedLayer(trained, use, *arrays)


def chosen_layer(layers: Sequence[LayerUse], layer: int | None) -> LayerUse:
    if layer is None and len(layers) > 1:
        raise InputError(f"The model has {len(layers)} quantum layers; choose one, as in layer=0.")
    check_count("layer", layer or 0, least=0, most=len(layers) - 1)
    return layers[layer or 0]


def layer_inputs(layer: TrainedLayer, X: Any) -> np.ndarray:
    trained, found = layer.trained, []
    if layer.use.runs_per_row != 1:
        raise InputError(
            f"The model runs this circuit {layer.use.runs_per_row} times for each row, so a row has no one "
            "set of inputs; call as_qnode(model) on the inputs of each run."
        )

    def note(module: QuantumLayer, x: jax.Array, run: Callable[[], jax.Array]) -> jax.Array:
        if module.path == layer.use.path:
            found.append(x)
        # Only the layers before this one can change its inputs.
        return jnp.zeros((len(x), module.circuit.n_readouts), x.dtype) if found else run()

    with in_own_precision(trained):
        x = jnp.asarray(prepared_rows(trained, X), float)
        options = mode(trained.model, train=False) | {"rngs": random_streams(jax.random.key(0))}
        apply_replaced(trained.model, trained.params, x, note, options)
    return np.asarray(found[0], np.float64)
