"""Exact float64 derivatives of a small circuit in NumPy, so that inspecting one compiles nothing."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hqnn_jax.circuits.readout.observables import Word

PAULIS = {"X": np.array([[0, 1], [1, 0]]), "Y": np.array([[0, -1j], [1j, 0]]), "Z": np.diag([1, -1])}


class Gate(NamedTuple):
    """A unitary, or a state to load if `matrix` is a vector. A rotation is exp(iθ·generator).

    It may change the bits of the wires in `flips`. If it `permutes`, basis states stay basis states.
    """

    matrix: np.ndarray
    wires: tuple[int, ...]
    flips: tuple[int, ...]
    permutes: bool = False
    generator: np.ndarray | None = None


def unitary_gate(matrix: np.ndarray, wires: tuple[int, ...], generator: np.ndarray | None) -> Gate:
    """A gate, with its structure read from the zeros of its matrix."""
    rows, columns = np.nonzero(matrix if generator is None else np.abs(matrix) + np.abs(generator))
    changed = np.bitwise_or.reduce(rows ^ columns)
    flips = tuple(wire for bit, wire in enumerate(reversed(wires)) if changed >> bit & 1)
    return Gate(matrix, wires, flips, len(rows) == len(matrix), generator)


def light_cone(gates: Sequence[Gate], words: Iterable[Word]) -> tuple[list[int], set[int]]:
    """The indices of the gates that can affect `words` at the end, and every wire that they touch.

    Where all that counts is Z, gates that commute with it are left out.
    """
    factors = [factor for word in words for factor in word]
    reached, beyond_z = {wire for wire, _ in factors}, {wire for wire, letter in factors if letter != "Z"}
    indices = []
    for index in reversed(range(len(gates))):
        gate = gates[index]
        sees_only_z = beyond_z.isdisjoint(gate.wires)
        if sees_only_z and reached.isdisjoint(gate.flips):
            continue
        reached.update(gate.wires)
        indices.append(index)
        if not (sees_only_z and gate.permutes):
            beyond_z.update(gate.wires)
    return indices[::-1], reached


def angle_derivatives(gates: Sequence[Gate], readout: Mapping[Word, float]) -> np.ndarray:
    """The derivative of Σ readout[word]·⟨word⟩ by each gate's angle, and 0 for gates without one."""
    indices, wires = light_cone(gates, readout)
    axis = {wire: position for position, wire in enumerate(sorted(wires))}
    state = final_state([gates[index] for index in indices], axis)
    costate = np.zeros_like(state)
    for word, factor in readout.items():
        term = factor * state
        for wire, letter in word:
            term = apply(PAULIS[letter], term, [axis[wire]])
        costate += term
    both = np.stack([state, costate], axis=-1)
    derivatives = np.zeros(len(gates))
    for index in reversed(indices):
        gate = gates[index]
        axes = [axis[wire] for wire in gate.wires]
        if gate.generator is not None:
            derivatives[index] = -2 * np.vdot(both[..., 1], apply(gate.generator, both[..., 0], axes)).imag
        if gate.matrix.ndim == 2:
            both = apply(gate.matrix.conj().T, both, axes)
    return derivatives


def final_state(gates: Sequence[Gate], axis: Mapping[int, int]) -> np.ndarray:
    """The state after `gates`, with each wire on the axis that `axis` gives it."""
    state = np.zeros((2,) * len(axis), complex)
    state.flat[0] = 1
    for gate in gates:
        state = apply(gate.matrix, state, [axis[wire] for wire in gate.wires])
    return state


def apply(matrix: np.ndarray, state: np.ndarray, axes: Sequence[int]) -> np.ndarray:
    """`matrix` on the given axes of `state`. A vector is loaded onto axes that are still in |0⟩."""
    order = [*axes, *(axis for axis in range(state.ndim) if axis not in axes)]
    rows = state.transpose(order).reshape(len(matrix), -1)
    rows = matrix @ rows if matrix.ndim == 2 else np.outer(matrix, rows[0])
    return rows.reshape(state.shape).transpose(np.argsort(order))
