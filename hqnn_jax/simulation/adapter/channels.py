"""The channels that keep a sum of Pauli strings short, which the sparse engines can therefore take."""

from typing import Any

import numpy as np
import pennylane as qml
from pennylane.operation import Channel, Operator

from hqnn_jax.simulation.engines.algebra import pauli_basis
from hqnn_jax.simulation.program import PAULI_CHANNEL, Z

# PennyLane adds 1e-14 under each square root of a Kraus operator.
_ROUND_OFF = 1e-12
_IS_ERROR = np.arange(16) > 0


class TwoQubitDepolarizing(Channel):
    """With chance `p`, one of the 15 Pauli errors on two wires. Other devices get it as a `QubitChannel`."""

    num_params = 1
    num_wires = 2
    grad_method = None

    def __init__(self, p: Any, wires: Any) -> None:
        super().__init__(p, wires=wires)

    @staticmethod
    def compute_kraus_matrices(p: Any) -> list[Any]:
        kept, each_error = (qml.math.sqrt(chance + qml.math.eps) for chance in (1 - p, p / 15))
        identity, *errors = pauli_basis(2)
        return [kept * identity, *(each_error * error for error in errors)]

    @staticmethod
    def compute_decomposition(p: Any, wires: Any) -> list[Operator]:
        return [qml.QubitChannel(TwoQubitDepolarizing.compute_kraus_matrices(p), wires=wires)]

    @staticmethod
    def table(p: Any) -> Any:
        """The factor of each pair of letters. Eight of the errors flip the sign of any string but II."""
        return 1 - 16 / 15 * p * _IS_ERROR.reshape(4, 4)


def as_tables(
    kraus: np.ndarray, wires: tuple[int, ...]
) -> list[tuple[str, tuple[int, ...], np.ndarray]] | None:
    """A channel as the names, wires and tables of a program's gates, or None if it has no such form.

    The form is a scaling of each string, and then a drift of each wire along Z. That covers every Pauli
    channel, thermal relaxation, and the one followed by the other, as calibration data is usually modelled.
    """
    if len(wires) not in (1, 2) or kraus.ndim != 3:
        return None
    basis = pauli_basis(len(wires))
    images = (kraus @ basis[:, None] @ kraus.conj().swapaxes(1, 2)).sum(axis=1)
    transfer = np.einsum("aij,bji->ab", basis, images).real / basis.shape[1]
    amounts = transfer[[Z] if len(wires) == 1 else [4 * Z, Z], 0]
    drifts = [np.eye(4) + amount * np.outer(np.eye(4)[Z], np.eye(4)[0]) for amount in amounts]
    drifting = abs(amounts) > _ROUND_OFF
    scales = np.diag(transfer)
    # The first row only says that the trace is kept, which was checked to the precision of the input.
    rebuilt = (drifts[0] if len(wires) == 1 else np.kron(*drifts)) * scales
    if abs(rebuilt - transfer)[1:].max() > _ROUND_OFF:
        return None
    if len(wires) == 1:
        return [("Relaxing" if drifting[0] else "Shrinking", wires, rebuilt)]
    relaxing = [("Relaxing", (wires[i],), drifts[i]) for i in np.flatnonzero(drifting)]
    return [(PAULI_CHANNEL, wires, scales.reshape(4, 4)), *relaxing]
