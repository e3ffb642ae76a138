"""Rows to predict, read as the training table was. Every row is kept."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from hqnn_jax.data.columns.cells import Notation
from hqnn_jax.data.columns.names import find_columns
from hqnn_jax.data.columns.table import Choices, RawTable, table_of
from hqnn_jax.data.readers.files import find_file, read_file
from hqnn_jax.data.readers.layout import Layout
from hqnn_jax.errors import InputError
from hqnn_jax.findings import Finding


class NewRows(NamedTuple):
    """The model's columns, the columns to copy as they were typed, and the notes on reading them."""

    features: pd.DataFrame
    kept: pd.DataFrame
    notes: list[Finding]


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
    kept = table.cells[list(dict.fromkeys(find_columns(keep, columns)))]
    notes = table.notes_on([*(find_columns(fitted.features, columns) or columns), *kept.columns])
    features, typing_notes = _features(
        table, fitted, dataclasses.replace(notation, decimal=table.found.decimal)
    )
    return NewRows(features, _as_typed(kept), [*notes, *typing_notes, *_empty_rows(features)])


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
