"""What training will cost, from sizes and never from the clock, so that a budget can rest on it."""

import logging
import math
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import joblib
import numpy as np

from hqnn_jax.circuits import Backend, Circuit
from hqnn_jax.circuits.backend import OWN_DEVICE
from hqnn_jax.errors import InputError, printable
from hqnn_jax.experiments.running.choosing import FEWEST_KEPT, SCREENING_ROWS, is_screened
from hqnn_jax.experiments.running.estimator_cost import estimator_seconds
from hqnn_jax.experiments.running.schedule import split_datasets
from hqnn_jax.experiments.running.setup import RunSetup
from hqnn_jax.experiments.spec.experiment import Experiment
from hqnn_jax.models.inspection import LayerUse, trace_layout
from hqnn_jax.records.identity import Tuned
from hqnn_jax.records.record import FitKey, Record
from hqnn_jax.simulation.adapter.operations import PENNYLANE_LOCK
from hqnn_jax.training.loop import rows_per_step

# Of one core of a server. `python -m tests.benchmarks.cost` checks them.
_SECONDS_PER_FIT, _SECONDS_PER_STEP, _SECONDS_PER_ROW_AND_PARAMETER = 0.012, 3e-5, 1e-9
_SECONDS_PER_PLANNED_NANOSECOND = 2e-9
_COMPILING_SECONDS, _COMPILING_SECONDS_PER_CIRCUIT = 4.5, 2
# Scoring a row has no backward pass.
_SHARE_OF_SCORING = 1 / 3
# A fit trains for about so many steps, and then waits out its patience.
_STEPS_TO_THE_BEST = 300

_log = logging.getLogger("hqnn_jax")

# A run gets a warning if it takes this long and a circuit needs this long for one row.
_LONG_SECONDS, _SLOW_ROW_NANOSECONDS = 600, 30_000

_WORTHWHILE_GAIN = 5
_MOST_SPARSE_LAYERS, _FEWER_QUBITS = 3, (12, 8, 6, 4)

# Other forms of a quantum layer, each after its description, the mildest change first.
Changes = Iterator[tuple[str, LayerUse]]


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


def fit_costs(setup: RunSetup, key: FitKey, tuned: Tuned, record: Record | None = None) -> list[FitCost]:
    """For each trial of a fit of a module. Every split counts as the largest, with the features of the first.

    It runs for as many epochs as it did in `record`, if that has fits of the condition.
    """
    trials = setup.trials_of(key, tuned)
    earlier = record.fits_of(*key[:2]).values() if record and key.dataset in record.datasets else ()
    run: list[Any] = [
        [each["epochs"] for each in fit.choice["trials"]] if fit.choice else [fit.epochs] for fit in earlier
    ]
    run = [epochs for epochs in run if all(epochs) and len(epochs) == len(trials)]
    known = np.ceil(np.mean(run, axis=0)) if run else [None] * len(trials)
    return [_trial_cost(setup, key, trial, epochs) for trial, epochs in zip(trials, known, strict=True)]


def _trial_cost(setup: RunSetup, key: FitKey, trial: Tuned, known_epochs: float | None) -> FitCost:
    recipe, rows = setup.recipe(key, trial), setup.capacity(key)
    first = FitKey(key.dataset, key.condition, 0)
    n_features = setup.rows(first).n_features
    model = setup.module(first, trial, n_features)
    with PENNYLANE_LOCK:
        layout = trace_layout(model, n_features)
    n_inner = len(setup.datasets[key.dataset].inner_splits[0])
    n_rows = rows.fit * (1 if key.trial is None else 1 - 1 / n_inner)
    size = rows_per_step(recipe, rows.fit)
    steps, most, waited = map(int, recipe.length(math.ceil(n_rows)))
    epochs = min(most, waited + min(math.ceil(_STEPS_TO_THE_BEST / steps), waited))
    if known_epochs:
        epochs = int(known_epochs) if setup.chooses(key) else trial.get("max_epochs", int(known_epochs))
    passes = epochs * (steps * size + _SHARE_OF_SCORING * rows.validation)
    return FitCost(epochs * steps, passes, size, layout.n_parameters, layout.layers)


