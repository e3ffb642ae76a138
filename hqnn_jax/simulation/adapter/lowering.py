"""Turn PennyLane's operations into the gates of a program."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from math import pi
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
from pennylane.operation import Channel, Operation, Operator

from hqnn_jax.errors import InputError
from hqnn_jax.simulation.adapter.operations import GateLayer, TwoQubitDepolarizing, as_tables
from hqnn_jax.simulation.arrays import HIGHEST
from hqnn_jax.simulation.program import CHANNELS, CLIFFORDS, PAULI_CHANNEL, ROTATIONS, Gate, Slot

# Fixed gates as rotations in time order, and the angle of the global phase that is left over.
_FIXED = {
    qml.X: ([("RX", pi)], -pi),
    qml.Y: ([("RY", pi)], -pi),
    qml.Z: ([("RZ", pi)], -pi),
    qml.H: ([("RZ", pi), ("RY", pi / 2)], -pi),
    qml.S: ([("RZ", pi / 2)], -pi / 2),
    qml.T: ([("RZ", pi / 4)], -pi / 4),
    qml.SX: ([("RX", pi / 2)], -pi / 2),
}
# Types are matched exactly, since a subclass may act differently under the same name.
_NAMED = {getattr(qml, name): name for name in (*ROTATIONS, *CLIFFORDS, *CHANNELS)}
_OTHERS = (qml.Rot, qml.Identity, qml.GlobalPhase, qml.AngleEmbedding, GateLayer)
# SpecialUnitary's decomposition is made for the shift rule, and cannot be traced.
_MATRICES = (qml.QubitUnitary, qml.ControlledQubitUnitary, qml.SpecialUnitary)
# Wide enough for a unitary that was computed in float32.
_NORM_TOLERANCE = 1e-3


def is_native(op: Operator) -> bool:
    """Whether an operation is lowered as it is. PennyLane decomposes the others."""
    if type(op) is qml.StronglyEntanglingLayers:
        # The template does not declare a batch axis in its weights; its gates do.
        return op.hyperparameters["imprimitive"] in (qml.CNOT, qml.CZ) and qml.math.ndim(op.data[0]) == 3
    if type(op) in (*_FIXED, *_NAMED, *_OTHERS) or isinstance(op, Channel):
        return True
    return isinstance(op, Operation) and op.has_matrix and (type(op) in _MATRICES or not op.has_decomposition)


def as_array(value: Any) -> Any:
    """A JAX value as it is, and anything else as a new NumPy view.

    JAX remembers each NumPy object in the precision it was first traced in, which may have been float32.
    """
    return value if isinstance(value, jax.Array) else np.asarray(value).view()


class Lowering:
    """Collects the parameter arrays while it translates operations one by one."""

    def __init__(self, wires: Mapping[Hashable, int]) -> None:
        self._wires = wires
        self._seen: dict[tuple[int, bool, bool], tuple[int, Any]] = {}
        self._tables: dict[Hashable, Any] = {}
        self.arrays: list[Any] = []
        self.per_row: list[bool] = []

    def gates(self, op: Operator) -> Iterator[Gate]:
        kind, wires = type(op), tuple(self._wires[wire] for wire in op.wires)
        if kind in _FIXED:
            rotations, phase = _FIXED[kind]
            yield from (Gate(name, wires, angle) for name, angle in rotations)
            yield Gate("RZ", (), phase)
        elif _NAMED.get(kind) in CLIFFORDS:
            yield Gate(_NAMED[kind], wires)
        elif _NAMED.get(kind) in ROTATIONS:
            yield Gate(_NAMED[kind], wires, self._angle(op.data[0]))
        elif kind in _NAMED:
            yield Gate(_NAMED[kind], wires, self._slot(op.data[0], 0, lambda p: _probability(p, op)))
        elif kind is qml.Rot:
            yield from (
                Gate(n, wires, self._angle(a)) for n, a in zip(["RZ", "RY", "RZ"], op.data, strict=True)
            )
        elif kind is qml.GlobalPhase:
            yield Gate("RZ", (), self._angle(2 * op.data[0]))
        elif kind in (GateLayer, qml.AngleEmbedding):
            name = op.hyperparameters.get("gate") or op.hyperparameters["rotation"].__name__
            yield from _layer(name, wires, self._slot(_real(op.data[0]), op.ndim_params[0]))
        elif kind is qml.StronglyEntanglingLayers:
            yield from self._strongly_entangling(op, wires)
        elif isinstance(op, qml.StatePrep):
            amplitudes = op.data[0].toarray().squeeze() if op.is_sparse else op.data[0]
            yield Gate("State", wires, self._slot(amplitudes, 1, lambda a: _norm_keeping(a, 1, op)))
        elif isinstance(op, Channel):
            yield from self._channel(op, wires)
        elif kind is not qml.Identity:
            yield Gate("Matrix", wires, self._slot(op.matrix(), 2, lambda a: _norm_keeping(a, 2, op)))

    def _channel(self, op: Channel, wires: tuple[int, ...]) -> Iterator[Gate]:
        if type(op) is TwoQubitDepolarizing:
            (p,) = op.data
            if id(p) not in self._tables:
                self._tables[id(p)] = op.table(_probability(as_array(p), op))
            yield Gate(PAULI_CHANNEL, wires, self._slot(self._tables[id(p)], 2))
            return
        kraus = _norm_keeping(as_array(qml.math.stack(op.kraus_matrices())), 3, op)
        parts = None if isinstance(kraus, jax.core.Tracer) else as_tables(np.asarray(kraus), wires)
        if parts is None:
            yield Gate("Kraus", wires, self._slot(kraus, 3))
        for name, own_wires, table in parts or ():
            yield Gate(name, own_wires, self._slot(self._tables.setdefault(table.tobytes(), table), 2))

    def _strongly_entangling(self, op: Operator, wires: tuple[int, ...]) -> Iterator[Gate]:
        n, slot = len(wires), self._slot(_real(op.data[0]), 3)
        entangler = op.hyperparameters["imprimitive"].__name__
        for layer, reach in enumerate(op.hyperparameters["ranges"]):
            yield from _layer("Rot", wires, slot._replace(position=3 * n * layer))
            if n > 1:
                yield from (Gate(entangler, (wires[i], wires[(i + reach) % n])) for i in range(n))

    def _angle(self, value: Any) -> Slot | float:
        # Decompositions are full of quarter turns, which split no Pauli string once they are known.
        if isinstance(value, float) and abs(value) <= 2 * pi and (2 * value / pi).is_integer():
            return float(value)
        return self._slot(_real(value), 0)

    def _slot(self, value: Any, ndim: int, checked: Callable[[Any], Any] | None = None) -> Slot:
        """Where a value is kept. One object given to many gates, as a noise level is, is kept once."""
        array = as_array(value)
        key = (id(value), array.ndim > ndim, checked is None)
        if key not in self._seen:
            # Holding on to the value stops its id from being reused.
            self._seen[key] = len(self.arrays), value
            self.arrays.append(checked(array) if checked else array)
            self.per_row.append(key[1])
        return Slot(self._seen[key][0])


def _layer(name: str, wires: tuple[int, ...], start: Slot) -> Iterator[Gate]:
    names = ["RZ", "RY", "RZ"] if name == "Rot" else [name]
    for i, wire in enumerate(wires):
        for k, name in enumerate(names):
            yield Gate(name, (wire,), Slot(start.array, start.position + len(names) * i + k))


def _real(value: Any) -> Any:
    if jnp.iscomplexobj(as_array(value)):
        raise InputError("A gate's angle or probability is complex; pass real numbers.")
    return value


def _probability(p: Any, op: Operator) -> Any:
    if _real(p).ndim:
        raise InputError(f"{op.name} takes one probability; use jax.vmap to run several.")
    if isinstance(p, jax.core.Tracer):
        return jnp.where((p >= 0) & (p <= 1), p, jnp.nan)
    if not 0 <= np.asarray(p) <= 1:
        raise InputError(f"The probability of {op.name} must lie between 0 and 1, not {p}.")
    return p


def _norm_keeping(array: Any, ndim: int, op: Operator) -> Any:
    """Amplitudes, a matrix or Kraus operators, which must keep the norm: the light cone relies on it.

    A traced value cannot be refused, so it turns into NaN.
    """
    if array.shape[-1] != 2 ** len(op.wires):
        raise InputError(f"{op.name} does not act on qubits; use one of PennyLane's own devices.")
    width = 1 if ndim == 1 else array.shape[-1]
    traced = isinstance(array, jax.core.Tracer)
    columns = (array if traced else np.asarray(array)).reshape(*array.shape[:-ndim], -1, width)
    adjoint = columns.conj().swapaxes(-1, -2)
    products = jnp.matmul(adjoint, columns, precision=HIGHEST) if traced else adjoint @ columns
    wrong = (abs(products - np.eye(width)) > _NORM_TOLERANCE).any(axis=(-1, -2))
    if traced:
        return array * jnp.where(wrong, jnp.nan, 1).reshape(*wrong.shape, *[1] * ndim)
    if wrong.any():
        fault = {1: "normalised; pass normalize=True", 2: "unitary", 3: "trace-preserving"}[ndim]
        if isinstance(op, qml.ControlledQubitUnitary):
            fault += (
                ". qml.metric_tensor builds such a gate from the generator of CRY or a similar gate; "
                "give it allow_nonunitary=False, which is exact too"
            )
        raise InputError(f"This {op.name} is not {fault}.")
    return array
