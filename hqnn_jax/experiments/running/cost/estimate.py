"""The time of a fit. It comes from sizes alone, and never from the clock, so a budget can rest on it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from hqnn_jax.experiments.running.schedule import split_datasets
from hqnn_jax.experiments.running.setup import RunSetup
from hqnn_jax.experiments.spec.experiment import Experiment
from hqnn_jax.models.inspection import LayerUse, trace_layout
from hqnn_jax.records.record import FitKey
from hqnn_jax.simulation.adapter.operations import PENNYLANE_LOCK
from hqnn_jax.training.core.rows import bucket

# Of one core of an Intel Xeon at 2.0 GHz. `python -m tests.benchmarks.cost` checks them.
_SECONDS_PER_FIT, _SECONDS_PER_STEP, _SECONDS_PER_ROW_AND_PARAMETER = 0.02, 3e-5, 1e-9
_SECONDS_PER_PLANNED_NANOSECOND = 2.5e-9
_COMPILING_SECONDS, _COMPILING_SECONDS_PER_CIRCUIT = 4, 4
# Scoring a row has no backward pass.
_SHARE_OF_SCORING = 1 / 3
# A fit trains for about so many steps, and then waits out its patience.
_STEPS_TO_THE_BEST = 300


@dataclass(frozen=True)
class FitCost:
    """One fit of a module. `n_passes` counts the rows that go through it, a scored row as a share."""

    n_steps: int
    n_passes: float
    batch_size: int
    n_parameters: int
    layers: tuple[LayerUse, ...]

    @property
    def row_nanoseconds(self) -> float | None:
        """What the planner expects of the circuits; None on a device outside JAX."""
        with PENNYLANE_LOCK:
            times = [(layer.plan(self.batch_size).nanoseconds, layer.runs_per_row) for layer in self.layers]
        if any(each is None for each, _ in times):
            return None
        return sum(runs * (each or 0) for each, runs in times)

    @property
    def seconds(self) -> float | None:
        if (circuits := self.row_nanoseconds) is None:
            return None
        per_row = (
            self.n_parameters * _SECONDS_PER_ROW_AND_PARAMETER + circuits * _SECONDS_PER_PLANNED_NANOSECOND
        )
        return _SECONDS_PER_FIT + self.n_steps * _SECONDS_PER_STEP + self.n_passes * per_row

    def with_layer(self, old: LayerUse, new: LayerUse) -> "FitCost":
        return replace(self, layers=tuple(new if layer == old else layer for layer in self.layers))


class Fits(NamedTuple):
    """Fits of one condition that cost the same."""

    condition: str
    cost: FitCost
    n_fits: int


def fit_cost(setup: RunSetup, key: FitKey, tuned: Mapping[str, Any]) -> FitCost:
    """For a fit of a module. Every split counts as the largest, with the features of the first."""
    recipe, rows = setup.recipe(key, tuned), setup.capacity(key)
    first = FitKey(key.dataset, key.condition, 0)
    n_features = setup.rows(first).n_features
    model = setup.module(first, n_features)
    with PENNYLANE_LOCK:
        layout = trace_layout(model, n_features)
    n_inner = len(setup.datasets[key.dataset].inner_splits[0])
    n_rows = rows.fit * (1 if key.trial is None else 1 - 1 / n_inner)
    size = min(recipe.batch_size, bucket(rows.fit))
    steps = math.ceil(n_rows / size)
    waited = recipe.patience or recipe.max_epochs
    epochs = min(recipe.max_epochs, waited + min(math.ceil(_STEPS_TO_THE_BEST / steps), waited))
    passes = epochs * (steps * size + _SHARE_OF_SCORING * rows.validation)
    return FitCost(epochs * steps, passes, size, layout.n_parameters, layout.layers)


def seconds_per_fit(experiment: Experiment) -> dict[str, dict[str, float | None]]:
    """{dataset: {condition: seconds on one core}} for the modules; None on a device outside JAX."""
    setup = RunSetup(experiment, split_datasets(experiment))
    modules = [name for name, condition in experiment.conditions.items() if condition.is_module]
    return {
        dataset: {name: fit_cost(setup, FitKey(dataset, name, 0), {}).seconds for name in modules}
        for dataset in experiment.datasets
    }


def total_seconds(costs: Sequence[Fits]) -> float:
    """On one core, with the compiling."""
    programs = {(name, cost.n_parameters, cost.batch_size): len(cost.layers) for name, cost, _ in costs}
    compiling = sum(
        _COMPILING_SECONDS + _COMPILING_SECONDS_PER_CIRCUIT * count for count in programs.values()
    )
    return compiling + sum(count * (cost.seconds or 0) for _, cost, count in costs)
