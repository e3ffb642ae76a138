"""Gates and channels as real matrices that act on the Pauli components of a state.

Entry (a, b) of a transfer matrix is the share of component b before the gate in component a after it.
A *run* is a sequence of one-wire gates on one wire.
"""

from collections.abc import Sequence
from functools import cache, lru_cache, reduce
from itertools import groupby, zip_longest

import jax.numpy as jnp
import numpy as np
from jax import Array

from hqnn_jax.simulation.program import (
    CHANNELS,
    CLIFFORDS,
    HIGHEST,
    ROTATIONS,
    Gate,
    Parameters,
    Program,
    Slot,
    X,
    Y,
    Z,
    split_leading,
)
from hqnn_jax.simulation.trigonometry import cos_sin

Run = tuple[Gate, ...]
ONE_WIRE = (*ROTATIONS, *CHANNELS, "Matrix", "Kraus")
PAULIS = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[1, 0], [0, -1]], [[0, -1j], [1j, 0]]])
GROUND = np.array([1.0, 0.0, 1.0, 0.0])
_IDLE = Gate("RZ", (), 0.0)


def into_runs(program: Program) -> tuple[list[Run], list[Run | Gate]]:
    """Each wire's leading run, and then the wider gates in order with the runs between them."""
    leading, rest = split_leading(program, ONE_WIRE)
    steps: list[list[Gate] | Gate] = []
    growing: dict[int, list[Gate]] = {}
    for gate in rest:
        if len(gate.wires) == 1 and gate.name in ONE_WIRE:
            run = growing.get(gate.wires[0])
            if run is None or len(run) == 8:
                steps.append(run := [])
                growing[gate.wires[0]] = run
            run.append(gate)
        elif gate.wires:
            steps.append(gate)
            for wire in gate.wires:
                growing.pop(wire, None)
    return [tuple(run) for run in leading], [s if isinstance(s, Gate) else tuple(s) for s in steps]


def only_cliffords(steps: Sequence[Run | Gate]) -> bool:
    return all(step.name in CLIFFORDS for step in steps if isinstance(step, Gate))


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


def dense_matrix(gate: Gate, parameters: Parameters) -> Array:
    """The transfer matrix (4ᵏ, 4ᵏ, 1 or rows) of a unitary or of Kraus operators on k wires."""
    basis, kraus = pauli_basis(len(gate.wires)), parameters.whole(gate)
    kraus = kraus.reshape(len(kraus), -1, *basis.shape[1:])
    product = jnp.einsum("aij,rkjl,blm,rkim->abr", basis, kraus, basis, kraus.conj(), precision=HIGHEST)
    return product.real / basis.shape[1]


@cache
def _terms(name: str) -> np.ndarray:
    """Constants (A, B, C) of the matrix A + uB + vC, with (u, v) = (cos, sin) or (p, √(1 − p))."""
    terms = np.zeros((3, 4, 4))
    if name in ROTATIONS:
        axis, first, second = {"RX": (X, Y, Z), "RY": (Y, Z, X), "RZ": (Z, X, Y)}[name]
        terms[0, 0, 0] = terms[0, axis, axis] = terms[1, first, first] = terms[1, second, second] = 1
        terms[2, second, first], terms[2, first, second] = 1, -1
    elif name in ("AmplitudeDamping", "PhaseDamping"):
        terms[0, 0, 0] = terms[0, Z, Z] = terms[2, X, X] = terms[2, Y, Y] = 1
        if name == "AmplitudeDamping":
            terms[1, Z, 0], terms[1, Z, Z] = 1, -1
    elif name in CHANNELS:
        shrunk = {"BitFlip": [Y, Z], "PhaseFlip": [X, Y], "DepolarizingChannel": [X, Y, Z]}[name]
        terms[0] = np.eye(4)
        terms[1, shrunk, shrunk] = -4 / len(shrunk)
    return terms


