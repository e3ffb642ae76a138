"""What in a dataset would bias a comparison."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from hqnn_jax.data.checks.leakage import NEAR_PERFECT, NEAR_PERFECT_CORRELATION, single_column_scores
from hqnn_jax.data.columns.cells import MISSING, Notation, as_argument
from hqnn_jax.data.columns.names import category_key, folded, listed
from hqnn_jax.data.columns.pooling import pooled_columns
from hqnn_jax.data.columns.table import table_of
from hqnn_jax.data.dataset import Dataset, identical_rows
from hqnn_jax.data.remedies import errors_without_flags, without_flags
from hqnn_jax.findings import Finding, Report

_FEWEST_IDS = 20  # in fewer rows, anything can be all distinct
_ID_WORDS = {"id", "uuid", "guid", "index", "idx", "key", "identifier", "no", "nr", "number", "code"}
_DATE_WORDS = {"date", "datetime", "timestamp"}
# Names that say that a number is a count or a measurement, however it is spread or sorted.
_QUANTITY = re.compile(
    r"\b(?:(?:number|no|nr) of|since|until|per|count|total|amount|price|cost|value|salary|income|wage"
    r"|revenue|sales|balance|population|age|weight|height|score|days|hours?)\b"
)
_WORD_ENDING_IN_ID = re.compile(r"(?:aid|acid|bid|[ao]lid|[lq]uid|[aio]pid|oid|[gb]rid|[ou]mid|covid)$")
_LONGEST_CYCLE = 60  # hours, days and weeks count up and start again
_TEN_YEARS = 3653
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\\.?"
_DATE = re.compile(
    rf"(?:\d{{4}}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(?:\d\d){{1,2}}|(?:19|20)\d\d-[01]\d"
    rf"|(?:\d\d?\.?[ -])?{_MONTH}[ -](?:\d\d?, )?(?:\d\d){{1,2}})(?:[ T]\d\d?:\d\d.*)?",
    re.IGNORECASE,
)


def inspect_dataset(dataset: Dataset) -> Report:
    """Warn of duplicate rows, and of columns that are an ID or a date, give the label away or never vary.

    The codes are DUPLICATE_ROWS, ID_COLUMN, DATE_COLUMN, LABEL_LEAK and CONSTANT_COLUMNS.
    """
    return Report([*_duplicates(dataset), *_leaks(dataset), *_bookkeeping(dataset), *_constants(dataset)])


def inspect_frame(X: Any, y: np.ndarray, task: str) -> Report:
    """The notes and warnings that a file would get, for rows and labels that go straight to a model."""
    table = table_of(X)
    with errors_without_flags():
        typed, notes = table.typed(list(table.cells.columns), Notation(), categorical=[])
    notes += pooled_columns(typed)
    if task != "regression":
        labels, y = np.unique(y, return_inverse=True)
        notes += _doubtful_labels([label for label in labels.tolist() if isinstance(label, str)])
    findings = inspect_dataset(Dataset("X", typed, y, task, (), "y"))
    return Report(map(without_flags, [*notes, *findings]))


def _doubtful_labels(labels: list[str]) -> Iterator[Finding]:
    """A file's labels would be merged or dropped, but scikit-learn expects a class for each value."""
    keys = Counter(map(category_key, labels))
    doubtful = [label for label in labels if keys[category_key(label)] > 1 or folded(label) in MISSING]
    if doubtful:
        message = f"These labels may be gaps or misspellings, but each is a class: {listed(doubtful)}."
        remedy = "Spell each label one way, and leave out rows that have none."
        yield Finding("DOUBTFUL_LABELS", "warning", message, remedy, doubtful)


def _duplicates(dataset: Dataset) -> Iterator[Finding]:
    twins = identical_rows(dataset.X)
    sizes = np.bincount(twins)
    repeats = len(twins) - len(sizes)
    if not repeats:
        return
    if dataset.groups is not None:
        some_group = np.empty(len(sizes), dtype=dataset.groups.dtype)
        some_group[twins] = dataset.groups
        if np.array_equal(some_group[twins], dataset.groups):
            return
    yield Finding(
        "DUPLICATE_ROWS",
        "warning",
        f"{repeats:,} of {len(twins):,} rows are duplicates of an earlier row's features (one occurs "
        f"{sizes.max():,} times), so a model can be tested on rows that it was fitted on.",
        "Pass --keep-duplicates-together to keep them in one fold.",
        {"duplicates": repeats, "distinct": len(sizes), "most_copies": int(sizes.max())},
    )


def _leaks(dataset: Dataset) -> Iterator[Finding]:
    measure, bar = "balanced accuracy", NEAR_PERFECT
    if dataset.task == "regression":
        measure, bar = "rank correlation", NEAR_PERFECT_CORRELATION
    for name, score in single_column_scores(dataset).items():
        if score >= bar:
            yield Finding(
                "LABEL_LEAK",
                "warning",
                f"Column {name!r} alone predicts the label almost perfectly ({measure} {score:.3f}), "
                "so it may be a copy or a consequence of it.",
                f"Unless it is known before the label is, pass --drop {as_argument(name)}.",
                {"column": name, "score": score},
            )


