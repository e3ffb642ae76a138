"""Giving each column of a table its role: target, feature, group, time or split."""

import dataclasses
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hqnn_jax.data.columns.cells import Notation, as_argument, distinct_cells
from hqnn_jax.data.columns.labels import read_labels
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
    positive: list[Any],
    keep_duplicates_together: bool,
    target: str | None = None,
    group: str | None = None,
    time: str | None = None,
    split_column: str | None = None,
    drop: Sequence[str] = (),
    categorical: Sequence[str] = (),
    one_is_positive: bool = False,
) -> Dataset:
    """The dataset that these roles make of a table, with the notes on reading it."""
    columns = list(table.cells.columns)
    group, time, split_column = (
        None if role is None else find_columns([role], columns)[0] for role in (group, time, split_column)
    )
    aside = {*find_columns(several(drop), columns), group, time, split_column}
    target, notes = _choose_target(table, target, aside)
    features = [column for column in columns if column not in aside and column != target]
    if not features:
        raise InputError(
            f"{name!r} has no column left to predict {target!r} from; it needs at least one feature."
        )
    reader_notes = [
        note
        for note in readable_notes(table, {*features, target, group, time, split_column})
        if note.code != "NOT_AN_INPUT" or note.value in features
    ]
    label_cells, label_notation = table.cells[target], table.notation_of(target, notation)
    if notes:
        _check_default_target(target, label_cells, label_notation)
    labels = read_labels(
        target, label_cells, label_notation, task=task, positive=positive, one_is_positive=one_is_positive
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


def readable_notes(table: RawTable, used: Collection[str | None]) -> list[Finding]:
    """The reader's notes. A column that it could not read stops the work only if it is `used`."""
    for note in table.notes:
        if note.severity == "error" and note.value in used:
            raise InputError(note.message)
    return [note for note in table.notes if note.severity != "error"]


def with_duplicates_grouped(dataset: Dataset) -> Dataset:
    """Rows with equal features join one group."""
    twins = identical_rows(dataset.X)
    return dataclasses.replace(
        dataset, groups=twins if dataset.groups is None else join_groups(dataset.groups, twins)
    )


def _choose_target(table: RawTable, named: str | None, aside: set[str | None]) -> tuple[str, list[Finding]]:
    columns = list(table.cells.columns)
    if named is None and table.target is None:
        last = next((column for column in reversed(columns) if column not in aside), columns[-1])
        message = f"The target is {last!r}, the last column."
        return last, [Finding("TARGET_COLUMN", "info", message, "Name another with --target.", last)]
    (target,) = find_columns([table.target if named is None else named], columns)
    if target in aside:
        raise InputError(
            f"Column {target!r} is the target, so it cannot also be given to --drop, --group or --time, "
            "or be the split column."
        )
    return target, []


def _check_default_target(target: str, cells: pd.Series, notation: Notation) -> None:
    """A last column that is mostly empty holds remarks or stray cells."""
    filled = cells.notna() if cells.dtype.kind in "biuf" else distinct_cells(cells, notation)[0] >= 0
    if 2 * filled.sum() < len(cells):
        raise InputError(
            f"The last column, {target!r}, is filled in only {filled.sum():,} of {len(cells):,} rows, so it "
            f"is not taken as the target; pass --drop {as_argument(target)}, or name the column to predict "
            "with --target."
        )


def unlabelled_notes(target: str, labelled: np.ndarray) -> list[Finding]:
    count = int((~labelled).sum())
    message = f"{count:,} of {len(labelled):,} rows have no label in {target!r} and were dropped."
    return [Finding("UNLABELLED_ROWS", "warning", message, value=count)] if count else []
