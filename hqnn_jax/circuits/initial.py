"""Where a circuit's weights start."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from hqnn_jax.errors import InputError, check_choice

if TYPE_CHECKING:
    from hqnn_jax.circuits.circuit import AnyCircuit


def check_init(init: Any, names: Sequence[str]) -> None:
    """Raise unless `init` is one of `names`, a standard deviation or a function."""
    if isinstance(init, str):
        check_choice("init", init, names)
    elif not (callable(init) or (isinstance(init, Real) and 0 <= float(init) < math.inf)):
        raise InputError(f"init is a standard deviation, so it must be 0 or more, not {init!r}.")


def starts_normal(circuit: "AnyCircuit") -> bool:
    return circuit.init != "uniform" and not callable(circuit.init)


def initial_spread(circuit: "AnyCircuit") -> np.ndarray:
    """The standard deviation of each weight of a circuit that `starts_normal`."""
    shape = circuit.weight_shape
    if not isinstance(circuit.init, str):
        return np.full(shape, circuit.init)
    n_layers = getattr(circuit, "n_layers", shape[0] if len(shape) > 1 else 1)
    later = np.indices(shape)[0] if circuit.init == "per_layer" else np.zeros(shape)
    return np.pi / np.sqrt(circuit.n_qubits * (n_layers + later))


def initial_weights(circuit: "AnyCircuit", key: jax.Array, dtype: Any) -> jax.Array:
    """One draw of the circuit's weights."""
    shape = circuit.weight_shape
    if starts_normal(circuit):
        return initial_spread(circuit).astype(dtype) * jax.random.normal(key, shape, dtype)
    if not callable(circuit.init):
        return jax.random.uniform(key, shape, dtype, maxval=2 * np.pi)
    weights = jnp.asarray(circuit.init(key, shape), dtype)
    if weights.shape != shape:
        raise InputError(f"init(key, shape) must return weights of shape {shape}, not {weights.shape}.")
    return weights
