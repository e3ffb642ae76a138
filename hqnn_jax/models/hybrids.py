"""The hybrid models."""

import math
from dataclasses import KW_ONLY, fields
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from hqnn_jax.circuits import Backend, Circuit
from hqnn_jax.circuits.circuit import AnyCircuit, with_settings
from hqnn_jax.errors import InputError, check_choice, check_count
from hqnn_jax.models.layers import (
    QuantumLayer,
    as_rows,
    check_head,
    dense,
    head,
    hidden_layers,
    settle_quantum_settings,
    skipping_circuits,
)

_SQUASHES = {"tanh": jnp.tanh, "sigmoid": jax.nn.sigmoid}


class Hybrid(nn.Module):
    """What the hybrids share: a circuit, then dropout and a Dense layer to the logits."""

    circuit: AnyCircuit = Circuit()
    _: KW_ONLY
    backend: Backend = Backend()
    n_outputs: int = 1
    dropout: float = 0.0
    dense_init: str = "xavier"
    frozen: bool = False

    def __post_init__(self) -> None:
        settle_quantum_settings(self)
        check_head(self)
        super().__post_init__()

    @nn.nowrap
    def init(self, *args: Any, **kwargs: Any) -> Any:
        """Linen's `init`, without running the circuit."""
        with skipping_circuits():
            return super().init(*args, **kwargs)

    @nn.nowrap
    def _quantum(self, x: jax.Array, noise_level: Any) -> jax.Array:
        layer = QuantumLayer(self.circuit, backend=self.backend, frozen=self.frozen, name="quantum")
        return layer(x, noise_level)


class EncodedHybrid(Hybrid):
    """A hybrid whose circuit is fed by a trainable encoder."""

    _: KW_ONLY
    squash: str = "tanh"
    angle_scale: float = math.pi / 2
    encoder_gain: float = 0.1

    def __post_init__(self) -> None:
        check_choice("squash", self.squash, _SQUASHES)
        if not (0 < self.angle_scale < math.inf and 0 <= self.encoder_gain < math.inf):
            raise InputError(
                "angle_scale must be above 0 and encoder_gain at least 0, "
                f"not {self.angle_scale!r} and {self.encoder_gain!r}."
            )
        if self.dense_init == "fan_in" and self.encoder_gain != EncodedHybrid.encoder_gain:
            raise InputError("encoder_gain is for dense_init='xavier' only; leave it out.")
        super().__post_init__()

    @nn.nowrap
    def _encoded_quantum(self, x: jax.Array, noise_level: Any) -> jax.Array:
        mixed = dense(x, self.circuit.n_inputs, "encoder", self.dense_init, gain=self.encoder_gain)
        return self._quantum(self.angle_scale * _SQUASHES[self.squash](mixed), noise_level)


class SerialHybrid(EncodedHybrid):
    """Dense, (π/2)·tanh, the circuit, dropout, Dense. It returns logits.

    Args:
        circuit: the quantum layer.
        backend: how the circuit runs.
        n_outputs: 1 gives logits of shape (batch,), and K gives (batch, K).
        dropout: acts only when called with `train=True`, and draws from `rngs={"dropout": key}`.
        dense_init: "xavier" (He before a ReLU; zero biases), or "fan_in": uniform within ±1/√fan_in,
            biases too, as in PyTorch.
        frozen: keep the circuit's weights at their random start.
        squash: "tanh" or "sigmoid". The angles are `angle_scale` times it.
        encoder_gain: the encoder starts at this share of Xavier's scale. It is not for "fan_in".

    >>> model, x = SerialHybrid(Circuit(n_qubits=2)), jnp.ones((5, 3))
    >>> model.apply(model.init(jax.random.key(0), x), x).shape
    (5,)
    """

    @nn.compact
    def __call__(self, x: Any, train: bool = False, noise_level: Any = None) -> jax.Array:
        return head(self, self._encoded_quantum(as_rows(x), noise_level), train)


class ParallelHybrid(EncodedHybrid):
    """The serial path beside two ReLU layers of `width` units; both feed the last Dense layer.

    The other settings are those of `SerialHybrid`.
    """

    _: KW_ONLY
    width: int = 16

    def __post_init__(self) -> None:
        check_count("width", self.width)
        super().__post_init__()

    @nn.compact
    def __call__(self, x: Any, train: bool = False, noise_level: Any = None) -> jax.Array:
        x = as_rows(x)
        classical = hidden_layers(x, (self.width, self.width), "relu", self.dense_init)
        return head(self, jnp.concatenate([self._encoded_quantum(x, noise_level), classical], axis=-1), train)


class VQC(Hybrid):
    """The circuit and a Dense layer. There is no encoder: features go in unchanged, as angles.

    The settings are those of `SerialHybrid`, without the encoder's.
    """

    @nn.compact
    def __call__(self, x: Any, train: bool = False, noise_level: Any = None) -> jax.Array:
        return head(self, self._quantum(as_rows(x), noise_level), train)


def published_shnn(**overrides: Any) -> SerialHybrid:
    """The published serial hybrid, with 122 parameters on 8 features.

    `overrides` are settings of `SerialHybrid` or of its `Circuit`.

    >>> published_shnn(n_layers=3, dropout=0.1).circuit.weight_shape
    (3, 8, 3)
    """
    published = Circuit(rotation="Y", entangler="strongly_entangling", readout="first", init=0.1)
    circuit: dict[str, Any] = {}
    model: dict[str, Any] = {"squash": "sigmoid", "angle_scale": math.pi}
    of_circuit = [field.name for field in fields(Circuit) if field.init]
    for name, value in overrides.items():
        check_choice("setting", name, [*of_circuit, *SerialHybrid.__dataclass_fields__])
        (circuit if name in of_circuit else model)[name] = value
    if "circuit" in overrides and circuit:
        raise InputError("Give published_shnn either a whole circuit or some of its settings, not both.")
    return SerialHybrid(**{"circuit": with_settings(published, **circuit), **model})


def is_hybrid(model: Any) -> bool:
    """Whether `model` is a serial or parallel hybrid or a VQC."""
    return isinstance(model, Hybrid)
