"""The chain engine: sum the Pauli paths wire by wire instead of gate by gate.

The nodes of a trellis hold partial sums over the wires so far, and an edge multiplies one by a weight and a
Bloch component of the next wire. The cost follows the number of gates that cross a cut between neighbouring
wires, not the number of wires or of strings, so shallow circuits are cheap at any width.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hqnn_jax.simulation.arrays import HIGHEST, add_up, row_sums, select
from hqnn_jax.simulation.engines.polynomials import Polynomials, packed
from hqnn_jax.simulation.engines.runs import RunMatrices, into_runs, possible_components
from hqnn_jax.simulation.engines.trellis import TooManyEdges, build_trellis
from hqnn_jax.simulation.program import CLIFFORDS, SPARSE_PAIRS, Demand, Gate, Parameters, Program


class _Edges(NamedTuple):
    """Arrays (wires, edges), padded with edges of weight zero."""

    source: np.ndarray
    target: np.ndarray
    letter: np.ndarray


@dataclass(frozen=True, eq=False)
class ChainEngine:
    matrices: RunMatrices
    weights: Polynomials
    edges: _Edges
    n_nodes: int
    readouts: np.ndarray

    def demand(self) -> Demand:
        wires, edges = self.edges.source.shape
        factors = self.weights.n_factors
        own = self.matrices.runs_per_row * 3 * factors
        return Demand(wires * (edges + 40) + own, wires * (self.n_nodes + 16) + 4 * edges + own, 4 * factors)

    def __call__(self, parameters: Parameters) -> Array:
        bloch, matrices = self.matrices(parameters)
        weights = self.weights(matrices.reshape(-1, matrices.shape[-1])).reshape(*self.edges.source.shape, -1)
        rows = max(bloch.shape[-1], weights.shape[-1])
        start = jnp.ones((self.n_nodes, rows))
        bloch = jnp.broadcast_to(bloch, (len(bloch), 4, rows))
        return select(_sweep(jax.tree.map(jnp.asarray, self.edges), start, weights, bloch), self.readouts)


def prepare(program: Program, most_edges: int) -> ChainEngine | None:
    """The engine for a program, or None if it has other gates or takes more than `most_edges` to explore."""
    leading, sequence = into_runs(program)
    if program.words is None or any(g.name not in SPARSE_PAIRS for g in sequence if isinstance(g, Gate)):
        return None
    try:
        trellis = build_trellis(sequence, program.words, possible_components(leading), most_edges)
    except TooManyEdges:
        return None
    merged = [
        np.unique(np.column_stack([wire.target, wire.source, wire.letter]), axis=0, return_inverse=True)
        for wire in trellis.wires
    ]
    width = max(1, *(len(edges) for edges, _ in merged))
    target, source, letter = np.stack(
        [np.pad(edges, [(0, width - len(edges)), (0, 0)]).T for edges, _ in merged], axis=1
    ).astype(np.int32)
    columns = max(wire.factors.shape[1] for wire in trellis.wires)
    factors = [np.pad(wire.factors, [(0, 0), (0, columns - wire.factors.shape[1])]) for wire in trellis.wires]
    weights = Polynomials(
        source.size,
        np.concatenate([i * width + edge for i, (_, edge) in enumerate(merged)]),
        np.concatenate([wire.sign for wire in trellis.wires]),
        (packed(np.concatenate(factors)),),
    )
    runs = [(item,) if isinstance(item, Gate) else item for item in sequence]
    matrices = RunMatrices(program, leading, [run for run in runs if run[0].name not in CLIFFORDS])
    n_nodes = int(max(target.max(), trellis.readouts.max())) + 1
    return ChainEngine(matrices, weights, _Edges(source, target, letter), n_nodes, trellis.readouts)


@jax.custom_vjp
def _sweep(edges: _Edges, nodes: Array, weights: Array, bloch: Array) -> Array:
    return _forward(edges, nodes, weights, bloch)[0]


def _forward(edges: _Edges, nodes: Array, weights: Array, bloch: Array) -> tuple[Array, tuple]:
    def cross(nodes: Array, wire: tuple) -> tuple[Array, Array]:
        edges, weights, bloch = wire
        terms = weights * select(bloch, edges.letter) * select(nodes, edges.source)
        return add_up(terms, edges.target, len(nodes)), nodes

    last, stored = jax.lax.scan(cross, nodes, (edges, weights, bloch))
    return last, (edges, weights, bloch, stored)


def _backward(saved: tuple, cotangent: Array) -> tuple:
    def cross(cotangent: Array, wire: tuple) -> tuple[Array, tuple[Array, Array]]:
        edges, weights, bloch, nodes = wire
        ahead = select(cotangent, edges.target)
        earlier = add_up(weights * select(bloch, edges.letter) * ahead, edges.source, len(nodes))
        through = select(nodes, edges.source) * ahead
        letters = (jnp.arange(4)[:, None] == edges.letter).astype(float)
        if weights.shape[1] == 1:
            by_weight = row_sums(through * select(bloch, edges.letter))[:, None]
            return earlier, (by_weight, jnp.matmul(letters * weights.T, through, precision=HIGHEST))
        by_weight = through * select(bloch, edges.letter)
        return earlier, (by_weight, jnp.matmul(letters, through * weights, precision=HIGHEST))

    cotangent, gradients = jax.lax.scan(cross, cotangent, saved, reverse=True)
    return None, cotangent, *gradients


_sweep.defvjp(_forward, _backward)
