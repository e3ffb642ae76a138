"""`hqnn-jax compare`: one design, as the user gives it."""

import functools
from typing import Annotated, Any

import typer

from hqnn_jax.cli.options import (
    DecidingMetric,
    ModelOptions,
    RecipeOptions,
    RunOptions,
    Seed,
    SplitDataOptions,
    names,
    numbers,
    option,
    was_given,
)
from hqnn_jax.cli.running import run_and_print
from hqnn_jax.controls import CONTROLS

_in_design = functools.partial(option, panel="Comparison")
_OF_CONTROLS = f"Of {', '.join([*CONTROLS][:-1])} and {[*CONTROLS][-1]}; or a baseline, such as xgboost."
DEFAULT_TABLE = "digits-8"
Tables = Annotated[
    list[str] | None,
    typer.Argument(metavar="DATA", help=f"Files or built-in names; by default {DEFAULT_TABLE}."),
]


def compare(
    data: Tables = None,
    *,
    context: typer.Context,
    table: SplitDataOptions,
    hybrid: ModelOptions,
    folds: Annotated[int, _in_design("Outer folds.", metavar="N")] = 10,
    repeats: Annotated[int, _in_design("Passes over the folds, each shuffled anew.", metavar="N")] = 1,
    seeds: Annotated[int, _in_design("Initialisations per fold.", metavar="N")] = 1,
    controls: Annotated[str, _in_design(_OF_CONTROLS, metavar="NAME,...")] = "matched",
    noise: Annotated[str | None, _in_design("Score again at these noise strengths.", metavar="P,...")] = None,
    noise_position: Annotated[str, _in_design("all (after every gate) or end.", metavar="NAME")] = "all",
    shots: Annotated[str | None, _in_design("Score again with so many shots.", metavar="N,...")] = None,
    alpha: Annotated[float, _in_design("The level of the tests.", metavar="P")] = 0.05,
    metric: DecidingMetric = None,
    margin: Annotated[
        float,
        _in_design("A difference too small to matter; for an error or a cost, 2% of a guess's.", metavar="X"),
    ] = 0.02,
    test: Annotated[str, _in_design("corrected-t or wilcoxon: the one that decides.", metavar="NAME")] = (
        "corrected-t"
    ),
    share_compiled_code: Annotated[
        bool, _in_design("Compile once for all small tables. It changes rounding.", "--share-compiled-code")
    ] = False,
    recipe: RecipeOptions,
    seed: Seed = 0,
    running: RunOptions,
) -> None:
    """Compare a hybrid model with a classical control of equal size, and give a verdict."""
    noise_levels, shot_counts = numbers("--noise", noise, float), numbers("--shots", shots, int)
    datasets = table.load_all(data or [DEFAULT_TABLE])
    splits = table.splitter(folds, repeats)
    own_margin: dict[str, Any] = {"margin": margin} if was_given(context, "margin") else {}
    from hqnn_jax.experiments import run_benchmark

    benchmark = functools.partial(
        run_benchmark,
        datasets,
        hybrid.build_any(),
        splits=splits,
        n_seeds=seeds,
        oversample=recipe.oversample,
        recipe=recipe.build(),
        controls=names(controls) or [],
        noise_levels=noise_levels,
        noise_position=noise_position,
        shot_counts=shot_counts,
        alpha=alpha,
        metric=metric,
        **own_margin,
        test=test,
        seed=seed,
        share_compiled_code=share_compiled_code,
    )
    run_and_print(benchmark, running)
