"""The models to time, as plain data. It imports only NumPy, since peers read it in their own environments."""

from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

N_FEATURES, BATCH, N_BATCHES = 8, 256, 8


class Gate(NamedTuple):
    """A "Rot" takes the three weights at `source`, and another rotation that column of the inputs.

    A `source` of (layer, wire) is a place among the weights.
    """

    name: str
    wires: tuple
    source: object = None


class Case(NamedTuple):
    n_qubits: int
    n_layers: int
    encoding: str = "angle"
    published: bool = False
    entangler: str = "ring"
    readout: str = "all"

    @property
    def words(self):
        """The wires of each readout, which is a product of Z."""
        singles = [(wire,) for wire in range(1 if self.published else self.n_qubits)]
        return singles + list(pairwise(range(self.n_qubits))) * (self.readout == "neighbours")

    @property
    def rotation(self):
        return "Y" if self.published or self.entangler == "hardware_efficient" else "X"

    @property
    def pairs(self):
        """The wires whose inputs are multiplied, to give the further columns of the IQP encoding."""
        return list(combinations(range(self.n_qubits), 2)) if self.encoding == "iqp" else []

    @property
    def gates(self):
        n, gates = self.n_qubits, []
        for layer in range(self.n_layers):
            if layer == 0 or self.encoding == "reuploading":
                gates += self._upload()
            step = 1 + layer % (n - 1) if self.published else 1
            rotations = [Gate("Rot", (wire,), (layer, wire)) for wire in range(n)]
            links = [Gate("CNOT", (wire, (wire + step) % n)) for wire in range(n)]
            if self.entangler == "brickwork":
                links = links[: n - 1 : 2] + links[1 : n - 1 : 2]
            if self.entangler == "hardware_efficient":
                links = [link._replace(name="CZ") for link in links[:-1]]
                rotations = [rotation._replace(name="RY") for rotation in rotations]
            gates += rotations + links if self.published else links + rotations
        return gates

    def _upload(self):
        wires = range(self.n_qubits)
        if self.encoding != "iqp":
            return [Gate(f"R{self.rotation}", (wire,), wire) for wire in wires]
        singles = [gate for wire in wires for gate in (Gate("H", (wire,)), Gate("RZ", (wire,), wire))]
        return singles + [Gate("RZZ", pair, column) for column, pair in enumerate(self.pairs, len(wires))]

    def inputs(self, mixed, library):
        """The circuit's columns from the encoder's outputs, in NumPy, `jax.numpy` or PyTorch."""
        # π times the sigmoid, for the published model.
        angles = np.pi / 2 * (1 + library.tanh(mixed / 2) if self.published else library.tanh(mixed))
        if not self.pairs:
            return angles
        left, right = np.transpose(self.pairs)
        return library.concatenate([angles, angles[:, left] * angles[:, right]], 1)

    def parameters(self):
        """The same start for every simulator, named as in `SerialHybrid`."""
        rng = np.random.default_rng(1)

        def drawn(*shape):
            return 0.5 * rng.standard_normal(shape, np.float32)

        return {
            "encoder": {"bias": drawn(self.n_qubits), "kernel": drawn(N_FEATURES, self.n_qubits)},
            "head": {"bias": drawn(1), "kernel": drawn(len(self.words), 1)},
            "quantum": {
                "weights": drawn(
                    self.n_layers, self.n_qubits, *[3] * (self.entangler != "hardware_efficient")
                )
            },
        }


CASES = {
    "shnn": Case(8, 2, published=True),
    "ring": Case(8, 2),
    "brickwork": Case(8, 2, entangler="brickwork"),
    "one-layer": Case(8, 1, entangler="brickwork", readout="neighbours"),
    "efficient": Case(8, 2, entangler="hardware_efficient", readout="neighbours"),
    "small": Case(4, 2),
    "reupload": Case(8, 3, "reuploading"),
    "iqp": Case(8, 2, "iqp"),
    "deep": Case(8, 6),
    "wide": Case(12, 2),
}


def batches():
    x = np.random.default_rng(0).standard_normal((N_BATCHES, BATCH, N_FEATURES), np.float32)
    return x, np.float32(x[..., 0] > x[..., 1])


def leaves(parameters):
    return [leaf for layer in parameters.values() for leaf in layer.values()]
