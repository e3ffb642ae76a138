"""Call a JAX function on NumPy, Autograd or PyTorch arrays, in float64 and with its derivatives.

A gradient is one more call of the same kind, so derivatives of every order follow.
"""

from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from typing import Any

import autograd
import jax
import jax.numpy as jnp
import numpy as np

from hqnn_jax.simulation.precision import float64_on_cpu

Function = Callable[[Sequence[jax.Array]], Sequence[jax.Array]]


def on_numpy(function: Function, arrays: Sequence[Any]) -> tuple[Any, ...]:
    with float64_on_cpu(), jax.core.eval_context():
        results = function([jnp.asarray(a, complex if np.iscomplexobj(a) else float) for a in arrays])
        return tuple(np.array(result)[()] for result in results)


def on_autograd(function: Function, arrays: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(_primitive(function, autograd.builtins.tuple(arrays)))


def on_torch(function: Function, arrays: Sequence[Any]) -> tuple[Any, ...]:
    return _torch_function().apply(function, *arrays)


def _pulled_back(function: Function, count: int) -> Function:
    """The gradients as a function of the `count` arguments and then the cotangents."""

    def gradients(arrays: Sequence[jax.Array]) -> Sequence[jax.Array]:
        results, pull_back = jax.vjp(lambda own: list(function(own)), list(arrays[:count]))
        return pull_back([c.astype(r.dtype) for c, r in zip(arrays[count:], results, strict=True)])[0]

    return gradients


def _autograd_backward(_: Any, function: Function, arrays: Any) -> Callable[[Any], Any]:
    gradients = _pulled_back(function, len(arrays))
    return lambda cotangents: _primitive(gradients, autograd.builtins.tuple([*arrays, *cotangents]))


_primitive = autograd.extend.primitive(on_numpy)
autograd.extend.defvjp(_primitive, _autograd_backward, argnums=[1])


@cache
def _torch_function() -> Any:
    torch: Any = import_module("torch")  # Not a dependency: it is loaded only by those who pass its tensors.

    class Call(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, function: Function, *tensors: Any) -> tuple[Any, ...]:
            context.function = function
            context.save_for_backward(*tensors)
            results = on_numpy(function, [tensor.numpy(force=True) for tensor in tensors])
            return tuple(torch.as_tensor(r, device=tensors[0].device if tensors else None) for r in results)

        @staticmethod
        def backward(context: Any, *cotangents: Any) -> tuple[Any, ...]:
            # PyTorch's complex gradients are the conjugates of JAX's.
            saved, conjugates = context.saved_tensors, [c.conj() for c in cotangents]
            gradients = Call.apply(_pulled_back(context.function, len(saved)), *saved, *conjugates)
            return None, *(gradient.conj() for gradient in gradients)

    return Call
