"""A circuit's readouts after its gates, with misread bits and with shots drawn from an explicit key.

Noise before a measurement acts as flips of the measured bits wherever it can, which any device allows.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
from pennylane.operation import Channel, Operator

from hqnn_jax.circuits.backend import Backend, measure
from hqnn_jax.circuits.circuit import AnyCircuit
from hqnn_jax.circuits.noise import Flips, Noise, is_fixed_channel, misreading, one_after_another
from hqnn_jax.circuits.noise_rules import before_measuring
from hqnn_jax.circuits.observables import (
    Observable,
    Word,
    as_operator,
    basis_change,
    commuting_groups,
    expectations,
    wires_of,
    words_of,
)
from hqnn_jax.circuits.routing import count_wires, route_of
from hqnn_jax.errors import InputError

_ROUND_OFF = 1e-12


class Reading(NamedTuple):
    """The readouts that one circuit gives, at these `columns`, once `ops` are added to its end.

    `model_flips` holds what a device or a noise model's readout rules do to each wire and letter.
    """

    columns: Sequence[int]
    observables: Sequence[Observable]
    noise: Noise | None
    ops: Sequence[Operator] = ()
    model_flips: Mapping[tuple[int, str], Flips] | None = None

    def flips(self, level: Any, wire: int, letter: str) -> Flips:
        """The chances that the bit of this letter, measured on this wire, is reported flipped."""
        noise = self.noise or Noise()
        own = misreading(noise, noise.p if level is None else level, letter)
        return one_after_another(self.model_flips[wire, letter], own) if self.model_flips else own

    def is_biased(self, wire: int, letter: str) -> bool:
        """Whether 0 and 1 are misread at different rates. A generic level stands in for a traced one."""
        p01, p10 = self.flips(0.3141, wire, letter)
        return bool(p01 != p10)


def readings(circuit: AnyCircuit, noise: Noise | None) -> list[Reading]:
    """One reading of all readouts, or, as in PennyLane, one for each list of operations that a model adds."""
    observables = circuit.observables
    together = Reading(range(len(observables)), observables, noise)
    if noise is not None and noise.processor is not None:
        errors = enumerate(route_of(noise.processor, circuit).readout_errors)
        return [together._replace(model_flips={(wire, xyz): (p, p) for wire, p in errors for xyz in "XYZ"})]
    if noise is None or noise.model is None or not noise.model.meas_map:
        return [together]
    added = before_measuring(noise.model, [as_operator(each) for each in observables], circuit.n_qubits)
    if flips := _common_flips(observables, added):
        return [together._replace(model_flips=flips)]
    firsts = [added.index(ops) for ops in added]
    groups = ([i for i, own in enumerate(firsts) if own == first] for first in dict.fromkeys(firsts))
    return [Reading(group, [observables[i] for i in group], noise, added[group[0]]) for group in groups]


def _common_flips(
    observables: Sequence[Observable], added: Sequence[Sequence[Operator]]
) -> dict[tuple[int, str], Flips] | None:
    """Each bit's flips, if the operations do no more than flip bits, and all readouts agree on them."""
    found: dict[tuple[int, str], Flips] = {}
    for observable, ops in zip(observables, added, strict=True):
        if any(len(op.wires) != 1 for op in ops):
            return None
        for wire, letter in {factor for word in words_of([observable]) for factor in word}:
            flips = _as_flips([op for op in ops if wire in op.wires], letter)
            if flips is None or found.setdefault((wire, letter), flips) != flips:
                return None
    return found


def _as_flips(ops: Sequence[Operator], letter: str) -> Flips | None:
    """Operations on one wire flip the bit of P if, seen backwards, they turn P into a·P + b."""
    seen = pauli = getattr(qml, letter).compute_matrix()
    for op in reversed(ops):
        matrices = op.kraus_matrices() if isinstance(op, Channel) else [qml.matrix(op)]
        seen = sum(matrix.conj().T @ seen @ matrix for matrix in map(np.asarray, matrices))
    a, b = (float(np.trace(seen @ part).real) / 2 for part in (pauli, np.eye(2)))
    if abs(seen - a * pauli - b * np.eye(2)).max() > _ROUND_OFF:
        return None
    b *= abs(b) > _ROUND_OFF
    return (1 - a - b) / 2, (1 - a + b) / 2


