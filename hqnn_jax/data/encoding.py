"""Imputing, one-hot encoding and standardising, all learnt from the fit rows."""

import logging
from collections.abc import Collection, Iterator, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from hqnn_jax.data.columns.cells import Declared, Notation, gap_code, typed_column, unit_of
from hqnn_jax.data.columns.names import category_key, column_names, find_columns, several
from hqnn_jax.data.columns.table import (
    MOST_CATEGORIES,
    category_counts,
    kept_categories,
    pooling_notes,
    table_of,
)
from hqnn_jax.errors import InputError, check_count
from hqnn_jax.findings import Finding, Report

_log = logging.getLogger("hqnn_jax")

_ROUNDING = 64 * np.finfo(np.float64).eps


class TableEncoder(TransformerMixin, BaseEstimator):
    """A table of numbers and categories as a float64 matrix, with its columns in the table's order.

    A missing number becomes the column's median. With `scale`, numbers are standardised, but a column whose
    spread is mere rounding is only centred. A column that is empty or constant in `fit` stays so, since no
    model has learnt what its values mean. A text column becomes one 0/1 column for each category, or a
    single one if it has just two. A gap is a category of its own. Past `max_categories`, the rarest share one
    column, which also takes unseen ones; otherwise an unseen category is all zeros, or 0.5 in a single
    column. The columns in `drop` are left out. After `fit`, `notes_` says which categories were pooled and
    how text was read. `guess_missing` is `load_dataset`'s.

    >>> import pandas as pd
    >>> table = pd.DataFrame({"age": [20, None, 40], "job": ["cook", "vet", "nurse"]})
    >>> TableEncoder(scale=False).fit_transform(table)
    array([[20.,  1.,  0.,  0.],
           [30.,  0.,  0.,  1.],
           [40.,  0.,  1.,  0.]])
    """

    def __init__(
        self,
        *,
        scale: bool = True,
        max_categories: int = MOST_CATEGORIES,
        guess_missing: bool = True,
        drop: Collection[str] = (),
    ) -> None:
        self.scale = scale
        self.max_categories = max_categories
        self.guess_missing = guess_missing
        self.drop = drop

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column's median and scale, or its categories."""
        check_count("max_categories", self.max_categories, least=2)
        frame = table_of(X).cells
        if 0 in frame.shape:
            raise InputError(
                f"The table has 0 {'feature' if len(frame) else 'sample'}(s) (shape={frame.shape}) while a "
                "minimum of 1 is required."
            )
        columns, notes = [], []
        names = list(frame.columns)
        for name, cells in frame.drop(columns=find_columns(several(self.drop), names)).items():
            values, found = _typed(name, cells, guess_missing=self.guess_missing)
            if isinstance(values, np.ndarray):
                unit = unit_of(cells)
                learnt = _learn_numbers(values, self.scale) | ({"unit": unit} if unit else {})
                learnt |= {"gap_code": code} if self.guess_missing and (code := gap_code(values)) else {}
            else:
                learnt = _learn_categories(values, self.max_categories)
                found += pooling_notes(name, values, self.max_categories)
            columns.append({"name": name, **learnt})
            notes += found
        self.notes_ = Report(notes)
        return self._adopt(columns, names, by_name=hasattr(X, "columns"))

    def transform(self, X: Any) -> np.ndarray:
        """Encode rows. A DataFrame's columns are taken by name, in any order and letter case."""
        check_is_fitted(self)
        given = list(self._cells_in(X))
        widths = [_width(column) for column in self.columns_]
        encoded = np.zeros((len(given[0]), sum(widths)), order="F")
        for column, cells, end, width in zip(self.columns_, given, np.cumsum(widths), widths, strict=True):
            write = _write_categories if "categories" in column else _write_numbers
            write(column, cells, encoded[:, end - width : end])
        return np.ascontiguousarray(encoded)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The name of each encoded column, such as `job=cook`."""
        check_is_fitted(self)
        given = dict(zip(self.names_in_, self._input_names(input_features), strict=True))
        names = [text for c in self.columns_ for text in _encoded_names({**c, "name": given[c["name"]]})]
        return np.array(names, dtype=object)

    @property
    def categorical_(self) -> list[str]:
        """The columns that held categories."""
        return [column["name"] for column in self.columns_ if "categories" in column]

    def to_state(self) -> dict[str, Any]:
        """All that was learnt, ready for JSON."""
        check_is_fitted(self)
        return {
            "options": self.get_params() | {"drop": several(self.drop)},
            "names": self.names_in_,
            "columns": self.columns_,
            "by_name": hasattr(self, "feature_names_in_"),
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """The fitted encoder that `to_state` described."""
        names = state.get("names", [column["name"] for column in state["columns"]])
        return cls(**state["options"])._adopt(list(state["columns"]), list(names), by_name=state["by_name"])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        tags.input_tags.sparse = True
        return tags

    def _adopt(self, columns: list[dict[str, Any]], names: list[str], *, by_name: bool) -> Self:
        self.columns_, self.names_in_, self.n_features_in_ = columns, names, len(names)
        self.__dict__.pop("feature_names_in_", None)
        if by_name:
            self.feature_names_in_ = np.array(names, dtype=object)
        return self

    def _input_names(self, given: Any) -> list[str]:
        """The columns' names. An earlier step of a pipeline may know those of an array."""
        own = self.names_in_
        if given is None:
            return own
        # scikit-learn takes columns that are only numbered for columns without names.
        has_names = hasattr(self, "feature_names_in_") and not all(name.isdigit() for name in own)
        if has_names and column_names(given) != own:
            raise InputError("input_features is not equal to feature_names_in_; leave it out.")
        if len(given) != len(own):
            raise InputError(f"input_features should have length equal to {len(own)}, not {len(given)}.")
        return column_names(given)

    def report_unseen(self, X: Any) -> None:
        """Log, for each column, the filled cells whose category has no encoded column of its own."""
        for column, cells in zip(self.columns_, self._cells_in(X), strict=True):
            if "categories" not in column:
                continue
            levels, filled = _levels(column, cells)
            count = int((filled & (levels < 0)).sum())
            held = f"In column {column['name']!r}, {count:,} cell{' holds' if count == 1 else 's hold'}"
            if count and column["pooled"]:
                _log.info(
                    "%s a category that was unseen or rare in training. The model reads these as '(other)'.",
                    held,
                )
            elif count:
                _log.warning(
                    "%s a category that was unseen in training. Predictions for such rows are less sure.",
                    held,
                )

    def _cells_in(self, X: Any) -> Iterator[pd.Series]:
        frame = table_of(X).cells
        names = self._names_in(frame, by_name=hasattr(X, "columns") and hasattr(self, "feature_names_in_"))
        return (frame[name] for name in names)

    def _names_in(self, frame: pd.DataFrame, *, by_name: bool) -> list[str]:
        used = [column["name"] for column in self.columns_]
        if by_name:
            return find_columns(used, list(frame.columns))
        if frame.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {frame.shape[1]} features, but TableEncoder is expecting {self.n_features_in_} "
                "features as input; give the columns that it was fitted on."
            )
        in_frame = dict(zip(self.names_in_, frame.columns, strict=True))
        return [in_frame[name] for name in used]


