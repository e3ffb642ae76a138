"""The state-vector engine: 2ⁿ amplitudes per row, for any circuit without channels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hqnn_jax.simulation.arrays import HIGHEST, select
from hqnn_jax.simulation.engines.amplitudes import block_widths, expectations, kron
from hqnn_jax.simulation.engines.derivatives import product
from hqnn_jax.simulation.engines.runs import Run, RunMatrices, into_runs
from hqnn_jax.simulation.engines.stages import Stage, evolve, in_x_basis, into_stages, is_unrolled
from hqnn_jax.simulation.program import Demand, Gate, Parameters, Program, X, Z

Masks = tuple[int, int]
"""A Pauli string, as the bits of the amplitude's index that it flips and those that set its sign."""

_WHOLE = ("Matrix", "State")
# A dense matrix on this many amplitudes takes as long as one stage.
_AMPLITUDES_PER_STAGE = 32


@dataclass(frozen=True, eq=False)
class StateVectorEngine:
    """`leading` makes a product state, and the `segments` act on it. `real` says that their runs are real."""

    program: Program
    leading: list[list[Run]]
    segments: list[list[Stage] | Gate]
    readouts: list[Masks] | None
    real: bool
    adjoint: bool = False

    @cached_property
    def matrices(self) -> RunMatrices:
        runs = [run for part in self._staged() for stage in part for run in stage.runs]
        return RunMatrices(self.program, self.leading, runs, amplitudes=True)

    def _staged(self) -> list[list[Stage]]:
        return [part for part in self.segments if not isinstance(part, Gate)]

    def demand(self) -> Demand:
        n = self.program.n_wires
        size, blocks = 2 * 2**n, len(block_widths(n))
        flips = len({flip for flip, _ in self.readouts or []})
        stored, passes = 3 * len(self.segments) + flips, 4.0 * len(self.segments) + flips
        for stages in self._staged():
            uploads = sum(bool(stage.row_phases) for stage in stages)
            overhead = 1 if is_unrolled(stages) and not self.adjoint else 1.3
            passes += overhead * (len(stages) * (1 + blocks * (1 if self.real else 1.4)) + uploads)
            stored += 0 if self.adjoint else len(stages) * ((2 if self.real else 1 + blocks) + bool(uploads))
        return Demand(size * 0.9 * passes, size * (6 + stored), size * (n + len(self.readouts or [])))

    def __call__(self, parameters: Parameters) -> Array:
        n = self.program.n_wires
        factors, matrices = self.matrices(parameters)
        state = kron(factors.reshape(n, 2, 2, -1))
        for part in self.segments:
            if isinstance(part, Gate):
                state = _apply_dense(state, part, parameters)
            else:
                own, matrices = jnp.split(matrices, [len(part) * n])
                state = self._evolve(state, part, own.reshape(-1, n, 4, 4), parameters)
        if self.readouts is None:
            return jax.lax.complex(state[:, 0], state[:, 1])
        return _expectations(state, self.readouts)

    def _evolve(self, state: Array, stages: list[Stage], matrices: Array, parameters: Parameters) -> Array:
        """With many more rows than amplitudes, the stages' matrix is built once for all of them."""
        size, _, rows = state.shape
        shared = not any(stage.row_phases for stage in stages)
        by_matrix = shared and size <= _AMPLITUDES_PER_STAGE * len(stages) * (1 - 2 * size / rows)
        start = jnp.eye(2 * size)[:, ::2].reshape(size, 2, size) if by_matrix else state
        end = evolve(start, stages, matrices, parameters, real=self.real, adjoint=self.adjoint)
        if not by_matrix:
            return end
        matrix = jnp.stack([end, jnp.flip(end, 1) * np.array([[-1], [1]], end.dtype)], axis=-1)
        return product(matrix.reshape(2 * size, -1), state.reshape(-1, rows)).reshape(state.shape)


