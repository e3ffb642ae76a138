"""What a comparison returns, and how it reads as plain data, sentences and tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

from hqnn_jax.circuits.processor import routing_sentence
from hqnn_jax.errors import printable
from hqnn_jax.experiments.analysis.result import Result
from hqnn_jax.experiments.analysis.sizing import Plan
from hqnn_jax.experiments.analysis.summaries import Row, failure_sentence, fit_scores, heading
from hqnn_jax.records.scores import MetricLike, get_metric
from hqnn_jax.tables import Table
from hqnn_jax.verdicts.contrasts import Contrast, Outcome
from hqnn_jax.verdicts.pooling import PooledLead, ranks_sentence
from hqnn_jax.verdicts.verdict import Verdict

_ANSWERS = ("yes", "no", "unknown")
_MOST_WINNERS = 3


@dataclass(frozen=True)
class Trial:
    """One model on one dataset: against its control, its further controls and its context.

    `plan` is that of a design that grew in rounds. `sweeps` has an entry for "noise" and for "shots".
    `chosen` has, for the model and its control, how often each candidate won. `routing` has an
    entry for each circuit that ran on a named device.
    """

    verdict: Verdict
    further: Sequence[Verdict]
    context: Sequence[Verdict]
    plan: Plan | None
    sweeps: Mapping[str, Row]
    chosen: Mapping[str, Mapping[str, int]]
    routing: Sequence[Row]

    @property
    def verdicts(self) -> list[Verdict]:
        return [self.verdict, *self.further, *self.context]

    def to_dict(self) -> Row:
        verdict, plan = self.verdict, self.plan
        is_open = verdict.answer == "unknown" and not verdict.obstacle
        return verdict.to_dict() | {
            "stopped": plan and (plan.reason_to_stop(verdict.lead) or "max_fits"),
            "fits_to_settle": plan.fits_to_settle(verdict.lead) if plan and is_open else None,
            "chosen": self.chosen,
            "routing": self.routing,
            "further_controls": {each.question.rival: each.to_dict() for each in self.further},
            "context": {each.question.rival: each.to_dict() for each in self.context},
        }

    def sentences(self) -> list[str]:
        """Of the context, only a rival that is better than the model gets one."""
        told = [self.verdict, *self.further, *(each for each in self.context if each.outcome == "worse")]
        return [each.sentence for each in told] + [_survival(*sweep) for sweep in self.sweeps.items()]


@dataclass(frozen=True, eq=False, repr=False)
class ComparisonResult(Result):
    """Models against their controls. `rows` has one dict for each dataset and condition.

    Attributes:
        ranks: The Friedman test of three conditions or more over the datasets, or None.
        by_model: Whether `answers` and `sweeps` go by model first, as they do where `pairs` were named.
    """

    title: ClassVar[str] = "Comparison"

    deciding_metric: MetricLike
    trials: Sequence[Trial]
    pooled: Sequence[PooledLead]
    ranks: Row | None
    by_model: bool = False

    @cached_property
    def answers(self) -> dict[str, Any]:
        """{dataset: verdict against the control}. The others are in "further_controls" and "context"."""
        return self._keyed({trial.verdict.question: trial.to_dict() for trial in self.trials})

    @property
    def verdicts(self) -> dict[str, Any]:
        """The same as `answers`."""
        return self.answers

    @property
    def sweeps(self) -> dict[str, Any]:
        """{dataset: {"noise" or "shots": {"better_noiseless", "lost_at", "rows", ...}}}."""
        return self._keyed({trial.verdict.question: trial.sweeps for trial in self.trials if trial.sweeps})

    @property
    def leads(self) -> list[Row]:
        """For each model and rival, the lead pooled over the datasets, with its tests."""
        return [each.to_dict() for each in self.pooled]

    @property
    def cross_dataset(self) -> Row | None:
        """The first of `leads`, with `ranks` as "friedman"; None for one dataset."""
        lead, n_all = self.leads[0], len(self.record.datasets)
        counts = {"n_datasets": lead["n_tables"], "n_left_out": n_all - lead["n_tables"]}
        return lead | counts | {"friedman": self.ranks} if n_all > 1 else None

    @property
    def counts(self) -> dict[str, dict[str, int]]:
        """{model: how often each answer came}, and how often "worse" and "yes_at_shared_alpha"."""
        counts = {}
        for model, trials in self._by_model().items():
            verdicts = [trial.verdict for trial in trials]
            shared = [replace(each, alpha=each.alpha * each.n_tables / len(trials)) for each in verdicts]
            counts[model] = {word: sum(each.answer == word for each in verdicts) for word in _ANSWERS} | {
                "worse": sum(each.outcome == "worse" for each in verdicts),
                "yes_at_shared_alpha": sum(each.answer == "yes" for each in shared),
            }
        return counts

    @property
    def metric(self) -> str:
        """The name of the score that decided, as in the keys of `rows`."""
        return get_metric(None, self.deciding_metric).name

    def metric_for(self, dataset: str) -> MetricLike:
        return self.deciding_metric

    def to_dict(self) -> dict[str, Any]:
        parts = ("answers", "verdicts", "counts", "leads", "ranks", "cross_dataset", "sweeps")
        return {name: getattr(self, name) for name in parts} | super().to_dict()

    def to_text(self, width: int | None = None) -> str:
        """As for any result; but the one answer that rounds were run for comes first."""
        if len(self.trials) > 1 or not self.trials[0].plan:
            return super().to_text(width)
        sentences = "\n".join(map(printable, self.sentences() + self.fit_notes()))
        tables = [*self.tables(), *self._winners()]
        return "\n\n".join([sentences, *(table.to_text(width) for table in tables)]).rstrip()

    def sentences(self) -> list[str]:
        several = len(self.record.datasets) > 1
        about = [(row["dataset"], failure_sentence(row)) for row in self.rows if row["n_failed"]]
        about += [
            (trial.verdict.question.dataset, text) for trial in self.trials for text in trial.sentences()
        ]
        sentences = [f"[{dataset}] {text}" if several else text for dataset, text in about]
        if any(_lacks_fits(trial) for trial in self.trials):
            # No line of its own, since programs read the verdict from the last one.
            sentences[-1] += " For a narrower interval, use decide: it adds seeds and splits while they help."
        return sentences + self._across_tables() * several

    def outcomes(self) -> list[Outcome]:
        """Only for one question: among several, no single answer may stand for all."""
        trial, *others = self.trials
        dataset, model, rival = trial.verdict.question
        about = f"{model} against {rival} on {dataset}"
        return [] if others or trial.further else [Outcome.of(trial.verdict.answer, about)]

    def contrasts(self) -> list[Contrast]:
        found = []
        for model, trials in self._by_model().items():
            context = [each.question.rival for each in trials[0].context]
            found += [
                each.contrast(is_context=each.question.rival in context)
                for trial in trials
                for each in trial.verdicts
            ]
            # The pooled lead of an error is in another unit than the tables' leads.
            if len(trials) > 1 and trials[0].verdict.metric.higher_is_better:
                own = (each for each in self.pooled if each.question.model == model)
                found += [each.contrast(is_context=each.question.rival in context) for each in own]
        return found

    def methods(self) -> list[str]:
        trial, several = self.trials[0], len(self.record.datasets) > 1
        sentences = trial.verdict.methods()
        if trial.plan:
            sentences.append(
                "Splits and seeds were added in rounds, whose sizes depended on the width of the interval "
                "and never on the lead."
            )
        if trial.context:
            sentences.append(
                "The lead over each further model is that on the splits and seeds that both have, and these "
                "tests on one table were adjusted together (Holm 1979)."
            )
        if trial.sweeps:
            sentences.append(
                "Each level of a sweep was judged against the control, and they share alpha equally."
            )
        if trial.routing:
            sentences.append(
                "Qiskit's transpiler placed each circuit on the device, whose gate errors, relaxation and "
                f"readout errors were simulated. {routing_sentence(trial.routing)}"
            )
        if several and trial.verdict.n_tables == 1:
            sentences.append("Each table was judged alone, with no adjustment for the number of tables.")
        if several:
            holm = f", adjusted over all {len(self.pooled)} tests (Holm 1979)" * (len(self.pooled) > 1)
            ranked = ", and all models by the Friedman and Nemenyi tests (Demšar 2006)" * bool(self.ranks)
            sentences.append(
                "Across tables, each model was compared with each rival by the signed-rank test "
                f"(Wilcoxon 1945) on the tables' mean leads{holm}{ranked}."
            )
        return sentences

    def tables(self) -> list[Table]:
        kinds = dict.fromkeys(kind for trial in self.trials for kind in trial.sweeps)
        tables = [self._counts() if self.by_model else self._scores(), *map(self._sweep, kinds)]
        if len(self.record.datasets) > 1:
            columns = {"model": "model", "rival": "against", "n_ahead": "ahead", "n_behind": "behind"}
            columns |= {"mean_difference": "mean lead", "interval": "interval", "p_value": "Holm p"}
            tables.append(Table("leads", "Leads across tables", self.leads, columns))
        return tables

    def report_tables(self) -> list[Table]:
        first, *others = self.tables()
        rows = [each.question._asdict() | each.to_dict() for trial in self.trials for each in trial.verdicts]
        columns = self._dataset_column() | ({"model": "model"} if self.by_model else {})
        columns |= {"rival": "against", "mean_difference": "lead"}
        columns |= {"interval": f"{rows[0]['confidence'] * 100:.4g}% interval", "p_value": "adjusted p"}
        columns |= {"detectable_difference": "detectable", "answer": "answer"}
        tables = [first, Table("verdicts", "The lead over each rival", rows, columns), *others]
        if self.ranks:
            p_values = {entry["model"]: entry["p_holm"] for entry in self.ranks["against_control"]}
            rows = [
                {"model": model, "average_rank": rank, "p_holm": p_values.get(model)}
                for model, rank in self.ranks["average_ranks"].items()
            ]
            columns = {
                "model": "model",
                "average_rank": "average rank",
                "p_holm": "Holm p against the control",
            }
            tables.append(Table("ranks", "Ranks over datasets", rows, columns))
        return [*tables, *[self._scores()] * self.by_model, fit_scores(self.record, self.deciding_metric)]

    def _by_model(self) -> dict[str, list[Trial]]:
        trials: dict[str, list[Trial]] = {}
        for trial in self.trials:
            trials.setdefault(trial.verdict.question.model, []).append(trial)
        return trials

    def _keyed(self, values: Mapping[Any, Any]) -> dict[str, Any]:
        by_model: dict[str, Any] = {}
        for (dataset, model, _), value in values.items():
            by_model.setdefault(model, {})[dataset] = value
        return by_model if self.by_model else next(iter(by_model.values()), {})

    def _across_tables(self) -> list[str]:
        """These end with each model's pooled lead over its control."""
        n_shared, n_tables = self.trials[0].verdict.n_tables, len(self.record.datasets)
        widened = f"The intervals are widened, so that all {n_shared} tables hold together."
        sentences = [widened] if n_shared > 1 else []
        sentences += [ranks_sentence(self.ranks)] if self.ranks else []
        for model, count in self.counts.items():
            yes, no, unknown = (count[word] for word in _ANSWERS)
            tally = f"yes on {yes} of {n_tables} tables, no on {no} and unknown on {unknown}"
            if count["yes"] and n_shared == 1:
                tally += f"; with alpha shared among the tables, yes on {count['yes_at_shared_alpha']}"
            pooled = next(each for each in self.pooled if each.question.model == model)
            sentences.append(f"The answer for {pooled.verdicts[0].names[0]} is {tally}.")
            sentences.append(pooled.sentence(adjusted=len(self.pooled) > 1))
        return sentences

    def _scores(self) -> Table:
        first, label = self.rows[0], heading(self.deciding_metric)
        title, columns = "Test scores", self._dataset_column() | {"model": "model"}
        if len(self.record.datasets) == 1:
            positives = "" if first["n_positives"] is None else f", {first['n_positives']:,} positive"
            title = f"{first['dataset']}: {first['n_samples']:,} rows{positives}"
        if len({(row["n_splits"], row["n_seeds"]) for row in self.rows}) > 1 or self.trials[0].plan:
            columns |= {
                "n_live_parameters": "params",
                "n_splits": "splits",
                "n_seeds": "seeds",
                "mean": label,
            }
            if not self.by_model:
                columns |= {
                    "hybrid_lead": f"{self.trials[0].verdict.question.model}'s lead",
                    "interval": "interval",
                }
            optional = {"n_failed": "failed"}
        else:
            title += f"; {self._design(first)}"
            columns |= {"n_parameters": "params", "n_live_parameters": "live", "mean": label, "std": "sd"}
            optional = {"pr_auc_mean": "PR-AUC", "brier_mean": "Brier", "ece_mean": "ECE"}
            optional |= {"n_failed": "failed", "train_seconds": "seconds"}
            optional.pop(f"{self.metric}_mean", None)
        columns |= {"false_alarm_rate_mean": "false alarms"} if "false_alarm_rate_mean" in first else {}
        columns |= {key: text for key, text in optional.items() if any(row[key] > 0 for row in self.rows)}
        return Table("scores", title, self.rows, columns)

    def _winners(self) -> list[Table]:
        rows = [
            {"model": model, "won": f"{count} of {sum(wins.values())}", "candidate": name}
            for model, wins in self.trials[0].chosen.items()
            for name, count in list(wins.items())[:_MOST_WINNERS]
            if count
        ]
        columns = {key: key for key in ("model", "won", "candidate")}
        return [Table("winners", "Chosen most often", rows, columns)] if rows else []

    def _design(self, row: Row) -> str:
        splits, data = f"{row['n_splits']} folds", self.record.datasets[row["dataset"]]
        if data.has_one_test_set:
            splits = f"one test set of {len(data.splits[0].test):,} rows"
            splits += f" × {row['n_splits']} splits" * (row["n_splits"] > 1)
        return f"{splits} × {row['n_seeds']} seed{'s' * (row['n_seeds'] > 1)}"

    def _counts(self) -> Table:
        rows = [{"model": model, **each} for model, each in self.counts.items()]
        columns = {word: word for word in ("model", *_ANSWERS)} | {"worse": "no, and worse"}
        return Table("counts", "Answers against the control", rows, columns)

    def _sweep(self, kind: str) -> Table:
        rows = [
            {**trial.verdict.question._asdict(), **row, "shown_level": f"{row['level']:g}"}
            for trial in self.trials
            for row in trial.sweeps.get(kind, {"rows": ()})["rows"]
        ]
        columns = self._dataset_column() | ({"model": "model"} if self.by_model else {})
        columns |= {"shown_level": kind, f"{self.metric}_mean": heading(self.deciding_metric)}
        columns |= {"mean_difference": "lead", "interval": "interval", "answer": "answer"}
        return Table(
            f"{kind}_sweep", f"The trained hybrid with {kind}, against the exact control", rows, columns
        )

    def _dataset_column(self) -> dict[str, str]:
        return {"dataset": "dataset"} if len(self.record.datasets) > 1 else {}


def _lacks_fits(trial: Trial) -> bool:
    return not trial.plan and trial.verdict.answer == "unknown" and not trial.verdict.n_failed


def _survival(kind: str, sweep: Row) -> str:
    if not sweep["better_noiseless"]:
        return f"The exact hybrid is not better, so it has no lead to lose to {kind}."
    if not sweep["better_at_shared_alpha"]:
        n_levels = len(sweep["rows"])
        return f"The exact hybrid's lead is too small to test at {n_levels} levels of {kind}; use fewer."
    if sweep["lost_at"] is None:
        return f"The hybrid stays better at every level of {kind} that was tried."
    return f"The hybrid stops being better at {kind} = {sweep['lost_at']:g}."
