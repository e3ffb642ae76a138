"""Apply stages to a batch of state vectors, and take the gradient by hand.

A state has shape (2ⁿ, 2, rows): amplitudes, then the real and imaginary planes, then the batch.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hqnn_jax.simulation.arrays import HIGHEST, materialised, row_sums, select
from hqnn_jax.simulation.engines.stages import Stage, Term
from hqnn_jax.simulation.engines.trigonometry import cos_sin
from hqnn_jax.simulation.program import Parameters


class _Layout(NamedTuple):
    """The stages' integers, stacked."""

    sources: Array
    targets: Array
    shared_masks: Array
    row_masks: Array


class _Numbers(NamedTuple):
    """The stages' angles and matrices, stacked."""

    shared_angles: Array
    row_angles: Array
    blocks: tuple[Array, ...]


def block_widths(n_wires: int) -> list[int]:
    """Wires per Kronecker block. About four balance the arithmetic against the passes over memory."""
    count = -(-n_wires // 4)
    return [(n_wires + i) // count for i in range(count)]


def signs(masks: Array | np.ndarray, size: int) -> Array:
    """±1 by the parity of each index's masked bits: (*masks.shape, size)."""
    parity = jax.lax.population_count(masks[..., None] & jnp.arange(size, dtype=jnp.int32)) & 1
    return (1 - 2 * parity).astype(float)


def evolve(state: Array, stages: Sequence[Stage], parameters: Parameters, *, adjoint: bool) -> Array:
    """The state after the stages. With `adjoint` the gradient undoes them instead of storing states."""
    shared_masks, shared_angles = _stack([stage.shared_phases for stage in stages], parameters)
    row_masks, row_angles = _stack([stage.row_phases for stage in stages], parameters)
    sources = np.array([_images(stage.sources) for stage in stages], np.int32)
    targets = np.array([_inverse(images) for images in sources.tolist()], np.int32)
    layout = _Layout(*map(jnp.asarray, (sources, targets, shared_masks, row_masks)))
    angles = parameters.take([angle for stage in stages for angle in stage.rotations])
    numbers = _Numbers(shared_angles, row_angles, _blocks(angles.reshape(len(stages), -1)))
    rows = max(state.shape[-1], row_angles.shape[-1])
    return _evolve(adjoint, layout, numbers, jnp.broadcast_to(state, (*state.shape[:2], rows)))


def _stack(terms: list[list[Term]], parameters: Parameters) -> tuple[np.ndarray, Array]:
    width = max(map(len, terms))
    padded = [term for stage in terms for term in stage + [(0, 0.0)] * (width - len(stage))]
    angles = parameters.take([angle for _, angle in padded])
    masks = np.array([mask for mask, _ in padded], np.int32).reshape(len(terms), width)
    return masks, angles.reshape(len(terms), width, angles.shape[-1])


def _images(sources: list[int]) -> list[int]:
    """The old index of each new index that is a power of two. The others follow by exclusive or."""
    n = len(sources)
    return [sum((mask >> bit & 1) << (n - 1 - w) for w, mask in enumerate(sources)) for bit in range(n)]


def _inverse(images: list[int]) -> list[int]:
    """Invert a linear map of bits by Gauss–Jordan elimination."""
    pairs = [(image, 1 << bit) for bit, image in enumerate(images)]
    for bit in range(len(pairs)):
        pivot = next(i for i in range(bit, len(pairs)) if pairs[i][0] >> bit & 1)
        pairs[bit], pairs[pivot] = pairs[pivot], pairs[bit]
        image, origin = pairs[bit]
        pairs = [
            (a ^ image, b ^ origin) if i != bit and a >> bit & 1 else (a, b) for i, (a, b) in enumerate(pairs)
        ]
    return [origin for _, origin in pairs]


def _permutation(images: Array) -> Array:
    n = len(images)
    bits = jnp.arange(2**n, dtype=jnp.int32) >> jnp.arange(n, dtype=jnp.int32)[:, None] & 1
    return jnp.bitwise_xor.reduce(bits * images[:, None], axis=0)


def _blocks(angles: Array) -> tuple[Array, ...]:
    """Kronecker products of the RY matrices of neighbouring wires."""
    cos, sin = cos_sin(angles / 2)
    blocks, wire = [], 0
    for width in block_widths(angles.shape[1]):
        block = jnp.ones(())
        for bit in reversed(range(width)):
            value = np.arange(2**width) >> bit & 1
            turn = value[:, None] - value
            block *= cos[:, wire, None, None] * (turn == 0) + sin[:, wire, None, None] * turn
            wire += 1
        blocks.append(block)
    return tuple(blocks)


def _phase(masks: Array, angles: Array, size: int) -> Array:
    """The phase angle (size, 1 or rows) of each amplitude, summed through the two halves of its index."""
    low = 1 << (size.bit_length() // 2)
    scaled = signs(masks, low)[:, :, None] * angles[:, None] / -2
    return jnp.tensordot(signs(masks // low, size // low), scaled, (0, 0), precision=HIGHEST).reshape(
        size, -1
    )


def _phases(layout: _Layout, numbers: _Numbers, size: int) -> Array:
    phase = _phase(layout.shared_masks, numbers.shared_angles, size)
    return phase + _phase(layout.row_masks, numbers.row_angles, size) if layout.row_masks.size else phase


def _turn(state: Array, cos: Array, sin: Array) -> Array:
    real, imaginary = state[:, 0], state[:, 1]
    return jnp.stack([cos * real - sin * imaginary, sin * real + cos * imaginary], axis=1)


def _rotate(state: Array, blocks: Sequence[Array]) -> Array:
    shape, outer = state.shape, 1
    for block in blocks:
        stacked = jnp.broadcast_to(block, (outer, *block.shape))
        state = jnp.matmul(stacked, state.reshape(outer, len(block), -1), precision=HIGHEST)
        outer *= len(block)
    return state.reshape(shape)


def _overlaps(cotangent: Array, state: Array, blocks: Sequence[Array]) -> tuple[Array, ...]:
    """Each block's gradient, from the state and its cotangent before all the blocks, as they commute."""
    gradients, outer = [], 1
    for block in blocks:
        left, right = (array.reshape(outer, len(block), -1) for array in (cotangent, state))
        overlap = materialised(jnp.einsum("oik,ojk->oij", left, right, precision=HIGHEST)).sum(0)
        gradients.append(jnp.matmul(block, overlap, precision=HIGHEST))
        outer *= len(block)
    return tuple(gradients)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _evolve(adjoint: bool, layout: _Layout, numbers: _Numbers, state: Array) -> Array:
    return _forward(True, layout, numbers, state)[0]


def _forward(adjoint: bool, layout: _Layout, numbers: _Numbers, state: Array) -> tuple[Array, tuple]:
    def stage(state: Array, own: tuple[_Layout, _Numbers]) -> tuple[Array, Array | None]:
        layout, numbers = own
        cos, sin = cos_sin(_phases(layout, numbers, len(state)))
        turned = materialised(_turn(select(state, _permutation(layout.sources)), cos, sin))
        return _rotate(turned, numbers.blocks), None if adjoint else turned

    state, stored = jax.lax.scan(stage, state, (layout, numbers))
    return state, (layout, numbers, stored, state if adjoint else None)


def _backward(adjoint: bool, saved: tuple, cotangent: Array) -> tuple[None, _Numbers, Array]:
    def stage(carry: tuple, own: tuple) -> tuple[tuple, _Numbers]:
        (state, cotangent), (layout, numbers, turned, inverses) = carry, own
        phases, pull_back = jax.vjp(lambda numbers: _phases(layout, numbers, len(cotangent)), numbers)
        (cos, sin), targets = cos_sin(phases), _permutation(layout.targets)
        cotangent = _rotate(cotangent, inverses)
        turned = _rotate(state, inverses) if adjoint else materialised(turned)
        if adjoint:
            state = select(_turn(turned, cos, -sin), targets)
        slopes = cotangent[:, 1] * turned[:, 0] - cotangent[:, 0] * turned[:, 1]
        [gradient] = pull_back(slopes if slopes.shape == phases.shape else row_sums(slopes)[:, None])
        gradient = gradient._replace(blocks=_overlaps(cotangent, turned, numbers.blocks))
        return (state, select(_turn(cotangent, cos, -sin), targets)), gradient

    inverses = [block.mT for block in saved[1].blocks]
    (_, cotangent), gradients = jax.lax.scan(
        stage, (saved[3], cotangent), (*saved[:3], inverses), reverse=True
    )
    return None, gradients, cotangent


_evolve.defvjp(_forward, _backward)
