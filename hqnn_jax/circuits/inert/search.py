"""Which weights and inputs can change a readout.

A readout is an analytic function of the angles, so a derivative that vanishes at generic points vanishes
everywhere. Following sets of Pauli strings is not enough, because their contributions can cancel.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml

from hqnn_jax.circuits.circuit import AnyCircuit, Circuit, batches_rows, operations
from hqnn_jax.circuits.inert.adjoint import Gate, angle_derivatives, light_cone
from hqnn_jax.circuits.inert.probe import Probe, Slopes, generic_point, probe
from hqnn_jax.circuits.readout.observables import Observable, Word, as_operator, words_of
from hqnn_jax.errors import InputError
from hqnn_jax.simulation.device import JaxDevice
from hqnn_jax.simulation.precision import float64_on_cpu

MAX_WIRES = 18
_CHEAP_WIRES = 10  # Up to here NumPy's overhead outweighs its arithmetic, so readouts share a pass.
# A user's function may hold a ReLU or the like, which hides a weight at half of all points.
_FUNCTION_POINTS = 12
_ROUNDING = 1e-12
_DEVICE_BYTES = 2**28


class Reach(NamedTuple):
    """The derivative of a random mix of the readouts by each weight and each uploaded input.

    The first axis runs over generic points. An entry is exactly 0 where nothing gets through, and NaN
    where that is unknown: in a light cone that is too wide, or for inputs that were not followed. A weight
    that one point shows to be live may have 0 at the later ones.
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


def count_inert(circuit: AnyCircuit, n_inputs: int) -> int:
    """The weights, input scales included, that cannot change any readout of the noise-free circuit."""
    found = reach(circuit, n_inputs, follow_inputs=True) if circuit.input_scales else reach(circuit, n_inputs)
    return int((~found.live_weights).sum() + circuit.input_scales * (~found.live_uploads).sum())


@functools.lru_cache(maxsize=256)
def reach(circuit: AnyCircuit, n_inputs: int, *, follow_inputs: bool = False) -> Reach:
    """What reaches a readout, from float64 derivatives at fixed points."""
    by_weight, by_upload = [], []
    live, words = np.zeros(circuit.weight_shape, bool), words_of(circuit.observables)
    for seed in range(2 if isinstance(circuit, Circuit) else _FUNCTION_POINTS):
        skip = live & (not isinstance(circuit, Circuit))
        point = probe(circuit, n_inputs, seed, follow_inputs=follow_inputs, skip=skip)
        by_angle = _angle_derivatives(point, circuit.observables, np.random.default_rng(seed))
        inside = np.isin(np.arange(len(point.gates)), light_cone(point.gates, words)[0])
        by_weight.append(_chained(point.by_weight, by_angle, inside, circuit.weight_shape))
        by_upload.append(_chained(point.by_upload, by_angle, inside, (circuit.n_uploads, n_inputs)))
        live |= by_weight[-1] != 0
        if seed and live.all() and np.any(by_upload, axis=0).all():
            break
    found = Reach(np.stack(by_weight), np.stack(by_upload))
    return found if found.exact else _reach_on_device(circuit, n_inputs) or found


def _reach_on_device(circuit: AnyCircuit, n_inputs: int) -> Reach | None:
    """For a wide light cone, the same from an engine that holds no state, if one can run the circuit."""

    @qml.qnode(JaxDevice(circuit.n_qubits, memory_limit=_DEVICE_BYTES), interface="jax")
    def node(uploads: jax.Array, weights: jax.Array) -> Any:
        for op in operations(circuit, list(uploads[:, None]), weights):
            qml.apply(op)
        return [qml.expval(as_operator(observable)) for observable in circuit.observables]

    @jax.jit
    def relative_derivatives(uploads: jax.Array, weights: jax.Array, mix: jax.Array) -> Any:
        z, pull_back = jax.vjp(lambda *point: jnp.concatenate(node(*point)), uploads, weights)
        # A wide readout is a product of many cosines, so its derivatives count relative to its size.
        return pull_back(jnp.where(jnp.abs(z) > 1e-14, mix / z, jnp.nan))

    if not batches_rows(circuit):
        return None
    mix = np.random.default_rng(0).uniform(1, 2, circuit.n_readouts)
    try:
        with float64_on_cpu():
            points = [relative_derivatives(*generic_point(circuit, n_inputs, seed), mix) for seed in range(2)]
    except InputError:
        return None
    by_upload, by_weight = (np.stack(part) for part in zip(*points, strict=True))
    sizes = np.concatenate([np.abs(part).max(axis=0).ravel() for part in (by_weight, by_upload)])
    if not np.all((sizes < 1e-11) | (sizes > 1e-7)):
        return None  # There is no clear gap between rounding and signal.
    return Reach(*(np.where(np.abs(part) < 1e-11, 0, part) for part in (by_weight, by_upload)))


def _angle_derivatives(
    point: Probe, observables: Sequence[Observable], rng: np.random.Generator
) -> np.ndarray:
    """A random mix of the readouts, differentiated by each angle. NaN in light cones that are too wide."""
    mix: defaultdict[Word, float] = defaultdict(float)
    for observable in observables:
        factor = rng.uniform(1, 2) / max(abs(coefficient) for coefficient, word in observable if word)
        for coefficient, word in observable:
            mix[word] += factor * coefficient
    total = np.zeros(len(point.gates))
    for group, width in _word_groups(point.gates, words_of(observables)):
        if width <= MAX_WIRES and point.unitary:
            total += angle_derivatives(point.gates, {word: mix[word] for word in group})
        else:
            total[light_cone(point.gates, group)[0]] = np.nan
    return total


def _word_groups(gates: Sequence[Gate], words: Sequence[Word]) -> list[tuple[list[Word], int]]:
    """Runs of words that are as cheap to simulate together as apart, with their light cone's width."""
    groups: list[tuple[list[Word], set[int]]] = []
    for word in words:
        cone = light_cone(gates, [word])[1]
        if groups and len(groups[-1][1] | cone) <= max(_CHEAP_WIRES, len(groups[-1][1]), len(cone)):
            groups[-1][0].append(word)
            groups[-1][1].update(cone)
        else:
            groups.append(([word], cone))
    return [(group, len(cone)) for group, cone in groups]


def _chained(
    dependence: Slopes | None, by_angle: np.ndarray, inside: np.ndarray, shape: tuple[int, ...]
) -> np.ndarray:
    """The chain rule, with what is only rounding set to 0."""
    if dependence is None:
        return np.full(shape, np.nan)
    terms = np.where(inside[dependence.gates], by_angle[dependence.gates] * dependence.slopes, 0)
    total, size = (np.bincount(dependence.variables, t, math.prod(shape)) for t in (terms, np.abs(terms)))
    # A weight that several gates share can cancel itself, to within the error of the slopes.
    return np.where(np.abs(total) <= _ROUNDING + 1e-7 * size, 0, total).reshape(shape)
