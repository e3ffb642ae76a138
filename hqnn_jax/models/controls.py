"""Models to train beside a hybrid, each lacking one thing that it has."""

import dataclasses
import itertools
from typing import Any, TypeVar

import flax.linen as nn

from hqnn_jax.errors import InputError
from hqnn_jax.models.classical import MLP
from hqnn_jax.models.hybrids import ParallelHybrid
from hqnn_jax.models.inspection import count_parameters, trace_layout

Model = TypeVar("Model", bound=nn.Module)


def classical_baseline(model: nn.Module, *, n_features: int) -> MLP:
    """The untrained MLP whose size is nearest the model's live count; a tie goes to the smaller.

    A parallel hybrid gets two ReLU layers. Any other model, your own included, gets one tanh layer.

    >>> from hqnn_jax.models import published_shnn
    >>> classical_baseline(published_shnn(), n_features=8).hidden
    (10,)
    """
    live = count_parameters(model, n_features=n_features).live
    n_outputs = trace_layout(model, n_features).n_outputs
    depth, activation = (2, "relu") if isinstance(model, ParallelHybrid) else (1, "tanh")

    def size(width: int) -> int:
        return sum((a + 1) * b for a, b in itertools.pairwise([n_features, *[width] * depth, n_outputs]))

    above = next(width for width in itertools.count(1) if size(width) >= live)
    width = min(max(above - 1, 1), above, key=lambda width: abs(size(width) - live))
    carried: dict[str, Any] = {
        name: getattr(model, name)
        for name, kind in [("dropout", float), ("dense_init", str)]
        if isinstance(getattr(model, name, None), kind)
    }
    return MLP((width,) * depth, activation=activation, n_outputs=n_outputs, **carried)


def separable_control(model: Model) -> Model:
    """The same model, with the same weights, without the gates that join wires."""
    _require_field(model, "circuit", "separable")
    return model.clone(circuit=dataclasses.replace(model.circuit, separable=True))


def frozen_control(model: Model) -> Model:
    """The same model, with its circuit's weights kept at their random start."""
    _require_field(model, "frozen", "frozen")
    return model.clone(frozen=True)


def _require_field(model: Any, field: str, control: str) -> None:
    if field not in getattr(model, "__dataclass_fields__", ()):
        raise InputError(
            f"{type(model).__name__} has no {control} control, as it has no field {field!r}; "
            "add that field and pass it on to its QuantumLayer."
        )
