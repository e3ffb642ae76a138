"""How often the 95% bootstrap intervals hold the true score, at 5% positives.

Negatives score N(0, 1) and positives N(2.4, 1), and a row is flagged from 1.9 up, so the true scores are
known. A test set has exactly 5% positives ("stratified"), or each row is positive with chance 5% ("random").

Run as `python -m tests.benchmarks.interval_coverage`.
"""

import numpy as np
from scipy import integrate, stats

from hqnn_jax import evaluation as ev

PREVALENCE, SHIFT, THRESHOLD, RIVAL_THRESHOLD = 0.05, 2.4, 1.9, 1.4
N_SETS, N_SETS_PR_AUC = 2000, 500


def true_scores(threshold):
    recall, false_alarms = stats.norm.sf(threshold - SHIFT), stats.norm.sf(threshold)
    tp, fp = PREVALENCE * recall, (1 - PREVALENCE) * false_alarms
    fn, tn = PREVALENCE - tp, 1 - PREVALENCE - fp
    return {
        "mcc": (tp * tn - fp * fn) / np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)),
        "f1": 2 * tp / (2 * tp + fp + fn),
        "balanced_accuracy": (recall + 1 - false_alarms) / 2,
        "precision": tp / (tp + fp),
    }


def true_pr_auc():
    return integrate.quad(lambda t: true_scores(t)["precision"] * stats.norm.pdf(t - SHIFT), -6, 11)[0]


def draw_test_set(rng, n_rows, design):
    n_positives = round(PREVALENCE * n_rows)
    if design == "random":
        n_positives = max(1, rng.binomial(n_rows, PREVALENCE))
    y = np.arange(n_rows) < n_positives
    return y, rng.normal(size=n_rows) + SHIFT * y


def interval(metric, y, scores, rng):
    if metric == "pr_auc":
        return ev.bootstrap_ci(y, scores, ev.pr_auc, n_resamples=1000, rng=rng)
    if metric == "mcc difference":
        return ev.paired_bootstrap_ci(y, scores >= THRESHOLD, scores >= RIVAL_THRESHOLD, rng=rng)
    return ev.bootstrap_ci(y, scores >= THRESHOLD, metric, rng=rng)


def coverage(metric, truth, n_rows, design, n_sets):
    """The coverage of the BCa interval, and of the percentile interval of the same resamples."""
    rng, covered = np.random.default_rng(0), np.zeros(2)
    for _ in range(n_sets):
        result = interval(metric, *draw_test_set(rng, n_rows, design), rng)
        low, high = np.quantile(result.distribution, [0.025, 0.975])
        covered += result.low <= truth <= result.high, low <= truth <= high
    return covered / n_sets


def main():
    truths = true_scores(THRESHOLD)
    truths |= {"mcc difference": truths["mcc"] - true_scores(RIVAL_THRESHOLD)["mcc"], "pr_auc": true_pr_auc()}
    cases = [
        (metric, "stratified") for metric in ("mcc", "f1", "balanced_accuracy", "mcc difference", "pr_auc")
    ]
    print("metric, design, rows: BCa / percentile coverage in % (± one standard error)")
    for metric, design in [*cases, ("mcc", "random"), ("f1", "random")]:
        n_sets, sizes = (N_SETS_PR_AUC, (200, 1000)) if metric == "pr_auc" else (N_SETS, (200, 1000, 5000))
        for n_rows in sizes:
            rates = coverage(metric, truths[metric], n_rows, design, n_sets)
            cells = (f"{100 * p:.1f} ± {100 * np.sqrt(p * (1 - p) / n_sets):.1f}" for p in rates)
            print(f"{metric}, {design}, {n_rows}: {' / '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
