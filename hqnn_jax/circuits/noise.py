"""Gate noise and readout error, and where they go in a circuit."""

import functools
import uuid
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from numbers import Real
from typing import Any

import jax
import pennylane as qml
from pennylane.operation import Channel, Operator

from hqnn_jax.circuits.circuit import AnyCircuit
from hqnn_jax.circuits.gates import expanded, is_entangling, is_gate
from hqnn_jax.circuits.noise_rules import (
    NOT_APPLIED,
    check_coverage,
    has_rule_for,
    model_digest,
    with_model_noise,
)
from hqnn_jax.circuits.processor import Processor
from hqnn_jax.circuits.tracing import Trace
from hqnn_jax.errors import InputError, check_choice
from hqnn_jax.simulation.adapter.operations import TwoQubitDepolarizing
from hqnn_jax.simulation.device import GateLayer

_CHANNELS = {
    "depolarizing": qml.DepolarizingChannel,
    "amplitude_damping": qml.AmplitudeDamping,
    "phase_damping": qml.PhaseDamping,
    "bit_flip": qml.BitFlip,
}

Flips = tuple[Any, Any]
"""The chances (p01, p10) of reading 1 for 0 and 0 for 1."""


@dataclass(frozen=True)
class Noise:
    """Channels of strength `p`, unless a call passes `noise_level`, and readout error.

    Args:
        channel: "depolarizing", "amplitude_damping", "phase_damping" or "bit_flip", as in PennyLane.
        position: "all" puts a channel on each wire of each gate, after it; "end" one on each wire at the end.
        readout_error: (p01, p10), the chances of reading 1 for 0 and 0 for 1.
        two_qubit_p: gates that join wires get `two_qubit_channel` at this strength, in place of `channel`.
            A `noise_level` keeps its ratio to `p`.
        two_qubit_channel: "depolarizing" is one of the 15 Pauli errors on the pair. "each_wire" is `channel`
            on each of the gate's wires.
        model: a `qml.NoiseModel`, whose noise comes before all of the above. No level changes it.
        processor: a real device, from `Backend.from_qiskit`. The above then act on its routed gates.
    """

    p: float = 0.0
    _: KW_ONLY
    channel: str = "depolarizing"
    position: str = "all"
    readout_error: tuple[float, float] = (0.0, 0.0)
    two_qubit_p: float | None = None
    two_qubit_channel: str = "depolarizing"
    model: qml.NoiseModel | None = field(default=None, compare=False)
    processor: Processor | None = None
    trace: Trace = field(default=Trace(), init=False, repr=False)
    _model_key: str = field(default="", init=False, repr=False)

    def __post_init__(self) -> None:
        if isinstance(self.p, qml.NoiseModel):
            raise InputError("Pass a noise model as Backend(noise=model), or as Noise(model=model).")
        check_probability("The noise strength p", self.p)
        check_choice("channel", self.channel, _CHANNELS)
        check_choice("noise position", self.position, ["all", "end"])
        if qml.math.shape(self.readout_error) != (2,):
            raise InputError(f"readout_error is a pair (p01, p10), not {self.readout_error!r}.")
        for chance in self.readout_error:
            check_probability("A readout error", chance)
        object.__setattr__(self, "readout_error", tuple(map(float, self.readout_error)))
        check_choice("two_qubit_channel", self.two_qubit_channel, ["depolarizing", "each_wire"])
        if self.two_qubit_p is not None:
            check_probability("two_qubit_p", self.two_qubit_p)
            if self.position == "end":
                raise InputError("two_qubit_p is noise after gates, so it needs position='all'.")
        elif self.two_qubit_channel != "depolarizing":
            raise InputError("two_qubit_channel needs a strength; add two_qubit_p.")
        if not isinstance(self.model, qml.NoiseModel | None):
            raise InputError(f"model must be a qml.NoiseModel, not {self.model!r}.")
        if not isinstance(self.processor, Processor | None):
            raise InputError("processor comes from Backend.from_qiskit(backend); use that.")
        if self.model is not None and self.processor is not None:
            raise InputError(
                "A named device brings its own noise, so it takes no noise model; leave one out."
            )
        if self.model is not None:
            # Rules that the user adds later do not reach the copy.
            rules, settle = self.model, functools.partial(object.__setattr__, self)
            settle("model", qml.NoiseModel(dict(rules.model_map), dict(rules.meas_map), **rules.metadata))
            settle("trace", Trace(model_digest(rules, renew=True), jax.enable_x64.value))
            # A rule can differ on gates that the digest does not try, so no two share compiled code.
            settle("_model_key", uuid.uuid4().hex)

    @property
    def digest(self) -> str:
        """A hash of what the model's rules traced to when this was built; "" without a model."""
        return self.trace.digest


def check_probability(name: str, value: Any) -> None:
    """Raise unless `value` is a number from 0 to 1."""
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise InputError(f"{name} must be a number from 0 to 1, not {value!r}.")


def at_level(noise: Noise, level: float) -> Noise:
    """The noise that `noise_level=level` stands for."""
    check_level(noise, level)
    return replace(noise, p=level, two_qubit_p=_two_qubit_rate(noise, level))


def check_level(noise: Noise, level: float) -> None:
    """Raise if the level would take the two-qubit rate past 1."""
    two_qubit_p = _two_qubit_rate(noise, level)
    if two_qubit_p is not None and two_qubit_p > 1:
        raise InputError(
            f"A noise level of {level:g} would make two_qubit_p {two_qubit_p:g}, since their ratio is kept; "
            f"use levels up to {level / two_qubit_p:g}."
        )


def _two_qubit_rate(noise: Noise, level: Any) -> Any:
    if level is None or noise.two_qubit_p is None or not noise.p:
        return noise.two_qubit_p
    return level * (noise.two_qubit_p / noise.p)


