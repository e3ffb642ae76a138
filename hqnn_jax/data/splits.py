"""Which rows fit a model, which stop its training, and which score it."""

import math
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold, StratifiedKFold, train_test_split

from hqnn_jax.data.dataset import Dataset
from hqnn_jax.data.imbalance import stratified_split
from hqnn_jax.errors import InputError, check_count


class Split(NamedTuple):
    """Three disjoint, sorted arrays of row numbers."""

    fit: np.ndarray
    validation: np.ndarray
    test: np.ndarray


@dataclass(frozen=True)
class Folds:
    """Stratified folds, repeated; one `validation_folds`-th of each training part is its validation rows.

    Without groups the test rows are those of scikit-learn's `RepeatedStratifiedKFold(random_state=seed)`.
    A dataset's groups stay together, in the inner split too.
    """

    n_splits: int = 10
    _: KW_ONLY
    repeats: int = 1
    validation_folds: int = 5

    def __post_init__(self) -> None:
        check_count("The number of folds", self.n_splits, least=2)
        check_count("The number of repeats", self.repeats)
        check_count("validation_folds", self.validation_folds, least=2)

    def split(self, dataset: Dataset, seed: int = 0) -> list[Split]:
        """Every split, repeat by repeat."""
        self._check_size(dataset)
        rows = np.arange(dataset.n_samples)
        outer = _random_state(seed)
        splits: list[Split] = []
        for _ in range(self.repeats):
            folds = _fold_of(dataset, rows, self.n_splits, outer)
            for fold in range(self.n_splits):
                inner = _random_state([seed % 2**32, len(splits)])
                fit, validation = hold_out_fold(dataset, rows[folds != fold], self.validation_folds, inner)
                splits.append(Split(fit, validation, rows[folds == fold]))
        return _checked(dataset, splits)

    def _check_size(self, dataset: Dataset) -> None:
        count, subject = _scarcest(dataset)
        if count < self.n_splits:
            fewer = f"use at most {count} folds (--folds) or " if count > self.validation_folds + 1 else ""
            remedy = (
                f"{fewer}add rows" if fewer else "add rows, or use fewer folds and fewer validation_folds"
            )
            raise InputError(f"{subject}, too few for {self.n_splits} folds; {remedy}.")
        training = count - math.ceil(count / self.n_splits)
        if training < self.validation_folds:
            raise InputError(
                f"{subject}, and the {training} outside a test fold are too few to hold out one in "
                f"{self.validation_folds} for validation; add rows or lower validation_folds."
            )


