"""The rotations of about four neighbouring wires make a *block*, which one matrix product applies.

A real block acts on both planes of a state alike. A complex one takes the planes from before its wires and
leaves them after, where the next block needs them.
"""

from collections.abc import Sequence
from itertools import groupby

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hqnn_jax.simulation.engines.amplitudes import kron
from hqnn_jax.simulation.engines.derivatives import left_gradient, product, with_backward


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
