"""A circuit as a Linen module."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import KW_ONLY
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from hqnn_jax.circuits import Backend, Circuit
from hqnn_jax.circuits.circuit import AnyCircuit, check_width
from hqnn_jax.circuits.execution import readouts
from hqnn_jax.circuits.initial import initial_weights
from hqnn_jax.circuits.noise import check_level, check_probability
from hqnn_jax.errors import InputError
from hqnn_jax.models.classical import as_rows


class QuantumLayer(nn.Module):
    """The circuit alone, for your own Linen modules: (..., n_inputs) to (..., n_readouts).

    A `frozen` layer keeps its weights in the collection "frozen", where no optimiser sees them.
    `noise_level` replaces the strength of the backend's noise, and may be traced. Shots draw from
    `rngs={"shots": key}`.
    """

    circuit: AnyCircuit = Circuit()
    _: KW_ONLY
    backend: Backend = Backend()
    frozen: bool = False

    def __post_init__(self) -> None:
        check_quantum_settings(self)
        super().__post_init__()

    @nn.compact
    def __call__(self, x: Any, noise_level: Any = None) -> jax.Array:
        circuit, x = self.circuit, as_rows(x)
        check_width(circuit, x.shape[-1])
        if noise_level is not None and not isinstance(noise_level, jax.core.Tracer):
            check_probability("noise_level", np.asarray(noise_level).tolist())
            if self.backend.noise is not None:
                check_level(self.backend.noise, float(noise_level))
        weights = self._weight("weights", lambda key: initial_weights(circuit, key, x.dtype))
        scales = None
        if circuit.input_scales:
            scales = self._weight("input_scales", lambda _: jnp.ones((circuit.n_uploads, x.shape[-1])))
        z = self.measure(x.reshape(-1, x.shape[-1]), weights, scales, noise_level)
        return z.reshape(*x.shape[:-1], circuit.n_readouts)

    def measure(self, x: jax.Array, weights: jax.Array, scales: Any, noise_level: Any) -> jax.Array:
        """Run the circuit. It is a method of its own so that it can be intercepted."""
        has_key = self.backend.shots is not None and (self.has_rng("shots") or self.is_initializing())
        key = self.make_rng("shots") if has_key else None
        return readouts(self.circuit, self.backend, x, weights, scales, noise_level, key)

    def _weight(self, name: str, draw: Callable[[jax.Array], jax.Array]) -> jax.Array:
        if self.frozen:
            return self.variable("frozen", name, lambda: draw(self.make_rng("params"))).value
        return self.param(name, draw)


def check_quantum_settings(model: Any) -> None:
    """Raise unless the model's circuit and backend are of the right types."""
    if not isinstance(model.circuit, AnyCircuit):
        raise InputError(
            f"circuit must be a Circuit, such as Circuit(n_qubits=4), not {model.circuit!r}; "
            "wrap a function of your own in CircuitFunction."
        )
    if not isinstance(model.backend, Backend):
        raise InputError(f"backend must be a Backend, such as Backend('hqnn.jax'), not {model.backend!r}.")


def replacing_circuits(
    replacement: Callable[[QuantumLayer, jax.Array, Callable[[], jax.Array]], jax.Array],
) -> AbstractContextManager[None]:
    """Within it, each quantum layer returns `replacement(layer, rows, run)`; `run()` is its real output."""

    def intercept(method: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        if isinstance(context.module, QuantumLayer) and context.method_name == "measure":
            return replacement(context.module, args[0], lambda: method(*args, **kwargs))
        return method(*args, **kwargs)

    return nn.intercept_methods(intercept)


def skipping_circuits() -> AbstractContextManager[None]:
    """Within it, quantum layers return zeros. Initialising needs only their shapes."""
    return replacing_circuits(lambda layer, x, run: jnp.zeros((len(x), layer.circuit.n_readouts), x.dtype))
