"""How often the paired tests reject at 0.05 when two learners are truly equal.

Each dataset has 300 rows, 60 of them positive. Two nearest-centroid rules each see five features of their
own, drawn from one distribution, so neither is better. They are scored by balanced accuracy on shared
stratified folds. A test that is undefined (no spread) counts as not rejecting.

Run as `python -m tests.benchmarks.false_positives`.
"""

import numpy as np

from hqnn_jax.errors import InputError
from hqnn_jax.evaluation import corrected_resampled_ttest, wilcoxon_signed_rank

N_DATASETS, N_FOLDS, N_REPEATS, N_FEATURES, ALPHA = 4000, 10, 5, 5, 0.05
CLASS_SIZES = 240, 60
SHIFTS = {"features are noise": 0.0, "features are informative": 0.5}


def fold_scores(rng, shift):
    """Balanced accuracy as (2 learners, repeats × folds), repeat by repeat."""
    held_out, centroids = [], []
    for label, size in enumerate(CLASS_SIZES):
        x = rng.normal(size=(2, size, N_FEATURES)) + label * shift
        folds = rng.permuted(np.tile(np.arange(size), (N_REPEATS, 1)), axis=1).reshape(-1, size // N_FOLDS)
        test = x[:, folds]
        held_out.append(test)
        centroids.append((x.sum(axis=1, keepdims=True) - test.sum(axis=2)) / (size - folds.shape[1]))
    middle, direction = (centroids[0] + centroids[1]) / 2, centroids[1] - centroids[0]
    negatives, positives = (np.einsum("msrf,msf->msr", x - middle[:, :, None], direction) for x in held_out)
    return ((negatives <= 0).mean(axis=2) + (positives > 0).mean(axis=2)) / 2


def rejects(test, a, b, **options):
    try:
        return test(a, b, **options).p_value < ALPHA
    except InputError:
        return False


def main():
    print("data, folds: Wilcoxon / corrected t false positives in % (± one standard error)")
    for name, shift in SHIFTS.items():
        rng = np.random.default_rng(0)
        datasets = np.array([fold_scores(rng, shift) for _ in range(N_DATASETS)])
        for n_repeats in (1, N_REPEATS):
            pairs = datasets[:, :, : n_repeats * N_FOLDS]
            ratio = 1 / (N_FOLDS - 1)
            rates = (
                np.mean([rejects(wilcoxon_signed_rank, a, b) for a, b in pairs]),
                np.mean([rejects(corrected_resampled_ttest, a, b, test_train_ratio=ratio) for a, b in pairs]),
            )
            cells = (f"{100 * p:.1f} ± {100 * np.sqrt(p * (1 - p) / N_DATASETS):.1f}" for p in rates)
            print(f"{name}, {N_FOLDS} x {n_repeats}: {' / '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
