"""Reading a record as a search: a ranking, a winner if the folds show one, and a fair score."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from hqnn_jax.errors import InputError, check_choice
from hqnn_jax.experiments.analysis.judging import judge
from hqnn_jax.experiments.analysis.result import Analysis, Result
from hqnn_jax.experiments.analysis.summaries import (
    Row,
    best_first,
    mean,
    ranked_row,
    ranking_title,
    spread,
    unscored,
)
from hqnn_jax.experiments.designs.ranking import check_rankable
from hqnn_jax.experiments.spec.experiment import Condition
from hqnn_jax.findings import Finding
from hqnn_jax.records.choosing import best_trial
from hqnn_jax.records.record import FitKey, Record
from hqnn_jax.records.scores import get_metric, score
from hqnn_jax.settings import rebuild
from hqnn_jax.tables import Table
from hqnn_jax.training import Recipe, saving
from hqnn_jax.verdicts.contrasts import Contrast, Outcome
from hqnn_jax.verdicts.verdict import Question, Rule, Verdict

_MOST_SERIES = 6


@dataclass(frozen=True, eq=False, repr=False)
class SearchResult(Result):
    """The configurations of a search: the ranked ones best first, and then those without a rank.

    Attributes:
        rows: One per configuration, with each axis, `status` ("ok", "pruned", "failed", or "planned" in a
            dry run), `skipped` (the reason), `rank`, `mean`, `std`, `fold_scores` and `findings`.
        metric: What ranks them.
        axes: The axes that were given.
        grid_size: The configurations of the whole grid, of which `rows` may be a sample.
        deciding: The best configuration against the rival that decides whether it is a winner.
        nested: The test scores of choosing on each split's validation rows, which selection does not inflate.
    """

    title = "Grid search"

    metric: str
    axes: tuple[str, ...]
    grid_size: int
    deciding: Verdict | None
    nested: dict[str, Any] | None
    conditions: Mapping[str, Condition] = field(default_factory=dict)

    @property
    def verdict(self) -> Row | None:
        """`deciding` as plain data, with its `rival`."""
        return self.deciding.to_dict() | {"rival": self.deciding.question.rival} if self.deciding else None

    @property
    def best(self) -> Row | None:
        """The row with the best mean, be its lead real or not."""
        return self.rows[0] if self.rows[0]["rank"] else None

    @property
    def winner(self) -> Row | None:
        """The best row, if the corrected test puts it ahead of every other."""
        return self.best if self.deciding and self.deciding.outcome == "better" else None

    @property
    def n_fits(self) -> int:
        """The fits that were trained, or that a dry run would train."""
        return sum(row["n_fits"] for row in self.rows)

    @property
    def n_circuits(self) -> int:
        """The most circuits that those fits would run on hardware, of the ones that hardware can train."""
        return sum(row["n_circuits"] or 0 for row in self.rows)

    def model(self, *, custom: Iterable[Any] = (), **overrides: Any) -> Any:
        """The best configuration's model, untrained.

        `overrides` are settings of the model, its circuit or its backend. `custom` holds your own classes
        and functions, which a result read from a record needs again.
        """
        model = self._of_best("learner", custom)
        owners = {"circuit": model.circuit, "backend": model.backend, "model": model}
        homes = {field.name: owner for owner, part in owners.items() for field in fields(part)}
        changes: dict[str, dict[str, Any]] = {owner: {} for owner in owners}
        for name, value in overrides.items():
            check_choice("model setting", name, [name for name in homes if name not in ("parent", "name")])
            changes[homes[name]][name] = value
        model = model.clone(**changes.pop("model"))
        return model.clone(**{part: _changed(getattr(model, part), changes[part]) for part in changes})

    def recipe(self, *, custom: Iterable[Any] = (), **overrides: Any) -> Recipe:
        """The best configuration's recipe, with `overrides`."""
        recipe: Recipe = _changed(self._of_best("recipe", custom), overrides)
        return recipe

    def to_dict(self) -> dict[str, Any]:
        names = ("metric", "axes", "grid_size", "n_fits", "n_circuits", "verdict", "nested")
        chosen = {name: (getattr(self, name) or {}).get("configuration") for name in ("best", "winner")}
        return super().to_dict() | {name: getattr(self, name) for name in names} | chosen

    def tables(self) -> list[Table]:
        rows = [row | self._shown(row) for row in self.rows]
        varied = [axis for axis in self.axes if len({row[f"shown_{axis}"] for row in rows}) > 1]
        axes = {f"shown_{axis}": axis for axis in varied or self.axes} or {"configuration": "configuration"}
        scores = {
            "rank": "",
            **axes,
            "mean": "mean",
            "std": "sd",
            "n_parameters": "params",
            "codes": "findings",
        }
        costs = {**axes, "n_fits": "fits", "shown_circuits": "circuits", "codes": "findings"}
        layouts = [
            ("scores", ranking_title(self.record, self.metric), ["ok"], scores),
            ("planned", "To be trained", ["planned"], costs),
            (
                "skipped",
                "Not ranked",
                ["pruned", "failed"],
                {**axes, "status": "status", "skipped": "reason"},
            ),
        ]
        tables = [
            Table(name, title, [row for row in rows if row["status"] in statuses], columns)
            for name, title, statuses, columns in layouts
        ]
        return [table for table in tables if table.rows]

    def sentences(self) -> list[str]:
        counts = Counter(row["status"] for row in self.rows)
        words = {"ok": "ranked", "planned": "to train", "pruned": "pruned", "failed": "failed"}
        tally = ", ".join(f"{counts[status]:,} {word}" for status, word in words.items() if counts[status])
        sample = f", sampled from {self.grid_size:,}" if self.grid_size > len(self.rows) else ""
        opening = f"{len(self.rows):,} configuration{'s' * (len(self.rows) > 1)}{sample}: {tally}."
        if counts["planned"]:
            return [opening, self._cost()]
        if self.deciding is None:
            ranked = "Only one configuration has" if counts["ok"] else "No configuration has"
            return [opening, f"{ranked} a score, so there is no winner."]
        return [opening, self._conclusion(self.deciding), self._optimism(counts["ok"])]

    def outcomes(self) -> list[Outcome]:
        best = self.rows[0]["configuration"]
        if self.winner:
            return [Outcome("winner", best, like="better")]
        return [Outcome("no winner", f"the best mean is that of {best}")] if self.deciding else []

    def contrasts(self) -> list[Contrast]:
        return [self.deciding.contrast()] if self.deciding else []

    def methods(self) -> list[str]:
        if not self.deciding:
            return []
        return [
            *self.deciding.methods(),
            "A configuration wins only if it beats every other one. The best mean was picked on the test "
            "rows, so it is too high as an estimate.",
        ]

    def findings(self) -> list[tuple[str, Finding]]:
        """One per code, in the words of the best configuration that has it."""
        by_code = defaultdict(list)
        for row in self.rows:
            for finding in row["findings"]:
                by_code[finding["code"], finding["severity"]].append((row["configuration"], finding))
        found = []
        for (name, finding), *others in by_code.values():
            more = f"{len(others):,} more of the configurations have this finding." if others else ""
            found.append((name, Finding(**finding, remedy=more)))
        return found

    def metric_for(self, dataset: str) -> str:
        return self.metric

    def leading_conditions(self) -> list[str]:
        return [row["configuration"] for row in self.rows if row["configuration"] in self.record.conditions]

    def qubit_series(self) -> dict[str, list[Row]]:
        """The lines that hold the best configurations."""
        others = [axis for axis in self.axes if axis != "n_qubits"]
        varied = [axis for axis in others if len({str(row[axis]) for row in self.rows}) > 1]
        series = defaultdict(list)
        for row in self.rows:
            if row["status"] == "ok" and "n_qubits" in self.axes:
                name = ", ".join(f"{axis}={row[axis]}" for axis in varied) or "hybrid"
                series[name].append(row | {"exploratory": False})
        return dict(list(series.items())[:_MOST_SERIES])

    def _shown(self, row: Row) -> Row:
        shown = {f"shown_{axis}": "none" if row[axis] is None else str(row[axis]) for axis in self.axes}
        circuits = None if row["n_circuits"] is None else f"{row['n_circuits']:,}"
        return shown | {"codes": " ".join(f["code"] for f in row["findings"]), "shown_circuits": circuits}

    def _cost(self) -> str:
        uncounted = sum(row["n_circuits"] is None for row in self.rows)
        but = f", leaving out {uncounted:,} configurations that hardware cannot train" if uncounted else ""
        return (
            f"Nothing was trained. The search would make {self.n_fits:,} fits; on hardware, their "
            f"gradients would take up to {self.n_circuits:,} circuits{but}."
        )

    def _conclusion(self, verdict: Verdict) -> str:
        best = self.rows[0]["configuration"]
        if self.winner:
            return f"The winner is {best}, ahead of every other in the corrected test: {verdict.reason}."
        return f"No winner. The best mean is not shown to beat {verdict.question.rival}: {verdict.reason}."

    def _optimism(self, n_ranked: int) -> str:
        assert self.nested is not None
        return (
            f"The top score, {self.rows[0]['mean']:.4g}, is optimistic: it is the best of {n_ranked:,} on "
            "the same test rows. Choosing on each fold's validation rows has no such bias, and scores "
            f"{self.nested['mean']:.4g}."
        )

    def _of_best(self, part: str, custom: Iterable[Any]) -> Any:
        if self.best is None:
            raise InputError("No configuration has a score, so there is no best one; see the rows' status.")
        if (name := self.best["configuration"]) in self.conditions:
            return getattr(self.conditions[name], part)
        return rebuild(
            self.record.settings["conditions"][name]["arguments"][part], [*saving.LOADABLE, *custom]
        )


