"""The steps of the state-vector engine that have a backward pass of their own.

A state has shape (2ⁿ, 2, rows): amplitudes, then the real and imaginary planes, then the batch.

The rotations of about four neighbouring wires make a *block*, which one matrix product applies.
A real block acts on both planes of a state alike. A complex one takes the planes from before its wires and
leaves them after, where the next block needs them.
"""

from collections.abc import Sequence
from functools import partial, reduce
from itertools import groupby
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hqnn_jax.simulation.arrays import materialised, row_sums, select
from hqnn_jax.simulation.engines.derivatives import left_gradient, product, with_backward

_MOST_UNROLLED = 16
_MOST_CONSTANT_SIGNS = 2**16
_PLANES = np.arange(2, dtype=np.int32)


def signs(masks: Any, size: int) -> Array:
    """±1 by the parity of each index's masked bits: (*masks.shape, size)."""
    xp = np if isinstance(masks, np.ndarray) and masks.size * size <= _MOST_CONSTANT_SIGNS else jnp
    parity = xp.bitwise_count(masks[..., None] & xp.arange(size, dtype=np.int32)) & 1
    return jnp.asarray(xp.where(parity, -1.0, 1.0), float)


def _times(first: Array, second: Array, *, conjugate: bool = False) -> Array:
    """The complex product, whose planes are the axis before the last."""
    sign = np.array([[1], [-1]] if conjugate else [[-1], [1]], first.dtype)
    return first * second[..., :1, :] + jnp.flip(first, -2) * (sign * second[..., 1:, :])


def kron(factors: Array) -> Array:
    """The Kronecker product of complex vectors (count, size, 2, rows)."""
    half = len(factors) // 2
    if not half:
        return factors[0]
    if len(factors) % 2:
        return _outer(kron(factors[:half]), kron(factors[half:]))
    return _outer(*jax.vmap(kron)(factors.reshape(2, half, *factors.shape[1:])))


def _outer_forward(high: Array, low: Array) -> tuple[Array, tuple]:
    return materialised(_times(high[:, None], low)).reshape(-1, *low.shape[1:]), (high, low)


