"""What `decide` returns, and how it reads as sentences and a table."""

from dataclasses import dataclass
from typing import Any

from hqnn_jax.errors import printable
from hqnn_jax.experiments.analysis.contrasts import Contrast, Outcome
from hqnn_jax.experiments.analysis.result import Result
from hqnn_jax.records.metric import MetricLike
from hqnn_jax.records.scores import get_metric
from hqnn_jax.tables import Table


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
        """For one dataset the answer comes first, and then the table, folded to fit in `width` columns."""
        if len(self.answers) > 1:
            return super().to_text(width)
        sentences = map(printable, self.sentences() + self._fit_notes())
        return "\n".join([*sentences, "", self.tables()[0].to_text(width)]).rstrip()

    def sentences(self) -> list[str]:
        sentences = []
        for dataset, answer in self.answers.items():
            about = sentences_of(answer)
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
        first = self.contrasts()[0]
        about = f"{first.model} against {first.rival} on {first.dataset}"
        return [Outcome(str(first.outcome), about, first.tone)] if len(self.answers) == 1 else []

    def contrasts(self) -> list[Contrast]:
        hybrid, control = self.record.conditions[:2]
        return [
            contrast
            for dataset, answer in self.answers.items()
            for contrast in contrasts_of(answer, dataset, hybrid, control)
        ]

    def methods(self) -> list[str]:
        (dataset, answer), *others = self.answers.items()
        on_one_test_set = self.record.datasets[dataset].has_one_test_set
        sentences = describe_rule(answer, with_context=bool(answer["context"]), bootstrap=on_one_test_set)
        return sentences + [f"The {len(self.answers)} tables share alpha equally."] * bool(others)


def sentences_of(answer: dict[str, Any]) -> list[str]:
    """The answer, and each further model that beats the one on trial."""
    return [
        answer["sentence"],
        *(v["sentence"] for v in answer["context"].values() if v["outcome"] == "worse"),
    ]


def contrasts_of(answer: dict[str, Any], dataset: str, model: str, control: str) -> list[Contrast]:
    against = {control: answer | {"outcome": answer["answer"]}}
    against |= {rival: verdict | {"is_context": True} for rival, verdict in answer["context"].items()}
    return [
        Contrast.from_dict(facts, dataset=dataset, model=model, rival=rival)
        for rival, facts in against.items()
    ]


def describe_rule(answer: dict[str, Any], *, with_context: bool, bootstrap: bool = False) -> list[str]:
    """How an answer comes about, for a paper."""
    level = f"{answer['confidence'] * 100:.4g}%"
    bounds = (
        "The bounds on the lead over the control come from a paired bootstrap of the test rows "
        "(Efron and Tibshirani 1993), with the variance between seeds added."
        if bootstrap
        else "The bounds on the lead over the control are those of the corrected resampled t-test "
        "(Nadeau and Bengio 2003) on each split's mean over seeds, with the correction doubled for the part "
        "of the variance that lies between splits."
    )
    context = (
        "The further models ran on the first pass over the splits with one seed. The lead over them is that "
        "of this pass, and its tests on one table are adjusted together (Holm 1979)."
    )
    return [
        "Splits and seeds were added in rounds, whose sizes depended on the width of the interval and never "
        "on the lead.",
        bounds,
        f"The answer is no if the one-sided {level} upper bound lies below the margin "
        f"({answer['margin']:g}), otherwise yes if the two-sided {level} interval lies above zero, and "
        "otherwise unknown.",
        *[context] * with_context,
    ]
