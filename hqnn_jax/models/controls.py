"""Models to train beside a hybrid, each lacking one thing that it has."""

import dataclasses
import inspect
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY
from typing import Any, TypeVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from hqnn_jax.circuits.circuit import check_width
from hqnn_jax.circuits.inert import reach
from hqnn_jax.errors import InputError
from hqnn_jax.models.counting import count_parameters
from hqnn_jax.models.hybrids import ParallelHybrid
from hqnn_jax.models.inspection import trace_layout
from hqnn_jax.models.layers import MLP, QuantumLayer, as_rows
from hqnn_jax.simulation.arrays import HIGHEST

Model = TypeVar("Model", bound=nn.Module)

# A control is of equal size within this share of the live count, or within so many parameters.
_MOST_GAP, _ANY_GAP = 0.2, 4
# The hidden layers and the activation of controls that share a size, in the order in which they are taken.
_SHAPES = ((1, "tanh"), (2, "relu"), (1, "relu"), (2, "tanh"))


def classical_baseline(model: nn.Module, *, n_features: int) -> MLP:
    """The untrained MLP whose size is nearest the model's live count; a tie goes to the smaller.

    A parallel hybrid gets two ReLU layers. Any other model, your own included, gets one tanh layer. If that
    is more than 20% off, a further layer is added. If no MLP is small enough, it raises `InputError`.

    >>> from hqnn_jax.models import published_shnn
    >>> classical_baseline(published_shnn(), n_features=8).hidden
    (10,)
    """
    return matched_controls([model], n_features=n_features)[0]


def matched_controls(models: Sequence[nn.Module], *, n_features: int) -> list[MLP]:
    """A different MLP for each model. Where earlier ones have about its size, it gets another shape.

    >>> from hqnn_jax.models import published_shnn
    >>> [(mlp.hidden, mlp.activation) for mlp in matched_controls([published_shnn()] * 3, n_features=8)]
    [((10,), 'tanh'), ((5, 8), 'relu'), ((10,), 'relu')]
    """
    sizes = [count_parameters(model, n_features=n_features).live for model in models]
    controls: list[MLP] = []
    for model, live in zip(models, sizes, strict=True):
        n_outputs = trace_layout(model, n_features).n_outputs
        carried: dict[str, Any] = {
            name: getattr(model, name)
            for name, kind in [("dropout", float), ("dense_init", str)]
            if isinstance(getattr(model, name, None), kind)
        }
        near = [mlp for mlp, size in zip(controls, sizes, strict=False) if _is_near(size, live)]
        usual = (2, "relu") if isinstance(model, ParallelHybrid) else (1, "tanh")
        # There is always a depth that no earlier control has.
        deeper = itertools.product(range(3, 3 + len(models)), ("relu", "tanh"))
        for depth, activation in [usual, *_SHAPES, *deeper]:
            hidden = _hidden_widths(live, depth, n_features, n_outputs, even=(depth, activation) == usual)
            control = MLP(hidden, activation=activation, n_outputs=n_outputs, **carried)
            shapes = {(len(mlp.hidden), mlp.activation) for mlp in near}
            if control not in controls and (len(hidden), activation) not in shapes:
                break
        controls.append(control)
    return controls


def _is_near(size: int, live: int) -> bool:
    return abs(size - live) <= max(_MOST_GAP * live, _ANY_GAP)


def _hidden_widths(live: int, depth: int, n_features: int, n_outputs: int, *, even: bool) -> tuple[int, ...]:
    """Unless they must be `even`, the last of several layers may be wider, to come nearer the size."""

    def size(hidden: tuple[int, ...]) -> int:
        return sum((a + 1) * b for a, b in itertools.pairwise([n_features, *hidden, n_outputs]))

    def around(shape: Callable[[int], tuple[int, ...]]) -> list[tuple[int, ...]]:
        above = next(width for width in itertools.count(1) if size(shape(width)) >= live)
        return [shape(max(above - 1, 1)), shape(above)]

    def gap(hidden: tuple[int, ...]) -> int:
        return abs(size(hidden) - live)

    narrow, wide = around(lambda width: (width,) * depth)
    uneven = [] if even or depth == 1 else around(lambda width: (*narrow[:-1], width))
    hidden = min(narrow, wide, *uneven, key=gap)
    if not _is_near(size(hidden), live):
        # On a wide table one more unit is a large step, so a further layer makes up the difference.
        hidden = min(around(lambda width: (*narrow, width)), key=gap)
    if not _is_near(size(hidden), live):
        raise InputError(
            f"This model has {live:,} live parameters, and the smallest MLP on {n_features:,} features has "
            f"{size((1,) * depth):,}, so there is no control of equal size; reduce the features, enlarge "
            "the circuit, or pass a control of your own, such as MLP((1,))."
        )
    return hidden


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


