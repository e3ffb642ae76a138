"""A saved model loads with the code that it learned with, however that is written, and with no other."""

import inspect
import sys
import types

import flax.linen as nn
import jax
import numpy as np
import pennylane as qml
import pytest
from sklearn.preprocessing import FunctionTransformer

from hqnn_jax import InputError
from hqnn_jax.circuits import Backend, Circuit, CircuitFunction
from hqnn_jax.estimators import QuantumKernelClassifier
from hqnn_jax.models import MLP, SerialHybrid
from hqnn_jax.training import Recipe, load_model, save_model, train_model
from tests.experiments.toys import table
from tests.promises import own_code
from tests.promises.test_stored_data import unpack

X, Y = table(n_rows=40)


def trained(model, **options):
    return train_model(model, Recipe(max_epochs=1), jax.random.key(0), (X, Y), (X, Y), **options)


def encoding(scale):
    def rotations(x, wires):
        for wire in wires:
            qml.RY(scale * x[wire], wire)

    return rotations


def gates(scale):
    def circuit(x, weights, wires):
        qml.RY(scale * x[0] + weights[0], 0)

    return circuit


def module(scale):
    class MLP(nn.Module):
        @nn.compact
        def __call__(self, x):
            return nn.Dense(1)(x) * scale

    return MLP


def noise(scale):
    rule = qml.noise.partial_wires(qml.DepolarizingChannel, 0.1 * scale)
    return qml.NoiseModel({qml.noise.op_eq(qml.RX): rule})


KINDS = {
    "circuit": (gates, lambda f: trained(SerialHybrid(CircuitFunction(f, n_qubits=1, weight_shape=(1,))))),
    "noise": (noise, lambda model: trained(SerialHybrid(Circuit(2, 1), backend=Backend(noise=model)))),
    "module": (module, lambda cls: trained(cls())),
    "step": (lambda s: lambda x: x * s, lambda f: trained(MLP((3,)), preprocess=FunctionTransformer(f))),
    "kernel": (encoding, lambda f: QuantumKernelClassifier(f, n_qubits=2, shots=100).fit(X, Y)),
}


@pytest.mark.parametrize("kind", KINDS)
def test_edited_code_is_refused_and_equal_code_predicts_the_same(kind, tmp_path, caplog):
    make, train = KINDS[kind]
    saved = train(make(1.0))
    save_model(saved, tmp_path / "model")
    with pytest.raises(InputError, match="never imported"):
        load_model(tmp_path / "model")
    loaded = load_model(tmp_path / "model", custom=[make(1.0), FunctionTransformer])
    np.testing.assert_array_equal(loaded.predict_proba(X), saved.predict_proba(X))
    assert not caplog.records
    with pytest.raises(InputError, match="saved with other code"):
        load_model(tmp_path / "model", custom=[make(1.02), FunctionTransformer])


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the file's hash is of Python 3.11")
@pytest.mark.parametrize("edit", [("qml.RX(weights", "qml.RZ(weights"), ("SCALE = 0.5", "SCALE = 1.0")])
def test_a_model_of_format_1_refuses_edited_gates(edit, tmp_path, caplog):
    unpack("0.2.0/model-own-circuit", tmp_path)
    load_model(tmp_path / "model.npz", custom=[own_code.gates])
    assert not caplog.records
    edited = types.ModuleType("edited")
    exec(inspect.getsource(own_code).replace(*edit), vars(edited))
    with pytest.raises(InputError, match="other code or values"):
        load_model(tmp_path / "model.npz", custom=[edited.gates])


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_a_model_of_format_1_says_what_it_cannot_check(release, tmp_path, caplog):
    unpack(f"{release}/model-own-module", tmp_path)
    load_model(tmp_path / "model.npz", custom=[own_code.Wide])
    assert "holds nothing to check Wide against" in caplog.text
