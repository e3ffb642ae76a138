"""What `run_benchmark` returns, and how it reads as sentences and tables."""

from dataclasses import dataclass
from typing import Any

from hqnn_jax.experiments.analysis.contrasts import Contrast, Outcome
from hqnn_jax.experiments.analysis.result import Result
from hqnn_jax.experiments.analysis.verdict import describe_test
from hqnn_jax.records.metric import Metric, MetricLike
from hqnn_jax.records.scores import get_metric
from hqnn_jax.tables import Table


@dataclass(frozen=True, eq=False, repr=False)
class BenchmarkResult(Result):
    """A hybrid against its controls. Everything in it is plain data.

    Attributes:
        rows: One per dataset and model. A control's tests are those of the hybrid against it.
        verdicts: {dataset: verdict against the first control}; the others are under `further_controls`.
        cross_dataset: The tests over per-dataset means, or None for one dataset.
        sweeps: {dataset: {"noise" or "shots": {"better_noiseless", "lost_at", "rows"}}}.
    """

    title = "Comparison"

    verdicts: dict[str, dict[str, Any]]
    cross_dataset: dict[str, Any] | None
    sweeps: dict[str, dict[str, Any]]
    _metric: MetricLike | None = None

    @property
    def metric(self) -> str:
        """The name of the score that was compared, as in the keys of `rows`: "mcc" unless one was chosen."""
        return self._compared.name

    def metric_for(self, dataset: str) -> MetricLike:
        return self._metric or super().metric_for(dataset)

    def to_dict(self) -> dict[str, Any]:
        parts = {"verdicts": self.verdicts, "cross_dataset": self.cross_dataset, "sweeps": self.sweeps}
        return super().to_dict() | parts

    def tables(self) -> list[Table]:
        tables = [self._scores()]
        kinds = dict.fromkeys(kind for sweeps in self.sweeps.values() for kind in sweeps)
        tables += [self._sweep(kind) for kind in kinds]
        if self.cross_dataset and (friedman := self.cross_dataset["friedman"]):
            adjusted = {entry["model"]: entry["p_holm"] for entry in friedman["against_control"]}
            rows = [
                {"model": model, "average_rank": rank, "p_holm": adjusted.get(model)}
                for model, rank in friedman["average_ranks"].items()
            ]
            columns = {
                "model": "model",
                "average_rank": "average rank",
                "p_holm": "Holm p against the control",
            }
            tables.append(Table("ranks", "Ranks over datasets", rows, columns))
        return tables

    def sentences(self) -> list[str]:
        sentences = []
        for dataset, verdict in self.verdicts.items():
            about = [verdict["sentence"], *(v["sentence"] for v in verdict["further_controls"].values())]
            about += [
                f"First failure of {row['model']}: {row['failure']}."
                for row in self.rows
                if row["dataset"] == dataset and row["n_failed"]
            ]
            about += [_survival(kind, sweep) for kind, sweep in self.sweeps.get(dataset, {}).items()]
            sentences += [f"[{dataset}] {text}" if len(self.verdicts) > 1 else text for text in about]
        if any(map(_lacks_fits, self.verdicts.values())):
            # No line of its own, since programs read the verdict from the last one.
            sentences[-1] += " For a narrower interval, use decide: it adds seeds and splits while they help."
        return sentences + (_across(self.cross_dataset) if self.cross_dataset else [])

    def outcomes(self) -> list[Outcome]:
        """Only for one dataset and one control: among several, no single outcome may stand for all."""
        first, *others = self.contrasts()
        about = f"{first.model} against {first.rival} on {first.dataset}"
        return [] if others else [Outcome(str(first.outcome), about)]

    def methods(self) -> list[str]:
        sentences = describe_test(self._verdict_rows()[0])
        if self.cross_dataset:
            ranks = ", and all models by the Friedman test (Demšar 2006)" * bool(
                self.cross_dataset["friedman"]
            )
            sentences.append(
                "Across tables, the first two models were compared by the signed-rank test (Wilcoxon 1945) "
                f"on the tables' means{ranks}."
            )
        return sentences

    def contrasts(self) -> list[Contrast]:
        return [Contrast.from_dict(row) for row in self._verdict_rows()]

    def report_tables(self) -> list[Table]:
        rows, (scores, *others) = self._verdict_rows(), self.tables()
        columns = self._dataset_column() | {
            "rival": "against",
            "mean_difference": "difference",
            "interval": f"{rows[0]['confidence'] * 100:g}% interval",
            "p_value": "Holm p" if len(rows) > 1 else "p",
            "detectable_difference": "detectable",
            "outcome": "outcome",
        }
        return [scores, Table("verdicts", f"The lead of {rows[0]['model']}", rows, columns), *others]

    def _verdict_rows(self) -> list[dict[str, Any]]:
        hybrid, control = self.record.conditions[:2]
        return [
            {"dataset": dataset, "model": hybrid, "rival": rival}
            | {key: value for key, value in verdict.items() if key != "further_controls"}
            for dataset, first in self.verdicts.items()
            for rival, verdict in {control: first, **first["further_controls"]}.items()
        ]

    def _scores(self) -> Table:
        first, metric = self.rows[0], self.metric
        splits = f"{first['n_folds']} folds"
        if (data := self.record.datasets[first["dataset"]]).has_one_test_set:
            repeats = f" × {len(data.splits)} splits" * (len(data.splits) > 1)
            splits = f"one test set of {len(data.splits[0].test):,} rows{repeats}"
        design = f"{splits} × {first['n_seeds']} seed{'s' * (first['n_seeds'] > 1)}"
        columns = self._dataset_column() | {
            "model": "model",
            "n_parameters": "params",
            "n_live_parameters": "live",
        }
        columns |= {f"{metric}_mean": self._heading, f"{metric}_std": "sd"}
        optional = {"pr_auc_mean": "PR-AUC", "brier_mean": "Brier", "ece_mean": "ECE", "n_failed": "failed"}
        columns |= {"false_alarm_rate_mean": "false alarms"} if "false_alarm_rate_mean" in first else {}
        columns |= {
            key: text
            for key, text in optional.items()
            if key not in columns and any(row[key] > 0 for row in self.rows)
        }
        title = f"Test scores over {design}"
        if len(self.verdicts) == 1:
            positives = "" if first["n_positives"] is None else f", {first['n_positives']:,} positive"
            title = f"{first['dataset']}: {first['n_samples']:,} rows{positives}; {design}"
        return Table("scores", title, self.rows, columns | {"train_seconds": "seconds"})

    def _sweep(self, kind: str) -> Table:
        rows = [
            {"dataset": dataset, **row, "shown_level": f"{row['level']:g}"}
            for dataset, sweeps in self.sweeps.items()
            for row in sweeps[kind]["rows"]
        ]
        columns = self._dataset_column() | {"shown_level": kind, f"{self.metric}_mean": self._heading}
        columns |= {"mean_difference": "difference", "p_value": "p", "outcome": "outcome"}
        return Table(
            f"{kind}_sweep", f"The trained hybrid with {kind}, against the exact control", rows, columns
        )

    @property
    def _heading(self) -> str:
        return self._compared.label + ("" if self._compared.higher_is_better else " (lower is better)")

    @property
    def _compared(self) -> Metric:
        return get_metric(None, self.metric_for(next(iter(self.record.datasets))))

    def _dataset_column(self) -> dict[str, str]:
        return {"dataset": "dataset"} if len(self.verdicts) > 1 else {}


