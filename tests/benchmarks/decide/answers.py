"""The answer, width and time of `hqnn-jax decide` on public tables: python -m tests.benchmarks.decide.answers

Each run starts with no compiled code. Further options go to the command. With --kill, a second run of each
table is killed after its first round, resumed and rerun, and must give the same answer.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.benchmarks.decide.tables import TABLES, TIMED, arguments

MOST_HALF_WIDTH, MOST_SECONDS = 0.035, 300


def command(words, cache, *, kill=False):
    """The one answer, the seconds to the first interval, and those to the end."""
    started, first = time.perf_counter(), None
    with tempfile.TemporaryFile() as output:
        line = [sys.executable, "-m", "hqnn_jax", *map(str, words), "--json"]
        environment = os.environ | {"HQNN_JAX_CACHE": cache}
        with subprocess.Popen(line, stdout=output, stderr=subprocess.PIPE, text=True, env=environment) as run:
            for note in run.stderr:
                print(f"{time.perf_counter() - started:5.0f} s  {note}", end="", file=sys.stderr)
                if first is None and "% interval" in note:
                    first = time.perf_counter() - started
                    if kill:
                        time.sleep(1)
                        run.kill()
                        return None
        output.seek(0)
        result = json.load(output)
    [answer] = result["answers"].values()
    return (
        answer | {"scores": [row["mean"] for row in result["rows"][:2]]},
        first,
        time.perf_counter() - started,
    )


def measure(name, options, out, kill, warm):
    words = ["decide", *arguments(name), *options, "--out"]
    with tempfile.TemporaryDirectory() as cache:
        before = sum(os.times()[2:4])
        answer, first, seconds = command([*words, Path(out or cache) / name], warm or cache)
        cpu_seconds = sum(os.times()[2:4]) - before
        if kill:
            killed = Path(cache) / "killed"
            assert command([*words, killed], cache, kill=True) is None
            assert command([*words, killed], cache)[0] == answer
            assert command(["rerun", killed], cache)[0] == answer
    low, high = answer["interval"]
    ahead = [model for model, verdict in answer["context"].items() if verdict["outcome"] == "worse"]
    print(
        f"{name:18}{answer['answer']:8}{answer['mean_difference']:+.3f} ± {(high - low) / 2:.3f}  "
        f"{answer['n_splits']} splits × {answer['n_seeds']} seeds, stopped by {answer['stopped']}; "
        f"{seconds:.0f} s ({cpu_seconds:.0f} of CPU), first interval after {first:.0f} s; "
        f"scores {answer['scores'][0]:.3f} and {answer['scores'][1]:.3f}; "
        f"ahead: {', '.join(ahead) or 'none'}",
        *(f"\n  {side}: {next(iter(wins.items()), None)}" for side, wins in answer["chosen"].items()),
        flush=True,
    )
    return name not in TIMED or ((high - low) / 2 <= MOST_HALF_WIDTH and seconds <= MOST_SECONDS)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--tables", nargs="+", default=list(TABLES))
    parser.add_argument("--out", help="a folder to keep the records in")
    parser.add_argument("--cache", help="a folder in which the runs share their compiled code")
    parser.add_argument("--kill", action="store_true")
    asked, others = parser.parse_known_args()
    on_target = [measure(name, others, asked.out, asked.kill, asked.cache) for name in asked.tables]
    assert all(on_target)