def _bookkeeping(dataset: Dataset) -> Iterator[Finding]:
    for name, column in dataset.X.items():
        flag = as_argument(name)
        words = [word.casefold() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
        if isinstance(column.dtype, pd.CategoricalDtype):
            is_date, is_id = _text_kind(column, words)
        else:
            is_date, is_id = _number_kind(column.to_numpy(), words)
        if is_date:
            message = (
                f"Column {name!r} looks like a date, and random folds let a model learn from the future."
            )
            remedy = f"Pass --time {flag} for forward folds, or --drop {flag}."
            yield Finding("DATE_COLUMN", "warning", message, remedy, {"column": name})
        elif is_id:
            message = f"Column {name!r} looks like an ID, which can give away how the rows were collected."
            remedy = f"Pass --drop {flag}, or --group {flag} if rows with one ID belong together."
            yield Finding("ID_COLUMN", "warning", message, remedy, {"column": name})


def _text_kind(column: pd.Series, words: list[str]) -> tuple[bool, bool]:
    sample = column.cat.categories[:: max(1, len(column.cat.categories) // 100)]
    is_date = sum(bool(_DATE.fullmatch(text)) for text in sample) > 0.8 * len(sample)
    distinct = column.nunique()
    return is_date, distinct >= _FEWEST_IDS and (
        distinct > 0.5 * column.count() or _named(words, {"id", "uuid"})
    )


def _number_kind(values: np.ndarray, words: list[str]) -> tuple[bool, bool]:
    values = values[~np.isnan(values)]
    if len(values) < _FEWEST_IDS or np.ptp(values) < 2:
        return False, False
    if _names_a_quantity(words):
        return False, False
    steps = np.diff(values)
    ordered = bool((steps >= 0).all() or (steps <= 0).all())
    whole = bool((values == np.round(values)).all())
    is_id = whole and _are_serial_numbers(values, steps, ordered, words)
    named = _named(words, _DATE_WORDS) or (words == ["time"] and ordered)
    return named or (whole and not is_id and _are_day_numbers(values)), is_id


def _are_serial_numbers(values: np.ndarray, steps: np.ndarray, ordered: bool, words: list[str]) -> bool:
    low, high, distinct = values.min(), values.max(), len(pd.unique(values))
    if distinct < _FEWEST_IDS:
        return False
    counts_up = (steps == 1).mean() > 0.5 and (distinct > _LONGEST_CYCLE or 2 * distinct > len(values))
    if counts_up or _named(words, {"id"}):
        return True
    if distinct < len(values):
        return False
    name = "".join(words)
    if _named(words, _ID_WORDS) or (name.endswith("id") and not _WORD_ENDING_IN_ID.search(name)):
        return True
    one_length = low >= 1e6 and len(f"{low:.0f}") == len(f"{high:.0f}")
    return bool(high - low < 2 * distinct or ((ordered or one_length) and _evenly_spread(values)))


def _evenly_spread(values: np.ndarray) -> bool:
    """Serial numbers and days fill their range, while measurements are often round and thin out at an end."""
    first, third = np.quantile(values, [0.25, 0.75])
    return bool(third - first > np.ptp(values) / 3 and (values % 10).any())


def _are_day_numbers(values: np.ndarray) -> bool:
    """Dates written like 20240131, or up to ten years of a spreadsheet's day numbers, from 2000 to 2040."""
    low, high = values.min(), values.max()
    if low > 19000100 and high < 21000000:
        return bool((values % 100 <= 31).all() and (values // 100 % 100 <= 12).all())
    return bool(low >= 36526 and high <= 51501 and high - low <= _TEN_YEARS and _evenly_spread(values))


def _names_a_quantity(words: list[str]) -> bool:
    if words[-2:] == ["to", "date"]:
        return True
    return bool(_QUANTITY.search(" ".join(words))) and words[-1] not in (*_ID_WORDS, *_DATE_WORDS)


def _named(words: list[str], telling: set[str]) -> bool:
    return bool(words) and (words[0] in telling or words[-1] in telling)


def _constants(dataset: Dataset) -> Iterator[Finding]:
    names = [name for name, column in dataset.X.items() if _is_constant(column)]
    if names:
        subject = f"Column {names[0]!r} is" if len(names) == 1 else f"Columns {listed(names)} are"
        yield Finding(
            "CONSTANT_COLUMNS",
            "warning",
            f"{subject} constant or empty, which adds weights that learn nothing.",
            "Leave such columns out with --drop.",
            {"columns": names},
        )


def _is_constant(column: pd.Series) -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return bool(np.ptp(column.cat.codes.to_numpy().astype(int)) == 0)
    values = column.to_numpy()
    return not np.fmin.reduce(values) < np.fmax.reduce(values)
