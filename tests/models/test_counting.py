"""The live count, against the gradients of the real models at random points."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
import pytest
from jax.flatten_util import ravel_pytree

from hqnn_jax.circuits import Circuit, CircuitFunction
from hqnn_jax.models import MLP, VQC, ParallelHybrid, QuantumLayer, SerialHybrid, count_parameters
from tests.circuits.reference import quick

NARROW = Circuit(3, 1, entangler="brickwork", readout="first")


def with_a_gradient(model, n_features):
    rng = np.random.default_rng(0)
    with jax.enable_x64(True):
        x = rng.normal(size=(16, n_features))
        variables = quick(model.init)(jax.random.key(0), x)
        flat, unravel = ravel_pytree(variables["params"])

        def output(point):
            outputs = model.apply(variables | {"params": unravel(point.astype(flat.dtype))}, x)
            return jnp.sin(outputs + 1).sum()

        gradient = quick(jax.grad(output))
        slopes = [gradient(rng.normal(0, 0.6, flat.size)) for _ in range(12)]
    return int((np.abs(slopes).max(axis=0) > 1e-10).sum())


def skips_an_input(x, weights, wires):
    qml.RY(weights[0] * x[0] + x[2], 0)
    qml.RZ(x[1] + weights[1], 0)


class OneReadout(nn.Module):
    @nn.compact
    def __call__(self, x):
        nn.Dense(2, name="unused")(x)
        z = QuantumLayer(Circuit(3, 1, entangler="none"))(nn.Dense(3)(nn.relu(nn.Dense(4)(x))))
        return nn.Dense(1, kernel_init=nn.initializers.zeros)(z[:, 1:2])


class BuildsItsCircuit(nn.Module):
    @nn.compact
    def __call__(self, x):
        circuit = CircuitFunction(lambda x, w, wires: qml.RY(x[0] + w[0], 0), n_qubits=1, weight_shape=(2,))
        return QuantumLayer(circuit)(nn.Dense(1)(x))


class Subclass(SerialHybrid):
    pass


@pytest.mark.parametrize(
    "model",
    [
        SerialHybrid(NARROW),
        Subclass(NARROW),
        ParallelHybrid(NARROW, width=2, frozen=True, n_outputs=3),
        SerialHybrid(
            Circuit(2, 1, encoding="iqp", entangler="hardware_efficient", separable=True, readout="first")
        ),
        VQC(Circuit(3, 1, rotation="Y", entangler="hardware_efficient", readout=["Z0", "Y1"]), n_outputs=2),
        SerialHybrid(CircuitFunction(skips_an_input, n_qubits=1, n_inputs=3, weight_shape=(2,))),
        OneReadout(),
        BuildsItsCircuit(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_live_parameters_are_those_with_a_gradient(model):
    total, live = count_parameters(model, n_features=3)
    assert live == with_a_gradient(model, 3) < total


def test_an_encoder_counts_only_for_the_inputs_that_reach_a_readout():
    model = SerialHybrid(Circuit(8, 1, entangler="brickwork", readout="first"))
    assert count_parameters(model, n_features=30) == (274, 31 + 1 + 2)


class Deep(MLP):
    pass


def test_relus_hide_no_weight():
    total, live = count_parameters(Deep((32, 32, 16), activation="relu"), n_features=10)
    assert live == total