@dataclass(frozen=True)
class Configuration:
    """One point of the grid, as it stood before training. A "planned" one is the condition of its name.

    `findings` holds the code, severity and message of each; `circuits` is the most that hardware would run.
    """

    name: str
    settings: Mapping[str, Any]
    status: str = "planned"
    reason: str | None = None
    findings: tuple[tuple[str, str, str], ...] = ()
    circuits: int | None = None


@dataclass(frozen=True, kw_only=True)
class SearchTable(Analysis):
    """The analysis of `search`. `grid_size` exceeds the number of configurations where they are a sample."""

    metric: str
    configurations: Sequence[Configuration]
    grid_size: int
    alpha: float = 0.05

    def __post_init__(self) -> None:
        Rule(alpha=self.alpha)

    def check(self, experiment: Any) -> None:
        check_rankable(experiment, self.metric)

    def read(self, record: Record) -> SearchResult:
        in_grid_order = [self._row(record, entry) for entry in self.configurations]
        rows = best_first(in_grid_order, self.metric)
        # Ties on the validation rows go to the first name, so this order must owe nothing to test scores.
        trained = [row["configuration"] for row in in_grid_order if row["status"] == "ok"]
        verdict = self._verdict(record, [row["configuration"] for row in rows[: len(trained)]])
        axes, nested = tuple(self.configurations[0].settings), self._nested(record, trained)
        return SearchResult(record, rows, self.metric, axes, self.grid_size, verdict, nested)

    def _verdict(self, record: Record, ranked: list[str]) -> Verdict | None:
        """The best configuration against the first rival that it does not beat, or else the runner-up.

        It must beat them all, since among many rivals the runner-up can be beaten by luck while a noisier
        one is not. A claim that needs every test to reject needs no adjustment for their number.
        """
        [dataset], rule, closest = record.datasets, Rule(alpha=self.alpha, metric=self.metric), None
        for rival in ranked[1:]:
            [verdict] = judge(record, [Question(dataset, ranked[0], rival)], rule)
            if verdict.outcome != "better":
                return verdict
            closest = closest or verdict
        return closest

    def _row(self, record: Record, entry: Configuration) -> Row:
        [data], status, scores = record.datasets.values(), entry.status, unscored(entry.name, entry.reason)
        if entry.name in record.conditions:
            scores = ranked_row(record, entry.name, self.metric)
            status = "failed" if scores["skipped"] else "ok"
        n_fits = len(data.splits) * record.n_seeds if entry.status == "planned" else 0
        findings = [dict(zip(("code", "severity", "message"), each, strict=True)) for each in entry.findings]
        return {
            "configuration": entry.name,
            **entry.settings,
            "status": status,
            **scores,
            "findings": findings,
            "n_fits": n_fits,
            "n_circuits": entry.circuits if n_fits else 0,
        }

    def _nested(self, record: Record, names: list[str]) -> Row | None:
        """Each fit chooses a configuration as it would a trial, and gets that one's test score."""
        if len(names) < 2:
            return None
        [(dataset, data)], sign = record.datasets.items(), get_metric(None, self.metric).sign

        def merit(key: FitKey) -> float:
            fit, y = record.fits[key], data.y[data.split_of(key).validation]
            if fit.trial_score is not None:
                return fit.trial_score
            # Records of format 1 keep none.
            return sign * score(
                data.task, self.metric, y, fit.validation_logits, fit.label_rule, fit.probabilistic
            )

        chosen, folds = [], []
        for split in range(len(data.splits)):
            seeds = [[FitKey(dataset, name, split, seed) for name in names] for seed in range(record.n_seeds)]
            winners = [keys[best_trial(list(map(merit, keys))) or 0] for keys in seeds]
            chosen.append(statistics.mode(key.condition for key in winners))
            folds.append(mean([record.fit_score(key, self.metric) for key in winners]))
        return {"mean": mean(folds), "std": spread(folds), "fold_scores": folds, "chosen": chosen}


def _changed(settings: Any, changes: Mapping[str, Any]) -> Any:
    for name in changes:
        check_choice("setting", name, [field.name for field in fields(settings)])
    return replace(settings, **changes)
