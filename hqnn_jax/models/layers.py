"""The classical and quantum layers that hybrids and their controls are made of."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import KW_ONLY
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from hqnn_jax.circuits import Backend, Circuit
from hqnn_jax.circuits.circuit import AnyCircuit, check_width, initial_weights
from hqnn_jax.circuits.execution import readouts
from hqnn_jax.circuits.noise import check_level, check_probability
from hqnn_jax.circuits.routing import with_route
from hqnn_jax.errors import InputError, check_choice, check_count

_ACTIVATIONS = {"tanh": jnp.tanh, "relu": jax.nn.relu}


def as_rows(x: Any) -> jax.Array:
    """`x` in the working precision, which is float64 if the user switched that on."""
    x = jnp.asarray(x, dtype=float)
    if x.ndim == 0:
        raise InputError("A model takes an array of shape (rows, features), not a single number.")
    return x


def dense(x: jax.Array, width: int, name: str, scheme: str, *, gain: float = 1.0) -> jax.Array:
    """A Dense layer of the calling module. `gain` scales the "xavier" scheme; √2 suits a ReLU."""
    kernel: Any = nn.initializers.variance_scaling(gain**2, "fan_avg", "uniform")
    bias: Any = nn.initializers.zeros
    if scheme == "he":
        kernel = nn.initializers.he_uniform()
    if scheme == "fan_in":
        bound = x.shape[-1] ** -0.5
        kernel = bias = lambda key, shape, dtype: jax.random.uniform(key, shape, dtype, -bound, bound)
    # The highest precision keeps NVIDIA GPUs from rounding float32 products to TF32.
    options: dict[str, Any] = {"param_dtype": x.dtype, "precision": jax.lax.Precision.HIGHEST}
    return nn.Dense(width, kernel_init=kernel, bias_init=bias, name=name, **options)(x)


def hidden_layers(x: jax.Array, widths: tuple[int, ...], activation: str, scheme: str) -> jax.Array:
    """Dense layers of the calling module, each followed by the activation."""
    scheme = "he" if (scheme, activation) == ("xavier", "relu") else scheme
    for index, width in enumerate(widths):
        x = _ACTIVATIONS[activation](dense(x, width, f"hidden_{index}", scheme))
    return x


def head(model: Any, features: jax.Array, train: bool) -> jax.Array:
    """Dropout and the last Dense layer: logits of shape (batch,) or (batch, n_outputs)."""
    if train and model.dropout:
        features = nn.Dropout(model.dropout, deterministic=False)(features)
    logits = dense(features, model.n_outputs, "head", model.dense_init)
    return logits[..., 0] if model.n_outputs == 1 else logits


def check_head(model: Any) -> None:
    """Raise unless the settings that `head` reads make sense."""
    check_count("n_outputs", model.n_outputs)
    check_choice("dense_init", model.dense_init, ["xavier", "fan_in"])
    if not 0 <= model.dropout < 1:
        raise InputError(f"dropout must be at least 0 and below 1, not {model.dropout!r}.")


class MLP(nn.Module):
    """Dense layers of the given widths, dropout, and a Dense layer to the logits.

    `activation` is "tanh" or "relu". The other settings are those of `SerialHybrid`.
    """

    hidden: tuple[int, ...] = (16,)
    _: KW_ONLY
    activation: str = "tanh"
    n_outputs: int = 1
    dropout: float = 0.0
    dense_init: str = "xavier"

    def __post_init__(self) -> None:
        widths = tuple(self.hidden) if isinstance(self.hidden, list | tuple) else (self.hidden,)
        for width in widths:
            check_count("A hidden width", width)
        object.__setattr__(self, "hidden", widths)
        check_choice("activation", self.activation, _ACTIVATIONS)
        check_head(self)
        super().__post_init__()

    @nn.compact
    def __call__(self, x: Any, train: bool = False) -> jax.Array:
        return head(self, hidden_layers(as_rows(x), self.hidden, self.activation, self.dense_init), train)


class QuantumLayer(nn.Module):
    """The circuit alone, for your own Linen modules: (..., n_inputs) to (..., n_readouts).

    A `frozen` layer keeps its weights in the collection "frozen", where no optimiser sees them.
    `noise_level` replaces the strength of the backend's noise, and may be traced. Shots draw from
    `rngs={"shots": key}`.
    """

    circuit: AnyCircuit = Circuit()
    _: KW_ONLY
    backend: Backend = Backend()
    frozen: bool = False

    def __post_init__(self) -> None:
        settle_quantum_settings(self)
        super().__post_init__()

    @nn.compact
    def __call__(self, x: Any, noise_level: Any = None) -> jax.Array:
        circuit, x = self.circuit, as_rows(x)
        check_width(circuit, x.shape[-1])
        if noise_level is not None and not isinstance(noise_level, jax.core.Tracer):
            check_probability("noise_level", np.asarray(noise_level).tolist())
            if self.backend.noise is not None:
                check_level(self.backend.noise, float(noise_level))
        weights = self._weight("weights", lambda key: initial_weights(circuit, key, x.dtype))
        scales = None
        if circuit.input_scales:
            scales = self._weight("input_scales", lambda _: jnp.ones((circuit.n_uploads, x.shape[-1])))
        z = self.measure(x.reshape(-1, x.shape[-1]), weights, scales, noise_level)
        return z.reshape(*x.shape[:-1], circuit.n_readouts)

    def measure(self, x: jax.Array, weights: jax.Array, scales: Any, noise_level: Any) -> jax.Array:
        """Run the circuit. It is a method of its own so that it can be intercepted."""
        has_key = self.backend.shots is not None and (self.has_rng("shots") or self.is_initializing())
        key = self.make_rng("shots") if has_key else None
        return readouts(self.circuit, self.backend, x, weights, scales, noise_level, key)

    def _weight(self, name: str, draw: Callable[[jax.Array], jax.Array]) -> jax.Array:
        if self.frozen:
            return self.variable("frozen", name, lambda: draw(self.make_rng("params"))).value
        return self.param(name, draw)


def settle_quantum_settings(model: Any) -> None:
    """Raise unless the model's circuit and backend are of the right types. On a named device, route it."""
    if not isinstance(model.circuit, AnyCircuit):
        raise InputError(
            f"circuit must be a Circuit, such as Circuit(n_qubits=4), not {model.circuit!r}; "
            "wrap a function of your own in CircuitFunction."
        )
    if not isinstance(model.backend, Backend):
        raise InputError(f"backend must be a Backend, such as Backend('hqnn.jax'), not {model.backend!r}.")
    object.__setattr__(model, "backend", with_route(model.backend, model.circuit))


def replacing_circuits(
    replacement: Callable[[QuantumLayer, jax.Array, Callable[[], jax.Array]], jax.Array],
) -> AbstractContextManager[None]:
    """Within it, each quantum layer returns `replacement(layer, rows, run)`; `run()` is its real output."""

    def intercept(method: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        if isinstance(context.module, QuantumLayer) and context.method_name == "measure":
            return replacement(context.module, args[0], lambda: method(*args, **kwargs))
        return method(*args, **kwargs)

    return nn.intercept_methods(intercept)


def skipping_circuits() -> AbstractContextManager[None]:
    """Within it, quantum layers return zeros. Initialising needs only their shapes."""
    return replacing_circuits(lambda layer, x, run: jnp.zeros((len(x), layer.circuit.n_readouts), x.dtype))
