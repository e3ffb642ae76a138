"""What every analysis of a record returns. The command line and the report know a result by this alone."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import pandas as pd

from hqnn_jax import notebook_html
from hqnn_jax.errors import InputError, printable
from hqnn_jax.experiments.analysis.summaries import failure_sentence, fit_findings, score_row
from hqnn_jax.findings import Finding
from hqnn_jax.records.record import DatasetRecord, Record
from hqnn_jax.records.scores import MetricLike, primary_metric
from hqnn_jax.tables import Table
from hqnn_jax.verdicts.contrasts import Contrast, Outcome, OutcomeGrid, outcome_grids


class SizeCurve(NamedTuple):
    """`points` and `leads` each have an `x`, which counts `unit`."""

    table: str
    unit: str
    points: list[dict[str, Any]]
    leads: list[dict[str, Any]]


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """What an analysis read from a record. `rows` is a list of plain dicts.

    A new kind defines `tables`, and overrides whatever else it has to say.
    """

    title: ClassVar[str] = "Experiment"

    record: Record
    rows: list[dict[str, Any]]

    def tables(self) -> list[Table]:
        """The evidence, most important first."""
        raise NotImplementedError

    def sentences(self) -> list[str]:
        """The conclusions, in plain words."""
        return []

    def outcomes(self) -> list[Outcome]:
        """The answers that head a report, above the grid of its `contrasts`."""
        return []

    def contrasts(self) -> list[Contrast]:
        """The differences that were judged or bounded."""
        return []

    def methods(self) -> list[str]:
        """The tests that the conclusions rest on, as sentences for a paper."""
        return []

    def findings(self) -> list[tuple[str, Finding]]:
        """Warnings beyond those on the data and on failed fits, each after what it is about."""
        return [(name, each) for name in self.record.datasets for each in fit_findings(self.record, name)]

    def metric_for(self, dataset: str) -> MetricLike:
        """The score that this result goes by."""
        return primary_metric(self.record.datasets[dataset].task)

    def leading_conditions(self) -> list[str]:
        """The conditions to plot: the one on trial, and then the others, best first where they are ranked."""
        return list(self.record.conditions)

    def report_tables(self) -> list[Table]:
        """`tables`, with those for which a terminal has no room."""
        return self.tables()

    def qubit_series(self) -> dict[str, list[dict[str, Any]]]:
        """The lines of a qubit sweep. A point has `n_qubits`, its condition as `model`, and `exploratory`."""
        return {}

    def size_curve(self) -> SizeCurve | None:
        """Scores and leads by size, if there are several sizes."""
        return None

    def to_dict(self) -> dict[str, Any]:
        """Everything that `--json` prints."""
        findings = {
            name: [vars(finding) for finding in (*data.findings, *fit_findings(self.record, name))]
            for name, data in self.record.datasets.items()
        }
        return {"rows": self.rows, "findings": findings}

    def to_frame(self) -> pd.DataFrame:
        """`rows` as a DataFrame."""
        return pd.DataFrame(self.rows)

    def to_text(self, width: int | None = None) -> str:
        """The grid of outcomes and the tables, folded to fit in `width` columns, and then the sentences."""
        tables = [table.to_text(width) + "\n" for table in self._all_tables()]
        return "\n".join([*tables, *map(printable, self.sentences() + self.fit_notes())]).rstrip()

    def leading_grids(self) -> list[OutcomeGrid]:
        """Where no one answer stands for the whole result, the text opens with the grid."""
        return [] if self.outcomes() else outcome_grids(self.contrasts())

    def _all_tables(self) -> list[Table]:
        return [*(grid.as_table() for grid in self.leading_grids()), *self.tables()]

    def fit_notes(self) -> list[str]:
        """What the fits noticed. Unlike the findings on the data, it cannot be said before the run."""
        several = len(self.record.datasets) > 1
        return [
            f"{f'[{name}] ' * several}{finding.message} {finding.remedy}".rstrip()
            for name, finding in Result.findings(self)
        ]

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        sentences = map(notebook_html.paragraph, self.sentences() + self.fit_notes())
        grids = (grid.as_table()._repr_html_() for grid in self.leading_grids())
        return notebook_html.block(*grids, *sentences, *(table._repr_html_() for table in self.tables()))


class Analysis:
    """How a record is read. Each kind is a frozen dataclass of plain settings, stored with the experiment."""

    def check(self, experiment: Any) -> None:
        """Refuse, before any training, an experiment whose record this analysis could not read."""

    def deciding_metric(self) -> MetricLike | None:
        """The score that every condition's threshold, early stopping and tuning should follow, if any."""
        return None

    def check_given_split(self, name: str, data: DatasetRecord, n_seeds: int) -> None:
        """As `check`, once the rows of a test file, a split column or a scikit-learn splitter are known."""

    def table_of(self, dataset: str) -> str:
        """What the notes on a dataset call it."""
        return dataset

    def by_metric(self, metric: str) -> "Analysis":
        """This analysis, going by another score. A margin is in the units of the old one, so it is reset."""
        if "metric" not in vars(self):
            raise InputError(f"{type(self).__name__} has no metric to change; give its class that field.")
        analysis: Any = self
        changes = {"margin": None} if "margin" in vars(self) and analysis.metric != metric else {}
        return replace(analysis, metric=metric, **changes)

    def read(self, record: Record) -> Result:
        raise NotImplementedError


@dataclass(frozen=True, eq=False, repr=False)
class OverviewResult(Result):
    """One row per dataset and condition."""

    deciding_metric: MetricLike | None = None

    def metric_for(self, dataset: str) -> MetricLike:
        return self.deciding_metric or super().metric_for(dataset)

    def tables(self) -> list[Table]:
        columns = {key: key for key in ("dataset", "model", "metric", "mean")}
        columns |= {"std": "sd", "n_parameters": "parameters", "n_failed": "failed"}
        return [Table("scores", "Test scores over folds", self.rows, columns)]

    def sentences(self) -> list[str]:
        return [f"[{row['dataset']}] {failure_sentence(row)}" for row in self.rows if row["n_failed"]]


@dataclass(frozen=True)
class Overview(Analysis):
    """The default reading: each condition's mean `metric`, by default MCC or r2, and no claim about leads."""

    metric: MetricLike | None = None

    def deciding_metric(self) -> MetricLike | None:
        return self.metric

    def read(self, record: Record) -> OverviewResult:
        rows = [
            score_row(record, dataset, condition, self.metric or primary_metric(data.task))
            for dataset, data in record.datasets.items()
            for condition in record.conditions
        ]
        return OverviewResult(record, rows, self.metric)