class FourierControl(nn.Module):
    """`hybrid`, with each `QuantumLayer` replaced by a trainable sum of cosines and sines."""

    hybrid: nn.Module
    _: KW_ONLY
    n_outputs: int | None = None

    @nn.compact
    def __call__(self, x: Any, train: bool = False) -> jax.Array:
        outputs: dict[str, Any] = {} if self.n_outputs is None else {"n_outputs": self.n_outputs}
        # In this scope the other layers keep their names, and so start as the hybrid's do from the same key.
        model = self.hybrid.clone(parent=self.scope, name=None, **outputs)
        mode = {"train": train} if "train" in inspect.signature(model.__call__).parameters else {}
        with nn.intercept_methods(_in_place_of_circuits):
            return model(x, **mode)


def fourier_control(model: nn.Module) -> FourierControl:
    """The same model, with cos(ω·a) and sin(ω·a) of the angles a in place of its circuit.

    A circuit that uploads each angle L times is a sum of such terms, with whole frequencies from −L to L.
    The control draws as many ω as give it the circuit's number of live weights. If it does as well, the
    benefit was periodic features, which need no quantum computer.
    """
    if not isinstance(model, nn.Module):
        raise InputError(f"The Fourier control is for a Linen module with a circuit, not {model!r}.")
    if hasattr(model, "circuit"):
        _check_spectrum(model.circuit)
    return FourierControl(model, n_outputs=getattr(model, "n_outputs", None))


def _check_spectrum(circuit: Any) -> None:
    if getattr(circuit, "encoding", None) not in ("angle", "reuploading"):
        raise InputError(
            "The Fourier control needs the 'angle' or the 'reuploading' encoding, since only their "
            "frequencies are known; use the matched control."
        )


def _in_place_of_circuits(method: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
    if isinstance(context.module, QuantumLayer) and context.method_name == "__call__":
        return _series(context.module, as_rows(args[0] if args else kwargs["x"]))
    return method(*args, **kwargs)


def _series(layer: QuantumLayer, angles: jax.Array) -> jax.Array:
    """Each frequency has two weights and feeds one readout. A dense map could afford only a few."""
    circuit, width = layer.circuit, angles.shape[-1]
    _check_spectrum(circuit)
    check_width(circuit, width)
    live = int(reach(circuit, width).live_weights.sum())
    count = max(-(-live // 2), circuit.n_readouts)
    feeds = np.arange(count)[:, None] % circuit.n_readouts == np.arange(circuit.n_readouts)
    shape = (circuit.n_uploads, width, count)
    steps = layer.variable("frozen", "frequencies", lambda: _steps(layer.make_rng("params"), shape)).value
    if circuit.input_scales:
        steps = steps * layer._weight("input_scales", lambda _: jnp.ones(shape[:2]))[..., None]
    # As for a circuit, a readout starts well within ±1.
    spread = math.sqrt(circuit.n_readouts / count) / 2
    weights = layer._weight("weights", lambda key: spread * jax.random.normal(key, (2, count), angles.dtype))
    phases = jnp.matmul(angles, steps.sum(axis=0), precision=HIGHEST)
    terms = weights[0] * jnp.cos(phases) + weights[1] * jnp.sin(phases)
    return jnp.matmul(terms, feeds.astype(angles.dtype), precision=HIGHEST)


def _steps(key: jax.Array, shape: tuple[int, int, int]) -> jax.Array:
    """What each upload adds to each frequency: −1, 0 or 1, so that their sum is Binomial(2L, ½) − L.

    A frequency of all zeros would only be a bias, so it gives way to the lowest one of one angle.
    """
    steps = jax.random.bernoulli(key, 0.5, (2, *shape)).sum(axis=0) - 1
    lowest = np.zeros(shape)
    lowest[0, np.arange(shape[2]) % shape[1], np.arange(shape[2])] = 1
    return jnp.where(steps.sum(axis=0).any(axis=0), steps, lowest).astype(float)
