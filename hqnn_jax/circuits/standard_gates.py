"""A circuit in the gates of OpenQASM's standard library, which other toolkits know too."""

from collections.abc import Iterable
from typing import NamedTuple

import jax
import pennylane as qml
from pennylane.operation import Operator

from hqnn_jax.circuits.gates import expanded
from hqnn_jax.circuits.shift import shiftable
from hqnn_jax.errors import InputError

# Each is equal to PennyLane's up to a global phase.
_STANDARD = {
    **{name: name.lower() for name in ("RX", "RY", "RZ", "CRX", "CRY", "CRZ", "S", "T", "SX", "U3")},
    **{name: name.lower() for name in ("CY", "CZ", "CH", "SWAP", "CSWAP", "Barrier")},
    **{"PauliX": "x", "PauliY": "y", "PauliZ": "z", "Hadamard": "h", "CNOT": "cx", "Toffoli": "ccx"},
    **{"PhaseShift": "p", "ControlledPhaseShift": "cp", "Adjoint(S)": "sdg", "Adjoint(T)": "tdg"},
}
_WITHOUT_EFFECT = (qml.GlobalPhase, qml.Identity, qml.Snapshot)
_MOST_AMPLITUDES = 2**12


class StandardGate(NamedTuple):
    """An angle is None where it is left free."""

    name: str
    wires: tuple[int, ...]
    angles: tuple[float | None, ...] = ()

    @classmethod
    def of(cls, op: Operator) -> "StandardGate":
        """With its traced angles left free."""
        angles = tuple(None if isinstance(a, jax.core.Tracer) else float(a) for a in op.data)
        return cls(_STANDARD[op.name], tuple(op.wires), angles)


def in_standard_gates(operations: Iterable[Operator]) -> list[Operator]:
    ops = list(operations)
    for op in ops:
        if isinstance(op, qml.StatePrep) and 2 ** len(op.wires) > _MOST_AMPLITUDES:
            raise InputError(
                f"Loading amplitudes onto {len(op.wires)} qubits takes about {2 ** (len(op.wires) + 1):,} "
                f"gates; OpenQASM is written for at most {_MOST_AMPLITUDES:,} amplitudes."
            )
    gates = expanded(shiftable(ops), lambda op: op.name in _STANDARD or isinstance(op, _WITHOUT_EFFECT))
    gates = [gate for gate in gates if not isinstance(gate, _WITHOUT_EFFECT)]
    if strangers := [gate.name for gate in gates if gate.name not in _STANDARD]:
        raise InputError(f"OpenQASM has no {strangers[0]}, and it has no decomposition; use other gates.")
    return gates
