"""Splits whose test rows someone else chose: the dataset itself, or a splitter of scikit-learn's."""

import copy
import inspect
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
from sklearn import model_selection

from hqnn_jax.data.columns.ordering import TRAINING, VALIDATION
from hqnn_jax.data.dataset import Dataset
from hqnn_jax.data.splits import (
    Folds,
    ForwardFolds,
    Split,
    hold_out_fold,
    hold_out_latest,
    lacking,
    without_copies_of,
    without_leaks,
)
from hqnn_jax.errors import InputError, check_choice, check_count

_ROW_BY_ROW = (
    *("KFold", "StratifiedKFold", "RepeatedKFold", "RepeatedStratifiedKFold"),
    *("ShuffleSplit", "StratifiedShuffleSplit"),
)
SCIKIT_LEARN_SPLITTERS = (
    *(*_ROW_BY_ROW, "TimeSeriesSplit", "PredefinedSplit"),
    *("GroupKFold", "StratifiedGroupKFold", "GroupShuffleSplit", "LeaveOneGroupOut", "LeavePGroupsOut"),
)
_MOST_SPLITS = 10_000


@dataclass(frozen=True, kw_only=True)
class GivenSplit:
    """The test rows that a dataset names. Each repeat draws other validation rows, unless it names those."""

    repeats: int = 1
    validation_folds: int = 5

    def split(self, dataset: Dataset, seed: int = 0) -> list[Split]:
        """Every split, repeat by repeat."""
        fold_of = dataset.test_fold
        if fold_of is None:
            raise InputError(
                f"{dataset.name!r} names no test rows; give every dataset a test file or a split column, "
                "or run it on its own."
            )
        validation = np.flatnonzero(fold_of == VALIDATION)
        if self.repeats > 1 and (len(validation) or dataset.times is not None):
            raise InputError(
                f"The validation rows of {dataset.name!r} are fixed, so every repeat would be the same; "
                "use more seeds (--seeds), not repeats."
            )
        folds = [
            (np.flatnonzero((fold_of != fold) & (fold_of != VALIDATION)), np.flatnonzero(fold_of == fold))
            for fold in np.unique(fold_of[fold_of > TRAINING])
        ]
        if len(validation):
            return [_checked(dataset, 0, Split(fit, validation, test)) for fit, test in folds]
        return list(_with_validation(dataset, folds * self.repeats, self, seed))


