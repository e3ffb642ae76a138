"""The checks that both studies make of their arguments."""

import os
from collections.abc import Iterable
from typing import Any

from hqnn_jax.data import Dataset, as_dataset, load_dataset
from hqnn_jax.data.columns.names import several
from hqnn_jax.data.dataset import refuse_given_split
from hqnn_jax.errors import InputError, check_choice


def binary_dataset(data: Any) -> Dataset:
    """A `Dataset` of two classes, under its own name if it has one."""
    dataset = load_dataset(data) if isinstance(data, str | os.PathLike) else data
    dataset = dataset if isinstance(dataset, Dataset) else as_dataset(dataset)
    if dataset.task != "binary":
        raise InputError(
            f"A study needs two classes, and {dataset.name!r} was read as a {dataset.task} task; "
            "read it as binary, and name the positive labels with --positive."
        )
    refuse_given_split(dataset, "a study")
    return dataset


def chosen(kind: str, names: Any, choices: Iterable[str]) -> tuple[str, ...]:
    """At least one of `choices`, each once, in the order given."""
    choices, names = list(choices), several(names)
    if not names:
        raise InputError(f"Name at least one {kind}; the choices are {', '.join(map(repr, choices))}.")
    for name in names:
        check_choice(kind, name, choices)
    return tuple(dict.fromkeys(names))
