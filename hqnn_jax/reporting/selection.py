"""Which tables, dataset, conditions and metric of a result are shown, where the caller does not say."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hqnn_jax.errors import InputError, check_choice
from hqnn_jax.experiments import FitKey, FitRecord, Record, Result, Table, read_result
from hqnn_jax.experiments.analysis.choices import choice_tables
from hqnn_jax.experiments.analysis.summaries import fold_scores
from hqnn_jax.records.record import DatasetRecord
from hqnn_jax.records.scores import MetricLike, get_metric
from hqnn_jax.reporting.formats import FORMATS

Source = Result | Record

# These have a row for each fit, so they come last and stay folded.
LONG_TABLES = ("fit_scores", "tuning")


class NothingToPlotError(InputError):
    """The record lacks what a plot needs. A report leaves that plot out."""


@dataclass(frozen=True)
class Selection:
    """One dataset of a result. A condition's place in `conditions` sets its colour."""

    result: Result
    dataset: str
    conditions: Sequence[str]
    metric: MetricLike

    @property
    def data(self) -> DatasetRecord:
        return self.result.record.datasets[self.dataset]

    @property
    def sign(self) -> int:
        """What to multiply a score by, so that higher is better."""
        return get_metric(self.data.task, self.metric).sign

    @property
    def axis_label(self) -> str:
        return f"test {metric_label(self.metric)}" + ("" if self.sign > 0 else " (lower is better)")

    def folds(self, condition: str, swept: str | None = None) -> np.ndarray:
        """Each fold's mean score over seeds; NaN where it has none."""
        scores = self.result.record.condition_scores(self.dataset, condition, self.metric, swept=swept)
        return fold_scores(scores)

    def fits(self, condition: str) -> dict[FitKey, FitRecord]:
        return self.result.record.fits_of(self.dataset, condition)

    def n_failed(self, condition: str) -> int:
        return sum(fit.failed for fit in self.fits(condition).values())

    def name(self, condition: str) -> str:
        """A condition as a plot names it: with its failures, since the other fits alone could mislead."""
        n_failed, n_fits = self.n_failed(condition), len(self.fits(condition))
        return f"{condition} ({n_failed} of {n_fits} fits failed)" if n_failed else condition


def as_result(source: Source) -> Result:
    if isinstance(source, Record):
        return read_result(source)
    if not isinstance(source, Result):
        raise InputError(
            f"This takes a result or a record, not {type(source).__name__}; load_record opens a folder."
        )
    return source


def select(
    source: Source,
    dataset: str | None = None,
    conditions: Sequence[str] | None = None,
    metric: MetricLike | None = None,
    *,
    most: int | None = None,
) -> Selection:
    """By default: the only dataset, the `most` leading conditions, and the metric that the result goes by."""
    result = as_result(source)
    record = result.record
    if not record.fits:
        raise NothingToPlotError("Nothing was trained, so there is nothing to plot.")
    if dataset is None:
        dataset, *others = record.datasets
        if others:
            raise InputError(f"The record has the datasets {list(record.datasets)}; name one with dataset=.")
    check_choice("dataset", dataset, record.datasets)
    if conditions is None:
        conditions = result.leading_conditions()[:most]
    conditions = [conditions] if isinstance(conditions, str) else list(conditions)
    if not conditions:
        raise InputError(f"conditions is empty; name some of {list(record.conditions)}.")
    for name in conditions:
        check_choice("condition", name, record.conditions)
    metric = metric or result.metric_for(dataset)
    get_metric(record.datasets[dataset].task, metric)
    return Selection(result, dataset, conditions, metric)


def metric_label(metric: MetricLike) -> str:
    return get_metric(None, metric).label


def export_tables(source: Source, *, format: str = "csv") -> dict[str, str]:
    """{name: text} for each table of a result or a record, as "csv", "markdown" or "latex".

    CSV has every column at full precision. The other two have the columns that a report shows.
    """
    check_choice("format", format, FORMATS)
    return {table.name: FORMATS[format].write(table) for table in evidence_tables(as_result(source))}


def evidence_tables(result: Result) -> list[Table]:
    """The result's own tables, and what tuning chose."""
    tables = [*result.report_tables(), *choice_tables(result.record)]
    if len(set(names := [table.name for table in tables])) < len(names):
        raise InputError(f"Each table of a result needs a name of its own, and these are {names}.")
    return sorted(tables, key=lambda table: table.name in LONG_TABLES)
