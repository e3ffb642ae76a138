"""Rewrite gates as *stages* of one shape, so that a single compiled loop body can apply them all.

A stage permutes the amplitudes (its CNOTs), multiplies each by a phase (its RZ and CZ gates), and then
applies a run of rotations to each wire. Only the phases may differ between rows. Runs of RYs alone are real,
which halves their arithmetic, but other rotations then take more stages.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import pi
from typing import NamedTuple

from hqnn_jax.simulation.engines.runs import LONGEST_RUN, Run
from hqnn_jax.simulation.program import Gate, Program, Slot

Term = tuple[int, Slot | float]
"""A mask of bits and an angle θ: the phase exp(∓iθ/2) by the parity of the masked bits."""


class Stage(NamedTuple):
    """Bit w of the amplitude's old index is the parity of `sources[w]` in its new one."""

    sources: list[int]
    shared_phases: list[Term]
    row_phases: list[Term]
    runs: list[Run]


def into_stages(gates: Sequence[Gate], program: Program, *, real: bool) -> list[Stage]:
    """Put each gate into the earliest stage that can take it."""
    n = program.n_wires
    level = [0] * n
    early: defaultdict[int, list[Gate]] = defaultdict(list)
    late: defaultdict[int, list[Run]] = defaultdict(lambda: [()] * n)
    growing: set[int] = set()
    for gate in (part for whole in gates for part in _in_stage_gates(whole, program, real)):
        stage = max((level[wire] for wire in gate.wires), default=0)
        turns = gate.name in ("RX", "RY")
        may_join = turns or (gate.name == "RZ" and not real and not program.depends_on_row([gate]))
        wire = gate.wires[0] if gate.wires else -1
        if may_join and wire in growing and _has_room(late[stage - 1][wire]):
            late[stage - 1][wire] += (gate,)
        elif turns:
            late[stage][wire], level[wire] = (gate,), stage + 1
            growing.add(wire)
        else:
            early[stage].append(gate)
            growing.difference_update(gate.wires)
            for wire in gate.wires:
                level[wire] = stage
    return [_stage(early[i], late[i], program) for i in range(max([*early, *late], default=-1) + 1)]


def _has_room(run: Run) -> bool:
    return sum(isinstance(gate.value, Slot) for gate in run) < LONGEST_RUN


def _in_stage_gates(gate: Gate, program: Program, real: bool) -> Iterator[Gate]:
    """A rotation as one about another axis, between two quarter turns."""
    per_row = program.depends_on_row([gate])
    if gate.name == "RX" and (per_row or real):
        turn, inner, angle = ("RY", "RZ", -pi / 2) if per_row else ("RZ", "RY", pi / 2)
    elif gate.name == "RY" and per_row:
        turn, inner, angle = ("RZ", "RX", -pi / 2) if real else ("RX", "RZ", pi / 2)
    else:
        yield gate
        return
    yield Gate(turn, gate.wires, angle)
    yield from _in_stage_gates(gate._replace(name=inner), program, real)
    yield Gate(turn, gate.wires, -angle)


def in_x_basis(gates: Sequence[Gate], program: Program) -> list[Gate]:
    """The same circuit, with each CNOT and each RX that differs between rows between Hadamard gates.

    There a CNOT points the other way and an RX is a phase, so neighbours of both kinds share a stage.
    """
    result: list[Gate] = []
    turned: set[int] = set()

    def change_basis(wire: int) -> None:
        hadamard = [("RX", -pi), ("RY", -pi / 2)] if wire in turned else [("RY", pi / 2), ("RX", pi)]
        result.extend(Gate(name, (wire,), angle) for name, angle in hadamard)
        turned.symmetric_difference_update([wire])

    for gate in gates:
        inside = gate.name == "CNOT" or (gate.name == "RX" and program.depends_on_row([gate]))
        for wire in gate.wires:
            if (wire in turned) != inside:
                change_basis(wire)
        result.append(Gate(gate.name.replace("RX", "RZ"), gate.wires[::-1], gate.value) if inside else gate)
    for wire in sorted(turned):
        change_basis(wire)
    return result


def _stage(gates: list[Gate], runs: list[Run], program: Program) -> Stage:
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
    return Stage(bits, shared, per_row, runs)
