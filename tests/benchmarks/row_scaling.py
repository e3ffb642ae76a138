"""Time and memory against rows, folds and seeds: python -m tests.benchmarks.row_scaling

Each design runs in a process of its own, since peak memory never falls.
"""

import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np

DESIGNS = [(2_000, 2, 1), (100_000, 2, 1), (1_000_000, 2, 1), (100_000, 10, 1), (100_000, 10, 5)]


def measure(n_rows, n_folds, n_seeds):
    import hqnn_jax as hq
    from hqnn_jax.models import published_shnn
    from hqnn_jax.training import Recipe

    rng = np.random.default_rng(0)
    y = (np.arange(n_rows) % 50 == 0).astype(int)
    X = rng.normal(size=(n_rows, 8)) + y[:, None]
    design = {"n_splits": n_folds, "n_seeds": n_seeds, "recipe": Recipe(max_epochs=3)}
    record = hq.run_benchmark({"rows": (X, y)}, published_shnn(), **design).record
    per_epoch = np.median([fit.seconds / fit.epochs for fit in record.fits_of("rows", "hybrid").values()])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return per_epoch, peak / 1e6


if __name__ == "__main__":
    print(f"{'rows':>10} {'folds':>6} {'seeds':>6} {'ms/epoch':>9} {'peak MB':>8}")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh:
        for design in DESIGNS:
            seconds, megabytes = fresh.submit(measure, *design).result()
            print(
                f"{design[0]:10,} {design[1]:6} {design[2]:6} {seconds * 1e3:9.1f} {megabytes:8.0f}",
                flush=True,
            )
