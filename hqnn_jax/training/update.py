"""One optimiser step."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax.flatten_util import ravel_pytree

from hqnn_jax.errors import InputError
from hqnn_jax.simulation.bounded_jit import BoundedJit
from hqnn_jax.training.forward import as_logits, initial_variables, mode, random_streams
from hqnn_jax.training.losses import count_classes, resolve_class_weights, row_losses
from hqnn_jax.training.optimizers import SPSA, estimate_gradient, with_natural_steps
from hqnn_jax.training.recipe import Recipe
from hqnn_jax.training.rows import float_type

# From the trainable weights to the batch's loss and the model's new statistics.
Objective = Callable[[Any], tuple[jax.Array, Any]]


class State(NamedTuple):
    """Where training stands. `params` is the model's whole dict of variables, ready for `model.apply`."""

    params: Any
    optimizer_state: Any
    key: jax.Array
    n_steps: jax.Array


class StepInfo(NamedTuple):
    """The batch's mean loss before the step, and whether it or the new parameters are not finite."""

    loss: jax.Array
    diverged: jax.Array


@functools.partial(BoundedJit, static_argnums=0)
def init(model: nn.Module, recipe: Recipe, key: jax.Array, x: jax.Array) -> State:
    """The state before the first step. Its parameters are those of `model.init(key, x)`."""
    return first_state(model, recipe, key, jnp.asarray(x[:1], float_type()))


@functools.partial(BoundedJit, static_argnums=0)
def step(model: nn.Module, recipe: Recipe, state: State, batch: tuple[Any, Any]) -> tuple[State, StepInfo]:
    """One step on the batch (x, y). A `class_weight` of "balanced" is counted from this batch alone.

    A step cannot know the number of fit rows, so "auto" decays no weight; pass `recipe.for_rows(n)`.
    """
    (x, y), recipe = batch, recipe.with_decay(math.inf)
    state, loss = update(model, recipe, state, jnp.asarray(x, float_type()), y, len(x), None)
    return state, StepInfo(loss, ~all_finite((loss, state.params)))


def first_state(model: nn.Module, recipe: Recipe, key: jax.Array, x: jax.Array) -> State:
    """`init`, not jitted."""
    variables = initial_variables(model, key, x)
    if "params" not in variables:
        raise InputError(f"{type(model).__name__} has no trainable parameters; add a layer that has some.")
    return State(variables, _optimizer(recipe).init(variables["params"]), key, jnp.zeros((), jnp.int32))


def update(
    model: nn.Module,
    recipe: Recipe,
    state: State,
    x: Any,
    y: Any,
    n_real: Any,
    class_weights: Any,
    row_weights: Any = None,
) -> tuple[State, jax.Array]:
    """The next state and the mean loss of the first `n_real` rows. Only "params" are optimised."""
    model_key, probe_key = jax.random.split(jax.random.fold_in(state.key, state.n_steps))
    options: dict[str, Any] = mode(model, train=True) | {"mutable": ["batch_stats"]}
    mask = jnp.arange(len(x)) < n_real
    shares = (mask.astype(x.dtype) if row_weights is None else mask * row_weights) / n_real

    def objective(trainable: Any) -> tuple[jax.Array, Any]:
        variables = {**state.params, "params": trainable}
        outputs, statistics = model.apply(variables, x, rngs=random_streams(model_key), **options)
        logits, weights = as_logits(outputs), class_weights
        if weights is None:
            weights = resolve_class_weights(recipe, y, mask, count_classes(logits))
        return (shares * row_losses(recipe, logits, y, weights)).sum(), statistics

    trainable = state.params["params"]
    spsa = SPSA() if recipe.optimizer == "spsa" else recipe.optimizer
    if isinstance(spsa, SPSA):
        (loss, statistics), gradient = estimate_gradient(spsa, objective, trainable, probe_key, state.n_steps)
    else:
        (loss, statistics), gradient = jax.value_and_grad(objective, has_aux=True)(trainable)
    changes, optimizer_state = _changes(recipe, state, objective, loss, gradient, mask)
    variables = {**state.params, **statistics, "params": optax.apply_updates(trainable, changes)}
    return State(variables, optimizer_state, state.key, state.n_steps + 1), loss


def all_finite(tree: Any) -> jax.Array:
    """Whether no leaf holds NaN or an infinity. One scaled sum compiles faster than a test of each."""
    return jnp.isfinite((ravel_pytree(tree)[0] * 2.0**-40).sum())


def _changes(
    recipe: Recipe, state: State, objective: Objective, loss: jax.Array, gradient: Any, mask: jax.Array
) -> tuple[Any, Any]:
    """What the optimiser adds to the weights, and its next state."""
    trainable, extras = state.params["params"], {}

    def penalty(weights: Any) -> jax.Array:
        return recipe.weight_decay / 2 * optax.tree.norm(weights, squared=True)

    def decayed() -> Any:
        return optax.tree.add_scale(gradient, recipe.weight_decay, trainable)

    if recipe.ignores_lr or callable(recipe.optimizer):
        # A line search needs the function whose gradient it gets, so the weight decay is part of it.
        extras = {"value": loss + penalty(trainable), "grad": decayed()}
        extras["value_fn"] = lambda weights: objective(weights)[0] + penalty(weights)
        extras["grad_fn"] = lambda weights, _step: jax.grad(extras["value_fn"])(weights)
    changes, following = _optimizer(recipe).update(gradient, state.optimizer_state, trainable, **extras)
    if natural := recipe.natural_gradient:
        rate = recipe.lr(state.n_steps) if callable(recipe.lr) else recipe.lr
        changes = with_natural_steps(natural, objective, trainable, decayed(), changes, rate=rate, mask=mask)
    return changes, following


def _taking_any_extras(optimizer: Any) -> Any:
    """Some optimisers, such as SAM, take only the extra arguments that they name."""
    named = inspect.signature(optimizer.update).parameters
    if not isinstance(optimizer, optax.GradientTransformationExtraArgs):
        return optimizer
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in named.values())

    def update(gradient: Any, state: Any, params: Any = None, **extras: Any) -> Any:
        # A line search refuses what it does not know, so `grad_fn` goes only where it is asked for.
        taken = {k: value for k, value in extras.items() if k in named or (takes_all and k != "grad_fn")}
        try:
            return optimizer.update(gradient, state, params, **taken)
        except TypeError as error:
            raise InputError(
                f"The optimizer cannot take a step from the gradient and {', '.join(taken)} ({error}); "
                "put a chain inside an optimiser such as SAM, and not around it."
            ) from error

    return optax.GradientTransformationExtraArgs(optimizer.init, update)


def _optimizer(recipe: Recipe) -> optax.GradientTransformationExtraArgs:
    decay = optax.stateless_with_tree_map(lambda gradient, weight: gradient + recipe.weight_decay * weight)
    chosen: Any = recipe.optimizer(recipe.lr) if callable(recipe.optimizer) else recipe.optimizer
    if isinstance(chosen, optax.MultiSteps):
        chosen = optax.GradientTransformationExtraArgs(chosen.init, chosen.update)
    if hasattr(chosen, "update"):
        # Not flattened: a user's optimiser may treat parameters by name or by shape.
        return optax.chain(decay, _taking_any_extras(chosen))
    if callable(recipe.optimizer):
        raise InputError(f"The optimizer function must return an Optax optimiser, not {chosen!r}.")
    return optax.flatten(optax.chain(decay, optax.adam(recipe.lr)))
