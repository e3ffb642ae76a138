"""A PennyLane tape as a program, its arrays, and the way back from readouts to results."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jax import Array
from pennylane.tape import QuantumScript

from hqnn_jax.errors import InputError
from hqnn_jax.simulation.adapter import measuring
from hqnn_jax.simulation.adapter.lowering import Lowering
from hqnn_jax.simulation.arrays import select
from hqnn_jax.simulation.precision import full_precision
from hqnn_jax.simulation.program import Program, light_cone


class Translation(NamedTuple):
    program: Program
    arrays: list[Any]
    results: Callable[[Array], list[Array]]


def translate(tape: QuantumScript) -> Translation:
    """Lower a tape of native operations, keeping only what its measurements can see."""
    if tape.batch_size == 0:
        raise InputError("The batch is empty; pass at least one row.")
    whole = not all(map(measuring.is_local, tape.measurements))
    labels = wire_order(tape)
    wires = {label: i for i, label in enumerate(labels)}
    lowering = Lowering(wires)
    # PennyLane builds some matrices, such as that of SpecialUnitary, from products.
    with full_precision():
        gates = [gate for op in tape.operations for gate in lowering.gates(op)]
    if any(
        len(a) != tape.batch_size for a, own in zip(lowering.arrays, lowering.per_row, strict=True) if own
    ):
        raise InputError("A gate has a batch axis that it does not declare to PennyLane; use jax.vmap.")
    if not whole:
        gates, kept = light_cone(gates, [wires[wire] for m in tape.measurements for wire in m.wires])
        renumbered = {old: new for new, old in enumerate(kept)}
        gates = [gate._replace(wires=tuple(renumbered[w] for w in gate.wires)) for gate in gates]
        wires = {labels[old]: new for old, new in renumbered.items()}
    program = Program(max(len(wires), 1), tuple(gates), None, tuple(lowering.per_row))
    batched = tape.batch_size is not None
    noisy = program.noisy
    candidates = [measuring.pauli_reading(m, wires, noisy=noisy) for m in tape.measurements]
    readings = [reading for reading in candidates if reading]

    def from_state(state: Array) -> list[Array]:
        return [measuring.from_state(m, state, wires, batched=batched) for m in tape.measurements]

    if len(readings) < len(candidates):
        return Translation(program, lowering.arrays, from_state)
    words = {word: i for i, word in enumerate(dict.fromkeys(w for r in readings for w in r.words))}

    def from_words(values: Array) -> list[Array]:
        results = [r.finish(select(values, np.array([words[word] for word in r.words]))) for r in readings]
        return results if batched else [result[0] for result in results]

    return Translation(program._replace(words=tuple(words) or ((),)), lowering.arrays, from_words)


def wire_order(tape: QuantumScript) -> Sequence[Hashable]:
    """The order of `default.qubit`, which a measurement without wires reveals."""
    used = list(dict.fromkeys(wire for op in tape.operations for wire in op.wires))
    idle = [wire for wire in tape.wires if wire not in set(used)]
    numbered = all(isinstance(wire, int | np.integer) for wire in tape.wires)
    revealed = any(not (m.wires or m.obs) for m in tape.measurements)
    if numbered and (not revealed or set(used) == set(range(len(used)))):
        return sorted(used) + sorted(idle) if revealed else sorted(tape.wires)
    return used + idle
