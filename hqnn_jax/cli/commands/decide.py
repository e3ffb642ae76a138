"""`hqnn-jax decide`: train until there is an answer."""

import dataclasses
import functools
from typing import Annotated

from hqnn_jax.cli.commands.compare import DEFAULT_TABLE, Tables
from hqnn_jax.cli.options import (
    DecidingMetric,
    ModelOptions,
    Oversample,
    RecipeOptions,
    RunOptions,
    Seed,
    SplitDataOptions,
    option,
)
from hqnn_jax.cli.running import run_and_print

_in_design = functools.partial(option, panel="Comparison")


@dataclasses.dataclass(frozen=True)
class DecideRecipeOptions(RecipeOptions):
    """What is not given is chosen for the table."""

    oversample: Oversample = False


def decide(
    data: Tables = None,
    *,
    table: SplitDataOptions,
    hybrid: ModelOptions,
    metric: DecidingMetric = None,
    margin: Annotated[
        float | None,
        _in_design("The smallest gain that matters: 0.02, or 2% of a guess's error or cost.", metavar="X"),
    ] = None,
    alpha: Annotated[float, _in_design("The level of the bounds.", metavar="P")] = 0.05,
    max_fits: Annotated[
        int | None, _in_design("The most fits on a table; the default follows their cost.", metavar="N")
    ] = None,
    folds: Annotated[int, _in_design("Outer folds, which are repeated as needed.", metavar="N")] = 10,
    # The name `context` is taken by Typer's own.
    with_context: Annotated[
        bool,
        _in_design("Also train the separable control, a linear model and trees.", "--context/--no-context"),
    ] = True,
    recipe: DecideRecipeOptions,
    seed: Seed = 0,
    running: RunOptions,
) -> None:
    """Train a hybrid and a control of equal size until more fits would not help, and answer yes or no."""
    datasets, splits = table.load_all(data or [DEFAULT_TABLE]), table.splitter(folds)
    from hqnn_jax import experiments

    deciding = functools.partial(
        experiments.decide,
        datasets,
        hybrid.build_any(),
        metric=metric,
        margin=margin,
        alpha=alpha,
        max_fits=max_fits,
        context=None if with_context else {},
        splits=splits,
        seed=seed,
        recipe=recipe.settings(),
        oversample=recipe.oversample,
    )
    run_and_print(deciding, running)
