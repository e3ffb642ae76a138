"""Peak resident memory of a training step at 16 qubits and 64 rows: python -m tests.benchmarks.memory

Each design runs in a process of its own, since peak memory never falls. The peak includes the imports and
compiling. It exits with 1 if a peak reaches 1.5 GB, or if 2 and 16 layers differ by more than 1.5×.
"""

import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np

QUBITS, BATCH, LAYERS = 16, 64, (2, 16)


def measure(engine, n_layers):
    import jax
    import pennylane as qml

    from hqnn_jax import training
    from hqnn_jax.circuits import Backend, Circuit
    from hqnn_jax.models import SerialHybrid, execution_plan

    backend = Backend(qml.device("hqnn.jax", engine=engine))
    model, recipe = SerialHybrid(Circuit(QUBITS, n_layers), backend=backend), training.Recipe()
    x = np.random.default_rng(0).standard_normal((BATCH, 8), np.float32)
    state = training.init(model, recipe, jax.random.key(0), x)
    _, info = training.step(model, recipe, state, (x, np.arange(BATCH) % 2))
    assert not info.diverged
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return execution_plan(model, n_features=8, batch_size=BATCH)[0]["engine"], peak / 1e6


def main():
    failed = False
    print(f"{'asked for':12} {'layers':>6} {'engine':12} {'peak MB':>8}")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh:
        for engine in ("auto", "statevector"):
            peaks = []
            for n_layers in LAYERS:
                chosen, megabytes = fresh.submit(measure, engine, n_layers).result()
                peaks.append(megabytes)
                print(f"{engine:12} {n_layers:6} {chosen:12} {megabytes:8.0f}", flush=True)
            print(f"{engine:12} ratio {max(peaks) / min(peaks):.2f}")
            failed |= max(peaks) >= 1500 or max(peaks) > 1.5 * min(peaks)
    return failed


if __name__ == "__main__":
    sys.exit(main())
