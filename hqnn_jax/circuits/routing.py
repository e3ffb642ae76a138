"""Placing a circuit on a processor. Qiskit's transpiler does that once, with the angles left free."""

import functools
import hashlib
import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import pennylane as qml
from pennylane.operation import Operator

from hqnn_jax.circuits.backend import Backend
from hqnn_jax.circuits.circuit import AnyCircuit, operations
from hqnn_jax.circuits.noise import Noise
from hqnn_jax.circuits.processor import NATIVE_GATES, Processor, Route
from hqnn_jax.circuits.standard_gates import StandardGate, in_standard_gates
from hqnn_jax.errors import InputError
from hqnn_jax.simulation.adapter.operations import PENNYLANE_LOCK

_MOST_GATES = 20_000


def with_route(backend: Backend, circuit: AnyCircuit) -> Backend:
    """The backend with this circuit's route in its settings, so that they can be saved and need no Qiskit."""
    noise = backend.noise
    if noise is None or noise.processor is None:
        return backend
    processor, route = noise.processor, route_of(noise.processor, circuit)
    if route is processor.route:
        return backend
    routed = replace(processor, route=route).holding(processor.target)
    return replace(backend, noise=replace(noise, processor=routed))


def count_wires(circuit: AnyCircuit, noise: Noise | None) -> int:
    """The circuit's qubits, and the spare ones that its routing uses."""
    if noise is None or noise.processor is None:
        return circuit.n_qubits
    return len(route_of(noise.processor, circuit).qubits)


def on_processor(processor: Processor, circuit: AnyCircuit, ops: Sequence[Operator]) -> list[Operator]:
    """The circuit's `ops` as the processor runs them, with its noise."""
    route = route_of(processor, circuit)
    with qml.QueuingManager.stop_recording():
        return route.operations([angle for gate in in_standard_gates(ops) for angle in gate.data])


def route_of(processor: Processor, circuit: AnyCircuit) -> Route:
    if processor.route is not None and processor.route.circuit_digest == _free_gates(circuit)[1]:
        return processor.route
    if processor.target is None:
        raise InputError(
            f"This backend holds the route of one circuit on {processor.name}, and this is another; "
            "make it again with Backend.from_qiskit."
        )
    if circuit.n_qubits > processor.target.num_qubits:
        raise InputError(
            f"The circuit has {circuit.n_qubits} qubits and {processor.name} has "
            f"{processor.target.num_qubits}; use fewer (--qubits), or a larger device."
        )
    return _routed(replace(processor, route=None).holding(processor.target), circuit)


@functools.lru_cache(maxsize=256)
def _free_gates(circuit: AnyCircuit) -> tuple[list[StandardGate], str]:
    """The gates with every angle free that an input or a weight moves, and their hash."""
    gates: list[StandardGate] = []

    def note(uploads: jax.Array, weights: jax.Array) -> None:
        gates.extend(map(StandardGate.of, in_standard_gates(operations(circuit, list(uploads), weights))))

    shapes = (circuit.n_uploads, circuit.n_inputs), circuit.weight_shape
    with PENNYLANE_LOCK:
        jax.eval_shape(note, *(jax.ShapeDtypeStruct(shape, float) for shape in shapes))
    if len(gates) > _MOST_GATES:
        raise InputError(f"A device gets at most {_MOST_GATES:,} gates, not {len(gates):,}; use fewer.")
    plain = [(name, wires, [a and f"{a:.6g}" for a in angles]) for name, wires, angles in gates]
    return gates, hashlib.sha256(repr((circuit.n_qubits, plain)).encode()).hexdigest()[:16]


@functools.lru_cache(maxsize=256)
def _routed(processor: Processor, circuit: AnyCircuit) -> Route:
    from qiskit import transpile
    from qiskit.transpiler import TranspilerError

    (gates, digest), target, n = _free_gates(circuit), processor.target, circuit.n_qubits
    logical, options = as_qiskit(gates, n), {"optimization_level": 2, "seed_transpiler": 0}
    try:
        placed = transpile(logical, target=target, **options)
        unrouted = transpile(logical, basis_gates=sorted(NATIVE_GATES.keys() & target.keys()), **options)
    except TranspilerError as error:
        raise InputError(f"Qiskit cannot place this circuit on {processor.name}: {error.message}") from error
    steps = [
        (step.name, tuple(placed.find_bit(qubit).index for qubit in step.qubits), step.params)
        for step in placed.data
        if step.name not in ("barrier", "measure")
    ]
    if strangers := [name for name, _, _ in steps if name not in NATIVE_GATES]:
        raise InputError(f"The gate {strangers[0]!r} of {processor.name} is not known; use another device.")
    ends = placed.layout.final_index_layout() if placed.layout else range(n)
    starts = placed.layout.initial_index_layout()[:n] if placed.layout else range(n)
    qubits = tuple(dict.fromkeys([*ends, *sorted({qubit for _, own, _ in steps for qubit in own})]))

    def place(name: str, own: Sequence[int]) -> str:
        return f"{name} {','.join(str(qubits.index(qubit)) for qubit in own)}"

    def numbers(name: str, own: tuple[int, ...]) -> tuple[float, float]:
        facts = target[name].get(own) if name in target else None
        return (float(facts.error or 0), float(facts.duration or 0)) if facts else (0.0, 0.0)

    def times(name: str) -> tuple[float, ...]:
        known = target.qubit_properties or [None] * target.num_qubits
        return tuple(float(getattr(known[qubit], name, None) or math.inf) for qubit in qubits)

    return Route(
        digest,
        qubits,
        tuple(starts),
        tuple(" ".join([place(name, own), *map(_formula, angles)]) for name, own, angles in steps),
        tuple((place(*each), *numbers(*each)) for each in dict.fromkeys(step[:2] for step in steps)),
        times("t1"),
        times("t2"),
        tuple(numbers("measure", (qubit,))[0] for qubit in qubits),
        unrouted.num_nonlocal_gates(),
    )


def as_qiskit(gates: Sequence[StandardGate], n_qubits: int) -> Any:
    """A free angle is named by its place among all angles. Measuring lets placing weigh readouts."""
    from qiskit.circuit import Parameter, QuantumCircuit

    circuit, places = QuantumCircuit(n_qubits), itertools.count()
    for name, wires, angles in gates:
        values = [Parameter(f"a{at}") if a is None else a for a, at in zip(angles, places, strict=False)]
        getattr(circuit, "u" if name == "u3" else name)(*values, *wires)
    circuit.measure_all()
    return circuit


def _formula(angle: Any) -> str:
    """Translating gates only adds up angles, so each is a constant and multiples of the circuit's."""
    free = sorted(getattr(angle, "parameters", ()), key=lambda each: each.name)
    constant = float(angle.bind(dict.fromkeys(free, 0.0)) if free else angle)
    return f"{constant:+}" + "".join(f"{float(angle.gradient(each)):+}*{each.name}" for each in free)
