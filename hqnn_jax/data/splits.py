"""Which rows fit a model, which stop its training, and which score it."""

import math
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold, StratifiedKFold, train_test_split

from hqnn_jax.data.columns.cells import as_argument
from hqnn_jax.data.dataset import Dataset
from hqnn_jax.data.group_folds import deal_groups, most_typical_fold
from hqnn_jax.data.imbalance import stratified_split
from hqnn_jax.data.preparation import SMOTE_NEIGHBOURS
from hqnn_jax.errors import InputError, check_count

_FEWEST_FIT_ROWS = SMOTE_NEIGHBOURS + 1  # of a class, as SMOTE needs


class Split(NamedTuple):
    """Three disjoint, sorted arrays of row numbers."""

    fit: np.ndarray
    validation: np.ndarray
    test: np.ndarray


@dataclass(frozen=True)
class Folds:
    """Stratified folds, repeated; one `validation_folds`-th of each training part is its validation rows.

    Groups and copies stay together, in the inner split too. Without them the test rows are those of
    scikit-learn's `RepeatedStratifiedKFold(random_state=seed)`. A dataset with times gets `ForwardFolds`.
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
        if dataset.times is not None:
            return self.forward(dataset).split(dataset)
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

    def forward(self, dataset: Dataset) -> "ForwardFolds":
        """What stands for these folds where the rows have times."""
        if self.repeats > 1:
            raise InputError(
                f"The folds of {dataset.name!r} go forward in time, so they cannot be repeated; leave out "
                "--repeats, and use more seeds (--seeds)."
            )
        return ForwardFolds(self.n_splits, validation_folds=self.validation_folds)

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
    latest of each training part. Rows of one time are never parted. The periods hold equally many rows, or,
    where a class is too rare for that, equally many of that class.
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

        def periods(places: np.ndarray, starts: np.ndarray) -> list[Split]:
            """`places` are where the rows that count begin, and `starts` says which begin a test period."""
            splits, end = [], n_rows
            for index in reversed(range(self.n_splits)):
                # Each earlier split still needs a change of time for its own start.
                start = cut(places[starts[index]], changes[index + 1 :][changes[index + 1 :] < end])
                before = int(np.searchsorted(places, start))
                middle = places[min(before - before // self.validation_folds, len(places) - 1)]
                parts = np.split(order[:end], [cut(middle, changes[changes < start]), start])
                splits.append(Split(*map(np.sort, parts)))
                end = start
            return splits[::-1]

        period = n_rows // (self.n_splits + 1)
        splits = periods(np.arange(n_rows), n_rows - period * np.arange(self.n_splits, 0, -1))
        if dataset.classes and dataset.times is not None:
            is_rare = dataset.y == np.bincount(dataset.y).argmin()
            rare = np.flatnonzero(is_rare[order])
            first = max(2 * _FEWEST_FIT_ROWS, len(rare) // (self.n_splits + 1))
            starved = any(lacking(dataset, rows) for split in splits for rows in split)
            starved |= is_rare[splits[0].fit].sum() < _FEWEST_FIT_ROWS
            if starved and len(rare) >= first + self.n_splits:
                starts = np.linspace(first, len(rare), self.n_splits, endpoint=False).astype(int)
                splits = periods((np.append(-1, rare[:-1]) + rare + 1) // 2, starts)
        return _checked(dataset, splits)


@dataclass(frozen=True)
class HoldoutFolds:
    """One stratified test set for all splits; the other rows form folds of fit and validation rows.

    Without groups or copies this is scikit-learn's `train_test_split`, then a shuffled `StratifiedKFold`,
    both with `random_state=seed`. The splits share their test rows, so no test over folds applies.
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
        if dataset.units is None:
            strata = None if dataset.task == "regression" else dataset.y
            rest, test = train_test_split(
                rows, test_size=self.test_size, stratify=strata, random_state=_random_state(seed)
            )
        else:
            rest, test = _hold_out_share(dataset, self.test_size, _random_state(seed))
        folds, test = _fold_of(dataset, rest, self.n_splits, _random_state(seed)), np.sort(test)
        splits = [
            Split(np.sort(rest[folds != k]), np.sort(rest[folds == k]), test) for k in range(self.n_splits)
        ]
        return _checked(dataset, splits)


def _random_state(seed: int | list[int]) -> np.random.RandomState:
    return np.random.RandomState(seed if isinstance(seed, list) else seed % 2**32)


