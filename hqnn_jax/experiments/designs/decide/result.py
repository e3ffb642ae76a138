"""What `decide` returns, and how it reads as sentences and a table."""

from dataclasses import dataclass
from typing import Any

from hqnn_jax.errors import printable
from hqnn_jax.experiments.analysis.result import Contrast, Outcome, Result
from hqnn_jax.records.metric import MetricLike
from hqnn_jax.records.scores import get_metric
from hqnn_jax.tables import Table

_COLOURS = {"yes": "better", "no": "worse"}


@dataclass(frozen=True, eq=False, repr=False)
class DecisionResult(Result):
    """Whether a hybrid gains the margin over its control. Everything in it is plain data.

    Attributes:
        rows: One per dataset and model, with the hybrid's lead over that model.
        answers: {dataset: {"answer", "sentence", "mean_difference", "interval", "upper_bound", ...}}.
            The verdicts against the further models are under "context".
        metric: The score that decided.
    """

    title = "Decision"

    answers: dict[str, dict[str, Any]]
    metric: MetricLike

    def metric_for(self, dataset: str) -> MetricLike:
        return self.metric

    def to_dict(self) -> dict[str, Any]:
        return {"answers": self.answers} | super().to_dict()

    def to_text(self, width: int | None = None) -> str:
        """The answers, and then the table, folded to fit in `width` columns."""
        sentences = map(printable, self.sentences() + self._fit_notes())
        return "\n".join([*sentences, "", self.tables()[0].to_text(width)]).rstrip()

    def sentences(self) -> list[str]:
        sentences = []
        for dataset, answer in self.answers.items():
            about = [answer["sentence"]]
            about += [v["sentence"] for v in answer["context"].values() if v["outcome"] == "worse"]
            about += [
                f"First failure of {row['model']}: {row['failure']}."
                for row in self.rows
                if row["dataset"] == dataset and row["n_failed"]
            ]
            sentences += [f"[{dataset}] {text}" if len(self.answers) > 1 else text for text in about]
        if len(self.answers) > 1:
            sentences.append(f"The intervals are widened, so that all {len(self.answers)} hold together.")
        return sentences

    def tables(self) -> list[Table]:
        first, metric = self.rows[0], get_metric(None, self.metric)
        title, columns = "Test scores", {"dataset": "dataset"}
        if len(self.answers) == 1:
            positives = "" if first["n_positives"] is None else f", {first['n_positives']:,} positive"
            title, columns = f"{first['dataset']}: {first['n_samples']:,} rows{positives}", {}
        columns |= {"model": "model", "n_live_parameters": "params", "n_splits": "splits", "n_seeds": "seeds"}
        columns |= {
            f"{metric.name}_mean": metric.label,
            "hybrid_lead": "hybrid's lead",
            "interval": "interval",
        }
        if any(row["n_failed"] for row in self.rows):
            columns["n_failed"] = "failed"
        return [Table("scores", title, self.rows, columns)]

    def outcomes(self) -> list[Outcome]:
        hybrid, control = self.record.conditions[:2]
        return [
            Outcome(
                answer["answer"], f"{hybrid} against {control} on {dataset}", _COLOURS.get(answer["answer"])
            )
            for dataset, answer in self.answers.items()
        ]

    def contrasts(self) -> list[Contrast]:
        hybrid, control = self.record.conditions[:2]
        return [
            Contrast.from_dict(facts, dataset=dataset, model=hybrid, rival=rival)
            for dataset, answer in self.answers.items()
            for rival, facts in {control: answer, **answer["context"]}.items()
        ]
