"""Derivatives for callers outside JAX: NumPy, Autograd, PyTorch, and PennyLane's device interface.

They run in float64. A gradient is one more call of the same kind, so derivatives of every order follow.
"""

import copy
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from importlib import import_module
from typing import Any

import autograd
import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
from jax import Array
from pennylane.exceptions import DeviceError
from pennylane.operation import Operator
from pennylane.tape import QuantumScript

from hqnn_jax.simulation.arrays import float64_on_cpu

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


Results = Callable[[QuantumScript], Sequence[Array]]


def as_function(results: Results, tape: QuantumScript, moving: Sequence[int]) -> Function:
    """The tape's results as a function of the parameters at the positions `moving`."""
    check_replaceable(tape.par_info[i]["op"] for i in moving)
    with qml.QueuingManager.stop_recording():
        (plain,), _ = qml.transforms.convert_to_numpy_parameters(tape)

    def function(arrays: Sequence[Array]) -> Sequence[Array]:
        with qml.QueuingManager.stop_recording():
            return list(results(plain.bind_new_parameters(arrays, moving)))

    return function


def jacobian(results: Results, tape: QuantumScript) -> Any:
    """For each measurement, its derivative by each parameter. A level with one entry is left out."""
    function, count = as_function(results, tape, tape.trainable_params), len(tape.trainable_params)

    def parts(arrays: Sequence[Array]) -> list[list[Array]]:
        return [[r.real, r.imag] if jnp.iscomplexobj(r) else [r] for r in function(arrays)]

    def entries(arrays: Sequence[Array]) -> list[Array]:
        by_result = jax.jacrev(parts)(arrays)
        return [_joined(*entry) for result in by_result for entry in zip(*result, strict=True)]

    flat = on_numpy(entries, _values(tape)) if count else ()
    return _unwrapped([_unwrapped(flat[i * count : (i + 1) * count]) for i in range(len(tape.measurements))])


def vector_jacobian_product(results: Results, tape: QuantumScript, cotangents: Any) -> tuple[Any, ...]:
    """For each parameter, the sum of each result's derivative times its cotangent."""
    function, count = as_function(results, tape, tape.trainable_params), len(tape.trainable_params)

    def products(arrays: Sequence[Array]) -> list[Array]:
        values, pull_back = jax.vjp(function, list(arrays[:count]))
        given = [c.reshape(value.shape) for c, value in zip(arrays[count:], values, strict=True)]

        def real_part(factor: complex) -> list[Array]:
            pairs = zip((factor * c for c in given), values, strict=True)
            return pull_back([(c if jnp.iscomplexobj(v) else c.real).astype(v.dtype) for c, v in pairs])[0]

        # JAX gives the real part of the product. A state's has an imaginary part too.
        factors = (1, -1j) if any(map(jnp.iscomplexobj, values)) else (1,)
        return [_joined(*entry) for entry in zip(*map(real_part, factors), strict=True)]

    each = [cotangents] if len(tape.measurements) == 1 else cotangents
    return on_numpy(products, [*_values(tape), *qml.math.unwrap(each)]) if count else ()


def _values(tape: QuantumScript) -> list[Any]:
    return qml.math.unwrap(tape.get_parameters())


def _joined(real: Array, imaginary: Array | None = None) -> Array:
    return real if imaginary is None else real + 1j * imaginary


def _unwrapped(items: Sequence[Any]) -> Any:
    return items[0] if len(items) == 1 else tuple(items)


_SHIFTING = (qml.gradients.param_shift, qml.gradients.hadamard_grad)
_REMEDY = "use diff_method='backprop'"


def check_evolutions(tape: QuantumScript, gradient_method: Any) -> None:
    """Raise if PennyLane would fail on an evolution, in a gradient that it takes by more circuits."""
    check_replaceable(op for op in tape.operations if not _is_plain(op))
    pulses = [op for op in tape.operations if isinstance(innermost(op), qml.pulse.ParametrizedEvolution)]
    if gradient_method in _SHIFTING and any(qml.math.requires_grad(v) for op in pulses for v in op.data):
        raise DeviceError(f"qml.evolve of a time-dependent Hamiltonian has no shift rule; {_REMEDY}.")


def check_replaceable(operations: Iterable[Operator]) -> None:
    """Raise unless PennyLane can give these operations new parameters."""
    if any(map(_hides_coefficients, operations)):
        raise DeviceError(
            "PennyLane cannot shift or replace the time of qml.evolve if the Hamiltonian has coefficients; "
            f"{_REMEDY} in a QNode, or qml.ApproxTimeEvolution, or move a single coefficient into the time."
        )


def with_open_evolutions(tape: QuantumScript) -> QuantumScript:
    """The tape with each such evolution as `qml.exp`, which lists all its parameters."""
    if not any(map(_hides_coefficients, tape.operations)):
        return tape
    with qml.QueuingManager.stop_recording():
        return tape.copy(
            operations=[_as_exp(op) if _hides_coefficients(op) else op for op in tape.operations]
        )


def _as_exp(op: Operator) -> Operator:
    if isinstance(op, qml.ops.Evolution):
        return qml.ops.Exp(op.base, op.coeff)
    wrapper = copy.copy(op)
    wrapper.hyperparameters["base"] = _as_exp(op.base)
    return wrapper


def _hides_coefficients(op: Operator) -> bool:
    """An `Evolution` lists only its time as a parameter, but is rebuilt from its coefficients too."""
    inner = innermost(op)
    return isinstance(inner, qml.ops.Evolution) and bool(inner.base.data)


def innermost(op: Operator) -> Operator:
    wrappers = (qml.ops.Adjoint, qml.ops.Controlled, qml.ops.Pow)
    return innermost(op.base) if isinstance(op, wrappers) else op


def _is_plain(op: Operator) -> bool:
    return qml.math.get_interface(*op.data) == "numpy"
