"""Whether the default recipe trains both models well enough: python -m tests.benchmarks.decide.recipe

On the tables that had no part in choosing it, no change may raise a model's mean MCC by more than 0.01.
"""

import argparse

import numpy as np

import hqnn_jax as hq
from hqnn_jax.experiments import MatchedControl
from hqnn_jax.models import SerialHybrid
from hqnn_jax.training import Recipe
from tests.benchmarks.decide.tables import TABLES, load

# The recipe was chosen on every second table, and is checked on the others.
FOR_CHECKING, MOST_GAIN = list(TABLES)[::2], 0.01
MODELS = {"hybrid": SerialHybrid(), "control": MatchedControl(SerialHybrid())}
CHANGES = ("as chosen", "patience × 2", "rate × 3", "rate / 3")


def scores(name, n_seeds):
    """(changes, models, splits) mean MCC."""
    datasets = {name: load(name)}
    # Of ten folds nine train, and four fifths of those are fit rows.
    sized = Recipe().for_rows(round(0.72 * datasets[name].n_samples))
    longer = {"patience": 2 * sized.patience, "max_epochs": 2 * sized.max_epochs}
    changes = [{}, longer, {"lr": 3 * Recipe.lr}, {"lr": Recipe.lr / 3}]
    conditions = {
        f"{model}, {label}": hq.Condition(learner, recipe=change)
        for label, change in zip(CHANGES, changes, strict=True)
        for model, learner in MODELS.items()
    }
    found = hq.run(hq.Experiment(datasets, conditions, n_seeds=n_seeds)).scores()[name].mean(axis=2)
    found = found.reshape(len(CHANGES), len(MODELS), -1)
    print(f"{name:16}", *(f"{a:7.3f} /{b:6.3f}" for a, b in found.mean(axis=2)), sep="  ", flush=True)
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=FOR_CHECKING)
    parser.add_argument("--seeds", type=int, default=2)
    asked = parser.parse_args()
    print(f"{'hybrid / control':16}", *(f"{label:>15}" for label in CHANGES), sep="  ")
    every = np.array([scores(name, asked.seeds) for name in asked.tables])
    gains = every[:, 1:] - every[:, :1]
    means = gains.mean(axis=(0, 3))
    errors = np.sqrt(gains.var(axis=3, ddof=1).mean(axis=0) / (len(gains) * gains.shape[3]))
    for label, mean, error in zip(CHANGES[1:], means, errors, strict=True):
        print(
            f"{label:14}", *(f"{m} {g:+.4f} ± {e:.4f}" for m, g, e in zip(MODELS, mean, error, strict=True))
        )
    assert means.max() <= MOST_GAIN