def estimator_fit_seconds(setup: RunSetup, key: FitKey, tuned: Tuned) -> float | None:
    """For all trials of a fit of an estimator; None if its time is not known."""
    n_rows, n_features = setup.capacity(key).fit, setup.rows(FitKey(*key[:2], 0)).n_features
    learners = [setup.condition(key, trial).learner for trial in setup.trials_of(key, tuned)]
    sizes = [(learner, n_rows) for learner in learners]
    if is_screened(learners, n_rows):
        sizes = sizes[:FEWEST_KEPT] + [(learner, SCREENING_ROWS) for learner in learners]
    return _sum([estimator_seconds(learner, count, n_features) for learner, count in sizes])


def _sum(parts: Sequence[float | None]) -> float | None:
    return None if None in parts else sum(filter(None, parts))


def seconds_per_fit(
    experiment: Experiment, record: Record | None = None
) -> dict[str, dict[str, float | None]]:
    """{dataset: {condition: seconds on one core}}; None outside JAX, or for an unknown estimator."""
    setup = RunSetup(experiment, split_datasets(experiment))

    def seconds(key: FitKey) -> float | None:
        if not experiment.conditions[key.condition].is_module:
            return estimator_fit_seconds(setup, key, {})
        return _sum([cost.seconds for cost in fit_costs(setup, key, {}, record)])

    return {
        dataset: {name: seconds(FitKey(dataset, name, 0)) for name in experiment.conditions}
        for dataset in experiment.datasets
    }


def total_seconds(costs: Sequence[Fits], compiled: Container[str] = ()) -> float:
    """On one core, with the compiling of all but the `compiled` conditions."""
    programs = {
        (name, cost.n_parameters, cost.batch_size, cost.layers)
        for name, cost, _ in costs
        if name not in compiled
    }
    compiling = sum(
        _COMPILING_SECONDS + _COMPILING_SECONDS_PER_CIRCUIT * len(layers) for *_, layers in programs
    )
    return compiling + sum(count * (cost.seconds or 0) for _, cost, count in costs)


def announce(
    setup: RunSetup,
    fits: Mapping[FitKey, Tuned],
    subject: str,
    n_jobs: int | None,
    cluster: Any,
    earlier: Record | None = None,
) -> None:
    """Log the engines and the time of these fits, which follow the round `earlier`."""
    alike = {(*key[:2], key.trial): key for key in fits}
    counts = Counter((*key[:2], key.trial) for key in fits)
    costs, of_estimators, n_unknown = [], 0.0, 0
    for kind, key in alike.items():
        if setup.experiment.conditions[key.condition].is_module:
            costs += [
                Fits(key.condition, cost, counts[kind]) for cost in fit_costs(setup, key, fits[key], earlier)
            ]
        else:
            seconds = estimator_fit_seconds(setup, key, fits[key])
            of_estimators += counts[kind] * (seconds or 0)
            n_unknown += counts[kind] * (seconds is None)
    if n_unknown == len(fits):
        return
    on_cores = cluster is None and jax.default_backend() == "cpu"
    compiled = earlier.conditions if earlier else ()
    n_cores = min(joblib.cpu_count(), len(fits), n_jobs or len(fits)) if on_cores else 1
    engines = " ".join(_engines([each for each in costs if each.condition not in compiled]))
    if any(cost.seconds is None for _, cost, _ in costs):
        _log.info("%s", printable(f"{subject}; their time depends on the device. {engines}".rstrip()))
        return
    seconds = (total_seconds(costs, compiled) + of_estimators) / n_cores
    where = f"on {n_cores} core{'s' * (n_cores > 1)}" if on_cores else "of work for one CPU core"
    where += f", not counting {n_unknown:,} of scikit-learn estimators" * bool(n_unknown)
    _log.info("%s", printable(f"{subject}: about {duration(seconds)} {where}. {engines}".rstrip()))
    if costs and seconds >= _LONG_SECONDS:
        _warn_if_costly(costs, f"about {duration(seconds)} {where}", n_cores)


