"""What `suite_study` returns, and how it reads as sentences and tables."""

from dataclasses import dataclass
from typing import Any

from hqnn_jax.experiments.analysis.contrasts import Contrast
from hqnn_jax.experiments.analysis.result import Result
from hqnn_jax.experiments.designs.decide.result import contrasts_of, describe_rule, sentences_of
from hqnn_jax.tables import Table

_ALL = "all tables"


@dataclass(frozen=True, eq=False, repr=False)
class SuiteResult(Result):
    """Several models against their controls on many tables. Everything in it is plain data.

    Attributes:
        rows: One per table and model.
        answers: {model: {table: answer}}, each as `decide` gives it for that table alone.
        counts: {model: {"yes", "no", "unknown", "worse", "yes_at_shared_alpha"}}. "worse" counts each no
            whose interval lies below 0, and the last each yes that stays when the tables share alpha.
        leads: One per model and rival, with the tests across tables. `p_value` is Wilcoxon's, Holm-adjusted.
        ranks: The Friedman test of all models, or None for one table.
    """

    title = "Suite"

    answers: dict[str, dict[str, dict[str, Any]]]
    counts: dict[str, dict[str, int]]
    leads: list[dict[str, Any]]
    ranks: dict[str, Any] | None

    def to_dict(self) -> dict[str, Any]:
        parts = {name: getattr(self, name) for name in ("answers", "counts", "leads", "ranks")}
        return parts | super().to_dict()

    def sentences(self) -> list[str]:
        of_tables = [
            f"[{dataset}] {text}"
            for model, answers in self.answers.items()
            for dataset, answer in answers.items()
            for text in sentences_of(answer)
        ]
        failures = [
            f"[{row['dataset']}] First failure of {row['model']}: {row['failure']}."
            for row in self.rows
            if row["n_failed"]
        ]
        return [*of_tables, *failures, *map(self._count, self.counts), *self._friedman()]

    def tables(self) -> list[Table]:
        counts = [{"model": model, **each} for model, each in self.counts.items()]
        words = {word: word for word in ("model", "yes", "no", "unknown")} | {"worse": "no, and worse"}
        leads = {"model": "model", "rival": "against", "n_ahead": "ahead", "n_behind": "behind"}
        leads |= {"mean_difference": "mean lead", "interval": "interval", "p_value": "Holm p"}
        return [
            Table("counts", "Answers against the control", counts, words),
            Table("leads", "Leads in MCC across tables", self.leads, leads),
        ]

    def report_tables(self) -> list[Table]:
        columns = {"dataset": "table", "model": "model", "n_live_parameters": "params", "n_splits": "splits"}
        columns |= {"n_seeds": "seeds", "mcc_mean": "MCC", "mcc_std": "sd", "n_failed": "failed"}
        return [*self.tables(), Table("scores", "Test scores", self.rows, columns)]

    def contrasts(self) -> list[Contrast]:
        found = []
        for model, answers in self.answers.items():
            leads = [row for row in self.leads if row["model"] == model]
            for dataset, answer in answers.items():
                found += contrasts_of(answer, dataset, model, leads[0]["rival"])
            if len(answers) > 1:
                found += [
                    Contrast.from_dict(row | {"is_context": row is not leads[0]}, dataset=_ALL)
                    for row in leads
                ]
        return found

    def methods(self) -> list[str]:
        answers = next(iter(self.answers.values()))
        return [
            *describe_rule(next(iter(answers.values())), with_context=True),
            "Each table was judged alone, with no adjustment for the number of tables.",
            "Across tables, each model was compared with each rival by the signed-rank test "
            f"(Wilcoxon 1945) on the tables' mean leads, adjusted over all {len(self.leads)} tests "
            "(Holm 1979), and all models by the Friedman and Nemenyi tests (Demšar 2006).",
        ]

    def _count(self, model: str) -> str:
        count, lead = self.counts[model], next(row for row in self.leads if row["model"] == model)
        sentence = (
            f"Does {model} gain on its control? Yes on {count['yes']} of {len(self.answers[model])} tables, "
            f"no on {count['no']} and unknown on {count['unknown']}."
        )
        if len(self.answers[model]) == 1:
            return sentence
        if count["yes"]:
            sentence += f" With alpha shared among the tables, it is yes on {count['yes_at_shared_alpha']}."
        if lead["n_pairs"]:
            sentence += (
                f" Its mean lead is {lead['mean_difference']:+.3f} MCC "
                f"(Wilcoxon test over the tables, Holm-adjusted p = {lead['p_value']:.2g})."
            )
        return sentence

    def _friedman(self) -> list[str]:
        if self.ranks is None:
            return []
        ranks, distance = self.ranks["average_ranks"], self.ranks["critical_difference"]
        order = ", ".join(f"{name} {ranks[name]:.1f}" for name in sorted(ranks, key=ranks.get))
        ending = f"critical difference {distance:.1f}" if distance else "so no ranks are told apart"
        return [f"Average ranks: {order} (Friedman test p = {self.ranks['p_value']:.2g}, {ending})."]