def prepare(program: Program) -> StateVectorEngine | None:
    """The engine for a program, in the cheapest of its forms, or None if it has channels."""
    if program.noisy:
        return None
    gates, readouts = list(program.gates), None
    if program.words is not None:
        top = program.n_wires - 1
        readouts = [
            (sum(1 << top - w for w, a in word if a & X), sum(1 << top - w for w, a in word if a & Z))
            for word in program.words
        ]
        if not any(flip for flip, _ in readouts):
            gates, readouts = _fold_into_readouts(gates, readouts, top)
    forms = [(gates, True), (gates, False)]
    if any(gate.name == "RX" and program.depends_on_row([gate]) for gate in gates):
        forms.append((in_x_basis(gates, program), False))
    engines = (_engine(program._replace(gates=tuple(own)), readouts, real) for own, real in forms)
    return min(engines, key=lambda engine: engine.demand().nanoseconds)


def _engine(program: Program, readouts: list[Masks] | None, real: bool) -> StateVectorEngine:
    leading, rest = into_runs(program, amplitudes=True)
    gates = [gate for item in rest for gate in ([item] if isinstance(item, Gate) else item)]
    segments: list[list[Stage] | Gate] = []
    for whole, group in groupby(gates, key=lambda gate: gate.name in _WHOLE):
        if whole:
            segments += group
            continue
        # The stages after the last that depends on the row are spared its sines and cosines.
        stages = into_stages(list(group), program, real=real)
        cut = max((i + 1 for i, stage in enumerate(stages) if stage.row_phases), default=0)
        segments += [part for part in (stages[:cut], stages[cut:]) if part]
    return StateVectorEngine(program, leading, segments, readouts, real)


def _fold_into_readouts(gates: list[Gate], readouts: list[Masks], top: int) -> tuple[list[Gate], list[Masks]]:
    """Before a diagonal readout, trailing phases do nothing and trailing CNOTs only change its masks."""
    kept, masks = [], [mask for _, mask in readouts]
    closed: set[int] = set()
    for gate in reversed(gates):
        if gate.name not in ("CNOT", "CZ", "RZ") or closed.intersection(gate.wires):
            closed.update(gate.wires)
            kept.append(gate)
        elif gate.name == "CNOT":
            control, target = gate.wires
            masks = [mask ^ (mask >> top - target & 1) << top - control for mask in masks]
    return kept[::-1], [(0, mask) for mask in masks]


def _apply_dense(state: Array, gate: Gate, parameters: Parameters) -> Array:
    """Apply a unitary, or write amplitudes onto wires that are still |0⟩."""
    n, k = len(state).bit_length() - 1, len(gate.wires)
    amplitudes = jax.lax.complex(state[:, 0], state[:, 1]).T.reshape(-1, *[2] * n)
    axes, front = [1 + wire for wire in gate.wires], list(range(1, 1 + k))
    amplitudes = jnp.moveaxis(amplitudes, axes, front).reshape(len(amplitudes), 2**k, -1)
    if gate.name == "State":
        amplitudes = parameters.whole(gate)[:, :, None] * amplitudes[:, :1]
    else:
        amplitudes = jnp.matmul(parameters.whole(gate), amplitudes, precision=HIGHEST)
    amplitudes = jnp.moveaxis(amplitudes.reshape(-1, *[2] * n), front, axes).reshape(-1, 2**n).T
    return jnp.stack([amplitudes.real, amplitudes.imag], axis=1)


def _expectations(state: Array, readouts: Sequence[Masks]) -> Array:
    """Strings that flip the same bits share one vector of products; for Z strings it is the probabilities."""
    groups: dict[tuple[int, int], list[int]] = {}
    for i, (flip, mask) in enumerate(readouts):
        groups.setdefault((flip, (flip & mask).bit_count() % 4), []).append(i)
    masks = np.array([mask for _, mask in readouts], np.int32)
    values = [expectations(state, flip, n_y, masks[members]) for (flip, n_y), members in groups.items()]
    return select(jnp.concatenate(values), np.argsort([i for members in groups.values() for i in members]))
