"""Which rows each fit gets and which fits run together. All of it is fixed before any training."""

import functools
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hqnn_jax.data import Dataset, Folds, ForwardFolds, Split
from hqnn_jax.data.given_splits import goes_forward, is_given
from hqnn_jax.data.inspection import all_findings
from hqnn_jax.data.preparation import SMOTE_NEIGHBOURS
from hqnn_jax.data.splits import without_leaks
from hqnn_jax.errors import InputError
from hqnn_jax.experiments.running.memo import Memo
from hqnn_jax.experiments.spec.experiment import Experiment, Splitter, setting_findings
from hqnn_jax.findings import Finding, Report
from hqnn_jax.records.record import DatasetRecord, FitKey, Record
from hqnn_jax.settings import describe

MAX_FITS = 1_000_000
# Few enough that their programs stay within `batching.MOST_PROGRAMS`, so that none is compiled twice.
_MODULES_PER_GROUP = 6

Batch = tuple[FitKey, ...]


class Capacity(NamedTuple):
    """The most rows that any split of a dataset has. Padding to these lets all splits share a compilation."""

    fit: int
    validation: int
    test: int

    @property
    def held_out(self) -> int:
        return self.validation + self.test


def split_datasets(experiment: Experiment, known: Memo | None = None) -> dict[str, DatasetRecord]:
    """The splits of each dataset, with the inner folds of tuning. `known` keeps them for a later round."""
    tuning, conditions = experiment.tuning, experiment.conditions.values()
    n_trials, inner_folds = (tuning.trials_per_model, tuning.inner_folds or 0) if tuning else (1, 0)
    per_split = experiment.n_seeds + n_trials * inner_folds if inner_folds else experiment.n_seeds * n_trials
    check_size(experiment.splits, len(experiment.datasets) * len(conditions) * per_split)
    datasets, known = {}, known or Memo()
    for name, dataset in experiment.datasets.items():
        split = functools.partial(
            split_dataset,
            dataset,
            experiment.splits,
            experiment.seed,
            oversampled=any(condition.oversample for condition in conditions),
            inner_folds=inner_folds,
            findings=setting_findings(experiment, dataset),
        )
        settings = describe([experiment.splits, experiment.seed, split.keywords])
        datasets[name] = known.get((name, dataset.content_sha256, repr(settings)), split)
    for name, data in datasets.items():
        check_size(None, len(data.splits) * len(conditions) * per_split)
        if is_given(experiment.splits):
            experiment.analysis.check_given_split(name, data, experiment.n_seeds)
    return datasets


def check_size(splitter: Splitter | None, fits_per_split: int) -> None:
    """Refuse an experiment past `MAX_FITS` before anything is built for it."""
    n_fits = getattr(splitter, "n_splits", 1) * getattr(splitter, "repeats", 1) * fits_per_split
    if n_fits > MAX_FITS:
        raise InputError(
            f"This experiment needs {n_fits:,} fits and the limit is {MAX_FITS:,}; "
            "use fewer seeds, repeats or conditions."
        )


def split_dataset(
    dataset: Dataset,
    splitter: Splitter,
    seed: int,
    *,
    oversampled: bool,
    inner_folds: int = 0,
    findings: Sequence[Finding] = (),
) -> DatasetRecord:
    """Split a dataset, and refuse it if some split cannot be trained or scored."""
    if dataset.recorded_splits is not None:
        splits, inner = dataset.recorded_splits
    else:
        splits = [_usable(dataset, split, oversampled) for split in splitter.split(dataset, seed)]
        if not splits:
            raise InputError(f"{splitter!r} gave no splits of {dataset.name!r}.")
        folds = (_inner_splits(dataset, splitter, seed, split, inner_folds) for split in splits)
        inner = [[_usable(dataset, split, oversampled) for split in part] for part in folds]
    data = DatasetRecord.of(dataset, Report([*all_findings(dataset), *findings]), splits, inner)
    if is_given(splitter) and data.has_one_test_set and dataset.units is not None:
        return replace(data, test_groups=dataset.units[splits[0].test])
    return data


def count_fit_rows(data: DatasetRecord, split: Split, oversample: bool) -> int:
    """The rows that a model trains on, those that SMOTE adds included."""
    if oversample and data.task != "regression":
        return len(data.classes) * int(np.bincount(data.y[split.fit]).max())
    return len(split.fit)


def capacity(data: DatasetRecord, oversample: bool) -> Capacity:
    splits = [*data.splits, *(split for folds in data.inner_splits for split in folds)]
    return Capacity(
        max(count_fit_rows(data, split, oversample) for split in splits),
        max(len(split.validation) for split in splits),
        max(len(split.test) for split in splits),
    )


