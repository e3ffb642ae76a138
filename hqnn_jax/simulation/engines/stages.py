"""Rewrite gates as *stages* of one shape, so that a single compiled loop body can apply them all.

A stage permutes the amplitudes (its CNOTs), multiplies each by a phase (its RZ and CZ gates), and then
applies a run of rotations to each wire. Only the phases may differ between rows. Runs of RYs alone are real,
which halves their arithmetic, but other rotations then take more stages.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from math import pi
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hqnn_jax.simulation.arrays import materialised, select
from hqnn_jax.simulation.engines.algebra import cos_sin
from hqnn_jax.simulation.engines.amplitudes import (
    block_matrices,
    permute_and_turn,
    phase_slopes,
    rotate,
    rotate_back,
    signs,
    turn_back,
)
from hqnn_jax.simulation.engines.derivatives import product, with_backward
from hqnn_jax.simulation.engines.runs import LONGEST_RUN, Run
from hqnn_jax.simulation.program import Gate, Parameters, Program, Slot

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


# A compiled loop copies every state that it stores, twice. A few stages are better compiled one by one.
_MOST_UNROLLED_STAGES = 8
_MOST_UNROLLED_WIRES = 12
# More phases than this are cheaper to add up than to multiply.
_MOST_FACTORED = 12


class _Stages(NamedTuple):
    """The stages' integers and numbers, stacked."""

    sources: Any
    targets: Any
    shared_masks: Any
    row_masks: Any
    shared_angles: Array
    row_angles: Array
    blocks: list[Array]


def is_unrolled(stages: Sequence[Stage]) -> bool:
    """Whether backpropagation compiles these stages one by one."""
    return len(stages) <= _MOST_UNROLLED_STAGES and len(stages[0].runs) <= _MOST_UNROLLED_WIRES


def evolve(
    state: Array,
    stages: Sequence[Stage],
    matrices: Array,
    parameters: Parameters,
    *,
    real: bool,
    adjoint: bool,
) -> Array:
    """The state after the stages, whose runs have the `matrices` (stages, wires, 4, 4).

    With `adjoint` the gradient undoes the stages instead of storing states.
    """
    shared_masks, shared_angles = _stack([stage.shared_phases for stage in stages], parameters)
    row_masks, row_angles = _stack([stage.row_phases for stage in stages], parameters)
    sources = np.array([_images(stage.sources) for stage in stages], np.int32)
    targets = np.array([_inverse(images) for images in sources.tolist()], np.int32)
    blocks = block_matrices(matrices, real=real)
    stacked = _Stages(sources, targets, shared_masks, row_masks, shared_angles, row_angles, blocks)
    state = jnp.broadcast_to(state, (*state.shape[:2], max(state.shape[-1], row_angles.shape[-1])))
    if adjoint:
        arrays, layout = jax.tree.flatten(stacked)
        forward = partial(_keeping_the_last, real, layout)
        return with_backward(forward, partial(_undoing, real))(state, *arrays)
    return _unrolled(real, state, stacked, stages) if is_unrolled(stages) else _looped(real, state, stacked)


def _stack(terms: list[list[Term]], parameters: Parameters) -> tuple[np.ndarray, Array]:
    width = max(map(len, terms))
    padded = [term for stage in terms for term in stage + [(0, 0.0)] * (width - len(stage))]
    angles = parameters.take([angle for _, angle in padded])
    masks = np.array([mask for mask, _ in padded], np.int32).reshape(len(terms), width)
    return masks, angles.reshape(len(terms), width, angles.shape[-1])


def _images(sources: list[int]) -> list[int]:
    """The old index of each new index that is a power of two. The others follow by exclusive or."""
    n = len(sources)
    return [sum((mask >> bit & 1) << (n - 1 - w) for w, mask in enumerate(sources)) for bit in range(n)]


def _inverse(images: list[int]) -> list[int]:
    """Invert a linear map of bits by Gauss–Jordan elimination."""
    pairs = [(image, 1 << bit) for bit, image in enumerate(images)]
    for bit in range(len(pairs)):
        pivot = next(i for i in range(bit, len(pairs)) if pairs[i][0] >> bit & 1)
        pairs[bit], pairs[pivot] = pairs[pivot], pairs[bit]
        image, origin = pairs[bit]
        pairs = [
            (a ^ image, b ^ origin) if i != bit and a >> bit & 1 else (a, b) for i, (a, b) in enumerate(pairs)
        ]
    return [origin for _, origin in pairs]


def _permutation(images: Any) -> Any:
    xp, n = images.__array_namespace__(), len(images)
    bits = xp.arange(2**n, dtype=np.int32) >> xp.arange(n, dtype=np.int32)[:, None] & 1
    return xp.bitwise_xor.reduce(bits * images[:, None], axis=0)


