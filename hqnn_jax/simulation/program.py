"""A circuit as hashable data, apart from the numbers that go into it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from hqnn_jax.simulation.arrays import select

ROTATIONS = ("RX", "RY", "RZ")
CLIFFORDS = ("CNOT", "CZ")
CHANNELS = ("DepolarizingChannel", "BitFlip", "PhaseFlip", "AmplitudeDamping", "PhaseDamping")
# Channels given as a real 4 × 4 table. On one wire it is the transfer matrix: diagonal for "Shrinking", and
# with a drift along Z for "Relaxing". On two wires, entry (a, b) scales the string with those two letters.
PAULI_CHANNEL = "PauliChannel"
TABLES = ("Shrinking", "Relaxing", PAULI_CHANNEL)
# The gates on two wires that turn each Pauli string into a multiple of one string.
SPARSE_PAIRS = (*CLIFFORDS, PAULI_CHANNEL)

# A Pauli letter is two bits, so that a product of letters is their exclusive or.
X, Z, Y = 1, 2, 3
Word = tuple[tuple[int, int], ...]
"""A Pauli string, as (wire, letter) pairs in wire order."""


class Slot(NamedTuple):
    """Where a gate finds its number: an array among the parameters, and a flat position in it."""

    array: int
    position: int = 0


class Gate(NamedTuple):
    """A rotation, a Clifford gate or a channel from the lists above, or one of these.

    "State" prepares amplitudes, as the first gate only. "Matrix" is a unitary and "Kraus" a stack of
    Kraus operators. "RZ" on no wires is the global phase exp(−i value / 2).
    """

    name: str
    wires: tuple[int, ...]
    value: Slot | float = 0.0


class Program(NamedTuple):
    """Gates on wires 0 to n − 1, with wire 0 the most significant bit, and what to read out.

    The readout is the expectation of each of `words`, or the whole state when that is None.
    `per_row` says which of the parameter arrays have a leading batch axis.
    """

    n_wires: int
    gates: tuple[Gate, ...]
    words: tuple[Word, ...] | None
    per_row: tuple[bool, ...]

    @property
    def noisy(self) -> bool:
        return any(gate.name in (*CHANNELS, *TABLES, "Kraus") for gate in self.gates)

    def depends_on_row(self, gates: Iterable[Gate]) -> bool:
        return any(isinstance(gate.value, Slot) and self.per_row[gate.value.array] for gate in gates)


def light_cone(gates: Sequence[Gate], observed: Iterable[int]) -> tuple[list[Gate], list[int]]:
    """The gates that can influence the observed wires, and the wires that those touch."""
    wires, kept = set(observed), []
    for gate in reversed(gates):
        if wires.intersection(gate.wires):
            wires.update(gate.wires)
            kept.append(gate)
    return kept[::-1], sorted(wires)


class Parameters(NamedTuple):
    """A program's arrays, each with a leading axis of length 1 or of the batch."""

    arrays: tuple[Array, ...]

    def whole(self, gate: Gate) -> Array:
        """The amplitudes or matrices of a gate."""
        assert isinstance(gate.value, Slot)
        return self.arrays[gate.value.array]

    def take(self, values: Sequence[Slot | float]) -> Array:
        """These numbers, as an array of shape (values, 1 or rows).

        Only the arrays named are touched, so under `vmap` the weights do not inherit the inputs' batch axis.
        """
        starts, parts, size = {}, [], 0
        for array in sorted({value.array for value in values if isinstance(value, Slot)}):
            starts[array] = size
            parts.append(self.arrays[array].reshape(len(self.arrays[array]), -1).T)
            size += len(parts[-1])
        fixed = {v: size + i for i, v in enumerate(sorted({v for v in values if not isinstance(v, Slot)}))}
        if fixed or not parts:
            parts.append(jnp.asarray(list(fixed), float)[:, None])
        rows = jnp.broadcast_shapes(*(part.shape[1:] for part in parts))
        table = jnp.concatenate([jnp.broadcast_to(part, (len(part), *rows)) for part in parts])
        index = [starts[v.array] + v.position if isinstance(v, Slot) else fixed[v] for v in values]
        return select(table, np.array(index, np.int32))


class Demand(NamedTuple):
    """What an engine needs for a training step: about how long per row, and how many real numbers."""

    nanoseconds: float
    numbers_per_row: int
    numbers_shared: int = 0
