"""The forms in which the designs take their data and their choices."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from hqnn_jax.data import Dataset, as_dataset, load_dataset
from hqnn_jax.data.columns.labels import TASKS
from hqnn_jax.data.columns.names import several
from hqnn_jax.data.dataset import refuse_given_split
from hqnn_jax.errors import InputError, check_choice
from hqnn_jax.experiments.spec.experiment import as_datasets
from hqnn_jax.training.recipe import Recipe, as_recipe

Folder = str | os.PathLike[str] | None


def named_tables(given: Any) -> dict[str, Dataset]:
    """From {name: data}, or from one path, built-in name, (X, y) pair or `Dataset`."""
    if isinstance(given, Mapping):
        return as_datasets(given)
    dataset = _one_table(given)
    return {dataset.name: dataset}


def binary_dataset(data: Any, **options: Any) -> Dataset:
    """A `Dataset` of two classes. Data that is not yet read is read with `options`."""
    dataset = _one_table(data, **options)
    if dataset.task != "binary":
        raise InputError(
            f"A study needs two classes, and {dataset.name!r} was read as a {dataset.task} task; "
            "read it as binary, and name the positive labels with --positive."
        )
    refuse_given_split(dataset, "a study")
    return dataset


def changed_recipe(published: Recipe, given: Recipe | Mapping[str, Any] | None) -> Recipe:
    """A study's own recipe, with the settings of a mapping. A `Recipe` takes its place."""
    if isinstance(given, Recipe):
        return given
    checked = as_recipe(given)
    return replace(published, **{name: getattr(checked, name) for name in given or ()})


def _one_table(data: Any, **options: Any) -> Dataset:
    if isinstance(data, str | os.PathLike):
        return load_dataset(data, **options)
    return data if isinstance(data, Dataset) else as_dataset(data, **options)


def dataset_of(X: Any, y: Any, task: str) -> Dataset:
    """From features and labels, or from a `Dataset`, a path or a built-in name alone."""
    check_choice("task", task, [*TASKS, "classification"])
    labelled = isinstance(X, Dataset | str | os.PathLike)
    if labelled == (y is not None):
        raise InputError("Pass X and y, or else a Dataset, a path or a built-in name with no y.")
    if isinstance(X, Dataset):
        kind = "regression" if X.task == "regression" else "classification"
        if task not in ("auto", kind, X.task):
            raise InputError(f"{X.name!r} was loaded as {X.task}, not {task}; pass the task when loading it.")
        return X

    def read(task: str) -> Dataset:
        return load_dataset(X, task=task) if labelled else as_dataset((X, y), task=task)

    if task != "classification":
        return read(task)
    dataset = read("multiclass")
    return dataset if len(dataset.classes) > 2 else read("binary")


def chosen(kind: str, names: Any, choices: Iterable[str]) -> tuple[str, ...]:
    """At least one of `choices`, each once, in the order given."""
    choices, names = list(choices), several(names)
    if not names:
        raise InputError(f"Name at least one {kind}; the choices are {', '.join(map(repr, choices))}.")
    for name in names:
        check_choice(kind, name, choices)
    return tuple(dict.fromkeys(names))
