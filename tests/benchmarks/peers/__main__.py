"""One Adam step of a hybrid in hqnn.jax and in other simulators: python -m tests.benchmarks.peers [CASE ...]

Each peer runs at every setting that is asked for, and a star marks its best. Logits and gradients must equal
ours. Contenders take turns, since machines drift, and a ratio is the median over rounds.
The cases one-layer and efficient are not written for JAQSI's adjoint method or MindQuantum.
Leave JAX's compilation cache off, or the compile times mean nothing.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import cache
from typing import NamedTuple

import numpy as np

from tests.benchmarks.peers.cases import CASES
from tests.benchmarks.peers.trainers import OURS, TRAINERS, in_jax, program_file

SECONDS_PER_LAP = 0.1


class Lap(NamedTuple):
    step_seconds: float
    compile_seconds: float
    values: list


def simulator(name):
    return name.partition(":")[0]


def race(take_steps, case, names, rounds):
    first = {name: take_steps(case, name, 1) for name in names}
    for name, lap in first.items():
        np.testing.assert_allclose(lap.values, first[OURS].values, atol=2e-5, err_msg=f"{case} in {name}")
        if not rounds:
            print(f"{case:10}{name:25} agrees, compile {lap.compile_seconds:5.1f} CPU s", flush=True)
    if not rounds:
        return
    counts = dict.fromkeys(names, 1)
    laps = {name: [] for name in names}
    # The first two rounds only warm up and find how many steps fill a lap.
    for _ in range(2 + rounds):
        for name in names:
            laps[name].append(take_steps(case, name, counts[name]).step_seconds)
            counts[name] = max(1, int(SECONDS_PER_LAP / laps[name][-1]))
    ratios = {name: np.divide(laps[name], laps[OURS])[2:] for name in names}
    for name, own in ratios.items():
        settings = [other for other in names if simulator(other) == simulator(name)]
        star = "*" if name == min(settings, key=lambda other: np.median(ratios[other])) else " "
        print(
            f"{case:10}{name:25}{np.median(laps[name][2:]) * 1e3:9.3f} ms {np.median(own):7.1f}×{star} "
            f"({own.min():.1f} to {own.max():.1f})  compile {first[name].compile_seconds:5.1f} CPU s",
            flush=True,
        )


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", default=list(CASES), help=f"of {', '.join(CASES)}")
    add(
        "--peers",
        nargs="+",
        default=["default.qubit"],
        choices=sorted({*TRAINERS, *map(simulator, TRAINERS)}),
    )
    add("--python", nargs=2, action="append", default=[], metavar=("PEER", "PATH"), help="its own Python")
    add("--keep", metavar="DIR", help="a folder of your own for compiled programs; empty it if code changes")
    add("--kept-only", action="store_true", help="leave out the peers' programs that are not compiled yet")
    add("--rounds", type=int, default=5, help="0 only compiles and checks")
    return parser.parse_args()


def main():
    asked = parse_arguments()
    with ExitStack() as stack:
        folder = asked.keep or stack.enter_context(tempfile.TemporaryDirectory())

        @cache
        def process(python):
            command, pipe = [python, "-m", "tests.benchmarks.peers.trainers", folder], subprocess.PIPE
            return stack.enter_context(subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True))

        def take_steps(case, name, count):
            server = process(dict(asked.python).get(simulator(name), sys.executable))
            print(json.dumps([case, name, count]), file=server.stdin, flush=True)
            return Lap(*json.loads(server.stdout.readline() or sys.exit(f"{name} failed on {case}.")))

        def takes_part(case, name):
            compiles = getattr(TRAINERS[name], "func", None) is in_jax
            missing = compiles and not program_file(folder, case, name).exists()
            return {name, simulator(name)} & {*asked.peers} and not (asked.kept_only and missing)

        for case in asked.cases:
            names = [name for name in TRAINERS if name == OURS or takes_part(case, name)]
            race(take_steps, case, names, asked.rounds)


if __name__ == "__main__":
    main()
