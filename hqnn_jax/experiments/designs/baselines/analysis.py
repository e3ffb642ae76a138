"""Reading a record as a table of baselines, with a verdict on the one model that is not among them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from hqnn_jax.experiments.analysis.contrasts import Contrast, Outcome
from hqnn_jax.experiments.analysis.ranking import Ranking, Row, check_rankable, unscored
from hqnn_jax.experiments.analysis.result import Analysis, Result
from hqnn_jax.experiments.analysis.verdict import DEFAULT_MARGIN, Rule, Verdict, describe_test, judge
from hqnn_jax.records.record import Record
from hqnn_jax.tables import Table


@dataclass(frozen=True, eq=False, repr=False)
class BaselineResult(Result):
    """Baselines and a model, best first.

    Attributes:
        rows: `rank`, `model`, `mean`, `std`, `fold_scores` and `skipped` (the reason why there is no score).
        metric: What ranks them.
        model_name: The row of the model on trial, or None.
        beats_classical: Whether its mean is ahead of every baseline's. It is no test.
        verdict: The `outcome`, its `sentence`, and under `against` the verdict against each baseline.
    """

    title = "Baselines"

    metric: str
    model_name: str | None
    beats_classical: bool | None
    verdict: dict[str, Any] | None

    @property
    def best_classical(self) -> Row | None:
        """The row of the best baseline that ran."""
        return next((row for row in self.rows if row["rank"] and row["model"] != self.model_name), None)

    def to_dict(self) -> dict[str, Any]:
        names = ("metric", "model_name", "beats_classical", "verdict")
        return super().to_dict() | {name: getattr(self, name) for name in names}

    def tables(self) -> list[Table]:
        against = self.verdict["against"] if self.verdict else {}
        columns = {"rank": "", "model": "model", "mean": "mean", "std": "sd", "train_seconds": "seconds"}
        if against:
            columns |= {"lead": f"lead of {self.model_name}", "p_value": "Holm p", "outcome": "outcome"}
        rows = [row | _test_columns(against.get(row["model"])) for row in self.rows if row["rank"]]
        skipped = [row for row in self.rows if row["skipped"]]
        tables = [
            Table("scores", Ranking(self.record, self.metric).title, rows, columns),
            Table("skipped", "Not ranked", skipped, {"model": "model", "skipped": "reason"}),
        ]
        return [table for table in tables if table.rows]

    def sentences(self) -> list[str]:
        ranking, best = Ranking(self.record, self.metric), self.best_classical
        sentences = [self.verdict["sentence"]] if self.verdict else []
        if best is not None:
            sentences.append(
                f"The best baseline is {best['model']}, with a mean {ranking.label} of {best['mean']:.4g}."
            )
        elif not self.verdict:
            sentences.append("No baseline could run.")
        if ranking.n_rows < len(ranking.data.y):
            kind = "random" if ranking.data.task == "regression" else "stratified"
            sentences.append(
                f"Every model ran on a {kind} subsample: {ranking.n_rows:,} of {len(ranking.data.y):,} rows."
            )
        return sentences

    def outcomes(self) -> list[Outcome]:
        about = f"{self.model_name} against every baseline"
        return [Outcome(self.verdict["outcome"], about)] if self.verdict else []

    def contrasts(self) -> list[Contrast]:
        [dataset], against = self.record.datasets, self.verdict["against"] if self.verdict else {}
        return [
            Contrast.from_dict(verdict, dataset=dataset, model=str(self.model_name), rival=rival)
            for rival, verdict in against.items()
        ]

    def methods(self) -> list[str]:
        against = list(self.verdict["against"].values()) if self.verdict else []
        return describe_test(against[0]) if against else []

    def metric_for(self, dataset: str) -> str:
        return self.metric

    def leading_conditions(self) -> list[str]:
        ran = [row["model"] for row in self.rows if row["model"] in self.record.conditions]
        return sorted(ran, key=lambda name: name != self.model_name)


@dataclass(frozen=True, kw_only=True)
class BaselineTable(Analysis):
    """The analysis of `baseline`. Every condition but `model` is a baseline.

    `skipped` gives the reason for each one that was left out of the experiment.
    """

    metric: str
    model: str | None = None
    skipped: Mapping[str, str] = field(default_factory=dict)
    alpha: float = 0.05
    margin: float | None = None

    def __post_init__(self) -> None:
        Rule(alpha=self.alpha, margin=DEFAULT_MARGIN if self.margin is None else self.margin)

    def check(self, experiment: Any) -> None:
        check_rankable(experiment, self.metric)

    def read(self, record: Record) -> BaselineResult:
        ranking = Ranking(record, self.metric)
        # The model comes last, so that it is listed below a baseline that it only ties with.
        names = sorted(record.conditions, key=lambda name: name == self.model)
        ran = [{"model": name, **ranking.scores(name)} for name in names]
        left_out = [{"model": name, **unscored(reason)} for name, reason in self.skipped.items()]
        rows = ranking.best_first(ran + left_out)
        own = next((row for row in rows if row["model"] == self.model), None)
        if own is None:
            return BaselineResult(record, rows, self.metric, None, None, None)
        rivals = [row for row in rows if row is not own and row["rank"]]
        if own["skipped"] or not rivals:
            reason = f"{self.model} has no score ({own['skipped']})" if own["skipped"] else "no baseline ran"
            ahead, verdict = False, Verdict("inconclusive", reason, {"against": {}})
        else:
            ahead = own["rank"] < rivals[0]["rank"]
            verdict = self._judged(ranking, own, rivals, n_skipped=len(rows) - len(rivals) - 1)
        return BaselineResult(record, rows, self.metric, self.model, ahead, verdict.to_dict())

    def _judged(self, ranking: Ranking, own: Row, rivals: list[Row], n_skipped: int) -> Verdict:
        pairs = [ranking.pair(own, rival, (own["model"], rival["model"])) for rival in rivals]
        verdicts = judge(pairs, Rule(alpha=self.alpha, margin=self._margin(ranking, rivals[0])))
        against = {rival["model"]: verdict.to_dict() for rival, verdict in zip(rivals, verdicts, strict=True)}
        # The least favourable outcome stands, told by the strongest baseline that gives it.
        order = ["worse", "inconclusive", "equivalent", "better"]
        deciding = min(verdicts, key=lambda verdict: order.index(verdict.outcome))
        n_beaten = sum(verdict.outcome == "better" for verdict in verdicts)
        count = f"The test puts it ahead of {n_beaten} of the {len(rivals)} baselines that ran"
        ending = f"; {n_skipped} did not run" if n_skipped else ""
        return Verdict(deciding.outcome, f"{deciding.reason}. {count}{ending}", {"against": against})

    def _margin(self, ranking: Ranking, best: Row) -> float:
        """An error in the target's units has no fixed scale, so its margin is a share of the best one."""
        if self.margin is not None:
            return self.margin
        has_units = ranking.data.task == "regression" and ranking.sign < 0
        return (
            max(float(f"{DEFAULT_MARGIN * best['mean']:.2g}"), math.ulp(0)) if has_units else DEFAULT_MARGIN
        )


def _test_columns(verdict: dict[str, Any] | None) -> Row:
    if verdict is None:
        return dict.fromkeys(("lead", "p_value", "outcome"))
    return {"lead": verdict["mean_difference"], "p_value": verdict["p_value"], "outcome": verdict["outcome"]}
