"""A trained circuit as its exact sum. The readout goes backwards through the gates, with free inputs.

Each Pauli string carries a product of cosines and sines. Where the strings grow too many, the smallest are
dropped. No string's mean exceeds 1, so the sum of their coefficients bounds the error for every input.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from hqnn_jax.circuits.execution import noisy_operations
from hqnn_jax.circuits.gates import expanded
from hqnn_jax.circuits.readout import Reading, readings
from hqnn_jax.circuits.routing import count_wires
from hqnn_jax.explanation.formula import Angle, Formula
from hqnn_jax.export import TrainedLayer
from hqnn_jax.simulation.adapter.lowering import Lowering, is_native
from hqnn_jax.simulation.arrays import in_float64
from hqnn_jax.simulation.engines.algebra import DENSE, clifford_matrix, gate_terms, transfer_matrix
from hqnn_jax.simulation.engines.polynomials import packed
from hqnn_jax.simulation.program import CLIFFORDS, PAULI_CHANNEL, ROTATIONS, Gate, Parameters, Slot, X, Y, Z

# These keep an expansion within about ten seconds and a gigabyte.
MOST_STRINGS = 200_000
_MOST_LETTERS, _MOST_LETTER_STEPS, _MOST_PROBED_GATES = 20_000_000, 200_000_000, 1_000_000
_ROUND_OFF = 1e-12
_LETTERS = {"X": X, "Y": Y, "Z": Z}
_N_CHECKS = 4


class _Step(NamedTuple):
    """What a gate makes of each letter or pair of letters: one matrix, or those of 1, cosine and sine."""

    wires: tuple[int, ...]
    matrices: Sequence[np.ndarray]
    angle: Angle | None = None


def expand(
    layer: TrainedLayer, head: np.ndarray, bias: np.ndarray, most: int = MOST_STRINGS
) -> Formula | None:
    """The sum for `readouts @ head + bias`. None if the circuit's inputs or gates give no such sum."""
    circuit, noise = layer.use.circuit, layer.use.backend.noise
    reading, *others = readings(circuit, noise)
    steps = None if others or reading.ops else in_float64(lambda: _steps(layer))
    if steps is None:
        return None
    n_wires = count_wires(circuit, noise)
    steps = _joined([*steps, *_misreadings(reading, circuit.n_qubits)])
    angles = list(dict.fromkeys(step.angle for step in steps if step.angle))
    # A row holds each wire's letter, and then the power of each factor.
    terms = [
        (factor * weights, word)
        for own, weights in zip(circuit.observables, head, strict=True)
        for factor, word in own
    ]
    rows = np.zeros((len(terms), n_wires + 2 * len(angles)), np.uint8)
    coefficients = np.array([c for c, _ in terms])
    for row, (_, word) in zip(rows, terms, strict=True):
        row[[wire for wire, _ in word]] = [_LETTERS[letter] for _, letter in word]
    n_splitting = sum(len(step.wires) == 1 for step in steps)
    most = min(most, min(_MOST_LETTERS, _MOST_LETTER_STEPS // max(n_splitting, 1)) // rows.shape[1])
    firsts = {wire: place for place, step in reversed(list(enumerate(steps))) for wire in step.wires}
    rows, coefficients = _on_zeros(
        rows, coefficients, [wire for wire in range(n_wires) if wire not in firsts]
    )
    dropped = np.zeros(len(bias))
    for place, step in reversed(list(enumerate(steps))):
        power = n_wires + 2 * angles.index(step.angle) if step.angle else 0
        rows, coefficients = _through(step, rows, coefficients, power)
        rows, coefficients = _on_zeros(rows, coefficients, [w for w in step.wires if firsts[w] == place])
        if len(step.wires) == 1:
            rows, coefficients = _merged(rows, coefficients)
            sizes = abs(coefficients).max(axis=1)
            kept = sizes > max(
                _ROUND_OFF, np.partition(sizes, -most - 1)[-most - 1] if len(sizes) > most else 0
            )
            dropped += abs(coefficients[~kept]).sum(axis=0)
            rows, coefficients = rows[kept], coefficients[kept]
    rows, coefficients = _merged(
        np.vstack([np.zeros(rows.shape[1], np.uint8), rows]), np.vstack([bias, coefficients])
    )
    return Formula(angles, _factors(rows[:, n_wires:]), coefficients, dropped)


def _through(
    step: _Step, rows: np.ndarray, coefficients: np.ndarray, power: int
) -> tuple[np.ndarray, np.ndarray]:
    later, parts = rows[:, step.wires] @ np.array([4, 1], np.uint8)[-len(step.wires) :], []
    for kind, matrix in enumerate(step.matrices):
        parent, earlier = np.nonzero((abs(matrix) > _ROUND_OFF)[later])
        own = rows[parent]
        own[:, step.wires] = np.column_stack(np.divmod(earlier, 4))[:, -len(step.wires) :]
        if kind:
            own[:, power + kind - 1] += 1
        parts.append((own, coefficients[parent] * matrix[later[parent], earlier, None]))
    return np.concatenate([own for own, _ in parts]), np.concatenate([own for _, own in parts])


def _on_zeros(rows: np.ndarray, coefficients: np.ndarray, wires: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """These wires have no earlier gate, and on |0⟩ only I and Z have a mean, which is 1."""
    kept = ~np.isin(rows[:, wires], (X, Y)).any(axis=1)
    rows = rows[kept]
    rows[:, wires] = 0
    return rows, coefficients[kept]


def _merged(rows: np.ndarray, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    keys = np.ascontiguousarray(rows).view(f"V{rows.shape[1]}")[:, 0]
    _, first, target = np.unique(keys, return_index=True, return_inverse=True)
    return rows[first], np.column_stack([np.bincount(target, each, len(first)) for each in coefficients.T])


def _factors(powers: np.ndarray) -> np.ndarray:
    """From each factor's power to the list of a term's factors."""
    names = np.arange(1, powers.shape[1] + 1, dtype=np.int32)
    rounds = [packed(np.where(powers > done, names, 0)) for done in range(powers.max(initial=0))]
    return packed(np.column_stack([np.zeros(len(powers), np.int32), *rounds]))


def _steps(layer: TrainedLayer) -> list[_Step] | None:
    """The gates at a few rows show which inputs each angle follows, and how."""
    n_inputs, random = layer.use.n_inputs, np.random.default_rng(0)
    checks = random.uniform(-3, 3, (_N_CHECKS, n_inputs))
    gates, first = _lowered(layer, checks[0])
    if len(gates) * n_inputs > _MOST_PROBED_GATES or layer.use.circuit.n_uploads > np.iinfo(np.uint8).max:
        return None
    probes = np.vstack([checks, checks[0] + np.diag(random.uniform(0.5, 1, n_inputs))])
    if any(
        gate.name == "State" or (len(gate.wires) > 1 and gate.name in ("Matrix", "Kraus")) for gate in gates
    ):
        return None
    values = [first, *(_lowered(layer, row)[1] for row in probes[1:])]
    steps = []
    for gate, own in zip(gates, map(np.array, zip(*values, strict=True)), strict=True):
        if not (moves := abs(own - own[0]).reshape(len(own), -1).max(axis=1) > _ROUND_OFF).any():
            steps.append(_Step(gate.wires, [_fixed_matrix(gate, own[0])]))
            continue
        inputs = tuple(np.flatnonzero(moves[_N_CHECKS:]).tolist())
        if gate.name not in ROTATIONS or (found := _as_angle(own, probes, inputs)) is None:
            return None
        steps.append(
            _Step(gate.wires, [matrix for _, matrix in gate_terms(gate.name, None, False)], found[0])
        )
        steps.append(_Step(gate.wires, [_fixed_matrix(gate, found[1])]))
    return steps


def _lowered(layer: TrainedLayer, x: np.ndarray) -> tuple[list[Gate], list[Any]]:
    """The gates for one row, and the number or the array of each."""
    circuit, noise = layer.use.circuit, layer.use.backend.noise
    lowering = Lowering({wire: wire for wire in range(count_wires(circuit, noise))})
    ops = noisy_operations(circuit, noise, x, layer.weights, layer.scales)
    plain = expanded(ops, lambda op: is_native(op) or op.name == "StatePrep")
    gates = [gate for op in plain for gate in lowering.gates(op) if gate.wires]
    arrays = [np.asarray(array) for array in lowering.arrays]

    def value(gate: Gate) -> Any:
        if not isinstance(gate.value, Slot):
            return gate.value
        array = arrays[gate.value.array]
        return array if gate.name in DENSE else array.flat[gate.value.position]

    return gates, list(map(value, gates))


def _as_angle(values: np.ndarray, probes: np.ndarray, inputs: tuple[int, ...]) -> tuple[Angle, float] | None:
    """A multiple of the inputs' product, or of an input's square, and a constant."""
    for own in (inputs, inputs * 2):
        design = np.column_stack([probes[:, own].prod(axis=1), np.ones(len(probes))])
        scale, offset = solution = np.linalg.lstsq(design, values)[0]
        if abs(design @ solution - values).max() < 1e-9:
            return Angle(round(float(scale), 11), own), round(float(offset), 11)
    return None


def _fixed_matrix(gate: Gate, value: Any) -> np.ndarray:
    if gate.name in CLIFFORDS:
        return clifford_matrix(gate.name)
    if gate.name in ROTATIONS:
        return gate_terms(gate.name, float(value), False)[0][1]
    if gate.name == PAULI_CHANNEL:
        return np.diag(value.ravel())
    if gate.name in DENSE:
        table = Parameters((jnp.asarray(value)[None],))
        return np.asarray(transfer_matrix(gate._replace(value=Slot(0)), table))[..., 0]
    p = float(value)
    atoms = {
        "1": 1,
        "p": p,
        "1-p": 1 - p,
        "1-2p": 1 - 2 * p,
        "1-4p/3": 1 - 4 * p / 3,
        "sqrt(1-p)": (1 - p) ** 0.5,
    }
    return np.sum([atoms[atom] * matrix for atom, matrix in gate_terms(gate.name, None, False)], axis=0)


def _misreadings(reading: Reading, n_qubits: int) -> Iterator[_Step]:
    """A misread letter P is (1 − p01 − p10)·P + p10 − p01."""
    read = {factor for observable in reading.observables for _, word in observable for factor in word}
    for wire in range(n_qubits if reading.noise else 0):
        matrix = np.eye(4)
        for letter, row in _LETTERS.items():
            p01, p10 = reading.flips(None, wire, letter) if (wire, letter) in read else (0, 0)
            matrix[row, [row, 0]] = 1 - p01 - p10, p10 - p01
        yield _Step((wire,), [matrix])


def _joined(steps: Sequence[_Step]) -> list[_Step]:
    """Fixed gates that follow a gate on its one wire become part of it, so that strings split once."""
    joined: list[_Step] = []
    last: dict[int, int] = {}
    for step in steps:
        place = last.get(step.wires[0])
        if place is not None and not step.angle and len(step.wires) == len(joined[place].wires) == 1:
            matrices = [step.matrices[0] @ matrix for matrix in joined[place].matrices]
            joined[place] = joined[place]._replace(matrices=matrices)
        else:
            last |= dict.fromkeys(step.wires, len(joined))
            joined.append(step)
    return joined