@dataclass(frozen=True)
class ScikitLearnSplits:
    """The test rows of a scikit-learn splitter. Validation rows are held out of each training part.

    `splitter` is a name with its `arguments`, which a record can keep, or else the user's own object.
    """

    splitter: Any
    arguments: Mapping[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    validation_folds: int = 5

    def __post_init__(self) -> None:
        check_count("validation_folds", self.validation_folds, least=2)
        if isinstance(self.splitter, str):
            check_choice("splitter", self.splitter, SCIKIT_LEARN_SPLITTERS)

    @classmethod
    def of(cls, splitter: Any) -> "ScikitLearnSplits":
        kind = type(splitter)
        if kind.__name__ not in SCIKIT_LEARN_SPLITTERS or kind is not getattr(model_selection, kind.__name__):
            return cls(splitter)
        values = {**getattr(splitter, "cvargs", {}), **vars(splitter)}
        return cls(kind.__name__, {name: values[name] for name in inspect.signature(kind).parameters})

    @property
    def in_row_order(self) -> bool:
        return self.splitter == "TimeSeriesSplit" or isinstance(
            self.splitter, model_selection.TimeSeriesSplit
        )

    def split(self, dataset: Dataset, seed: int = 0) -> list[Split]:
        """The splitter's splits of the rows, which come in the order of their times if they have any.

        One that knows no groups gets the first row of each group or set of copies, and the others follow it.
        """
        order = np.arange(dataset.n_samples)
        order = order if dataset.times is None else np.argsort(dataset.times, kind="stable")
        leaders = np.arange(dataset.n_samples)
        if self.splitter in _ROW_BY_ROW and dataset.units is not None:
            _, first, unit = np.unique(dataset.units, return_index=True, return_inverse=True)
            leaders, order = first[unit], order[np.isin(order, first)]
        splitter, ordered = self._seeded(seed), dataset.take(order)
        if isinstance(splitter, model_selection.PredefinedSplit):
            if len(splitter.test_fold) != len(order):
                raise InputError(
                    f"test_fold has {len(splitter.test_fold):,} entries, and {dataset.name!r} has "
                    f"{len(order):,} labelled rows; give one for each."
                )
            splitter = model_selection.PredefinedSplit(splitter.test_fold[order])
        try:
            with warnings.catch_warnings():
                # `without_leaks` refuses a split that parts a group.
                warnings.filterwarnings("ignore", "The groups parameter is ignored")
                parts = splitter.split(ordered.X, ordered.y, ordered.groups)
            if (count := splitter.get_n_splits(ordered.X, ordered.y, ordered.groups)) > _MOST_SPLITS:
                raise InputError(f"It makes {count:,} splits and the limit is {_MOST_SPLITS:,}.")
            folds = ([np.flatnonzero(np.isin(leaders, order[rows])) for rows in pair] for pair in parts)
            return list(_with_validation(dataset, folds, self, seed))
        except ValueError as error:
            raise InputError(f"{type(splitter).__name__} cannot split {dataset.name!r}: {error}") from error

    def _seeded(self, seed: int) -> Any:
        """A fresh splitter. One that would shuffle anew on every run takes the experiment's seed."""
        if isinstance(self.splitter, str):
            splitter = getattr(model_selection, self.splitter)(**copy.deepcopy(dict(self.arguments)))
        else:
            splitter = copy.deepcopy(self.splitter)
        if getattr(splitter, "random_state", seed) is None:
            splitter.random_state = seed
        return splitter


def splitter_for(splitter: Any, datasets: Iterable[Dataset]) -> Any:
    """What really divides these datasets. Their own test rows, or their times, take the place of `Folds`."""
    if hasattr(splitter, "get_n_splits"):
        splitter = ScikitLearnSplits.of(splitter)
    datasets = [dataset for dataset in datasets if dataset.recorded_splits is None]
    named = next((dataset.name for dataset in datasets if dataset.test_fold is not None), None)
    if named is None and isinstance(splitter, Folds):
        forward = [splitter.forward(dataset) for dataset in datasets if dataset.times is not None]
        return forward[0] if 0 < len(forward) == len(datasets) else splitter
    if named is None or isinstance(splitter, GivenSplit):
        return splitter
    if not isinstance(splitter, Folds) or splitter.n_splits != Folds.n_splits:
        raise InputError(f"{named!r} names its own test rows; leave out the folds (--folds) or the splitter.")
    return GivenSplit(repeats=splitter.repeats, validation_folds=splitter.validation_folds)


def is_given(splitter: Any) -> bool:
    return isinstance(splitter, GivenSplit | ScikitLearnSplits)


def goes_forward(splitter: Any, dataset: Dataset) -> bool:
    """Whether each split validates on its latest training rows."""
    if isinstance(splitter, ScikitLearnSplits) and splitter.in_row_order:
        return True
    return isinstance(splitter, ForwardFolds) or dataset.times is not None


def names_validation_rows(dataset: Dataset) -> bool:
    return dataset.test_fold is not None and VALIDATION in dataset.test_fold


def _with_validation(
    dataset: Dataset, folds: Iterable[Any], splitter: GivenSplit | ScikitLearnSplits, seed: int
) -> Iterator[Split]:
    n_folds = splitter.validation_folds
    for index, (training, test) in enumerate(folds):
        n_given, training = len(training), without_copies_of(dataset, training, test)
        if n_given and not len(training):
            raise InputError(
                f"All training rows of {dataset.name!r} are test rows too; test on rows that are new."
            )
        if goes_forward(splitter, dataset):
            times = training if dataset.times is None else dataset.times[training]
            fit, validation = hold_out_latest(training, times, 1 / n_folds)
        else:
            _check_training_rows(dataset, training, n_folds)
            fit, validation = hold_out_fold(dataset, training, n_folds, np.random.RandomState([seed, index]))
        yield _checked(dataset, index, Split(fit, validation, test))


def _check_training_rows(dataset: Dataset, rows: np.ndarray, n_folds: int) -> None:
    classes = len(dataset.classes)
    fewest = np.bincount(dataset.y[rows], minlength=classes).min() if classes else len(rows)
    if fewest < n_folds:
        raise InputError(
            f"A training part of {dataset.name!r} has {fewest} rows{' of one class' * bool(classes)}, too "
            f"few to hold out one in {n_folds} for validation; add rows or choose another split."
        )


def _checked(dataset: Dataset, index: int, split: Split) -> Split:
    split = without_leaks(dataset, split)
    for part, rows in split._asdict().items():
        if missing := lacking(dataset, rows):
            raise InputError(
                f"Split {index + 1} of {dataset.name!r} has {missing} among its {part} rows, so it cannot "
                "be scored; choose another split."
            )
    return split
