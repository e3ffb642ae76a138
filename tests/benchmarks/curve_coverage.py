"""How often the intervals of a curve over rows cover the true lead: python -m tests.benchmarks.curve_coverage

Simulated tables go through the curve's splits and its interval. For speed the learners are ridge models with
random units. The true lead at each size is the mean over all tables, since every score is of held-out rows.
An interval needs to be as wide as the one that would just cover at its level.
"""

import argparse

import numpy as np
from scipy import stats

import hqnn_jax as hq
from hqnn_jax.data import as_dataset
from hqnn_jax.evaluation import estimate_lead
from hqnn_jax.experiments.designs.curves import NestedRows
from hqnn_jax.findings import Report
from hqnn_jax.records.record import DatasetRecord

N_ROWS, N_SEEDS, SIZES, ALPHA = 1000, 2, (50, 130, 340, 900), 0.05
# The columns that each learner sees, and how many random units it has.
CASES = {
    "alike": (([0, 1, 2, 3], 12), ([0, 1, 2, 3], 6)),
    "other columns": (([0, 1, 2], 8), ([0, 1, 3], 8)),
    "no seed noise": (([0, 1, 2], 0), ([0, 1, 3], 0)),
}


def score(X, y, split, columns, n_units, random):
    x, training = X[:, columns], np.append(split.fit, split.validation)
    units = np.tanh(x @ random.normal(size=(len(columns), n_units)) + random.normal(size=n_units))
    x = np.column_stack([np.ones(len(x)), units if n_units else x])
    weights = np.linalg.solve(x[training].T @ x[training] + np.eye(x.shape[1]), x[training].T @ y[training])
    threshold = np.sort(x[training] @ weights)[-y[training].sum()]
    (tn, fp), (fn, tp) = np.bincount(
        2 * y[split.test] + (x[split.test] @ weights >= threshold), None, 4
    ).reshape(2, 2)
    return (tp * tn - fp * fn) / max((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn), 1) ** 0.5


def leads_of(seed):
    """{case: the lead at each size} on one table, of which about a quarter is positive."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(N_ROWS, 4))
    y = (X @ [0.8, -0.6, 0.6, 0.4] + 0.4 * X[:, 0] * X[:, 1] + 0.4 * random.logistic(size=N_ROWS) > 0.95) * 1
    data, leads = as_dataset((X, y), as_is=True), {case: [] for case in CASES}
    whole = hq.Folds().split(data, seed)
    for size in SIZES:
        splits = NestedRows(Fixed(whole), {data.name: size}).split(data, seed)
        record = DatasetRecord(
            "binary", (0, 1), 4, "", "", None, Report(), y, splits, [], trains_on_samples=True
        )
        for case, learners in CASES.items():
            scores = [
                [[score(X, y, split, *learner, random) for _ in range(N_SEEDS)] for split in splits]
                for learner in learners
            ]
            leads[case].append(estimate_lead(*scores, test_train_ratio=record.test_train_ratio))
    return leads


class Fixed(list):
    def split(self, dataset, seed):
        return self


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=400)
    tables, as_promised = [leads_of(seed) for seed in range(parser.parse_args().tables)], []
    for case in CASES:
        leads = [table[case] for table in tables]
        means = np.array([[lead.mean for lead in own] for own in leads])
        misses = abs(means - means.mean(axis=0))
        alone, shared = (
            np.array([[lead.reach(level / 2) for lead in own] for own in leads])
            for level in (ALPHA, ALPHA / len(SIZES))
        )
        too_wide, n_missed = (
            1 / np.quantile(misses / alone, 1 - ALPHA, axis=0),
            (misses > shared).any(axis=1).sum(),
        )
        print(f"{case}: all sizes together are covered in {1 - n_missed / len(leads):.1%}")
        for size, *row in zip(
            SIZES, means.mean(axis=0), (misses <= alone).mean(axis=0), too_wide, strict=True
        ):
            print(
                "  {:4} rows: lead {:+.3f}, 95% covers in {:.1%}, {:.2f} times the width needed".format(
                    size, *row
                )
            )
        counts = [n_missed, *(misses > alone).sum(axis=0)]
        holds = [stats.binomtest(n, len(leads), ALPHA, alternative="greater").pvalue > 0.05 for n in counts]
        as_promised.append(all(holds) and too_wide.max() <= 2)
    assert all(as_promised)
