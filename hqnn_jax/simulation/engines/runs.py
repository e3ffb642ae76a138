"""Runs of one-wire gates, multiplied out as real 4 × 4 matrices.

The matrices act on a wire's Pauli components (I, X, Z, Y), where entry (a, b) is the share of component b
before the run in component a after it, or on its amplitudes (Re a₀, Im a₀, Re a₁, Im a₁).
Each entry is a polynomial in a few *atoms*, such as the cosine of an angle.
"""

from collections.abc import Sequence
from functools import lru_cache, partial, reduce
from itertools import zip_longest
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from hqnn_jax.simulation.arrays import Writer, materialised, row_sums
from hqnn_jax.simulation.engines.algebra import DENSE, cos_sin, gate_terms, transfer_matrix
from hqnn_jax.simulation.engines.derivatives import with_backward
from hqnn_jax.simulation.engines.polynomials import Polynomials, packed
from hqnn_jax.simulation.program import CHANNELS, ROTATIONS, Gate, Parameters, Program, Slot

Run = tuple[Gate, ...]
"""A few gates in a row on one wire, of which at most one depends on the row."""

LONGEST_RUN = 6
_MOST_LEADING_RUNS = 4


def into_runs(program: Program, *, amplitudes: bool = False) -> tuple[list[list[Run]], list[Run | Gate]]:
    """Each wire's leading runs, which make a product state, and then the other runs and gates in order."""
    leading: list[list[list[Gate]]] = [[] for _ in range(program.n_wires)]
    rest: list[list[Gate] | Gate] = []
    growing: dict[int, list[Gate]] = {}
    entangled: set[int] = set()
    for gate in program.gates:
        shared_matrix = gate.name in (*CHANNELS, *DENSE) and not (
            amplitudes or program.depends_on_row([gate])
        )
        if len(gate.wires) != 1 or not (gate.name in ROTATIONS or shared_matrix):
            rest.append(gate)
            entangled.update(gate.wires)
            for wire in gate.wires:
                growing.pop(wire, None)
            continue
        (wire,) = gate.wires
        if wire not in growing or not _can_join(growing[wire], gate, program):
            growing[wire] = []
            early = wire not in entangled and len(leading[wire]) < _MOST_LEADING_RUNS
            (leading[wire] if early else rest).append(growing[wire])
        growing[wire].append(gate)
    return (
        [[tuple(run) for run in runs] for runs in leading],
        [item if isinstance(item, Gate) else tuple(item) for item in rest if amplitudes or _has_wires(item)],
    )


def _has_wires(item: list[Gate] | Gate) -> bool:
    return not isinstance(item, Gate) or bool(item.wires)


def _can_join(run: list[Gate], gate: Gate, program: Program) -> bool:
    two_dense = gate.name in DENSE and any(other.name in DENSE for other in run)
    two_per_row = program.depends_on_row([gate]) and program.depends_on_row(run)
    return len(run) < LONGEST_RUN and not two_dense and not two_per_row


@lru_cache(maxsize=1024)
def _expand(shape: tuple, amplitudes: bool) -> list[tuple[tuple[str, ...], np.ndarray]]:
    """A run's matrix as a sum of constant matrices, each times one atom per gate."""
    terms: list[tuple[tuple[str, ...], np.ndarray]] = [((), np.eye(4))]
    for name, fixed in shape:
        products = (
            ((*atoms, atom), later @ earlier)
            for atoms, earlier in terms
            for atom, later in gate_terms(name, fixed, amplitudes)
        )
        terms = [(atoms, m * (abs(m) > 1e-14)) for atoms, m in products if abs(m).max() > 1e-14]
    return terms


def _monomials(run: Run, amplitudes: bool) -> list[tuple[tuple[str, ...], np.ndarray]]:
    return _expand(tuple((g.name, None if isinstance(g.value, Slot) else g.value) for g in run), amplitudes)


def pattern(run: Run, *, amplitudes: bool = False) -> np.ndarray:
    """Which entries of a run's matrix can be other than zero."""
    return np.any([matrix for _, matrix in _monomials(run, amplitudes)], axis=0)


def _ground(amplitudes: bool) -> np.ndarray:
    return np.array([[1], [0], [not amplitudes], [0]], float)


def possible_components(leading: Sequence[Sequence[Run]], *, amplitudes: bool = False) -> np.ndarray:
    """Which components (wires, 4) of the product state can be other than zero."""
    possible = np.tile(_ground(amplitudes).T != 0, (len(leading), 1))
    for wire, runs in enumerate(leading):
        for run in runs:
            possible[wire] = pattern(run, amplitudes=amplitudes) @ possible[wire]
    return possible


class _Group(NamedTuple):
    """Where some runs' numbers lie among the polynomials, and the runs' per-row angles if any.

    Numbers that are `known` while tracing need no gradient.
    """

    start: int
    shape: tuple[int, int, int]
    angles: list[Slot | float]
    known: np.ndarray | None = None


