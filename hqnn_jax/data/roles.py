"""Giving each column of a table its role: target, feature, group, time or split."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from hqnn_jax.data.columns.cells import Notation
from hqnn_jax.data.columns.labels import choose_target, read_labels
from hqnn_jax.data.columns.names import find_columns, several
from hqnn_jax.data.columns.ordering import join_groups, read_groups, read_test_folds, read_times
from hqnn_jax.data.columns.table import RawTable, pooled_columns
from hqnn_jax.data.dataset import Dataset, identical_rows
from hqnn_jax.errors import InputError
from hqnn_jax.findings import Finding, Report


def assemble(
    name: str,
    table: RawTable,
    notation: Notation,
    *,
    task: str,
    positive: Sequence[Any],
    keep_duplicates_together: bool,
    target: str | None = None,
    group: str | None = None,
    time: str | None = None,
    split_column: str | None = None,
    drop: Sequence[str] = (),
    categorical: Sequence[str] = (),
) -> Dataset:
    """The dataset that these roles make of a table, with the notes on reading it."""
    columns = list(table.cells.columns)
    group, time, split_column = (
        None if role is None else find_columns([role], columns)[0] for role in (group, time, split_column)
    )
    aside = {*find_columns(several(drop), columns), group, time, split_column}
    target, notes = choose_target(table, target, aside, notation, task)
    features = [column for column in columns if column not in {*aside, *table.not_features, target}]
    if not features:
        raise InputError(
            f"{name!r} has no column left to predict {target!r} from; it needs at least one feature."
        )
    reader_notes = table.notes_on({*features, target, group, time, split_column})
    labels = read_labels(
        target, table.cells[target], table.notation_of(target, notation), task=task, positive=positive
    )
    rows = labels.labelled
    X, typing_notes = table.typed(
        features,
        notation,
        categorical=find_columns(several(categorical), columns),
        rows=None if rows.all() else rows,
    )
    notes = [
        *reader_notes,
        *notes,
        *labels.notes,
        *unlabelled_notes(target, rows),
        *typing_notes,
        *pooled_columns(X),
    ]
    groups = times = test_fold = None
    if group is not None:
        groups = read_groups(group, table.cells[group][rows], table.notation_of(group, notation))
    if time is not None:
        times = read_times(time, table.cells[time][rows], notation, table.date_formats.get(time))
    if split_column is not None:
        test_fold = read_test_folds(split_column, table.cells[split_column][rows], notation)
    dataset = Dataset(
        *(name, X, labels.y, labels.task, labels.classes, target, groups, times),
        notes=Report(notes),
        choices=table.choices(X, target, notation),
        test_fold=test_fold,
    )
    return with_duplicates_grouped(dataset) if keep_duplicates_together else dataset


def with_duplicates_grouped(dataset: Dataset) -> Dataset:
    """Rows with equal features join one group."""
    twins = identical_rows(dataset.X)
    return dataclasses.replace(
        dataset, groups=twins if dataset.groups is None else join_groups(dataset.groups, twins)
    )


def unlabelled_notes(target: str, labelled: np.ndarray) -> list[Finding]:
    count = int((~labelled).sum())
    message = f"{count:,} of {len(labelled):,} rows have no label in {target!r} and were dropped."
    return [Finding("UNLABELLED_ROWS", "warning", message, value=count)] if count else []
