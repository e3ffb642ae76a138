"""The state-vector engine: 2ⁿ amplitudes per row, for any circuit without channels."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hqnn_jax.simulation.arrays import HIGHEST, select
from hqnn_jax.simulation.engines.evolution import block_widths, evolve, signs
from hqnn_jax.simulation.engines.runs import RunMatrices, into_runs
from hqnn_jax.simulation.engines.stages import Stage, into_stages
from hqnn_jax.simulation.program import Demand, Gate, Parameters, Program, X, Z

Masks = tuple[int, int]
"""A Pauli string, as the bits of the amplitude's index that it flips and those that set its sign."""


@dataclass(frozen=True, eq=False)
class StateVectorEngine:
    n_wires: int
    leading: RunMatrices
    segments: list[list[Stage] | Gate]
    readouts: list[Masks] | None
    adjoint: bool = False

    def demand(self) -> Demand:
        size = 2 * 2**self.n_wires
        stages = [stage for part in self.segments if not isinstance(part, Gate) for stage in part]
        flips = len({flip for flip, _ in self.readouts or []})
        stored = 3 * len(self.segments) + flips + (0 if self.adjoint else 2 * len(stages))
        passes = len(stages) * (1 + len(block_widths(self.n_wires))) + 4 * len(self.segments) + flips
        return Demand(
            size * 1.3 * passes, size * (6 + stored), size * (self.n_wires + len(self.readouts or []))
        )

    def __call__(self, parameters: Parameters) -> Array:
        state = _kron(self.leading(parameters)[0].reshape(self.n_wires, 2, 2, -1))
        for part in self.segments:
            if isinstance(part, Gate):
                state = _apply_dense(state, part, parameters)
            else:
                state = evolve(state, part, parameters, adjoint=self.adjoint)
        if self.readouts is None:
            return jax.lax.complex(state[:, 0], state[:, 1])
        return _expectations(state, self.readouts)


def prepare(program: Program) -> StateVectorEngine | None:
    """The engine for a program, or None if it has channels."""
    if program.noisy:
        return None
    leading, rest = into_runs(program, amplitudes=True)
    gates = [gate for item in rest for gate in ([item] if isinstance(item, Gate) else item)]
    readouts = None
    if program.words is not None:
        top = program.n_wires - 1
        readouts = [
            (sum(1 << top - w for w, a in word if a & X), sum(1 << top - w for w, a in word if a & Z))
            for word in program.words
        ]
        if not any(flip for flip, _ in readouts):
            gates, readouts = _fold_into_readouts(gates, readouts, top)
    segments: list[list[Stage] | Gate] = []
    for dense, group in groupby(gates, key=lambda gate: gate.name in ("Matrix", "State")):
        if dense:
            segments += group
            continue
        # The stages after the last that depends on the row are spared its sines and cosines.
        stages = into_stages(list(group), program)
        cut = max((i + 1 for i, stage in enumerate(stages) if stage.row_phases), default=0)
        segments += [part for part in (stages[:cut], stages[cut:]) if part]
    return StateVectorEngine(
        program.n_wires, RunMatrices(program, leading, [], amplitudes=True), segments, readouts
    )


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


def _kron(factors: Array) -> Array:
    if len(factors) == 1:
        return factors[0]
    high, low = _kron(factors[: len(factors) // 2])[:, None], _kron(factors[len(factors) // 2 :])
    real = high[:, :, 0] * low[:, 0] - high[:, :, 1] * low[:, 1]
    imaginary = high[:, :, 0] * low[:, 1] + high[:, :, 1] * low[:, 0]
    return jnp.stack([real, imaginary], axis=2).reshape(-1, 2, factors.shape[-1])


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
    real, imaginary = state[:, 0], state[:, 1]
    groups: dict[tuple[int, int], list[int]] = {}
    for i, (flip, mask) in enumerate(readouts):
        groups.setdefault((flip, (flip & mask).bit_count() % 4), []).append(i)
    values = []
    for (flip, n_y), members in groups.items():
        other = select(state, jnp.arange(len(state), dtype=jnp.int32) ^ flip) if flip else state
        if n_y % 2:
            products = other[:, 1] * real - other[:, 0] * imaginary
        else:
            products = other[:, 0] * real + other[:, 1] * imaginary
        weights = signs(np.array([readouts[i][1] for i in members], np.int32), len(state))
        values.append(jnp.matmul(-weights if n_y > 1 else weights, products, precision=HIGHEST))
    return select(jnp.concatenate(values), np.argsort([i for members in groups.values() for i in members]))
