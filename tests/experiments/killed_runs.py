"""Runs one experiment into several folders, and kills each run with SIGKILL at another point."""

import itertools
import os
import signal
import sys
from pathlib import Path

from hqnn_jax import Tuning, run
from tests.experiments import toys

# How many files the run has begun to write. It has two at its start, 16 tuning fits, 8 fits and its last.
POINTS = (1, 2, 9, 22, 27)


def experiment():
    return toys.experiment(tuning=Tuning(2, {"lr": [0.01, 0.1]}, inner_folds=2))


def run_until_killed(folder, point):
    files = itertools.count(1)

    def cut_short(descriptor):
        if next(files) == point:
            os.ftruncate(descriptor, 20)
            os.kill(os.getpid(), signal.SIGKILL)

    os.fsync = cut_short
    run(experiment(), folder)


if __name__ == "__main__":
    for point in POINTS:
        # Forking before JAX starts its threads saves importing it again.
        if (child := os.fork()) == 0:
            run_until_killed(Path(sys.argv[1]) / str(point), point)
            os._exit(0)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
