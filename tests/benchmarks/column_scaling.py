"""CPU time of reading a CSV of 60 rows, by the number of columns. Ten times as many should cost about ten.

Run: python -m tests.benchmarks.column_scaling [COLUMNS ...]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from hqnn_jax.data import load_dataset

N_ROWS, REPEATS = 60, 2


def write(path, kind, n_columns):
    rng, shape = np.random.default_rng(0), (N_ROWS, n_columns - 1)
    cells = rng.normal(size=shape).round(3) if kind == "numbers" else rng.choice(["AA", "AG", "GG"], shape)
    table = np.column_stack([cells, np.arange(N_ROWS) % 3 == 0])
    header = ",".join(f"gene{k}" for k in range(n_columns))
    np.savetxt(path, table, fmt="%s", delimiter=",", header=header, comments="")


def cpu_seconds(path):
    start = time.process_time()
    load_dataset(path)
    return time.process_time() - start


def main(widths):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for kind in ("numbers", "text"):
            seconds = []
            for width in widths:
                write(path, kind, width)
                seconds.append(min(cpu_seconds(path) for _ in range(REPEATS)))
                print(f"{width:>7,} columns of {kind}: {seconds[-1]:.2f} s, {seconds[-1] / seconds[0]:.1f}×")


if __name__ == "__main__":
    main([int(width) for width in sys.argv[1:]] or [1_500, 15_000])
