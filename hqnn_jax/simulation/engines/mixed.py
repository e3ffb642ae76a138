"""The mixed-state engine: all 4ⁿ Pauli components, for channels beyond the reach of the sparse engines.

Gates are fused into transfer matrices on a few wires, which one compiled loop body applies. Where only the
leading gates depend on the row, the observables are evolved backwards once for the whole batch.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hqnn_jax.simulation.arrays import HIGHEST, select
from hqnn_jax.simulation.engines.algebra import PAULIS, clifford_matrix, transfer_matrix
from hqnn_jax.simulation.engines.derivatives import with_backward
from hqnn_jax.simulation.engines.runs import Run, RunMatrices, into_runs
from hqnn_jax.simulation.program import CLIFFORDS, Demand, Gate, Parameters, Program


@dataclass(frozen=True, eq=False)
class MixedEngine:
    """Block i applies a run to each of its `wires[i]`, then `cores[i]` to the first of them."""

    n_wires: int
    matrices: RunMatrices
    preparation: Gate | None
    wires: np.ndarray
    cores: list[Gate | None]
    readouts: np.ndarray | None
    backwards: bool

    def demand(self) -> Demand:
        size, blocks = 4**self.n_wires, len(self.cores)
        stored = size * (blocks + 6)
        if self.readouts is None or not self.backwards:
            return Demand(5.0 * size * (blocks + 1), stored + 4 * blocks * 16 ** self.wires.shape[1])
        count = len(self.readouts)
        per_row = 8 * size if self.preparation else 4 * (count + 2) * 2 ** (self.n_wires + 1)
        return Demand(size * count * (0.1 + blocks / 50), per_row, count * stored)

    def __call__(self, parameters: Parameters) -> Array:
        size = 4**self.n_wires
        bloch, runs = self.matrices(parameters)
        if self.readouts is not None and self.backwards:
            observables = (jnp.arange(size)[:, None] == self.readouts).astype(float)
            observables = self._evolve(observables, runs, parameters)
            if self.preparation:
                return jnp.matmul(observables.T, self._initial(bloch, parameters), precision=HIGHEST)
            high, low = _kron(bloch[: self.n_wires // 2]), _kron(bloch[self.n_wires // 2 :])
            halves = jnp.tensordot(
                observables.reshape(len(high), len(low), -1), high, (0, 0), precision=HIGHEST
            )
            return (halves * low[:, None]).sum(axis=0)
        state = self._evolve(self._initial(bloch, parameters), runs, parameters)
        return _density_matrix(state) if self.readouts is None else select(state, self.readouts)

    def _initial(self, bloch: Array, parameters: Parameters) -> Array:
        if self.preparation is None:
            return _kron(bloch)
        prepared = self.preparation.wires
        others = [wire for wire in range(self.n_wires) if wire not in prepared]
        state = _components(parameters.whole(self.preparation))[:, None] * _kron(bloch[np.array(others, int)])
        order = [*np.argsort([*prepared, *others]), self.n_wires]
        return state.reshape(*[4] * self.n_wires, -1).transpose(order).reshape(4**self.n_wires, -1)

    def _evolve(self, state: Array, runs: Array, parameters: Parameters) -> Array:
        if not self.cores:
            return state
        matrices, wires = self._blocks(runs, parameters), self.wires
        if self.backwards:
            matrices, wires = matrices[::-1].swapaxes(1, 2), wires[::-1]
        state = jnp.broadcast_to(state, (len(state), max(state.shape[1], matrices.shape[-1])))
        # A block wants its wires in the leading digits, so each step first reorders them.
        natural = list(range(self.n_wires))
        orders = [natural, *([*block, *(w for w in natural if w not in block)] for block in wires.tolist())]
        pairs = zip(orders, [*orders[1:], natural], strict=True)
        *moves, last = ([a.index(w) for w in b] for a, b in pairs)

        def step(state: Array, block: tuple[Array, Array]) -> tuple[Array, None]:
            matrix, move = block
            parts = _reorder(state, move).reshape(len(matrix), -1, state.shape[1])
            if matrix.shape[-1] == 1:
                return jnp.tensordot(matrix[..., 0], parts, 1, precision=HIGHEST).reshape(state.shape), None
            return jnp.einsum("abr,bcr->acr", matrix, parts, precision=HIGHEST).reshape(state.shape), None

        return _reorder(jax.lax.scan(step, state, (matrices, jnp.asarray(moves)))[0], jnp.asarray(last))

    def _blocks(self, runs: Array, parameters: Parameters) -> Array:
        count, width = self.wires.shape
        singles = runs.reshape(count, width, 4, 4, -1)
        before = reduce(_kron_matrices, singles.swapaxes(0, 1))
        kinds = list(dict.fromkeys(self.cores))
        cores = jnp.stack(jnp.broadcast_arrays(*(_core(gate, width, parameters) for gate in kinds)))
        cores = select(cores, np.array([kinds.index(gate) for gate in self.cores]))
        product = jnp.matmul(jnp.moveaxis(cores, -1, 0), jnp.moveaxis(before, -1, 0), precision=HIGHEST)
        return jnp.moveaxis(product, 0, -1)


def prepare(program: Program) -> MixedEngine:
    """The engine for any program."""
    n = program.n_wires
    leading, sequence = into_runs(program)
    gates = [item for item in sequence if isinstance(item, Gate)]
    preparation = next((gate for gate in gates if gate.name == "State"), None)
    sequence = [item for item in sequence if item is not preparation]
    width = max([min(n, 2), *(len(gate.wires) for gate in gates if gate is not preparation)])
    waiting: dict[int, Run] = {}
    wires: list[list[int]] = []
    before: list[Run] = []
    cores: list[Gate | None] = []

    def add_block(gate: Gate | None, needed: Sequence[int]) -> None:
        wires.append(list(dict.fromkeys([*needed, *waiting, *range(width)]))[:width])
        before.extend(waiting.pop(wire, ()) for wire in wires[-1])
        cores.append(gate and gate._replace(wires=tuple(range(len(needed)))))

    for item in sequence:
        if isinstance(item, Gate):
            add_block(item, item.wires)
            continue
        if item[0].wires[0] in waiting:
            add_block(None, item[0].wires)
        waiting[item[0].wires[0]] = item
    while waiting:
        add_block(None, [])

    readouts = None
    if program.words is not None:
        readouts = np.array([sum(a * 4 ** (n - 1 - wire) for wire, a in word) for word in program.words])
    shared = not any(program.depends_on_row(run) for run in [*before, filter(None, cores)])
    backwards = shared and readouts is not None and len(readouts) <= 64
    return MixedEngine(
        n,
        RunMatrices(program, leading, before),
        preparation,
        np.reshape(wires, (-1, width)),
        cores,
        readouts,
        backwards,
    )


def _core(gate: Gate | None, width: int, parameters: Parameters) -> Array:
    if gate is None:
        return jnp.eye(4**width)[..., None]
    if gate.name in CLIFFORDS:
        matrix = jnp.asarray(clifford_matrix(gate.name)[..., None], float)
    else:
        matrix = transfer_matrix(gate, parameters)
    return _kron_matrices(matrix, jnp.eye(4 ** (width - len(gate.wires)))[..., None])


def _kron_matrices(first: Array, second: Array) -> Array:
    product = first[..., :, None, :, None, :] * second[..., None, :, None, :, :]
    size = first.shape[-2] * second.shape[-2]
    return product.reshape(*product.shape[:-5], size, size, -1)


def _kron(vectors: Array) -> Array:
    if len(vectors) < 2:
        return vectors[0] if len(vectors) else jnp.ones((1, 1))
    high, low = _kron(vectors[: len(vectors) // 2]), _kron(vectors[len(vectors) // 2 :])
    return (high[:, None] * low).reshape(len(high) * len(low), -1)


def _moved(state: Array, move: Array) -> Array:
    n, index = len(move), jnp.arange(len(state))
    digits = [(index >> 2 * (n - 1 - i) & 3) << 2 * (n - 1 - move[i]) for i in range(n)]
    return select(state, reduce(jnp.add, digits))


_reorder = with_backward(
    lambda state, move: (_moved(state, move), move),
    lambda move, cotangent: (_moved(cotangent, jnp.argsort(move)), None),
)
"""Bring digit `move[i]` of the index to place i. The gradient is the inverse move, not a scatter."""


def _on_each_wire(matrix: np.ndarray, tensor: Array) -> Array:
    """Apply a 4 × 4 matrix to every digit of the first axis of (4ⁿ, rows)."""
    shape = tensor.shape
    for wire in range(shape[0].bit_length() // 2):
        tensor = jnp.matmul(matrix, tensor.reshape(4**wire, 4, -1), precision=HIGHEST)
    return tensor.reshape(shape)


def _interleaved(n_wires: int) -> list[int]:
    return [*(wire + side * n_wires for wire in range(n_wires) for side in (0, 1)), 2 * n_wires]


def _components(amplitudes: Array) -> Array:
    """The Pauli components (4ⁿ, rows) of pure states (rows, 2ⁿ)."""
    rows, size = amplitudes.shape
    n = size.bit_length() - 1
    outer = (amplitudes.T.conj()[:, None] * amplitudes.T).reshape(*[2] * 2 * n, rows)
    return _on_each_wire(PAULIS.reshape(4, 4), outer.transpose(_interleaved(n)).reshape(-1, rows)).real


def _density_matrix(components: Array) -> Array:
    """The density matrices (2ⁿ, 2ⁿ, rows) with these Pauli components."""
    n = len(components).bit_length() // 2
    entries = _on_each_wire(PAULIS.reshape(4, 4).T / 2, components).reshape(*[2] * 2 * n, -1)
    return entries.transpose(np.argsort(_interleaved(n))).reshape(2**n, 2**n, -1)
