"""Time and memory of reading, inspecting and splitting a CSV of 30 features, by the number of rows.

Run: python -m tests.benchmarks.data_scaling [ROWS ...]
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import duckdb


def write(path, n_rows):
    """27 numeric columns, one with gaps, two of text, and a label that is 1% positive."""
    numbers = ", ".join(f"round(random() * 100, 6) AS x{k}" for k in range(27))
    others = "if(random() < 0.1, '?', (i % 97)::VARCHAR) AS g, 'a' || i % 7 AS p, 'b' || i % 500 AS q"
    rows = f"SELECT {numbers}, {others}, (random() < 0.01)::INT AS y FROM range({n_rows}) AS t(i)"
    with duckdb.connect() as database:
        database.execute("SET enable_progress_bar = false")
        database.execute(f"COPY ({rows}) TO '{path}'")


def measure(path):
    from hqnn_jax.data import Folds, inspect_dataset, load_dataset

    start = time.process_time()
    dataset = load_dataset(path, keep_duplicates_together=True)
    loaded = time.process_time()
    inspect_dataset(dataset)
    inspected = time.process_time()
    Folds(10).split(dataset, 0)
    split = time.process_time()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    print(
        f"{dataset.n_samples:>9,} rows: read {loaded - start:.1f}, inspect {inspected - loaded:.1f}, "
        f"ten grouped folds {split - inspected:.1f} CPU seconds; peak {peak:,.0f} MB"
    )


def main(sizes):
    for n_rows in sizes:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "table.csv"
            # Each step has a process of its own, so that the peak is the measured step's.
            for step, arguments in ((write, (path, n_rows)), (measure, (path,))):
                process = multiprocessing.get_context("spawn").Process(target=step, args=arguments)
                process.start()
                process.join()


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [100_000, 1_000_000])
