"""What a Gram matrix says before anything is trained. Only `alignment` can be traced."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hqnn_jax.errors import InputError
from hqnn_jax.kernels.gram import check_positive
from hqnn_jax.simulation.arrays import HIGHEST


class Concentration(NamedTuple):
    """The mean and the standard deviation off the diagonal, and the shots whose error equals that spread."""

    mean: float
    spread: float
    shots_needed: float


def alignment(K: Any, y: Any, *, balanced: bool = True) -> jax.Array:
    """⟨K, ttᵀ⟩ / (‖K‖ ‖ttᵀ‖), where t is ±1 by the two classes of `y`. It can be differentiated.

    With `balanced`, t is divided by the size of its class. Otherwise a constant kernel would score well
    on an imbalanced table.

    >>> float(alignment([[1, -1], [-1, 1]], [0, 1]))
    1.0
    """
    gram = jnp.asarray(K, float)
    if np.ndim(y) != 1 or gram.shape != (len(y), len(y)):
        raise InputError(f"K must be square, with one row for each label; its shape is {gram.shape}.")
    if not isinstance(y, jax.core.Tracer):
        classes, y = np.unique(y, return_inverse=True)
        if len(classes) != 2:
            raise InputError(f"Alignment is for two classes, and y has {len(classes)}.")
    second = y == y.max()
    target = jnp.where(second, 1.0, -1.0)
    if balanced:
        target *= len(y) / jnp.where(second, second.sum(), (~second).sum())
    agreement = jnp.einsum("i,ij,j->", target, gram, target, precision=HIGHEST)
    return agreement / (jnp.linalg.norm(gram) * (target * target).sum())


def concentration(K: Any) -> Concentration:
    """How alike the entries are. With a small spread, the kernel tells no rows apart.

    >>> concentration([[1, 0.4, 0.6], [0.4, 1, 0.5], [0.6, 0.5, 1]])
    Concentration(mean=0.5, spread=0.0816..., shots_needed=37.5...)
    """
    gram = _square("K", K)
    values = gram[~np.eye(len(gram), dtype=bool)]
    mean, spread = float(values.mean()), float(values.std())
    return Concentration(mean, spread, max(mean * (1 - mean), 0) / spread**2 if spread else math.inf)


def geometric_difference(K_quantum: Any, K_classical: Any, *, regularization: float = 1e-3) -> float:
    """g = √‖√K_Q (K_C + λI)⁻¹ √K_Q‖₂ (Huang et al. 2021), with both scaled to a mean diagonal of 1.

    Near 1 or below, the classical kernel does as well for any labels. A large g proves nothing: the
    identity matrix has one, and it learns nothing.
    """
    return math.sqrt(_worst_case(K_quantum, K_classical, regularization)[0])


def favorable_labels(K_quantum: Any, K_classical: Any, *, regularization: float = 1e-3) -> np.ndarray:
    """Labels 0 and 1, half of each, that are easiest for the quantum kernel relative to the classical one.

    They are a positive control: a comparison that can detect a quantum advantage must find one here.
    """
    scores = _worst_case(K_quantum, K_classical, regularization)[1]
    # An eigenvector's sign is arbitrary, so it is fixed here.
    scores *= np.sign(scores[np.abs(scores).argmax()])
    return (scores > np.median(scores)).astype(int)


def nearest_psd(K: Any) -> np.ndarray:
    """The nearest matrix without negative eigenvalues, which an SVM needs. It repairs a sampled kernel."""
    values, vectors = _spectrum(_square("K", K))
    return (vectors * values) @ vectors.T


def _worst_case(K_quantum: Any, K_classical: Any, regularization: float) -> tuple[float, np.ndarray]:
    """g², and √K_Q v for the top eigenvector v of the matrix in g."""
    check_positive("regularization", regularization)
    grams = _square("K_quantum", K_quantum), _square("K_classical", K_classical)
    if len(grams[0]) != len(grams[1]) or min(map(np.trace, grams)) <= 0:
        raise InputError("The two Gram matrices must be of the same rows, with a diagonal above 0.")
    (quantum, own_axes), (classical, other_axes) = (_spectrum(K / K.diagonal().mean()) for K in grams)
    root = own_axes * np.sqrt(quantum)
    half = other_axes.T @ root / np.sqrt(classical + regularization)[:, None]
    values, vectors = np.linalg.eigh(half.T @ half)
    return float(values[-1]), root @ vectors[:, -1]


def _spectrum(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = np.linalg.eigh((gram + gram.T) / 2)
    return values.clip(min=0), vectors


def _square(name: str, K: Any) -> np.ndarray:
    gram = np.asarray(K, np.float64)
    if gram.ndim != 2 or not len(gram) == gram.shape[1] > 1:
        raise InputError(f"{name} must be a square matrix of at least two rows, not of shape {gram.shape}.")
    if not np.isfinite(gram).all():
        raise InputError(f"{name} has NaN or infinite entries; check the rows that it was made from.")
    return gram