_MOST_BIASED_LETTERS = 10


def estimate(
    circuit: AnyCircuit, backend: Backend, method: str, ops: list[Operator], key: Any, level: Any
) -> jax.Array:
    """The readouts after `ops`. Sampled ones carry the gradient of their mean."""
    parts = readings(circuit, backend.noise)
    keys = [key] * len(parts) if key is None or len(parts) == 1 else jax.random.split(key, len(parts))
    values = [
        _estimate(part, count_wires(circuit, backend.noise), backend, method, [*ops, *part.ops], key, level)
        for part, key in zip(parts, keys, strict=True)
    ]
    if len(parts) == 1:
        return values[0]
    return jnp.concatenate(values, axis=-1)[..., np.argsort([i for part in parts for i in part.columns])]


def _estimate(
    reading: Reading, n_qubits: int, backend: Backend, method: str, ops: list[Operator], key: Any, level: Any
) -> jax.Array:
    words, measured = words_of(reading.observables), measured_words(reading)
    means = values = measure(backend, n_qubits, method, ops, expectations(measured))
    if backend.noise is not None:
        exact = {(): 1.0, **dict(zip(measured, jnp.unstack(values, axis=-1), strict=True))}
        means = jnp.stack([_misread(word, exact, reading, level) for word in words], axis=-1)
    if key is None or backend.shots is None:
        return _summed(reading.observables, words, means)
    with qml.QueuingManager.stop_recording():
        ops = [op if is_fixed_channel(op) else jax.lax.stop_gradient(op) for op in ops]
    level, values, fixed_means = jax.lax.stop_gradient((level, values, means))
    # Nothing is differentiated here, but a QNode refuses probabilities under the adjoint method.
    method = method if method == "backprop" else "parameter-shift"

    def sampled(group: list[Word], key: jax.Array, shots: int) -> jax.Array:
        letters = sorted({factor for word in group for factor in word})
        chances, wires = [reading.flips(level, *factor) for factor in letters], wires_of(group)
        if len(group) > 1:
            turned = [*ops, *basis_change(group)]
            probabilities = measure(backend, n_qubits, method, turned, [qml.probs(wires)])[..., 0]
            bits = [[letters.index(factor) for factor in word] for word in group]
            return sampled_parities(key, probabilities, shots, bits, chances)
        # One word is one bit, so its mean is enough, however many wires it has.
        mean = (values if len(letters) == 1 else fixed_means)[..., words.index(group[0])]
        probabilities = jnp.stack([1 + mean, 1 - mean], axis=-1) / 2
        return sampled_parities(key, probabilities, shots, [[0]], chances if len(letters) == 1 else [])

    groups = commuting_groups(words)
    keys = [key] if len(groups) == 1 else jax.random.split(key, len(groups))
    draws = jnp.concatenate([sampled(*each, backend.shots) for each in zip(groups, keys, strict=True)], -1)
    if (drawn := [word for group in groups for word in group]) != words:
        draws = draws[..., np.array([drawn.index(word) for word in words])]
    return _summed(reading.observables, words, _with_gradient_of(means, draws))


def measured_words(reading: Reading) -> list[Word]:
    """The words of the readouts, and then those that a biased misreading mixes into them."""
    words = words_of(reading.observables)
    parts = []
    for word in words:
        choices = [[(factor,), ()] if reading.is_biased(*factor) else [(factor,)] for factor in word]
        if sum(len(choice) - 1 for choice in choices) > _MOST_BIASED_LETTERS:
            raise InputError(
                f"Where 0 and 1 are misread at different rates, a term of a readout acts on at most "
                f"{_MOST_BIASED_LETTERS} wires, not {len(word)}; use equal rates or shorter terms."
            )
        parts += [sum(part, ()) for part in itertools.product(*choices)]
    return [word for word in dict.fromkeys([*words, *parts]) if word]


