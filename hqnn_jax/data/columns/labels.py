"""Which column is the target, and its cells as class codes or as numbers."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hqnn_jax.data.columns.cells import Notation, as_argument, distinct_cells, typed_column, usual_spellings
from hqnn_jax.data.columns.names import (
    PLAIN_NUMBER,
    IfPresent,
    category_key,
    find_columns,
    folded,
    listed,
    quoted,
)
from hqnn_jax.data.columns.table import RawTable
from hqnn_jax.errors import InputError, check_choice, unknown_name
from hqnn_jax.findings import Finding

TASKS = ("binary", "multiclass", "regression", "auto")
_MOST_NUMERIC_CLASSES = 20  # under task="auto", whole numbers with more values than this are a quantity
_TARGET_NAMES = {"label", "labels", "target"}
_ALSO_FEATURE_NAMES = {"class", "y", "outcome"}


class Labels(NamedTuple):
    """`y` has one entry for each row where `labelled` is true."""

    y: np.ndarray
    labelled: np.ndarray
    task: str
    classes: tuple[Any, ...]
    notes: list[Finding]


def choose_target(
    table: RawTable, named: str | None, aside: set[str | None], notation: Notation, task: str
) -> tuple[str, list[Finding]]:
    """The column that was named, or else the last, unless another is called as targets are."""
    columns = list(table.cells.columns)
    if named is not None or table.target is not None:
        (target,) = find_columns([table.target if named is None else named], columns)
        if target in aside:
            raise InputError(
                f"Column {target!r} is the target, so it cannot also be given to --drop, --group or --time, "
                "or be the split column."
            )
        return target, []
    free = [column for column in columns if column not in aside] or columns
    target, reason = free[-1], "the last column"
    called = [name for name in free if folded(name) in _TARGET_NAMES]
    rivals = called or [name for name in free[:1] if folded(name) in _ALSO_FEATURE_NAMES]
    if rivals and folded(target) not in _TARGET_NAMES | _ALSO_FEATURE_NAMES:
        n_values = table.cells[[rivals[0], target]].astype(str).nunique().tolist()
        is_sure = n_values[0] <= _MOST_NUMERIC_CLASSES < n_values[1] and (called or task == "binary")
        if len(rivals) > 1 or not is_sure:
            raise InputError(
                f"The target could be {listed(rivals)}, by its name, or the last column, {target!r}; "
                "name it with --target."
            )
        target, reason = rivals[0], "by its name"
    cells = table.cells[target]
    filled = (distinct_cells(cells, table.notation_of(target, notation))[0] >= 0).sum()
    if 2 * filled < len(cells):  # it holds remarks or stray cells
        raise InputError(
            f"Column {target!r} is filled in only {filled:,} of {len(cells):,} rows, so it is not taken as "
            f"the target; pass --drop {as_argument(target)}, or name the column to predict with --target."
        )
    message = f"The target is {target!r}, {reason}."
    return target, [Finding("TARGET_COLUMN", "info", message, "Name another with --target.", target)]


def read_labels(
    name: str, cells: pd.Series, notation: Notation, *, task: str, positive: Sequence[Any]
) -> Labels:
    """Code the target. Labels 0 and 1 stay as they are, whichever is rarer."""
    check_choice("task", task, TASKS)
    if positive and task in ("multiclass", "regression"):
        raise InputError(f"--positive makes two classes, which contradicts the task {task!r}; leave one out.")
    measured = task == "auto" and not positive and cells.dtype.kind in "iuf"
    if task == "regression" or (measured and cells.nunique() > _MOST_NUMERIC_CLASSES + len(notation.missing)):
        return _quantities(name, cells, notation)
    codes, labels, notes = _distinct_labels(name, cells, notation)
    if len(labels) < 2:
        held = f"only one class, {quoted(labels[0])}" if labels else "no labels"
        raise InputError(f"The target column {name!r} has {held}; {_another_target(notation)}.")
    if task == "auto":
        task = "binary" if positive or len(labels) == 2 else _task_of(labels)
    if task == "regression":
        return _quantities(name, cells, notation)
    labelled = codes >= 0
    codes = codes[labelled]
    if task == "multiclass":
        return Labels(codes, labelled, task, tuple(labels), notes)
    chosen, reason = _positives(name, labels, np.bincount(codes), positive, notation)
    y = np.isin(codes, chosen).astype(np.int64)
    positives = [labels[code] for code in chosen]
    negatives = [label for code, label in enumerate(labels) if code not in chosen]
    one = positives[0] if len(positives) == 1 else " or ".join(map(str, positives))
    note = Finding(
        "POSITIVE_CLASS",
        "info",
        f"The positive class of {name!r} is {listed(positives)}{reason}: {y.sum():,} of {len(y):,} rows, "
        f"against {listed(negatives, 9)}.",
        "Name another with --positive." if reason else "",
        one,
    )
    classes = (negatives[0] if len(negatives) == 1 else f"not {one}", one)
    return Labels(y, labelled, task, classes, [*notes, note])


def _positives(
    name: str, labels: list[Any], counts: np.ndarray, named: Sequence[Any], notation: Notation
) -> tuple[list[int], str]:
    if named:
        return _named(name, named, labels, notation), ""
    if len(labels) > 2:
        shown = ", ".join(
            f"{quoted(labels[k])}: {counts[k]:,}" for k in np.argsort(-counts, kind="stable")[:8]
        )
        raise InputError(
            f"The target column {name!r} has {len(labels):,} values (rows of {shown}"
            f"{', ...' * (len(labels) > 8)}); name one or several as the positive class with --positive, or "
            f"{_another_target(notation)}."
        )
    if labels == [0, 1]:
        return [1], ""
    if counts[0] == counts[1]:
        return [1], " (the later of two equally frequent labels)"
    return [int(counts.argmin())], " (the rarer label)"


def _distinct_labels(
    name: str, cells: pd.Series, notation: Notation
) -> tuple[np.ndarray, list[Any], list[Finding]]:
    codes, texts = distinct_cells(cells, notation)
    if notation.decimal == ",":
        texts = [t.replace(",", ".") if PLAIN_NUMBER.fullmatch(t.replace(",", ".")) else t for t in texts]
    usual = usual_spellings(texts, np.bincount(codes[codes >= 0], minlength=len(texts)))
    values: list[Any] = usual
    if all(PLAIN_NUMBER.fullmatch(folded(text)) for text in usual):
        numbers = [float(folded(text)) for text in usual]
        values = [int(number) if number.is_integer() else number for number in numbers]
    elif {text.casefold() for text in usual} <= {"false", "true"}:
        values = [text.casefold() == "true" for text in usual]
    if notation.column is not None and len(set(values)) < len(texts):
        values = usual = texts  # the file declares them to be different labels
    labels = sorted(
        set(values), key=lambda label: (label.casefold(), label) if isinstance(label, str) else label
    )
    place = {label: position for position, label in enumerate(labels)}
    codes = np.array([*(place[value] for value in values), -1], dtype=np.int64)[codes]
    merged = [pair for pair in zip(texts, usual, strict=True) if pair[0] != pair[1]]
    message = "In the target {!r}, spellings as close as {} are read as one label."
    notes = [
        Finding("LABELS_MERGED", "info", message.format(name, listed(p)), value=name) for p in merged[:1]
    ]
    return codes, labels, notes


def _another_target(notation: Notation) -> str:
    return notation.remedy(target="name the column to predict with --target") or "check y"


def _task_of(labels: list[Any]) -> str:
    if any(isinstance(label, str) for label in labels):
        # Numbers with a stray word or decimal commas go on to be read as numbers, which names the fault.
        numeric = sum(label.lstrip("+-")[:1].isdigit() for label in labels)
        return "regression" if numeric > _MOST_NUMERIC_CLASSES else "multiclass"
    whole = all(isinstance(label, int) for label in labels)
    return "multiclass" if whole and len(labels) <= _MOST_NUMERIC_CLASSES else "regression"


def _quantities(name: str, cells: pd.Series, notation: Notation) -> Labels:
    # A nominal attribute can hold grades from 1 to 10.
    notation = dataclasses.replace(notation, column=None, barred=(*notation.barred, "categorical", "drop"))
    values, notes = typed_column(name, cells, notation)
    if not isinstance(values, np.ndarray):
        raise InputError(
            f"Regression needs numbers, but the target column {name!r} holds "
            f"{listed(list(values.categories), 3)}; {_another_target(notation)}, or change --task."
        )
    labelled = ~np.isnan(values)
    if not labelled.any() or np.ptp(values[labelled]) == 0:
        raise InputError(f"The target column {name!r} never varies; {_another_target(notation)}.")
    return Labels(values[labelled], labelled, "regression", (), notes)


def _named(name: str, positive: Sequence[Any], labels: list[Any], notation: Notation) -> list[int]:
    place = {category_key(label): position for position, label in enumerate(labels)}
    if isinstance(labels[0], bool) or labels == [0, 1]:
        place |= {"0": 0, "1": 1, "false": 0, "true": 1}
    exact = {label: position for position, label in enumerate(labels) if isinstance(label, str)}
    wanted = [
        label
        for given in positive
        for label in ([given] if category_key(given) in place else str(given).split(","))
    ]
    chosen = {exact.get(str(label), place[key]) for label in wanted if (key := category_key(label)) in place}
    unknown = [label for label in wanted if category_key(label) not in place]
    if unknown and not (chosen and isinstance(positive, IfPresent)):
        if len(labels) <= 50:
            raise unknown_name("label", unknown[0], labels)
        raise InputError(
            f"The target column {name!r} has no label {unknown[0]!r} among {listed(labels)}; check "
            f"--positive, or {_another_target(notation)}."
        )
    if len(chosen) == len(labels):
        raise InputError(f"--positive names every label of {name!r}, which leaves one class; name fewer.")
    return sorted(chosen)


def read_test_labels(
    training: pd.Series, test: pd.Series, known: Labels, notation: Notation, positive: Sequence[Any]
) -> Labels:
    """The labels of a test file, coded as the `known` ones are. Beside a named `positive` they may be new."""
    name = str(training.name)
    if known.task == "regression":
        return _quantities(name, test, notation)
    # Read together, both files spell a label one way.
    both = pd.concat([training.astype(object), test], ignore_index=True)
    codes, labels, _ = _distinct_labels(name, both, notation)
    old, new = codes[: len(training)][known.labelled], codes[len(training) :]
    labelled, new = new >= 0, new[new >= 0]
    if not len(new):
        raise InputError(f"The target {name!r} is empty, and a test needs labels.")
    class_of = np.full(len(labels), -1)
    class_of[old] = known.y
    unseen, notes = class_of < 0, []
    fresh, seen = (listed([labels[k] for k in np.flatnonzero(part)]) for part in (unseen, ~unseen))
    if positive:
        class_of[unseen] = np.isin(np.arange(len(labels)), _named(name, positive, labels, notation))[unseen]
    # If the test rows end in one class, the other is only spelled another way.
    if unseen.any() and not (positive and np.ptp(class_of[new])):
        remedy = (
            "" if positive else ", or name the positive class with --positive and the others are negative"
        )
        raise InputError(
            f"The target {name!r} holds {fresh}, and the training file has only {seen}; write the labels the "
            f"same way in both{remedy}."
        )
    if unseen.any():
        message = f"No training row has the label {fresh}. It is negative unless --positive names it."
        notes = [Finding("NEW_LABELS", "info", message, value=int(unseen[new].sum()))]
    return known._replace(y=class_of[new], labelled=labelled, notes=notes)


def as_class_codes(cells: pd.Series, classes: Sequence[Any], notation: Notation) -> np.ndarray:
    """Labels as places among a model's `classes`, or without classes as numbers. A gap is NaN."""
    name, codes = str(cells.name), np.full(len(cells), np.nan)
    if cells.isna().all():
        return codes
    if not classes:
        values, labelled, *_ = _quantities(name, cells, notation)
        codes[labelled] = values
        return codes
    places, labels, _ = _distinct_labels(name, cells, notation)
    # `read_labels` names a class of several labels "3 or 4", and the rest "not 3 or 4".
    known = {category_key(part): 1 for part in str(classes[1]).split(" or ") if len(classes) == 2}
    known |= {category_key(label): place for place, label in enumerate(classes)}
    known |= {str(label): place for place, label in enumerate(classes) if isinstance(label, str)}
    rest = 0 if classes[0] == f"not {classes[1]}" else None
    found = [known.get(str(label), known.get(category_key(label), rest)) for label in labels]
    if None in found:
        raise InputError(
            f"The target {name!r} holds {quoted(labels[found.index(None)])}, and the model knows only "
            f"{listed(list(classes))}; write the labels the same way, or leave them out."
        )
    return np.array([*found, np.nan], float)[places]
