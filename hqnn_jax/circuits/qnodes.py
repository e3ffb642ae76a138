"""A list of operations through a QNode, on any device."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import pennylane as qml
from jax.custom_derivatives import SymbolicZero
from pennylane.exceptions import DeviceError, QuantumFunctionError
from pennylane.operation import Operator

from hqnn_jax.circuits.backend import OWN_DEVICE, Backend, device_name, draws_from_key, open_device
from hqnn_jax.errors import InputError
from hqnn_jax.simulation.precision import full_precision


def measure(
    backend: Backend, n_qubits: int, method: str, ops: list[Operator], measurements: list[Any]
) -> jax.Array:
    """The results of a QNode with that `diff_method`, stacked along the last axis."""

    def run(ops: list[Operator]) -> jax.Array:
        def apply_all() -> list[Any]:
            for op in ops:
                qml.apply(op)
            return [qml.apply(measurement) for measurement in measurements]

        with _speaking_for(backend), full_precision():
            node = qml.QNode(
                apply_all,
                open_device(backend, n_qubits),
                interface="jax",
                diff_method=method,
                gradient_kwargs={"aux_wire": n_qubits, "mode": "standard"} if method == "hadamard" else {},
                shots=None if draws_from_key(backend) else backend.shots,
            )
            return jnp.stack(node(), axis=-1).astype(float)

    return run(ops) if method == "backprop" else _one_at_a_time(run, ops)


def _one_at_a_time(run: Callable[[list[Operator]], jax.Array], ops: list[Operator]) -> jax.Array:
    """`run(ops)`, as a loop under `jax.vmap`.

    PennyLane's forward callback takes any mapped axis for its one batch axis, so nested maps get mixed up.
    Its callback for derivatives loops already.
    """
    values, structure = jax.tree.flatten(ops)

    def at(values: list[Any]) -> jax.Array:
        with qml.QueuingManager.stop_recording():
            ops = jax.tree.unflatten(structure, values)
        return run(ops)

    def derivative(primals: Any, tangents: Any) -> Any:
        # Constant angles stay out, or the device would spend circuits on differentiating them.
        moving = {i: step for i, step in enumerate(tangents[0]) if not isinstance(step, SymbolicZero)}
        return jax.jvp(
            lambda moved: at([moved.get(i, value) for i, value in enumerate(primals[0])]),
            ({i: primals[0][i] for i in moving},),
            (moving,),
        )

    function = jax.custom_jvp(jax.custom_batching.sequential_vmap(at))
    function.defjvp(derivative, symbolic_zeros=True)
    return function(values)


@contextlib.contextmanager
def _speaking_for(backend: Backend) -> Iterator[None]:
    """Turn a device's refusal into an `InputError` that names the setting to change."""
    name = device_name(backend)
    try:
        # Changing the filters is not thread-safe, so it is kept from the device that fits run on in threads.
        with contextlib.nullcontext() if name == OWN_DEVICE else warnings.catch_warnings():
            if name != OWN_DEVICE:
                warnings.filterwarnings("ignore", "Explicitly requested dtype")  # PennyLane asks for 64 bits.
            yield
    except (DeviceError, QuantumFunctionError) as error:
        raise InputError(
            f"{name} cannot run this circuit with diff_method={backend.diff_method!r}: "
            f"{str(error).strip().rstrip('.')}. Try diff_method='best', or another device."
        ) from error
