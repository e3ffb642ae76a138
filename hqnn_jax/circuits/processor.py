"""A real quantum processor as plain numbers, and a circuit in its own gates."""

import functools
import hashlib
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pennylane as qml
from pennylane.operation import Operator

from hqnn_jax.errors import InputError, unknown_name
from hqnn_jax.simulation.adapter.operations import TwoQubitDepolarizing
from hqnn_jax.simulation.engines.algebra import PAULIS

# Qiskit's names for the gates that processors have.
NATIVE_GATES = {
    **{"rz": qml.RZ, "rx": qml.RX, "ry": qml.RY, "sx": qml.SX, "x": qml.X, "h": qml.H, "id": qml.Identity},
    **{"u1": qml.PhaseShift, "p": qml.PhaseShift, "u2": qml.U2, "u3": qml.U3, "u": qml.U3},
    **{"cx": qml.CNOT, "cz": qml.CZ, "ecr": qml.ECR, "iswap": qml.ISWAP, "swap": qml.SWAP},
    **{"rxx": qml.IsingXX, "rzz": qml.IsingZZ},
}
NEEDS_QISKIT = "A named device needs Qiskit; install it with: pip install 'hqnn-jax[devices]'."
_TERM = re.compile(r"([+-][\d.]+(?:e[+-]\d+)?)(?:\*a(\d+))?")


@dataclass(frozen=True)
class Route:
    """One circuit as it was placed on a processor, with the numbers of all that it uses there.

    Qubit i of the circuit ends on wire i. The spare qubits of the routing are the wires after those.

    Attributes:
        circuit_digest: A hash of the gates that were routed.
        qubits: The processor's qubit behind each wire.
        layout: The processor's qubit on which each qubit of the circuit starts.
        gates: Each like "rz 2 +3.14+1.0*a5": its name, wires and angles, where a5 is the circuit's angle 5.
        calibration: For each gate, like "cx 0,1", its error and its seconds.
        t1, t2: Each wire's relaxation times in seconds.
        readout_errors: Each wire's chance of being misread.
        n_unrouted: The two-qubit gates on a processor with the same gates and every pair linked.
    """

    circuit_digest: str
    qubits: tuple[int, ...]
    layout: tuple[int, ...]
    gates: tuple[str, ...] = field(repr=False)
    calibration: tuple[tuple[str, float, float], ...] = field(repr=False)
    t1: tuple[float, ...] = field(repr=False)
    t2: tuple[float, ...] = field(repr=False)
    readout_errors: tuple[float, ...] = field(repr=False)
    n_unrouted: int

    def links(self) -> list[dict[str, Any]]:
        """Each two-qubit gate of the processor that is used: its `qubits`, `error` and `count`."""
        places = [" ".join(gate.split()[:2]) for gate in self.gates]
        return [
            {"qubits": [self.qubits[w] for w in _wires(place)], "error": error, "count": places.count(place)}
            for place, error, _ in self.calibration
            if len(_wires(place)) == 2
        ]

    def operations(self, angles: Sequence[Any]) -> list[Operator]:
        """The gates at these angles of the circuit, each followed by its noise."""
        after, ops = _channels(self), []
        for gate in self.gates:
            name, wires, *formulas = gate.split()
            ops.append(NATIVE_GATES[name](*(_angle(each, angles) for each in formulas), wires=_wires(gate)))
            ops += after[f"{name} {wires}"]
        return ops


@dataclass(frozen=True)
class Processor:
    """A device's name, a hash of its calibration, and the route of the model's circuit on it.

    Only one from `Backend.from_qiskit` has the `target` that can route a further circuit.
    """

    name: str
    fingerprint: str
    route: Route | None = None
    target: Any = field(default=None, init=False, repr=False, compare=False)

    @classmethod
    def of_qiskit(cls, backend: Any) -> "Processor":
        """From a Qiskit backend, or the name of a snapshot. A live backend's numbers are read once."""
        backend = _snapshot(backend) if isinstance(backend, str) else backend
        target: Any = getattr(backend, "target", None)
        if not hasattr(target, "build_coupling_map"):
            raise InputError(f"A Qiskit backend is needed, such as FakeManilaV2(), not {backend!r}.")
        gates = sorted(
            (name, qubits, facts.error or 0.0, facts.duration or 0.0)
            for name in target
            for qubits, facts in target[name].items()
            if qubits is not None and facts is not None
        )
        if not any(error for _, _, error, _ in gates):
            raise InputError(f"{backend.name} gives no error rates; use a calibrated device or a snapshot.")
        times = [(each.t1, each.t2) for each in target.qubit_properties or () if each is not None]
        fingerprint = hashlib.sha256(repr((gates, times)).encode()).hexdigest()[:16]
        return cls(str(backend.name), fingerprint).holding(target)

    def holding(self, target: Any) -> "Processor":
        object.__setattr__(self, "target", target)
        return self

    def routing(self) -> dict[str, Any]:
        """What routing did, as plain values."""
        assert self.route is not None
        route, links = self.route, self.route.links()
        count = sum(link["count"] for link in links)
        places = {"device": self.name, "qubits": list(route.qubits), "layout": list(route.layout)}
        return places | {"n_two_qubit_gates": count, "n_added": count - route.n_unrouted, "links": links}


