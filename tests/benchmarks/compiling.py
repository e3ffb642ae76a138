"""Compiling for one small table and for ten: python -m tests.benchmarks.compiling [--apart] [TABLES]

The default hybrid and its control train for one epoch on one thread, so nearly all the time is compiling.
It exits with 1 if the tables cost more than three times the first. With --apart they share no code.
Leave JAX's compilation cache off.
"""

import argparse
import sys
import time
from collections import Counter

import numpy as np

from hqnn_jax import run_benchmark
from hqnn_jax.experiments.running.worker import Worker
from hqnn_jax.training import Recipe

ROWS = (1000, 200, 300, 450, 700, 1400, 1800, 2300, 3000, 3700)
FEATURES = (20, 3, 5, 8, 13, 17, 27, 34, 45, 60)
MOST_RATIO = 3


def table(n_rows, n_features):
    x = np.random.default_rng(0).normal(size=(n_rows, n_features))
    return x, (x[:, 0] + x[:, 1] * x[:, 2] > 1).astype(int)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="?", type=int, default=len(ROWS))
    parser.add_argument("--apart", action="store_true")
    asked, seconds, run = parser.parse_args(), Counter(), Worker.run

    def timed(worker, job):
        started = time.process_time()
        finished = run(worker, job)
        assert not any(fit.failed for fit in finished.values())
        seconds[next(iter(job)).dataset] += time.process_time() - started
        return finished

    Worker.run = timed
    sizes = list(zip(ROWS, FEATURES, strict=True))[: asked.tables]
    tables = {f"{n_rows} × {n_features}": table(n_rows, n_features) for n_rows, n_features in sizes}
    # A recipe that names all its sizes keeps each table's own shapes.
    sizes = {"batch_size": 128, "patience": 1, "weight_decay": 0} if asked.apart else {}
    run_benchmark(tables, n_splits=3, recipe=Recipe(max_epochs=1, **sizes), n_jobs=1)
    for name, spent in seconds.items():
        print(f"{name:10} {spent:5.1f} CPU s")
    ratio = seconds.total() / next(iter(seconds.values()))
    print(f"{len(tables)} tables take {seconds.total():.1f} s, {ratio:.2f} times the first")
    return ratio > MOST_RATIO


if __name__ == "__main__":
    sys.exit(main())