def splits_per_batch(record: Record) -> int:
    """How many splits one batch of fits can draw on."""
    return max(record.execution["fits_per_batch"] // record.n_seeds, 1)


def batches(
    experiment: Experiment, record: Record, *, tuning: bool, without: Container[FitKey] = ()
) -> Iterator[Batch]:
    """The tuning fits or the outer fits, ordered so that few splits and programs are in memory at a time."""
    groups: dict[int, list[str]] = {}
    n_modules = 0
    for name, condition in experiment.conditions.items():
        n_modules += condition.is_module
        groups.setdefault(max(n_modules - 1, 0) // _MODULES_PER_GROUP, []).append(name)
    for names in groups.values():
        yield from _split_by_split(experiment, record, names, tuning, without)


def _split_by_split(
    experiment: Experiment, record: Record, names: list[str], tuning: bool, without: Container[FitKey]
) -> Iterator[Batch]:
    step, width = splits_per_batch(record), record.execution["fits_per_batch"]
    for dataset, data in record.datasets.items():
        for first in range(0, len(data.splits), step):
            queues = []
            for name in names:
                condition = experiment.conditions[name]
                splits = range(record.extent(dataset, name).n_splits)[first : first + step]
                keys = [key for split in splits for key in _keys(record, dataset, name, split, tuning)]
                keys = [key for key in keys if key not in without]
                queues.append(_chunks(keys, width if condition.is_module else 1))
            # Conditions take turns, so that different threads compile different models at the start.
            for turn in range(max(map(len, queues))):
                yield from (queue[turn] for queue in queues if turn < len(queue))


def _keys(record: Record, dataset: str, condition: str, split: int, tuning: bool) -> list[FitKey]:
    if not tuning:
        return [
            FitKey(dataset, condition, split, seed)
            for seed in range(record.extent(dataset, condition).n_seeds)
        ]
    shape = len(record.trials.get(condition, ())), len(record.datasets[dataset].inner_splits[split])
    return [FitKey(dataset, condition, split, 0, trial, fold) for trial, fold in np.ndindex(shape)]


def _chunks(keys: Sequence[FitKey], size: int) -> list[Batch]:
    return [tuple(keys[start : start + size]) for start in range(0, len(keys), size)]


def _inner_splits(dataset: Dataset, splitter: Splitter, seed: int, outer: Split, count: int) -> list[Split]:
    if not count:
        return []
    validation_folds = getattr(splitter, "validation_folds", 5)
    rule = ForwardFolds if goes_forward(splitter, dataset) else Folds
    training = np.union1d(outer.fit, outer.validation)
    try:
        inner = rule(count, validation_folds=validation_folds).split(dataset.take(training), seed)
    except InputError as error:
        raise InputError(
            f"The inner folds of tuning do not fit in a split's training rows. {error}"
        ) from None
    return [Split(*(training[rows] for rows in split)) for split in inner]


def _usable(dataset: Dataset, split: Split, oversampled: bool) -> Split:
    """The split as a record keeps it. A user's own splitter is held to the same rules as the others."""
    split = Split(*(np.asarray(rows, np.int32) for rows in split))
    used = np.concatenate(split)
    in_range = min(map(len, split)) > 0 and used.min() >= 0 and used.max() < len(dataset.y)
    if not in_range or np.bincount(used).max() > 1:
        raise InputError(
            f"A split of {dataset.name!r} needs fit, validation and test rows of that dataset, "
            "with no row in two places; fix the splitter."
        )
    split = without_leaks(dataset, split)
    if dataset.task == "regression":
        return split
    for part, rows in zip(Split._fields, split, strict=True):
        counts = np.bincount(dataset.y[rows], minlength=len(dataset.classes))
        needs_smote = part == "fit" and oversampled and counts.min() < counts.max()
        least = SMOTE_NEIGHBOURS + 1 if needs_smote else 1
        if counts.min() < least:
            rarest = int(counts.argmin())
            remedy = "turn oversampling off (--no-oversample)" if counts.min() else "use fewer folds"
            raise InputError(
                f"Class {dataset.classes[rarest]!r} of {dataset.name!r} has {np.sum(dataset.y == rarest)} "
                f"rows, which leaves {counts.min()} among the {part} rows of one split where "
                f"{'SMOTE needs' if needs_smote else 'scoring needs'} {least}; add rows of it or {remedy}."
            )
    return split
