"""A second table, read as the training table was: rows to predict, or a test file."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hqnn_jax.data.columns.cells import Notation
from hqnn_jax.data.columns.labels import read_labels, read_test_labels
from hqnn_jax.data.columns.names import IfPresent, find_columns
from hqnn_jax.data.columns.ordering import TRAINING, read_groups, read_times
from hqnn_jax.data.columns.table import Choices, RawTable, table_of
from hqnn_jax.data.dataset import Dataset
from hqnn_jax.data.readers.files import find_file, read_file
from hqnn_jax.data.readers.layout import Layout
from hqnn_jax.data.roles import unlabelled_notes
from hqnn_jax.errors import InputError
from hqnn_jax.findings import Finding, Report


class NewRows(NamedTuple):
    """The model's columns, the columns to copy as they were typed, the notes, and the file's notation."""

    features: pd.DataFrame
    kept: pd.DataFrame
    notes: list[Finding]
    notation: Notation


def read_new_rows(
    path: str | os.PathLike[str],
    fitted: Choices,
    *,
    keep: Sequence[str] = (),
    missing: Sequence[str] = (),
    decimal: str | None = None,
    **layout_options: Any,
) -> NewRows:
    """A file's rows under the `fitted` choices. An option of `load_dataset` overrides its saved value."""
    notation = Notation(decimal, (*fitted.missing, *missing))
    categories = [name for name, column in fitted.features.items() if column.kind == "categories"]
    layout = Layout(**layout_options, fitted=fitted)
    table = read_file(
        find_file(path),
        layout,
        notation,
        as_text=[*keep, *categories],
        only=list(fitted.features),
        unused=categories if fitted.features else keep,
    )
    columns = list(table.cells.columns)
    keep = keep.among(columns) if isinstance(keep, IfPresent) else keep
    kept = table.cells[list(dict.fromkeys(find_columns(keep, columns)))]
    notes = table.notes_on([*(find_columns(fitted.features, columns) or columns), *kept.columns])
    notation = dataclasses.replace(notation, decimal=table.found.decimal)
    features, typing_notes = _features(table, fitted, notation)
    return NewRows(features, _as_typed(kept), [*notes, *typing_notes, *_empty_rows(features)], notation)


def as_fitted(X: Any, fitted: Choices) -> Any:
    """A DataFrame or an array with its cells read as the training file's were."""
    table = table_of(X)
    if not hasattr(X, "columns"):
        if table.cells.shape[1] != len(fitted.features):
            return X  # the encoder refuses it, and says why
        table = RawTable(table.cells.set_axis(list(fitted.features), axis=1))
    notation = Notation(missing=fitted.missing, has_options=False)
    numeric = [name for name, column in fitted.features.items() if column.kind == "numbers"]
    decimal = table.with_decimal(
        find_columns(numeric, list(table.cells.columns)), notation, fitted
    ).found.decimal
    return _features(table, fitted, dataclasses.replace(notation, decimal=decimal))[0]


def _features(table: RawTable, fitted: Choices, notation: Notation) -> tuple[pd.DataFrame, list[Finding]]:
    columns = list(table.cells.columns)
    if not fitted.features:
        return table.typed(columns, notation, categorical=[])
    names = find_columns(fitted.features, columns)
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(f"Column {twice!r} fits two of the model's columns; give both, spelled exactly.")
    declared = {}
    for name, column in zip(names, fitted.features.values(), strict=True):
        in_file = table.declared[name].values if name in table.declared else ()
        declared[name] = dataclasses.replace(column, values=(*column.values, *in_file))
    features, notes = RawTable(table.cells, declared=declared).typed(names, notation, categorical=[])
    return features.set_axis(list(fitted.features), axis=1), notes


def _as_typed(cells: pd.DataFrame) -> pd.DataFrame:
    """Text, with None for an empty cell."""
    texts = cells.astype(object).map(str, na_action="ignore").astype(object)
    return texts.where(cells.notna() & (texts != ""), None).reset_index(drop=True)


def _empty_rows(features: pd.DataFrame) -> list[Finding]:
    empty = features.isna().all(axis=1).to_numpy()
    if not empty.any():
        return []
    message = (
        f"{empty.sum():,} of {len(empty):,} rows have no value in any of the model's columns (first: row "
        f"{empty.argmax() + 1:,}). They are predicted from gaps alone."
    )
    return [Finding("EMPTY_ROWS", "warning", message, value=int(empty.sum()))]


def with_test_file(
    dataset: Dataset,
    table: RawTable,
    notation: Notation,
    path: str | os.PathLike[str],
    *,
    positive: list[Any],
    group: str | None,
    time: str | None,
) -> Dataset:
    """The dataset that was made of `table`, and after its rows those of a test file, read by its choices."""
    assert dataset.choices is not None
    path, target, columns = find_file(path), dataset.target, list(table.cells.columns)
    group, time = (None if role is None else find_columns([role], columns)[0] for role in (group, time))
    roles = list(dict.fromkeys(role for role in (target, group, time) if role is not None))
    label_cells, label_notation = table.cells[target], table.notation_of(target, notation)
    labels = read_labels(target, label_cells, label_notation, task=dataset.task, positive=IfPresent(positive))
    try:
        new = read_new_rows(path, dataset.choices, keep=roles)
        kept = new.kept.set_axis(roles, axis=1)
        y, labelled, *_, label_notes = read_test_labels(
            label_cells, kept[target], labels, label_notation, positive
        )
        both = pd.concat([table.cells[roles][labels.labelled].astype(object), kept[labelled]])
        groups = (
            None if group is None else read_groups(group, both[group], table.notation_of(group, notation))
        )
        times = None if time is None else read_times(time, both[time], notation, table.date_formats.get(time))
    except InputError as error:
        raise InputError(f"In the test file {path.name!r}: {error}") from error
    notes = [
        dataclasses.replace(note, message=f"In the test file: {note.message}")
        for note in (*new.notes, *label_notes, *unlabelled_notes(target, labelled))
    ]
    return dataclasses.replace(
        dataset,
        X=_stacked(dataset.X, new.features[labelled]),
        y=np.concatenate([dataset.y, y]),
        groups=groups,
        times=times,
        test_fold=np.repeat([TRAINING, 0], [dataset.n_samples, len(y)]),
        notes=Report([*dataset.notes, *notes]),
    )


def _stacked(training: pd.DataFrame, test: pd.DataFrame) -> pd.DataFrame:
    columns = {}
    for name, column in training.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            columns[name] = pd.api.types.union_categoricals([column.array, test[name].array])
        else:
            columns[name] = np.concatenate([column, test[name]])
    return pd.DataFrame(columns, copy=False)
