"""Peak resident memory of a training step on 64 rows: python -m tests.benchmarks.memory

Each step runs in a process of its own, since peak memory never falls. The peak includes the imports and
compiling. It exits with 1 if a peak reaches 1.5 GB, if an engine needs over 1.5 times as much for 16 layers
as for 2, or if `auto` needs a tenth more than the cheapest engine that can run its circuit.
"""

import functools
import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor

import jax
import numpy as np
import pennylane as qml

from hqnn_jax import InputError, training
from hqnn_jax.circuits import Backend, Circuit, Noise
from hqnn_jax.models import SerialHybrid, execution_plan

BATCH, N_FEATURES, LAYERS = 64, 8, (2, 16)
MOST_MEGABYTES, MOST_GROWTH, MOST_OVER_CHEAPEST = 1500, 1.5, 1.1
# The sparse engines refuse a deep ring, and a density matrix of 8 qubits is as large as a state of 16.
DESIGNS = {
    "ring": ({"n_qubits": 16}, None),
    "separable": ({"n_qubits": 16, "separable": True}, None),
    "noisy ring": ({"n_qubits": 8}, Noise(0.01)),
}
DESIGN_OF_ENGINE = {"pauli": "separable", "chain": "separable", "statevector": "ring", "mixed": "noisy ring"}


def measure(design, n_layers, engine):
    """The engine that ran and its peak in MB, or None if it refuses the circuit."""
    settings, noise = DESIGNS[design]
    backend = Backend(qml.device("hqnn.jax", engine=engine), noise=noise)
    model, recipe = (
        SerialHybrid(Circuit(n_layers=n_layers, **settings), backend=backend),
        training.Recipe(batch_size=256),
    )
    try:
        [plan] = execution_plan(model, n_features=N_FEATURES, batch_size=BATCH)
    except InputError:
        return None
    x = np.random.default_rng(0).standard_normal((BATCH, N_FEATURES), np.float32)
    state = training.init(model, recipe, jax.random.key(0), x)
    _, info = training.step(model, recipe, state, (x, np.arange(BATCH) % 2))
    assert not info.diverged
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return plan["engine"], peak / 1e6


def faults(peak):
    for engine, design in DESIGN_OF_ENGINE.items():
        shallow, deep = (peak(design, n_layers, engine) for n_layers in LAYERS)
        if max(shallow, deep) >= MOST_MEGABYTES or deep > MOST_GROWTH * shallow:
            yield f"{engine} goes from {shallow:.0f} MB to {deep:.0f} MB"
    for n_layers in LAYERS:
        cheapest = min(peak("ring", n_layers, engine) for engine in DESIGN_OF_ENGINE)
        if peak("ring", n_layers, "auto") > MOST_OVER_CHEAPEST * cheapest:
            yield f"at {n_layers} layers auto needs more than the cheapest engine's {cheapest:.0f} MB"


def main():
    # Forked from a process that has only imported the libraries.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"), max_tasks_per_child=1) as fresh:

        @functools.cache
        def peak(design, n_layers, engine):
            chosen, megabytes = fresh.submit(measure, design, n_layers, engine).result() or (
                "refused",
                np.inf,
            )
            print(f"{design:11} {n_layers:2} layers  {engine:12} {chosen:12} {megabytes:6.0f} MB", flush=True)
            return megabytes

        return "\n".join(faults(peak)) or None


if __name__ == "__main__":
    multiprocessing.set_forkserver_preload(["hqnn_jax.training"])
    sys.exit(main())
