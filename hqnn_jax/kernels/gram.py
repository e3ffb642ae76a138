"""Gram matrices, and what they say before anything is trained.

Each row is simulated once, and the pairs come from matrix products. Of the measures, only `alignment` can be
traced.
"""

import functools
import math
from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hqnn_jax.circuits import Backend, Noise
from hqnn_jax.errors import InputError
from hqnn_jax.kernels.feature_map import FeatureMap, check_memory, circuit_for, pauli_means, states
from hqnn_jax.simulation.arrays import HIGHEST
from hqnn_jax.simulation.bounded_jit import BoundedJit

# (shots, probabilities) to counts, from JAX or from NumPy.
Binomial = Callable[[int, Any], Any]


def fidelity_kernel(
    encoding: Any,
    A: Any,
    B: Any = None,
    *,
    bandwidth: Any = 1.0,
    repeats: int = 1,
    weights: Any = None,
    noise: Noise | None = None,
    shots: int | None = None,
    key: jax.Array | None = None,
) -> jax.Array:
    """|⟨φ(a)|φ(b)⟩|² for each row a of `A` and b of `B`, or Tr ρ(a)ρ(b) under noise. `B` defaults to `A`.

    Args:
        encoding: "angle", "iqp", "amplitude", a registered name, an `Encoding` or a PennyLane template,
            on as many qubits as the columns need. Or a `Circuit` or `CircuitFunction`, with `weights`.
        bandwidth: Multiplies the rows: one number, or one for each column.
        repeats: How often the encoding is applied.
        noise: Channels after each gate or at the end.
        shots: Draw each entry from so many trials, with `key`. Without `B` the result stays symmetric, but
            it may need `nearest_psd`. Its gradient is that of the exact kernel.

    >>> K = fidelity_kernel("angle", [[0.0], [jnp.pi / 2]])
    >>> round(float(K[0, 1]), 4)
    0.5
    """
    _check_shots(shots, key)
    feature_map, a, b = _prepared(encoding, A, B, bandwidth, repeats, weights, noise)
    _check_gram(a, b)
    gram = _overlaps(states(feature_map, a, weights), None if b is None else states(feature_map, b, weights))
    if shots is None:
        return gram
    return _with_shots(gram, key, functools.partial(sampled_overlaps, shots=shots, symmetric=b is None))


def projected_kernel(
    encoding: Any,
    A: Any,
    B: Any = None,
    *,
    gamma: Any = 1.0,
    bandwidth: Any = 1.0,
    repeats: int = 1,
    weights: Any = None,
    noise: Noise | None = None,
    shots: int | None = None,
    key: jax.Array | None = None,
) -> jax.Array:
    """exp(−gamma ‖v(a) − v(b)‖²), where v holds the `bloch_vectors`. It needs no whole state.

    The other arguments are those of `fidelity_kernel`. `shots` are taken for each entry of v.
    """
    _check_shots(shots, key)
    if not isinstance(gamma, jax.Array):
        check_positive("gamma", gamma)
    feature_map, a, b = _prepared(encoding, A, B, bandwidth, repeats, weights, noise)
    _check_gram(a, b)
    rows = a if b is None else jnp.concatenate([a, b])
    vectors = _measured_vectors(feature_map, rows, weights, shots, key).reshape(len(rows), -1)
    return _gaussian(vectors[: len(a)], vectors if b is None else vectors[len(a) :], gamma)


def bloch_vectors(
    encoding: Any,
    X: Any,
    *,
    bandwidth: Any = 1.0,
    repeats: int = 1,
    weights: Any = None,
    noise: Noise | None = None,
    shots: int | None = None,
    key: jax.Array | None = None,
) -> jax.Array:
    """⟨X⟩, ⟨Y⟩ and ⟨Z⟩ of each qubit: (rows, qubits, 3). The arguments are those of `fidelity_kernel`."""
    _check_shots(shots, key)
    feature_map, x, _ = _prepared(encoding, X, None, bandwidth, repeats, weights, noise)
    return _measured_vectors(feature_map, x, weights, shots, key)


