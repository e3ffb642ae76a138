"""Time `hqnn-jax compare` from start to end: python -m tests.benchmarks.whole_command [DATA] [OPTION ...]

Each run is a process of its own. The first has an empty compilation cache, and the second finds it filled.
"""

import json
import os
import subprocess
import sys
import tempfile
import time

RUNS = {"first run": [], "second run": [], "default.qubit": ["--device", "default.qubit"]}

# One thread, so that the watcher's tasks do not overlap and what is left over can be told.
BREAKDOWN = """
import contextlib, io, json, sys, time
started = time.perf_counter()
import hqnn_jax.experiments, imblearn.over_sampling
from hqnn_jax import cli, watching
imported = time.perf_counter()
watchers, watcher = [], watching.Watcher
watching.Watcher = lambda bars: watchers.append(watcher(bars)) or watchers[-1]
with contextlib.redirect_stdout(io.StringIO()) as printed:
    cli.main(["compare", *sys.argv[1:], "--jobs", "1", "--json"])
seconds = {"importing": imported - started, "compiling": watchers[0].timings["compiling"]}
seconds["training"] = sum(row["train_seconds"] for row in json.loads(printed.getvalue())["rows"])
print(json.dumps(seconds | {"all else": time.perf_counter() - started - sum(seconds.values())}))
"""


def python(cache, *arguments):
    """What it printed, the elapsed seconds and the CPU seconds."""
    before, started = os.times(), time.perf_counter()
    environment = os.environ | {"HQNN_JAX_CACHE": cache}
    done = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, check=True)
    return json.loads(done.stdout), time.perf_counter() - started, sum(os.times()[2:4]) - sum(before[2:4])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        for name, options in RUNS.items():
            result, elapsed, cpu = python(
                cache, "-m", "hqnn_jax", "compare", *sys.argv[1:], *options, "--json"
            )
            scores = " ".join(f"{row['model']} {row['mcc_mean']:.3f}" for row in result["rows"])
            print(f"{name:14} {elapsed:6.1f} s, {cpu:6.1f} CPU-s; MCC {scores}", flush=True)
    with tempfile.TemporaryDirectory() as cache:
        seconds = python(cache, "-c", BREAKDOWN, *sys.argv[1:])[0]
        print("On one thread:", ", ".join(f"{name} {value:.1f} s" for name, value in seconds.items()))
