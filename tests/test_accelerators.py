"""What a GPU or TPU needs, as far as traces and stand-in devices can show it."""

import threading
from types import SimpleNamespace

import jax
import numpy as np
import pennylane as qml
import pytest

from hqnn_jax import run
from hqnn_jax.circuits import Backend, Circuit, Noise
from hqnn_jax.circuits.inert import probe
from hqnn_jax.experiments.running import batching, worker
from hqnn_jax.models import SerialHybrid
from hqnn_jax.simulation.adapter.derivatives import on_numpy
from hqnn_jax.simulation.arrays import float64_on_cpu
from hqnn_jax.training.forward import equations, unoptimised
from tests.experiments.toys import NETWORK, experiment

GIB = 2**30
FULL = {(jax.lax.Precision.HIGHEST, jax.lax.Precision.HIGHEST)}


def pretend(monkeypatch, platform):
    device = SimpleNamespace(platform=platform, memory_stats=lambda: {"bytes_limit": 12 * GIB})
    monkeypatch.setattr(batching, "jax", SimpleNamespace(local_devices=lambda: [device]))


def precisions(function, *arguments):
    trace = jax.make_jaxpr(jax.value_and_grad(function))(*arguments)
    return {e.params["precision"] for e in equations(trace.jaxpr) if e.primitive.name == "dot_general"}


@pytest.mark.parametrize(("platform", "most_at_once"), [("cpu", 4), ("gpu", 1)])
def test_an_accelerator_holds_one_batch_at_a_time(monkeypatch, platform, most_at_once):
    running, seen, all_in = [], [], threading.Event()

    def start_all(entrants, *_):
        running.append(entrants)
        seen.append(len(running))
        if len(running) == 4:
            all_in.set()
        all_in.wait(30 if platform == "cpu" else 0.2)
        running.pop()
        raise MemoryError("not trained")

    pretend(monkeypatch, platform)
    monkeypatch.setattr(worker, "start_all", start_all)
    run(experiment(conditions={"network": NETWORK}), n_jobs=4, fits_per_batch=1)
    assert len(seen) == 4 and max(seen) == most_at_once


def test_a_batch_takes_half_of_an_accelerators_memory(monkeypatch):
    pretend(monkeypatch, "gpu")
    assert [batching.choose_width(100, size) for size in (GIB, 20 * GIB, 1000)] == [6, 1, 100]


@pytest.mark.parametrize(
    "backend", [Backend(), Backend("default.qubit"), Backend("default.mixed", noise=Noise(0.01))], ids=str
)
def test_every_product_of_a_model_asks_for_full_precision(backend):
    model, x = SerialHybrid(Circuit(2, 1), backend=backend), np.ones((2, 3), np.float32)
    params = jax.eval_shape(model.init, jax.random.key(0), x)
    assert precisions(lambda params: model.apply(params, x).sum(), params) == FULL


def test_a_special_unitary_asks_for_full_precision():
    @qml.qnode(qml.device("hqnn.jax"))
    def circuit(angles):
        qml.SpecialUnitary(angles, 0)
        return qml.expval(qml.Z(0))

    assert precisions(circuit, np.ones(3, np.float32)) == FULL


def test_the_bridges_and_the_probe_take_their_64_bits_to_the_cpu():
    seen = set()

    def note(*_, **__):
        seen.add((jax.config.jax_default_device, jax.enable_x64.value))
        return []

    circuit = Circuit(2, 1, encoding=lambda x, wires: note())
    seen.clear()
    on_numpy(note, [])
    assert seen == {(jax.devices("cpu")[0], True)}
    probe(circuit, 2, 0)
    assert seen == {(jax.devices("cpu")[0], True)}


def test_without_a_cpu_backend_64_bits_stay_on_the_default_device(monkeypatch):
    def no_cpu(backend):
        raise RuntimeError(f"Unknown backend {backend}")

    monkeypatch.setattr(jax, "local_devices", no_cpu)
    with float64_on_cpu():
        assert jax.config.jax_default_device is None and jax.enable_x64.value


def test_the_compiler_gets_only_options_that_it_has(monkeypatch):
    assert jax.jit(lambda x: x + 1, compiler_options=unoptimised())(1) == 2
    monkeypatch.setattr(jax, "__version_info__", (0, 11, 0))
    assert unoptimised() == {"xla_backend_optimization_level": 0}
