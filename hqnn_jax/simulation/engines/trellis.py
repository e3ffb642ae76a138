"""The graph of a circuit's Pauli paths, which the chain engine crosses wire by wire.

A CNOT or CZ lets each of its wires learn one bit of the other's letter. Given those two bits, its *bond*, the
wires are independent. So each wire's histories are listed alone, guessing the other bit, and are then joined
where their bonds agree. A node is the state of the bonds that cross a cut, together with the observable's
letters so far: observables that begin alike share their nodes. The bond of a Pauli channel on two wires is
the second wire's letter.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hqnn_jax.simulation.engines.polynomials import packed
from hqnn_jax.simulation.engines.runs import Run, pattern
from hqnn_jax.simulation.program import (
    PAULI_CHANNEL,
    Gate,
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
