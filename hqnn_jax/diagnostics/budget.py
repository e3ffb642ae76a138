"""What training would cost on quantum hardware, and which gates a gradient has to pass through."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import pennylane as qml
from jax.custom_derivatives import SymbolicZero
from pennylane.operation import Operator

from hqnn_jax.circuits.circuit import AnyCircuit
from hqnn_jax.circuits.execution import noisy_operations
from hqnn_jax.circuits.gates import expanded
from hqnn_jax.circuits.observables import commuting_groups, wires_of, words_of
from hqnn_jax.circuits.processor import routing_sentence
from hqnn_jax.circuits.shift import shift_rules, shiftable
from hqnn_jax.errors import InputError, check_choice, check_count
from hqnn_jax.models import VQC, ParallelHybrid, QuantumLayer, SerialHybrid, skipping_circuits
from hqnn_jax.models.inspection import LayerUse, as_model, quantum_layers, trace_layout
from hqnn_jax.models.layers import replacing_circuits
from hqnn_jax.simulation.device import GateLayer

_PRICES = {
    "parameter-shift": "exact",
    "hadamard": "exact, but needs one more qubit, coupled to all the others",
    "spsa": "approximate: one random direction a step, so it takes more steps",
    "adjoint": "exact, but only on a simulator",
}


class Alternative(NamedTuple):
    """A cheaper method: its circuits, how many times fewer they are, and what it gives up."""

    method: str
    circuits: int
    factor: float
    price: str


@dataclass(frozen=True)
class Budget:
    """Circuits on hardware. `forward`, `weight_gradients` and `input_gradients` are for one row and step.

    They include the measurement groups. A gate that holds both a weight and an input counts as a weight's.
    `routing` says how each quantum layer was placed on its named device.
    """

    method: str
    n_samples: int
    steps: int
    measurement_groups: int
    forward: int
    weight_gradients: int
    input_gradients: int
    shots_per_circuit: int | None
    alternatives: tuple[Alternative, ...] = ()
    routing: tuple[dict[str, Any], ...] = ()

    @property
    def circuits(self) -> int:
        """The circuits of the whole training."""
        return self.n_samples * self.steps * (self.forward + self.weight_gradients + self.input_gradients)

    @property
    def shots(self) -> int | None:
        """The shots of the whole training, or None where each circuit is taken as exact."""
        return None if self.shots_per_circuit is None else self.circuits * self.shots_per_circuit

    def hours(self, seconds_per_circuit: float) -> float:
        """The time on a machine that runs one circuit, with all its shots, in that many seconds."""
        if not seconds_per_circuit > 0:
            raise InputError(f"seconds_per_circuit must be above 0, not {seconds_per_circuit!r}.")
        return self.circuits * seconds_per_circuit / 3600

    def __str__(self) -> str:
        lines = {
            "method": self.method,
            "for each row": f"{self.forward:,} forward + {self.weight_gradients:,} for weights + "
            f"{self.input_gradients:,} for inputs, in {self.measurement_groups} measurement group(s)",
            "circuits": f"{self.circuits:,} ({self.n_samples:,} rows × {self.steps:,} steps)",
            **({} if self.shots is None else {"shots": f"{self.shots:,}"}),
            **({"routing": routing_sentence(self.routing)} if self.routing else {}),
            **{
                f"or {a.method}": f"{a.circuits:,}, {a.factor:.1f}× fewer; {a.price}"
                for a in self.alternatives
            },
        }
        return "\n".join(f"{name:14}{value}" for name, value in lines.items())


def plan(
    model: nn.Module | AnyCircuit,
    *,
    n_samples: int = 1,
    steps: int = 1,
    method: str = "parameter-shift",
    shots: int | None = None,
    observable: Any = None,
    n_features: int | None = None,
) -> Budget:
    """Count the circuits and shots of `steps` gradient steps on `n_samples` rows each. Nothing is simulated.

    Args:
        method: "parameter-shift", "hadamard", "spsa" (two passes a step) or "adjoint" (simulators only).
        shots: for each circuit. The default is that of the model's backend.
        observable: a Pauli sum, or a list of them, to measure in place of the circuit's readout.

    >>> from hqnn_jax.circuits import Circuit
    >>> from hqnn_jax.models import SerialHybrid
    >>> budget = plan(SerialHybrid(Circuit(4, 2)), n_samples=256, steps=100)
    >>> budget.forward, budget.weight_gradients, budget.input_gradients, budget.circuits
    (1, 48, 8, 1459200)
    """
    check_choice("method", method, _PRICES)
    check_count("n_samples", n_samples)
    check_count("steps", steps)
    model, n_features = as_model(model, n_features)
    layers, encoded = quantum_layers(model, n_features), encoded_layers(model, n_features)
    shots = _shots(layers, shots)
    groups, measured = zip(*(_measurement(layer.circuit, observable) for layer in layers), strict=True)

    def budget(method: str) -> Budget:
        parts = [0, 0, 0]
        for layer, n_groups, wires in zip(layers, groups, measured, strict=True):
            for index, count in enumerate(_circuits(layer, method, wires, layer.path in encoded)):
                parts[index] += count * n_groups * layer.runs_per_row
        return Budget(method, int(n_samples), int(steps), max(groups), parts[0], parts[1], parts[2], shots)

    budgets = {name: budget(name) for name in _PRICES}
    cost = budgets[method].circuits
    cheaper = [
        Alternative(name, other.circuits, cost / other.circuits, _PRICES[name])
        for name, other in budgets.items()
        if other.circuits < cost
    ]
    noises = [layer.backend.noise for layer in layers]
    routing = tuple(noise.processor.routing() for noise in noises if noise and noise.processor)
    return replace(budgets[method], alternatives=tuple(cheaper), routing=routing)


def _shots(layers: tuple[LayerUse, ...], shots: int | None) -> int | None:
    if shots is not None:
        check_count("shots", shots)
        return int(shots)
    if len({layer.backend.shots for layer in layers}) > 1:
        raise InputError("The model's quantum layers differ in their shots; pass one number as shots.")
    return layers[0].backend.shots


def _measurement(circuit: AnyCircuit, observable: Any) -> tuple[int, set[int]]:
    """The number of qubit-wise commuting groups, and the wires that they read."""
    if observable is None:
        own = words_of(circuit.observables)
        return len(commuting_groups(own)), set(wires_of(own))
    observables = observable if isinstance(observable, list | tuple) else [observable]
    if any(getattr(item, "pauli_rep", None) is None for item in observables):
        raise InputError(
            f"observable must be a sum of Pauli words, such as qml.X(0) + qml.Z(0), not {observable!r}."
        )
    words = [word for word in dict.fromkeys(word for item in observables for word in item.pauli_rep) if word]
    wires = {wire for word in words for wire in word}
    if not wires or not wires <= set(range(circuit.n_qubits)):
        raise InputError(
            f"observable must act on some of the wires 0 to {circuit.n_qubits - 1}, and no other."
        )
    return len(qml.pauli.compute_partition_indices([word.operation() for word in words], "qwc")), wires


def _circuits(layer: LayerUse, method: str, wires: set[int], encoded: bool) -> tuple[int, int, int]:
    """For one row and one measurement group: the forward pass, the weights' and the inputs' gradients."""
    if method == "adjoint":
        return 1, 0, 0
    if method == "spsa":
        return 0, 2, 0
    circuit = layer.circuit
    costs: list[Any] = []

    def angles(x: Any, weights: Any, scales: Any) -> list[Any]:
        ops = noisy_operations(circuit, None, x, weights, scales if circuit.input_scales else None)
        gates = shiftable(ops, keep_layers=True)
        if method == "hadamard":
            gates = expanded(gates, _takes_hadamard_test)
        arrays, costs[:] = [], []
        for gate, n_angles in _connected(gates, wires):
            arrays += gate.data
            for rule in shift_rules(gate):
                costs.append(None if rule is None else n_angles * (1 if method == "hadamard" else len(rule)))
        return arrays

    shapes = [(layer.n_inputs,), circuit.weight_shape, (circuit.n_uploads, layer.n_inputs)]
    x, *trained = (jax.ShapeDtypeStruct(shape, float) for shape in shapes)
    by_weight = differentiated(lambda trained: angles(jnp.zeros_like(x), *trained), trained)
    by_input = [False] * len(by_weight)
    if encoded:
        by_input = differentiated(lambda x: angles(x, *map(jnp.zeros_like, trained)), x)
    weights, inputs = [], []
    for cost, has_weight, has_input in zip(costs, by_weight, by_input, strict=True):
        if has_weight and not layer.frozen:
            weights.append(cost)
        elif has_input:
            inputs.append(cost)
    if None in weights + inputs:
        raise InputError("The circuit trains a matrix or a channel, which hardware cannot differentiate.")
    return 1, sum(weights), sum(inputs)


def _takes_hadamard_test(op: Operator) -> bool:
    return isinstance(op, GateLayer) or not op.data or (op.num_params == 1 and op.has_generator)


def _connected(gates: list[Operator], wires: set[int]) -> Iterator[tuple[Operator, int]]:
    """The gates with a path to a measured wire, as PennyLane runs no shifts for the others.

    Each comes with the number of such angles in one of its parameters, which for a layer is an array.
    """
    reached = set(wires)
    for gate in reversed(gates):
        if isinstance(gate, GateLayer):
            yield gate, len(reached.intersection(gate.wires)) * jnp.size(gate.data[0]) // len(gate.wires)
        elif not reached.isdisjoint(gate.wires):
            reached.update(gate.wires)
            yield gate, 1


# A search asks about hundreds of these, so they are not traced.
_HAS_ENCODER = {SerialHybrid: True, ParallelHybrid: True, VQC: False, QuantumLayer: False}


def differentiated(function: Callable[[Any], list[Any]], argument: Any) -> list[bool]:
    """For each array that `function` returns, whether JAX carries a derivative by `argument` to it."""
    found: list[bool] = []

    def mark(array: Any, index: int) -> Any:
        def note(primals: Any, tangents: Any) -> Any:
            found[index] = not isinstance(tangents[0], SymbolicZero)
            return primals[0], tangents[0]

        identity = jax.custom_jvp(lambda array: array)
        identity.defjvp(note, symbolic_zeros=True)
        return identity(array)

    def marked(argument: Any) -> list[Any]:
        arrays = function(argument)
        found.extend([False] * len(arrays))
        return [mark(array, index) for index, array in enumerate(arrays)]

    jax.eval_shape(lambda argument: jax.jvp(marked, (argument,), (argument,)), argument)
    return found


def encoded_layers(model: nn.Module, n_features: int) -> set[tuple[str, ...]]:
    """The paths of the quantum layers whose inputs depend on trainable parameters."""
    if type(model) in _HAS_ENCODER:
        return {layer.path for layer in trace_layout(model, n_features).layers if _HAS_ENCODER[type(model)]}
    paths: list[tuple[str, ...]] = []
    with skipping_circuits():
        variables = jax.eval_shape(lambda: model.init(jax.random.key(0), jnp.zeros((1, n_features))))

    def layer_inputs(params: Any) -> list[jax.Array]:
        inputs = []

        def stand_in(layer: QuantumLayer, x: jax.Array, run: Any) -> jax.Array:
            paths.append(layer.path)
            inputs.append(x)
            total = sum(leaf.sum() for leaf in jax.tree.leaves((x, layer.variables.get("params"))))
            return jnp.full((len(x), layer.circuit.n_readouts), total)

        others = jax.tree.map(jnp.zeros_like, dict(variables))
        with replacing_circuits(stand_in):
            x, key = jnp.zeros((1, n_features)), jax.random.key(0)
            model.apply({**others, "params": params}, x, rngs=key, mutable=True)
        return inputs

    flags = differentiated(layer_inputs, variables.get("params", {}))
    return {path for path, flag in zip(paths, flags, strict=True) if flag}