def _typed(
    name: str, cells: pd.Series, declared: Declared | None = None, *, guess_missing: bool = True
) -> tuple[np.ndarray | pd.Categorical, list[Finding]]:
    categorical = isinstance(cells.dtype, pd.CategoricalDtype) and not (
        declared and declared.kind == "numbers"
    )
    if categorical and cells.dtype.categories.dtype == "str":
        return cells.array, []
    notation = Notation(guess_missing=guess_missing, column=declared, has_options=False)
    return typed_column(name, cells, notation, categorical=categorical)


def _learn_numbers(values: np.ndarray, scale: bool) -> dict[str, Any]:
    gaps = np.isnan(values)
    median = 0.0 if gaps.all() else float(np.median(values[~gaps]))
    filled = np.where(gaps, median, values)
    if not np.ptp(filled):
        return {"median": median, "centre": median if scale else 0.0, "scale": 1.0, "constant": True}
    if not scale:
        return {"median": median, "centre": 0.0, "scale": 1.0}
    # Squares of tiny numbers underflow. Scaling by a power of two prevents that, and changes no digit.
    exponent = np.frexp(np.abs(filled).max())[1]
    centre, spread = float(filled.mean()), float(np.ldexp(np.ldexp(filled, -exponent).std(), exponent))
    if spread > _ROUNDING * abs(centre):
        return {"median": median, "centre": centre, "scale": spread}
    # Once centred, rounding would pass for a feature in tiny units, and a later step would scale it up.
    return {"median": median, "centre": centre, "scale": 1.0, "noise": float(np.abs(filled - centre).max())}


