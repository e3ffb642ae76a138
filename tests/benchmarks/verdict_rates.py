"""How often the verdict is wrong, through the whole pipeline: python -m tests.benchmarks.verdict_rates

Two copies of a small hybrid see different features. On a null dataset the two sets of features are drawn
alike, so neither is better, and every "better" or "worse" is a false alarm. A planted effect weakens one set.
"""

import argparse
from collections import Counter

import numpy as np
from sklearn.preprocessing import FunctionTransformer

import hqnn_jax as hq
from hqnn_jax.circuits import Circuit
from hqnn_jax.evaluation import estimate_lead, wilcoxon_signed_rank
from hqnn_jax.experiments import Comparison
from hqnn_jax.models import SerialHybrid
from hqnn_jax.training import Recipe

N_ROWS, N_FOLDS, N_REPEATS = 300, 10, 5
SIGNAL, WEAK_SIGNAL = 1.0, 0.4
# With a true rate of 5%, more than 7.5% of 200 datasets happens about one time in twenty.
MOST_FALSE_ALARMS = 15 / 200


def seeing(columns):
    return hq.Condition(
        SerialHybrid(Circuit(2, 1)),
        preprocess=FunctionTransformer(lambda x: x[:, columns]),
        recipe=Recipe(lr=0.05, batch_size=64, max_epochs=15, patience=5),
    )


def outcomes(seed, second_signal, repeats):
    """{(passes over the folds, test): outcome} on one dataset."""
    y = (np.arange(N_ROWS) % 5 == 0).astype(int)
    shift = [SIGNAL, SIGNAL, second_signal, second_signal]
    X = np.random.default_rng(seed).normal(size=(N_ROWS, 4)) + np.outer(y, shift)
    conditions = {"first": seeing([0, 1]), "second": seeing([2, 3])}
    splits = hq.Folds(N_FOLDS, repeats=repeats)
    record = hq.run(hq.Experiment({"data": (X, y)}, conditions, splits=splits, seed=seed))
    assert not any(fit.failed for fit in record.fits.values())
    scores, found = record.scores()["data"], {}
    for passes in sorted({1, repeats}):
        ours, theirs = scores[:, : passes * N_FOLDS]
        lead = estimate_lead(ours, theirs, test_train_ratio=1 / (N_FOLDS - 1))
        # The package refuses the Wilcoxon test on repeated folds. This shows why.
        ranks = wilcoxon_signed_rank(ours[:, 0], theirs[:, 0])
        for test, p_value in {"corrected-t": lead.p_value, "wilcoxon": ranks.p_value}.items():
            found[passes, test] = ("better" if lead.mean > 0 else "worse") if p_value <= 0.05 else "neither"
    np.testing.assert_allclose(Comparison().read(record).verdicts["data"]["p_value"], lead.p_value)
    return found


def tally(title, seeds, second_signal, repeats):
    found = [outcomes(seed, second_signal, repeats) for seed in seeds]
    counts = {design: Counter(each[design] for each in found) for design in sorted(found[0])}
    print(f"{title}, {len(found)} datasets")
    for (passes, test), counted in counts.items():
        print(f"  {N_FOLDS} folds × {passes}  {test:12}", dict(sorted(counted.items())), flush=True)
    return counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--null", type=int, default=200)
    parser.add_argument("--planted", type=int, default=50)
    sizes = parser.parse_args()
    planted = tally("Planted effect", range(10_000, 10_000 + sizes.planted), WEAK_SIGNAL, 1)
    null = tally("No effect", range(sizes.null), SIGNAL, N_REPEATS)
    for passes in (1, N_REPEATS):
        counted = null[passes, "corrected-t"]
        assert counted["better"] + counted["worse"] <= MOST_FALSE_ALARMS * sizes.null
    assert planted[1, "corrected-t"]["worse"] == 0