def _phase(masks: Any, angles: Array, size: int) -> Array:
    """The phase angle (size, 1 or rows) of each amplitude, summed through two parts of its index."""
    low = max(size >> 10, 1)
    scaled = (signs(masks, low)[:, :, None] * angles[:, None] / -2).reshape(len(angles), -1)
    return product(signs(masks // low, size // low).T, scaled).reshape(size, -1)


def _phases(stage: _Stages, size: int) -> Array:
    pairs = [(stage.shared_masks, stage.shared_angles), (stage.row_masks, stage.row_angles)]
    return sum((_phase(masks, angles, size) for masks, angles in pairs if masks.size), jnp.zeros((size, 1)))


def _turned_further(turn: Array, masks: np.ndarray, angles: Array) -> Array:
    """Add a few phases to `turn`. Four of them take only 16 values, whose sines and cosines are looked up."""
    padding = -len(masks) % 4
    groups = jnp.pad(angles, [(0, padding), (0, 0)]).reshape(-1, 4, 1, angles.shape[-1])
    sides = signs(1 << np.arange(4), 16)[..., None] / -2
    tables = cos_sin(materialised(sum(sides[bit] * groups[:, bit] for bit in range(4))))
    odd = np.bitwise_count(np.pad(masks, (0, padding))[:, None] & np.arange(turn.shape[1])) & 1
    real, imaginary = turn
    for group, index in enumerate(odd.reshape(len(groups), 4, -1).mT @ (1 << np.arange(4))):
        cos, sin = (select(part, index.astype(np.int32)) for part in tables[:, group])
        real, imaginary = real * cos - imaginary * sin, real * sin + imaginary * cos
    return materialised(jnp.stack([real, imaginary]))


def _apply(real: bool, state: Array, stage: _Stages, phases: Array | None, turn: Array | None) -> Array:
    sources, targets = _permutation(stage.sources), _permutation(stage.targets)
    return rotate(permute_and_turn(int(real), state, sources, targets, phases, turn), stage.blocks, real=real)


def _unrolled(real: bool, state: Array, stacked: _Stages, stages: Sequence[Stage]) -> Array:
    """Each stage does only the work that it needs, and the shared phases of all are computed together."""
    size = len(state)
    shared = (signs(stacked.shared_masks, size) * stacked.shared_angles).sum(axis=1)[..., None] / -2
    blocks = zip(*map(jnp.unstack, stacked.blocks), strict=True)
    parts = zip(stages, jnp.unstack(shared), jnp.unstack(cos_sin(shared), axis=1), blocks, strict=True)
    for i, (stage, phases, turn, own_blocks) in enumerate(parts):
        if not any(isinstance(angle, Slot) for _, angle in stage.shared_phases):
            phases = jax.lax.stop_gradient(phases)
        if not any(isinstance(gate.value, Slot) for run in stage.runs for gate in run):
            own_blocks = jax.lax.stop_gradient(own_blocks)
        if stage.row_phases:
            masks, angles = stacked.row_masks[i], stacked.row_angles[i]
            phases += _phase(masks, angles, size)
            turn = _turned_further(turn, masks, angles) if len(masks) <= _MOST_FACTORED else cos_sin(phases)
        own = stacked._replace(
            sources=stacked.sources[i], targets=stacked.targets[i], blocks=list(own_blocks)
        )
        state = _apply(real, state, own, phases, turn if stage.row_phases or stage.shared_phases else None)
    return state


def _looped(real: bool, state: Array, stacked: _Stages) -> Array:
    def step(state: Array, stage: _Stages) -> tuple[Array, None]:
        phases = _phases(stage, len(state))
        return _apply(real, state, stage, phases, cos_sin(phases)), None

    return jax.lax.scan(step, state, stacked)[0]


def _keeping_the_last(real: bool, layout: Any, state: Array, *arrays: Array) -> tuple[Array, tuple]:
    stacked = layout.unflatten(arrays)
    state = _looped(real, state, stacked)
    return state, (state, stacked)


def _undoing(real: bool, saved: tuple[Array, _Stages], cotangent: Array) -> list[Array | None]:
    size, axis = len(cotangent), int(real)

    def step(carry: tuple[Array, Array], stage: _Stages) -> tuple[tuple[Array, Array], list]:
        state, cotangent, by_blocks = rotate_back(*carry, stage.blocks, real=real)
        phases, pull_back = jax.vjp(lambda stage: _phases(stage, size), stage)
        [gradient] = pull_back(phase_slopes(axis, state, cotangent, phases.shape[1]))
        targets, turn = _permutation(stage.targets), cos_sin(phases)
        carry = turn_back(axis, state, targets, turn), turn_back(axis, cotangent, targets, turn)
        return carry, [gradient.shared_angles, gradient.row_angles, *by_blocks]

    (_, cotangent), gradients = jax.lax.scan(step, (saved[0], cotangent), saved[1], reverse=True)
    return [cotangent, None, None, None, None, *gradients]
