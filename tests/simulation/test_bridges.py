"""Autograd and PyTorch differentiate through the device as they do through default.qubit."""

import importlib
import os

import numpy as np
import pennylane as qml
import pytest
from pennylane import numpy as anp

from hqnn_jax.simulation.device import GateLayer

DEVICES = ["hqnn.jax", "default.qubit"]


def state(angles, bits):
    qml.BasisState(bits, [0])
    GateLayer(angles, gate="RX", wires=[0, 1])
    return qml.state()


def loss(device, angles, bits):
    amplitudes = qml.QNode(state, qml.device(device), diff_method="backprop")(angles, bits)
    return qml.math.imag(amplitudes[0] * amplitudes[2] * (1 + 2j))


def test_autograd_takes_first_and_second_derivatives_of_a_complex_state():
    def derivatives(device):
        slope = qml.grad(lambda angles: loss(device, angles, anp.array([1])))
        return [*slope(anp.array([0.4, -1.3])), *qml.jacobian(slope)(anp.array([0.4, -1.3])).ravel()]

    np.testing.assert_allclose(*map(derivatives, DEVICES), rtol=0, atol=1e-10)


def test_pytorch_takes_the_gradient_of_a_complex_state():
    # CI must have PyTorch, or this bridge would go untested unnoticed.
    torch = (importlib.import_module if os.environ.get("CI") else pytest.importorskip)("torch")

    def gradient(device):
        angles = torch.tensor([0.4, -1.3], dtype=torch.float64, requires_grad=True)
        return torch.autograd.grad(loss(device, angles, torch.tensor([1])), angles)[0].numpy(force=True)

    np.testing.assert_allclose(*map(gradient, DEVICES), rtol=0, atol=1e-10)
    assert isinstance(loss("hqnn.jax", torch.ones(2), [1]), torch.Tensor)
