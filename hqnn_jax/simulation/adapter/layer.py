"""A PennyLane operation that keeps a layer of rotations in one array."""

from typing import Any

import pennylane as qml
from pennylane.operation import Operation

from hqnn_jax.errors import InputError, check_choice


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
