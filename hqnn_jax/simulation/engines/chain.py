"""The chain engine: sum the Pauli paths wire by wire instead of gate by gate.

The paths form a graph, the trellis. Its nodes hold partial sums over the wires so far, and an edge multiplies
one by a weight and a Bloch component of the next wire. The cost follows the number of gates that cross a cut
between neighbouring wires, not the number of wires or of strings, so shallow circuits are cheap at any width.

A CNOT or CZ lets each of its wires learn one bit of the other's letter. Given those two bits, its *bond*, the
wires are independent. So each wire's histories are listed alone, guessing the other bit, and are then joined
where their bonds agree. A node is the state of the bonds that cross a cut, together with the observable's
letters so far: observables that begin alike share their nodes. The bond of a Pauli channel on two wires is
the second wire's letter.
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
from hqnn_jax.simulation.engines.runs import Run, RunMatrices, into_runs, pattern, possible_components
from hqnn_jax.simulation.program import (
    CLIFFORDS,
    PAULI_CHANNEL,
    SPARSE_PAIRS,
    Demand,
    Gate,
    Parameters,
    Program,
    Word,
    X,
    Z,
)

_MOST_OPEN_BONDS = 10
_BOND_BITS = 2 * _MOST_OPEN_BONDS


class Wire(NamedTuple):
    """One entry per edge: target += sign · factors · Bloch component `letter` · source."""

    source: np.ndarray
    target: np.ndarray
    letter: np.ndarray
    sign: np.ndarray
    factors: np.ndarray


class Trellis(NamedTuple):
    """The edges across each wire, from the single node 0, and the last node of each observable."""

    wires: list[Wire]
    readouts: np.ndarray


class _Half(NamedTuple):
    """One wire's side of a two-wire gate, whose bond lies at bit `shift` of a node.

    A channel's table counts among the runs, as run number `table`.
    """

    name: str
    side: int
    opens: bool
    shift: int
    table: int


class _Histories(NamedTuple):
    """One entry per way back along a wire, from the observable's letter to `letter`."""

    observed: np.ndarray
    letter: np.ndarray
    closed: np.ndarray
    opened: np.ndarray
    sign: np.ndarray
    factors: np.ndarray

    def take(self, index: np.ndarray) -> "_Histories":
        return _Histories(*(field[index] for field in self))


class TooManyEdges(Exception):
    """The trellis outgrew its budget."""


