"""What the rules of a `qml.NoiseModel` add to a circuit, as in `qml.add_noise`."""

import contextlib
import functools
import itertools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
import pennylane as qml
from pennylane.operation import Channel, Operator

from hqnn_jax.circuits.gates import expanded, is_gate
from hqnn_jax.circuits.tracing import traced_digest
from hqnn_jax.errors import InputError
from hqnn_jax.simulation.device import GateLayer

NOT_APPLIED = (Channel, qml.Barrier, qml.GlobalPhase, qml.Snapshot)


def model_digest(model: qml.NoiseModel, *, renew: bool = False) -> str:
    """A hash of a model's values, and of what each rule adds to the usual gates on the first wires."""

    def effects(rules: Mapping[Any, Any], subjects: list[Any]) -> Iterator[Any]:
        for condition, rule in rules.items():
            chosen = [i for i, subject in enumerate(subjects) if _tried(condition, subject)]
            # A rule for other gates or wires still shows its rates, on one wire or on two.
            tried = [subjects[i] for i in chosen or [0, -1]]
            scripts = [_tried(qml.tape.make_qscript(rule), each, **model.metadata) for each in tried]
            yield str(condition), chosen, [script and script.operations for script in scripts]

    def behavior(a: Any) -> Any:
        pairs, turns = [(0, 1), (1, 0), (1, 2), (2, 3)], (qml.RX, qml.RY, qml.RZ, qml.PhaseShift)
        gates = [turn(a, wire) for turn in turns for wire in range(4)]
        gates += [gate for wire in range(4) for gate in (qml.Rot(a, a, a, wire), qml.H(wire))]
        gates += [gate for pair in pairs for gate in (qml.MultiRZ(a, pair), qml.CZ(pair), qml.CNOT(pair))]
        readouts = [qml.expval(pauli(wire)) for pauli in (qml.Z, qml.X, qml.Y) for wire in range(4)]
        return model.metadata, list(effects(model.model_map, gates)), list(effects(model.meas_map, readouts))

    return traced_digest(behavior, jax.ShapeDtypeStruct((), float), renew=renew)


def _tried(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """A user's rule or condition on a gate that it was not written for, where it can fail in any way."""
    with contextlib.suppress(Exception):
        result = function(*arguments, **keywords)
        return result if isinstance(result, qml.tape.QuantumScript) else bool(result)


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

    return [pair for gate in gates for pair in noisy(gate)]


def has_rule_for(model: qml.NoiseModel, gate: Operator) -> bool:
    return any(_tried(condition, gate) for condition in model.model_map)


def check_coverage(model: qml.NoiseModel, gates: Sequence[Operator], *, separable: bool) -> None:
    """Refuse a model that was written for other gates or another layout, so that gates would escape it."""
    gates = expanded(gates, lambda op: not isinstance(op, GateLayer))
    gates = [gate for gate in gates if gate.wires and not isinstance(gate, NOT_APPLIED)]
    has_rule = [has_rule_for(model, gate) for gate in gates]
    covered = list(itertools.compress(gates, has_rule))
    # A separable control has lost the only gates that some models have rules for.
    if not covered and not separable:
        listed = ", ".join(dict.fromkeys(gate.name for gate in gates))
        raise InputError(
            f"No rule of the noise model matches a gate of this circuit ({listed}), and nothing is compiled "
            "to a device's own gates; write rules for these gates, or use Backend.from_qiskit."
        )
    names, widths = {gate.name for gate in covered}, {len(gate.wires) for gate in covered}
    for gate in (gate for gate, ruled in zip(gates, has_rule, strict=True) if not ruled):
        if len(gate.wires) > 1 and gate.name in names:
            cause = f"{gate.name} on other wires"
        elif len(gate.wires) not in widths and (native := _native_with_rule(model, gate.wires)):
            cause = f"{native.name} on wires {native.wires.tolist()}"
        else:
            continue
        raise InputError(
            f"The noise model has a rule for {cause}, but none for {gate.name} on wires "
            f"{gate.wires.tolist()}, which would run free of noise; add a rule for it (one that does "
            "nothing, if it is meant to be free), or use a circuit that fits the device."
        )


def _native_with_rule(model: qml.NoiseModel, wires: qml.wires.Wires) -> Operator | None:
    """A gate that devices commonly have, on these wires, if the model has a rule for it."""
    kinds = {1: [qml.SX, qml.X, functools.partial(qml.RZ, 0.5)], 2: [qml.CNOT, qml.CZ, qml.ECR, qml.ISWAP]}
    gates = (kind(wires=order) for kind in kinds.get(len(wires), ()) for order in (wires, wires[::-1]))
    return next((gate for gate in gates if has_rule_for(model, gate)), None)


def before_measuring(
    model: qml.NoiseModel, observables: Sequence[Operator], n_qubits: int
) -> list[list[Operator]]:
    """What the model's `meas_map` puts before the expectation of each observable."""
    with qml.QueuingManager.stop_recording():
        measurements = [qml.expval(observable) for observable in observables]
    matches = [_matching(model.meas_map, model.metadata, each, n_qubits) for each in measurements]
    if not any(matches):
        raise InputError(
            "No rule of the noise model's meas_map matches a readout; write one for qml.expval, which each "
            "readout is, also with shots."
        )
    return [[op for ops in match for op in ops] for match in matches]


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
