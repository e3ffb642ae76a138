"""`hqnn-jax baseline`: the hybrid among strong classical models."""

import functools
import sys
from typing import Annotated

from hqnn_jax.cli.options import (
    Data,
    DataOptions,
    ModelOptions,
    RecipeOptions,
    RunOptions,
    Seed,
    names,
    option,
)
from hqnn_jax.cli.output import say
from hqnn_jax.cli.running import run_and_print

_in_design = functools.partial(option, panel="Ranking")

Metric = Annotated[
    str | None, _in_design("What ranks them; balanced_accuracy or r2 by default.", metavar="NAME")
]
Folds = Annotated[int, _in_design("Folds, shared by all.", metavar="N")]
Repeats = Annotated[int, _in_design("Passes over the folds, each shuffled anew.", metavar="N")]
Seeds = Annotated[int, _in_design("Initialisations per fold.", metavar="N")]
Alpha = Annotated[float, _in_design("The level of the tests.", metavar="P")]


def baseline(
    data: Data,
    *,
    table: DataOptions,
    metric: Metric = None,
    include: Annotated[str | None, _in_design("Only these baselines.", metavar="NAME,...")] = None,
    hybrid: Annotated[bool, _in_design("Rank the hybrid too, and give a verdict on it.")] = True,
    max_samples: Annotated[int | None, _in_design("Use a stratified sample of rows.", metavar="N")] = None,
    folds: Folds = 5,
    repeats: Repeats = 1,
    seeds: Seeds = 1,
    alpha: Alpha = 0.05,
    margin: Annotated[float | None, _in_design("A difference too small to matter.", metavar="SCORE")] = None,
    design: ModelOptions,
    recipe: RecipeOptions,
    seed: Seed = 0,
    running: RunOptions,
) -> None:
    """Rank the hybrid and strong classical models on identical folds."""
    dataset, splits = table.load(data, task="auto"), table.splitter(folds, repeats)
    if not hybrid and design != ModelOptions():
        say("warning: With --no-hybrid, the options of the model have no effect.", file=sys.stderr)
    from hqnn_jax import experiments

    ranking = functools.partial(
        experiments.baseline,
        dataset,
        model=design.build_any() if hybrid else None,
        cv=splits,
        metric=metric,
        include=names(include),
        max_samples=max_samples,
        recipe=recipe.build(),
        oversample=recipe.oversample,
        n_seeds=seeds,
        alpha=alpha,
        margin=margin,
        seed=seed,
    )
    run_and_print(ranking, running)