def has_gate_noise(noise: Noise | None, level: Any = None) -> bool:
    """Whether anything is put between the gates."""
    if noise is None:
        return False
    return _has_own_gate_noise(noise, level) or _has_gate_rules(noise) or noise.processor is not None


def _has_own_gate_noise(noise: Noise, level: Any) -> bool:
    return noise.position == "all" and (level is not None or bool(noise.p or noise.two_qubit_p))


def _has_gate_rules(noise: Noise) -> bool:
    return noise.model is not None and bool(noise.model.model_map)


def with_gate_noise(
    operations: Sequence[Operator], noise: Noise, level: Any, circuit: AnyCircuit
) -> list[Operator]:
    """`operations` with the noise of each gate. `level` replaces the strength, unless it is None."""
    rates = noise.p if level is None else level, _two_qubit_rate(noise, level)

    def with_own_noise(gate: Operator, ops: list[Operator]) -> list[Operator]:
        if not isinstance(gate, qml.MultiRZ):
            return [*ops, *_channels_after(gate, noise, *rates)]
        # The model saw this gate whole, while `p` is for each gate that it is made of.
        parts = [op for part in expanded([gate], is_gate) for op in with_own_noise(part, [part])]
        return [each for op in ops for each in (parts if op is gate else [op])]

    own = _has_own_gate_noise(noise, level)
    with qml.QueuingManager.stop_recording():
        replaced = _with_rules(operations, noise, circuit)
        return [op for gate, ops in replaced for op in (with_own_noise(gate, ops) if own else ops)]


def follows_angles(operations: Sequence[Operator], noise: Noise | None, circuit: AnyCircuit) -> bool:
    """Whether the model's noise depends on the traced angles of these operations."""
    if noise is None or not _has_gate_rules(noise):
        return False
    with qml.QueuingManager.stop_recording():
        replaced = _with_rules(operations, noise, circuit)
    return any(_is_traced(op) for gate, ops in replaced for op in ops if op is not gate)


def _with_rules(
    operations: Sequence[Operator], noise: Noise, circuit: AnyCircuit
) -> list[tuple[Operator, list[Operator]]]:
    """The gates as noise sees them, each with what the model makes of it."""
    model = noise.model if _has_gate_rules(noise) else None

    def keep(op: Operator) -> bool:
        if isinstance(op, qml.MultiRZ):
            return model is not None and has_rule_for(model, op)
        too_wide = noise.two_qubit_p is not None and is_entangling(op) and len(op.wires) > 2
        # `qml.add_noise` opens an adjoint, so that the inverse of RX gets the noise of RX.
        hidden = noise.model is not None and isinstance(op, qml.ops.Adjoint)
        return isinstance(op, GateLayer) or (is_gate(op) and not too_wide and not hidden)

    gates = expanded(operations, keep)
    if model is None:
        return [(gate, [gate]) for gate in gates]
    replaced = with_model_noise(model, gates, circuit.n_qubits)
    check_coverage(model, gates, separable=circuit.separable)
    return replaced


def _channels_after(gate: Operator, noise: Noise, p: Any, two_qubit_p: Any) -> list[Operator]:
    if isinstance(gate, NOT_APPLIED):
        return []
    joins = two_qubit_p is not None and is_entangling(gate) and not isinstance(gate, GateLayer)
    rate = two_qubit_p if joins else p
    if isinstance(rate, Real) and not rate:
        return []
    if not joins or noise.two_qubit_channel == "each_wire":
        return [_CHANNELS[noise.channel](rate, wires=wire) for wire in gate.wires]
    if len(gate.wires) > 2:
        raise InputError(
            f"{gate.name} acts on {len(gate.wires)} wires and has no decomposition into two-qubit gates; "
            "use two_qubit_channel='each_wire'."
        )
    return [TwoQubitDepolarizing(rate, gate.wires)]


def end_channels(noise: Noise | None, n_qubits: int) -> list[Operator]:
    """The channels before measuring, to count and draw. `misreading` applies them."""
    if noise is None or noise.position != "end" or not noise.p:
        return []
    return [_CHANNELS[noise.channel](noise.p, wires=wire) for wire in range(n_qubits)]


def is_fixed_channel(op: Operator) -> bool:
    """Whether `op` is a channel of plain numbers. Once those are traced, the planner cannot tell its form."""
    return isinstance(op, Channel) and not _is_traced(op)


def _is_traced(op: Operator) -> bool:
    return any(isinstance(value, jax.core.Tracer) for value in op.data)


def misreading(noise: Noise, p: Any, letter: str) -> Flips:
    """The chances that the bit of a measured X, Y or Z is reported flipped.

    Just before a measurement, each of the channels acts as a classical flip of the bit. So noise at
    the end is exact without a mixed state, on any device, and merges with the readout error.
    """
    flips = _channel_flips(noise.channel, p, letter) if noise.position == "end" else (0.0, 0.0)
    return one_after_another(flips, noise.readout_error)


def _channel_flips(channel: str, p: Any, letter: str) -> Flips:
    if channel == "depolarizing":
        return 2 * p / 3, 2 * p / 3
    if channel == "bit_flip":
        return (0.0, 0.0) if letter == "X" else (p, p)
    if letter == "Z":
        return 0.0, p if channel == "amplitude_damping" else 0.0
    # Damping shrinks X and Y towards 0, which is a flip with the same chance either way.
    flip = (1 - (1 - p) ** 0.5) / 2
    return flip, flip


def one_after_another(first: Flips, second: Flips) -> Flips:
    (up, down), (p01, p10) = first, second
    return up * (1 - p10) + (1 - up) * p01, down * (1 - p01) + (1 - down) * p10
