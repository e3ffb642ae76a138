"""Many sparse polynomials, evaluated at once.

The sparse engines are a few levels of these. A level compiles to one fused loop over the batch, and so does
its gradient, which is again a set of polynomials. Automatic differentiation would give a scatter per factor.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import jax.numpy as jnp
import numpy as np
from jax import Array

from hqnn_jax.simulation.arrays import Writer, add_up, materialised, row_sums, select, slots_by_target
from hqnn_jax.simulation.engines.derivatives import with_backward

# Sums of up to this many factors in all are unrolled. Longer ones take a scatter, which compiles sooner.
_MOST_UNROLLED = 24
# A sum of so few terms waits for memory, not for arithmetic.
_MOST_LIGHT_TERMS = 3


@dataclass(frozen=True, eq=False)
class Polynomials:
    """Output `target[t]` is the sum over terms t of `coefficient[t]` times the rows that t names.

    `indices[i][t]` names rows of table i, which has shape (entries, 1 or rows). Row 0 of the first table must
    be the constant 1: it pads the shorter products.
    """

    size: int
    target: np.ndarray
    coefficient: np.ndarray
    indices: tuple[np.ndarray, ...]
    long_sums: Writer = materialised

    @property
    def n_factors(self) -> int:
        return sum(index.size for index in self.indices)

    def __call__(self, *tables: Array) -> Array:
        return with_backward(lambda *tables: (self.values(tables), tables), self._backward)(*tables)

    def _backward(self, tables: tuple[Array, ...], cotangent: Array) -> list[Array]:
        gradients = []
        for i, table in enumerate(tables):
            gradient = self.derivative(i, len(table)).values([*tables, cotangent])
            gradients.append(gradient if gradient.shape == table.shape else row_sums(gradient)[:, None])
        return gradients

    def values(self, tables: Sequence[Array]) -> Array:
        rows = jnp.broadcast_shapes(*(table.shape[1:] for table in tables))
        if not len(self.target):
            return jnp.zeros((self.size, *rows))
        slots = slots_by_target(self.target, self.size)
        width = sum(index.shape[1] for index in self.indices)
        if len(slots) > 1 and (len(slots) * width > _MOST_UNROLLED or slots.size > 6 * len(self.target)):
            total = add_up(self._terms(tables, np.arange(len(self.target))), self.target, self.size)
            return materialised(jnp.broadcast_to(total, (self.size, *rows)))
        total = reduce(jnp.add, (self._terms(tables, terms) for terms in slots))
        written = self.long_sums if len(slots) > _MOST_LIGHT_TERMS else materialised
        return written(jnp.broadcast_to(total, (self.size, *rows)))

    def _terms(self, tables: Sequence[Array], terms: np.ndarray) -> Array:
        """These terms, with zero for −1."""
        coefficient = np.where(terms < 0, 0, self.coefficient[terms]).astype(tables[0].dtype)[:, None]
        factors = [
            select(table, column)
            for table, index in zip(tables, self.indices, strict=True)
            for column in index[terms].T.astype(np.int32)
        ]
        if not factors or (coefficient != 1).any():
            factors.append(jnp.asarray(coefficient))
        return reduce(jnp.multiply, sorted(factors, key=lambda factor: factor.shape[1]))

    def derivative(self, table: int, size: int) -> "Polynomials":
        """The gradient for one table, as polynomials in the same tables and then the cotangent."""
        own = self.indices[table]
        term, column = np.nonzero(own if table == 0 else np.ones_like(own))
        indices = [index[term] for index in self.indices]
        others = np.arange(own.shape[1]) != column[:, None]
        indices[table] = own[term][others].reshape(len(term), max(own.shape[1] - 1, 0))
        indices.append(self.target[term, None])
        return Polynomials(size, own[term, column], self.coefficient[term], tuple(indices), self.long_sums)


def products(factors: np.ndarray, long_sums: Writer = materialised) -> Polynomials:
    """One output for each row of `factors`: the product of the rows of the table that it names."""
    return Polynomials(len(factors), np.arange(len(factors)), np.ones(len(factors)), (factors,), long_sums)


def packed(factors: np.ndarray) -> np.ndarray:
    """The same products in as few columns as hold them."""
    width = int(np.count_nonzero(factors, axis=1).max(initial=1))
    return np.sort(factors, axis=1)[:, -width:].astype(np.int32)
