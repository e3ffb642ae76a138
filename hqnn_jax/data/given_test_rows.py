"""A test file, read as its training file was and put after its rows."""

import dataclasses
import os
from typing import Any

import numpy as np
import pandas as pd

from hqnn_jax.data.columns.cells import Notation
from hqnn_jax.data.columns.labels import read_labels, read_test_labels
from hqnn_jax.data.columns.names import IfPresent, find_columns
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
