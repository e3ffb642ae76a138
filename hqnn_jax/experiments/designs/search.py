"""A grid search over circuits and recipes, which diagnoses each configuration before it trains."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import flax.linen as nn
import numpy as np
from pennylane.operation import Operator

from hqnn_jax.circuits import Backend, CircuitFunction
from hqnn_jax.circuits.circuit import AnyCircuit, with_settings
from hqnn_jax.data import TableEncoder
from hqnn_jax.diagnostics import diagnose, plan
from hqnn_jax.errors import InputError, check_choice, check_count
from hqnn_jax.experiments.designs.inputs import Folder, dataset_of
from hqnn_jax.experiments.designs.ranking import RankedRun
from hqnn_jax.experiments.designs.rounds import carry_out
from hqnn_jax.experiments.designs.search_result import Configuration, SearchResult, SearchTable
from hqnn_jax.experiments.running.checks import reason_of
from hqnn_jax.experiments.running.schedule import count_fit_rows
from hqnn_jax.experiments.spec.experiment import Condition
from hqnn_jax.experiments.spec.tuning import check_lr_can_vary, grid_size, sample_grid
from hqnn_jax.findings import Finding, Report
from hqnn_jax.models import SerialHybrid
from hqnn_jax.training.recipe import Recipe, as_recipe
from hqnn_jax.watching import track

_UNTRAINABLE = frozenset({"FLAT_GRADIENTS", "NO_ENTANGLEMENT"})
_CODES = (
    *("NO_TRAINABLE_PARAMETERS", "INPUTS_UNUSED", "ENCODING_COMMUTES"),
    *("DEAD_WEIGHTS", "UNMEASURABLE_WEIGHTS", "NO_ENTANGLEMENT", "FLAT_GRADIENTS"),
)
MAX_CONFIGURATIONS = 5_000

_OWNERS = {
    "circuit": ("n_qubits", "n_layers", "encoding", "entangler", "readout"),
    "recipe": ("lr", "batch_size", "max_epochs", "weight_decay", "loss", "class_weight", "focal_gamma"),
    "backend": ("diff_method", "shots"),
}
AXES = tuple(itertools.chain(*_OWNERS.values()))

Settings = dict[str, Any]


def search(
    X: Any,
    y: Any = None,
    *,
    task: str = "auto",
    cv: Any = 3,
    metric: str | None = None,
    seed: int = 0,
    prune: str | Iterable[str] = "error",
    max_configs: int | None = None,
    dry_run: bool = False,
    model: nn.Module | None = None,
    recipe: Recipe | Mapping[str, Any] | None = None,
    oversample: bool = False,
    n_seeds: int = 1,
    alpha: float = 0.05,
    record_path: Folder = None,
    n_jobs: int | None = None,
    cluster: Any = None,
    **axes: Any,
) -> SearchResult:
    """Diagnose every configuration of a grid, train those that can learn on the same folds, and rank them.

    Args:
        X: The features; or, with no `y`, a `Dataset`, a path or a built-in name.
        y: The labels or target values.
        task: "binary", "multiclass", "classification" (either), "regression", or "auto".
        cv: A number of stratified folds, or a splitter such as `Folds(10, repeats=3)`.
        metric: What ranks the configurations; by default balanced accuracy, or r2 for regression.
        seed: The root of every random choice.
        prune: What is not trained: "none", "error" (it cannot learn), "untrainable" (also flat gradients
            and no entanglement), "warning" (also wasted weights), or a list of the codes of `diagnose`.
        max_configs: Take a seeded sample of so many configurations.
        dry_run: Diagnose and count, but train and save nothing.
        model: The model whose circuit and backend the axes change; by default `SerialHybrid()`.
        recipe: The recipe that the axes change.
        oversample: Run SMOTE on the fit rows.
        n_seeds: Fits per fold. A fold's score is their mean.
        alpha: The level of the test that names a winner.
        record_path, n_jobs, cluster: As in `decide`.
        **axes: A value or a list for any of n_qubits, n_layers, encoding, entangler, readout, lr,
            batch_size, max_epochs, weight_decay, loss, class_weight, focal_gamma, diff_method and shots.
    """
    check_count("seed", seed, least=0)
    if dry_run and record_path is not None:
        raise InputError("A dry run saves nothing; leave out record_path.")
    recipe = as_recipe(recipe)
    if "focal_gamma" in axes and not recipe.sets("loss"):
        recipe = replace(recipe, loss="focal")
    base = Condition(_searchable(model), recipe=recipe, oversample=oversample)
    (grid, grid_size), pruning = configurations(base, axes, max_configs, seed), Pruning.of(prune)
    dataset = dataset_of(X, y, task)
    _check_effect(grid, base, dataset.task)
    ranked = RankedRun(dataset, cv=cv, metric=metric, oversample=oversample, n_seeds=n_seeds, seed=seed)
    base = replace(base, recipe=ranked.recipe(recipe))
    analysis = SearchTable(metric=ranked.metric, configurations=(), grid_size=grid_size, alpha=alpha)
    screened, conditions = Screen(ranked, base, pruning, dry_run=dry_run).sort(grid)
    analysis = replace(analysis, configurations=tuple(screened))
    if dry_run or not conditions:
        return analysis.read(ranked.record_without_fits(analysis))
    result = carry_out(ranked.experiment(conditions, analysis), record_path, n_jobs, cluster)
    return replace(result, conditions=conditions)


def _searchable(model: Any) -> nn.Module:
    model = SerialHybrid() if model is None else model
    parts = getattr(model, "circuit", None), getattr(model, "backend", None)
    if not (
        isinstance(model, nn.Module) and isinstance(parts[0], AnyCircuit) and isinstance(parts[1], Backend)
    ):
        raise InputError(
            f"model must be a module with a circuit and a backend, such as SerialHybrid(), not {model!r}."
        )
    return model


def _check_effect(grid: list[Settings], base: Condition, task: str) -> None:
    """An axis that changes nothing would only multiply the fits."""
    for axis in ("class_weight", "focal_gamma"):
        if task == "regression" and axis in grid[0]:
            raise InputError(f"{axis} needs classes, and the task is regression; leave that axis out.")
    if "focal_gamma" in grid[0] and base.recipe.loss != "focal":
        raise InputError("focal_gamma changes only the focal loss; use loss='focal', or leave that axis out.")
    if "lr" in grid[0]:
        check_lr_can_vary("the recipe", base.recipe)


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
        self._fit_rows = [count_fit_rows(data, split, base.oversample) for split in data.splits]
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
        passes = sum(rows * int(condition.recipe.for_rows(rows).max_epochs) for rows in self._fit_rows)
        passes *= int(self._ranked.n_seeds)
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


def configurations(
    base: Condition, axes: Mapping[str, Any], max_configs: int | None, seed: int
) -> tuple[list[Settings], int]:
    """Every combination of the axes' values, or a seeded sample of them, and the size of the whole grid."""
    for axis in axes:
        check_choice("axis", axis, AXES)
        if (
            isinstance(base.learner.circuit, CircuitFunction)
            and axis in _OWNERS["circuit"]
            and axis != "readout"
        ):
            raise InputError(
                f"A CircuitFunction fixes its own gates and size, so {axis} cannot vary; to compare several "
                "circuits, make each a condition of an Experiment."
            )
    if max_configs is not None:
        check_count("max_configs", max_configs)
    # A fixed order of axes keeps the sample and the record the same however the call was written.
    offered = {axis: _listed(axis, axes[axis]) for axis in AXES if axis in axes}
    _check_size(offered, max_configs)
    offered = {axis: _distinct(base, axis, values) for axis, values in offered.items()}
    size = grid_size(offered)
    return sample_grid(offered, max_configs or size, seed), size


