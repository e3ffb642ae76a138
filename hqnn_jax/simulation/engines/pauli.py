"""The Pauli engine: push each observable backwards through the circuit as a sum of Pauli strings.

CNOT and CZ only relabel strings, which is settled while tracing. A run of one-wire gates splits a
string into a few *paths*, each weighted by an entry of the run's transfer matrix. On the leading product
state a string's value is a product of Bloch components. Nothing is truncated.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from hqnn_jax.simulation.arrays import HIGHEST, add_up, on_one_thread
from hqnn_jax.simulation.engines.algebra import clifford_matrix
from hqnn_jax.simulation.engines.derivatives import product
from hqnn_jax.simulation.engines.polynomials import Polynomials, packed, products
from hqnn_jax.simulation.engines.runs import Run, RunMatrices, into_runs, pattern, possible_components
from hqnn_jax.simulation.program import CLIFFORDS, SPARSE_PAIRS, Demand, Gate, Parameters, Program

_MOST_FACTORS = 12
# Up to so many observables are rows of one matrix of weights, which is mostly zeros.
_MOST_MATRIX_ROWS = 16
# For more strings than this, trying other trees takes longer than it saves.
_MOST_STRINGS_SEARCHED = 2000
# In the time of one factor of a polynomial, a matrix product takes about 4 entries. Starting it takes 64.
_ENTRIES_PER_FACTOR = 4
_FACTORS_PER_PRODUCT = 64


class _Paths(NamedTuple):
    """One entry per path. Factor 0 is the corner of a transfer matrix, which is always 1."""

    word: np.ndarray
    letters: np.ndarray
    source: np.ndarray
    sign: np.ndarray
    factors: np.ndarray

    def take(self, index: np.ndarray) -> "_Paths":
        return _Paths(*(field[index] for field in self))


class _Step(NamedTuple):
    """new[target] += sign · old[source] · the product of the factors."""

    source: np.ndarray
    target: np.ndarray
    sign: np.ndarray
    factors: np.ndarray


@dataclass(frozen=True, eq=False)
class PauliEngine:
    """`steps` give each string's weight, `levels` its value, and `word` the observable it belongs to.

    Without `word`, the steps give a matrix of weights, with a column for each value. Its rows are the
    observables, or else the levels give the strings' two halves, and `pairs` sums over the second ones.
    """

    n_words: int
    matrices: RunMatrices
    steps: list[Polynomials]
    levels: list[Polynomials]
    word: np.ndarray | None
    pairs: Polynomials | None = None

    def demand(self) -> Demand:
        shared = sum(step.n_factors for step in self.steps)
        per_row = sum(level.n_factors for level in self.levels)
        entries = self.steps[-1].size if self.pairs else 0
        per_row += (
            self.pairs.n_factors + entries // _ENTRIES_PER_FACTOR if self.pairs else self.levels[-1].size
        )
        per_row += self.matrices.runs_per_row * 4 * shared
        per_row += _FACTORS_PER_PRODUCT if self.pairs or self.n_words > 1 else 0
        return Demand(per_row / 2 + shared / 32, 3 * per_row + 16, 12 * shared + 3 * entries)

    def __call__(self, parameters: Parameters) -> Array:
        if not self.levels[-1].size:
            return jnp.zeros((self.n_words, 1))
        bloch, matrices = self.matrices(parameters, on_one_thread)
        entries, values = matrices.reshape(-1, matrices.shape[-1]), bloch.reshape(-1, bloch.shape[-1])
        weights = self.steps[0](entries)
        for step in self.steps[1:]:
            weights = step(entries, weights)
        for level in self.levels:
            values = level(values)
        if self.word is not None:
            return add_up(weights * values, self.word, self.n_words)
        weights = weights.reshape(-1, len(values))
        if self.pairs:
            return self.pairs(values, product(weights, values))
        # With one row on the left, XLA does well to fuse the gradient into its readers.
        return (
            product(weights, values) if self.n_words > 1 else jnp.matmul(weights, values, precision=HIGHEST)
        )


def prepare(program: Program, most_paths: int) -> PauliEngine | None:
    """The engine for a program, or None if it has other gates or more than `most_paths` paths."""
    leading, sequence = into_runs(program)
    if program.words is None or any(g.name not in SPARSE_PAIRS for g in sequence if isinstance(g, Gate)):
        return None
    letters = np.zeros((len(program.words), program.n_wires), np.uint8)
    for i, word in enumerate(program.words):
        for wire, letter in word:
            letters[i, wire] = letter
    paths = _start(np.arange(len(letters)), letters)
    runs: list[Run] = []
    steps: list[_Step] = []
    checked = len(letters)
    for item in reversed(sequence):
        if isinstance(item, Gate) and item.name in CLIFFORDS:
            paths = _relabel(paths, item)
            continue
        if isinstance(item, Gate):
            paths = _scale(paths, item, 16 * len(runs))
        elif pattern(item).sum(axis=1)[paths.letters[:, item[0].wires[0]]].sum() > most_paths:
            return None
        else:
            paths = _branch(paths, item, 16 * len(runs))
        runs.append((item,) if isinstance(item, Gate) else item)
        full = paths.factors.shape[1] >= _MOST_FACTORS
        if full or len(paths.sign) > max(2 * checked, 256):
            step, merged = _merge(paths)
            if full or 2 * len(merged.sign) <= len(paths.sign):
                steps.append(step)
                most_paths -= len(paths.sign)
                paths = merged
            checked = len(paths.sign)
    possible = possible_components(leading)
    step, strings = _merge(paths.take(possible[np.arange(program.n_wires), paths.letters].all(axis=1)))
    polynomials = [
        Polynomials(
            int(s.target.max(initial=0)) + 1, s.target, s.sign, (s.factors, s.source[:, None])[: i + 1]
        )
        for i, s in enumerate(_without_dead_ends([*steps, step]))
    ]
    matrices = RunMatrices(program, leading, runs)
    engine = PauliEngine(len(letters), matrices, polynomials, _levels(strings.letters), strings.word)
    if matrices.runs_per_row or not len(strings.word):
        return engine
    if len(engine.levels) > 1 and engine.levels[-1].indices[0].shape[1] > 1:
        halves = _in_halves(engine, strings.word)
        if halves.demand().nanoseconds < engine.demand().nanoseconds:
            return halves
    return _as_matrix(engine, strings) if engine.n_words <= _MOST_MATRIX_ROWS else engine


def _as_matrix(engine: PauliEngine, strings: _Paths) -> PauliEngine:
    """One matrix product for all observables, which then share the strings that they have in common."""
    *steps, weights = engine.steps
    first, column = _distinct(strings.letters)
    target = (strings.word * len(first) + column)[weights.target]
    matrix = replace(weights, size=engine.n_words * len(first), target=target)
    shifts = [(), (0,), (1,), (0, 1)] if len(first) <= _MOST_STRINGS_SEARCHED else [()]
    trees = (_levels(strings.letters[first], shifted) for shifted in shifts)
    levels = min(trees, key=lambda tree: sum(level.n_factors for level in tree))
    return replace(engine, steps=[*steps, matrix], levels=levels, word=None)


def _in_halves(engine: PauliEngine, word: np.ndarray) -> PauliEngine:
    """Sum over the first halves of the strings with one matrix product, then over the second halves."""
    *levels, last = engine.levels
    *steps, weights = engine.steps
    first, second = last.indices[0].T
    size = levels[-1].size
    pairs, row = np.unique(word * size + second, return_inverse=True)
    matrix = replace(weights, size=len(pairs) * size, target=(row * size + first)[weights.target])
    factors = (pairs[:, None] % size, np.arange(len(pairs))[:, None])
    sums = Polynomials(engine.n_words, pairs // size, np.ones(len(pairs)), factors)
    return replace(engine, steps=[*steps, matrix], levels=levels, word=None, pairs=sums)


def _levels(letters: np.ndarray, shifted: tuple[int, ...] = ()) -> list[Polynomials]:
    """The strings' products of Bloch components, as a tree in which equal stretches are multiplied once.

    A level pairs neighbours from the first on, or from the second if it is `shifted`.
    """
    parts = np.where(letters, 4 * np.arange(letters.shape[1]) + letters, 0)
    levels: list[np.ndarray] = []
    while np.count_nonzero(parts, axis=1).max(initial=0) > 2:
        shift = int(len(levels) in shifted)
        pairs = np.pad(parts, [(0, 0), (shift, (shift + parts.shape[1]) % 2)]).reshape(-1, 2)
        distinct, index = np.unique(np.vstack([[0, 0], pairs]) @ [1 << 32, 1], return_inverse=True)
        levels.append(np.column_stack(np.divmod(distinct, 1 << 32)))
        parts = index[1:].reshape(len(parts), -1)
    levels.append(parts if parts.shape[1] == 2 else packed(parts))
    return [products(factors, on_one_thread) for factors in levels]


def _start(word: np.ndarray, letters: np.ndarray) -> _Paths:
    count = len(word)
    return _Paths(word, letters, np.arange(count), np.ones(count, np.int8), np.zeros((count, 1), np.int32))


def _relabel(paths: _Paths, gate: Gate) -> _Paths:
    matrix, (first, second) = clifford_matrix(gate.name), gate.wires
    before = 4 * paths.letters[:, first] + paths.letters[:, second]
    letters = paths.letters.copy()
    letters[:, first], letters[:, second] = np.divmod(abs(matrix).argmax(axis=1)[before], 4)
    return paths._replace(letters=letters, sign=paths.sign * matrix.sum(axis=1).astype(np.int8)[before])


def _scale(paths: _Paths, channel: Gate, offset: int) -> _Paths:
    """A Pauli channel on two wires splits no path. Its table is kept among the runs' matrices."""
    entry = paths.letters[:, channel.wires].astype(np.int32) @ [4, 1]
    factor = np.where(entry, offset + entry, 0)
    return paths._replace(factors=packed(np.column_stack([paths.factors, factor])))