class RunMatrices:
    """Computes the product state (wires, 4, 1 or rows) and the matrices (runs, 4, 4, 1 or rows).

    Whatever all rows share is multiplied out first, in one set of polynomials. A run with a per-row angle is
    then A + B cos + C sin.
    """

    def __init__(
        self, program: Program, leading: list[list[Run]], runs: Sequence[Run], *, amplitudes: bool = False
    ) -> None:
        self._program, self._amplitudes = program, amplitudes
        self._terms: list[tuple[int, float, list[tuple[str, Gate]]]] = []
        self._size = 0
        first, *later = list(zip_longest(*leading, fillvalue=())) or [((),) * len(leading)]
        self._groups = [self._group(first, _ground(amplitudes))]
        self._groups += [self._group(group, np.eye(4)) for group in [*later, runs or [()]]]
        used = {(atom, gate) for *_, atoms in self._terms for atom, gate in atoms}
        self._angles = sorted({gate.value for _, gate in used if gate.name in ROTATIONS})
        self._others = sorted({(atom, gate) for atom, gate in used if gate.name in CHANNELS})
        self._dense = sorted({gate for _, gate in used if gate.name in DENSE})
        self._polynomials = self._numbered()

    @property
    def runs_per_row(self) -> bool:
        return bool(self._groups[-1].angles)

    def _group(self, runs: Sequence[Run], right: np.ndarray) -> _Group:
        per_row = [next((g for g in run if self._program.depends_on_row([g])), None) for run in runs]
        angles = [gate.value if gate else 0.0 for gate in per_row] if any(per_row) else []
        group = _Group(self._size, (len(runs), 3 if angles else 1, right.size), angles)
        first_term = len(self._terms)
        for run, special in zip(runs, per_row, strict=True):
            for atoms, matrix in _monomials(run, self._amplitudes):
                pairs = [(atom, gate) for atom, gate in zip(atoms, run, strict=True) if atom != "1"]
                part = sum(1 + (atom == "sin") for atom, gate in pairs if gate is special)
                shared = [(atom, gate._replace(wires=(0,))) for atom, gate in pairs if gate is not special]
                entries, start = (matrix @ right).ravel(), self._size + part * right.size
                self._terms += [(start + i, entry, shared) for i, entry in enumerate(entries) if entry]
            self._size += group.shape[1] * right.size
        target, coefficient, factors = zip(*self._terms[first_term:], strict=True)
        if any(factors):
            return group
        return group._replace(known=np.bincount(target, coefficient, self._size)[group.start :])

    def _numbered(self) -> Polynomials:
        keys: list = [None, *((atom, angle) for atom in ("cos", "sin") for angle in self._angles)]
        keys += [*self._others, *((f"entry {i}", gate) for gate in self._dense for i in range(16))]
        row = {key: i for i, key in enumerate(keys)}
        factors = np.zeros((len(self._terms), LONGEST_RUN), np.int32)
        for i, (*_, atoms) in enumerate(self._terms):
            factors[i, : len(atoms)] = [row[a, g.value if g.name in ROTATIONS else g] for a, g in atoms]
        target, coefficient, _ = zip(*self._terms, strict=True)
        return Polynomials(self._size, np.array(target), np.array(coefficient), (packed(factors),))

    def _atoms(self, parameters: Parameters) -> Array:
        parts = [jnp.ones((1, 1))]
        if self._angles:
            angles = parameters.take(self._angles) * (0.5 if self._amplitudes else 1)
            parts.append(cos_sin(angles).reshape(-1, 1))
        for atom in sorted({atom for atom, _ in self._others}):
            p = parameters.take([gate.value for other, gate in self._others if other == atom])
            parts.append(_CHANNEL_ATOMS[atom](p))
        parts += [transfer_matrix(gate, parameters).reshape(16, 1) for gate in self._dense]
        return materialised(jnp.concatenate(parts))

    def __call__(self, parameters: Parameters, sines: Writer = materialised) -> tuple[Array, Array]:
        shared = self._polynomials(self._atoms(parameters))
        parts = jnp.split(shared, [group.start for group in self._groups[1:]])
        matrices = []
        for group, part in zip(self._groups, parts, strict=True):
            if group.known is not None:
                part = jnp.asarray(group.known, float)
            if group.angles:
                angles = parameters.take(group.angles) * (0.5 if self._amplitudes else 1)
                turned = with_backward(partial(_turned_forward, sines), _turned_backward)
                part = turned(part.reshape(group.shape), angles)
            matrices.append(part.reshape(group.shape[0], 4, group.shape[2] // 4, -1))
        state = matrices[0][:, :, 0]
        for matrix in matrices[1:-1]:
            state = reduce(jnp.add, [matrix[:, :, i] * state[:, None, i] for i in range(4)])
        return state, matrices[-1]


_CHANNEL_ATOMS = {
    "p": lambda p: p,
    "1-p": lambda p: 1 - p,
    "1-2p": lambda p: 1 - 2 * p,
    "1-4p/3": lambda p: 1 - 4 / 3 * p,
    "sqrt(1-p)": lambda p: jnp.sqrt(1 - p),
}


def _turned_forward(sines: Writer, parts: Array, angles: Array) -> tuple[Array, tuple]:
    """A + B cos + C sin: (runs, entries, rows) from parts (runs, 3, entries) and angles (runs, rows)."""
    turn = cos_sin(materialised(angles), sines)
    constant, by_cos, by_sin = (parts[:, i, :, None] for i in range(3))
    entries = constant + by_cos * turn[0, :, None] + by_sin * turn[1, :, None]
    return materialised(entries), (parts, turn)


def _turned_backward(saved: tuple, cotangent: Array) -> tuple[Array, Array]:
    parts, (cos, sin) = saved
    by_cos, by_sin = (
        sum(parts[:, i, e, None] * cotangent[:, e] for e in range(parts.shape[2])) for i in (1, 2)
    )
    part = np.arange(3)[:, None, None]
    features = jnp.where(part == 0, 1, jnp.where(part == 1, cos[:, None, None], sin[:, None, None]))
    return (
        row_sums((features * cotangent[:, None]).reshape(parts.size, -1)).reshape(parts.shape),
        materialised(by_sin * cos - by_cos * sin),
    )
