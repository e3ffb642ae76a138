"""A user's code, as the stored fixtures were made with it. Editing it makes them another experiment."""

import flax.linen as nn
import pennylane as qml

SCALE = 0.5


def gates(x, weights, wires):
    for wire in wires:
        qml.RY(SCALE * x[wire], wire)
        qml.RX(weights[wire], wire)
    qml.CZ(wires)


def encoding(x, wires):
    for wire in wires:
        qml.RY(x[wire], wire)


class Wide(nn.Module):
    width: int = 3

    @nn.compact
    def __call__(self, x):
        return nn.Dense(1)(nn.tanh(nn.Dense(self.width)(x)))