def configured(base: Condition, settings: Mapping[str, Any]) -> Condition:
    """`base` with each setting put in its place: the circuit, the backend or the recipe."""
    parts = {owner: {k: v for k, v in settings.items() if k in axes} for owner, axes in _OWNERS.items()}
    model = base.learner
    circuit = with_settings(model.circuit, **parts["circuit"])
    backend = replace(model.backend, **parts["backend"])
    return replace(
        base,
        learner=model.clone(circuit=circuit, backend=backend),
        recipe=replace(base.recipe, **parts["recipe"]),
    )


def plain(value: Any) -> Any:
    """An axis's value as a row shows it. A function of the user's is shown by its name."""
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if hasattr(value, "tolist"):
        return value.tolist()
    function = getattr(value, "apply", value)
    return str(getattr(function, "__name__", type(function).__name__))


def _listed(axis: str, given: Any) -> list[Any]:
    given = given.tolist() if isinstance(given, np.ndarray | np.generic) else given
    if isinstance(given, str | Mapping | Operator) or not isinstance(given, Iterable):
        return [given]
    values = list(itertools.islice(given, MAX_CONFIGURATIONS + 1))
    if not 0 < len(values) <= MAX_CONFIGURATIONS:
        found = "more" if values else "none"
        raise InputError(f"An axis takes 1 to {MAX_CONFIGURATIONS:,} values, and {axis} has {found}.")
    # A set's order differs between processes, and would reorder a resumed run.
    return sorted(values, key=repr) if isinstance(given, set | frozenset) else values


def _check_size(offered: Mapping[str, list[Any]], max_configs: int | None) -> None:
    size = grid_size(offered)
    if min(size, max_configs or size) > MAX_CONFIGURATIONS:
        factors = " × ".join(f"{len(values)} {axis}" for axis, values in offered.items() if len(values) > 1)
        raise InputError(
            f"This grid has {size:,} configurations ({factors}) and the limit is {MAX_CONFIGURATIONS:,}; "
            "offer fewer values, or take a sample with max_configs=100 (--max-configs)."
        )


def _distinct(base: Condition, axis: str, values: list[Any]) -> list[Any]:
    """Check each value, and drop those that repeat another, such as class_weight "none" beside None."""
    owner = next(owner for owner, axes in _OWNERS.items() if axis in axes)
    original = base.recipe if owner == "recipe" else getattr(base.learner, owner)
    kept: dict[Any, Any] = {}
    for value in values:
        value = value.item() if isinstance(value, np.generic) else value
        changed: Any = (with_settings if owner == "circuit" else replace)(original, **{axis: value})
        # An operator is kept as text, which a table can show.
        kept.setdefault(
            changed, changed.readout if axis == "readout" and not isinstance(value, str) else value
        )
    return list(kept.values())
