"""A formula for a circuit that has no short exact sum: terms are added while they explain its outputs."""

from collections.abc import Sequence

import numpy as np

from hqnn_jax.explanation.formula import Angle, Formula, factor_table, products
from hqnn_jax.simulation.engines.polynomials import packed

MOST_ROWS = 3000
_MOST_TERMS, _MOST_FACTORS, _ROWS_PER_TERM = 300, 256, 3
_UNEXPLAINED = 1e-4
_RIDGE = 1e-9


def fit(angles: Sequence[Angle] | None, inputs: np.ndarray, outputs: np.ndarray) -> Formula:
    """Orthogonal matching pursuit. A new term is a factor times another factor, or times an earlier term."""
    table = factor_table(angles, inputs)
    useful = np.argsort(-table.var(axis=1), kind="stable")[:_MOST_FACTORS].tolist()
    terms: list[tuple[int, ...]] = [()]
    while True:
        values = products(table, _as_array(terms))
        gram = values @ values.T
        coefficients = np.linalg.solve(gram + _RIDGE * np.diag(np.diag(gram)), values @ outputs)
        residual = outputs - values.T @ coefficients
        room = min(_MOST_TERMS, len(inputs) // _ROWS_PER_TERM) - len(terms)
        if room <= 0 or residual.var(axis=0).sum() <= _UNEXPLAINED * outputs.var(axis=0).sum():
            break
        parents = list(dict.fromkeys([*terms, *((factor,) for factor in useful if factor)]))
        gains = _gains(products(table, _as_array(parents)), table[useful], residual)
        best = zip(
            *np.unravel_index(np.argsort(-gains, axis=None)[: 4 * _MOST_TERMS], gains.shape), strict=True
        )
        found = dict.fromkeys(
            tuple(sorted(filter(None, (*parents[i], useful[j])))) for i, j in best if gains[i, j]
        )
        if not (fresh := [term for term in found if term not in terms]):
            break
        terms += fresh[: min(room, len(terms) // 8 + 1)]
    return Formula(angles, _as_array(terms), coefficients, None)


def _gains(parents: np.ndarray, factors: np.ndarray, residual: np.ndarray) -> np.ndarray:
    """How much of the residual each product of a parent and a factor would explain alone."""
    spread = parents**2 @ factors.T**2 - (parents @ factors.T) ** 2 / len(residual)
    overlap = sum((parents @ (factors * each).T) ** 2 for each in residual.T)
    return np.divide(overlap, spread, out=np.zeros_like(spread), where=spread > 1e-9)


def _as_array(terms: Sequence[tuple[int, ...]]) -> np.ndarray:
    width = max(map(len, terms)) + 1
    return packed(np.array([[*term, *[0] * (width - len(term))] for term in terms]))
