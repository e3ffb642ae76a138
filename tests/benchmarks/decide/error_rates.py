"""How often `decide` and `compare` are wrong: python -m tests.benchmarks.decide.error_rates

Two similar models see the same features. Each is a ridge regression on them, on a few random tanh units
that change with the seed, and on one product of two features. Where both products matter equally, the true
lead is zero. Where the first matters more, the lead is measured on a large population and made the margin.

The runner's checks take most of the time with such small models. So the tables go through the rounds as
bare arrays, and the first few must give the same result in `decide` itself.
"""

import argparse
import functools
from collections import Counter

import numpy as np
from scipy import special, stats
from sklearn.base import BaseEstimator, ClassifierMixin

import hqnn_jax as hq
from hqnn_jax.data import as_dataset, stratified_split
from hqnn_jax.data.splits import shuffle_within
from hqnn_jax.evaluation import corrected_resampled_ttest, estimate_lead, matthews_corrcoef
from hqnn_jax.experiments import FitKey
from hqnn_jax.experiments.analysis.sizing import MOST_PASSES, Plan, Round, first_size
from hqnn_jax.experiments.running.setup import fit_seed, redraw_seed
from hqnn_jax.training import Recipe, best_threshold

N_ROWS, N_POPULATION, N_TRAINING_SETS, MAX_FITS = 1000, 10_000, 600, 320
# The weights of the two products.
CASES = {"none": (0.25, 0.25), "small": (0.33, 0.2), "large": (0.65, 0.1)}


class RandomUnits(ClassifierMixin, BaseEstimator):
    def __init__(self, column=0, random_state=None):
        self.column, self.random_state = column, random_state

    def features(self, X):
        product = X[:, self.column] * X[:, self.column + 1]
        return np.column_stack([np.ones(len(X)), X, product, np.tanh(X @ self.units_[1:] + self.units_[0])])

    def fit(self, X, y):
        self.units_ = np.random.default_rng(self.random_state).normal(size=(X.shape[1] + 1, 3))
        Z = self.features(X)
        self.weights_ = np.linalg.solve(Z.T @ Z + np.eye(Z.shape[1]), Z.T @ (2 * y - 1))
        return self

    def decision_function(self, X):
        return self.features(X) @ self.weights_


def table(case, n_rows, seed):
    """A fifth of the rows are positive."""
    random, (first, second) = np.random.default_rng(seed), CASES[case]
    X = random.normal(size=(n_rows, 4))
    risk = X @ [1, -1, 1, -1] * 0.5 + first * X[:, 0] * X[:, 1] + second * X[:, 2] * X[:, 3]
    return X, (risk + 0.3 * random.logistic(size=n_rows) > 1.05).astype(int)


def difference(X, y, fit, validation, test, seed):
    """Of one pair of fits, in MCC."""
    scores = []
    for column in (0, 2):
        logits = RandomUnits(column, seed).fit(X[fit], y[fit]).decision_function
        threshold = best_threshold(Recipe(), y[validation], logits(X[validation]))
        scores.append(matthews_corrcoef(y[test], special.expit(logits(X[test])) >= threshold))
    return scores[0] - scores[1]


def scaled(X, fit):
    return (X - X[fit].mean(axis=0)) / X[fit].std(axis=0)


def true_lead(case):
    """The mean lead on new rows of models that learn from nine tenths of a table, and its standard error."""
    leads, n_training = [], N_ROWS * 9 // 10
    for seed in range(N_TRAINING_SETS):
        X, y = table(case, n_training + N_POPULATION, [1, seed])
        fit, validation = stratified_split(y[:n_training], 0.2, seed)
        leads.append(difference(scaled(X, fit), y, fit, validation, slice(n_training, None), seed))
    return np.mean(leads), stats.sem(leads)


