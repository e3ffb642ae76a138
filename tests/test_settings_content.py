"""A description changes with whatever can change a fit, and with nothing else."""

import json
import os
import subprocess
import sys
import threading

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pennylane as qml
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.preprocessing import FunctionTransformer

from hqnn_jax import InputError
from hqnn_jax.circuits import Backend, Circuit
from hqnn_jax.models import VQC
from hqnn_jax.settings import describe
from hqnn_jax.settings.differences import compare
from hqnn_jax.training import Recipe, load_model, save_model, train_model

IMPORTS = "import dataclasses, flax.linen as nn, jax, numpy as np, pennylane as qml, sklearn.base, types\n"


def in_notebook(cell, imports_apart=False):
    """What a cell names `it`. Like a notebook's, its code has no source file."""
    names = {"__name__": "__main__"}
    exec(IMPORTS, names)
    exec(cell if imports_apart else IMPORTS + cell, names)
    return names["it"]


def noisy(p, gate=qml.RX, device="default.mixed"):
    noise = qml.NoiseModel({qml.noise.op_eq(gate): qml.noise.partial_wires(qml.DepolarizingChannel, p)})
    return qml.add_noise(qml.device(device, wires=2), noise)


CELLS = {
    "constant": "def it(x): return np.tanh(x) * {}",
    "global": "SCALE = {}\ndef it(x): return x * SCALE",
    "helper": "def helper(x): return x * {}\ndef it(x): return [helper(v) for v in x]",
    "default": "def it(x, *, scale={}): return x * scale",
    "array": "W = np.zeros(5000); W[2500] = {}\ndef it(x): return x @ W",
    "set": "def it(x): return x in {{'a', 'b', 'c', {}}}",
    "jitted": "@jax.jit\ndef it(x): return x * {}",
    "module of settings": "config = types.ModuleType('math_'); config.N = {}\ndef it(x): return x * config.N",
    "Linen class": "class N(nn.Module):\n @nn.compact\n def __call__(s, x): nn.Dense({})(x)\nit = N()",
    "base class": "class A(nn.Module):\n def __call__(s, x): return x * {}\nclass B(A): pass\nit = B()",
    "estimator": "class E(sklearn.base.BaseEstimator):\n N = {}\n def fit(s, x, y): return s.N\nit = E()",
    "instance": "class Loss:\n def __call__(s, x): return x * s.n\nit = Loss(); it.n = {}",
    "method": "@dataclasses.dataclass\nclass Loss:\n n: int\n def of(s, x): return x * s.n\nit = Loss({}).of",
    "QNode": "@qml.qnode(qml.device('default.qubit'))\ndef it(x): return qml.expval(qml.Z({}))",
}
MAKERS = {name: lambda n, cell=cell: in_notebook(cell.format(n)) for name, cell in CELLS.items()} | {
    "optimiser": lambda n: [optax.sgd, optax.adam][n - 1](0.1),
    "momentum": lambda n: optax.adamw(0.1, b1=0.4 * n),
    "schedule": lambda n: optax.adam(optax.warmup_cosine_decay_schedule(0, 0.1, 5, 1000 * n)),
    "injected": lambda n: optax.inject_hyperparams(optax.sgd)(0.1 * n),
    "initialiser": lambda n: jax.nn.initializers.normal(0.1 * n),
    "key": jax.random.key,
    "noise level": lambda n: Backend(noisy(0.1 * n, device="hqnn.jax")),
    "noisy gate": lambda n: Backend(noisy(0.1, [qml.RX, qml.RY][n - 1])),
    "readout error": lambda n: Backend(qml.device("default.mixed", wires=2, readout_prob=0.1 * n)),
    "engine": lambda n: Backend(qml.device("hqnn.jax", engine=["pauli", "statevector"][n - 1])),
    "ansatz": lambda n: Circuit(2, entangler=lambda weights, wires: qml.RX(n * weights[0, 0, 0], 0)),
    "frozen": lambda n: FrozenEstimator(Ridge().fit([[0], [1]], [0, n])),
    "output": lambda n: FunctionTransformer().set_output(transform=["default", "pandas"][n - 1]),
}


