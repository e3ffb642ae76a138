"""Gate noise and readout error."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

import pennylane as qml
from pennylane.operation import Channel, Operator

from hqnn_jax.circuits.gates import expanded, is_gate
from hqnn_jax.errors import InputError, check_choice
from hqnn_jax.simulation.device import GateLayer

_CHANNELS = {
    "depolarizing": qml.DepolarizingChannel,
    "amplitude_damping": qml.AmplitudeDamping,
    "phase_damping": qml.PhaseDamping,
    "bit_flip": qml.BitFlip,
}
_NOT_APPLIED = (Channel, qml.Barrier, qml.GlobalPhase, qml.Snapshot)


@dataclass(frozen=True)
class Noise:
    """One kind of one-qubit channel, of strength `p` unless a call passes `noise_level`.

    Args:
        channel: "depolarizing", "amplitude_damping", "phase_damping" or "bit_flip", as in PennyLane.
        position: "all" puts a channel on each wire of each gate, after it; "end" one on each wire at the end.
        readout_error: (p01, p10), the chances of reading 1 for 0 and 0 for 1.
    """

    p: float = 0.0
    _: KW_ONLY
    channel: str = "depolarizing"
    position: str = "all"
    readout_error: tuple[float, float] = (0.0, 0.0)

    def __post_init__(self) -> None:
        check_probability("The noise strength p", self.p)
        check_choice("channel", self.channel, _CHANNELS)
        check_choice("noise position", self.position, ["all", "end"])
        if qml.math.shape(self.readout_error) != (2,):
            raise InputError(f"readout_error is a pair (p01, p10), not {self.readout_error!r}.")
        for chance in self.readout_error:
            check_probability("A readout error", chance)
        object.__setattr__(self, "readout_error", tuple(map(float, self.readout_error)))


def check_probability(name: str, value: Any) -> None:
    """Raise unless `value` is a number from 0 to 1."""
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise InputError(f"{name} must be a number from 0 to 1, not {value!r}.")


def with_gate_noise(operations: Sequence[Operator], noise: Noise, p: Any) -> list[Operator]:
    """`operations` with a channel of strength `p` after each gate, on each of its wires."""
    channel = _CHANNELS[noise.channel]
    noisy = []
    with qml.QueuingManager.stop_recording():
        for op in expanded(operations, lambda op: isinstance(op, GateLayer) or is_gate(op)):
            noisy.append(op)
            if not isinstance(op, _NOT_APPLIED):
                noisy += [channel(p, wires=wire) for wire in op.wires]
    return noisy


def end_channels(noise: Noise | None, n_qubits: int) -> list[Operator]:
    """The channels before measuring, to count and draw. `misreading` applies them."""
    if noise is None or noise.position != "end" or not noise.p:
        return []
    return [_CHANNELS[noise.channel](noise.p, wires=wire) for wire in range(n_qubits)]


def misreading(noise: Noise, p: Any) -> tuple[Any, Any]:
    """The chances (p01, p10) that a measured bit is reported flipped.

    Just before a measurement of Z, each of the channels acts as a classical flip of the bit. So noise at
    the end is exact without a mixed state, on any device, and merges with the readout error.
    """
    up, down = 0.0, 0.0
    if noise.position == "end":
        up, down = {
            "depolarizing": (2 * p / 3, 2 * p / 3),
            "amplitude_damping": (0.0, p),
            "phase_damping": (0.0, 0.0),
            "bit_flip": (p, p),
        }[noise.channel]
    p01, p10 = noise.readout_error
    return up * (1 - p10) + (1 - up) * p01, down * (1 - p01) + (1 - down) * p10