def _warn_if_costly(costs: Sequence[Fits], how_long: str, n_cores: int) -> None:
    name, dearest, _ = max(costs, key=lambda entry: total_seconds([entry]))
    if (dearest.row_nanoseconds or 0) >= _SLOW_ROW_NANOSECONDS:
        changes = cheaper_circuits(dearest, costs)
        remedies = "; ".join(f"{change} (about {duration(time / n_cores)})" for change, time in changes)
        remedy = f"Cheaper: {remedies or 'fewer qubits, layers or rows'}."
        _log.warning("%s", printable(f"The circuit of {name!r} is costly: {how_long}. {remedy}"))


def duration(seconds: float) -> str:
    """A time as rough as its estimate.

    >>> [duration(seconds) for seconds in (0.2, 43, 200, 30_000, 2e6)]
    ['1 second', '40 seconds', '3 minutes', '8 hours', '20 days']
    """
    units = {"year": 31_557_600, "day": 86_400, "hour": 3600, "minute": 60}
    unit = next((unit for unit, length in units.items() if seconds >= 1.5 * length), "second")
    count = max(round(float(f"{seconds / units.get(unit, 1):.1g}")), 1)
    return f"{count:,} {unit}{'s' * (count > 1)}"


def _engines(costs: Sequence[Fits]) -> Iterator[str]:
    users: dict[str, dict[str, None]] = {}
    for name, cost, _ in costs:
        for layer in cost.layers:
            with PENNYLANE_LOCK:
                plan = layer.plan(cost.batch_size)
            engine = f"the {plan.engine} engine" if plan.device == OWN_DEVICE else plan.device
            users.setdefault(engine, {})[name] = None
    for engine, (first, *others) in users.items():
        yield f"{first!r}{f' and {len(others)} more run' if others else ' runs'} on {engine}."


def cheaper_circuits(dearest: FitCost, costs: Sequence[Fits]) -> Iterator[tuple[str, float]]:
    """Of each kind of change to its circuit, the mildest that helps much, and the run's seconds with it."""
    layer = dearest.layers[0]
    for kind in (_on_own_device, _shallower, _narrower, _more_local):
        # A change that the circuit or the planner refuses is no remedy.
        with suppress(InputError):
            for change, cheap in kind(layer):
                seconds = dearest.with_layer(layer, cheap).seconds or math.inf
                if _WORTHWHILE_GAIN * seconds <= (dearest.seconds or 0):
                    changed = [fits._replace(cost=fits.cost.with_layer(layer, cheap)) for fits in costs]
                    yield change, total_seconds(changed)
                    break


def _on_own_device(layer: LayerUse) -> Changes:
    own = Backend(noise=layer.backend.noise)
    if layer.plan(1).device != OWN_DEVICE or layer.backend.diff_method != own.diff_method:
        yield f"the device {OWN_DEVICE!r} with its own gradient", layer._replace(backend=own)


def _shallower(layer: LayerUse) -> Changes:
    if isinstance(circuit := layer.circuit, Circuit):
        for count in range(min(circuit.n_layers - 1, _MOST_SPARSE_LAYERS), 0, -1):
            shallow = replace(circuit, n_layers=count)
            yield f"{count} layer{'s' * (count > 1)}", layer._replace(circuit=shallow)


def _narrower(layer: LayerUse) -> Changes:
    if isinstance(circuit := layer.circuit, Circuit):
        for count in (count for count in _FEWER_QUBITS if count < circuit.n_qubits):
            narrow = replace(circuit, n_qubits=count)
            n_inputs = min(layer.n_inputs, narrow.n_inputs)
            yield f"{count} qubits", layer._replace(circuit=narrow, n_inputs=n_inputs)


def _more_local(layer: LayerUse) -> Changes:
    if isinstance(circuit := layer.circuit, Circuit):
        yield "the brickwork entangler", layer._replace(circuit=replace(circuit, entangler="brickwork"))