def differences(first, second):
    return list(compare("it", json.loads(json.dumps(describe(first))), describe(second)))


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_content_tells_objects_of_one_name_apart(make):
    assert differences(make(1), make(1)) == []
    assert {difference.certain for difference in differences(make(1), make(2))} == {True}


@pytest.mark.slow
def test_a_description_is_the_same_in_another_process():
    script = f"import json, {__name__} as t; print(json.dumps([t.describe(m(1)) for m in t.MAKERS.values()]))"
    printed = subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": "7"}
    )
    for (name, make), theirs in zip(MAKERS.items(), json.loads(printed), strict=True):
        assert describe(make(1)) == theirs, name


def test_comments_and_the_layout_of_cells_do_not_count():
    plain = in_notebook("def it(x): return np.tanh(x) if x else 0")
    cell = "\n\ndef it(x):\n 'Squash.'\n # Why.\n return np.tanh(x) if x else 0"
    assert differences(plain, in_notebook(cell, imports_apart=True)) == []


@pytest.mark.parametrize("name", ["noisy gate", "noise level", "Linen class", "QNode"])
def test_using_an_object_does_not_change_it(name):
    used = MAKERS[name](1)
    model = VQC(Circuit(2, 1), backend=used) if isinstance(used, Backend) else used
    if name == "QNode":
        used(0.1)
    else:
        model.init_with_output(jax.random.key(0), jnp.ones((1, 2)))
    assert differences(MAKERS[name](1), used) == []


@pytest.mark.parametrize(
    ("cell", "why"),
    [
        ("def it(x): return x @ np.load('weights.npy')", "it calls load"),
        ("n = 0\ndef it(x):\n global n\n n += 1", "it changes n"),
        ("seen = {}\ndef it(x): seen[x] = 1", "it changes seen"),
        ("class E:\n n = 0\n def fit(s): E.n += 1\nit = E()", "it changes n"),
    ],
)
def test_what_a_hash_cannot_take_in_is_said(cell, why):
    (difference,) = differences(in_notebook(cell), in_notebook(cell))
    assert not difference.certain
    assert why in difference.how


def test_an_object_that_cannot_be_read_is_said_too():
    lock = threading.Lock()
    assert [(d.certain, "a lock" in d.how) for d in differences(*[lambda: lock] * 2)] == [(False, True)]


def test_another_version_of_a_library_is_a_doubt_and_a_new_argument_counts_unless_it_is_the_default():
    then = describe(optax.adam(0.1))
    then["content"] |= {"sha256": "other", "versions": {"optax": "0.0.1"}}
    assert [d.certain for d in compare("it", then, describe(optax.adam(0.1)))] == [False]
    then = describe(Ridge())
    del then["arguments"]["alpha"]
    assert list(compare("it", then, describe(Ridge()), [Ridge])) == []
    assert [d.setting for d in compare("it", then, describe(Ridge(np.float64(2))), [Ridge])] == ["it.alpha"]


def test_a_saved_model_never_takes_our_class_for_the_users(tmp_path, caplog):
    cell = "class MLP(nn.Module):\n @nn.compact\n def __call__(s, x): return nn.Dense(1)(x) * {}\nit = MLP"
    theirs, rows = in_notebook(cell.format(1)), (np.eye(4), np.arange(4) % 2)
    trained = train_model(theirs(), Recipe(max_epochs=1), jax.random.key(0), rows, rows)
    save_model(trained, tmp_path / "model")
    with pytest.raises(InputError, match=r"custom=\[MLP\]"):
        load_model(tmp_path / "model")
    assert type(load_model(tmp_path / "model", custom=[theirs]).model) is theirs
    assert not caplog.records
    load_model(tmp_path / "model", custom=[in_notebook(cell.format(2))])
    assert "'MLP' that you passed has other code" in caplog.text
