"""`hqnn-jax decide`, `compare`, `curve` and `judge`: a model against its control."""

import functools
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import typer

from hqnn_jax.cli.model_options import CandidateOptions, ModelOptions
from hqnn_jax.cli.options import (
    Data,
    DataOptions,
    FileOptions,
    Json,
    RecipeLists,
    RecipeOptions,
    RunOptions,
    Seed,
    SplitDataOptions,
    names,
    numbers,
    option,
)
from hqnn_jax.cli.output import print_json, say
from hqnn_jax.cli.running import run_and_print
from hqnn_jax.errors import InputError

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


@dataclass(frozen=True)
class SweepOptions:
    """How each trained hybrid is scored again."""

    noise: Annotated[str | None, _in_design("Score again at these noise strengths.", metavar="P,...")] = None
    noise_position: Annotated[str, _in_design("all (after every gate) or end.", metavar="NAME")] = "all"
    shots: Annotated[str | None, _in_design("Score again with so many shots.", metavar="N,...")] = None

    def keywords(self) -> dict[str, Any]:
        return {
            "noise_levels": numbers("--noise", self.noise, float),
            "noise_position": self.noise_position,
            "shot_counts": numbers("--shots", self.shots, int),
        }


def decide(
    data: Tables = None,
    *,
    table: SplitDataOptions,
    hybrid: CandidateOptions,
    margin: Margin = None,
    alpha: Alpha = 0.05,
    max_fits: Annotated[
        int | None,
        _in_design("The most scored fits on a table; the default follows their cost.", metavar="N"),
    ] = None,
    folds: Folds = 10,
    # The name `context` is taken by Typer's own.
    with_context: Annotated[
        bool,
        _in_design("Also train the separable control, a linear model and trees.", "--context/--no-context"),
    ] = True,
    controls: Annotated[
        str | None,
        _in_design("More rivals: frozen, fourier, or a baseline such as catboost.", metavar="NAME,..."),
    ] = None,
    sweeps: SweepOptions,
    recipe: RecipeLists,
    seed: Seed = 0,
    running: RunOptions,
) -> None:
    """Judge the best hybrid against the best control of equal size, and answer yes or no."""
    settings = recipe.keywords() | sweeps.keywords()
    datasets = table.load_all(data or [_DEFAULT_TABLE])
    import hqnn_jax as hq

    deciding = functools.partial(
        hq.decide,
        datasets,
        hybrid.build_all(),
        margin=margin,
        alpha=alpha,
        max_fits=max_fits,
        context=None if with_context else {},
        controls=names(controls) or [],
        splits=hq.Folds(folds),
        seed=seed,
        **settings,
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
    sweeps: SweepOptions,
    alpha: Alpha = 0.05,
    margin: Margin = None,
    test: Annotated[str, _in_design("corrected-t or wilcoxon: the one that decides.", metavar="NAME")] = (
        "corrected-t"
    ),
    recipe: RecipeOptions,
    seed: Seed = 0,
    running: RunOptions,
) -> None:
    """Judge one circuit under one recipe, on just the folds and seeds that you give."""
    settings = recipe.keywords() | sweeps.keywords()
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
        alpha=alpha,
        margin=margin,
        test=test,
        seed=seed,
        **settings,
    )
    run_and_print(benchmark, running)


def curve(
    data: Data,
    *,
    over: Annotated[str, _in_design("params or rows: what the models get fewer of.", metavar="NAME")],
    sizes: Annotated[
        str | None, _in_design("The numbers of training rows, or for params of qubits.", metavar="N,...")
    ] = None,
    table: DataOptions,
    hybrid: CandidateOptions,
    margin: Margin = None,
    alpha: Alpha = 0.05,
    folds: Folds = 10,
    repeats: Repeats = 1,
    seeds: Seeds = 2,
    recipe: RecipeLists,
    seed: Seed = 0,
    running: RunOptions,
) -> None:
    """Judge the best hybrid against the best control with fewer parameters, or from fewer rows."""
    if over == "params" and hybrid.qubits is not None:
        if sizes is not None:
            raise InputError("--sizes are the numbers of qubits here; leave out --qubits.")
        sizes, hybrid = hybrid.qubits, replace(hybrid, qubits=None)
    settings, counts, dataset = recipe.keywords(), numbers("--sizes", sizes, int), table.load(data)
    import hqnn_jax as hq

    def at_size(n_qubits: int) -> list[Any]:
        return replace(hybrid, qubits=str(n_qubits)).build_all()

    drawing = functools.partial(
        hq.curve,
        dataset,
        # The default circuits may be too wide for the device.
        at_size if over == "params" and hybrid.noise_from else hybrid.build_all(),
        over=over,
        sizes=counts,
        margin=margin,
        alpha=alpha,
        splits=hq.Folds(folds, repeats=repeats),
        n_seeds=seeds,
        seed=seed,
        **settings,
    )
    run_and_print(drawing, running)


def judge(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A table of scores, by split.")],
    *,
    model: Annotated[str, _in_design("The model on trial, as the file names it.", metavar="NAME")],
    control: Annotated[str, _in_design("The model that it must beat.", metavar="NAME")],
    folds: Annotated[int | None, _in_design("The folds of the cross-validation.", metavar="K")] = None,
    test_fraction: Annotated[float | None, _in_design("Or the share of test rows.", metavar="F")] = None,
    score: Annotated[str | None, _in_design("The column of scores in a long table.", metavar="COL")] = None,
    lower_is_better: Annotated[
        bool | None, _in_design("For an error or a cost.", "--lower-is-better/--higher-is-better")
    ] = None,
    margin: Annotated[float | None, _in_design("The smallest gain that matters.", metavar="X")] = None,
    alpha: Alpha = 0.05,
    table: FileOptions,
    json: Json = False,
) -> None:
    """Answer yes or no from scores that another program made."""
    import hqnn_jax as hq

    judgement = hq.judge(
        file,
        model,
        control,
        folds=folds,
        test_fraction=test_fraction,
        score=score,
        lower_is_better=lower_is_better,
        margin=margin,
        alpha=alpha,
        **table.keywords(),
    )
    if json:
        print_json(judgement.to_dict())
    else:
        say(judgement)
