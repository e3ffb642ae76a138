"""A table as a file or an array gave it, before any column has a role."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from hqnn_jax.data.columns.cells import MISSING, Declared, Notation, typed_column, unit_of
from hqnn_jax.data.columns.names import column_names, tidy
from hqnn_jax.errors import InputError
from hqnn_jax.findings import Finding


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
        """The choices as plain values."""
        return dataclasses.asdict(self)

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """The choices that `to_state` described."""
        features = {name: Declared(**column) for name, column in state["features"].items()}
        return cls(**{**state, "features": features})


_MOST_CELLS_FROM_SPARSE = 1_000_000_000


@dataclass(frozen=True)
class RawTable:
    """Raw `cells`, with what the format itself declares: its `categorical` columns and its `target`.

    `declared` says more of a column than `categorical` can. `found` is the layout that the reader found.
    `date_formats` holds the `strptime` pattern of each column that is declared to hold dates.
    """

    cells: pd.DataFrame
    categorical: list[str] = field(default_factory=list)
    target: str | None = None
    notes: list[Finding] = field(default_factory=list)
    declared: dict[str, Declared] = field(default_factory=dict)
    found: Choices = field(default_factory=Choices)
    date_formats: dict[str, str] = field(default_factory=dict)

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
                features[name] = Declared("numbers", unit=unit_of(self.cells[name]))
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


MOST_CATEGORIES = 20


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