def _branch(paths: _Paths, run: Run, offset: int) -> _Paths:
    (wire,) = run[0].wires
    parent, earlier = np.nonzero(pattern(run)[paths.letters[:, wire]])
    paths = paths.take(parent)
    later = paths.letters[:, wire].astype(np.int32)
    paths.letters[:, wire] = earlier
    factor = np.where(later, offset + 4 * later + earlier, 0)
    return paths._replace(factors=packed(np.column_stack([paths.factors, factor])))


def _merge(paths: _Paths) -> tuple[_Step, _Paths]:
    """Add up the paths that have reached the same string, and start afresh from those strings."""
    keys = np.column_stack([paths.word.astype(">u4")[:, None].view(np.uint8), paths.letters])
    first, target = _distinct(keys)
    order = np.argsort(target, kind="stable")
    step = _Step(paths.source[order], target[order], paths.sign[order], packed(paths.factors[order]))
    return step, _start(paths.word[first], paths.letters[first])


def _distinct(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For rows of bytes: where each distinct one first stands, and which of them each row is."""
    return np.unique(rows.view(f"V{rows.shape[1]}")[:, 0], return_index=True, return_inverse=True)[1:]


def _without_dead_ends(steps: list[_Step]) -> list[_Step]:
    """Drop the paths that lead only to strings whose value is zero by structure."""
    for i in range(len(steps) - 1, 0, -1):
        live, source = np.unique(steps[i].source, return_inverse=True)
        steps[i] = steps[i]._replace(source=source)
        earlier = _Step(*(field[np.isin(steps[i - 1].target, live)] for field in steps[i - 1]))
        steps[i - 1] = earlier._replace(target=np.searchsorted(live, earlier.target))
    return steps