def gaussian(a: Any, b: Any, gamma: Any) -> Any:
    """exp(−gamma ‖a − b‖²) for all pairs of JAX or NumPy rows."""
    # Centring keeps the squares small, so that their difference loses few digits.
    a, b = a - b.mean(axis=0), b - b.mean(axis=0)
    distances = (a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - 2 * a @ b.T
    return a.__array_namespace__().exp(-gamma * distances.clip(min=0))


def sampled_overlaps(binomial: Binomial, gram: Any, *, shots: int, symmetric: bool) -> Any:
    """Each entry as the share of successes in `shots` trials. A symmetric matrix measures a pair once."""
    drawn, xp = binomial(shots, gram.clip(0, 1)) / shots, gram.__array_namespace__()
    return xp.triu(drawn) + xp.triu(drawn, k=1).T if symmetric else drawn


def sampled_means(binomial: Binomial, means: Any, *, shots: int) -> Any:
    """Each Pauli mean from `shots` outcomes of ±1 of its own."""
    return 2 * binomial(shots, ((1 + means) / 2).clip(0, 1)) / shots - 1


def check_positive(name: str, value: Any) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a number above 0, not {value!r}.")


def _prepared(
    encoding: Any, A: Any, B: Any, bandwidth: Any, repeats: int, weights: Any, noise: Noise | None
) -> tuple[FeatureMap, jax.Array, jax.Array | None]:
    """The feature map, and the rows times the bandwidth."""
    a, b = _as_rows(A), None if B is None else _as_rows(B)
    if b is not None and b.shape[1] != a.shape[1]:
        raise InputError(f"A has {a.shape[1]} columns and B has {b.shape[1]}; they need the same columns.")
    feature_map = FeatureMap(circuit_for(encoding, a.shape[1]), repeats, noise)
    feature_map.check_inputs(a.shape[1], weights, bandwidth)
    scale = jnp.asarray(bandwidth, float)
    return feature_map, a * scale, None if b is None else b * scale


def _as_rows(rows: Any) -> jax.Array:
    x = jnp.asarray(rows, float)
    if x.ndim != 2 or 0 in x.shape:
        raise InputError(
            f"A kernel takes tables of at least one row and one column, not the shape {x.shape}."
        )
    return x


def _check_gram(a: jax.Array, b: jax.Array | None) -> None:
    n_pairs = len(a) * len(a if b is None else b)
    remedy = "pass fewer rows as B, or use QuantumKernelClassifier, which takes landmarks from a large table"
    check_memory(f"A Gram matrix of {n_pairs:,} entries", n_pairs * a.itemsize, remedy)


def _check_shots(shots: int | None, key: jax.Array | None) -> None:
    Backend(shots=shots)
    if shots is not None and key is None:
        raise InputError("Shots are drawn from a key; pass key=jax.random.key(0).")


def _measured_vectors(
    feature_map: FeatureMap, x: jax.Array, weights: Any, shots: int | None, key: Any
) -> jax.Array:
    means = pauli_means(feature_map, x, weights)
    return means if shots is None else _with_shots(means, key, functools.partial(sampled_means, shots=shots))


def _with_shots(exact: jax.Array, key: Any, sample: Callable[[Binomial, jax.Array], jax.Array]) -> jax.Array:
    """The sampled values, with the gradient of the exact ones."""
    fixed = jax.lax.stop_gradient(exact)
    return sample(functools.partial(jax.random.binomial, key), fixed) + (exact - fixed)


@BoundedJit
def _overlaps(a: Any, b: Any) -> jax.Array:
    with jax.default_matmul_precision("highest"):
        return a.overlaps(a if b is None else b)


@BoundedJit
def _gaussian(a: jax.Array, b: jax.Array, gamma: Any) -> jax.Array:
    with jax.default_matmul_precision("highest"):
        return gaussian(a, b, gamma)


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
    """g = √‖√K_Q √K_C (K_C + λI)⁻² √K_C √K_Q‖₂ (Huang et al. 2021), where λ is `regularization`.

    Both matrices are first scaled to a mean diagonal of 1. Near 1 or below, the classical kernel does as well
    for any labels, up to the training error that λ allows. A large g proves nothing: the identity matrix has
    one, and it learns nothing.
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
    half = other_axes.T @ root * (np.sqrt(classical) / (classical + regularization))[:, None]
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