def _outer_backward(factors: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    high, low = factors
    table = materialised(cotangent).reshape(len(high), *low.shape)
    if max(len(high), len(low)) > _MOST_UNROLLED:
        by_high, by_low = (_times(table, other, conjugate=True) for other in (low, high[:, None]))
        return by_high.sum(axis=1), by_low.sum(axis=0)
    by_high = reduce(jnp.add, (_times(table[:, i], low[i], conjugate=True) for i in range(len(low))))
    by_low = reduce(jnp.add, (_times(table[i], high[i], conjugate=True) for i in range(len(high))))
    return materialised(by_high), materialised(by_low)


_outer = with_backward(_outer_forward, _outer_backward)


def _turned(state: Array, index: Any, turn: Any, before: int, after: int) -> Array:
    """Amplitude `index[i]` times `turn[0][i] + i turn[1][i]`. The planes move from one axis to another."""
    flat = state.reshape(-1, state.shape[-1])

    def planes(order: np.ndarray) -> Array:
        place = 2 * index[:, None] + order if before else index[:, None] + len(index) * order
        return select(flat, place if after else place.T)

    if turn is None:
        return materialised(planes(_PLANES))
    sides = np.expand_dims(np.array([[-1], [1]], state.dtype), 1 - after)
    return materialised(turn[0] * planes(_PLANES) + (sides * turn[1]) * planes(1 - _PLANES))


def turn_back(axis: int, state: Array, targets: Any, turn: Array | None) -> Array:
    """Undo `permute_and_turn`."""
    if turn is None:
        return _turned(state, targets, None, axis, 1)
    # XLA writes down a gather that both planes read, which only pays if the rows share it too.
    index = targets[:, None] + 0 * _PLANES[: turn.shape[-1]]
    return _turned(state, targets, (select(turn[0], index), -select(turn[1], index)), axis, 1)


def phase_slopes(axis: int, turned: Array, cotangent: Array, rows: int) -> Array:
    """The gradient (2ⁿ, 1 or rows) by the phases, from the state and its cotangent after them."""
    (real, imaginary), (by_real, by_imaginary) = (jnp.unstack(a, axis=axis) for a in (turned, cotangent))
    slopes = by_imaginary * real - by_real * imaginary
    return slopes if slopes.shape[1] == rows else row_sums(slopes)[:, None]


def permute_and_turn(
    axis: int, state: Array, sources: Any, targets: Any, phases: Array | None, turn: Array | None
) -> Array:
    """Amplitude `sources[i]` times exp(i `phases[i]`), with the planes along `axis`.

    `targets` is the inverse permutation, and `turn` holds the phases' cosines and sines.
    """

    def forward(state: Array, sources: Array, targets: Array, *angles: Array) -> tuple[Array, tuple]:
        turn = angles[1] if angles else None
        turned = _turned(state, sources, None if turn is None else jnp.expand_dims(turn, 1 + axis), 1, axis)
        return turned, (targets, turn, turned if angles else None)

    def backward(saved: tuple, cotangent: Array) -> list[Array | None]:
        targets, turn, turned = saved
        by_angles = [] if turn is None else [phase_slopes(axis, turned, cotangent, turn.shape[-1]), None]
        return [turn_back(axis, cotangent, targets, turn), None, None, *by_angles]

    return with_backward(forward, backward)(
        state, sources, targets, *([] if turn is None else [phases, turn])
    )


def expectations(state: Array, flip: int, n_y: int, masks: np.ndarray) -> Array:
    """⟨P⟩ for Pauli strings that flip the same bits and have as many Ys, modulo 4."""
    return with_backward(partial(_expectations, flip, n_y, masks), _expectations_backward)(state)


def _expectations(flip: int, n_y: int, masks: np.ndarray, state: Array) -> tuple[Array, tuple]:
    moved = select(state, jnp.arange(len(state), dtype=jnp.int32) ^ flip) if flip else state
    if n_y % 2:
        moved = jnp.flip(moved, 1) * np.array([[1], [-1]], state.dtype)
    weights = signs(masks, len(state)) * (-1 if n_y > 1 else 1)
    return product(weights, moved[:, 0] * state[:, 0] + moved[:, 1] * state[:, 1]), (weights, moved)


def _expectations_backward(saved: tuple[Array, Array], cotangent: Array) -> list[Array]:
    weights, moved = saved
    return [product(2 * weights.T, cotangent)[:, None] * moved]


def block_widths(n_wires: int) -> list[int]:
    """Wires per Kronecker block. About four balance the arithmetic against the passes over memory."""
    count = -(-n_wires // 4)
    return [(n_wires + i) // count for i in range(count)]


def block_matrices(matrices: Array, *, real: bool) -> list[Array]:
    """Each block's matrices (stages, size, size), from the Kronecker product of its wires'."""
    n_stages, n = matrices.shape[:2]
    # (wires, entries, planes, stages)
    entries = matrices[..., ::2].reshape(n_stages, n, 2, 2, 2).transpose(1, 2, 4, 3, 0).reshape(n, 4, 2, -1)
    blocks: list[Array] = []
    for width, alike in groupby(block_widths(n)):
        count = len(list(alike))
        own, entries = jnp.split(entries, [count * width])
        tensors = jax.vmap(kron)(own.reshape(count, width, 4, 2, -1)).reshape(count, *[2] * 2 * width, 2, -1)
        order = [-2, 0, -1, *range(1, 2 * width, 2), *range(2, 2 * width + 1, 2)]
        re, im = tensors.transpose(order).reshape(2, count, n_stages, 2**width, 2**width)
        whole = jnp.stack([jnp.concatenate([re, -im], -1), jnp.concatenate([im, re], -1)], -2)
        blocks += jnp.unstack(re if real else whole.reshape(count, n_stages, 2 * 2**width, -1))
    return blocks


def rotate(state: Array, blocks: Sequence[Array], *, real: bool) -> Array:
    """Apply the blocks. The state's planes are its second axis for real blocks, and otherwise its first."""
    rotated = _rotate_real(state, *blocks) if real else _in_turn(state, _stacks(blocks, real))
    return rotated.reshape(-1, 2, state.shape[-1])


def rotate_back(
    state: Array, cotangent: Array, blocks: Sequence[Array], *, real: bool
) -> tuple[Array, Array, list[Array]]:
    """Undo `rotate` on a state and on its cotangent, and give the blocks' gradients."""
    shape, gradients = state.shape if real else (2, len(state), -1), []
    for stack in reversed(_stacks(blocks, real)):
        state = _in_turn(state, [stack.mT])
        gradients.append(left_gradient(state, cotangent.reshape(state.shape)).sum(axis=0))
        cotangent = _in_turn(cotangent, [stack.mT])
    return state.reshape(shape), cotangent.reshape(shape), gradients[::-1]


def _stacks(blocks: Sequence[Array], real: bool) -> list[Array]:
    """Each block, repeated for each value of the wires before it."""
    counts = np.cumprod([1, *(len(block) if real else len(block) // 2 for block in blocks[:-1])])
    return [
        jnp.broadcast_to(block, (count, *block.shape)) for count, block in zip(counts, blocks, strict=True)
    ]


def _in_turn(state: Array, stacks: Sequence[Array]) -> Array:
    for stack in stacks:
        state = product(stack, state.reshape(*stack.shape[:2], -1))
    return state


def _real_forward(state: Array, *blocks: Array) -> tuple[Array, tuple]:
    return _in_turn(state, _stacks(blocks, True)).reshape(state.shape), (state, blocks)


def _real_backward(saved: tuple, cotangent: Array) -> list[Array]:
    """Real blocks commute, so the one state before them all gives each its gradient. Less is stored."""
    state, blocks = saved
    inverses = _stacks([block.T for block in blocks], True)
    cotangent, gradients = _in_turn(cotangent, inverses), []
    for block, (count, size, _) in zip(blocks, map(jnp.shape, inverses), strict=True):
        overlaps = left_gradient(state.reshape(count, size, -1), cotangent.reshape(count, size, -1))
        gradients.append(product(jnp.tile(block, count), overlaps.reshape(-1, size)))
    return [cotangent.reshape(state.shape), *gradients]


_rotate_real = with_backward(_real_forward, _real_backward)
