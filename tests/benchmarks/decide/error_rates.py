"""How often `decide` is wrong: python -m tests.benchmarks.decide.error_rates

Each table goes through `decide` itself. Both sides are small hybrids that choose among two circuits and three
weight decays. They share three columns, and each has one of its own. Where those matter equally, the true
lead is zero. Where the first matters more, the lead is measured on new rows.
"""

import argparse
import logging
from collections import Counter

import numpy as np
from scipy import stats
from sklearn.preprocessing import FunctionTransformer

import hqnn_jax as hq
from hqnn_jax.circuits import Circuit
from hqnn_jax.data import Split, stratified_split
from hqnn_jax.evaluation import estimate_lead
from hqnn_jax.experiments.spec.candidates import DECAY_FACTORS
from hqnn_jax.models import SerialHybrid

N_ROWS, N_NEW_ROWS, N_TRAINING_SETS, MAX_FITS = 1500, 8000, 200, 120
# The weights of the two own columns.
CASES = {"none": (0.2, 0.2), "margin": (0.29, 0.2), "large": (0.5, 0.2)}
HYBRIDS = [SerialHybrid(Circuit(2, 1, entangler="brickwork", readout=name)) for name in ("all", "neighbours")]
RECIPE = {"lr": 0.05, "max_epochs": 15, "patience": 3}


def side(blind_to):
    without = FunctionTransformer(np.delete, kw_args={"obj": blind_to, "axis": 1})
    return [hq.Condition(hybrid, preprocess=without, recipe=RECIPE) for hybrid in HYBRIDS]


def table(case, n_rows, seed):
    """About a fifth of the rows are positive."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 5))
    return X, (X @ [*CASES[case], 0.6, -0.6, 0.6] + 0.3 * random.logistic(size=n_rows) > 1.05).astype(int)


class ThenNewRows:
    """As many training rows as a split of ten folds has, and then the new rows."""

    def split(self, dataset, seed):
        n_training = N_ROWS * 9 // 10
        fit, validation = stratified_split(dataset.y[:n_training], 0.2, seed)
        return [Split(fit, validation, np.arange(n_training, dataset.n_samples))]


def true_lead(case):
    """The mean lead of the chosen models on new rows, and its standard error."""
    conditions = {"hybrid": side(1)[0], "control": side(0)[0]}
    tuning = hq.Tuning(6, {name: {"model": HYBRIDS, "decay_factor": DECAY_FACTORS} for name in conditions})
    leads = []
    for seed in range(N_TRAINING_SETS):
        data = {"table": table(case, N_ROWS * 9 // 10 + N_NEW_ROWS, [1, seed])}
        record = hq.run(hq.Experiment(data, conditions, splits=ThenNewRows(), tuning=tuning, seed=seed))
        leads.append(np.subtract(*record.scores()["table"].ravel()))
    return np.mean(leads), stats.sem(leads)


def report(case, n_tables):
    truth, error = (0.0, 0.0) if case == "none" else true_lead(case)
    margin = truth if case == "margin" else 0.02
    print(f"{case}: the true lead is {truth:+.4f} ± {error:.4f}, and the margin {margin:.4f}", flush=True)
    answers, first_rounds = [], []
    for seed in range(n_tables):
        options = {"control": side(0), "context": {}, "margin": margin, "max_fits": MAX_FITS, "seed": seed}
        result = hq.decide({"table": table(case, N_ROWS, [3, seed])}, side(1), **options)
        answers.append(result.answers["table"])
        first = estimate_lead(*result.record.scores()["table"][:, :10, 0], test_train_ratio=1 / 9)
        first_rounds.append(first.answer(margin))
    low, high = np.transpose([each["interval"] for each in answers])
    counts = Counter(each["answer"] for each in answers)
    print(
        f"  answers {dict(counts)}; the first round alone {dict(Counter(first_rounds))}\n"
        f"  mean lead {np.mean(low + high) / 2:+.4f}; the interval covers in "
        f"{np.sum((low <= truth) & (truth <= high))} of {n_tables}; median half-width "
        f"{np.median(high - low) / 2:.3f}; stopped by {dict(Counter(each['stopped'] for each in answers))}",
        flush=True,
    )
    if case == "large":
        return counts["yes"] >= 0.8 * n_tables
    n_wrong = counts["yes" if case == "none" else "no"]
    return stats.binomtest(n_wrong, n_tables, 0.05, alternative="greater").pvalue > 0.05


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--tables", type=int, default=100, help="for each case")
    asked = parser.parse_args()
    logging.disable(logging.WARNING)
    as_promised = [report(name, asked.tables) for name in asked.cases]
    assert all(as_promised)
