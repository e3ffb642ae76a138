"""A sum of products of cosines and sines, which stands for a circuit and the layer after it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

_NUMBERS_AT_ONCE = 2**22


class Angle(NamedTuple):
    """`scale` times the product of the circuit's `inputs`."""

    scale: float
    inputs: tuple[int, ...]

    def __str__(self) -> str:
        scale = "" if abs(self.scale - 1) < 1e-9 else f"{self.scale:.3g}·"
        return scale + "·".join(f"a{index}" for index in self.inputs)


@dataclass(frozen=True, eq=False)
class Formula:
    """Each term is a row of `coefficients`, one for each output, times the `factors` that it names.

    Factor 0 is 1, which pads short products. Factors 2k + 1 and 2k + 2 are the cosine and the sine of angle
    k. Without `angles`, factor k + 1 is amplitude k. `dropped` bounds, for each output, what the terms that
    were left out add up to. It is None for a fit, which has no bound.
    """

    angles: Sequence[Angle] | None
    factors: np.ndarray
    coefficients: np.ndarray
    dropped: np.ndarray | None

    def __len__(self) -> int:
        return len(self.factors)

    def largest_first(self, most: int) -> "Formula":
        """The constant, and then up to `most` terms in all, by the size of their coefficients."""
        sizes = np.where(self.factors.any(axis=1), abs(self.coefficients).max(axis=1), np.inf)
        order = np.argsort(-sizes, kind="stable")
        return replace(self, factors=self.factors[order], coefficients=self.coefficients[order]).first(most)

    def first(self, count: int) -> "Formula":
        """No factor exceeds 1, so a term that is left out moves an output by at most its coefficient."""
        rest = abs(self.coefficients[count:]).sum(axis=0)
        dropped = None if self.dropped is None else self.dropped + rest
        return Formula(self.angles, self.factors[:count], self.coefficients[:count], dropped)

    def partial_sums(self, inputs: np.ndarray, counts: Sequence[int]) -> Iterator[np.ndarray]:
        """The (rows, outputs) of the first terms, for each of the rising `counts`."""
        table = factor_table(self.angles, inputs)
        total, step = np.zeros((len(inputs), self.coefficients.shape[1])), _NUMBERS_AT_ONCE // len(inputs) + 1
        for start, end in zip([0, *counts], counts, strict=False):
            for first in range(start, end, step):
                terms = slice(first, min(first + step, end))
                total = total + products(table, self.factors[terms]).T @ self.coefficients[terms]
            yield total

    def term_text(self, index: int) -> str:
        def name(factor: int) -> str:
            if self.angles is None:
                return f"u{factor - 1}"
            return f"{'cos' if factor % 2 else 'sin'}({self.angles[(factor - 1) // 2]})"

        return " ".join(name(factor) for factor in sorted(self.factors[index]) if factor) or "1"


def factor_table(angles: Sequence[Angle] | None, inputs: np.ndarray) -> np.ndarray:
    """Every factor's value, as (factors, rows)."""
    if angles is None:
        lengths = np.linalg.norm(inputs, axis=1)
        return np.vstack([np.ones(len(inputs)), inputs.T / np.where(lengths, lengths, 1)])
    turns = [scale * inputs[:, own].prod(axis=1) for scale, own in angles]
    return np.array([np.ones(len(inputs)), *(wave(turn) for turn in turns for wave in (np.cos, np.sin))])


def products(table: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Each term without its coefficient, as (terms, rows)."""
    values = table[factors[:, 0]]
    for column in factors.T[1:]:
        if column.any():
            values *= table[column]
    return values
