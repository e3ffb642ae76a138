"""Whether an arbitrary choice of ours moves the answer: python -m tests.benchmarks.decide.choosing

`grid` runs `decide` with its weight decays times 3 and times a third. `singles` trains every candidate alone
on the tables that had no part in picking them, and compares the best of those with what each fit chose.
"""

import argparse
import logging
from dataclasses import replace
from unittest import mock

import numpy as np

import hqnn_jax as hq
from hqnn_jax.cli.running import keep_compiled_code
from hqnn_jax.experiments.spec import candidates
from hqnn_jax.experiments.spec.controls import CONTROLS
from tests.benchmarks.decide.tables import FOR_CHECKING, TIMED, load

MOST_MOVE, MOST_LOSS = 0.02, 0.01
# The largest of twelve noisy means is too high, so a small table is dealt into folds more often.
SCORED_ROWS = 20_000


def grid(names):
    moves = []
    for name in names or TIMED:
        leads = []
        for factor in (1, 3, 1 / 3):
            factors = tuple(factor * each for each in candidates.DECAY_FACTORS)
            with mock.patch.object(candidates, "DECAY_FACTORS", factors):
                leads.append(hq.decide({name: load(name)}, context={}).answers[name]["mean_difference"])
        print(f"{name:16} lead {leads[0]:+.3f}; times 3 {leads[1]:+.3f}; a third {leads[2]:+.3f}", flush=True)
        moves += [abs(lead - leads[0]) for lead in leads]
    return max(moves) <= MOST_MOVE


def singles(names):
    hybrids, losses = candidates.default_hybrids(), []
    sides = {"hybrid": hybrids, "control": CONTROLS["matched"].for_each(hybrids)}
    for name in names or FOR_CHECKING:
        table = load(name)
        repeats = -(-SCORED_ROWS // len(table.y))
        for side, models in sides.items():
            alone = {
                f"{i} {k}": (model, k) for i, model in enumerate(models) for k in candidates.DECAY_FACTORS
            }
            spaces = {key: {"model": [model], "decay_factor": [k]} for key, (model, k) in alone.items()}
            conditions = {key: model for key, (model, _) in alone.items()}
            each = hq.Experiment(
                {name: table}, conditions, splits=hq.Folds(10, repeats=repeats), tuning=hq.Tuning(1, spaces)
            )
            whole = hq.Tuning(len(alone), {side: {"model": models, "decay_factor": candidates.DECAY_FACTORS}})
            chosen = hq.run(replace(each, conditions={side: models[0]}, tuning=whole)).scores()[name].mean()
            scores = hq.run(each).scores()[name][..., 0].reshape(len(alone), repeats, 10)
            # The best mean is picked on the rows that score it. So each fold also scores the others' best.
            others = [np.delete(scores[:, p], f, axis=1).mean(axis=1) for p, f in np.ndindex(repeats, 10)]
            fair = scores.reshape(len(alone), -1)[np.argmax(others, axis=1), np.arange(len(others))].mean()
            best = scores.mean(axis=(1, 2)).max()
            print(
                f"{name:16}{side:8} chosen {chosen:.3f}; best {best:.3f}; best on other folds {fair:.3f}",
                flush=True,
            )
            losses.append([best - chosen, fair - chosen])
    means = np.reshape(losses, (-1, len(sides), 2)).mean(axis=0)
    for side, (plain, fair) in zip(sides, means, strict=True):
        print(f"{side}: {plain:+.4f} behind the best, and {fair:+.4f} behind the best on other folds")
    return means[:, 0].max() <= MOST_LOSS


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["grid", "singles"])
    parser.add_argument("tables", nargs="*")
    asked = parser.parse_args()
    logging.disable(logging.WARNING)
    keep_compiled_code()
    assert {"grid": grid, "singles": singles}[asked.check](asked.tables)
