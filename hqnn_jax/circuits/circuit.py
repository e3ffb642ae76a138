"""The description of a circuit: its gates, and where its weights start."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
from pennylane.operation import Operator

from hqnn_jax.circuits.function import (
    MAX_QUBITS,
    CircuitFunction,
    check_init,
    digest_of,
    function_operations,
    function_takes_batches,
)
from hqnn_jax.circuits.gates import expanded, is_entangling, is_gate
from hqnn_jax.circuits.layers import (
    Ansatz,
    Encoding,
    encode,
    entangle,
    resolve_encoding,
    resolve_entangler,
    takes_batches,
    weight_shape,
)
from hqnn_jax.circuits.observables import Observable, observables_of, resolve_readout
from hqnn_jax.circuits.tracing import Trace
from hqnn_jax.errors import InputError, check_choice, check_count
from hqnn_jax.simulation.device import GateLayer

_MAX_QUBITS_BY_ENCODING = {"amplitude": 24, "iqp": 128}
_MAX_QUBIT_LAYERS = 20_000
_ROTATING = ("angle", "reuploading")


@dataclass(frozen=True)
class Circuit:
    """An encoding, `n_layers` trainable layers and a readout, on `n_qubits` wires.

    Args:
        encoding: "angle", "reuploading", "iqp", "amplitude", a registered name, or your own `Encoding`.
        rotation: the axis of the angle encodings, "X" or "Y". The other encodings have none.
        entangler: "ring", "strongly_entangling", "brickwork", "hardware_efficient", "none", a registered
            name, or your own `Ansatz`.
        readout: "all" for each ⟨Zᵢ⟩, "first" for ⟨Z₀⟩, "neighbours" for each ⟨Zᵢ⟩ and ⟨ZᵢZᵢ₊₁⟩, or Pauli
            observables: one or a list, each like `qml.Z(0) @ qml.Z(1)` or "Z0 Z1".
        init: the σ of the normal that weights start from. "scaled" is π/√(nL), "per_layer" is
            π/√(n(L + l)) in layer l, and a number is σ itself. "uniform" draws from 0 to 2π, and a
            function is called as `init(key, shape)`.
        input_scales: under re-uploading, multiply each input of each layer by a weight that starts at 1.
        separable: leave out every gate that joins wires.

    >>> Circuit(4, 3, entangler="hardware_efficient").weight_shape
    (3, 4)
    """

    n_qubits: int = 8
    n_layers: int = 2
    _: KW_ONLY
    encoding: str | Encoding | Callable[..., Any] = "angle"
    rotation: str = "X"
    entangler: str | Ansatz | Callable[..., Any] = "ring"
    readout: Any = "all"
    init: str | float | Callable[..., Any] = "scaled"
    input_scales: bool = False
    separable: bool = False
    trace: Trace = field(default=Trace(), init=False, repr=False)

    def __post_init__(self) -> None:
        check_count("n_qubits", self.n_qubits)
        check_count("n_layers", self.n_layers, least=0)
        # A registered name is replaced by its object here, so a circuit needs no registry to run.
        object.__setattr__(self, "encoding", resolve_encoding(self.encoding))
        object.__setattr__(self, "entangler", resolve_entangler(self.entangler))
        object.__setattr__(self, "n_qubits", int(self.n_qubits))
        object.__setattr__(self, "n_layers", int(self.n_layers))
        _check_size(self)
        if self.rotation == "Z":
            raise InputError("A rotation about Z leaves |0⟩ unchanged, so no input gets in; use 'X' or 'Y'.")
        check_choice("rotation", self.rotation, ["X", "Y"])
        if self.rotation != "X" and self.encoding not in _ROTATING:
            raise InputError("rotation is for the 'angle' and 'reuploading' encodings only; leave it out.")
        object.__setattr__(self, "readout", resolve_readout(self.readout, self.n_qubits))
        check_init(self.init, ["scaled", "per_layer", "uniform"])
        if self.input_scales and not self._reuploads:
            raise InputError("input_scales belong to re-uploading; add encoding='reuploading'.")
        if callable(self.init) or not (isinstance(self.encoding, str) and isinstance(self.entangler, str)):
            object.__setattr__(self, "trace", Trace(self.traced(renew=True), jax.enable_x64.value))

    @property
    def digest(self) -> str:
        """A hash of what the user's own functions traced to when the circuit was built; "" without any."""
        return self.trace.digest

    def traced(self, *, renew: bool = False) -> str:
        """A hash of what they trace to now."""
        try:
            return digest_of(self, lambda x, weights: _layers(self, [x] * self.n_uploads, weights), renew)
        except InputError:
            # A search passes through sizes that the functions cannot take. Running one gives the error.
            return "fails"

    @property
    def n_inputs(self) -> int:
        """The numbers in a row. The amplitude encoding also takes fewer, and pads them with zeros."""
        if isinstance(self.encoding, Encoding):
            return self.n_qubits * self.encoding.inputs_per_qubit
        return 2**self.n_qubits if self.encoding == "amplitude" else self.n_qubits

    @property
    def observables(self) -> tuple[Observable, ...]:
        """Each readout as (coefficient, word) pairs. A word is a tuple of (wire, letter) pairs."""
        return observables_of(self.readout, self.n_qubits)

    @property
    def n_readouts(self) -> int:
        """The numbers that come out."""
        return len(self.observables)

    @property
    def n_uploads(self) -> int:
        """How often a row is encoded."""
        return max(self.n_layers, 1) if self._reuploads else 1

    @property
    def weight_shape(self) -> tuple[int, ...]:
        """The shape of the layers' weights."""
        return weight_shape(resolve_entangler(self.entangler), self.n_layers, self.n_qubits)

    @property
    def _reuploads(self) -> bool:
        return (
            self.encoding.reupload if isinstance(self.encoding, Encoding) else self.encoding == "reuploading"
        )


