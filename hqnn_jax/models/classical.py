"""The classical layers that hybrids and their controls share."""

from dataclasses import KW_ONLY
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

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
