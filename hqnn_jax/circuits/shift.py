"""The parameter-shift rule as one loop over shifts, so the circuit is traced twice and not once per shift."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
from jax.custom_derivatives import SymbolicZero
from pennylane.exceptions import ParameterFrequenciesUndefinedError
from pennylane.operation import Channel, Operator

from hqnn_jax.circuits.gates import expanded, is_gate
from hqnn_jax.circuits.noise import is_fixed_channel
from hqnn_jax.errors import InputError
from hqnn_jax.simulation.adapter.derivatives import innermost
from hqnn_jax.simulation.device import GateLayer

Rule = np.ndarray  # One row of (coefficient, shift) for each circuit that the derivative takes.


def shiftable(operations: Iterable[Operator], *, keep_layers: bool = False) -> list[Operator]:
    """One row's `operations` as gates that a device can differentiate by running more circuits."""

    def keep(op: Operator) -> bool:
        if isinstance(op, GateLayer):
            return keep_layers
        return is_gate(op) and (isinstance(op, Channel) or all(rule is not None for rule in shift_rules(op)))

    gates = []
    with qml.QueuingManager.stop_recording():
        for op in operations:
            real_state = isinstance(op, qml.StatePrep) and not jnp.iscomplexobj(op.data[0])
            gates += _loading_rotations(op.data[0], op.wires) if real_state else [op]
    return expanded(gates, keep)


def shift_rules(op: Operator) -> list[Rule | None]:
    """The rule for each of the operation's parameters, or None where it has none."""
    if isinstance(op, GateLayer):
        return [_rule((1,))]
    if isinstance(innermost(op), qml.ops.Exp) and op.has_decomposition:
        # PennyLane fails to find the generator of some evolutions. Their gates have rules.
        return [None] * len(op.data)
    try:
        return [_rule(tuple(frequencies)) for frequencies in op.parameter_frequencies] if op.data else []
    except (ParameterFrequenciesUndefinedError, AttributeError, TypeError):
        return [None] * len(op.data)


def with_parameter_shift(
    evaluate: Callable[[list[Operator], Any, Any], jax.Array], gates: list[Operator], key: Any, level: Any
) -> jax.Array:
    """`evaluate(gates, key, level)`, differentiated by evaluating it at shifted angles with fresh keys."""
    values, structure = jax.tree.flatten(gates)
    rules: list[Any] = [rule for gate in gates for rule in shift_rules(gate)]

    is_fixed = [is_fixed_channel(gate) for gate in gates for _ in jax.tree.leaves(gate)]
    fixed = {i: value for i, value in enumerate(values) if is_fixed[i]}

    def at(values: Sequence[Any], key: Any, level: Any) -> jax.Array:
        values = [fixed.get(i, value) for i, value in enumerate(values)]
        with qml.QueuingManager.stop_recording():
            return evaluate(jax.tree.unflatten(structure, values), key, level)

    def derivative(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
        values, key, level = primals
        moving = [i for i, tangent in enumerate(tangents[0]) if not isinstance(tangent, SymbolicZero)]
        if any(rules[i] is None for i in moving) or not isinstance(tangents[2], SymbolicZero | None):
            raise InputError(
                "The parameter-shift rule differentiates only by the angles of gates; for a noise level "
                "or a matrix, or noise that depends on an angle, use diff_method='backprop'."
            )
        starts = dict(zip(moving, np.cumsum([0, *(jnp.size(values[i]) for i in moving)]), strict=False))
        terms = [
            (starts[i] + k, *term) for i in moving for k in range(jnp.size(values[i])) for term in rules[i]
        ]
        positions, coefficients, shifts = np.reshape(terms, (-1, 3)).T

        def shifted(term: Any) -> jax.Array:
            number, position, shift = term
            moved = list(values)
            for i in moving:
                here = starts[i] + np.arange(jnp.size(values[i])).reshape(jnp.shape(values[i]))
                moved[i] = values[i] + jnp.where(here == position, shift, 0)
            return at(moved, None if key is None else jax.random.fold_in(key, number), level)

        results = jax.lax.map(shifted, (np.arange(len(terms)), positions.astype(int), shifts))
        steps = jnp.concatenate([jnp.ravel(tangents[0][i]) for i in moving])[positions.astype(int)]
        return at(*primals), jnp.matmul(coefficients * steps, results, precision="highest")

    function = jax.custom_jvp(at)
    function.defjvp(derivative, symbolic_zeros=True)
    return function(values, key, level)


@functools.cache
def _rule(frequencies: tuple[float, ...]) -> Any:
    return qml.gradients.generate_shift_rule(frequencies) if frequencies else np.zeros((0, 2))


def _loading_rotations(state: jax.Array, wires: qml.wires.Wires) -> list[Operator]:
    """A real state as a tree of RY rotations. PennyLane's own has NaN gradients at zero amplitudes."""
    gates = []
    for depth in reversed(range(len(wires))):
        left, right = jnp.unstack(jnp.reshape(state, (-1, 2)), axis=1)
        empty = (left == 0) & (right == 0)
        left = jnp.where(empty, 1, left)
        angles = 2 * jnp.arctan2(right, left)
        state = jnp.where(empty, 0, jnp.hypot(left, right))
        if depth:
            gates.append(qml.SelectPauliRot(angles, wires[:depth], wires[depth], rot_axis="Y"))
        else:
            gates.append(qml.RY(angles[0], wires[0]))
    return gates[::-1]
