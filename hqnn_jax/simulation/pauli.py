"""The Pauli engine: push each observable backwards through the circuit as a sum of Pauli strings.

CNOT and CZ only relabel strings, which is settled while tracing. A run of one-wire gates splits a
string into a few *paths*, each weighted by an entry of the run's transfer matrix. On the leading product
state a string's value is a product of Bloch components. Nothing is truncated.
"""

from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hqnn_jax.simulation import transfer
from hqnn_jax.simulation.program import HIGHEST, Demand, Gate, Parameters, Program, select
from hqnn_jax.simulation.transfer import Run

_MOST_FACTORS = 12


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
    n_words: int
    leading: list[Run]
    runs: list[Run]
    runs_per_row: bool
    steps: list[_Step]
    word: np.ndarray
    components: np.ndarray

    def demand(self) -> Demand:
        inner = sum(step.factors.size + 2 * len(step.sign) for step in self.steps)
        per_row = self.components.size + len(self.word) + self.runs_per_row * (inner + 200 * len(self.runs))
        return Demand(per_row + inner / 32, 3 * per_row + 64 * len(self.leading), 4 * inner)

    def __call__(self, parameters: Parameters) -> Array:
        if not len(self.word):
            return jnp.zeros((self.n_words, 1))
        entries = transfer.run_matrices(self.runs or [()], parameters)
        entries = entries.reshape(-1, entries.shape[-1])
        weights = jnp.ones((self.n_words, 1))
        for step in self.steps:
            terms = step.sign[:, None] * select(weights, step.source) * _products(entries, step.factors)
            weights = jax.ops.segment_sum(terms, step.target, int(step.target.max()) + 1)
        bloch = transfer.bloch_vectors(self.leading, parameters)
        values = _products(bloch.reshape(-1, bloch.shape[-1]), self.components)
        if weights.shape[1] == 1 and self.n_words <= 16:
            by_word = (self.word == np.arange(self.n_words)[:, None]) * weights.T
            return jnp.matmul(by_word, values, precision=HIGHEST)
        return jax.ops.segment_sum(weights * values, self.word, self.n_words)


def _products(table: Array, factors: np.ndarray) -> Array:
    return reduce(jnp.multiply, select(table, factors.T))


def prepare(program: Program, most_paths: int) -> PauliEngine | None:
    """The engine for a program, or None if it has other gates or more than `most_paths` paths."""
    leading, sequence = transfer.into_runs(program)
    if program.words is None or not transfer.only_cliffords(sequence):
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
        if isinstance(item, Gate):
            paths = _relabel(paths, item)
            continue
        paths = _branch(paths, item, 16 * len(runs))
        runs.append(item)
        if len(paths.sign) > most_paths:
            return None
        full = paths.factors.shape[1] >= _MOST_FACTORS
        if full or len(paths.sign) > max(2 * checked, 256):
            step, merged = _merge(paths)
            if full or 2 * len(merged.sign) <= len(paths.sign):
                steps.append(step)
                most_paths -= len(paths.sign)
                paths = merged
            checked = len(paths.sign)
    possible = np.array([transfer.possible_letters(run) for run in leading])
    step, strings = _merge(paths.take(possible[np.arange(program.n_wires), paths.letters].all(axis=1)))
    components = np.where(strings.letters, 4 * np.arange(program.n_wires) + strings.letters, 0)
    per_row = any(program.depends_on_row(run) for run in runs)
    steps = _without_dead_ends([*steps, step])
    return PauliEngine(len(letters), leading, runs, per_row, steps, strings.word, _packed(components))


def _start(word: np.ndarray, letters: np.ndarray) -> _Paths:
    count = len(word)
    return _Paths(word, letters, np.arange(count), np.ones(count, np.int8), np.zeros((count, 1), np.int32))


def _relabel(paths: _Paths, gate: Gate) -> _Paths:
    matrix, (first, second) = transfer.clifford_matrix(gate.name), gate.wires
    before = 4 * paths.letters[:, first] + paths.letters[:, second]
    letters = paths.letters.copy()
    letters[:, first], letters[:, second] = np.divmod(abs(matrix).argmax(axis=1)[before], 4)
    return paths._replace(letters=letters, sign=paths.sign * matrix.sum(axis=1).astype(np.int8)[before])


def _branch(paths: _Paths, run: Run, offset: int) -> _Paths:
    (wire,) = run[0].wires
    parent, earlier = np.nonzero(transfer.pattern(run)[paths.letters[:, wire]])
    paths = paths.take(parent)
    later = paths.letters[:, wire].astype(np.int32)
    paths.letters[:, wire] = earlier
    factor = np.where(later, offset + 4 * later + earlier, 0)
    return paths._replace(factors=_packed(np.column_stack([paths.factors, factor])))


def _packed(factors: np.ndarray) -> np.ndarray:
    """The same products in as few columns as hold them."""
    width = int(np.count_nonzero(factors, axis=1).max(initial=1))
    return np.sort(factors, axis=1)[:, -width:].astype(np.int32)


def _merge(paths: _Paths) -> tuple[_Step, _Paths]:
    """Add up the paths that have reached the same string, and start afresh from those strings."""
    keys = np.column_stack([paths.word.astype(">u4")[:, None].view(np.uint8), paths.letters])
    _, first, target = np.unique(keys.view(f"V{keys.shape[1]}")[:, 0], return_index=True, return_inverse=True)
    order = np.argsort(target, kind="stable")
    step = _Step(paths.source[order], target[order], paths.sign[order], _packed(paths.factors[order]))
    return step, _start(paths.word[first], paths.letters[first])


def _without_dead_ends(steps: list[_Step]) -> list[_Step]:
    """Drop the paths that lead only to strings whose value is zero by structure."""
    for i in range(len(steps) - 1, 0, -1):
        live, source = np.unique(steps[i].source, return_inverse=True)
        steps[i] = steps[i]._replace(source=source)
        earlier = _Step(*(field[np.isin(steps[i - 1].target, live)] for field in steps[i - 1]))
        steps[i - 1] = earlier._replace(target=np.searchsorted(live, earlier.target))
    return steps