def without_runner(X, y, root, margin):
    """The splits, seeds, rounds and rule of `decide` on bare arrays. Then `compare`, with its own design."""
    splits = hq.Folds(10, repeats=MOST_PASSES).split(as_dataset((X, y)), root)

    @functools.cache
    def pair(split, seed):
        key, (fit, validation, test) = FitKey("", "", split, seed), splits[split]
        rows = np.append(fit, validation)
        if seed:
            rows = rows[shuffle_within(y[rows], redraw_seed(root, N_ROWS, key))]
        parts = *np.split(rows, [len(fit)]), test
        return difference(scaled(X, fit), y, *parts, fit_seed(root, N_ROWS, key))

    def differences(size):
        return np.reshape([pair(*place) for place in np.ndindex(size)], size)

    def lead_at(size):
        return estimate_lead(differences(size), np.zeros(size), test_train_ratio=1 / 9)

    plan, planned = Plan(10, len(splits), margin, 0.05), Round(first_size(10))
    while planned:
        lead = lead_at(planned.size)
        planned = None if planned.is_last else plan.next_round(lead, MAX_FITS)
    fixed = lead_at((10, 1))
    bounds = {
        "decide": (lead.mean, lead.reach(0.025), lead.reach(0.05)),
        "its fits, plain t-test": plain_bounds(differences((lead.n_splits, lead.n_seeds)).mean(axis=1)),
        "compare": (fixed.mean, fixed.reach(0.025), fixed.reach(0.05)),
    }
    return lead, fixed, plan.reason_to_stop(lead) or "max_fits", bounds


def plain_bounds(differences):
    """The mean, and how far the two-sided and the one-sided bound of the corrected t-test lie from it."""
    test = corrected_resampled_ttest(differences, np.zeros(len(differences)), test_train_ratio=1 / 9)
    return test.mean_difference, *stats.t.ppf([0.975, 0.95], test.degrees_of_freedom) * test.standard_error


def check_against_decide(X, y, seed, margin, lead):
    options = {"control": RandomUnits(2), "context": {}, "margin": margin, "max_fits": MAX_FITS, "n_jobs": 1}
    found = hq.decide({"data": (X, y)}, RandomUnits(0), seed=seed, **options).answers["data"]
    assert (found["n_splits"], found["n_seeds"]) == (lead.n_splits, lead.n_seeds)
    assert found["answer"] == lead.answer(margin)
    np.testing.assert_allclose(found["upper_bound"], lead.mean + lead.reach(0.05), atol=1e-12)


def report(case, n_tables, n_whole):
    lead, error = true_lead(case)
    margin, truth = (0.02, 0.0) if case == "none" else (lead, lead)
    print(f"{case}: the true lead is {lead:+.4f} ± {error:.4f}, and the margin {margin:.4f}", flush=True)
    trials = []
    for seed in range(n_tables):
        X, y = table(case, N_ROWS, [3, seed])
        trials.append(without_runner(X, y, seed, margin))
        if seed < n_whole:
            check_against_decide(X, y, seed, margin, trials[-1][0])
    decided, compared, stops, bounds = zip(*trials, strict=True)
    for name in bounds[0]:
        means, reaches, one_sided = np.array([each[name] for each in bounds]).T
        print(
            f"  {name:23} mean lead {means.mean():+.4f}; above 0 in {np.sum(means > reaches)} "
            f"and covers in {np.sum(abs(means - truth) <= reaches)} of {n_tables}; "
            f"the upper bound is below the margin in {np.sum(means + one_sided < margin)}; "
            f"median half-width {np.median(reaches):.3f}"
        )
    n_wrong = []
    for name, leads in {"decide": decided, "compare": compared}.items():
        answers = Counter(each.answer(margin) for each in leads)
        print(f"  {name} answers {dict(answers)}")
        n_wrong.append(answers["yes" if case == "none" else "no"])
    print(f"  the rounds stopped by {dict(Counter(stops))}", flush=True)
    return stats.binomtest(max(n_wrong), n_tables, 0.05, alternative="greater").pvalue > 0.05


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--tables", type=int, default=200, help="for each case")
    parser.add_argument("--whole", type=int, default=2, help="of those, how many also go through the runner")
    asked = parser.parse_args()
    within_level = [report(name, asked.tables, asked.whole) for name in asked.cases]
    assert all(within_level)