def build_trellis(
    sequence: Sequence[Run | Gate], words: Sequence[Word], possible: np.ndarray, most_edges: int
) -> Trellis:
    """The trellis, after trying at most `most_edges` edges. Run i has the factors 16i to 16i + 15."""
    events = _events(sequence, len(possible))
    letters = np.zeros((len(possible), len(words)), np.int64)
    for i, word in enumerate(words):
        for wire, letter in word:
            letters[wire, i] = letter
    nodes, prefix, wires = np.zeros(1, np.int64), np.zeros(len(words), np.int64), []
    for own, observed, allowed in zip(events, letters, possible, strict=True):
        histories = _histories(own, np.unique(observed), most_edges)
        histories = histories.take(allowed[histories.letter])
        children, prefix = np.unique(4 * prefix + observed, return_inverse=True)
        closing = sum(3 << half.shift for half in own if isinstance(half, _Half) and not half.opens)
        child, source = _join(children // 4, nodes >> _BOND_BITS, most_edges)
        wanted = children[child] % 4 << _BOND_BITS | nodes[source] & closing
        pair, history = _join(wanted, histories.observed << _BOND_BITS | histories.closed, most_edges)
        most_edges -= len(pair)
        bonds = nodes[source[pair]] & (1 << _BOND_BITS) - 1 & ~closing | histories.opened[history]
        nodes, target = np.unique(child[pair] << _BOND_BITS | bonds, return_inverse=True)
        wires.append((source[pair], target, history, histories))
    # The last nodes are numbered by observable, so one that no path reaches reads zero.
    wires[-1] = (wires[-1][0], nodes[wires[-1][1]] >> _BOND_BITS, *wires[-1][2:])
    return Trellis(_without_dead_ends(wires, np.arange(prefix.max() + 1)), prefix)


def fused(first: Wire, second: Wire) -> Wire | None:
    """Two neighbours as one wire with 16 letters, or None if that takes more edges than they have."""
    try:
        i, j = _join(first.target, second.source, len(first.sign) + len(second.sign))
    except TooManyEdges:
        return None
    letter, sign = 4 * first.letter[i] + second.letter[j], first.sign[i] * second.sign[j]
    factors = packed(np.column_stack([first.factors[i], second.factors[j]]))
    return Wire(first.source[i], second.target[j], letter, sign, factors)


def _events(sequence: Sequence[Run | Gate], n_wires: int) -> list[list[_Half | tuple[int, Run]]]:
    """What happens on each wire, in time order."""
    spans = sorted((*sorted(g.wires), i) for i, g in enumerate(sequence) if isinstance(g, Gate))
    busy_until, shifts = [0] * _MOST_OPEN_BONDS, {}
    for first, last, i in spans:
        slot = next((slot for slot, wire in enumerate(busy_until) if wire <= first), None)
        if slot is None:
            raise TooManyEdges
        busy_until[slot], shifts[i] = last, 2 * slot
    events: list[list[_Half | tuple[int, Run]]] = [[] for _ in range(n_wires)]
    n_runs = 0
    for i, item in enumerate(sequence):
        if isinstance(item, Gate):
            for side, wire in enumerate(item.wires):
                events[wire].append(_Half(item.name, side, wire == min(item.wires), shifts[i], n_runs))
            n_runs += item.name == PAULI_CHANNEL
        else:
            events[item[0].wires[0]].append((n_runs, item))
            n_runs += 1
    return events


def _histories(events: Sequence[_Half | tuple[int, Run]], observed: np.ndarray, most: int) -> _Histories:
    zeros = np.zeros_like(observed)
    histories = _Histories(observed, observed, zeros, zeros, zeros + 1, zeros[:, None])
    for event in reversed(events):
        if isinstance(event, _Half):
            histories = (_through_channel if event.name == PAULI_CHANNEL else _through_half)(histories, event)
        else:
            parent, earlier = np.nonzero(pattern(event[1])[histories.letter])
            histories = histories.take(parent)
            factor = np.where(histories.letter, 16 * event[0] + 4 * histories.letter + earlier, 0)
            factors = packed(np.column_stack([histories.factors, factor]))
            histories = histories._replace(letter=earlier, factors=factors)
        if 4 * len(histories.sign) > most:
            raise TooManyEdges
    return histories


def _through_half(histories: _Histories, half: _Half) -> _Histories:
    """A control, and each wire of a CZ, shows its X bit and flips its Z bit. A target does the reverse."""
    parent, guess = np.divmod(np.arange(2 * len(histories.sign)), 2)
    histories = histories.take(parent)
    shows, flips = (Z, X) if half.name == "CNOT" and half.side else (X, Z)
    shown, other = (histories.letter & shows > 0) * 1, (histories.letter & flips > 0) * 1
    negative = shown & guess & (other ^ (half.name == "CNOT" and not half.side))
    bond = (shown << half.side | guess << 1 - half.side) << half.shift
    return histories._replace(
        letter=histories.letter ^ guess * flips,
        sign=histories.sign * (1 - 2 * negative),
        opened=histories.opened | bond * half.opens,
        closed=histories.closed | bond * (not half.opens),
    )


def _through_channel(histories: _Histories, half: _Half) -> _Histories:
    """The second wire shows its letter. The first guesses it, and takes the factor of the pair."""
    second = histories.letter
    if not half.side:
        parent, second = np.divmod(np.arange(4 * len(histories.sign)), 4)
        histories = histories.take(parent)
        entry = 4 * histories.letter + second
        factor = np.where(entry, 16 * half.table + entry, 0)
        histories = histories._replace(factors=packed(np.column_stack([histories.factors, factor])))
    bond = second << half.shift
    return histories._replace(
        opened=histories.opened | bond * half.opens, closed=histories.closed | bond * (not half.opens)
    )


def _join(left: np.ndarray, right: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Every (i, j) with left[i] == right[j]."""
    order = np.argsort(right, kind="stable")
    first = np.searchsorted(right[order], left)
    counts = np.searchsorted(right[order], left, side="right") - first
    if counts.sum() > most:
        raise TooManyEdges
    i = np.repeat(np.arange(len(left)), counts)
    return i, order[np.arange(len(i)) + (first - np.cumsum(counts) + counts)[i]]


def _without_dead_ends(wires: list[tuple], live: np.ndarray) -> list[Wire]:
    """Drop the edges whose guesses no later wire bears out, and number the nodes that are left."""
    kept = []
    for source, target, history, histories in reversed(wires):
        keep = np.isin(target, live)
        target, own = np.searchsorted(live, target[keep]), histories.take(history[keep])
        live, source = np.unique(source[keep], return_inverse=True)
        kept.append(Wire(source, target, own.letter, own.sign, own.factors))
    return kept[::-1]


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