AnyCircuit = Circuit | CircuitFunction


def _check_size(circuit: Circuit) -> None:
    """Past these sizes, merely listing a circuit's gates or amplitudes would take too long."""
    n_qubits, n_layers = circuit.n_qubits, circuit.n_layers
    most = _MAX_QUBITS_BY_ENCODING.get(str(circuit.encoding), MAX_QUBITS)
    if n_qubits > most:
        raise InputError(
            f"With this encoding a circuit has at most {most} qubits, not {n_qubits:,}; use fewer."
        )
    if n_qubits * n_layers > _MAX_QUBIT_LAYERS:
        raise InputError(
            f"A circuit of {n_qubits} qubits has at most {_MAX_QUBIT_LAYERS // n_qubits:,} layers, "
            f"not {n_layers:,}; use fewer."
        )


def with_settings(circuit: AnyCircuit, **changes: Any) -> AnyCircuit:
    """`dataclasses.replace`, where a new encoding without an axis drops the old one's `rotation`."""
    if changes.get("encoding", "angle") not in _ROTATING:
        changes.setdefault("rotation", "X")
    return replace(circuit, **changes)


def loads_amplitudes(circuit: AnyCircuit) -> bool:
    return isinstance(circuit, Circuit) and circuit.encoding == "amplitude"


def batches_rows(circuit: AnyCircuit) -> bool:
    """Whether `operations` takes rows with a batch axis."""
    if isinstance(circuit, CircuitFunction):
        return function_takes_batches(circuit)
    return not isinstance(circuit.encoding, Encoding) or _encoding_takes_batches(circuit)


@functools.lru_cache(maxsize=256)
def _encoding_takes_batches(circuit: Circuit) -> bool:
    return takes_batches(circuit.encoding, circuit.n_qubits)


def check_width(circuit: AnyCircuit, width: int) -> None:
    """Raise unless the circuit takes rows of `width` numbers."""
    pads = loads_amplitudes(circuit)
    if width == circuit.n_inputs or (pads and 0 < width < circuit.n_inputs):
        return
    size = "n_inputs" if isinstance(circuit, CircuitFunction) else "n_qubits"
    raise InputError(
        f"This circuit of {circuit.n_qubits} qubits takes {'at most ' if pads else ''}{circuit.n_inputs} "
        f"inputs, but the rows have {width}; change {size}, reduce the rows to {circuit.n_inputs} "
        "features, or use SerialHybrid, which learns that reduction."
    )


def operations(
    circuit: AnyCircuit, uploads: Sequence[Any], weights: Any, *, open_pairs: bool = False
) -> list[Operator]:
    """The circuit's operations, with layers kept whole. `uploads` holds the row for each encoding.

    With `open_pairs`, the pairs of the IQP encoding are the CNOT and RZ gates that define them.
    """
    with qml.QueuingManager.stop_recording():
        if isinstance(circuit, CircuitFunction):
            ops = function_operations(circuit, uploads[0], weights)
        else:
            ops = _layers(circuit, uploads, weights, open_pairs)
    if circuit.separable:
        ops = expanded(ops, lambda op: isinstance(op, GateLayer) or is_gate(op))
        return [op for op in ops if isinstance(op, GateLayer) or not is_entangling(op)]
    return ops


def _layers(
    circuit: Circuit, uploads: Sequence[Any], weights: Any, open_pairs: bool = False
) -> list[Operator]:
    encoding, entangler = resolve_encoding(circuit.encoding), resolve_entangler(circuit.entangler)
    stride = circuit.n_layers // len(uploads)
    ops = []
    for index, x in enumerate(uploads):
        ops += encode(encoding, x, circuit.n_qubits, circuit.rotation)
        if open_pairs and encoding == "iqp":
            ops = expanded(ops, lambda op: not isinstance(op, qml.MultiRZ))
        if stride:
            ops += entangle(entangler, weights, range(index * stride, (index + 1) * stride), circuit.n_qubits)
    return ops


def starts_normal(circuit: AnyCircuit) -> bool:
    return circuit.init != "uniform" and not callable(circuit.init)


def initial_spread(circuit: AnyCircuit) -> np.ndarray:
    """The standard deviation of each weight of a circuit that `starts_normal`."""
    shape = circuit.weight_shape
    if not isinstance(circuit.init, str):
        return np.full(shape, circuit.init)
    n_layers = getattr(circuit, "n_layers", shape[0] if len(shape) > 1 else 1)
    later = np.indices(shape)[0] if circuit.init == "per_layer" else np.zeros(shape)
    return np.pi / np.sqrt(circuit.n_qubits * (n_layers + later))


def initial_weights(circuit: AnyCircuit, key: jax.Array, dtype: Any) -> jax.Array:
    """One draw of the circuit's weights."""
    shape = circuit.weight_shape
    if starts_normal(circuit):
        return initial_spread(circuit).astype(dtype) * jax.random.normal(key, shape, dtype)
    if not callable(circuit.init):
        return jax.random.uniform(key, shape, dtype, maxval=2 * np.pi)
    weights = jnp.asarray(circuit.init(key, shape), dtype)
    if weights.shape != shape:
        raise InputError(f"init(key, shape) must return weights of shape {shape}, not {weights.shape}.")
    return weights
