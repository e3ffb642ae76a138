"""`hqnn-jax decide`: train until there is an answer."""

import dataclasses
import functools
from typing import Annotated, Any

from hqnn_jax.cli.commands.compare import Tables, load_tables
from hqnn_jax.cli.options import (
    DecidingMetric,
    ModelOptions,
    RunOptions,
    Seed,
    SplitDataOptions,
    given,
    option,
)
from hqnn_jax.cli.running import run_and_print

_in_design = functools.partial(option, panel="Comparison")
_in_recipe = functools.partial(option, panel="Training (chosen for the table unless given)")


@dataclasses.dataclass(frozen=True)
class RecipeChanges:
    """Where every model should train otherwise than `decide` chooses."""

    epochs: Annotated[int | None, _in_recipe("The most epochs of a fit.", metavar="N")] = None
    patience: Annotated[int | None, _in_recipe("Epochs to wait for a better score.", metavar="N")] = None
    lr: Annotated[float | None, _in_recipe("Adam's learning rate.", metavar="RATE")] = None
    batch_size: Annotated[int | None, _in_recipe("Rows per step.", metavar="N")] = None
    class_weight: Annotated[str | None, _in_recipe("balanced, inverse or none.", metavar="NAME")] = None
    oversample: Annotated[bool, _in_recipe("Run SMOTE on the fit rows.")] = False

    def keywords(self) -> dict[str, Any]:
        sizes = given(max_epochs=self.epochs, patience=self.patience, batch_size=self.batch_size)
        return {
            "recipe": sizes | given(lr=self.lr, class_weight=self.class_weight),
            "oversample": self.oversample,
        }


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
    recipe: RecipeChanges,
    seed: Seed = 0,
    running: RunOptions,
) -> None:
    """Train a hybrid and a control of equal size until more fits would not help, and answer yes or no."""
    datasets, splits = load_tables(table, data), table.splitter(folds)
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
        **recipe.keywords(),
    )
    run_and_print(deciding, running)
