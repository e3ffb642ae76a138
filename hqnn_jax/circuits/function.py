"""A whole circuit as one PennyLane function."""

import functools
import inspect
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from numbers import Real
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
from pennylane.operation import Operator, StatePrepBase

from hqnn_jax.circuits.gates import expanded, is_batchable, is_gate, name_of, recorded_script
from hqnn_jax.circuits.observables import Observable, observables_of, resolve_readout
from hqnn_jax.circuits.tracing import Trace, traced_digest
from hqnn_jax.errors import InputError, check_choice, check_count

MAX_QUBITS = 512
_MAX_NUMBERS = 60_000


@dataclass(frozen=True)
class CircuitFunction:
    """A circuit of your own, in which inputs and weights mix freely. It goes wherever a `Circuit` goes.

    Args:
        fn: a PennyLane function, called as `fn(x, weights, wires)` with one row. It applies gates, and may
            return `qml.expval` of Pauli observables. Which gates it applies must not depend on the values.
        weight_shape: the shape of the one array of weights.
        n_inputs: the numbers in a row; by default one for each qubit.
        readout: as in `Circuit`. It replaces what `fn` returns. With neither, it is ⟨Z⟩ on each wire.
        init: as in `Circuit`. "scaled" takes the first of several axes of the weights for the layers.
        separable: leave out every gate that joins wires.

    >>> def neuron(x, weights, wires):
    ...     qml.RY(weights[:2] @ x + weights[2], wires[0])
    ...     return qml.expval(qml.X(wires[0]))
    >>> CircuitFunction(neuron, n_qubits=1, n_inputs=2, weight_shape=(3,)).n_readouts
    1
    """

    fn: Callable[..., Any]
    _: KW_ONLY
    n_qubits: int
    weight_shape: tuple[int, ...]
    n_inputs: int = None  # type: ignore[assignment]
    readout: Any = None
    init: str | float | Callable[..., Any] = "scaled"
    separable: bool = False
    observables: tuple[Observable, ...] = field(init=False, repr=False)
    trace: Trace = field(init=False, repr=False)

    n_uploads = 1
    input_scales = False

    def __post_init__(self) -> None:
        _check_signature(self.fn)
        check_count("n_qubits", self.n_qubits, most=MAX_QUBITS)
        n_inputs = self.n_qubits if self.n_inputs is None else self.n_inputs
        check_count("n_inputs", n_inputs, most=_MAX_NUMBERS)
        check_init(self.init, ["scaled", "uniform"])
        settle = functools.partial(object.__setattr__, self)
        settle("n_qubits", int(self.n_qubits))
        settle("n_inputs", int(n_inputs))
        settle("weight_shape", _checked_shape(self.weight_shape))
        if self.readout is not None:
            settle("readout", resolve_readout(self.readout, self.n_qubits))
        settle("observables", observables_of(_tried_out(self), self.n_qubits))
        settle("trace", Trace(self.traced(renew=True), jax.enable_x64.value))

    @property
    def digest(self) -> str:
        """A hash of what `fn` and `init` traced to when the circuit was built."""
        return self.trace.digest

    def traced(self, *, renew: bool = False) -> str:
        """A hash of what they trace to now."""
        return digest_of(self, functools.partial(function_operations, self), renew)

    @property
    def n_readouts(self) -> int:
        """The numbers that come out."""
        return len(self.observables)


def digest_of(circuit: Any, gates: Callable[[Any, Any], list[Operator]], renew: bool) -> str:
    """A hash of a circuit's `gates(x, weights)`, its readout, and its `init` if that is a function."""

    def behavior(x: Any, weights: Any) -> Any:
        start = circuit.init(jax.random.key(0), weights.shape) if callable(circuit.init) else None
        return gates(x, weights), circuit.observables, start

    shapes = [(circuit.n_inputs,), circuit.weight_shape]
    return traced_digest(behavior, *(jax.ShapeDtypeStruct(shape, float) for shape in shapes), renew=renew)


def check_init(init: Any, names: Sequence[str]) -> None:
    """Raise unless `init` is one of `names`, a standard deviation or a function."""
    if isinstance(init, str):
        check_choice("init", init, names)
    elif not (callable(init) or (isinstance(init, Real) and 0 <= float(init) < math.inf)):
        raise InputError(f"init is a standard deviation, so it must be 0 or more, not {init!r}.")


def _check_signature(fn: Any) -> None:
    if isinstance(fn, qml.QNode):
        raise InputError("The backend chooses the device, so pass the function without @qml.qnode.")
    if not callable(fn) or not issubclass(type(fn), Hashable):
        raise InputError(f"A CircuitFunction wraps a function of (x, weights, wires), not {fn!r}.")
    signature = inspect.signature(fn)
    try:
        names = list(signature.bind(None, None, None).arguments)
    except TypeError:
        names = []
    swapped = {"weights", "params", "wires"}.intersection(names[:1]) or {"x", "inputs", "wires"}.intersection(
        names[1:2]
    )
    if not names or swapped:
        raise InputError(
            f"A circuit is called as fn(x, weights, wires), but {name_of(fn)} takes "
            f"({', '.join(signature.parameters)}); give it those three arguments, in that order."
        )


def _checked_shape(shape: Any) -> tuple[int, ...]:
    if isinstance(shape, dict) or callable(shape):
        raise InputError(f"weight_shape is the shape of one array, such as (2, 4, 3), not {shape!r}.")
    sizes = tuple(shape) if isinstance(shape, list | tuple) else (shape,)
    for size in sizes:
        check_count("A size in weight_shape", size, least=0)
    sizes = tuple(map(int, sizes))
    check_count("The number of weights", math.prod(sizes), least=0, most=_MAX_NUMBERS)
    return sizes


