"""Which models must never get padding rows.

Padding lets tables of unequal size share one compilation, and a mask keeps it out of the loss. That is not
enough for a module that mixes the rows of a batch, as BatchNorm does, nor for a device outside JAX, which
runs a job for every row. Both show in the module's trace.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import JaxprEqn, jaxprs_in_params

from hqnn_jax.circuits.backend import OWN_DEVICE, device_name, qnode_method
from hqnn_jax.models import QuantumLayer
from hqnn_jax.models.layers import replacing_circuits
from hqnn_jax.training.core.traces import calls_python, equations

# A prime, so that the axis of the rows is known by its length, also after a reshape.
_MARKED_ROWS = 10_007
# These can move values between rows and yet keep the shape. To suspect one wrongly costs only compile time.
_MOVING = (
    *("cum", "sort", "rev", "gather", "scatter", "dynamic_", "conv_general", "reduce_window", "fft"),
    *("scan", "while", "top_k", "qr", "svd", "triangular_solve"),
)


def sees_padding(apply: Callable[[Any, jax.Array], Any], variables: Any, row_shape: tuple[int, ...]) -> bool:
    """Whether more rows in `apply(variables, x)` could change the others' results, or cost device jobs."""
    x = jax.ShapeDtypeStruct((_MARKED_ROWS, *row_shape), float)
    try:
        with replacing_circuits(_only_outside_jax):
            trace = jax.make_jaxpr(apply)(variables, x)
    except TypeError:
        return True  # JAX's error for shapes that do not match: the module depends on the batch's size.
    return any(map(_crosses_rows, equations(trace.jaxpr)))


def _only_outside_jax(layer: QuantumLayer, x: jax.Array, run: Callable[[], jax.Array]) -> jax.Array:
    """A circuit that JAX simulates keeps rows apart, so its slow trace is left out."""
    backend = layer.backend
    if device_name(backend) == OWN_DEVICE or qnode_method(backend, layer.circuit.n_qubits) == "backprop":
        return jnp.zeros((len(x), layer.circuit.n_readouts), x.dtype)
    return run()


def _crosses_rows(equation: JaxprEqn) -> bool:
    name, taken = equation.primitive.name, [_row_axes(variable) for variable in equation.invars]
    if calls_python(equation):
        return True
    if not any(taken):
        return False
    if name == "gather" and not taken[0]:
        return False  # A look-up in a table of weights, as in an embedding.
    if name.startswith(_MOVING):
        return True
    is_call = any(jaxprs_in_params(equation.params))
    return not is_call and any(_row_axes(variable) != 1 for variable in equation.outvars)


def _row_axes(variable: Any) -> int:
    return sum(size > 0 and size % _MARKED_ROWS == 0 for size in getattr(variable.aval, "shape", ()))
