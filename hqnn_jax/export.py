"""A trained circuit, for use outside this package: as a QNode, or as OpenQASM."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pennylane as qml
from pennylane.operation import Operator

from hqnn_jax.circuits import Backend
from hqnn_jax.circuits.backend import open_device
from hqnn_jax.circuits.circuit import AnyCircuit, batches_rows, check_width
from hqnn_jax.circuits.execution import noisy_operations
from hqnn_jax.circuits.gates import expanded, is_gate
from hqnn_jax.circuits.inert import generic_point
from hqnn_jax.circuits.observables import Word, as_operator, as_text, commuting_groups, words_of
from hqnn_jax.circuits.standard_gates import StandardGate, in_standard_gates
from hqnn_jax.errors import InputError, check_count
from hqnn_jax.models.inspection import LayerUse, as_model, call_of, layer_weights, quantum_layers
from hqnn_jax.simulation.arrays import in_float64
from hqnn_jax.training import TrainedModel
from hqnn_jax.training.forward import mode, random_streams
from hqnn_jax.training.model import in_own_precision, prepared_rows

__all__ = ["as_qnode", "circuit_angles", "circuit_inputs", "to_openqasm"]

_TO_Z_BASIS = {"X": ["h"], "Y": ["sdg", "h"], "Z": []}


class TrainedLayer(NamedTuple):
    """A quantum layer with its model, and its weights and any input scales in float64."""

    trained: TrainedModel
    use: LayerUse
    weights: np.ndarray
    scales: np.ndarray | None


def circuit_inputs(model: Any, X: Any, *, layer: int | None = None) -> np.ndarray:
    """What the circuit gets for raw rows, after the preprocessing and the encoder: (rows, n_inputs).

    Args:
        model: A `TrainedModel` or a fitted estimator.
        X: Rows as `predict` takes them.
        layer: Which of several quantum layers, counted from 0 in the order of their calls.
    """
    return layer_inputs(trained_layer(model, layer), X)


def trained_layer(model: Any, layer: int | None) -> TrainedLayer:
    trained = getattr(model, "trained_model_", model)
    if not isinstance(trained, TrainedModel):
        raise InputError(
            f"A trained model is needed, not a {type(model).__name__}; pass a fitted estimator, the result "
            "of train_model or load_model, or TrainedModel(model=..., params=..., n_features=...)."
        )
    trained.check_usable()
    use = chosen_layer(quantum_layers(trained.model, trained.n_features), layer)
    with in_own_precision(trained):
        arrays = layer_weights(trained.model, trained.n_features, use, trained.params)
    return TrainedLayer(trained, use, *jax.tree.map(lambda array: np.asarray(array, np.float64), arrays))


def chosen_layer(layers: Sequence[LayerUse], layer: int | None) -> LayerUse:
    if layer is None and len(layers) > 1:
        raise InputError(f"The model has {len(layers)} quantum layers; choose one, as in layer=0.")
    check_count("layer", layer or 0, least=0, most=len(layers) - 1)
    return layers[layer or 0]


def layer_inputs(layer: TrainedLayer, X: Any) -> np.ndarray:
    trained = layer.trained
    if layer.use.runs_per_row != 1:
        raise InputError(
            f"The model runs this circuit {layer.use.runs_per_row} times for each row, so a row has no one "
            "set of inputs; call as_qnode(model) on the inputs of each run."
        )
    with in_own_precision(trained):
        x = jnp.asarray(prepared_rows(trained, X), float)
        options = mode(trained.model, train=False) | {"rngs": random_streams(jax.random.key(0))}
        return np.asarray(call_of(trained.model, trained.params, x, layer.use, options)[0], np.float64)


def as_qnode(
    model: Any, *, device: Any = None, layer: int | None = None, n_features: int | None = None
) -> qml.QNode:
    """The model's circuit in plain gates, without the backend's noise and shots.

    The QNode is called as `node(x, weights=None, scales=None)` and returns a tuple of the readouts. `x` is a
    row of `circuit_inputs`, or a batch of them. The weights and input scales default to the trained ones.

    Args:
        model: A `TrainedModel` or a fitted estimator; or a module or a circuit, which brings no weights.
        device: A PennyLane device or its name; by default the model's.
        layer: Which of several quantum layers, counted from 0 in the order of their calls.
        n_features: The width of a row, for an untrained module that has no field `circuit`.

    >>> from hqnn_jax.circuits import Circuit
    >>> node = as_qnode(Circuit(2, 1, entangler="hardware_efficient"))
    >>> print(qml.draw(node)([0.1, 0.2], [[0.3, 0.4]]))
    0: ──RX(0.10)─╭●──RY(0.30)─┤  <Z>
    1: ──RX(0.20)─╰Z──RY(0.40)─┤  <Z>
    """
    if isinstance(model, nn.Module | AnyCircuit):
        use, weights, scales = chosen_layer(quantum_layers(*as_model(model, n_features)), layer), None, None
    else:
        _, use, weights, scales = trained_layer(model, layer)
    chosen = use.backend.device if device is None else device
    if not isinstance(chosen, qml.devices.Device):
        chosen = open_device(Backend(chosen), use.circuit.n_qubits)
    return qml.QNode(_quantum_function(use.circuit, weights, scales), chosen)


def _quantum_function(settings: AnyCircuit, own_weights: Any, own_scales: Any) -> Callable[..., Any]:
    def circuit(x: Any, weights: Any = None, scales: Any = None) -> tuple[Any, ...]:
        weights = own_weights if weights is None else weights
        scales = own_scales if scales is None else scales
        arrays = [np.asarray(a, float) if isinstance(a, list | tuple) else a for a in (x, weights, scales)]
        for gate in _gates(settings, *arrays):
            qml.apply(gate)
        return tuple(qml.expval(as_operator(observable)) for observable in settings.observables)

    return circuit


def _gates(circuit: AnyCircuit, x: Any, weights: Any, scales: Any) -> list[Operator]:
    if weights is None or tuple(weights.shape) != circuit.weight_shape:
        raise InputError(
            f"Call this QNode as node(x, weights), with weights of shape {circuit.weight_shape}."
        )
    if qml.math.ndim(x) != 1 and not (qml.math.ndim(x) == 2 and batches_rows(circuit)):
        raise InputError(f"This QNode takes one row of {circuit.n_inputs} inputs; use jax.vmap for several.")
    check_width(circuit, x.shape[-1])
    if scales is not None and not (circuit.input_scales and len(scales) == circuit.n_uploads):
        raise InputError("scales holds one row for each layer, and needs Circuit(input_scales=True).")
    return expanded(noisy_operations(circuit, None, x, weights, scales), is_gate)


def to_openqasm(
    model: Any, row: Any = None, *, readout_group: int | None = None, layer: int | None = None
) -> str:
    """The trained circuit as an OpenQASM 3 program of standard gates, without the backend's noise.

    Args:
        model: A `TrainedModel` or a fitted estimator.
        row: One raw row, as `predict` takes it. Without it, each angle that depends on the row is an input
            of the program, and `circuit_angles` gives their values.
        readout_group: Which program, from 0, if the readouts measure a wire in different bases.
        layer: Which of several quantum layers, counted from 0 in the order of their calls.
    """
    chosen = trained_layer(model, layer)
    circuit = chosen.use.circuit
    words = _chosen_group(circuit, readout_group)
    if row is None:
        gates, angles = _lowered(chosen, generic_point(circuit, chosen.use.n_inputs, seed=0)[0][:1])
    else:
        gates, angles = _lowered(chosen, layer_inputs(chosen, _as_table(row)))
        _check_finite(angles)
    names = _names(angles) if row is None else []
    values = iter(names or map(repr, angles[0].tolist()))
    letters = sorted({factor for word in words for factor in word})
    gates += [StandardGate(name, (wire,)) for wire, letter in letters for name in _TO_Z_BASIS[letter]]
    lines = [
        "OPENQASM 3.0;",
        'include "stdgates.inc";',
        *_legend(circuit, words),
        *(f"input float[64] {name};" for name in names),
        f"qubit[{circuit.n_qubits}] q;",
        f"bit[{circuit.n_qubits}] c;",
        *(_statement(gate, values) for gate in gates),
        *(f"c[{wire}] = measure q[{wire}];" for wire, _ in letters),
    ]
    return "\n".join(lines) + "\n"


def circuit_angles(model: Any, X: Any, *, layer: int | None = None) -> pd.DataFrame:
    """For each raw row of `X`, the inputs of the program `to_openqasm(model)`, under their names there."""
    chosen = trained_layer(model, layer)
    angles = _lowered(chosen, layer_inputs(chosen, X))[1]
    _check_finite(angles)
    return pd.DataFrame(
        angles, columns=_names(angles), index=X.index if isinstance(X, pd.DataFrame) else None
    )


def _chosen_group(circuit: AnyCircuit, group: int | None) -> list[Word]:
    groups = commuting_groups(words_of(circuit.observables))
    if group is None and len(groups) > 1:
        listed = "; ".join(f"{number} measures {_listed(words)}" for number, words in enumerate(groups))
        raise InputError(
            f"The readouts need {len(groups)} programs, as they measure a wire in different bases: {listed}. "
            "Choose one with readout_group=0 (--readout-group 0)."
        )
    check_count("readout_group", group or 0, least=0, most=len(groups) - 1)
    return groups[group or 0]


def _as_table(row: Any) -> Any:
    if isinstance(row, pd.Series):
        return row.to_frame().T.infer_objects()
    table = np.array([row], dtype=object) if np.ndim(row) == 1 else row
    if np.shape(table)[:1] != (1,):
        raise InputError(
            f"A program holds one row, not the shape {np.shape(row)}; pick one, or leave out the row and "
            "take the inputs of many from circuit_angles."
        )
    return table


def _lowered(layer: TrainedLayer, inputs: np.ndarray) -> tuple[list[StandardGate], np.ndarray]:
    """The circuit in standard gates, and for each row of `inputs` the angles that depend on it."""
    gates: list[StandardGate] = []

    def varying_angles(x: jax.Array) -> jax.Array:
        ops = in_standard_gates(noisy_operations(layer.use.circuit, None, x, layer.weights, layer.scales))
        # Outside `jit`, only what depends on the mapped row is traced. So no row gets gates of its own.
        gates[:] = map(StandardGate.of, ops)
        return jnp.array([a for op in ops for a in op.data if isinstance(a, jax.core.Tracer)], float)

    angles = in_float64(lambda: np.asarray(jax.vmap(varying_angles)(jnp.asarray(inputs))))
    if not np.isfinite([angle for gate in gates for angle in gate.angles if angle is not None]).all():
        raise InputError("The trained weights give an angle that is not finite; train again.")
    return gates, angles


def _check_finite(angles: np.ndarray) -> None:
    if (bad := ~np.isfinite(angles).all(axis=1)).any():
        raise InputError(
            f"Row {bad.argmax() + 1:,} gives an angle that is not finite; check the circuit on it."
        )


def _names(angles: np.ndarray) -> list[str]:
    """Of equal length, since Qiskit orders a circuit's parameters by name."""
    count = angles.shape[1]
    return [f"angle_{index:0{len(str(count - 1))}}" for index in range(count)]


def _statement(gate: StandardGate, varying: Iterator[str]) -> str:
    angles = ", ".join(next(varying) if angle is None else repr(angle) for angle in gate.angles)
    qubits = ", ".join(f"q[{wire}]" for wire in gate.wires) or "q"
    return f"{gate.name}({angles}) {qubits};" if angles else f"{gate.name} {qubits};"


def _legend(circuit: AnyCircuit, words: Sequence[Word]) -> Iterator[str]:
    yield f"// Measures {_listed(words)}."
    yield "// Each is the mean product of its wires' bits in c, with 0 read as +1 and 1 as -1."
    for index, observable in enumerate(circuit.observables):
        yield f"// readout {index} = {as_text(observable)}"


def _listed(words: Sequence[Word]) -> str:
    return ", ".join(as_text(((1.0, word),)) for word in words)
