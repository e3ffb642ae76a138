"""A tape's derivatives by its trainable parameters, in the layout of PennyLane's device interface."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import pennylane as qml
from jax import Array
from pennylane.tape import QuantumScript

from hqnn_jax.simulation.adapter import bridges
from hqnn_jax.simulation.adapter.evolving import check_replaceable

Results = Callable[[QuantumScript], Sequence[Array]]


def as_function(results: Results, tape: QuantumScript, moving: Sequence[int]) -> bridges.Function:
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

    flat = bridges.on_numpy(entries, _values(tape)) if count else ()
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
    return bridges.on_numpy(products, [*_values(tape), *qml.math.unwrap(each)]) if count else ()


def _values(tape: QuantumScript) -> list[Any]:
    return qml.math.unwrap(tape.get_parameters())


def _joined(real: Array, imaginary: Array | None = None) -> Array:
    return real if imaginary is None else real + 1j * imaginary


def _unwrapped(items: Sequence[Any]) -> Any:
    return items[0] if len(items) == 1 else tuple(items)
