"""The positive control of `decide` for a quantum kernel, and the negative one.

Run `python -m tests.benchmarks.kernel_controls [--max-fits N]`. It exits with status 1 if an answer is wrong.
"""

import argparse
import sys
import time

from hqnn_jax import Folds, decide
from hqnn_jax.estimators import QuantumKernelClassifier
from tests.kernels.controls import labelled_tables


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--max-fits", type=int, default=20)
    options, answers = parser.parse_args(), {}
    for name, table in labelled_tables(400).items():
        started = time.process_time()
        result = decide(
            {name: table}, QuantumKernelClassifier(), splits=Folds(5), max_fits=options.max_fits, context={}
        )
        print(f"{result}\n{time.process_time() - started:.0f} CPU-seconds\n", flush=True)
        answers[name] = result.answers[name]["answer"]
    return int(answers["quantum"] != "yes" or answers["rbf"] == "yes")


if __name__ == "__main__":
    sys.exit(main())
