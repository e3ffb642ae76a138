"""The layers of a `Circuit`: the encoding that loads a row, and the entangler that holds the weights."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

import jax
import numpy as np
import pennylane as qml
from pennylane.operation import Operator

from hqnn_jax.circuits.gates import expanded, is_batchable, is_gate, recorded
from hqnn_jax.errors import InputError, check_count, unknown_name
from hqnn_jax.simulation.device import GateLayer

ENCODINGS = ("angle", "reuploading", "iqp", "amplitude")
_registered_encodings: dict[str, "Encoding"] = {}


@dataclass(frozen=True)
class Encoding:
    """Your own encoding: a PennyLane function or template, called as `apply(row, wires=wires)`.

    It sees one row of `inputs_per_qubit * n_qubits` numbers. With `reupload` it acts before every layer.
    """

    apply: Callable[..., Any]
    _: KW_ONLY
    inputs_per_qubit: int = 1
    reupload: bool = False

    def __post_init__(self) -> None:
        if not callable(self.apply):
            raise InputError(f"An encoding is a name or a function of (row, wires), not {self.apply!r}.")
        check_count("inputs_per_qubit", self.inputs_per_qubit)
        _check_template(self)


def register_encoding(name: str, encoding: Encoding | Callable[..., Any]) -> None:
    """Let `Circuit(encoding=name)` mean `encoding`. Circuits built earlier keep what they had."""
    if name in ENCODINGS:
        raise InputError(f"{name!r} is a built-in encoding; register yours under another name.")
    _registered_encodings[name] = encoding if isinstance(encoding, Encoding) else Encoding(encoding)


def resolve_encoding(encoding: Any) -> str | Encoding:
    """A built-in name, or the `Encoding` that a registered name or a bare function stands for."""
    if encoding is qml.AmplitudeEmbedding:
        return "amplitude"
    if not isinstance(encoding, str):
        return encoding if isinstance(encoding, Encoding) else Encoding(encoding)
    if encoding in ENCODINGS:
        return encoding
    if encoding not in _registered_encodings:
        raise unknown_name("encoding", encoding, [*ENCODINGS, *_registered_encodings])
    return _registered_encodings[encoding]


def encode(encoding: str | Encoding, x: Any, n_qubits: int, rotation: str) -> list[Operator]:
    """The operations that load `x`. It may have a batch axis if the encoding `takes_batches`."""
    wires = range(n_qubits)
    if isinstance(encoding, Encoding):
        gates = functools.partial(_users_gates, encoding, n_qubits)
        # Operations are PyTrees, so mapping over rows gives the same ones with a batch of angles each.
        return gates(x) if x.ndim == 1 else jax.vmap(gates)(x)
    if encoding == "amplitude":
        return [qml.StatePrep(_amplitudes(x, 2**n_qubits), wires=wires, validate_norm=False)]
    if encoding == "iqp":
        pairs = itertools.combinations(wires, 2)
        return [
            *(qml.Hadamard(wire) for wire in wires),
            GateLayer(x, gate="RZ", wires=wires),
            # In this wire order, MultiRZ decomposes into CNOT(i, j), RZ on j, CNOT(i, j), as noise sees it.
            *(qml.MultiRZ(x[..., i] * x[..., j], wires=[j, i]) for i, j in pairs),
        ]
    return [GateLayer(x, gate=f"R{rotation}", wires=wires)]


def takes_batches(encoding: Any, n_qubits: int) -> bool:
    """Whether the encoding has angles, and each of its gates accepts a batch of them."""
    with jax.ensure_compile_time_eval():
        gates = _users_gates(encoding, n_qubits, np.linspace(0.1, 0.9, n_qubits * encoding.inputs_per_qubit))
    with_angles = [gate for gate in gates if gate.data]
    return bool(with_angles) and all(map(is_batchable, with_angles))


def _users_gates(encoding: Encoding, n_qubits: int, row: Any) -> list[Operator]:
    ops = recorded(encoding.apply, row, range(n_qubits))
    return expanded(ops, lambda op: is_gate(op) or is_batchable(op))


def _check_template(encoding: Encoding) -> None:
    """Refuse those of PennyLane's embeddings that cannot load a row of real numbers onto qubits."""
    template, keywords = encoding.apply, {}
    if isinstance(encoding.apply, functools.partial):
        template, keywords = encoding.apply.func, encoding.apply.keywords
    if template is qml.AmplitudeEmbedding and encoding.reupload:
        remedy = "a state can be loaded only once; leave out reupload"
    elif template is qml.AmplitudeEmbedding and not keywords.keys() & {"normalize", "pad_with"}:
        remedy = "it needs 2ⁿ numbers of norm 1; use encoding='amplitude', which pads and normalises"
    elif template is qml.QAOAEmbedding and "weights" not in keywords:
        remedy = (
            "it has weights of its own; use CircuitFunction(qml.QAOAEmbedding, n_qubits=n, "
            "weight_shape=qml.QAOAEmbedding.shape(n_layers, n))"
        )
    elif template is qml.BasisEmbedding:
        remedy = "it takes only bits, and has no gradient; give a VQC with encoding='angle' the bits times π"
    elif template in (qml.DisplacementEmbedding, qml.SqueezingEmbedding):
        remedy = "it acts on modes of light, and not on qubits; use qml.AngleEmbedding or qml.IQPEmbedding"
    else:
        return
    raise InputError(f"{template.__name__} cannot be this encoding, as {remedy}.")


def _amplitudes(x: Any, size: int) -> Any:
    """The row, padded and normalised. An all-zero row becomes |0…0⟩, with zero gradient."""
    xp = x.__array_namespace__()
    x = xp.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, size - x.shape[-1])])
    largest = xp.max(xp.abs(x), axis=-1, keepdims=True)
    empty = largest == 0
    # Dividing by the largest entry first keeps the squares from overflowing or vanishing in float32.
    x = xp.where(empty, xp.eye(1, size, dtype=x.dtype)[0], x / xp.where(empty, 1, largest))
    return x / xp.sqrt(xp.sum(x * x, axis=-1, keepdims=True))


ENTANGLERS = ("ring", "strongly_entangling", "brickwork", "hardware_efficient", "none")
_registered_entanglers: dict[str, "Ansatz"] = {}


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
    if name in ENTANGLERS:
        raise InputError(f"{name!r} is a built-in entangler; register yours under another name.")
    _registered_entanglers[name] = ansatz if isinstance(ansatz, Ansatz) else Ansatz(ansatz)


def resolve_entangler(entangler: Any) -> str | Ansatz:
    """A built-in name, or the `Ansatz` that a registered name or a bare function stands for."""
    if not isinstance(entangler, str):
        return entangler if isinstance(entangler, Ansatz) else Ansatz(entangler)
    if entangler in ENTANGLERS:
        return entangler
    if entangler not in _registered_entanglers:
        raise unknown_name("entangler", entangler, [*ENTANGLERS, *_registered_entanglers])
    return _registered_entanglers[entangler]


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
