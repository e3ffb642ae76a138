"""Folds of a stratified sample of the rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import resample

from hqnn_jax.data import Dataset, Split
from hqnn_jax.errors import InputError, check_count


@dataclass(frozen=True)
class Subsample:
    """The splits that `splits` makes of `n_rows` rows.

    Sampling here, and not in the dataset, leaves the record with the whole file's hash and row numbers.
    """

    splits: Any
    n_rows: int

    def __post_init__(self) -> None:
        check_count("max_samples", self.n_rows)

    def split(self, dataset: Dataset, seed: int) -> list[Split]:
        strata = None if dataset.task == "regression" else dataset.y
        everything, size = np.arange(dataset.n_samples), min(self.n_rows, dataset.n_samples)
        rows = np.sort(
            resample(everything, replace=False, n_samples=size, stratify=strata, random_state=seed)
        )
        try:
            if strata is not None and len(np.unique(strata[rows])) < len(dataset.classes):
                raise InputError("One class has no row left.")
            splits = self.splits.split(dataset.take(rows), seed)
        except InputError as error:
            raise InputError(
                f"A sample of {size:,} rows is too small; raise max_samples (--max-samples). {error}"
            ) from None
        return [Split(*(rows[part] for part in split)) for split in splits]


LOADABLE = (Subsample,)
