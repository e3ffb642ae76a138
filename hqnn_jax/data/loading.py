"""From a file, a built-in name or arrays to a `Dataset`."""

import dataclasses
import functools
import os
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from hqnn_jax.data.builtin import BUILT_IN, read_built_in
from hqnn_jax.data.columns.cells import Notation
from hqnn_jax.data.columns.labels import TASKS
from hqnn_jax.data.columns.names import IfPresent, find_columns, several
from hqnn_jax.data.columns.ordering import read_groups, read_times
from hqnn_jax.data.columns.table import table_of
from hqnn_jax.data.dataset import Dataset
from hqnn_jax.data.new_rows import with_test_file
from hqnn_jax.data.readers.files import file_sha256, find_file, read_file, refuse_options, table_name
from hqnn_jax.data.readers.layout import Layout
from hqnn_jax.data.roles import assemble, check_groups, settle_roles, with_copies
from hqnn_jax.data.suite import SUITE, in_blocks, read_suite_table, suite_name
from hqnn_jax.errors import InputError, check_choice
from hqnn_jax.findings import Report

Names = str | Sequence[str] | None


def load_dataset(
    source: str | os.PathLike[str],
    *,
    target: str | None = None,
    positive: Any = None,
    drop: Names = (),
    task: str = "binary",
    group: str | None = None,
    time: str | None = None,
    keep_duplicates_together: bool | None = None,
    feature: Names = (),
    as_is: bool = False,
    categorical: Names = (),
    missing: Names = (),
    guess_missing: bool = True,
    decimal: str | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    skip_rows: int | None = None,
    sheet: str | None = None,
    local_copy: str | os.PathLike[str] | None = None,
    test_file: str | os.PathLike[str] | None = None,
    split_column: str | None = None,
) -> Dataset:
    """Read a file or a built-in dataset. Nothing is imputed or scaled: that happens inside each split.

    Args:
        source: A CSV, TSV, Parquet, Excel, ARFF, KEEL or LIBSVM file, or a name such as "suite:ecoli".
        target: The column to predict; by default the last, unless another is called `label` or `target`.
        positive: The label or labels of the positive class; by default 1 of 0 and 1, else the rarer of two.
        drop: Columns to leave out.
        task: "binary", "multiclass", "regression", or "auto" to tell from the target.
        group: A column whose equal values stay on one side of every split. It is not a feature.
        time: A column of dates or numbers that orders the rows for forward splits. It is not a feature.
        keep_duplicates_together: Keep all rows with equal features on one side of every split (True), or
            none (False); by default those that are copies, and not equal by chance.
        feature: Columns that stay features, though they look like an ID, a date or a copy of the target.
        as_is: Look for no such columns, and for no copies.
        categorical: Columns to take as categories, exactly as written.
        missing: Further marks for a missing cell, such as "unknown".
        guess_missing: Take a code such as -999 for a gap where it lies far below a column's other numbers.
        decimal: "," for numbers like 1.234,5, or "." for numbers like 1,234.5; by default detected.
        separator: The character between fields; by default detected.
        encoding: The encoding of text that has no byte-order mark; by default UTF-8.
        header: Whether the first row holds names; by default detected.
        skip_rows: The number of lines above the table; by default detected.
        sheet: The sheet of an Excel workbook.
        local_copy: For a built-in name that is downloaded, a copy of its file to read instead.
        test_file: A second file with the test rows. It is read as the first was, and its rows come last.
        split_column: A column that says "train", "validation" or "test", or gives each row's fold.

    >>> load_dataset("digits-8")
    Dataset('digits-8': 1,797 rows, 64 features, 174 positive)
    """
    check_choice("task", task, TASKS)
    if test_file is not None and split_column is not None:
        raise InputError("A test file and a split column both name the test rows; leave one out.")
    optional = {
        role: names
        for role, names in {"drop": drop, "categorical": categorical, "feature": feature}.items()
        if isinstance(names, IfPresent)
    }
    positive, drop, categorical = several(positive), several(drop), several(categorical)
    notation = Notation(decimal, tuple(map(str, several(missing))), guess_missing)
    layout = Layout(separator=separator, encoding=encoding, header=header, skip_rows=skip_rows, sheet=sheet)
    roles = {"target": target, "drop": drop, "group": group, "time": time, "categorical": categorical}
    roles |= {"split_column": split_column, "feature": several(feature)}
    options: dict[str, Any] = {
        "positive": positive,
        "task": task,
        "keep_duplicates_together": keep_duplicates_together,
        **({"as_is": True} if as_is else {}),
    }
    reading = {"decimal": decimal, **dataclasses.asdict(layout)}
    again: dict[str, Any] = {**roles, **options, **reading, "missing": list(notation.missing)}
    again["guess_missing"] = guess_missing and None
    if isinstance(source, str) and source in BUILT_IN:
        refuse_options("a built-in dataset", **reading)
        copy = None if local_copy is None else find_file(local_copy)
        name, (table, sha256) = source, read_built_in(source, copy)
        again |= {"source": source, "local_copy": copy and str(copy)}
        if not positive and target is None and task in ("binary", "auto"):
            options["positive"] = [BUILT_IN[source].positive]
    elif local_copy is not None:
        raise InputError(
            f"--local-copy goes with a built-in name, and {str(source)!r} is not one; leave it out."
        )
    elif name := suite_name(source) or "":
        refuse_options("a built-in dataset", **reading)
        table, sha256, again["source"] = read_suite_table(name), None, source
        if not positive and target is None and task in ("binary", "auto"):
            options["positive"] = [SUITE[name].positive]
        roles["group"] = again["group"] = group = group or SUITE[name].group
        options["complete"] = (lambda dataset: dataset) if as_is or group or time else in_blocks
    else:
        path = find_file(source, built_in=BUILT_IN)
        as_text = [*categorical, *several(group)]
        table = read_file(path, layout, notation, as_text=as_text, unused=[*as_text, *drop])
        notation = dataclasses.replace(notation, decimal=table.found.decimal)
        name, sha256 = table_name(path), file_sha256(path)
        again["source"] = str(path)
    for role, names in optional.items():
        roles[role] = again[role] = names.among(list(table.cells.columns))
    if test_file is not None:
        again["test_file"] = str(find_file(test_file))
        options["complete"] = functools.partial(
            with_test_file,
            table=table,
            notation=notation,
            path=test_file,
            positive=options["positive"],
            group=group,
            time=time,
        )
        options["positive"] = IfPresent(options["positive"])  # a label may be in the test file alone
    dataset = assemble(name, table, notation, **roles, **options)  # type: ignore[arg-type]
    given = {key: value for key, value in again.items() if value not in (None, [])}
    return dataclasses.replace(dataset, source=given, file_sha256=sha256)


