"""The forms of `qml.evolve` whose parameters PennyLane cannot replace, on any device."""

import copy
from collections.abc import Iterable
from typing import Any

import pennylane as qml
from pennylane.exceptions import DeviceError
from pennylane.operation import Operator
from pennylane.tape import QuantumScript

_SHIFTING = (qml.gradients.param_shift, qml.gradients.hadamard_grad)
_REMEDY = "use diff_method='backprop'"


def check_evolutions(tape: QuantumScript, gradient_method: Any) -> None:
    """Raise if PennyLane would fail on an evolution, in a gradient that it takes by more circuits."""
    check_replaceable(op for op in tape.operations if not _is_plain(op))
    pulses = [op for op in tape.operations if isinstance(_innermost(op), qml.pulse.ParametrizedEvolution)]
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
    inner = _innermost(op)
    return isinstance(inner, qml.ops.Evolution) and bool(inner.base.data)


def _innermost(op: Operator) -> Operator:
    wrappers = (qml.ops.Adjoint, qml.ops.Controlled, qml.ops.Pow)
    return _innermost(op.base) if isinstance(op, wrappers) else op


def _is_plain(op: Operator) -> bool:
    return qml.math.get_interface(*op.data) == "numpy"
