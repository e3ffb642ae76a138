"""Backward passes written by hand, which leave forward mode working.

`jax.custom_vjp` forbids `jax.jvp`. Here a function's tangent is one primitive. When it is run, it is JAX's
own derivative of the function. When reverse mode transposes it, it is the given backward pass.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from hqnn_jax.simulation.arrays import HIGHEST, materialised


def with_backward(
    forward: Callable[..., tuple[Array, Any]], backward: Callable[[Any, Array], Sequence[Array | None]]
) -> Callable[..., Array]:
    """The function of arrays whose result is the first of `forward(*arrays) -> (result, saved)`.

    `backward(saved, cotangent)` gives each array's gradient, or None. Neither may close over a traced value.
    """

    def values(*arrays: Array) -> Array:
        return forward(*arrays)[0]

    def derivative(arrays: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
        result, saved = forward(*arrays)
        known, layout = jax.tree.flatten((result, arrays, saved))

        def push(known: list[Array], tangents: list[Array]) -> Array:
            return jax.jvp(values, jax.tree.unflatten(layout, known)[1], tuple(tangents))[1]

        def pull(known: list[Array], cotangent: Array) -> list[Array | None]:
            return list(backward(jax.tree.unflatten(layout, known)[2], cotangent))

        return result, _tangent.bind(*known, *tangents, n_known=len(known), push=push, pull=pull)

    function = jax.custom_jvp(values)
    function.defjvp(derivative)
    return lambda *arrays: function(*_varying_alike([jnp.asarray(array) for array in arrays]))


def _varying_alike(arrays: list[Array]) -> list[Array]:
    """Under `shard_map`, this cast is what sums the gradient of an array that all devices share."""
    axes = [jax.typeof(array).manual_axis_type.varying for array in arrays]
    every = frozenset().union(*axes)
    return [jax.lax.pcast(a, tuple(every - own), to="varying") for a, own in zip(arrays, axes, strict=True)]


def _pushed(*operands: Array, n_known: int, push: Callable[..., Array], pull: Callable[..., Any]) -> Array:
    return push(list(operands[:n_known]), list(operands[n_known:]))


def _pulled(cotangent: Any, *operands: Any, n_known: int, pull: Callable[..., Any], **_: Any) -> list:
    gradients = pull(list(operands[:n_known]), ad.instantiate_zeros(cotangent))
    pairs = zip(operands, [None] * n_known + gradients, strict=True)
    return [gradient if ad.is_undefined_primal(operand) else None for operand, gradient in pairs]


def _differentiated(operands: Sequence[Array], tangents: Sequence[Any], **rules: Any) -> tuple[Array, Array]:
    return jax.jvp(partial(_pushed, **rules), list(operands), [ad.instantiate_zeros(t) for t in tangents])


def _mapped(operands: Sequence[Array], axes: Sequence[int | None], *, n_known: int, **rules: Any) -> tuple:
    size = next(array.shape[axis] for array, axis in zip(operands, axes, strict=True) if axis is not None)
    # The first operand gives the result its shape, and every tangent has a gradient for each of the batch.
    fronts = [0 if axis is not None or not 0 < i < n_known else None for i, axis in enumerate(axes)]
    moved = [
        array if front is None else batching.bdim_at_front(array, axis, size)
        for array, axis, front in zip(operands, axes, fronts, strict=True)
    ]
    rules = {name: jax.vmap(rule, (fronts[:n_known], 0)) for name, rule in rules.items()}
    return _tangent.bind(*moved, n_known=n_known, **rules), 0


_tangent = Primitive("hqnn_tangent")
_tangent.def_impl(_pushed)
_tangent.def_abstract_eval(lambda result, *_, **__: result)
mlir.register_lowering(_tangent, mlir.lower_fun(_pushed, multiple_results=False))
ad.primitive_transposes[_tangent] = _pulled
ad.primitive_jvps[_tangent] = _differentiated
batching.primitive_batchers[_tangent] = _mapped


def _matmul(left: Array, right: Array) -> Array:
    return materialised(jnp.matmul(materialised(left), materialised(right), precision=HIGHEST))


def left_gradient(right: Array, cotangent: Array) -> Array:
    """The gradient of a `product` by its left factor."""
    return materialised(jnp.einsum("...ik,...jk->...ij", materialised(cotangent), right, precision=HIGHEST))


product = with_backward(
    lambda left, right: (_matmul(left, right), (left, right)),
    lambda saved, cotangent: (left_gradient(saved[1], cotangent), _matmul(saved[0].mT, cotangent)),
)
"""A matrix product of factors with equal leading axes.

XLA's CPU backend takes a routine several times slower once it has folded a transposition into the left factor
or the result. Neither this product nor its gradient lets it.
"""

boundary = with_backward(lambda array: (materialised(array), ()), lambda _, slope: [materialised(slope)])
"""The same array, materialised, and so is its gradient."""
