"""`hqnn-jax study suite`, `fraud` and `reducers`: the reference studies."""

import dataclasses
import functools
from typing import Annotated, Any, cast

import typer

from hqnn_jax.cli.commands.comparisons import Margin
from hqnn_jax.cli.options import Data, DataOptions, RecipeOptions, RunOptions, Seed, numbers, option
from hqnn_jax.cli.running import run_and_print

_in_design = functools.partial(option, panel="Design")


def suite(
    *,
    tables: Annotated[
        str | None, _in_design("Some of the tables, such as ecoli,yeast; by default all.", metavar="NAME,...")
    ] = None,
    models: Annotated[
        str, _in_design("Of hybrid, kernel, features and reuploading.", metavar="NAME,...")
    ] = "hybrid,kernel,features",
    controls: Annotated[
        str | None, _in_design("Further baselines, such as catboost.", metavar="NAME,...")
    ] = None,
    max_fits: Annotated[
        int, _in_design("The most fits of a model and its control on a table.", metavar="N")
    ] = 80,
    margin: Margin = None,
    alpha: Annotated[float, _in_design("The level of the bounds and the tests.", metavar="P")] = 0.05,
    recipe: RecipeOptions,
    seed: Seed = 0,
    running: RunOptions,
) -> None:
    """Ask the question of decide for three quantum models, on twenty public imbalanced tables."""
    from hqnn_jax.experiments import suite_study

    study = functools.partial(
        suite_study,
        None if tables is None else _names(tables),
        models=_names(models),
        controls=_names(controls) if controls else (),
        max_fits=max_fits,
        margin=margin,
        alpha=alpha,
        seed=seed,
        **recipe.keywords(),
    )
    run_and_print(study, running)


def fraud(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="creditcard.csv, or credit-card-fraud to download it.")
    ],
    *,
    table: DataOptions,
    rules: Annotated[str, _in_design("How thresholds are chosen.", metavar="NAME,...")] = "grid,exhaustive",
    control: Annotated[bool, _in_design("Also train the MLP of equal size.")] = True,
    qubits: Annotated[int, _in_design("Qubits, and principal components.", metavar="N")] = 8,
    folds: Annotated[int, _in_design("Folds of fit and validation rows.", metavar="N")] = 5,
    seeds: Annotated[int, _in_design("Initialisations per fold.", metavar="N")] = 1,
    alpha: Annotated[float, _in_design("Intervals have the confidence 1 − alpha.", metavar="P")] = 0.05,
    recipe: RecipeOptions,
    seed: Seed = 42,
    running: RunOptions,
) -> None:
    """Repeat the published SHNN experiment on credit-card fraud, beside a control of equal size."""
    from hqnn_jax.experiments.designs.fraud import PUBLISHED_READING, fraud_study
    from hqnn_jax.models import published_shnn

    study = functools.partial(
        fraud_study,
        table.load(file, **PUBLISHED_READING),
        published_shnn(n_qubits=qubits, dense_init="fan_in"),
        threshold_rules=_names(rules),
        control=control,
        n_components=qubits,
        n_splits=folds,
        n_seeds=seeds,
        alpha=alpha,
        seed=seed,
        **recipe.keywords(),
    )
    run_and_print(study, running)


def reducers(
    data: Data,
    *,
    table: DataOptions,
    reducers: Annotated[str, _in_design("The ways to shrink the table.", metavar="NAME,...")] = (
        "pca,rf-importance,rf-proximity"
    ),
    learners: Annotated[str, _in_design("What learns from them.", metavar="NAME,...")] = "vqc,mlp,logistic",
    qubits: Annotated[int, _in_design("Qubits of the final comparison.", metavar="N")] = 8,
    sweep: Annotated[str, _in_design("Qubit counts to sweep, or none.", metavar="N,...")] = "2,3,4,5,6,8,10",
    exploratory: Annotated[str, _in_design("Counts for few splits, or none.", metavar="N,...")] = "12",
    exploratory_splits: Annotated[int, _in_design("The splits that those get.", metavar="N")] = 10,
    folds: Annotated[int, _in_design("Outer folds.", metavar="N")] = 10,
    repeats: Annotated[int | None, _in_design("Passes over the folds; 5 by default.", metavar="N")] = None,
    trees: Annotated[int, _in_design("Trees of each split's forest.", metavar="N")] = 100,
    layers: Annotated[int, _in_design("Layers of the circuit.", metavar="N")] = 2,
    alpha: Annotated[float, _in_design("The level of the tests.", metavar="P")] = 0.05,
    recipe: RecipeOptions,
    seed: Seed = 0,
    running: RunOptions,
) -> None:
    """Compare PCA with two forest reducers before a VQC, its matched MLP and logistic regression."""
    sweep_qubits, exploratory_qubits = _counts("--sweep", sweep), _counts("--exploratory", exploratory)
    dataset = table.load(data)
    from hqnn_jax.experiments.designs.reducers import STUDY_VQC, reducer_study

    study = functools.partial(
        reducer_study,
        dataset,
        reducers=_names(reducers),
        learners=_names(learners),
        n_qubits=qubits,
        sweep_qubits=sweep_qubits,
        exploratory_qubits=exploratory_qubits,
        exploratory_splits=exploratory_splits,
        n_splits=folds,
        n_repeats=repeats,
        n_trees=trees,
        vqc=STUDY_VQC.clone(circuit=dataclasses.replace(cast(Any, STUDY_VQC.circuit), n_layers=layers)),
        alpha=alpha,
        seed=seed,
        **recipe.keywords(),
    )
    run_and_print(study, running)


def _names(text: str) -> list[str]:
    return [name.strip().casefold() for name in text.split(",") if name.strip()]


def _counts(flag: str, text: str) -> list[int]:
    return [] if _names(text) in ([], ["none"]) else numbers(flag, text, int) or []
