"""A circuit as hashable data, apart from the numbers that go into it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

ROTATIONS = ("RX", "RY", "RZ")
CLIFFORDS = ("CNOT", "CZ")
CHANNELS = ("DepolarizingChannel", "BitFlip", "PhaseFlip", "AmplitudeDamping", "PhaseDamping")

# A Pauli letter is two bits, so that a product of letters is their exclusive or.
X, Z, Y = 1, 2, 3
Word = tuple[tuple[int, int], ...]
"""A Pauli string, as (wire, letter) pairs in wire order."""

HIGHEST = jax.lax.Precision.HIGHEST
"""GPUs and TPUs otherwise round the factors of a float32 product, and err by about 2e-4."""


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
        return any(gate.name in (*CHANNELS, "Kraus") for gate in self.gates)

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


def split_leading(program: Program, names: Sequence[str]) -> tuple[list[list[Gate]], list[Gate]]:
    """Each wire's first few one-wire gates among `names`, which make a product state, and the rest."""
    longest = 8  # These are unrolled into the compiled graph.
    leading: list[list[Gate]] = [[] for _ in range(program.n_wires)]
    closed: set[int] = set()
    rest = []
    for gate in program.gates:
        alone = len(gate.wires) == 1 and gate.name in names and gate.wires[0] not in closed
        if alone and len(leading[gate.wires[0]]) < longest:
            leading[gate.wires[0]].append(gate)
        else:
            closed.update(gate.wires)
            rest.append(gate)
    return leading, rest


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


def select(table: Array, index: np.ndarray | Array) -> Array:
    """`table[index]` for indices known to be in range, as a slice where they are evenly spaced."""
    if isinstance(index, np.ndarray) and index.ndim == 1 and index.size:
        stride = int(index[1] - index[0]) if index.size > 1 else 1
        if stride > 0 and (np.diff(index) == stride).all():
            return jax.lax.slice_in_dim(table, int(index[0]), int(index[-1]) + 1, stride)
    numbers = jax.lax.GatherDimensionNumbers(
        offset_dims=tuple(range(index.ndim, index.ndim + table.ndim - 1)),
        collapsed_slice_dims=(0,),
        start_index_map=(0,),
    )
    return jax.lax.gather(table, index[..., None], numbers, (1, *table.shape[1:]), mode="promise_in_bounds")


class Demand(NamedTuple):
    """What an engine needs for a training step: about how long per row, and how many real numbers."""

    nanoseconds: float
    numbers_per_row: int
    numbers_shared: int = 0
