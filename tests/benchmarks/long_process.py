"""Memory over many different calls in one process: python -m tests.benchmarks.long_process [CALLS]

Each of the 200 calls of `run_benchmark` has a table width, a circuit and an optimiser object of its own, so
each compiles anew. Freed code goes in waves, so the peaks of the two halves are compared. It exits
with 1 if resident memory or the number of memory maps grew by more than a tenth. It needs Linux.
"""

import logging
import resource
import sys
import time
from pathlib import Path

import numpy as np
import optax

from hqnn_jax import run_benchmark
from hqnn_jax.circuits import Circuit
from hqnn_jax.models import SerialHybrid
from hqnn_jax.training import Recipe

MOST_GROWTH = 1.1


def usage():
    """Resident megabytes, and memory maps."""
    kilobytes = Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0]
    return int(kilobytes) / 1000, Path("/proc/self/maps").read_text().count("\n")


def call(number):
    y = np.arange(60) % 2
    x = np.random.default_rng(number).normal(size=(60, 2 + number)) + y[:, None]
    hybrid = SerialHybrid(Circuit(2, 1, init=0.1 + number / 1000))
    recipe = Recipe(max_epochs=1, batch_size=16, optimizer=optax.sgd(0.1))
    result = run_benchmark({"table": (x, y)}, hybrid, n_splits=2, oversample=False, recipe=recipe)
    assert not any(fit.failed for fit in result.record.fits.values())


def main(n_calls=200):
    logging.disable(logging.WARNING)
    started, seen = time.perf_counter(), []
    print(f"{'call':>5} {'MB':>7} {'maps':>7} {'seconds':>8}")
    for number in range(n_calls):
        call(number)
        seen.append(usage())
        print(
            f"{number + 1:5} {seen[-1][0]:7.0f} {seen[-1][1]:7} {time.perf_counter() - started:8.0f}",
            flush=True,
        )
    peaks = [quarter.max(axis=0) for quarter in np.array_split(np.array(seen), 4)]
    for name, column in zip(("MB", "maps"), np.transpose(peaks), strict=True):
        print(f"peak {name} in each quarter:", *column.round().astype(int))
    print("most MB at any moment:", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000)
    return bool((np.maximum(*peaks[2:]) > MOST_GROWTH * np.maximum(*peaks[:2])).any())


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
