"""The trainable layers of a circuit."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import pennylane as qml
from pennylane.operation import Operator

from hqnn_jax.circuits.gates import recorded
from hqnn_jax.errors import InputError, unknown_name
from hqnn_jax.simulation.device import GateLayer

BUILT_IN = ("ring", "strongly_entangling", "brickwork", "hardware_efficient", "none")
_registered: dict[str, "Ansatz"] = {}


@dataclass(frozen=True)
class Ansatz:
    """Your own layers: a PennyLane function or template, called as `apply(weights, wires=wires)`.

    `shape(n_layers, n_qubits)` gives the weights' shape, layers first. It defaults to the template's own
    `shape`, or else to (n_layers, n_qubits, 3). Under re-uploading, `apply` gets one layer at a time.
    """

    apply: Callable[..., Any]
    _: KW_ONLY
    shape: Callable[[int, int], tuple[int, ...]] | None = None

    def __post_init__(self) -> None:
        if not callable(self.apply):
            raise InputError(f"An entangler is a name or a function of (weights, wires), not {self.apply!r}.")
        if self.shape is not None and not callable(self.shape):
            raise InputError(f"shape must be a function of (n_layers, n_qubits), not {self.shape!r}.")


def register_ansatz(name: str, ansatz: Ansatz | Callable[..., Any]) -> None:
    """Let `Circuit(entangler=name)` mean `ansatz`. Circuits built earlier keep what they had."""
    if name in BUILT_IN:
        raise InputError(f"{name!r} is a built-in entangler; register yours under another name.")
    _registered[name] = ansatz if isinstance(ansatz, Ansatz) else Ansatz(ansatz)


def resolve_entangler(entangler: Any) -> str | Ansatz:
    """A built-in name, or the `Ansatz` that a registered name or a bare function stands for."""
    if not isinstance(entangler, str):
        return entangler if isinstance(entangler, Ansatz) else Ansatz(entangler)
    if entangler in BUILT_IN:
        return entangler
    if entangler not in _registered:
        raise unknown_name("entangler", entangler, [*BUILT_IN, *_registered])
    return _registered[entangler]


def weight_shape(entangler: str | Ansatz, n_layers: int, n_qubits: int) -> tuple[int, ...]:
    """The shape of the weights of all layers."""
    if entangler == "hardware_efficient":
        return (n_layers, n_qubits)
    shape = None if isinstance(entangler, str) else entangler.shape or getattr(entangler.apply, "shape", None)
    if shape is None:
        return (n_layers, n_qubits, 3)
    sizes = tuple(shape(n_layers, n_qubits))
    if sizes[:1] != (n_layers,) or not all(isinstance(size, int) for size in sizes):
        raise InputError(
            f"An ansatz takes one array of weights with its {n_layers} layers first, not the shape {sizes}; "
            "wrap it as Ansatz(function, shape=...)."
        )
    return sizes


def entangle(entangler: str | Ansatz, weights: Any, layers: range, n_qubits: int) -> list[Operator]:
    """The operations of the given layers."""
    if isinstance(entangler, Ansatz):
        return recorded(entangler.apply, weights[layers.start : layers.stop], range(n_qubits))
    return [op for layer in layers for op in _layer(entangler, weights[layer], layer, n_qubits)]


def _layer(entangler: str, weights: Any, index: int, n: int) -> list[Operator]:
    if entangler == "hardware_efficient":
        return [*(qml.CZ([i, i + 1]) for i in range(n - 1)), GateLayer(weights, gate="RY", wires=range(n))]
    rotations = GateLayer(weights, gate="Rot", wires=range(n))
    if entangler == "none" or n == 1:
        return [rotations]
    if entangler == "strongly_entangling":
        return [rotations, *_ring(n, reach=index % (n - 1) + 1)]
    if entangler == "brickwork":
        starts = [*range(0, n - 1, 2), *range(1, n - 1, 2)]
        return [*(qml.CNOT([i, i + 1]) for i in starts), rotations]
    return [*_ring(n, reach=1), rotations]


def _ring(n: int, reach: int) -> list[Operator]:
    return [qml.CNOT([i, (i + reach) % n]) for i in range(n)]
