"""A test file, read as its training file was and put after its rows."""

import dataclasses
import os
from typing import Any

import numpy as np
import pandas as pd

from hqnn_jax.data.columns.cells import Notation, distinct_cells
from hqnn_jax.data.columns.labels import Labels, read_labels
from hqnn_jax.data.columns.names import PLAIN_NUMBER, category_key, find_columns, listed
from hqnn_jax.data.columns.ordering import TRAINING, read_groups, read_times
from hqnn_jax.data.columns.table import RawTable
from hqnn_jax.data.dataset import Dataset
from hqnn_jax.data.new_rows import read_new_rows
from hqnn_jax.data.readers.files import find_file
from hqnn_jax.data.roles import unlabelled_notes
from hqnn_jax.errors import InputError
from hqnn_jax.findings import Report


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
    labels = read_labels(
        target, label_cells, label_notation, task=dataset.task, positive=positive, one_is_positive=False
    )
    try:
        new = read_new_rows(path, dataset.choices, keep=roles)
        kept = new.kept.set_axis(roles, axis=1)
        y, labelled = _test_labels(kept[target], label_cells, labels, label_notation)
        both = pd.concat([table.cells[roles][labels.labelled].astype(object), kept[labelled]])
        groups = (
            None if group is None else read_groups(group, both[group], table.notation_of(group, notation))
        )
        times = None if time is None else read_times(time, both[time], notation, table.date_formats.get(time))
    except InputError as error:
        raise InputError(f"In the test file {path.name!r}: {error}") from error
    notes = [
        dataclasses.replace(note, message=f"In the test file: {note.message}")
        for note in (*new.notes, *unlabelled_notes(target, labelled))
        if note.code != "SAVED_OPTIONS"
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


def _test_labels(
    cells: pd.Series, training_cells: pd.Series, training: Labels, notation: Notation
) -> tuple[np.ndarray, np.ndarray]:
    """The codes that the training file gave these labels, and which rows have one."""
    name = str(cells.name)
    if training.task == "regression":
        found = read_labels(name, cells, notation, task="regression", positive=[], one_is_positive=False)
        return found.y, found.labelled
    rows, known = distinct_cells(training_cells, notation)
    code_of_text = np.zeros(len(known), np.int64)
    code_of_text[rows[training.labelled]] = training.y
    exact = dict(zip(known, code_of_text, strict=True))
    alike = {_label_key(text, notation): code for text, code in exact.items()}
    rows, texts = distinct_cells(cells, notation)
    codes = [exact.get(text, alike.get(_label_key(text, notation))) for text in texts]
    if unknown := [text for text, code in zip(texts, codes, strict=True) if code is None]:
        raise InputError(
            f"The target {name!r} holds {listed(unknown)}, and the training file has only {listed(known)}; "
            "write the labels the same way in both."
        )
    if not texts:
        raise InputError(f"The target {name!r} is empty, and a test needs labels.")
    return np.array(codes, np.int64)[rows[rows >= 0]], rows >= 0


def _label_key(text: str, notation: Notation) -> str | float:
    number = category_key(text.replace(",", ".") if notation.decimal == "," else text)
    return float(number) if PLAIN_NUMBER.fullmatch(number) else category_key(text)


def _stacked(training: pd.DataFrame, test: pd.DataFrame) -> pd.DataFrame:
    columns = {}
    for name, column in training.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            columns[name] = pd.api.types.union_categoricals([column.array, test[name].array])
        else:
            columns[name] = np.concatenate([column, test[name]])
    return pd.DataFrame(columns, copy=False)
