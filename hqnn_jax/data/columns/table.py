"""A table as a file or an array gave it, its typed columns, and the choices that were made on the way."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from hqnn_jax.data.columns.cells import (
    MISSING,
    Declared,
    Notation,
    decimal_marks,
    gap_code,
    other_notation,
    typed_column,
    unit_of,
    written_numbers,
)
from hqnn_jax.data.columns.names import column_names, quoted, tidy
from hqnn_jax.errors import InputError
from hqnn_jax.findings import Finding

MOST_CATEGORIES = 20
# A small file can unpack to any size. The fraud table has 150 MB, 284,807 rows and 9 million cells.
LIMITS = {
    "bytes": 2_000_000_000,
    "rows": 10_000_000,
    "columns": 100_000,
    "cells": 100_000_000,
    "characters in a line": 8_000_000,
}
_MOST_CELLS_FROM_SPARSE = 1_000_000_000


@dataclass(frozen=True, kw_only=True)
class Choices:
    """How a table was read, so that new rows can be read alike.

    Attributes:
        features: What each feature held.
        columns: All columns in their order, with the `target` and those that were left out.
        skip_rows: The lines above a table that has no header. A header is found by its names.
        missing, decimal, separator, encoding, header, sheet: As in `load_dataset`, given or detected.
    """

    features: Mapping[str, Declared] = field(default_factory=dict)
    columns: tuple[str, ...] = ()
    target: str | None = None
    missing: tuple[str, ...] = ()
    decimal: str | None = None
    separator: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: int = 0
    sheet: str | None = None

    def to_state(self) -> dict[str, Any]:
        """The choices as plain values. An encoding belongs to a file, so a saved model has none."""
        return asdict(replace(self, encoding=None))

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """The choices that `to_state` described."""
        features = {name: Declared(**column) for name, column in state["features"].items()}
        return replace(cls(**state), features=features, encoding=None)


@dataclass(frozen=True)
class RawTable:
    """Raw `cells`, with what the format itself declares and what its reader found.

    Attributes:
        cells: Text, or numbers where the reader was sure of them.
        categorical, declared: The columns that hold categories, and what more is declared of a column.
        target, not_features: The roles that the file gives to columns.
        notes: An error among them stops the work only if its value is a column in use, or is None.
        found: The layout of the file.
        date_formats: The `strptime` pattern of each column that is declared to hold dates.
        first_cells: For a text file, the top of each column as it is written.
    """

    cells: pd.DataFrame
    categorical: list[str] = field(default_factory=list)
    target: str | None = None
    notes: list[Finding] = field(default_factory=list)
    declared: dict[str, Declared] = field(default_factory=dict)
    found: Choices = field(default_factory=Choices)
    date_formats: dict[str, str] = field(default_factory=dict)
    not_features: list[str] = field(default_factory=list)
    first_cells: dict[str, list[str]] = field(default_factory=dict)

    def notes_on(self, used: Collection[str | None]) -> list[Finding]:
        """The reader's notes, unless one of them forbids the use of these columns."""
        for note in self.notes:
            if note.severity == "error" and (note.value is None or note.value in used):
                raise InputError(note.message)
        return [note for note in self.notes if note.severity != "error"]

    def with_decimal(self, columns: Iterable[str], notation: Notation, fitted: Choices | None = None) -> Self:
        """With the decimal mark in `found`: the one given, the one that these columns show, or a model's.

        It stays None for plain numbers.
        """
        if notation.decimal is not None:
            return replace(self, found=replace(self.found, decimal=notation.decimal))
        shown: dict[str, tuple[str, str]] = {}
        is_plain = True
        for name in (name for name in columns if name not in self.categorical):
            if self.cells[name].dtype.kind in "biuf":
                texts = [] if "." in shown else self.first_cells.get(name, [])
            else:
                texts = written_numbers(self.cells[name], self.notation_of(name, notation))
                is_plain &= not any("," in text for text in texts)
            shown = {mark: (name, text) for mark, text in decimal_marks(texts).items()} | shown
        if "." in shown and "," in shown:
            point, comma = (f"{quoted(shown[mark][1])} in column {shown[mark][0]!r}" for mark in ".,")
            raise InputError(
                f"The table has a decimal point ({point}) and a decimal comma ({comma}); write all numbers "
                "one way, or name a column of codes with --categorical."
            )
        known, separator = fitted or Choices(), self.found.separator
        if mark := next((mark for mark in ".," if mark in shown), None):
            if mark == "." and is_plain:
                return self
            message = f"Numbers are read with {mark!r} as the decimal mark, as in {quoted(shown[mark][1])}."
        # A decimal comma that came with another separator says nothing about a file of commas.
        elif (mark := known.decimal) and not (mark == separator == "," != known.separator):
            message = f"Numbers are read with --decimal '{mark}', as the training file's were."
        elif ".," in shown and separator not in (None, ",", known.separator):
            # Where commas do not part fields they may mark decimals, and then 1.234 is a thousand and more.
            raise other_notation(*shown[".,"], notation)
        else:
            return self
        notes = [*self.notes, *[Finding("DECIMAL_MARK", "info", message, value=mark)] * bool(shown)]
        return replace(self, notes=notes, found=replace(self.found, decimal=mark))

    def notation_of(self, name: str, notation: Notation) -> Notation:
        """The notation of one column, with what is declared of it."""
        return replace(notation, column=self.declared[name]) if name in self.declared else notation

    def typed(
        self,
        columns: list[str],
        notation: Notation,
        *,
        categorical: list[str],
        rows: np.ndarray | None = None,
    ) -> tuple[pd.DataFrame, list[Finding]]:
        """These columns as numbers and categories, for the rows of a mask, with the notes on reading them."""
        as_text = {*self.categorical, *categorical}
        typed, notes = {}, []
        for name in columns:
            cells = self.cells[name] if rows is None else self.cells[name][rows]
            typed[name], found = typed_column(
                name, cells, self.notation_of(name, notation), categorical=name in as_text
            )
            notes += found
        return pd.DataFrame(typed, copy=False), notes

    def choices(self, X: pd.DataFrame, target: str, notation: Notation) -> Choices:
        """How this table was read, given the features `X` that `typed` made of it."""
        features = {}
        for name, kind in X.dtypes.items():
            if isinstance(kind, pd.CategoricalDtype):
                features[name] = Declared("categories", self._exact_values(name))
            else:
                code = gap_code(X[name].to_numpy()) if notation.guess_missing else None
                features[name] = Declared("numbers", unit=unit_of(self.cells[name]), gap_code=code)
        return replace(
            self.found,
            features=features,
            columns=tuple(self.cells.columns),
            target=target,
            missing=notation.missing,
            decimal=notation.decimal,
        )

    def _exact_values(self, name: str) -> tuple[str, ...]:
        """The declared values that would be read as something else in a file that declares nothing."""
        values = self.declared[name].values if name in self.declared else ()
        return tuple(value for value in values if value != tidy(value) or value.casefold() in MISSING)


