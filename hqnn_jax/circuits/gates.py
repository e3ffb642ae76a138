"""Quantum functions and templates as lists of gates."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import jax
import pennylane as qml
from pennylane.operation import Channel, Operator, StatePrepBase
from pennylane.ops.qubit.attributes import supports_broadcasting

from hqnn_jax.errors import InputError
from hqnn_jax.simulation.device import GateLayer, JaxDevice


def name_of(function: Callable[..., Any]) -> str:
    """What a message calls a user's function."""
    function = function.func if isinstance(function, functools.partial) else function
    return str(getattr(function, "__name__", repr(function)))


def recorded(function: Callable[..., Any], values: Any, wires: range) -> list[Operator]:
    """The operations that a user's encoding or ansatz applies."""
    name, given = name_of(function), f"values of shape {values.shape}"
    script, _ = recorded_script(lambda wires: function(values, wires=wires), wires, name, given)
    if script.measurements:
        raise InputError(f"{name} measures; it should only apply gates, as the circuit adds the readout.")
    return script.operations


def recorded_script(
    apply: Callable[[list[int]], Any], wires: range, name: str, given: str
) -> tuple[qml.tape.QuantumScript, Any]:
    """What `apply(wires)` queues, and what it returns. `name` and `given` describe the call in an error."""
    try:
        with qml.queuing.AnnotatedQueue() as queue:
            returned = apply(list(wires))
        script = qml.tape.QuantumScript.from_queue(queue)
    except InputError:
        raise
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise InputError(
            f"{name} needs the values of its arguments, which JAX only traces; compute angles with "
            f"jax.numpy, and use jnp.where in place of `if`. ({str(error).splitlines()[0]})"
        ) from error
    except Exception as error:  # A user's function can fail in any way.
        cause = f"{type(error).__name__}: {str(error).rstrip('.')}"
        raise InputError(f"{name} fails on {len(wires)} wires, given {given}. {cause}.") from error
    if strangers := [wire for wire in script.wires if wire not in wires]:
        raise InputError(
            f"{name} acts on wire {strangers[0]!r}; use only the {len(wires)} wires it is given."
        )
    return script, returned


def expanded(operations: Iterable[Operator], keep: Callable[[Operator], bool]) -> list[Operator]:
    """`operations`, each decomposed until `keep` accepts it or it cannot be decomposed."""
    gates = []
    with qml.QueuingManager.stop_recording():
        for op in operations:
            gates += [op] if keep(op) or not op.has_decomposition else expanded(op.decomposition(), keep)
    return gates


def is_gate(op: Operator) -> bool:
    """Whether `op` counts as one gate, for noise and in summaries. Rot does, and so does loading a state.

    Templates do not, and neither does MultiRZ, which stands for RZ between ladders of CNOTs.
    """
    return isinstance(op, StatePrepBase | Channel) or (
        type(op).__module__.startswith("pennylane.ops") and not isinstance(op, qml.MultiRZ)
    )


def is_batchable(op: Operator) -> bool:
    """Whether `op` accepts a batch axis in its values."""
    return op in supports_broadcasting or isinstance(op, GateLayer)


def is_entangling(gate: Operator) -> bool:
    """Whether a gate joins wires."""
    return len(gate.wires) > 1 and not isinstance(
        gate, (StatePrepBase, qml.Barrier, qml.Identity, qml.GlobalPhase)
    )


def simulated(
    device: JaxDevice, operations: Iterable[Operator], measure: Callable[[], Any] = qml.state
) -> Any:
    """The results of `measure()` after the operations, traced by JAX."""

    def apply_all() -> Any:
        for op in operations:
            qml.apply(op)
        return measure()

    return qml.QNode(apply_all, device, interface="jax", diff_method="backprop")()
