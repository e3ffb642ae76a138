"""A labelled table, read but not yet imputed, encoded or scaled."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hqnn_jax.data.columns.table import Choices
from hqnn_jax.errors import InputError
from hqnn_jax.findings import Report


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """What `load_dataset` and `as_dataset` return.

    Attributes:
        name: The dataset's name in tables and records.
        X: The features. Each column is float64 with NaN for gaps, or text categories.
        y: Codes into `classes` (1 is positive in a binary task), or float64 for regression.
        task: "binary", "multiclass" or "regression".
        classes: The label that each code stands for.
        target: The name of the target column.
        groups: Rows with the same number stay on one side of every split.
        times: Numbers that order the rows for forward splits.
        source: Arguments with which `load_dataset` reads it again, if it came from a file or a name.
        notes: The choices made while reading.
        file_sha256: The hash of the file that it was read from.
        choices: How it was read, which a saved model applies to new rows.
        test_fold: Under a given split, the fold that tests each row; −1 for training, −2 for validation.
        copies: Rows with the same number are copies of one row. No model is scored on one that it trained on.
        set_aside: The columns that were found to be no features, each with what it is.
        recorded_splits: For a rerun, the splits and inner splits of its record. They replace the splitter's.
    """

    name: str
    X: pd.DataFrame
    y: np.ndarray
    task: str
    classes: tuple[Any, ...]
    target: str
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    source: dict[str, Any] | None = None
    notes: Report = field(default_factory=Report)
    file_sha256: str | None = None
    choices: Choices | None = None
    test_fold: np.ndarray | None = None
    copies: np.ndarray | None = None
    set_aside: Mapping[str, str] = field(default_factory=dict)
    recorded_splits: tuple[Sequence[Any], Sequence[Any]] | None = None

    @property
    def n_samples(self) -> int:
        """The number of labelled rows."""
        return len(self.y)

    @property
    def n_features(self) -> int:
        """The number of feature columns, before encoding."""
        return self.X.shape[1]

    @property
    def n_positives(self) -> int | None:
        """The number of positive rows of a binary task."""
        return int(self.y.sum()) if self.task == "binary" else None

    @property
    def units(self) -> np.ndarray | None:
        """What a random split deals out whole: the groups, or else the copies."""
        return self.copies if self.groups is None else self.groups

    @property
    def rows_are_independent(self) -> bool:
        """Whether any row may go to any part of a split."""
        return self.units is None and self.times is None

    @property
    def sha256(self) -> str:
        """The hash of the file's bytes, or of the content where there is no file."""
        return self.file_sha256 or self.content_sha256

    @cached_property
    def content_sha256(self) -> str:
        """A hash of the values alone, equal for one table however it was saved."""
        digest = hashlib.sha256(json.dumps([self.task, *self.X.shape]).encode())
        for _, column in self.X.items():
            if isinstance(column.dtype, pd.CategoricalDtype):
                column = column.cat.remove_unused_categories()
                digest.update(json.dumps([text.casefold() for text in column.cat.categories]).encode())
                column = column.cat.codes
            digest.update(_canonical_bytes(column))
        for part in (self.y, self.groups, self.times):
            digest.update(b"absent" if part is None else _canonical_bytes(part))
        if self.test_fold is not None:
            digest.update(_canonical_bytes(self.test_fold))
        return digest.hexdigest()

    def take(self, rows: np.ndarray) -> "Dataset":
        """The dataset of these rows only. It no longer stands for a file, nor has a given split."""
        return dataclasses.replace(
            self,
            X=self.X.iloc[rows].reset_index(drop=True),
            y=self.y[rows],
            groups=None if self.groups is None else self.groups[rows],
            times=None if self.times is None else self.times[rows],
            copies=None if self.copies is None else self.copies[rows],
            recorded_splits=None,
            source=None,
            file_sha256=None,
            test_fold=None,
        )

    def __repr__(self) -> str:
        kind = f"{self.n_positives:,} positive" if self.task == "binary" else self.task
        return f"Dataset({self.name!r}: {self.n_samples:,} rows, {self.n_features:,} features, {kind})"


def refuse_given_split(dataset: Dataset, user: str) -> None:
    """For whatever would learn from the test rows, or choose by them."""
    if dataset.test_fold is not None:
        raise InputError(
            f"{dataset.name!r} names its own test rows, and {user} would learn from them; "
            "pass the training rows alone."
        )


def _canonical_bytes(values: Any) -> bytes:
    numbers = np.asarray(values, dtype=np.float64)
    return np.where(np.isnan(numbers), np.inf, numbers + 0.0).astype("<f8").tobytes()
