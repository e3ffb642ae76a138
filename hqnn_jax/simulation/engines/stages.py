"""Rewrite gates as *stages* of one shape, so that a single compiled loop body applies them all.

A stage permutes the amplitudes (its CNOTs), multiplies each by a phase (its RZ and CZ gates), and then
applies one RY to each wire. The RYs are real, which halves the arithmetic of a layer of general rotations.
Only the phases may differ between rows.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import pi
from typing import NamedTuple

from hqnn_jax.simulation.program import Gate, Program, Slot

Term = tuple[int, Slot | float]
"""A mask of bits and an angle θ: the phase exp(∓iθ/2) by the parity of the masked bits."""


class Stage(NamedTuple):
    """Bit w of the amplitude's old index is the parity of `sources[w]` in its new one."""

    sources: list[int]
    shared_phases: list[Term]
    row_phases: list[Term]
    rotations: list[Slot | float]


def into_stages(gates: Sequence[Gate], program: Program) -> list[Stage]:
    """Put each gate into the earliest stage that can take it."""
    n = program.n_wires
    level = [0] * n
    early: defaultdict[int, list[Gate]] = defaultdict(list)
    late: defaultdict[int, list[Slot | float]] = defaultdict(lambda: [0.0] * n)
    for gate in (part for whole in gates for part in _in_stage_gates(whole, program)):
        stage = max((level[wire] for wire in gate.wires), default=0)
        if gate.name == "RY":
            late[stage][gate.wires[0]] = gate.value
        else:
            early[stage].append(gate)
        for wire in gate.wires:
            level[wire] = stage + (gate.name == "RY")
    return [_stage(early[i], late[i], program) for i in range(max([*early, *late], default=-1) + 1)]


def _in_stage_gates(gate: Gate, program: Program) -> Iterator[Gate]:
    """A rotation as one about another axis, between two quarter turns."""
    per_row = program.depends_on_row([gate])
    if gate.name == "RX":
        turn, inner, angle = ("RY", "RZ", -pi / 2) if per_row else ("RZ", "RY", pi / 2)
    elif gate.name == "RY" and per_row:
        turn, inner, angle = "RZ", "RX", -pi / 2
    else:
        yield gate
        return
    yield Gate(turn, gate.wires, angle)
    yield from _in_stage_gates(gate._replace(name=inner), program)
    yield Gate(turn, gate.wires, -angle)


def _stage(gates: list[Gate], rotations: list[Slot | float], program: Program) -> Stage:
    bits = [1 << wire for wire in reversed(range(program.n_wires))]
    fixed: defaultdict[int, float] = defaultdict(float)
    shared: list[Term] = []
    per_row: list[Term] = []
    for gate in reversed(gates):
        masks = [bits[wire] for wire in gate.wires] or [0]
        if gate.name == "CNOT":
            bits[gate.wires[1]] ^= masks[0]
        elif gate.name == "CZ":
            for mask, sign in [(0, -1), (masks[0], 1), (masks[1], 1), (masks[0] ^ masks[1], -1)]:
                fixed[mask] += sign * pi / 2
        elif isinstance(gate.value, Slot):
            (per_row if program.depends_on_row([gate]) else shared).append((masks[0], gate.value))
        else:
            fixed[masks[0]] += gate.value
    shared += [(mask, (angle + 2 * pi) % (4 * pi) - 2 * pi) for mask, angle in fixed.items() if angle]
    return Stage(bits, shared, per_row, rotations)
