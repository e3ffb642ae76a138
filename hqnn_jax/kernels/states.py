"""The states of some rows, in the three forms whose overlaps are cheapest. They hold JAX or NumPy arrays."""

import functools
import operator
from typing import Any, NamedTuple, Self

from hqnn_jax.errors import InputError
from hqnn_jax.simulation.planner import MEMORY_LIMIT


class ProductStates(NamedTuple):
    """Wires that no gate joins, with or without noise: Bloch vectors of shape (rows, wires, 3)."""

    values: Any

    def overlaps(self, other: Self) -> Any:
        pairs = zip(self.values.swapaxes(0, 1), other.values.swapaxes(0, 1), strict=True)
        return functools.reduce(operator.mul, ((1 + own @ others.T) / 2 for own, others in pairs))


class PureStates(NamedTuple):
    """The real and then the imaginary parts of the amplitudes: (rows, 2 · 2ⁿ).

    Real matrix products run faster than complex ones.
    """

    values: Any

    def overlaps(self, other: Self) -> Any:
        a, b, half = self.values, other.values, self.values.shape[1] // 2
        cross = a[:, :half] @ b[:, half:].T
        mirrored = cross.T if other is self else a[:, half:] @ b[:, :half].T
        return (a @ b.T) ** 2 + (cross - mirrored) ** 2


class MixedStates(NamedTuple):
    """Re ρ + Im ρ, flattened: (rows, 4ⁿ). One part is symmetric and one antisymmetric, so both survive."""

    values: Any

    def overlaps(self, other: Self) -> Any:
        return self.values @ other.values.T


States = ProductStates | PureStates | MixedStates


def check_memory(what: str, n_bytes: int, remedy: str) -> None:
    if n_bytes > MEMORY_LIMIT:
        raise InputError(
            f"{what} would need about {n_bytes >> 30:,} GiB, and the limit is {MEMORY_LIMIT >> 30} GiB; "
            f"{remedy}."
        )


def check_room_for_states(n_rows: int, bytes_per_row: int) -> None:
    remedy = "use fewer qubits or rows, or the projected kernel, which keeps no states"
    check_memory(f"The states of {n_rows:,} rows", n_rows * bytes_per_row, remedy)