def check_size(
    file: str, *, rows: int = 0, columns: int = 0, cells: int = 0, n_bytes: int = 0, line: int = 0
) -> None:
    """Stop before a file that is past a limit takes its memory."""
    sizes = (n_bytes, rows, columns, max(cells, rows * columns), line)
    for (unit, limit), size in zip(LIMITS.items(), sizes, strict=True):
        if size > limit:
            raise InputError(
                f"{file} holds more than {limit:,} {unit}, which is the limit for a file; take a part of the "
                "table, or read it yourself and pass (X, y) in Python."
            )


def table_of(X: Any) -> RawTable:
    """An array, a DataFrame or a list of rows as a table."""
    if not isinstance(X, pd.DataFrame):
        X = _frame_of(X)
    cells = X.set_axis(column_names(X.columns), axis=1).reset_index(drop=True)
    return RawTable(
        cells, [name for name, kind in cells.dtypes.items() if isinstance(kind, pd.CategoricalDtype)]
    )


def _frame_of(X: Any) -> pd.DataFrame:
    if np.ma.isMaskedArray(X) and X.ndim == 2:
        return pd.DataFrame(X, columns=column_names([None] * X.shape[1]))
    if hasattr(X, "toarray") and math.prod(X.shape) > _MOST_CELLS_FROM_SPARSE:
        raise InputError(
            f"A sparse matrix is made dense, which is done up to {_MOST_CELLS_FROM_SPARSE:,} cells, and this "
            f"one has the shape {X.shape}; reduce its columns first, as with TruncatedSVD in a Pipeline."
        )
    try:
        array = X.toarray() if hasattr(X, "toarray") else np.asarray(X)
    except ValueError as error:
        raise InputError("The rows of X differ in length; give every row the same features.") from error
    if array.ndim != 2:
        raise InputError(
            f"X must have the shape (rows, features), not {array.shape}. Reshape your data with "
            "X.reshape(-1, 1) for one feature, or X.reshape(1, -1) for one row."
        )
    names = list(getattr(X, "columns", [None] * array.shape[1]))
    return pd.DataFrame(array, columns=column_names(names), copy=False).infer_objects()


def category_counts(values: pd.Categorical) -> np.ndarray:
    """The number of gaps, and then the rows of each category."""
    return np.bincount(values.codes.astype(np.intp) + 1, minlength=len(values.categories) + 1)


def kept_categories(counts: np.ndarray, most: int) -> np.ndarray:
    """Places in `counts`. Past `most`, the last encoded column is left for all the rarest."""
    seen = np.flatnonzero(counts)
    if len(seen) <= most:
        return seen
    return np.sort(seen[np.argsort(-counts[seen], kind="stable")[: most - 1]])


def pooling_notes(name: str, values: pd.Categorical, most: int = MOST_CATEGORIES) -> list[Finding]:
    """A note if any categories are pooled, which is a warning if most rows are."""
    counts = category_counts(values)
    kept = kept_categories(counts, most)
    n_pooled = len(values) - int(counts[kept].sum())
    if not n_pooled:
        return []
    return [
        Finding(
            "CATEGORIES_POOLED",
            "warning" if 2 * n_pooled > len(values) else "info",
            f"Column {name!r} has {np.count_nonzero(counts):,} categories. Models see the {len(kept)} most "
            f"frequent, and all the others ({n_pooled:,} of {len(values):,} rows) as one.",
            "If they matter, replace them by broader categories or by numbers that describe them.",
            name,
        )
    ]


def pooled_columns(X: pd.DataFrame) -> list[Finding]:
    """The notes for all of a typed table's columns."""
    names = [name for name, kind in X.dtypes.items() if isinstance(kind, pd.CategoricalDtype)]
    return [note for name in names for note in pooling_notes(name, X[name].array)]
