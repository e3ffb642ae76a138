"""CPU time of the evaluation functions, and how it grows with the rows.

Run as `python -m tests.benchmarks.evaluation_speed`.
"""

import time
import timeit
from functools import partial

import numpy as np
from scipy.special import expit
from sklearn import metrics

from hqnn_jax import evaluation as ev


def predictions(n_rows, prevalence=0.05):
    rng = np.random.default_rng(0)
    y = (rng.random(n_rows) < prevalence).astype(int)
    return y, expit(rng.normal(size=n_rows) + 2 * y - 2)


def cpu_ms(function, *arguments, repeats=7):
    times = timeit.repeat(partial(function, *arguments), timer=time.process_time, number=1, repeat=repeats)
    return 1000 * min(times)


def threshold_against_sorting():
    print("Threshold search on 1,000,000 rows")
    for prevalence in (0.05, 0.5):
        y, p = predictions(1_000_000, prevalence)
        search, sort, argsort = (
            cpu_ms(ev.find_optimal_threshold, y, p),
            cpu_ms(np.sort, p),
            cpu_ms(np.argsort, p),
        )
        print(
            f"  {prevalence:.0%} positives: {search:.1f} ms = "
            f"{search / sort:.2f} x np.sort = {search / argsort:.2f} x np.argsort"
        )


def growth():
    cases = {
        "find_optimal_threshold": (100_000, 7, ev.find_optimal_threshold),
        "pr_auc": (100_000, 7, ev.pr_auc),
        "BCa, mcc": (57_000, 7, lambda y, p: ev.bootstrap_ci(y, p >= 0.5, rng=0)),
        "paired BCa, mcc": (57_000, 7, lambda y, p: ev.paired_bootstrap_ci(y, p >= 0.5, p >= 0.4, rng=0)),
        "BCa, pr_auc": (5_700, 1, lambda y, p: ev.bootstrap_ci(y, p, ev.pr_auc, rng=0)),
    }
    print("Ten times the rows")
    for name, (n_rows, repeats, function) in cases.items():
        small, large = (cpu_ms(function, *predictions(n), repeats=repeats) for n in (n_rows, 10 * n_rows))
        print(
            f"  {name}: {small:.1f} ms on {n_rows:,} rows, {large:.1f} ms on ten times: {large / small:.1f} x"
        )


def against_scikit_learn():
    y, p = predictions(300)
    cases = {
        "mcc": (ev.matthews_corrcoef, metrics.matthews_corrcoef, (p >= 0.5).astype(int)),
        "pr_auc": (ev.pr_auc, metrics.average_precision_score, p),
        "roc_auc": (ev.roc_auc, metrics.roc_auc_score, p),
    }
    print("One fold of 300 rows")
    for name, (ours, theirs, scores) in cases.items():
        our_ms, their_ms = (cpu_ms(function, y, scores, repeats=100) for function in (ours, theirs))
        print(f"  {name}: {1000 * our_ms:.0f} us, {their_ms / our_ms:.0f} x faster than scikit-learn")


if __name__ == "__main__":
    threshold_against_sorting()
    growth()
    against_scikit_learn()
