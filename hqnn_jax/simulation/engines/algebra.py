"""Each gate and channel as real matrices, on Pauli components or on the real parts of amplitudes.

For sines and cosines, XLA's CPU backend calls the C library once per angle, which would cost more than all
the rest of a small circuit. In float32 a polynomial is as accurate, and it vectorises.
"""

from functools import cache, lru_cache, partial, reduce
from math import factorial, pi

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hqnn_jax.simulation.arrays import HIGHEST, Writer, materialised
from hqnn_jax.simulation.program import PAULI_CHANNEL, ROTATIONS, TABLES, Gate, Parameters, X, Y, Z

DENSE = ("Matrix", "Kraus", *TABLES)
# The entries of each one's 4 × 4 matrix that can be other than zero, apart from the corner.
_ENTRIES = {
    "Matrix": [(a, b) for a in (X, Y, Z) for b in range(1, 4)],
    "Kraus": [(a, b) for a in (X, Y, Z) for b in range(4)],
    "Shrinking": [(X, X), (Y, Y), (Z, Z)],
    "Relaxing": [(X, X), (Y, Y), (Z, Z), (Z, 0)],
    PAULI_CHANNEL: [(a, b) for a in range(4) for b in range(4) if a or b],
}
PAULIS = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[1, 0], [0, -1]], [[0, -1j], [1j, 0]]])

# The atom that scales each of X, Z and Y.
_SHRINKING = {
    "DepolarizingChannel": ("1-4p/3", "1-4p/3", "1-4p/3"),
    "BitFlip": ("1", "1-2p", "1-2p"),
    "PhaseFlip": ("1-2p", "1", "1-2p"),
    "PhaseDamping": ("sqrt(1-p)", "1", "sqrt(1-p)"),
    "AmplitudeDamping": ("sqrt(1-p)", "1-p", "sqrt(1-p)"),
}


@cache
def pauli_basis(n_wires: int) -> np.ndarray:
    """Every Pauli string's matrix, with the first wire's letter the most significant digit."""
    return reduce(np.kron, [PAULIS] * n_wires, np.ones((1, 1, 1)))


@cache
def clifford_matrix(name: str) -> np.ndarray:
    """The signed permutation that a CNOT or CZ makes of the 16 two-letter strings. It is symmetric."""
    unitary = np.eye(4)[[0, 1, 3, 2]] if name == "CNOT" else np.diag([1.0, 1, 1, -1])
    basis = pauli_basis(2)
    return np.einsum("aij,bji->ab", basis, unitary @ basis @ unitary).real / 4


def transfer_matrix(gate: Gate, parameters: Parameters) -> Array:
    """The matrix (4ᵏ, 4ᵏ, 1 or rows) on Pauli components of a unitary or of a channel on k wires."""
    if gate.name in TABLES:
        table = parameters.whole(gate)[0]
        return (table if len(gate.wires) == 1 else jnp.diag(table.ravel()))[..., None]
    basis, kraus = pauli_basis(len(gate.wires)), parameters.whole(gate)
    kraus = kraus.reshape(len(kraus), -1, *basis.shape[1:])
    product = jnp.einsum("aij,rkjl,blm,rkim->abr", basis, kraus, basis, kraus.conj(), precision=HIGHEST)
    return product.real / basis.shape[1]


@lru_cache(maxsize=256)
def gate_terms(name: str, fixed: float | None, amplitudes: bool) -> list[tuple[str, np.ndarray]]:
    """A one-wire gate's 4 × 4 matrix as a sum of named atoms times constant matrices."""
    unit = np.eye(16).reshape(4, 4, 4, 4)
    if name in DENSE:
        return [("1", unit[0, 0]), *((f"entry {4 * a + b}", unit[a, b]) for a, b in _ENTRIES[name])]
    if name not in ROTATIONS:
        atoms = np.array(["1", *_SHRINKING[name]])
        terms = [(str(atom), np.diag(atoms == atom) * 1.0) for atom in np.unique(atoms)]
        return [*terms, ("p", unit[Z, 0])] if name == "AmplitudeDamping" else terms
    axis, a, b = {"RX": (X, Y, Z), "RY": (Y, Z, X), "RZ": (Z, X, Y)}[name]
    constant, cos, sin = unit[0, 0] + unit[axis, axis], unit[a, a] + unit[b, b], unit[b, a] - unit[a, b]
    if amplitudes:
        turn = -1j * PAULIS[axis]
        sin = np.kron(turn.real, np.eye(2)) + np.kron(turn.imag, [[0, -1], [1, 0]])
        constant, cos = np.zeros((4, 4)), np.eye(4)
    if fixed is None:
        return [("1", constant), ("cos", cos), ("sin", sin)]
    angle = fixed / 2 if amplitudes else fixed
    return [("1", constant + np.cos(angle) * cos + np.sin(angle) * sin)]


# π in parts of at most 8 bits, so that their multiples by a count of half turns are exact up to 2¹⁵.
_PI_PARTS = (3.125, 0.0166015625, -8.881092071533203e-06)
_PI_REST = pi - sum(_PI_PARTS)
# For each power of the square, highest first: its coefficient in cos x and in (sin x) / x.
_TAYLOR = np.array(
    [[(-1) ** k / factorial(2 * k + odd) for odd in (0, 1)] for k in range(6, 0, -1)], "float32"
)


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def cos_sin(angles: Array, written: Writer = materialised) -> Array:
    """The cosines and the sines, stacked along a new first axis.

    In float32 they are within 3e-7 for angles up to 1e5, and beyond that within the angle's own rounding.
    """
    if angles.dtype != jnp.float32 or jax.default_backend() != "cpu":
        return jnp.stack([jnp.cos(angles), jnp.sin(angles)])
    # Both share one reduction, so that they stay on the unit circle however large the angle.
    half_turns = jnp.floor(angles * (1 / pi) + 0.5)
    rest = angles
    for part in (*_PI_PARTS, _PI_REST):
        rest = rest - half_turns * part
    # A huge angle's count of half turns is rounded, so its rest can pass π/2. The series holds up to 2.
    rest = jax.lax.clamp(-2.0, rest, 2.0)
    pair = (2, *[1] * angles.ndim)
    square, series = rest * rest, jnp.float32(0)
    for coefficients in _TAYLOR:
        series = (series + coefficients.reshape(pair)) * square
    first_term = jnp.where(np.array([True, False]).reshape(pair), 1, rest)
    sign = 1 - 2 * (half_turns - 2 * jnp.floor(half_turns * 0.5))
    return written(sign * (first_term + first_term * series))


@cos_sin.defjvp
def _derivative(written: Writer, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    values = cos_sin(*primals, written)
    return values, jnp.stack([-values[1], values[0]]) * tangents[0]
