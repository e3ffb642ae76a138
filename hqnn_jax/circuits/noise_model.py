"""What a `qml.NoiseModel` adds to a circuit, by the same rules as `qml.add_noise`."""

import operator
import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import jax
import pennylane as qml
from pennylane.operation import Operator

from hqnn_jax.circuits.gates import expanded, is_gate
from hqnn_jax.errors import InputError
from hqnn_jax.settings.content import hash_content
from hqnn_jax.simulation.device import GateLayer


def copy_and_key(model: qml.NoiseModel) -> tuple[qml.NoiseModel, Hashable]:
    """A copy that rules added later do not reach, and a key that is equal for equal models.

    Compiled code is looked up by that key. A model has no hash, and its `==` ignores any further rules.
    """
    copy = qml.NoiseModel(dict(model.model_map), dict(model.meas_map), **model.metadata)
    content = hash_content(copy)
    return copy, object() if content.unchecked else content.sha256


def with_model_noise(
    model: qml.NoiseModel, gates: Sequence[Operator], n_qubits: int
) -> list[tuple[Operator, list[Operator]]]:
    """Each gate, and the operations that take its place: itself, with the model's noise around it."""

    def noisy(gate: Operator) -> list[tuple[Operator, list[Operator]]]:
        if isinstance(gate, qml.GlobalPhase) or not gate.wires:
            return [(gate, [gate])]
        if not isinstance(gate, GateLayer):
            return [(gate, _around(model, gate, n_qubits))]
        parts = [pair for part in expanded([gate], is_gate) for pair in noisy(part)]
        if any(ops[0] is not part or any(op.wires != part.wires for op in ops) for part, ops in parts):
            return parts
        # Noise that stays on its gate's wire can wait for the whole layer, which compiles much sooner.
        return [(gate, [gate, *(op for _, ops in parts for op in ops[1:])])]

    replaced = [pair for gate in gates for pair in noisy(gate)]
    if model.model_map and all(len(ops) == 1 for _, ops in replaced):
        names = ", ".join(dict.fromkeys(gate.name for gate in expanded(gates, is_gate)))
        warnings.warn(f"No rule of the noise model matches a gate of this circuit ({names}).", stacklevel=2)
    return replaced


def before_measuring(
    model: qml.NoiseModel, observables: Sequence[Operator], n_qubits: int
) -> list[list[Operator]]:
    """What the model's `meas_map` puts before the expectation of each observable."""
    with qml.QueuingManager.stop_recording():
        measurements = [qml.expval(observable) for observable in observables]
    matches = [_matching(model.meas_map, model.metadata, each, n_qubits) for each in measurements]
    added = [[op for ops in match for op in ops] for match in matches]
    if not any(added):
        warnings.warn(
            "No rule of the noise model's meas_map matches a readout; each is a qml.expval, also with shots.",
            stacklevel=2,
        )
    return added


def _around(model: qml.NoiseModel, gate: Operator, n_qubits: int) -> list[Operator]:
    """A rule's operations follow the gate, unless the rule applies the gate itself among them.

    `qml.add_noise` cannot tell that when the angle is traced, and would apply the gate twice.
    """
    ops = [gate]
    for added in _matching(model.model_map, model.metadata, gate, n_qubits):
        own = next((i for i, op in enumerate(added) if _is_same(op, gate)), None)
        ops = [*ops, *added] if own is None else [*added[:own], *ops, *added[own + 1 :]]
    return ops


def _is_same(op: Operator, gate: Operator) -> bool:
    if type(op) is not type(gate):
        return False
    same_settings = op.wires == gate.wires and op.hyperparameters == gate.hyperparameters
    return (same_settings and all(map(operator.is_, op.data, gate.data))) or qml.equal(op, gate)


def _matching(
    rules: Mapping[Any, Any], metadata: Mapping[str, Any], subject: Any, n_qubits: int
) -> list[list[Operator]]:
    """The operations of each rule whose condition holds for a gate or a measurement."""
    name = subject.name if isinstance(subject, Operator) else subject
    try:
        # Rates that a rule computes with JAX stay numbers, from which the planner can tell a channel's form.
        with qml.QueuingManager.stop_recording(), jax.ensure_compile_time_eval():
            chosen = [rule for condition, rule in rules.items() if condition(subject)]
            scripts = [qml.tape.make_qscript(rule)(subject, **metadata) for rule in chosen]
    except jax.errors.JAXTypeError as error:
        raise InputError(
            f"A rule of the noise model needs the angle of {name} as a number, but JAX only traces it; "
            "compute with jax.numpy, and use jnp.where in place of a condition on the angle."
        ) from error
    except Exception as error:  # A user's function can fail in any way.
        cause = f"{type(error).__name__}: {str(error).rstrip('.')}"
        raise InputError(f"A rule of the noise model fails on {name}. {cause}.") from error
    if strangers := [wire for script in scripts for wire in script.wires if wire not in range(n_qubits)]:
        raise InputError(
            f"For {name}, the noise model acts on wire {strangers[0]!r}; the wires are 0 to {n_qubits - 1}."
        )
    return [script.operations for script in scripts]
