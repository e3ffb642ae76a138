"""What is known of a configuration before training: its faults, whether it can run, and its cost."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from hqnn_jax.circuits import Backend
from hqnn_jax.data import TableEncoder
from hqnn_jax.diagnostics import diagnose, plan
from hqnn_jax.errors import InputError, check_choice
from hqnn_jax.experiments.designs.ranked_runs import RankedRun
from hqnn_jax.experiments.designs.search.analysis import Configuration
from hqnn_jax.experiments.designs.search.grid import Settings, configured, plain
from hqnn_jax.experiments.running.checks import reason_of
from hqnn_jax.experiments.running.schedule import count_fit_rows
from hqnn_jax.experiments.spec.experiment import Condition
from hqnn_jax.findings import Finding, Report
from hqnn_jax.watching import track

_UNTRAINABLE = frozenset({"FLAT_GRADIENTS", "NO_ENTANGLEMENT"})
_CODES = (
    *("NO_TRAINABLE_PARAMETERS", "INPUTS_UNUSED", "ENCODING_COMMUTES"),
    *("DEAD_WEIGHTS", "UNMEASURABLE_WEIGHTS", "NO_ENTANGLEMENT", "FLAT_GRADIENTS"),
)


@dataclass(frozen=True)
class Pruning:
    """The findings that keep a configuration from being trained, by severity or by code."""

    severities: tuple[str, ...] = ()
    codes: frozenset[str] = frozenset()

    @classmethod
    def of(cls, prune: str | Iterable[str] | None) -> "Pruning":
        names = (
            list(prune) if isinstance(prune, Iterable) and not isinstance(prune, str) else [prune or "none"]
        )
        for name in names:
            check_choice("prune level or code", name, [*_LEVELS, *_CODES])
        parts = [_LEVELS.get(name) or cls(codes=frozenset({name})) for name in names]
        return cls(sum((p.severities for p in parts), ()), frozenset().union(*(p.codes for p in parts)))

    def catches(self, finding: Finding) -> bool:
        return finding.severity in self.severities or finding.code in self.codes


_LEVELS = {
    "none": Pruning(),
    "error": Pruning(("error",)),
    "untrainable": Pruning(("error",), _UNTRAINABLE),
    "warning": Pruning(("error", "warning"), _UNTRAINABLE),
}


class Screen:
    """Sorts configurations into planned, pruned and failed. Those that share a circuit share its checks."""

    def __init__(self, ranked: RankedRun, base: Condition, pruning: Pruning, *, dry_run: bool) -> None:
        self._ranked, self._base, self._pruning = ranked, base, pruning
        # The check for flat gradients compiles the circuit, so a dry run makes it only if it prunes by it.
        self._options: dict[str, Any] = {}
        if dry_run and "FLAT_GRADIENTS" not in pruning.codes:
            self._options = {"flat_below": None}
        data = ranked.data
        self._n_features = TableEncoder().fit_transform(ranked.dataset.X.iloc[data.splits[0].fit]).shape[1]
        fit_rows = sum(count_fit_rows(data, split, base.oversample) for split in data.splits)
        self._rows_per_epoch = int(ranked.n_seeds) * fit_rows
        self._findings: dict[Any, Report] = {}
        self._circuits_per_row: dict[Any, int | None] = {}

    def sort(self, grid: list[Settings]) -> tuple[list[Configuration], dict[str, Condition]]:
        """Every configuration with its status, and the conditions of those to train."""
        named = dict(zip(_names(grid), grid, strict=True))
        conditions, reasons = {}, {}
        for name, settings in named.items():
            try:
                conditions[name] = configured(self._base, settings)
            except InputError as error:
                reasons[name] = reason_of(error)
        reasons |= self._ranked.refusals(conditions)
        found = []
        for name in track(list(named), "diagnosing"):
            entry = Configuration(name, {axis: plain(value) for axis, value in named[name].items()})
            if name in reasons:
                found.append(replace(entry, status="failed", reason=reasons[name]))
            else:
                found.append(self._diagnosed(entry, conditions[name]))
        return found, {entry.name: conditions[entry.name] for entry in found if entry.status == "planned"}

    def _diagnosed(self, entry: Configuration, condition: Condition) -> Configuration:
        model = condition.learner.clone(backend=Backend(noise=condition.learner.backend.noise))
        try:
            if model not in self._findings:
                self._findings[model] = diagnose(model, n_features=self._n_features, **self._options)
        except Exception as error:
            return replace(entry, status="failed", reason=reason_of(error))
        findings = self._findings[model]
        entry = replace(entry, findings=tuple((f.code, f.severity, f.message) for f in findings))
        if caught := [f"{f.code}: {f.message}" for f in findings if self._pruning.catches(f)]:
            return replace(entry, status="pruned", reason=" ".join(caught).rstrip("."))
        per_row = self._per_row(model, _hardware_method(condition))
        passes = self._rows_per_epoch * condition.recipe.for_rows(round(self._rows_per_epoch)).max_epochs
        return replace(entry, circuits=None if per_row is None else per_row * passes)

    def _per_row(self, model: Any, method: str) -> int | None:
        """The circuits of one row's gradient on hardware, or None if hardware could not take it."""
        if (model, method) not in self._circuits_per_row:
            try:
                count = plan(model, method=method, n_features=self._n_features).circuits
            except InputError:
                count = None
            self._circuits_per_row[model, method] = count
        return self._circuits_per_row[model, method]


def _hardware_method(condition: Condition) -> str:
    if condition.recipe.uses_spsa:
        return "spsa"
    return "hadamard" if condition.learner.backend.diff_method == "hadamard" else "parameter-shift"


def _names(grid: list[Settings]) -> list[str]:
    """Each configuration named by its settings. Two functions of one name must not become one condition."""
    names, seen = [], dict[str, int]()
    for settings in grid:
        name = " ".join(f"{axis}={plain(value)}" for axis, value in settings.items()) or "default"
        seen[name] = seen.get(name, 0) + 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names
