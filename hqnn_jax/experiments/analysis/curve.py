"""The scores and leads along a curve. The verdicts of one curve share alpha."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from hqnn_jax.errors import joined
from hqnn_jax.experiments.analysis.choices import times_chosen
from hqnn_jax.experiments.analysis.comparison import check_folds
from hqnn_jax.experiments.analysis.judging import judge
from hqnn_jax.experiments.analysis.result import Analysis, Result, SizeCurve
from hqnn_jax.experiments.analysis.scored import Scored
from hqnn_jax.experiments.analysis.summaries import Row, failure_sentence, fit_scores, heading, score_row
from hqnn_jax.records.record import Record
from hqnn_jax.records.scores import MetricLike, get_metric
from hqnn_jax.tables import Table
from hqnn_jax.verdicts.contrasts import Contrast, OutcomeGrid
from hqnn_jax.verdicts.verdict import Question, Rule, Verdict, describe_bounds

_UNITS = {"params": "live parameters", "rows": "training rows"}


def at_size(name: str, size: int, over: str) -> str:
    """What a record calls a model with so many qubits, or a table with so many training rows."""
    return f"{name} {size}" if over == "params" else f"{name}, {size} rows"


@dataclass(frozen=True, kw_only=True)
class Curve(Rule, Analysis):
    """The analysis of `curve`. Over "params" a size is a pair of conditions, and over "rows" a dataset."""

    table: str
    over: str
    sizes: Sequence[int]

    def deciding_metric(self) -> MetricLike | None:
        return self.metric

    def table_of(self, dataset: str) -> str:
        return self.table

    def check(self, experiment: Any) -> None:
        check_folds(experiment.splits)

    def read(self, record: Record) -> "CurveResult":
        metric, by_rows = self.metric_of(record), self.over == "rows"
        judged = replace(
            record,
            datasets={name: replace(d, trains_on_samples=by_rows) for name, d in record.datasets.items()},
        )
        rows = [
            score_row(record, data, name, metric) for data in record.datasets for name in record.conditions
        ]
        size_of = {at_size(self.table, size, "rows"): size for size in self.sizes}
        points = [self._point(judged, row, size_of.get(row["dataset"])) for row in rows]
        if by_rows:
            model, *rivals = record.conditions
            families = [[Question(name, model, rival) for rival in rivals] for name in record.datasets]
        else:
            pairs = ([at_size(role, size, "params") for role in ("hybrid", "control")] for size in self.sizes)
            families = [[Question(self.table, *pair)] for pair in pairs]
        verdicts = [
            each for family in families for each in judge(judged, family, self, n_tables=len(families))
        ]
        smallest = None if by_rows else self._smallest_control(record, points)
        return CurveResult(record, rows, self, metric, points, verdicts, smallest)

    def _point(self, record: Record, row: Row, n_rows: int | None) -> Row:
        dataset, name, metric = row["dataset"], row["model"], self.metric_of(record)
        own = Scored.of(record, dataset, name, metric, record.extent(dataset, name)).lead_over(0.0)
        interval = sorted(
            get_metric(None, metric).sign * end for end in own.interval(self.alpha / len(self.sizes))
        )
        role = name if self.over == "rows" else "hybrid" if name.startswith("hybrid") else "control"
        return {
            "x": n_rows if self.over == "rows" else row["n_live_parameters"] or 0,
            "model": role,
            "mean": row["mean"],
            "interval": interval,
            "dataset": dataset,
            "condition": name,
            "chosen": times_chosen(record, dataset, name),
        }

    def _smallest_control(self, record: Record, points: list[Row]) -> Verdict | None:
        """The hybrid with the best mean, against the smallest control within the margin of that mean."""
        hybrids, controls = (
            [each for each in points if each["model"] == role] for role in ("hybrid", "control")
        )
        sign = get_metric(None, self.metric_of(record)).sign
        best = max(hybrids, key=lambda each: sign * each["mean"])["condition"]
        for control in sorted(controls, key=lambda each: each["x"]):
            question = Question(self.table, best, control["condition"])
            [verdict] = judge(record, [question], self, n_tables=len(controls))
            if verdict.lead.mean < verdict.margin:
                return verdict
        return None


@dataclass(frozen=True, eq=False, repr=False)
class CurveResult(Result):
    """`points` has each model's `mean` and `interval` at each `x`, and `leads` the verdict at each size."""

    title: ClassVar[str] = "Curve"

    analysis: Curve
    deciding_metric: MetricLike
    points: list[Row]
    verdicts: Sequence[Verdict]
    nearest: Verdict | None

    def size_curve(self) -> SizeCurve:
        return SizeCurve(self.analysis.table, self.unit, self.points, self.leads)

    @property
    def unit(self) -> str:
        return _UNITS[self.analysis.over]

    @property
    def leads(self) -> list[Row]:
        return [self._lead(verdict) for verdict in self.verdicts]

    @property
    def smallest_control(self) -> Row | None:
        """Over params: the smallest control within the margin of the best hybrid, with its size as `x`."""
        if self.nearest is None:
            return None
        lead = self._lead(self.nearest)
        return lead | {"x": lead["rival_x"], "hybrid_x": lead["x"]}

    def metric_for(self, dataset: str) -> MetricLike:
        return self.deciding_metric

    def to_dict(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in ("points", "leads", "smallest_control")}
        return {"over": self.analysis.over, **own} | super().to_dict()

    def contrasts(self) -> list[Contrast]:
        return [replace(verdict.contrast(), sentence=None) for verdict in self.verdicts]

    def leading_grids(self) -> list[OutcomeGrid]:
        return []

    def tables(self) -> list[Table]:
        level, score = f"{self.leads[0]['confidence'] * 100:.4g}% interval", heading(self.deciding_metric)
        points = sorted(self.points, key=lambda each: (each["model"] != "hybrid", each["model"], each["x"]))
        of_points = {"model": "model", "x": self.unit, "mean": score, "interval": level}
        of_leads = {"x": self.unit, "rival": "against", "mean_difference": "lead", "interval": level}
        return [
            Table("points", f"{self.analysis.table}: test scores", points, of_points),
            Table("leads", "The hybrid's lead at each size", self.leads, of_leads | {"answer": "answer"}),
        ]

    def report_tables(self) -> list[Table]:
        return [*self.tables(), fit_scores(self.record, self.deciding_metric)]

    def sentences(self) -> list[str]:
        sentences = [failure_sentence(row) for row in self.rows if row["n_failed"]]
        for rival in dict.fromkeys(lead["rival"] for lead in self.leads):
            sizes: dict[str, list[str]] = {}
            for lead in (each for each in self.leads if each["rival"] == rival):
                sizes.setdefault(lead["answer"], []).append(f"{lead['x']:,}")
            answers = "; ".join(f"{answer} at {joined(own)}" for answer, own in sizes.items())
            about = f"{self.verdicts[0].margin:g} over {'its control' if rival == 'control' else rival}"
            sentences.append(f"Does the hybrid gain {about}? By {self.unit}: {answers}.")
        obstacles = ((lead["x"], each.obstacle) for lead, each in zip(self.leads, self.verdicts, strict=True))
        sentences += [f"At {x:,}, {obstacle}." for x, obstacle in obstacles if obstacle]
        return sentences + [self._about_smallest()] * (self.analysis.over == "params")

    def methods(self) -> list[str]:
        first, sizes = self.verdicts[0], joined(f"{size:,}" for size in self.analysis.sizes)
        sentences = [
            f"The hybrids had {sizes} qubits, each with controls of its size, and a further control was one "
            "unit wide."
        ]
        if self.analysis.over == "rows":
            sentences = [
                f"Each split was trained on nested, stratified samples of {sizes} of its training rows, "
                "validation rows included, and always scored on the same test rows. For a sample of n out "
                "of N rows, the correction used the ratio of test rows to N, times (1 + n/N)/2."
            ]
        rule = replace(first, n_tables=1).methods()[1:]
        shared = f"The {len(self.analysis.sizes)} sizes share the level of the tests equally."
        return [*sentences, describe_bounds(first.lead), *rule, shared]

    def _lead(self, verdict: Verdict) -> Row:
        dataset, model, rival = verdict.question
        at = {each["condition"]: each for each in self.points if each["dataset"] == dataset}
        return {
            "x": at[model]["x"],
            "rival": at[rival]["model"],
            "rival_x": at[rival]["x"],
        } | verdict.to_dict()

    def _about_smallest(self) -> str:
        found, verdict = self.smallest_control, self.nearest
        if found is None or verdict is None:
            return f"No control comes within {self.verdicts[0].margin:g} of the best hybrid's mean."
        certainty = "settles that" if verdict.answer == "no" else "is too wide to settle that"
        return (
            f"The smallest control whose mean comes within {verdict.margin:g} of the best hybrid's "
            f"({found['hybrid_x']:,} parameters) has {found['x']:,}. The hybrid's lead over it is "
            f"{verdict.numbers}, which {certainty}."
        )
