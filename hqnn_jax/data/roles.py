"""Giving each column of a table its role: target, feature, group, time or split.

What the user names comes first, and `settle_roles` finds the rest. Every way in ends there.
"""

import dataclasses
import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hqnn_jax.data.bookkeeping import FEWEST_ROWS, recodes, role_of
from hqnn_jax.data.columns.cells import Notation, as_argument
from hqnn_jax.data.columns.labels import choose_target, read_labels
from hqnn_jax.data.columns.names import find_columns, listed, several
from hqnn_jax.data.columns.ordering import TRAINING, join_groups, read_groups, read_test_folds, read_times
from hqnn_jax.data.columns.table import RawTable, pooled_columns
from hqnn_jax.data.copies import find_copies, identical_rows, numbers_of
from hqnn_jax.data.dataset import Dataset
from hqnn_jax.errors import InputError
from hqnn_jax.findings import Finding, Report

# The codes of the notes that say what was chosen for the user.
CHOICES = ("ID_COLUMN", "GROUP_COLUMN", "TIME_COLUMN", "DATE_COLUMN", "LABEL_COPY", "COPIES", "BLOCKS")

_SAID = {
    "row number": ("ID_COLUMN", "only numbers or names the rows, so it is no feature"),
    "ID": ("ID_COLUMN", "is an ID, so it is no feature"),
    "group": ("GROUP_COLUMN", "is an ID that repeats: it is no feature, and rows with one ID stay together"),
    "time": ("TIME_COLUMN", "is the time of each row: it is no feature, and later rows are tested"),
    "date": ("DATE_COLUMN", "gives the time of each row, so it is no feature"),
    "label": ("LABEL_COPY", "is the target in other words or numbers, so it is no feature"),
}


