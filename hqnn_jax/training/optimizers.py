"""The optimisers that Optax lacks: SPSA and the quantum natural gradient."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Callable
from numbers import Real
from typing import Any

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree

from hqnn_jax.circuits.geometry import metric_tensor
from hqnn_jax.errors import InputError, check_count
from hqnn_jax.models.layers import QuantumLayer, replacing_circuits

# Spall's exponent: the perturbation shrinks slowly, so that its bias fades but shot noise stays tolerable.
_SHRINK_EXPONENT = 0.101


@dataclasses.dataclass(frozen=True, kw_only=True)
class SPSA:
    """Simultaneous perturbation stochastic approximation, as a recipe's `optimizer`.

    Each step moves every parameter by ±`perturbation` along `n_directions` random sign vectors, and
    hands the slopes to Adam. It costs 2 × `n_directions` forward passes, whatever the model's size,
    and never differentiates the model.
    """

    perturbation: float = 0.1
    n_directions: int = 1

    def __post_init__(self) -> None:
        if not isinstance(self.perturbation, Real) or not 0 < float(self.perturbation) < math.inf:
            raise InputError(f"perturbation must be a positive number, not {self.perturbation!r}.")
        check_count("n_directions", self.n_directions)


def estimate_gradient(
    spsa: SPSA, objective: Callable[[Any], tuple[jax.Array, Any]], params: Any, key: jax.Array, step: Any
) -> tuple[tuple[jax.Array, Any], Any]:
    """Like `jax.value_and_grad(objective, has_aux=True)(params)`; the value is the mean over the probes."""
    flat, unflatten = ravel_pytree(params)
    size = spsa.perturbation / (step + 1.0) ** _SHRINK_EXPONENT
    directions = jax.random.rademacher(key, (spsa.n_directions, flat.size), flat.dtype)
    probes = flat + size * jax.numpy.concatenate([directions, -directions])
    # One probe at a time: the model is traced once, and memory stays that of one forward pass.
    losses, extras = jax.lax.map(lambda probe: objective(unflatten(probe)), probes)
    ahead, behind = losses.reshape(2, -1, 1)
    gradient = ((ahead - behind) / (2 * size) * directions).mean(axis=0)
    return (losses.mean(), jax.tree.map(lambda leaf: leaf[0], extras)), unflatten(gradient)


@dataclasses.dataclass(frozen=True, kw_only=True)
class NaturalGradient:
    """The quantum natural gradient (Stokes et al. 2020), as a recipe's `optimizer`.

    A circuit's weights move by −`step_factor` × lr × (G + `damping` × I)⁻¹ × their gradient, where G is the
    mean metric tensor of the batch's first `metric_rows` rows. All other weights take Adam's step.
    """

    damping: float = 0.01
    step_factor: float = 1.0
    metric_rows: int = 16

    def __post_init__(self) -> None:
        for name in ("damping", "step_factor"):
            if not isinstance(value := getattr(self, name), Real) or not 0 < float(value) < math.inf:
                raise InputError(f"{name} must be a positive number, not {value!r}.")
        check_count("metric_rows", self.metric_rows)


def with_natural_steps(
    settings: NaturalGradient,
    objective: Callable[[Any], Any],
    params: Any,
    gradient: Any,
    changes: Any,
    *,
    rate: Any,
    mask: jax.Array,
) -> Any:
    """`changes`, with those of the circuits' weights replaced. `mask` marks the batch's real rows."""
    leaves, slopes = jax.tree.leaves(params), jax.tree.leaves(gradient)
    steps, structure = jax.tree.flatten(changes)
    for (circuit, places), inputs in _circuit_inputs(objective, params).items():
        # A model may send several rows through a circuit for each row of the batch.
        x = jnp.concatenate([rows.reshape(len(mask), -1, rows.shape[-1]) for rows in inputs], axis=1)
        x, real = x[: settings.metric_rows], jnp.repeat(mask[: settings.metric_rows], x.shape[1])
        metrics = metric_tensor(circuit, x.reshape(len(real), -1), *(leaves[place] for place in places))
        slope, unflatten = ravel_pytree([slopes[place] for place in places])
        damped = metrics.mean(axis=0, where=real[:, None, None]) + settings.damping * jnp.eye(len(slope))
        step = -settings.step_factor * rate * jnp.linalg.solve(damped, slope)
        for place, part in zip(places, unflatten(step), strict=True):
            steps[place] = part
    return jax.tree.unflatten(structure, steps)


def _circuit_inputs(objective: Callable[[Any], Any], params: Any) -> dict[Any, list[jax.Array]]:
    """The rows that each trainable circuit gets, by the circuit and its weights' places among the leaves."""
    places = {id(leaf): place for place, leaf in enumerate(jax.tree.leaves(params))}
    inputs = defaultdict(list)

    def note(layer: QuantumLayer, x: jax.Array, run: Callable[[], jax.Array]) -> jax.Array:
        if not (layer.frozen or layer.is_initializing()) and all(layer.circuit.weight_shape):
            names = ["weights", "input_scales"][: 1 + layer.circuit.input_scales]
            own = tuple(places.get(id(layer.get_variable("params", name))) for name in names)
            if None in own:
                raise InputError(
                    "NaturalGradient cannot reach a QuantumLayer inside nn.vmap, nn.scan or nn.jit."
                )
            inputs[layer.circuit, own].append(x)
        return run()

    # XLA drops this pass, except for what leads up to a circuit.
    with replacing_circuits(note):
        objective(params)
    return inputs
