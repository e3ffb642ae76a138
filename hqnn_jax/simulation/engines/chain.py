"""The chain engine: sum the Pauli paths wire by wire instead of gate by gate.

The paths form a graph, the trellis. Its nodes hold partial sums over the wires so far, and an edge multiplies
one by a weight and a Bloch component of the next wire. The cost follows the number of gates that cross a cut
between neighbouring wires, not the number of wires or of strings, so shallow circuits are cheap at any width.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hqnn_jax.simulation.arrays import add_up, materialised, select, slots_by_target
from hqnn_jax.simulation.engines.derivatives import product, with_backward
from hqnn_jax.simulation.engines.polynomials import Polynomials, packed, products
from hqnn_jax.simulation.engines.runs import RunMatrices, into_runs, possible_components
from hqnn_jax.simulation.engines.trellis import TooManyEdges, Wire, build_trellis, fused
from hqnn_jax.simulation.program import (
    CLIFFORDS,
    SPARSE_PAIRS,
    Demand,
    Gate,
    Parameters,
    Program,
)

# Nodes with up to this many edges gather them in one loop. More take a scatter, which compiles sooner.
_MOST_SLOTS = 12
_MOST_PADDING = 6


class _Slots(NamedTuple):
    """Each node's edges on one side, and the nodes at their other ends: arrays (wires, slots, nodes)."""

    edge: np.ndarray
    letter: np.ndarray
    other: np.ndarray


class _Edges(NamedTuple):
    """Arrays (wires, edges), padded with at least one edge of weight zero."""

    source: np.ndarray
    target: np.ndarray
    letter: np.ndarray
    incoming: _Slots | None
    outgoing: _Slots | None


class _Stretch(NamedTuple):
    """Neighbouring wires that one compiled loop body crosses, and how many nodes it leaves."""

    edges: _Edges
    n_nodes: int


@dataclass(frozen=True, eq=False)
class ChainEngine:
    """`letters` gives the Bloch components of each wire in turn, and is cut for the stretches at `cuts`."""

    matrices: RunMatrices
    weights: Polynomials
    letters: Polynomials
    cuts: list[int]
    stretches: list[_Stretch]
    readouts: np.ndarray

    def demand(self) -> Demand:
        shapes = [(*stretch.edges.source.shape, stretch.n_nodes) for stretch in self.stretches]
        factors = self.weights.n_factors
        own = self.matrices.runs_per_row * 3 * factors
        stored = sum(wires * (nodes + 16) + 4 * edges for wires, edges, nodes in shapes)
        work = sum(wires * (edges + 40) for wires, edges, _ in shapes)
        return Demand(work + own, stored + own, 4 * factors)

    def __call__(self, parameters: Parameters) -> Array:
        bloch, matrices = self.matrices(parameters)
        weights = self.weights(matrices.reshape(-1, matrices.shape[-1]))
        rows = max(bloch.shape[-1], weights.shape[-1])
        letters = self.letters(bloch.reshape(-1, bloch.shape[-1]))
        letters = jnp.broadcast_to(letters, (len(letters), rows))
        sizes = np.cumsum([stretch.edges.source.size for stretch in self.stretches[:-1]], dtype=int)
        nodes = jnp.ones((1, rows))
        for stretch, own_weights, own_letters in zip(
            self.stretches, jnp.split(weights, sizes), jnp.split(letters, self.cuts), strict=True
        ):
            cross = with_backward(partial(_forward, stretch), partial(_backward, stretch))
            wires, edges = stretch.edges.source.shape
            nodes = cross(nodes, own_weights.reshape(wires, edges, -1), own_letters.reshape(wires, -1, rows))
        return select(nodes, self.readouts)


def prepare(program: Program, most_edges: int) -> ChainEngine | None:
    """The engine for a program, or None if it has other gates or takes more than `most_edges` to explore."""
    leading, sequence = into_runs(program)
    if program.words is None or any(g.name not in SPARSE_PAIRS for g in sequence if isinstance(g, Gate)):
        return None
    try:
        trellis = build_trellis(sequence, program.words, possible_components(leading), most_edges)
    except TooManyEdges:
        return None
    wires, letters = _with_fused_ends(trellis.wires)
    merged = [
        np.unique(np.column_stack([wire.source, wire.target, wire.letter]), axis=0, return_inverse=True)
        for wire in wires
    ]
    stretches = _stretches([edges for edges, _ in merged], int(trellis.readouts.max()) + 1)
    starts = np.cumsum([0, *(len(wire) for stretch in stretches for wire in stretch.edges.source)])
    columns = max(wire.factors.shape[1] for wire in wires)
    factors = [np.pad(wire.factors, [(0, 0), (0, columns - wire.factors.shape[1])]) for wire in wires]
    weights = Polynomials(
        int(starts[-1]),
        np.concatenate([starts[i] + edge for i, (_, edge) in enumerate(merged)]),
        np.concatenate([wire.sign for wire in wires]),
        (packed(np.concatenate(factors)),),
    )
    runs = [(item,) if isinstance(item, Gate) else item for item in sequence]
    matrices = RunMatrices(program, leading, [run for run in runs if run[0].name not in CLIFFORDS])
    cuts = [sum(map(len, letters[:stop])) for stop in _borders(len(wires))[1:-1]]
    return ChainEngine(
        matrices, weights, products(np.concatenate(letters)), cuts, stretches, trellis.readouts
    )


