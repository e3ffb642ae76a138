"""Which weights and inputs can change a readout.

A readout is an analytic function of the angles, so a derivative that vanishes at generic points vanishes
everywhere. Following sets of Pauli strings is not enough, because their contributions can cancel.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hqnn_jax.circuits.adjoint import Gate, angle_derivatives, light_cone
from hqnn_jax.circuits.circuit import Circuit
from hqnn_jax.circuits.probe import Probe, Slopes, probe

MAX_WIRES = 18
_CHEAP_WIRES = 10  # Up to here NumPy's overhead outweighs its arithmetic, so readouts share a pass.
_ROUNDING = 1e-12


class Reach(NamedTuple):
    """The derivative of a random mix of the readouts by each weight and each uploaded input.

    The first axis runs over generic points. An entry is exactly 0 where nothing gets through, and NaN
    where the light cone was too wide to tell.
    """

    by_weight: np.ndarray
    by_upload: np.ndarray

    @property
    def live_weights(self) -> np.ndarray:
        return (self.by_weight != 0).any(axis=0)

    @property
    def live_uploads(self) -> np.ndarray:
        return (self.by_upload != 0).any(axis=0)

    @property
    def exact(self) -> bool:
        return not np.isnan(self.by_weight).any()


def count_inert(circuit: Circuit, n_inputs: int) -> int:
    """The weights, input scales included, that cannot change any readout of the noise-free circuit."""
    found = reach(circuit, n_inputs)
    return int((~found.live_weights).sum() + circuit.input_scales * (~found.live_uploads).sum())


@functools.lru_cache(maxsize=256)
def reach(circuit: Circuit, n_inputs: int) -> Reach:
    """What reaches a readout, from float64 derivatives at two fixed points."""
    by_weight, by_upload = [], []
    for seed in range(2):
        point = probe(circuit, n_inputs, seed)
        by_angle = _angle_derivatives(point, circuit.n_readouts, np.random.default_rng(seed))
        inside = np.isin(np.arange(len(point.gates)), light_cone(point.gates, range(circuit.n_readouts))[0])
        by_weight.append(_chained(point.by_weight, by_angle, inside, circuit.weight_shape))
        by_upload.append(_chained(point.by_upload, by_angle, inside, (circuit.n_uploads, n_inputs)))
    return Reach(np.stack(by_weight), np.stack(by_upload))


def _angle_derivatives(point: Probe, n_readouts: int, rng: np.random.Generator) -> np.ndarray:
    """A random mix of the readouts, differentiated by each angle. NaN in light cones that are too wide."""
    total = np.zeros(len(point.gates))
    for group, width in _readout_groups(point.gates, n_readouts):
        if width <= MAX_WIRES and point.unitary:
            total += angle_derivatives(point.gates, {wire: rng.uniform(1, 2) for wire in group})
        else:
            total[light_cone(point.gates, group)[0]] = np.nan
    return total


def _readout_groups(gates: Sequence[Gate], n_readouts: int) -> list[tuple[list[int], int]]:
    """Runs of readouts that are as cheap to simulate together as apart, with their light cone's width."""
    groups: list[tuple[list[int], set[int]]] = []
    for wire in range(n_readouts):
        cone = light_cone(gates, [wire])[1]
        if groups and len(groups[-1][1] | cone) <= max(_CHEAP_WIRES, len(groups[-1][1]), len(cone)):
            groups[-1][0].append(wire)
            groups[-1][1].update(cone)
        else:
            groups.append(([wire], cone))
    return [(group, len(cone)) for group, cone in groups]


def _chained(
    dependence: Slopes, by_angle: np.ndarray, inside: np.ndarray, shape: tuple[int, ...]
) -> np.ndarray:
    """The chain rule, with what is only rounding set to 0."""
    terms = np.where(inside[dependence.gates], by_angle[dependence.gates] * dependence.slopes, 0)
    total, size = (np.bincount(dependence.variables, t, math.prod(shape)) for t in (terms, np.abs(terms)))
    # A weight that several gates share can cancel itself, to within the error of the slopes.
    return np.where(np.abs(total) <= _ROUNDING + 1e-7 * size, 0, total).reshape(shape)
