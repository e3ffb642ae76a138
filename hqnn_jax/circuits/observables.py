"""Readouts as sums of Pauli words. A circuit keeps them as text, which can be hashed, saved and typed."""

import functools
import itertools
import math
import re
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import jax
import pennylane as qml
from pennylane.measurements import ExpectationMP, MeasurementProcess
from pennylane.operation import Operator

from hqnn_jax.errors import InputError, unknown_name

Word = tuple[tuple[int, str], ...]
"""A product of Pauli operators, as (wire, letter) pairs in wire order. The identity has none."""
Observable = tuple[tuple[float, Word], ...]
"""A sum of words, each with its coefficient."""

_NAMES = ("all", "first", "neighbours")
_FACTOR = re.compile(r"([XYZ])\(?(\d+)\)?")
_TERM = re.compile(
    r"\s*(?P<sign>[+-]?)\s*(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)?"
    r"(?P<factors>(?:[\s*@]*[XYZ](?:\d+|\(\d+\)))*)\s*"
)


def resolve_readout(readout: Any, n_qubits: int) -> str | tuple[str, ...]:
    """A name as it is, and any other readout as one text for each observable.

    >>> resolve_readout([qml.Z(1) @ qml.Z(0), "X0 - 0.5*Y1"], n_qubits=2)
    ('Z0 Z1', 'X0 - 0.5 Y1')
    """
    if isinstance(readout, str) and readout in _NAMES:
        return readout
    if isinstance(readout, str) and not _FACTOR.search(readout):
        raise InputError(f"{unknown_name('readout', readout, _NAMES)} Or name an observable, as in 'Z0 Z1'.")
    items = readout if isinstance(readout, list | tuple) else [readout]
    if not items:
        raise InputError("A readout needs at least one observable, such as qml.Z(0).")
    observables = [_parsed(item) if isinstance(item, str) else _from_operator(item) for item in items]
    return tuple(as_text(_checked(observable, n_qubits)) for observable in observables)


@functools.lru_cache(maxsize=256)
def observables_of(readout: str | tuple[str, ...], n_qubits: int) -> tuple[Observable, ...]:
    """What a result of `resolve_readout` measures."""
    if isinstance(readout, str):
        wires: list[tuple[int, ...]] = [(wire,) for wire in range(1 if readout == "first" else n_qubits)]
        wires += itertools.pairwise(range(n_qubits)) if readout == "neighbours" else ()
        return tuple(((1.0, tuple((wire, "Z") for wire in word)),) for word in wires)
    return tuple(map(_parsed, readout))


def words_of(observables: Iterable[Observable]) -> list[Word]:
    """Each word that has to be measured, once."""
    return list(dict.fromkeys(word for observable in observables for _, word in observable if word))


def wires_of(words: Iterable[Word]) -> list[int]:
    return sorted({wire for word in words for wire, _ in word})


def commuting_groups(words: Sequence[Word]) -> list[list[Word]]:
    """Words that one circuit can measure together, since they agree on each wire's letter."""
    groups: list[tuple[dict[int, str], list[Word]]] = []
    for word in words:
        fitting = (group for group in groups if all(group[0].get(w, own) == own for w, own in word))
        if (group := next(fitting, None)) is None:
            groups.append(group := ({}, []))
        group[0].update(word)
        group[1].append(word)
    return [members for _, members in groups]


def basis_change(group: Sequence[Word]) -> list[Operator]:
    """The gates after which Z on each wire measures the letter that a commuting group has there."""
    with qml.QueuingManager.stop_recording():
        letters = sorted({factor for word in group for factor in word})
        return [gate for wire, letter in letters for gate in getattr(qml, letter)(wire).diagonalizing_gates()]


def as_operator(observable: Observable) -> Operator:
    terms = {qml.pauli.PauliWord(dict(word)): coefficient for coefficient, word in observable}
    with qml.QueuingManager.stop_recording():
        return qml.pauli.PauliSentence(terms).operation(wire_order=wires_of(words_of([observable])))


def expectations(words: Iterable[Word]) -> list[MeasurementProcess]:
    return [qml.expval(as_operator(((1.0, word),))) for word in words]


def _parsed(text: str) -> Observable:
    terms: list[tuple[float, Word]] = []
    position = 0
    while position < len(text):
        term = _TERM.match(text, position)
        if not term or not (term["number"] or term["factors"]) or (terms and not term["sign"]):
            raise InputError(f"Cannot read the observable {text!r}; write it like 'Z0 Z1' or 'X0 - 0.5 Y1'.")
        word = tuple(sorted((int(wire), letter) for letter, wire in _FACTOR.findall(term["factors"])))
        if len(dict(word)) < len(word):
            raise InputError(f"A term of the observable {text!r} names a wire twice; give each one letter.")
        terms.append((float(term["sign"] + (term["number"] or "1")), word))
        position = term.end()
    return tuple(terms)


def _from_operator(item: Any) -> Observable:
    operator = item.obs if type(item) is ExpectationMP else item
    if not isinstance(operator, Operator) or operator.pauli_rep is None:
        raise InputError(
            f"A readout is the expectation of a Pauli observable, such as qml.Z(0) @ qml.Z(1), not {item!r}; "
            "qml.pauli_decompose turns a matrix into one."
        )
    terms = []
    for word, coefficient in operator.pauli_rep.items():
        if isinstance(coefficient, jax.core.Tracer):
            raise InputError("A readout has fixed coefficients; the model's last layer learns to mix them.")
        if complex(coefficient).imag:
            raise InputError(f"The readout {operator!r} is not Hermitian; give it real coefficients.")
        if not all(isinstance(wire, Integral) for wire in word):
            raise InputError(f"The readout {operator!r} must name its wires by number, from 0.")
        terms.append((complex(coefficient).real, tuple(sorted((int(w), word[w]) for w in word))))
    return tuple(terms)


def _checked(observable: Observable, n_qubits: int) -> Observable:
    """With equal words added up, and those that vanish left out."""
    sums: dict[Word, float] = {}
    for coefficient, word in observable:
        sums[word] = sums.get(word, 0.0) + coefficient
    observable = tuple((coefficient, word) for word, coefficient in sums.items() if coefficient)
    wires = wires_of(words_of([observable]))
    if not wires or not all(map(math.isfinite, sums.values())):
        raise InputError("A readout must act on some wire, and have finite coefficients.")
    if strangers := [wire for wire in wires if not 0 <= wire < n_qubits]:
        raise InputError(f"A readout acts on wire {strangers[0]}, but the wires are 0 to {n_qubits - 1}.")
    return observable


def as_text(observable: Observable) -> str:
    parts = []
    for coefficient, word in observable:
        number = [] if abs(coefficient) == 1 and word else [repr(abs(coefficient))]
        parts += ["-" if coefficient < 0 else "+", *number, *(f"{letter}{wire}" for wire, letter in word)]
    return " ".join(parts).removeprefix("+ ")