def _learn_categories(values: pd.Categorical, most: int) -> dict[str, Any]:
    counts = category_counts(values)
    kept = kept_categories(counts, most)
    return {
        "categories": [values.categories[code - 1] if code else None for code in kept],
        "pooled": bool(len(kept) < np.count_nonzero(counts)),
    }


def _width(column: Mapping[str, Any]) -> int:
    return len(_encoded_names(column))


def _encoded_names(column: Mapping[str, Any]) -> list[str]:
    if "categories" not in column:
        return [column["name"]]
    levels = ["(missing)" if text is None else text for text in column["categories"]]
    levels += ["(other)"] * column["pooled"]
    return [f"{column['name']}={level}" for level in (levels[1:] if len(levels) == 2 else levels)]


def _write_numbers(column: Mapping[str, Any], cells: pd.Series, out: np.ndarray) -> None:
    name = column["name"]
    if column.get("constant"):
        out[:, 0] = column["median"] - column["centre"]
        return
    try:
        values = _typed(
            name, cells, Declared("numbers", unit=column.get("unit"), gap_code=column.get("gap_code"))
        )[0]
    except InputError as error:
        raise InputError(f"Column {name!r} held numbers when the model was fitted. {error}") from None
    centred = np.where(np.isnan(values), column["median"], values) - column["centre"]
    if "noise" in column:
        centred[np.abs(centred) <= column["noise"]] = 0.0
    out[:, 0] = centred / column["scale"]


def _write_categories(column: Mapping[str, Any], cells: pd.Series, out: np.ndarray) -> None:
    levels, n_known = _levels(column, cells)[0], len(column["categories"])
    if column["pooled"]:
        levels[levels < 0] = n_known
    elif column["categories"] == [None]:
        levels[:] = 0
    elif n_known == 2:
        out[levels < 0] = 0.5
    places = levels - (n_known + column["pooled"] - out.shape[1])
    rows = np.flatnonzero(places >= 0)
    out[rows, places[rows]] = 1.0


def _levels(column: Mapping[str, Any], cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's place among the known categories, or -1, and whether it is filled."""
    known = column["categories"]
    exact = {text: level for level, text in enumerate(known)}
    alike = {category_key(text): level for level, text in enumerate(known) if text is not None}
    if len(alike) < sum(text is not None for text in known):
        alike = {}  # letter case tells these categories apart, as in AA and Aa
    declared = Declared("categories", tuple(text for text in known if text is not None))
    values: pd.Categorical = _typed(column["name"], cells, declared)[0]
    present, codes = np.unique(values.codes, return_inverse=True)
    texts = np.append(values.categories.to_numpy(dtype=object), np.array([None]))[present]
    levels = [exact[t] if t in exact else -1 if t is None else alike.get(category_key(t), -1) for t in texts]
    return np.array(levels, dtype=np.intp)[codes], values.codes >= 0