def _with_fused_ends(wires: list[Wire]) -> tuple[list[Wire], list[np.ndarray]]:
    """Few paths meet near the ends, so two wires there cost no more than one.

    Also gives, for each letter of each wire, the two Bloch components whose product it is.
    """
    wires = list(wires)
    letters = [np.array([[0, letter and 4 * i + letter] for letter in range(4)]) for i in range(len(wires))]
    for i in (len(wires) - 2, 0) if len(wires) > 3 else ():
        if both := fused(*wires[i : i + 2]):
            wires[i : i + 2] = [both]
            letters[i : i + 2] = [np.array([[a, b] for a in letters[i][:, 1] for b in letters[i + 1][:, 1]])]
    return wires, letters


def _borders(n_wires: int) -> list[int]:
    """All edges of the first wire leave one node, and those of the last meet in a few. The rest are alike."""
    return sorted({0, 1, n_wires - 1, n_wires})


def _stretches(wires: list[np.ndarray], n_readouts: int) -> list[_Stretch]:
    """From each wire's rows of (source, target, letter)."""
    inner = 1 + max(int(edges[:, :2].max(initial=0)) for edges in wires)
    stretches = []
    for start, stop in pairwise(_borders(len(wires))):
        own = wires[start:stop]
        before, after = inner if start else 1, inner if stop < len(wires) else n_readouts
        width = 1 + max(map(len, own))
        padded = [np.pad(edges, [(0, width - len(edges)), (0, 0)]).T for edges in own]
        source, target, letter = np.stack(padded, axis=1).astype(np.int32)
        incoming = _slots([edges[:, 1] for edges in own], after, letter, source)
        outgoing = _slots([edges[:, 0] for edges in own], before, letter, target)
        stretches.append(_Stretch(_Edges(source, target, letter, incoming, outgoing), after))
    return stretches


def _slots(ends: Sequence[np.ndarray], n_nodes: int, letter: np.ndarray, other: np.ndarray) -> _Slots | None:
    most = max(int(np.bincount(end).max(initial=1)) for end in ends)
    if most > _MOST_SLOTS or most * n_nodes > _MOST_PADDING * letter.shape[1]:
        return None
    edge = np.full((len(ends), most, n_nodes), -1, np.int32)
    for wire, end in enumerate(ends):
        slots = slots_by_target(end, n_nodes)
        edge[wire, : len(slots)] = slots
    edge %= letter.shape[1]
    wires = np.arange(len(ends))[:, None, None]
    return _Slots(edge, letter[wires, edge], other[wires, edge])


def _gathered(slots: _Slots, weights: Array, bloch: Array, nodes: Array) -> Array:
    # Shared weights are put in order first. Those of each row would be too many to write down again.
    ordered = (
        select(weights, slots.edge) if weights.shape[1] == 1 else [select(weights, e) for e in slots.edge]
    )
    terms = (
        weight * select(bloch, letter) * select(nodes, other)
        for weight, letter, other in zip(ordered, slots.letter, slots.other, strict=True)
    )
    return materialised(reduce(jnp.add, terms))


def _over_wires(cross: Callable[..., Any], nodes: Array, wires: tuple, *, reverse: bool = False) -> tuple:
    """`jax.lax.scan`, except that a single wire may change the number of nodes."""
    if len(wires[-1]) > 1:
        return jax.lax.scan(cross, nodes, wires, reverse=reverse)
    nodes, kept = cross(nodes, jax.tree.map(lambda array: array[0], wires))
    return nodes, jax.tree.map(lambda array: array[None], kept)


def _forward(stretch: _Stretch, nodes: Array, weights: Array, bloch: Array) -> tuple[Array, tuple]:
    def cross(nodes: Array, wire: tuple) -> tuple[Array, Array]:
        edges, weights, bloch = wire
        if edges.incoming:
            return _gathered(edges.incoming, weights, bloch, nodes), nodes
        terms = weights * select(bloch, edges.letter) * select(nodes, edges.source)
        return add_up(terms, edges.target, stretch.n_nodes), nodes

    last, stored = _over_wires(cross, nodes, (stretch.edges, weights, bloch))
    return last, (weights, bloch, stored)


def _backward(stretch: _Stretch, saved: tuple, cotangent: Array) -> tuple:
    def cross(cotangent: Array, wire: tuple) -> tuple[Array, tuple[Array, Array]]:
        edges, weights, bloch, nodes = wire
        ahead = select(cotangent, edges.target)
        if edges.outgoing:
            earlier = _gathered(edges.outgoing, weights, bloch, cotangent)
        else:
            earlier = add_up(weights * select(bloch, edges.letter) * ahead, edges.source, len(nodes))
        through = select(nodes, edges.source) * ahead
        letters = np.arange(len(bloch))[:, None] == edges.letter
        if weights.shape[1] == 1:
            by_weight = (product(through, bloch.T) * letters.T).sum(axis=1, keepdims=True)
            return earlier, (by_weight, product(letters * weights.T, through))
        by_weight = through * select(bloch, edges.letter)
        return earlier, (by_weight, product(letters.astype(weights.dtype), through * weights))

    cotangent, gradients = _over_wires(cross, cotangent, (stretch.edges, *saved), reverse=True)
    return cotangent, *gradients
