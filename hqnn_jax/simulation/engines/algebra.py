"""Each gate and channel as real matrices, on Pauli components or on the real parts of amplitudes."""

from functools import cache, lru_cache, reduce

import jax.numpy as jnp
import numpy as np
from jax import Array

from hqnn_jax.simulation.arrays import HIGHEST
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