def _tried_out(circuit: CircuitFunction) -> str | tuple[str, ...]:
    """Call the function on numbers and on tracers, so that a mistake shows now. Returns its readout."""
    x, weights = np.linspace(0.1, 0.9, circuit.n_inputs), np.full(circuit.weight_shape, 0.5)
    readouts = []

    def call(x: Any, weights: Any) -> None:
        script, returned = _script(circuit, x, weights)
        _check_operations(script.operations, name_of(circuit.fn))
        named = (returned if script.measurements else "all") if circuit.readout is None else circuit.readout
        readouts.append(resolve_readout(named, circuit.n_qubits))

    # NumPy refuses an index past the end of an array, where JAX would take the last entry.
    with jax.ensure_compile_time_eval():
        call(x, weights)
    jax.eval_shape(call, x, weights)
    return readouts[0]


def _check_operations(ops: Sequence[Operator], name: str) -> None:
    used: set[int] = set()
    for op in ops:
        if isinstance(op, qml.ops.MidMeasure):
            raise InputError(f"{name} measures in mid-circuit; use a controlled gate in place of qml.cond.")
        if isinstance(op, qml.operation.CV | qml.DisplacementEmbedding | qml.SqueezingEmbedding):
            raise InputError(f"{name} applies {op.name}, which acts on modes of light and not on qubits.")
        if isinstance(op, StatePrepBase) and used.intersection(op.wires):
            raise InputError(f"{name} loads a state onto wires that are in use; {op.name} must come first.")
        if op.batch_size is not None:
            raise InputError(
                f"{name} gives {op.name} {op.batch_size} values where it takes one; x is a single row, so "
                "pick one entry, as in x[0], and check weight_shape."
            )
        used.update(op.wires)


def _script(circuit: CircuitFunction, x: Any, weights: Any) -> tuple[qml.tape.QuantumScript, Any]:
    def apply(wires: list[int]) -> Any:
        return circuit.fn(x, weights, wires)

    given = f"x of shape {x.shape} and weights of shape {weights.shape}"
    try:
        return recorded_script(apply, range(circuit.n_qubits), name_of(circuit.fn), given)
    except InputError as error:
        # Inspecting passes NumPy arrays, which are far quicker, but lack JAX's `.at`.
        if isinstance(error.__cause__, AttributeError) and np.ndarray in (type(x), type(weights)):
            return _script(circuit, jnp.asarray(x), jnp.asarray(weights))
        raise


class _Batching(NamedTuple):
    """The operations to decompose, as they hold the row; then the values of the gates that hold it."""

    opened: tuple[bool, ...]
    per_row: tuple[bool, ...]
    possible: bool


def function_operations(circuit: CircuitFunction, x: Any, weights: Any) -> list[Operator]:
    """The function's operations. `x` may have a batch axis if `function_takes_batches`."""
    if x.ndim == 1:
        return _script(circuit, x, weights)[0].operations
    batching, structures = _batching(circuit), []

    def values(row: Any) -> list[Any]:
        leaves, structure = jax.tree.flatten(_gates(circuit, batching.opened, row, weights))
        structures.append(structure)
        return leaves

    # Gates that hold only weights get no batch axis, so that an engine computes them once for all rows.
    leaves = jax.vmap(values, out_axes=[0 if own else None for own in batching.per_row])(x)
    return list(jax.tree.unflatten(structures[0], leaves))


def function_takes_batches(circuit: CircuitFunction) -> bool:
    """Whether some gate holds the row, and each such gate accepts a batch of values."""
    return _batching(circuit).possible


def _gates(circuit: CircuitFunction, opened: Sequence[bool], row: Any, weights: Any) -> list[Operator]:
    gates = []
    for op, holds_row in zip(function_operations(circuit, row, weights), opened, strict=True):
        gates += expanded([op], lambda op: is_gate(op) or is_batchable(op)) if holds_row else [op]
    return gates


@functools.lru_cache(maxsize=256)
def _batching(circuit: CircuitFunction) -> _Batching:
    opened = tuple(
        any(own) for _, own in _holding_row(circuit, functools.partial(function_operations, circuit))
    )
    gates = _holding_row(circuit, functools.partial(_gates, circuit, opened))
    varying = [batchable for batchable, own in gates if any(own)]
    return _Batching(opened, tuple(flag for _, own in gates for flag in own), bool(varying) and all(varying))


def _holding_row(
    circuit: CircuitFunction, build: Callable[[Any, Any], list[Operator]]
) -> list[tuple[bool, list[bool]]]:
    """For each operation, whether it accepts a batch, and which of its values depend on the row."""
    batchable: list[bool] = []
    per_row: list[list[bool]] = []
    identity = jax.custom_batching.custom_vmap(lambda row, values: row)

    @identity.def_vmap
    def note(size: int, in_batched: Any, rows: Any, values: Any) -> Any:
        per_row[:] = in_batched[1]
        return rows, True

    def one_row(row: Any, weights: Any) -> Any:
        ops = build(row, weights)
        batchable[:] = map(is_batchable, ops)
        return identity(row, [jax.tree.leaves(op) for op in ops])

    shapes = [(2, circuit.n_inputs), circuit.weight_shape]
    jax.eval_shape(jax.vmap(one_row, (0, None)), *(jax.ShapeDtypeStruct(shape, float) for shape in shapes))
    return list(zip(batchable, per_row, strict=True))