def assemble(
    name: str,
    table: RawTable,
    notation: Notation,
    *,
    task: str,
    positive: Sequence[Any],
    keep_duplicates_together: bool | None,
    target: str | None = None,
    group: str | None = None,
    time: str | None = None,
    split_column: str | None = None,
    drop: Sequence[str] = (),
    categorical: Sequence[str] = (),
    feature: Sequence[str] = (),
    as_is: bool = False,
    complete: Callable[[Dataset], Dataset] = lambda dataset: dataset,
) -> Dataset:
    """The dataset that these roles make of a table, with the notes on reading it.

    `complete` adds what comes from elsewhere, such as the rows of a test file.
    """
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
    feature = find_columns(several(feature), columns)
    if twice := [column for column in feature if column not in features]:
        raise InputError(
            f"Column {twice[0]!r} is given to --feature and has another role too; leave one out."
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
    dataset = complete(dataset)
    if not as_is:
        kept = [*feature, *find_columns(several(categorical), columns)]
        dataset = settle_roles(dataset, kept, pd.factorize(table.cells[target][rows])[0], table.date_formats)
    return (
        dataset if as_is and not keep_duplicates_together else with_copies(dataset, keep_duplicates_together)
    )


def settle_roles(
    dataset: Dataset,
    kept: Collection[str] = (),
    raw_labels: np.ndarray | None = None,
    date_formats: Mapping[str, str] | None = None,
    *,
    has_options: bool = True,
    finds_labels: bool = True,
) -> Dataset:
    """Set aside the columns that are no features, but not those in `kept`, and find groups or times.

    `raw_labels` tells apart the target's values where several make one class. Without `has_options`, no
    message names a flag.
    """
    check_groups(dataset)
    roles = _find_roles(dataset, kept, raw_labels, finds_labels)
    if len(roles) == dataset.n_features:
        if all(name.startswith("column_") for name in roles) or len(roles) == 1:
            return dataset
        raise InputError(
            f"{dataset.name!r} has no features, as {listed(list(roles))} are IDs, dates or copies of the "
            f"target. {_to_keep('COL', has_options)}"
        )
    ids, dates = ([name for name in roles if roles[name] == role] for role in ("ID", "date"))
    if dataset.groups is None and dataset.times is None and ids:
        if dates:
            raise _new_cases_or_later_rows(ids[0], dates[0], has_options)
        dataset = dataclasses.replace(dataset, groups=_groups_of(dataset, ids, has_options))
        roles |= dict.fromkeys(ids, "group")
    elif dataset.groups is None and dataset.times is None and dates:
        time, times = _times_of(dataset, dates, date_formats or {}, has_options)
        dataset, roles[time] = dataclasses.replace(dataset, times=times), "time"
    if dataset.times is not None:
        # Forward in time, another date is as harmless as any feature.
        roles = {name: role for name, role in roles.items() if role != "date"}
    notes = [
        note
        for note in dataset.notes
        if not (isinstance(note.value, str) and note.value in roles and repr(note.value) in note.message)
    ]
    for name, role in roles.items():
        code, said = _SAID[role]
        notes.append(
            Finding(code, "info", f"Column {name!r} {said}.", _to_keep(name, has_options), {"column": name})
        )
    choices = dataset.choices
    if choices is not None:
        features = {name: held for name, held in choices.features.items() if name not in roles}
        choices = dataclasses.replace(choices, features=features)
    if "row number" in roles.values() and (twins := identical_rows(dataset.X)).max() + 1 < len(twins):
        # Rows that share their number too are copies, however common their values are.
        dataset = dataclasses.replace(dataset, copies=twins)
    X = dataset.X.drop(columns=list(roles))
    return dataclasses.replace(dataset, X=X, set_aside=roles, notes=Report(notes), choices=choices)


def with_copies(dataset: Dataset, together: bool | None, *, has_options: bool = True) -> Dataset:
    """The dataset with its copies found (None), with all equal rows in one group (True), or with neither."""
    notes = [note for note in dataset.notes if note.code != "COPIES"]
    groups, copies = dataset.groups, None
    if together:
        copies = identical_rows(dataset.X)
        groups = copies if groups is None else join_groups(groups, copies)
    elif together is None:
        found = [part for part in (dataset.copies, find_copies(dataset.X, dataset.y)) if part is not None]
        copies = functools.reduce(join_groups, found) if found else None
    if copies is not None and not together:
        count = int(dataset.n_samples - copies.max() - 1)
        message = (
            f"{count:,} of {dataset.n_samples:,} rows are copies of an earlier row. No model is scored on a "
            "copy of a row that it trained on"
        )
        if (folds := dataset.test_fold) is not None and set(folds[folds > TRAINING]) == {0}:
            n_tested = np.isin(copies[folds != 0], copies[folds == 0]).sum()
            message += f", so {n_tested:,} training rows are left out"
        flag = "--no-keep-duplicates-together" if has_options else "as_is=True"
        notes.append(Finding("COPIES", "info", f"{message}.", f"Pass {flag} to split row by row.", count))
    return dataclasses.replace(dataset, groups=groups, copies=copies, notes=Report(notes))


def check_groups(dataset: Dataset) -> None:
    """Groups of one row each were meant to keep something together, and do not."""
    if dataset.groups is None or dataset.test_fold is not None:
        return
    if FEWEST_ROWS <= dataset.n_samples == len(pd.unique(dataset.groups)):
        raise InputError(
            f"Each row of {dataset.name!r} has a group of its own, so the groups keep nothing together; give "
            "what the rows of one case share, such as the patient's number, or leave out --group."
        )


def _find_roles(
    dataset: Dataset, kept: Collection[str], raw_labels: np.ndarray | None, finds_labels: bool
) -> dict[str, str]:
    """Judged by the first file's rows, as a test file may number its own anew."""
    y = dataset.y[: None if raw_labels is None else len(raw_labels)]
    X = dataset.X.iloc[: len(y)]
    first = np.unique(identical_rows(X), return_index=True)[1]
    distinct, is_quantity = X if len(first) == len(X) else X.iloc[first], dataset.task == "regression"
    targets = [y] if is_quantity or raw_labels is None or raw_labels.max() == y.max() else [y, raw_labels]
    roles: dict[str, str] = {}
    for name, column in X.items() if len(X) >= FEWEST_ROWS else ():
        if name in kept:
            continue
        if finds_labels and any(recodes(column, target, is_quantity=is_quantity) for target in targets):
            roles[name] = "label"
        elif role := role_of(name, distinct):
            roles[name] = role
    return roles


def _groups_of(dataset: Dataset, ids: list[str], has_options: bool) -> np.ndarray:
    """A row without an ID is a group of its own."""
    groups = rows = np.arange(dataset.n_samples)
    for name in ids:
        column = dataset.X[name]
        groups = join_groups(
            groups, np.where(column.isna(), rows, len(rows) + pd.factorize(numbers_of(column))[0])
        )
    if len(ids) > 1 and 2 * np.bincount(groups).max() > len(rows):
        remedy = "name the one to keep whole with --group" if has_options else "keep only one of them in X"
        raise InputError(
            f"The IDs in {listed(ids)} repeat, and together link most rows of {dataset.name!r}; {remedy}."
        )
    return groups


def _times_of(
    dataset: Dataset, dates: list[str], formats: Mapping[str, str], has_options: bool
) -> tuple[str, np.ndarray]:
    """The date column that the rows are sorted by, or else the first that can be read."""
    read, errors = {}, []
    for name in dates:
        try:
            read[name] = read_times(name, dataset.X[name], Notation(), formats.get(name))
        except InputError as error:
            errors.append(error)
    if not read:
        remedy = f"pass --drop {as_argument(dates[0])}" if has_options else "leave the column out of X"
        raise InputError(f"{errors[0]} If models may learn from later rows, {remedy}.")
    return min(read.items(), key=lambda item: bool((np.diff(item[1]) < 0).any()))


def _new_cases_or_later_rows(group: str, time: str, has_options: bool) -> InputError:
    by_group, by_time = f"pass --group {as_argument(group)}", f"pass --time {as_argument(time)}"
    if not has_options:
        by_group, by_time = f"leave {time!r} out of X", f"leave {group!r} out of X"
    return InputError(
        f"Column {group!r} is an ID that repeats, and {time!r} gives the time of each row; {by_group} to "
        f"test on new IDs, or {by_time} to test on later rows."
    )


def _to_keep(name: str, has_options: bool) -> str:
    return f"Pass {f'--feature {as_argument(name)}' if has_options else 'as_is=True'} to use it as one."


def unlabelled_notes(target: str, labelled: np.ndarray) -> list[Finding]:
    count = int((~labelled).sum())
    message = f"{count:,} of {len(labelled):,} rows have no label in {target!r} and were dropped."
    return [Finding("UNLABELLED_ROWS", "warning", message, value=count)] if count else []