def read_table(
    path: str | os.PathLike[str],
    *,
    columns: Names = None,
    categorical: Names = (),
    missing: Names = (),
    guess_missing: bool = True,
    decimal: str | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    skip_rows: int | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read all of a file, or its `columns`, as numbers and categories. The options are `load_dataset`'s."""
    notation = Notation(decimal, tuple(map(str, several(missing))), guess_missing)
    layout = Layout(separator=separator, encoding=encoding, header=header, skip_rows=skip_rows, sheet=sheet)
    as_text = several(categorical)
    table = read_file(
        find_file(path), layout, notation, as_text=as_text, unused=as_text, only=several(columns)
    )
    notation = dataclasses.replace(notation, decimal=table.found.decimal)
    names = list(table.cells.columns)
    wanted = names if columns is None else find_columns(several(columns), names)
    notes = table.notes_on(wanted)
    typed, typing_notes = table.typed(wanted, notation, categorical=find_columns(as_text, names))
    for note in (*notes, *typing_notes):
        if note.severity == "warning" or note.code == "GAP_CODE":
            warnings.warn(f"{note.message} {note.remedy}".rstrip(), UserWarning, stacklevel=2)
    return typed


def as_dataset(
    data: Any,
    *,
    name: str = "data",
    task: str = "auto",
    positive: Any = None,
    groups: Any = None,
    times: Any = None,
    keep_duplicates_together: bool | None = None,
    feature: Names = (),
    as_is: bool = False,
    drop: Names = (),
    categorical: Names = (),
    missing: Names = (),
    guess_missing: bool = True,
    decimal: str | None = None,
) -> Dataset:
    """A `Dataset` from a pair `(X, y)` of arrays or frames, a path, a built-in name or another `Dataset`.

    The options after `times` are `load_dataset`'s.

    >>> as_dataset(([[0.5], [1.5], [2.5]], ["ok", "ok", "fraud"])).classes
    ('ok', 'fraud')
    """
    options: dict[str, Any] = {
        "task": task,
        "positive": several(positive),
        "keep_duplicates_together": keep_duplicates_together,
        "feature": several(feature),
        "as_is": as_is,
        "drop": several(drop),
        "categorical": several(categorical),
    }
    notation = Notation(decimal, tuple(map(str, several(missing))), guess_missing)
    if isinstance(data, str | os.PathLike):
        load = functools.partial(
            load_dataset, data, missing=missing, guess_missing=guess_missing, decimal=decimal, **options
        )
        if not as_is and (groups is not None or times is not None):
            # What is named comes first, so the other roles are found after it.
            data = _steered(load(as_is=True, keep_duplicates_together=None), groups, times, None)
            data = settle_roles(data, find_columns([*several(feature), *several(categorical)], list(data.X)))
            return dataclasses.replace(with_copies(data, keep_duplicates_together), name=name)
        data = load()
    elif isinstance(data, Dataset) and several(positive):
        raise InputError("A Dataset already has its classes; pass `positive` when loading it.")
    elif isinstance(data, Dataset) and (
        options["drop"] or options["categorical"] or options["feature"] or notation != Notation()
    ):
        raise InputError(
            "A Dataset has been read already; pass `drop`, `feature`, `categorical`, `missing`, "
            "`guess_missing` and `decimal` when loading it."
        )
    if isinstance(data, Dataset):
        return _steered(dataclasses.replace(data, name=name), groups, times, keep_duplicates_together)
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise InputError(
            f"Data must be a pair (X, y), a Dataset, a path or a built-in name, not a {type(data).__name__}."
        )
    table = table_of(data[0])
    cells = table.cells.copy(deep=False)
    if isinstance(drop, IfPresent):
        options["drop"] = drop.among(list(cells.columns))
    for role, argument, values in (
        ("target", "y", data[1]),
        ("group", "groups", groups),
        ("time", "times", times),
    ):
        if values is not None or role == "target":
            column = _one_per_row(argument, values, len(cells))
            options[role] = _unused(str(column.name or argument), cells.columns)
            cells = pd.concat([cells, column.rename(options[role])], axis=1)
    aside = find_columns([*options["drop"], *options["categorical"]], list(table.cells.columns))
    numeric = [column for column in (*table.cells.columns, options["target"]) if column not in aside]
    table = dataclasses.replace(table, cells=cells).with_decimal(numeric, notation)
    notation = dataclasses.replace(notation, decimal=table.found.decimal, barred=("target",))
    return assemble(name, table, notation, **options)


def _steered(dataset: Dataset, groups: Any, times: Any, keep_duplicates_together: bool | None) -> Dataset:
    named: dict[str, Any] = {
        role: read(role, _one_per_row(role, values, dataset.n_samples), Notation())
        for role, values, read in (("groups", groups, read_groups), ("times", times, read_times))
        if values is not None
    }
    if named:
        # What the user names replaces what was found.
        found: dict[str, Any] = {
            f"{role}s": None for role in ("group", "time") if role in dataset.set_aside.values()
        }
        notes = Report(note for note in dataset.notes if note.code not in ("GROUP_COLUMN", "TIME_COLUMN"))
        dataset = dataclasses.replace(dataset, **found | named, notes=notes, source=None)
        check_groups(dataset)
    source = dataset.source
    if keep_duplicates_together is None or (source or {}).get("keep_duplicates_together"):
        return dataset
    source = source and {**source, "keep_duplicates_together": keep_duplicates_together}
    return dataclasses.replace(with_copies(dataset, keep_duplicates_together), source=source)


def _one_per_row(argument: str, values: Any, n_rows: int) -> pd.Series:
    if np.ma.isMaskedArray(values) and values.shape[1:] in ((), (1,)):
        values = pd.Series(values.ravel())
    if not isinstance(values, pd.Series):
        array = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
        array = array[:, 0] if array.shape[1:] == (1,) else array
        if array.ndim != 1:
            raise InputError(f"{argument} must hold one value for each row, but its shape is {array.shape}.")
        values = pd.Series(array).infer_objects()
    if len(values) != n_rows:
        raise InputError(
            f"X has {n_rows:,} rows but {argument} has {len(values):,}; give one value for each row."
        )
    return values.reset_index(drop=True)


def _unused(name: str, columns: pd.Index) -> str:
    return _unused(f"{name}_", columns) if name in columns else name
