"""A circuit's readouts after its gates, with misread bits and shots."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
from pennylane.operation import Operator

from hqnn_jax.circuits.backend import Backend
from hqnn_jax.circuits.circuit import AnyCircuit
from hqnn_jax.circuits.noise import is_fixed_channel
from hqnn_jax.circuits.qnodes import measure
from hqnn_jax.circuits.readout.misreading import Reading, readings
from hqnn_jax.circuits.readout.observables import (
    Observable,
    Word,
    basis_change,
    commuting_groups,
    expectations,
    wires_of,
    words_of,
)
from hqnn_jax.circuits.readout.shots import sampled_parities
from hqnn_jax.errors import InputError

_MOST_BIASED_LETTERS = 10


def estimate(
    circuit: AnyCircuit, backend: Backend, method: str, ops: list[Operator], key: Any, level: Any
) -> jax.Array:
    """The readouts after `ops`. Sampled ones carry the gradient of their mean."""
    parts = readings(circuit, backend.noise)
    keys = [key] * len(parts) if key is None or len(parts) == 1 else jax.random.split(key, len(parts))
    values = [
        _estimate(part, circuit.n_qubits, backend, method, [*ops, *part.ops], key, level)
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
