"""The PennyLane operations that this package adds, and the lock under which threads create any."""

import threading
from typing import Any

import numpy as np
import pennylane as qml
from pennylane.operation import Channel, Operation, Operator

from hqnn_jax.errors import InputError, check_choice
from hqnn_jax.simulation.engines.algebra import pauli_basis
from hqnn_jax.simulation.program import PAULI_CHANNEL, Z

PENNYLANE_LOCK = threading.RLock()


class GateLayer(Operation):
    """The same one-qubit rotation on each wire, with its angles in one array.

    `angles` has shape (n,) for "RX", "RY" and "RZ" and (n, 3) for "Rot", after an optional batch axis.
    `hqnn.jax` takes the layer whole, which keeps the compiled program small. Every other device
    gets its plain gates, and so do `qml.add_noise`, `qml.insert` and any transform of a device.

    >>> gates = GateLayer([0.1, 0.2], gate="RY", wires=[0, 1]).decomposition()
    >>> [(gate.name, float(gate.data[0]), *gate.wires) for gate in gates]
    [('RY', 0.1, 0), ('RY', 0.2, 1)]
    """

    num_params = 1
    grad_method = None

    def __init__(self, angles: Any, *, gate: str, wires: Any) -> None:
        check_choice("gate", gate, ["RX", "RY", "RZ", "Rot"])
        wires = qml.wires.Wires(wires)
        expected = (len(wires), 3) if gate == "Rot" else (len(wires),)
        shape = tuple(qml.math.shape(angles))
        if expected not in (shape, shape[1:]):
            raise InputError(
                f"A layer of {gate} on {len(wires)} wires needs angles of shape {expected}, "
                f"after an optional batch axis, not {shape}."
            )
        self._hyperparameters = {"gate": gate}
        super().__init__(angles, wires=wires)
        # `qml.add_noise` and `qml.insert` open an operation only if `qml.templates` has its name.
        self._name = "layer"

    @property
    def ndim_params(self) -> tuple[int]:
        return (2 if self.hyperparameters["gate"] == "Rot" else 1,)

    @staticmethod
    def compute_decomposition(angles: Any, wires: Any, gate: str) -> list[Operation]:
        if gate == "Rot":
            return [qml.Rot(*(angles[..., i, k] for k in range(3)), wires=w) for i, w in enumerate(wires)]
        return [getattr(qml, gate)(angles[..., i], wires=w) for i, w in enumerate(wires)]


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
