"""How noise changes what is read: as flips of the measured bits wherever it can, which any device allows."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml
from pennylane.operation import Channel, Operator

from hqnn_jax.circuits.circuit import AnyCircuit
from hqnn_jax.circuits.noise import Flips, Noise, misreading, one_after_another
from hqnn_jax.circuits.noise_model import before_measuring
from hqnn_jax.circuits.readout.observables import Observable, as_operator, words_of

_ROUND_OFF = 1e-12


class Reading(NamedTuple):
    """The readouts that one circuit gives, at these `columns`, once `ops` are added to its end.

    `model_flips` holds what a noise model's readout rules do to each wire and letter, in place of `ops`.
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
