"""The scaling figures of docs/performance.md: python -m tests.benchmarks.speed [PART ...]

The parts are scaling, seeds and lightning.
Leave JAX's compilation cache off, or the compile times mean nothing.
"""

import sys
import time
from functools import partial

import jax
import numpy as np
import optax
import pennylane as qml

from hqnn_jax import training
from hqnn_jax.circuits import Circuit
from hqnn_jax.diagnostics import fingerprint
from hqnn_jax.models import SerialHybrid, execution_plan, published_shnn

N_FEATURES, BATCH, ROUNDS = 8, 256, 5


def rows(*shape):
    x = np.random.default_rng(0).standard_normal((*shape, N_FEATURES), np.float32)
    return x, np.float32(x[..., 0] > x[..., 1])


def start(model):
    return model.init(jax.random.key(0), np.zeros((1, N_FEATURES), np.float32))


def adam_steps(apply, params, x, y):
    """A function that takes one Adam step on each batch, in one compiled loop."""
    adam = optax.flatten(optax.adam(0.01))

    @jax.jit
    def train(params, x, y):
        def step(index, carry):
            def loss(params):
                return optax.sigmoid_binary_cross_entropy(apply(params, x[index]), y[index]).mean()

            change, moments = adam.update(jax.grad(loss)(carry[0]), carry[1])
            return optax.apply_updates(carry[0], change), moments

        return jax.lax.fori_loop(0, len(x), step, (params, adam.init(params)))[0]

    return partial(train, params, *jax.device_put((x, y)))


def clock(call):
    started = time.perf_counter()
    jax.block_until_ready(call())
    return time.perf_counter() - started


def race(calls, rounds=ROUNDS):
    """Compile seconds by name, and (rounds,) seconds by name. Contenders alternate, as machines drift."""
    first = {name: clock(call) for name, call in calls.items()}
    laps = np.array([[clock(call) for call in calls.values()] for _ in range(rounds)])
    seconds = dict(zip(calls, laps.T, strict=True))
    return {name: max(first[name] - np.median(seconds[name]), 0) for name in calls}, seconds


def engine(model, batch=BATCH):
    return execution_plan(model, n_features=N_FEATURES, batch_size=batch)[0]["engine"]


def scaling():
    designs = [(qubits, 2, BATCH) for qubits in (8, 12, 16, 32)]
    designs += [(8, layers, BATCH) for layers in (1, 4, 8, 16)]
    designs += [(8, 2, batch) for batch in (32, 2048, 16384)]
    models = {design: SerialHybrid(Circuit(*design[:2])) for design in designs}
    compiling, seconds = race(
        {
            design: adam_steps(model.apply, start(model), *rows(20, design[2]))
            for design, model in models.items()
        }
    )
    print("qubits layers   rows engine        ms/step  times the first  compile s")
    for design, model in models.items():
        qubits, layers, batch = design
        ratio = np.median(seconds[design] / seconds[designs[0]])
        figures = f"{np.median(seconds[design]) / 20 * 1e3:8.3f} {ratio:16.2f} {compiling[design]:10.1f}"
        print(f"{qubits:6} {layers:6} {batch:6} {engine(model, batch):12} {figures}", flush=True)


def seeds():
    """Whole fits of the published model: 5 epochs on 1,024 rows, validated on 256."""
    recipe = training.Recipe(max_epochs=5, batch_size=256)
    fit_rows, validation_rows = ((x, y.astype(int)) for x, y in (rows(1024), rows(256)))

    def fit(key):
        return training.fit(published_shnn(), recipe, key, fit_rows, validation_rows).params

    for count in (1, 4, 16, 64, 256, 1024):
        keys = jax.random.split(jax.random.key(0), count)
        compiling, seconds = race({"": partial(jax.jit(jax.vmap(fit)), keys)}, rounds=3)
        rate = count / np.median(seconds[""])
        print(f"{count:5} vmapped seeds {rate:8.0f} fits/s  compile {compiling['']:5.1f} s", flush=True)


def lightning():
    """One gradient of a deep circuit, as lightning.qubit does best: one observable, adjoint, no JAX."""

    def gates(weights):
        wires = range(weights.shape[1])
        qml.StronglyEntanglingLayers(weights, wires)
        return qml.expval(qml.sum(*map(qml.Z, wires)))

    for qubits in (18, 20, 22):
        weights = np.random.default_rng(0).normal(size=(6, qubits, 3))
        peer = qml.device("lightning.qubit", wires=qubits, c_dtype=np.complex64)
        calls = {
            "hqnn.jax": partial(jax.jit(jax.grad(qml.QNode(gates, qml.device("hqnn.jax")))), weights),
            "lightning.qubit": partial(
                qml.grad(qml.QNode(gates, peer, diff_method="adjoint")), qml.numpy.array(weights)
            ),
        }
        compiling, seconds = race(calls, rounds=3)
        np.testing.assert_allclose(*(call() for call in calls.values()), atol=1e-4)
        for name in calls:
            figures = f"{np.median(seconds[name]):7.2f} s/gradient  compile {compiling[name]:5.1f} s"
            print(f"{qubits} qubits {name:16} {figures}", flush=True)


PARTS = {"scaling": scaling, "seeds": seeds, "lightning": lightning}

if __name__ == "__main__":
    print(fingerprint())
    for part in sys.argv[1:] or PARTS:
        print(f"\n{part}")
        PARTS[part]()
