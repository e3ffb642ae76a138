"""A named device, beside Qiskit Aer: python -m tests.benchmarks.devices

Both simulate the same routed circuit of 4 qubits and 2 layers. The difference is that from a million of Aer's
shots. Aer is timed at its best: exact probabilities of a density matrix, for all rows in one job.
"""

import time

import jax
import numpy as np
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel
from qiskit_ibm_runtime import fake_provider

from hqnn_jax.circuits import Backend, Circuit
from hqnn_jax.circuits.execution import readouts
from hqnn_jax.models import VQC
from tests.circuits.aer import as_routed, sampled_readouts, simulator_of

N_ROWS, ROUNDS = 128, 3


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def measure(device, entangler):
    circuit, random = Circuit(4, 2, entangler=entangler), np.random.default_rng(0)
    backend = VQC(circuit, backend=Backend.from_qiskit(device)).backend
    x, weights = random.uniform(-0.8, 0.8, (N_ROWS, 4)), random.normal(0, 0.4, circuit.weight_shape)
    route, ours = backend.noise.processor.route, jax.jit(lambda x, w: readouts(circuit, backend, x, w))
    compiling = seconds(lambda: ours(x, weights).block_until_ready())
    noisy, exact = np.asarray(ours(x, weights)), np.asarray(readouts(circuit, Backend(), x, weights))
    programs = [as_routed(route, circuit, row, weights, device.num_qubits) for row in x]
    difference = abs(sampled_readouts(simulator_of(device), programs[0], circuit, 10**6) - noisy[0]).max()
    for program in programs:
        program.remove_final_measurements()
        program.save_probabilities(route.qubits[:4])
    aer = AerSimulator(
        method="density_matrix", noise_model=NoiseModel.from_backend(device), max_parallel_experiments=0
    )
    calls = (lambda: ours(x, weights).block_until_ready(), lambda: aer.run(programs, shots=1).result())
    own, theirs = np.median([[seconds(call) for call in calls] for _ in range(ROUNDS)], axis=0) / N_ROWS
    routing, lost = backend.noise.processor.routing(), 1 - (noisy * exact).sum() / (exact**2).sum()
    print(
        f"{device.name:15}{entangler:10} {routing['n_two_qubit_gates']} gates, {routing['n_added']} added; "
        f"signal lost {lost:.0%}; differs by {difference:.4f}; {1e6 * own:.2f} µs a row after "
        f"{compiling:.1f} s; Aer {1e6 * theirs:.0f} µs ({theirs / own:.0f}×)",
        flush=True,
    )
    return difference < 0.01


if __name__ == "__main__":
    devices = fake_provider.FakeManilaV2(), fake_provider.FakeGuadalupeV2()
    agree = [measure(device, entangler) for device in devices for entangler in ("ring", "brickwork")]
    assert all(agree)
