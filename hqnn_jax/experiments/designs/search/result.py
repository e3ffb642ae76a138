"""What `search` returns, and how it reads as sentences and tables."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from hqnn_jax.errors import InputError, check_choice
from hqnn_jax.experiments.analysis.contrasts import Contrast, Outcome
from hqnn_jax.experiments.analysis.ranking import Ranking, Row
from hqnn_jax.experiments.analysis.result import Result
from hqnn_jax.experiments.analysis.verdict import describe_test
from hqnn_jax.experiments.spec.catalog import loadable_classes
from hqnn_jax.experiments.spec.experiment import Condition
from hqnn_jax.findings import Finding
from hqnn_jax.settings import rebuild
from hqnn_jax.tables import Table
from hqnn_jax.training import Recipe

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
        verdict: The best configuration against the `rival` that decides whether it is a winner.
        nested: The test scores of choosing on each split's validation rows, which selection does not inflate.
    """

    title = "Grid search"

    metric: str
    axes: tuple[str, ...]
    grid_size: int
    verdict: dict[str, Any] | None
    nested: dict[str, Any] | None
    _conditions: Mapping[str, Condition] = field(default_factory=dict)
    _reason: str = ""

    @property
    def best(self) -> Row | None:
        """The row with the best mean, be its lead real or not."""
        return self.rows[0] if self.rows[0]["rank"] else None

    @property
    def winner(self) -> Row | None:
        """The best row, if the corrected test puts it ahead of every other."""
        return self.best if self.verdict and self.verdict["outcome"] == "better" else None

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
        model = self._best_condition(custom).learner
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
        recipe: Recipe = _changed(self._best_condition(custom).recipe, overrides)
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
            ("scores", Ranking(self.record, self.metric).title, ["ok"], scores),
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
        if self.verdict is None:
            ranked = "Only one configuration has" if counts["ok"] else "No configuration has"
            return [opening, f"{ranked} a score, so there is no winner."]
        return [opening, self._conclusion(self.verdict), self._optimism(counts["ok"])]

    def outcomes(self) -> list[Outcome]:
        best = self.rows[0]["configuration"]
        if self.winner:
            return [Outcome("winner", best, like="better")]
        return [Outcome("no winner", f"the best mean is that of {best}")] if self.verdict else []

    def contrasts(self) -> list[Contrast]:
        [dataset], best = self.record.datasets, self.rows[0]["configuration"]
        return [Contrast.from_dict(self.verdict, dataset=dataset, model=best)] if self.verdict else []

    def methods(self) -> list[str]:
        if not self.verdict:
            return []
        return [
            *describe_test(self.verdict),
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
                series[name].append(row | {"model": row["configuration"], "exploratory": False})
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

    def _conclusion(self, verdict: dict[str, Any]) -> str:
        best = self.rows[0]["configuration"]
        if self.winner:
            return f"The winner is {best}, ahead of every other in the corrected test: {self._reason}."
        return f"No winner. The best mean is not shown to beat {verdict['rival']}: {self._reason}."

    def _optimism(self, n_ranked: int) -> str:
        assert self.nested is not None
        return (
            f"The top score, {self.rows[0]['mean']:.4g}, is optimistic: it is the best of {n_ranked:,} on "
            "the same test rows. Choosing on each fold's validation rows has no such bias, and scores "
            f"{self.nested['mean']:.4g}."
        )

    def _best_condition(self, custom: Iterable[Any]) -> Condition:
        if self.best is None:
            raise InputError("No configuration has a score, so there is no best one; see the rows' status.")
        name, known = self.best["configuration"], loadable_classes(custom)
        return self._conditions.get(name) or rebuild(self.record.settings["conditions"][name], known)


def _changed(settings: Any, changes: Mapping[str, Any]) -> Any:
    for name in changes:
        check_choice("setting", name, [field.name for field in fields(settings)])
    return replace(settings, **changes)
