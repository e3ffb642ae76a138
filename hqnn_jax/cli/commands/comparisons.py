"""`hqnn-jax decide` and `compare`: a hybrid against its control, in a growing design or a fixed one."""

import functools
from typing import Annotated

import typer

from hqnn_jax.cli.options import (
    ModelOptions,
    RecipeOptions,
    RunOptions,
    Seed,
    SplitDataOptions,
    names,
    numbers,
    option,
)
from hqnn_jax.cli.running import run_and_print

_in_design = functools.partial(option, panel="Comparison")
_DEFAULT_TABLE = "digits-8"

Tables = Annotated[
    list[str] | None,
    typer.Argument(metavar="DATA", help=f"Files or built-in names; by default {_DEFAULT_TABLE}."),
]
Margin = Annotated[
    float | None,
    _in_design("The smallest gain that matters: 0.02, or 2% of a guess's error or cost.", metavar="X"),
]
Alpha = Annotated[float, _in_design("The level of the tests and the bounds.", metavar="P")]
Folds = Annotated[int, _in_design("Outer folds, shared by all models.", metavar="N")]
Repeats = Annotated[int, _in_design("Passes over the folds, each shuffled anew.", metavar="N")]
Seeds = Annotated[int, _in_design("Fits per fold.", metavar="N")]


def decide(
    data: Tables = None,
    *,
    table: SplitDataOptions,
    hybrid: ModelOptions,
    margin: Margin = None,
    alpha: Alpha = 0.05,
    max_fits: Annotated[
        int | None, _in_design("The most fits on a table; the default follows their cost.", metavar="N")
    ] = None,
    folds: Folds = 10,
    # The name `context` is taken by Typer's own.
    with_context: Annotated[
        bool,
        _in_design("Also train the separable control, a linear model and trees.", "--context/--no-context"),
    ] = True,
    recipe: RecipeOptions,
    seed: Seed = 0,
    running: RunOptions,
) -> None:
    """Train a hybrid and a control of equal size until more fits would not help, and answer yes or no."""
    datasets = table.load_all(data or [_DEFAULT_TABLE])
    import hqnn_jax as hq

    deciding = functools.partial(
        hq.decide,
        datasets,
        hybrid.build_any(),
        margin=margin,
        alpha=alpha,
        max_fits=max_fits,
        context=None if with_context else {},
        splits=hq.Folds(folds),
        seed=seed,
        **recipe.keywords(),
    )
    run_and_print(deciding, running)


def compare(
    data: Tables = None,
    *,
    table: SplitDataOptions,
    hybrid: ModelOptions,
    folds: Folds = 10,
    repeats: Repeats = 1,
    seeds: Seeds = 1,
    controls: Annotated[
        str,
        _in_design(
            "Of matched, separable, frozen and fourier; or a baseline, such as xgboost.", metavar="NAME,..."
        ),
    ] = "matched",
    noise: Annotated[str | None, _in_design("Score again at these noise strengths.", metavar="P,...")] = None,
    noise_position: Annotated[str, _in_design("all (after every gate) or end.", metavar="NAME")] = "all",
    shots: Annotated[str | None, _in_design("Score again with so many shots.", metavar="N,...")] = None,
    alpha: Alpha = 0.05,
    margin: Margin = None,
    test: Annotated[str, _in_design("corrected-t or wilcoxon: the one that decides.", metavar="NAME")] = (
        "corrected-t"
    ),
    recipe: RecipeOptions,
    seed: Seed = 0,
    running: RunOptions,
) -> None:
    """Answer as decide does, on just the folds and seeds that you give."""
    noise_levels, shot_counts = numbers("--noise", noise, float), numbers("--shots", shots, int)
    datasets = table.load_all(data or [_DEFAULT_TABLE])
    import hqnn_jax as hq

    benchmark = functools.partial(
        hq.run_benchmark,
        datasets,
        hybrid.build_any(),
        n_splits=folds,
        n_repeats=repeats,
        n_seeds=seeds,
        controls=names(controls) or [],
        noise_levels=noise_levels,
        noise_position=noise_position,
        shot_counts=shot_counts,
        alpha=alpha,
        margin=margin,
        test=test,
        seed=seed,
        **recipe.keywords(),
    )
    run_and_print(benchmark, running)