def _gate_terms(gate: Gate) -> np.ndarray:
    terms = _terms(gate.name)
    if isinstance(gate.value, Slot):
        return terms
    # Fixed angles are multiples of π/4, whose zeros must come out exact.
    fixed = terms[0] + np.cos(gate.value) * terms[1] + np.sin(gate.value) * terms[2]
    return np.stack([np.where(abs(fixed) < 1e-14, 0, fixed), 0 * fixed, 0 * fixed])


@lru_cache(maxsize=4096)
def pattern(run: Run) -> np.ndarray:
    """Which entries of a run's matrix can be other than zero."""
    possible = np.eye(4, dtype=bool)
    for gate in run:
        entries = _gate_terms(gate).any(axis=0)
        if gate.name in ("Matrix", "Kraus"):
            entries[0, 0] = entries[1:, 1:] = True
            entries[1:, 0] = gate.name == "Kraus"
        possible = entries @ possible
    return possible


def possible_letters(run: Run) -> np.ndarray:
    """Which Pauli components of the state that a run makes of |0⟩ can be other than zero."""
    return pattern(run) @ GROUND.astype(bool)


def _moment(gates: Sequence[Gate], parameters: Parameters) -> Array:
    """The matrices (gates, 4, 4, 1 or rows) of some one-wire gates."""
    constant, first, second = np.stack([_gate_terms(gate) for gate in gates], axis=1)[..., None]
    matrices = jnp.asarray(constant, float)

    def values(names: Sequence[str]) -> tuple[np.ndarray, Array]:
        chosen = [gate.name in names and isinstance(gate.value, Slot) for gate in gates]
        taken = parameters.take([g.value if c else 0.0 for g, c in zip(gates, chosen, strict=True)])
        return np.array(chosen)[:, None, None, None], taken[:, None, None]

    present = {gate.name for gate in gates if isinstance(gate.value, Slot)}
    if present.intersection(ROTATIONS):
        chosen, angles = values(ROTATIONS)
        cos, sin = cos_sin(angles)
        matrices += chosen * first * cos + chosen * second * sin
    if present.intersection(CHANNELS):
        chosen, strengths = values(CHANNELS)
        matrices += chosen * first * strengths
        if (chosen * second).any():
            chosen, strengths = values(("AmplitudeDamping", "PhaseDamping"))
            matrices += chosen * second * jnp.sqrt(1 - strengths)
    for i, gate in enumerate(gates):
        if gate.name in ("Matrix", "Kraus"):
            matrices += (np.arange(len(gates)) == i)[:, None, None, None] * dense_matrix(gate, parameters)
    return matrices


def _compose(earlier: Array, later: Array) -> Array:
    return (later[:, :, :, None] * earlier[:, None]).sum(axis=2)


def _segments(runs: Sequence[Run], parameters: Parameters) -> list[Array]:
    """The runs' matrices in time order, with neighbours that all rows share multiplied beforehand."""
    moments = [_moment(gates, parameters) for gates in zip_longest(*runs, fillvalue=_IDLE)]
    segments: list[Array] = []
    for shared, group in groupby(moments, key=lambda matrices: matrices.shape[-1] == 1):
        segments += [reduce(_compose, group)] if shared else group
    return segments


def run_matrices(runs: Sequence[Run], parameters: Parameters) -> Array:
    """Each run's transfer matrix: (runs, 4, 4, 1 or rows)."""
    if not any(runs):
        return jnp.broadcast_to(jnp.eye(4)[:, :, None], (len(runs), 4, 4, 1))
    return reduce(_compose, _segments(runs, parameters))


def bloch_vectors(runs: Sequence[Run], parameters: Parameters) -> Array:
    """The Pauli components (runs, 4, 1 or rows) of the state that each run makes of |0⟩."""
    segments = _segments(runs, parameters)
    if not segments:
        return jnp.broadcast_to(jnp.asarray(GROUND, float)[:, None], (len(runs), 4, 1))
    first = segments[0][:, :, :1] + segments[0][:, :, Z : Z + 1]
    return reduce(_compose, segments[1:], first)[:, :, 0]
