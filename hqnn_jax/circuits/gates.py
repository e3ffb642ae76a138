"""Quantum functions and templates as lists of gates."""

from collections.abc import Callable, Iterable
from typing import Any

import pennylane as qml
from pennylane.operation import Operator, StatePrepBase

from hqnn_jax.errors import InputError


def recorded(function: Callable[..., Any], values: Any, wires: range) -> list[Operator]:
    """The operations that a user's quantum function applies."""
    script = qml.tape.make_qscript(function)(values, wires=list(wires))
    name = getattr(function, "__name__", repr(function))
    if script.measurements:
        raise InputError(f"{name} measures; it should only apply gates, as the circuit adds the readout.")
    if strangers := [wire for wire in script.wires if wire not in wires]:
        raise InputError(
            f"{name} acts on wire {strangers[0]!r}; use only the {len(wires)} wires it is given."
        )
    return script.operations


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
    return isinstance(op, StatePrepBase) or (
        type(op).__module__.startswith("pennylane.ops") and not isinstance(op, qml.MultiRZ)
    )


def is_entangling(gate: Operator) -> bool:
    """Whether a gate joins wires."""
    return len(gate.wires) > 1 and not isinstance(
        gate, (StatePrepBase, qml.Barrier, qml.Identity, qml.GlobalPhase)
    )