@dataclass(frozen=True)
class ForwardFolds:
    """Train on the past and test on what follows, by the dataset's times or else its row order.

    The rows form `n_splits + 1` periods, and each but the first is tested once. The validation rows are the
    latest of each training part. Rows of one time are never parted.
    """

    n_splits: int = 5
    _: KW_ONLY
    validation_folds: int = 5
    repeats: ClassVar[int] = 1

    def __post_init__(self) -> None:
        check_count("The number of folds", self.n_splits, least=2)
        check_count("validation_folds", self.validation_folds, least=2)

    def split(self, dataset: Dataset, seed: int = 0) -> list[Split]:
        """Every split, earliest first. Nothing here is random."""
        if dataset.groups is not None:
            raise InputError(
                "Forward folds cannot also keep groups together; use --time, or else --group and "
                "--keep-duplicates-together."
            )
        n_rows = dataset.n_samples
        times = np.arange(n_rows) if dataset.times is None else dataset.times
        order = np.argsort(times, kind="stable")
        changes = np.flatnonzero(np.diff(times[order])) + 1
        if len(changes) <= self.n_splits:
            raise InputError(
                f"{dataset.name!r} has {len(changes) + 1} distinct times, and {self.n_splits} forward "
                f"folds need {self.n_splits + 2}; use fewer folds (--folds)."
            )

        def cut(position: int, allowed: np.ndarray) -> int:
            return int(allowed[np.abs(allowed - position).argmin()])

        period, splits, end = n_rows // (self.n_splits + 1), [], n_rows
        for remaining in range(self.n_splits, 0, -1):
            # Each earlier split still needs a change of time for its own start.
            allowed = changes[remaining:][changes[remaining:] < end]
            start = cut(n_rows - (self.n_splits + 1 - remaining) * period, allowed)
            middle = cut(start - start // self.validation_folds, changes[changes < start])
            splits.append(Split(*(np.sort(part) for part in np.split(order[:end], [middle, start]))))
            end = start
        return _checked(dataset, splits[::-1])


@dataclass(frozen=True)
class HoldoutFolds:
    """One stratified test set for all splits; the other rows form folds of fit and validation rows.

    Without groups this is scikit-learn's `train_test_split`, then a shuffled `StratifiedKFold`, both with
    `random_state=seed`. The splits share their test rows, so no test over folds applies to their scores.
    """

    n_splits: int = 5
    _: KW_ONLY
    test_size: float = 0.2
    repeats: ClassVar[int] = 1

    def __post_init__(self) -> None:
        check_count("The number of folds", self.n_splits, least=2)
        if not isinstance(self.test_size, Real) or not 0 < self.test_size < 1:
            raise InputError(f"test_size must lie between 0 and 1, not {self.test_size!r}.")

    def split(self, dataset: Dataset, seed: int = 0) -> list[Split]:
        """Every split."""
        count, subject = _scarcest(dataset)
        if count * self.test_size < 1 or count - math.ceil(count * self.test_size) < self.n_splits:
            raise InputError(
                f"{subject}, too few for a test share of {self.test_size:g} and {self.n_splits} folds; "
                "use fewer folds (--folds) or add rows."
            )
        rows = np.arange(dataset.n_samples)
        if dataset.groups is None:
            strata = None if dataset.task == "regression" else dataset.y
            rest, test = train_test_split(
                rows, test_size=self.test_size, stratify=strata, random_state=_random_state(seed)
            )
        else:
            parts = max(2, round(1 / min(self.test_size, 1 - self.test_size)))
            large, small = hold_out_fold(dataset, rows, parts, _random_state(seed))
            rest, test = (large, small) if self.test_size <= 0.5 else (small, large)
        folds, test = _fold_of(dataset, rest, self.n_splits, _random_state(seed)), np.sort(test)
        splits = [
            Split(np.sort(rest[folds != k]), np.sort(rest[folds == k]), test) for k in range(self.n_splits)
        ]
        return _checked(dataset, splits)


def _random_state(seed: int | list[int]) -> np.random.RandomState:
    return np.random.RandomState(seed if isinstance(seed, list) else seed % 2**32)


def _groups(dataset: Dataset, rows: np.ndarray, n_folds: int) -> np.ndarray | None:
    if dataset.groups is None:
        return None
    if (count := len(pd.unique(dataset.groups[rows]))) < n_folds:
        raise InputError(
            f"{dataset.name!r} leaves only {count} groups to fill {n_folds} folds, counting the inner "
            "ones; use fewer folds (--folds) or fewer validation_folds."
        )
    return dataset.groups[rows]


def _fold_of(dataset: Dataset, rows: np.ndarray, n_folds: int, random: np.random.RandomState) -> np.ndarray:
    strata = strata_of(dataset)[rows]
    if (groups := _groups(dataset, rows, n_folds)) is not None:
        return deal_groups(groups, strata, n_folds, random)
    splitter = KFold if dataset.task == "regression" else StratifiedKFold
    folds = np.empty(len(rows), dtype=int)
    for fold, (_, held) in enumerate(
        splitter(n_folds, shuffle=True, random_state=random).split(rows, strata)
    ):
        folds[held] = fold
    return folds


def hold_out_fold(
    dataset: Dataset, rows: np.ndarray, n_folds: int, random: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """These rows in two parts, of which the second is one fold of `n_folds`."""
    if (groups := _groups(dataset, rows, n_folds)) is not None:
        held = hold_out_groups(strata_of(dataset)[rows], groups, n_folds, random)
    else:
        # One of scikit-learn's folds, so that users can make the same split without this package.
        held = _fold_of(dataset, rows, n_folds, random) == 0
    return rows[~held], rows[held]


def _scarcest(dataset: Dataset) -> tuple[int, str]:
    y = dataset.y
    if dataset.task == "regression":
        return len(y), f"{dataset.name!r} has only {len(y)} rows"
    counts = np.bincount(y, minlength=len(dataset.classes))
    count, label = int(counts.min()), dataset.classes[counts.argmin()]
    kind = "positive class" if dataset.task == "binary" and counts.argmin() == 1 else "class"
    return count, f"In {dataset.name!r} the {kind} {label!r} has only {count} row{'' if count == 1 else 's'}"


def _checked(dataset: Dataset, splits: list[Split]) -> list[Split]:
    """Groups and times can starve a part even where the class counts suffice."""
    for number, split in enumerate(splits, start=1):
        for part, rows in split._asdict().items():
            if missing := lacking(dataset, rows):
                cause = "too few periods" if dataset.groups is None else "too few groups"
                raise InputError(
                    f"Split {number} of {dataset.name!r} would have {missing} among its {part} rows, as "
                    f"they fall in {cause}; use fewer folds (--folds) or add rows."
                )
    return splits


def hold_out(
    strata: np.ndarray, share: float, seed: int, groups: Any = None, times: Any = None
) -> np.ndarray:
    """A mask of about `share` of the rows: the latest ones, whole groups, or else a stratified draw."""
    if times is not None:
        if groups is not None:
            raise InputError("The latest rows cannot also keep groups whole; use --time or groups, not both.")
        return times > np.quantile(times, 1 - share, method="lower")
    if groups is not None:
        return hold_out_groups(strata, groups, round(1 / share), np.random.RandomState(seed % 2**32))
    return np.isin(np.arange(len(strata)), stratified_split(strata, share, seed)[1])


def hold_out_groups(
    strata: np.ndarray, groups: np.ndarray, n_folds: int, random: np.random.RandomState
) -> np.ndarray:
    """A mask of whole groups, about one row in `n_folds`."""
    folds = deal_groups(groups, strata, n_folds, random)
    return folds == most_typical_fold(folds, strata, n_folds)


def shuffle_within(strata: np.ndarray, seed: int) -> np.ndarray:
    """A random order of the rows, in which each place keeps its stratum.

    >>> strata = np.array([0, 1, 0, 0, 1])
    >>> strata[shuffle_within(strata, seed=0)]
    array([0, 1, 0, 0, 1])
    """
    order = np.empty(len(strata), int)
    order[np.argsort(strata, kind="stable")] = np.lexsort(
        [np.random.RandomState(seed).rand(len(order)), strata]
    )
    return order


def strata_of(dataset: Dataset) -> np.ndarray:
    """What a split keeps in proportion: the classes. The rows of a regression are all of one kind."""
    return np.zeros(dataset.n_samples, int) if dataset.task == "regression" else dataset.y


def lacking(dataset: Dataset, rows: np.ndarray) -> str | None:
    """What these rows lack to train or score a model, in words; None if nothing."""
    y = dataset.y[rows]
    if len(absent := np.setdiff1d(np.arange(len(dataset.classes)), y)):
        return f"no row of class {dataset.classes[absent[0]]!r}"
    return None if len(y) else "no rows"


def deal_groups(groups: np.ndarray, y: np.ndarray, n_folds: int, random: np.random.RandomState) -> np.ndarray:
    """The fold of each row."""
    groups = pd.factorize(groups)[0]
    counts = _class_counts(groups, y, groups.max() + 1)
    totals = np.maximum(counts.sum(axis=0), 1)
    shuffled = random.permutation(len(counts))
    shares = counts[shuffled] / totals
    order = np.lexsort([*shares.T, -shares.max(axis=1)])
    kinds = np.split(order, np.flatnonzero(np.diff(shares[order], axis=0).any(axis=1)) + 1)
    load = np.zeros((n_folds, len(totals)))
    fold_of_group = np.empty(len(counts), dtype=int)
    for members in kinds:
        share = shares[members[0]]
        # What the j-th further group of this kind adds to a fold's sum of squared class shares.
        cost = (load @ share)[:, None] + np.arange(len(members)) * (share @ share)
        cost += 1e-9 * (share @ share) * load.sum(axis=1, keepdims=True)  # ties go to the emptier fold
        folds = np.argsort(cost, axis=None, kind="stable")[: len(members)] // len(members)
        fold_of_group[shuffled[members]] = folds
        load += np.bincount(folds, minlength=n_folds)[:, None] * share
    return random.permutation(n_folds)[fold_of_group][groups]


def most_typical_fold(folds: np.ndarray, y: np.ndarray, n_folds: int) -> int:
    """The fold nearest to a fair share of every class; one filled by a huge group validates poorly."""
    counts = _class_counts(folds, y, n_folds)
    unfairness = np.abs(counts / np.maximum(counts.sum(axis=0), 1) - 1 / n_folds).sum(axis=1)
    return int(np.lexsort([unfairness, (counts == 0).sum(axis=1)])[0])


def _class_counts(parts: np.ndarray, y: np.ndarray, n_parts: int) -> np.ndarray:
    n_classes = y.max() + 1
    return np.bincount(parts * n_classes + y, minlength=n_parts * n_classes).reshape(n_parts, n_classes)