def _fold_of(dataset: Dataset, rows: np.ndarray, n_folds: int, random: np.random.RandomState) -> np.ndarray:
    strata = strata_of(dataset)[rows]
    if (units := dataset.units) is not None:
        if (count := len(pd.unique(units[rows]))) < n_folds:
            kind = "distinct rows" if dataset.groups is None else "groups"
            raise InputError(
                f"{dataset.name!r} leaves only {count} {kind} to fill {n_folds} folds; use fewer "
                "folds (--folds)."
            )
        return deal_groups(units[rows], strata, n_folds, random)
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
    if (units := dataset.units) is not None:
        strata = strata_of(dataset)[rows]
        folds = deal_groups(units[rows], strata, n_folds, random)
        held = folds == most_typical_fold(folds, strata, n_folds)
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
    splits = [without_leaks(dataset, split) for split in splits]
    for number, split in enumerate(splits, start=1):
        for part, rows in split._asdict().items():
            if missing := lacking(dataset, rows):
                raise InputError(
                    f"Split {number} of {dataset.name!r} would have {missing} among its {part} rows, as "
                    f"they fall in too few {_kept_whole(dataset)}; use fewer folds (--folds) or add rows."
                )
    return splits


def _kept_whole(dataset: Dataset) -> str:
    if dataset.rows_are_independent or dataset.times is not None:
        return "periods"
    return "sets of copies" if dataset.groups is None else "groups"


def without_leaks(dataset: Dataset, split: Split) -> Split:
    """The split, less the rows that copy a row on which it is scored. It must keep to groups and times."""
    fit, validation, test = split
    groups, times = dataset.groups, dataset.times
    if dataset.copies is not None:
        validation = without_copies_of(dataset, validation, test)
        fit = without_copies_of(dataset, fit, np.concatenate([validation, test]))
    training = np.concatenate([fit, validation])
    if groups is not None and np.isin(groups[test], groups[training]).any():
        if times is not None:
            raise _both_groups_and_times(dataset)
        raise InputError(
            f"Some groups of {dataset.name!r} have both training and test rows, which makes scores too high; "
            f"choose a split that keeps them whole, such as Folds, or {_to_ignore(dataset, 'group')}."
        )
    if times is not None and len(test) and (times[training] > times[test].min()).any():
        raise InputError(
            f"Some training rows of {dataset.name!r} are later than test rows, which makes scores too high; "
            f"choose a split that goes forward, such as Folds, or {_to_ignore(dataset, 'time')}."
        )
    return Split(fit, validation, test)


def without_copies_of(dataset: Dataset, rows: np.ndarray, scored: np.ndarray) -> np.ndarray:
    return rows if dataset.copies is None else rows[~np.isin(dataset.copies[rows], dataset.copies[scored])]


def _to_ignore(dataset: Dataset, role: str) -> str:
    found = [f"--drop {as_argument(name)}" for name, held in dataset.set_aside.items() if held == role]
    return f"pass {' '.join(found)}" if found else f"pass the column to --drop and not to --{role}"


def _both_groups_and_times(dataset: Dataset) -> InputError:
    return InputError(
        f"The latest rows of {dataset.name!r} cannot also keep groups together; use --time to test on later "
        "rows, or --group to test on new groups."
    )


def hold_out_rows(dataset: Dataset, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Fit rows, and about `share` of the rows to validate: the latest, whole groups, or a stratified draw."""
    groups, times = dataset.groups, dataset.times
    if times is not None:
        fit, validation = hold_out_latest(np.arange(len(times)), times, share)
    elif dataset.units is not None:
        fit, validation = _hold_out_share(dataset, share, _random_state(seed))
    else:
        fit, validation = stratified_split(strata_of(dataset), share, seed)
    fit = without_copies_of(dataset, fit, validation)
    if groups is not None and np.isin(groups[validation], groups[fit]).any():
        raise _both_groups_and_times(dataset)
    # Among several classes, one may be too rare to validate on.
    enough = len(np.unique(dataset.y[validation])) > 1
    for part, rows in [("fit", fit), ("validation", validation)][: 1 if enough else 2]:
        if missing := lacking(dataset, rows):
            more = "" if dataset.rows_are_independent else f", from more {_kept_whole(dataset)}"
            raise InputError(f"{dataset.name!r} would have {missing} among its {part} rows; add rows{more}.")
    return fit, validation


def hold_out_latest(rows: np.ndarray, times: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
    latest = times > np.quantile(times, 1 - share, method="lower")
    return rows[~latest], rows[latest]


def _hold_out_share(
    dataset: Dataset, share: float, random: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray]:
    n_folds = max(2, round(1 / min(share, 1 - share)))
    large, small = hold_out_fold(dataset, np.arange(dataset.n_samples), n_folds, random)
    return (large, small) if share <= 0.5 else (small, large)


def fold_of_rows(dataset: Dataset, n_folds: int, seed: int) -> np.ndarray:
    """Each row's fold for a calibration. Groups, copies and periods stay whole; a fold may be empty."""
    rows, units = np.arange(dataset.n_samples), dataset.units
    if dataset.times is not None:
        periods = np.searchsorted(np.sort(dataset.times), dataset.times) * n_folds // len(rows)
        return periods if units is None else pd.Series(periods).groupby(units).transform("min").to_numpy()
    if units is not None:
        return deal_groups(units, strata_of(dataset), n_folds, _random_state(seed))
    return _fold_of(dataset, rows, n_folds, _random_state(seed))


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
