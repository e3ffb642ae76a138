"""Where and how a circuit runs."""

from dataclasses import KW_ONLY, dataclass
from importlib import metadata
from typing import Any

import pennylane as qml

from hqnn_jax.circuits.noise import Noise
from hqnn_jax.errors import InputError, check_choice, check_count

OWN_DEVICE = "hqnn.jax"


@dataclass(frozen=True)
class Backend:
    """How a circuit runs. Parameters do not depend on it, so a trained model can change its backend.

    Args:
        device: any PennyLane device, by name or as an object. There is no fallback to another.
        diff_method: "best", "backprop", "adjoint" or "parameter-shift".
        shots: estimate each readout from this many measurements; None is exact.
        noise: gate noise and readout error.
    """

    device: Any = OWN_DEVICE
    _: KW_ONLY
    diff_method: str = "best"
    shots: int | None = None
    noise: Noise | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.device, str | qml.devices.Device):
            raise InputError(f"device is a name or the result of qml.device(...), not {self.device!r}.")
        if isinstance(self.device, str) and self.device != OWN_DEVICE:
            installed = metadata.entry_points(group="pennylane.plugins").names
            check_choice("device", self.device, sorted(installed))
        if self.diff_method == "finite-diff":
            raise InputError(
                "Finite differences are not offered, as in float32 they can be off by a fifth; "
                "'parameter-shift' is exact at the same cost."
            )
        if self.diff_method == "spsa":
            raise InputError("SPSA is an optimiser and not a gradient method; choose it in the Recipe.")
        check_choice("diff_method", self.diff_method, ["best", "backprop", "adjoint", "parameter-shift"])
        if self.shots is not None:
            check_count("shots", self.shots)
        if not isinstance(self.noise, Noise | None):
            raise InputError(f"noise must be a Noise, such as Noise(0.01), not {self.noise!r}.")


def device_name(backend: Backend) -> str:
    """The name that PennyLane knows the device by."""
    return backend.device if isinstance(backend.device, str) else backend.device.name


def open_device(backend: Backend, n_qubits: int) -> Any:
    """The backend's device, with wires 0 to n_qubits − 1."""
    device = backend.device
    if not isinstance(device, str):
        if device.wires is not None and not set(range(n_qubits)) <= set(device.wires):
            raise InputError(
                f"The circuit needs wires 0 to {n_qubits - 1}, but the device has {device.wires.tolist()}; "
                f"build it with wires={n_qubits}."
            )
        return device
    if device == OWN_DEVICE and backend.diff_method in ("backprop", "adjoint"):
        return qml.device(device, wires=n_qubits, gradient=backend.diff_method)
    return qml.device(device, wires=n_qubits)
