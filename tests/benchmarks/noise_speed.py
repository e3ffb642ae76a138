"""Time per row at 8 qubits with noise after every gate: python -m tests.benchmarks.noise_speed [--smoke]

Both devices run the same quantum layer forwards, and must agree within 1e-5. default.mixed is timed twice:
row by row in NumPy, and under jit and vmap. `--smoke` takes one row and one round, and leaves out the
jitted default.mixed, which is slow to compile. Leave JAX's compilation cache off.
"""

import sys
from functools import partial

import jax
import numpy as np

from hqnn_jax.circuits import Backend, Circuit, Noise
from hqnn_jax.diagnostics import fingerprint
from hqnn_jax.models import QuantumLayer, execution_plan, published_shnn
from tests.benchmarks.speed import BATCH, race
from tests.circuits.reference import draw_point, qnode

NOISE = Noise(0.01)
CIRCUITS = {"shnn": published_shnn().circuit, "ring": Circuit(8, 2)}


def on_device(circuit, device):
    return QuantumLayer(circuit, backend=Backend(device, noise=NOISE))


def compare(case, circuit, smoke):
    x, params, _ = draw_point(circuit, rows=BATCH)
    few, plain = x[: 1 if smoke else 4], qnode(circuit, NOISE)

    def jitted(device, rows):
        return partial(jax.jit(on_device(circuit, device).apply), *jax.device_put(({"params": params}, rows)))

    calls = {
        "hqnn.jax": jitted("hqnn.jax", x),
        "default.mixed": lambda: np.array([plain(row, params["weights"]) for row in few]),
    }
    if not smoke:
        calls["default.mixed, jit"] = jitted("default.mixed", few)
    compiling, seconds = race(calls, rounds=1 if smoke else 5)
    results = {name: np.asarray(call()) for name, call in calls.items()}
    per_row = {name: seconds[name] / len(results[name]) for name in calls}
    [plan] = execution_plan(on_device(circuit, "hqnn.jax"), n_features=circuit.n_inputs, batch_size=BATCH)
    print(f"{case}: {plan['engine']} engine, {BATCH} rows at once")
    for name, own in per_row.items():
        error = np.abs(results[name][: len(few)] - results["default.mixed"]).max()
        assert error <= 1e-5, f"{name} is off by {error:.1e}"
        ratio = np.median(own / per_row["hqnn.jax"])
        figures = f"{np.median(own) * 1e6:12.2f} µs/row {ratio:11,.0f}×  compile {compiling[name]:5.1f} s"
        print(f"  {name:20} {figures}  error {error:.1e}", flush=True)


if __name__ == "__main__":
    print(fingerprint())
    for case, circuit in CIRCUITS.items():
        compare(case, circuit, "--smoke" in sys.argv)
