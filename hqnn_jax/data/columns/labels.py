"""The target column as class codes or as numbers."""

import dataclasses
import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hqnn_jax.data.columns.cells import Notation, distinct_cells, typed_column, usual_spellings
from hqnn_jax.data.columns.names import PLAIN_NUMBER, category_key, folded, listed, quoted
from hqnn_jax.errors import InputError, check_choice, unknown_name
from hqnn_jax.findings import Finding

TASKS = ("binary", "multiclass", "regression", "auto")
_MOST_NUMERIC_CLASSES = 20  # under task="auto", whole numbers with more values than this are a quantity
_FEATURE_REMEDIES = re.compile(r", (?:or pass )?--categorical .*")


class Labels(NamedTuple):
    """`y` has one entry for each row where `labelled` is true."""

    y: np.ndarray
    labelled: np.ndarray
    task: str
    classes: tuple[Any, ...]
    notes: list[Finding]


def read_labels(
    name: str, cells: pd.Series, notation: Notation, *, task: str, positive: list[Any], one_is_positive: bool
) -> Labels:
    """Code the target. With `one_is_positive`, labels 0 and 1 stay as they are, whichever is rarer."""
    check_choice("task", task, TASKS)
    if positive and task in ("multiclass", "regression"):
        raise InputError(f"--positive makes two classes, which contradicts the task {task!r}; leave one out.")
    measured = task == "auto" and not positive and cells.dtype.kind in "iuf"
    if task == "regression" or (measured and cells.nunique() > _MOST_NUMERIC_CLASSES + len(notation.missing)):
        return _quantities(name, cells, notation)
    codes, labels, notes = _distinct_labels(name, cells, notation)
    _check_varies(name, labels)
    if task == "auto":
        task = "binary" if positive or len(labels) == 2 else _task_of(labels)
    if task == "regression":
        return _quantities(name, cells, notation)
    labelled = codes >= 0
    codes = codes[labelled]
    if task == "multiclass":
        return Labels(codes, labelled, task, tuple(labels), notes)
    chosen, reason = _positives(name, labels, np.bincount(codes), positive, one_is_positive)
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
    name: str, labels: list[Any], counts: np.ndarray, named: list[Any], one_is_positive: bool
) -> tuple[list[int], str]:
    if named:
        return _named(name, named, labels), ""
    if len(labels) > 2:
        raise _too_many_labels(name, labels, counts)
    if one_is_positive and labels == [0, 1]:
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


def _check_varies(name: str, labels: list[Any]) -> None:
    if len(labels) < 2:
        held = f"only one class, {quoted(labels[0])}" if labels else "no labels"
        raise InputError(f"The target column {name!r} has {held}; name the column to predict with --target.")


def _task_of(labels: list[Any]) -> str:
    if any(isinstance(label, str) for label in labels):
        # Numbers with a stray word or decimal commas go on to be read as numbers, which names the fault.
        numeric = sum(label.lstrip("+-")[:1].isdigit() for label in labels)
        return "regression" if numeric > _MOST_NUMERIC_CLASSES else "multiclass"
    whole = all(isinstance(label, int) for label in labels)
    return "multiclass" if whole and len(labels) <= _MOST_NUMERIC_CLASSES else "regression"


def _quantities(name: str, cells: pd.Series, notation: Notation) -> Labels:
    try:
        # A nominal attribute can hold grades from 1 to 10.
        values, notes = typed_column(name, cells, dataclasses.replace(notation, column=None))
    except InputError as error:
        # A target can be neither dropped nor made categorical.
        raise InputError(_FEATURE_REMEDIES.sub(".", str(error))) from None
    if not isinstance(values, np.ndarray):
        raise InputError(
            f"Regression needs numbers, but the target column {name!r} holds "
            f"{listed(list(values.categories), 3)}; name another with --target, or change --task."
        )
    labelled = ~np.isnan(values)
    if not labelled.any() or np.ptp(values[labelled]) == 0:
        raise InputError(
            f"The target column {name!r} never varies; name the column to predict with --target."
        )
    return Labels(values[labelled], labelled, "regression", (), notes)


def _named(name: str, positive: list[Any], labels: list[Any]) -> list[int]:
    place = {category_key(label): position for position, label in enumerate(labels)}
    if isinstance(labels[0], bool) or labels == [0, 1]:
        place |= {"0": 0, "1": 1, "false": 0, "true": 1}
    exact = {label: position for position, label in enumerate(labels) if isinstance(label, str)}
    chosen = set()
    for given in positive:
        for label in [given] if category_key(given) in place else str(given).split(","):
            if category_key(label) not in place:
                raise _unknown_label(name, label, labels)
            chosen.add(exact.get(str(label), place[category_key(label)]))
    if len(chosen) == len(labels):
        raise InputError(f"--positive names every label of {name!r}, which leaves one class; name fewer.")
    return sorted(chosen)


def _unknown_label(name: str, label: Any, labels: list[Any]) -> InputError:
    if len(labels) <= 50:
        return unknown_name("label", label, labels)
    return InputError(
        f"The target column {name!r} has no label {label!r} among {listed(labels)}; check --target and "
        "--positive."
    )


def _too_many_labels(name: str, labels: list[Any], counts: np.ndarray) -> InputError:
    shown = ", ".join(
        f"{quoted(labels[code])}: {counts[code]:,}" for code in np.argsort(-counts, kind="stable")[:8]
    )
    return InputError(
        f"The target column {name!r} has {len(labels):,} values (rows of "
        f"{shown}{', ...' if len(labels) > 8 else ''}); name one or several as the positive class with "
        "--positive, or another column with --target."
    )
