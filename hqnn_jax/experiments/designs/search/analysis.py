"""Reading a record as a search: a ranking, a winner if the folds show one, and a fair score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hqnn_jax.experiments.analysis.ranking import Ranking, Row, check_rankable, unscored
from hqnn_jax.experiments.analysis.result import Analysis
from hqnn_jax.experiments.analysis.verdict import Rule, Verdict, judge
from hqnn_jax.experiments.designs.search.result import SearchResult
from hqnn_jax.records.record import FitKey, Record
from hqnn_jax.records.scores import score
from hqnn_jax.records.summaries import mean, spread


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
        ranking = Ranking(record, self.metric)
        in_grid_order = [_row(ranking, entry) for entry in self.configurations]
        rows = ranking.best_first(in_grid_order)
        # Ties on the validation rows go to the first name, so this order must owe nothing to test scores.
        trained = [row["configuration"] for row in in_grid_order if row["status"] == "ok"]
        verdict = self._verdict(ranking, rows[: len(trained)])
        axes = tuple(self.configurations[0].settings)
        nested = _nested(ranking, trained)
        public, reason = (verdict.to_dict(), verdict.reason) if verdict else (None, "")
        return SearchResult(record, rows, self.metric, axes, self.grid_size, public, nested, _reason=reason)

    def _verdict(self, ranking: Ranking, ranked: list[Row]) -> Verdict | None:
        """The best configuration against the first rival that it does not beat, or else the runner-up.

        It must beat them all, since among many rivals the runner-up can be beaten by luck while a noisier
        one is not. A claim that needs every test to reject needs no adjustment for their number.
        """
        closest = None
        for rival in ranked[1:]:
            names = ranked[0]["configuration"], rival["configuration"]
            [verdict] = judge([ranking.pair(ranked[0], rival, names)], Rule(alpha=self.alpha))
            verdict = replace(verdict, evidence=verdict.evidence | {"rival": names[1]})
            if verdict.outcome != "better":
                return verdict
            closest = closest or verdict
        return closest


def _row(ranking: Ranking, entry: Configuration) -> Row:
    status, scores = entry.status, unscored(entry.reason)
    if entry.name in ranking.record.conditions:
        scores = ranking.scores(entry.name)
        status = "failed" if scores["skipped"] else "ok"
    n_fits = len(ranking.data.splits) * ranking.record.n_seeds if entry.status == "planned" else 0
    findings = [
        dict(zip(("code", "severity", "message"), finding, strict=True)) for finding in entry.findings
    ]
    return {
        "configuration": entry.name,
        **entry.settings,
        "status": status,
        **scores,
        "findings": findings,
        "n_fits": n_fits,
        "n_circuits": entry.circuits if n_fits else 0,
    }


def _nested(ranking: Ranking, names: list[str]) -> dict[str, Any] | None:
    """Each split chooses a configuration by its validation rows, and is scored by that one's test rows."""
    if len(names) < 2:
        return None
    record, chosen, folds = ranking.record, [], []
    for split in range(len(ranking.data.splits)):
        fits = [
            [FitKey(ranking.dataset, name, split, seed) for seed in range(record.n_seeds)] for name in names
        ]
        validated = np.array([mean([_validation_score(ranking, key) for key in keys]) for keys in fits])
        best = int(np.argmax(np.nan_to_num(ranking.sign * validated, nan=-np.inf)))
        chosen.append(names[best])
        folds.append(mean([record.fit_score(key, ranking.metric) for key in fits[best]]))
    return {"mean": mean(folds), "std": spread(folds), "fold_scores": folds, "chosen": chosen}


def _validation_score(ranking: Ranking, key: FitKey) -> float:
    fit, data = ranking.record.fits[key], ranking.data
    y = data.y[data.split_of(key).validation]
    return score(data.task, ranking.metric, y, fit.validation_logits, fit.label_rule, fit.probabilistic)