def _misread(rest: Word, exact: Mapping[Word, Any], reading: Reading, level: Any, kept: Word = ()) -> Any:
    """The mean of a word whose bits are misread: each letter P becomes (1 − p01 − p10)·P + p10 − p01."""
    if not rest:
        return exact[kept]
    p01, p10 = reading.flips(level, *rest[0])
    mean = (1 - p01 - p10) * _misread(rest[1:], exact, reading, level, (*kept, rest[0]))
    if (kept or rest[1:]) and not reading.is_biased(*rest[0]):
        return mean
    others = _misread(rest[1:], exact, reading, level, kept)
    return mean + p10 * others - p01 * others


def _summed(observables: Sequence[Observable], words: list[Word], means: jax.Array) -> jax.Array:
    """The observables from the means of their words."""
    if list(observables) == [((1.0, word),) for word in words]:
        return means
    position = {word: index for index, word in enumerate([*words, ()])}
    coefficients = np.zeros((len(position), len(observables)))
    for column, observable in enumerate(observables):
        for coefficient, word in observable:
            coefficients[position[word], column] = coefficient
    return jnp.matmul(means, coefficients[:-1], precision="highest") + coefficients[-1]


@jax.custom_jvp
def _with_gradient_of(mean: jax.Array, sampled: jax.Array) -> jax.Array:
    return sampled


_with_gradient_of.defjvp(lambda primals, tangents: (primals[1], tangents[0]))


# Drawing each shot costs in proportion to the shots, and drawing each outcome's count to the outcomes.
_SHOTS_PER_OUTCOME = 8


def sampled_parities(
    key: jax.Array,
    probabilities: jax.Array,
    shots: int,
    subsets: Sequence[Sequence[int]],
    flips: Sequence[tuple[Any, Any]],
) -> jax.Array:
    """The mean product of Z over each subset of the bits, in `shots` strings: (..., 2ⁿ) gives (..., subsets).

    All subsets are read from the same strings, so their errors are correlated as on hardware.
    `flips` holds each bit's chances (p01, p10) of being misread if it is 0 and if it is 1.
    """
    n_outcomes = probabilities.shape[-1]
    rows = jnp.maximum(probabilities.reshape(-1, n_outcomes), 0)
    for bit, (p01, p10) in enumerate(flips):
        zero, one = jnp.unstack(rows.reshape(len(rows), 2**bit, 2, -1), axis=2)
        flow = p01 * zero - p10 * one
        rows = jnp.stack([zero - flow, one + flow], axis=2).reshape(rows.shape)
    masks = np.array([sum(n_outcomes >> (bit + 1) for bit in subset) for subset in subsets], np.int32)
    draw = _odd_by_shot if shots <= _SHOTS_PER_OUTCOME * n_outcomes else _odd_by_outcome
    means = 1 - 2 * draw(key, rows, shots, masks).astype(rows.dtype) / shots
    # A diverged fit must stay NaN, and not turn into plausible samples.
    means = jnp.where(jnp.isnan(rows).any(axis=-1, keepdims=True), jnp.nan, means)
    return means.reshape(*probabilities.shape[:-1], len(masks))


def _odd_by_shot(key: jax.Array, rows: jax.Array, shots: int, masks: np.ndarray) -> jax.Array:
    cumulative = jnp.cumsum(rows, axis=-1)
    # Scaling by the total absorbs its rounding, and draws from (0, 1] never hit an impossible outcome.
    draws = (1 - jax.random.uniform(key, (len(rows), shots), rows.dtype)) * cumulative[:, -1:]
    outcomes = jax.vmap(jnp.searchsorted)(cumulative, draws)
    return jnp.stack([_is_odd(outcomes & mask).sum(axis=-1) for mask in masks], axis=-1)


def _odd_by_outcome(key: jax.Array, rows: jax.Array, shots: int, masks: np.ndarray) -> jax.Array:
    counts, outcomes = jax.random.multinomial(key, shots, jnp.nan_to_num(rows)), jnp.arange(rows.shape[-1])
    return jnp.stack([(counts * _is_odd(outcomes & mask)).sum(axis=-1) for mask in masks], axis=-1)


def _is_odd(bits: jax.Array) -> jax.Array:
    return jax.lax.population_count(bits) & 1