def _lacks_fits(verdict: dict[str, Any]) -> bool:
    return verdict["outcome"] == "inconclusive" and not verdict["n_failed"]


def _survival(kind: str, sweep: dict[str, Any]) -> str:
    if not sweep["better_noiseless"]:
        return f"The exact hybrid is not better, so it has no lead to lose to {kind}."
    if sweep["lost_at"] is None:
        return f"The hybrid stays better at every level of {kind} that was tried."
    return f"The hybrid stops being better at {kind} = {sweep['lost_at']:g}."


def _across(tests: dict[str, Any]) -> list[str]:
    left_out = f" ({tests['n_left_out']} left out for failed fits)" if tests["n_left_out"] else ""
    opening = f"Over {tests['n_datasets']} datasets{left_out}"
    if not tests["n_pairs"]:
        return [f"{opening} there is no difference to test."]
    sentences = [
        f"{opening}: Wilcoxon p = {tests['wilcoxon_p']:.2g} (the least possible is "
        f"{tests['wilcoxon_min_p']:.2g}), rank-biserial effect {tests['rank_biserial']:+.2f}."
    ]
    if friedman := tests["friedman"]:
        ending = "so no ranks are told apart"
        if friedman["against_control"]:
            ending = f"critical rank difference {friedman['critical_difference']:.2f}"
        sentences.append(
            f"Friedman test of all models: permutation p = {friedman['decisive_p_value']:.2g}, {ending}."
        )
    return sentences
