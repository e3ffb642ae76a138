"""How often the verdict on one test set is wrong: python -m tests.benchmarks.fixed_test_level.

Two random learners are trained on one training set. Their true lead is measured on a large population with
many seeds, and each trial then draws a new test set and new seeds from those.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit
from sklearn.linear_model import SGDClassifier

from hqnn_jax.data import Split
from hqnn_jax.evaluation import find_optimal_threshold
from hqnn_jax.experiments.analysis.judging import judge
from hqnn_jax.findings import Report
from hqnn_jax.records.record import DatasetRecord, FitKey, FitRecord, Record
from hqnn_jax.records.scores import score
from hqnn_jax.verdicts.verdict import Question, Rule

N_POPULATION, N_POOLED_SEEDS = 40_000, 100
FEATURES = {"same features": ([0, 1, 2, 3], [0, 1, 2, 3]), "other features": ([0, 1, 4, 5], [2, 3, 4, 5])}
# The features, test rows, seeds, metric and trials.
CASES = [
    ("same features", 200, 10, "mcc", 400),
    ("same features", 2000, 3, "mcc", 400),
    ("other features", 200, 10, "mcc", 400),
]


def draw(random, n_rows):
    y = (random.random(n_rows) < 0.1).astype(int)
    return random.normal(size=(n_rows, 6)) + np.outer(y, [1.2, 0.8, 1.2, 0.8, 0.4, 0]), y


def fits_on(population, columns, penalty, training, validation, first_seed):
    for seed in range(first_seed, first_seed + N_POOLED_SEEDS):
        model = SGDClassifier("log_loss", alpha=penalty, max_iter=5, tol=None, random_state=seed)
        model.fit(training[0][:, columns], training[1])
        held_out, logits = (model.decision_function(x[:, columns]) for x in (validation[0], population))
        threshold = find_optimal_threshold(validation[1], expit(held_out)).threshold
        yield FitRecord("ok", seed, test_logits=logits, threshold=threshold)


def trial(random, y, pools, n_rows, n_seeds):
    rows, nothing = random.integers(len(y), size=n_rows), np.empty(0, int)
    split = Split(nothing, nothing, np.arange(n_rows))
    data = DatasetRecord("binary", (0, 1), 6, "", "", None, Report(), y[rows], [split], [[]])
    fits = {
        FitKey("toy", name, 0, seed): replace(pool[place], test_logits=pool[place].test_logits[rows])
        for name, pool in pools.items()
        for seed, place in enumerate(random.integers(len(pool), size=n_seeds))
    }
    conditions = {name: {"arguments": {}} for name in pools}
    settings = {"conditions": conditions, "n_seeds": n_seeds, "seed": int(random.integers(2**31))}
    return Record(settings, {"toy": data}, tuple(pools), n_seeds, {}, {}, {}, fits)


def main():
    random = np.random.default_rng(0)
    (x, y), training, validation = (draw(random, n_rows) for n_rows in (N_POPULATION, 800, 200))
    pools = {
        kind: {
            "a": list(fits_on(x, first, 0.003, training, validation, 0)),
            "b": list(fits_on(x, second, 0.01, training, validation, N_POOLED_SEEDS)),
        }
        for kind, (first, second) in FEATURES.items()
    }
    for kind, n_rows, n_seeds, metric, n_trials in CASES:
        a, b = (
            np.mean([score("binary", metric, y, fit.test_logits, fit.threshold, True) for fit in pool])
            for pool in pools[kind].values()
        )
        records = (trial(random, y, pools[kind], n_rows, n_seeds) for _ in range(n_trials))
        leads = [
            judge(record, [Question("toy", "a", "b")], Rule(metric=metric))[0].lead for record in records
        ]
        low, high = np.transpose([lead.interval() for lead in leads])
        above, below = np.sum(low > a - b), np.sum(high < a - b)
        print(
            f"{kind}, {n_rows} rows, {n_seeds} seeds, {metric}: true lead {a - b:+.3f}; of {n_trials} "
            f"intervals {above} lie above it and {below} below ({(above + below) / n_trials:.1%})",
            flush=True,
        )


if __name__ == "__main__":
    main()