def routing_sentence(routings: Sequence[dict[str, Any]]) -> str:
    """For one circuit, or for the candidates of one side.

    >>> routing_sentence([{"device": "a", "n_added": 15, "n_two_qubit_gates": 23, "qubits": [0, 1, 2, 3]}])
    'On a, routing added 15 two-qubit gates, which makes 23 on 4 qubits.'
    """

    def span(values: list[int]) -> str:
        return " to ".join(dict.fromkeys(f"{end:,}" for end in (min(values), max(values))))

    added, total = (span([each[key] for each in routings]) for key in ("n_added", "n_two_qubit_gates"))
    qubits = span([len(each["qubits"]) for each in routings])
    return (
        f"On {routings[0]['device']}, routing added {added} two-qubit gates, which makes {total} "
        f"on {qubits} qubits."
    )


def _snapshot(name: str) -> Any:
    try:
        from qiskit_ibm_runtime import fake_provider
    except ImportError:
        raise InputError(NEEDS_QISKIT) from None
    snapshots: dict[str, Any] = {
        own: kind
        for own, kind in vars(fake_provider).items()
        if isinstance(kind, type) and issubclass(kind, fake_provider.fake_backend.FakeBackendV2)
    }
    for own, kind in snapshots.items():
        if name.lower() in (own.lower(), kind.backend_name):
            return kind()
    raise unknown_name("device snapshot", name, snapshots)


def _wires(gate: str) -> list[int]:
    return [int(wire) for wire in gate.split()[1].split(",")]


def _angle(formula: str, angles: Sequence[Any]) -> Any:
    terms = [
        float(factor) * angles[int(place)] if place else float(factor)
        for factor, place in _TERM.findall(formula)
    ]
    return sum(terms[1:], terms[0])


@functools.lru_cache(maxsize=64)
def _channels(route: Route) -> dict[str, list[Operator]]:
    """After each gate: depolarising and then relaxation, which together have the gate's stated error."""
    after: dict[str, list[Operator]] = {}
    for place, error, seconds in route.calibration:
        wires = _wires(place)
        relaxing = [_relaxation(route.t1[wire], route.t2[wire], seconds) for wire in wires]
        strength = _depolarising_strength(error, relaxing)
        if len(wires) == 1:
            chances = [1 - 3 * strength / 4, *[strength / 4] * 3]
            errors = [math.sqrt(max(p, 0)) * pauli for p, pauli in zip(chances, PAULIS, strict=True)]
            relaxing = [[kraus @ each for kraus in relaxing[0] for each in errors]]
        after[place] = [TwoQubitDepolarizing(15 / 16 * strength, wires)] if len(wires) == 2 else []
        if error or seconds:
            after[place] += [qml.QubitChannel(*each) for each in zip(relaxing, wires, strict=True)]
    return after


def _relaxation(t1: float, t2: float, seconds: float) -> list[np.ndarray]:
    """Kraus operators. No qubit can have T2 above 2·T1, though a measured value may say so."""
    kept, coherence = math.exp(-seconds / t1), math.exp(-seconds / min(t2, 2 * t1))
    dephased = math.sqrt(max(kept - coherence**2, 0))
    return [np.diag([1, coherence]), np.diag([0, dephased]), np.array([[0, math.sqrt(1 - kept)], [0, 0]])]


def _depolarising_strength(error: float, relaxing: Sequence[Sequence[np.ndarray]]) -> float:
    """The λ of (1 − λ)ρ + λ·I/d that adds what relaxation leaves of a gate's average infidelity."""
    size = 2 ** len(relaxing)
    process = math.prod(sum(np.trace(each) ** 2 for each in kraus) / 4 for kraus in relaxing)
    fidelity = (size * process + 1) / (size + 1)
    missing = max(min(error, size / (size + 1)) - (1 - fidelity), 0)
    return float(min(size * missing / (size * fidelity - 1), size**2 / (size**2 - 1))) if missing else 0.0
