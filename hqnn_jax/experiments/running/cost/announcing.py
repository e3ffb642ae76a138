"""The note on engines and time at the start of a run, and the warning of a costly circuit."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import joblib

from hqnn_jax.circuits.backend import OWN_DEVICE
from hqnn_jax.errors import printable
from hqnn_jax.experiments.running.cost.cheaper import cheaper_circuits
from hqnn_jax.experiments.running.cost.estimate import Fits, fit_cost, total_seconds
from hqnn_jax.experiments.running.schedule import split_datasets
from hqnn_jax.experiments.running.setup import RunSetup
from hqnn_jax.experiments.spec.experiment import Experiment, tuning_trials
from hqnn_jax.records.identity import describe_experiment
from hqnn_jax.records.record import Extent, FitKey
from hqnn_jax.simulation.adapter.operations import PENNYLANE_LOCK

_log = logging.getLogger("hqnn_jax")

# A run gets a warning if it takes this long and a circuit needs this long for one row.
_LONG_SECONDS, _SLOW_ROW_NANOSECONDS = 600, 30_000


def announce_most(experiment: Experiment, n_jobs: int | None = None, cluster: Any = None) -> None:
    """For a run in rounds: say what its largest experiment would cost."""
    setup, trials = RunSetup(experiment, split_datasets(experiment)), tuning_trials(experiment)
    settings, fits = describe_experiment(experiment), dict[FitKey, Mapping[str, Any]]()
    for dataset, data in setup.datasets.items():
        for name in experiment.conditions:
            extent = Extent.of(settings, dataset, name, len(data.splits))
            for split in range(extent.n_splits):
                fits |= {FitKey(dataset, name, split, seed): {} for seed in range(extent.n_seeds)}
                for fold in range(len(data.inner_splits[split])):
                    tried = enumerate(trials.get(name, ()))
                    fits |= {FitKey(dataset, name, split, 0, trial, fold): each for trial, each in tried}
    announce(setup, fits, f"At most {len(fits):,} fits", n_jobs, cluster)


def announce(
    setup: RunSetup, fits: Mapping[FitKey, Mapping[str, Any]], subject: str, n_jobs: int | None, cluster: Any
) -> None:
    """Log the engines and the time of these fits with their tuned settings. Warn of a costly circuit."""
    conditions = setup.experiment.conditions
    alike = {(*key[:2], key.trial): key for key in fits if conditions[key.condition].is_module}
    if not alike:
        return
    counts = Counter((*key[:2], key.trial) for key in fits)
    costs = [
        Fits(key.condition, fit_cost(setup, key, fits[key]), counts[kind]) for kind, key in alike.items()
    ]
    on_cores = cluster is None and jax.default_backend() == "cpu"
    n_cores = (
        min(joblib.cpu_count(), len(fits), n_jobs if n_jobs and n_jobs > 0 else len(fits)) if on_cores else 1
    )
    engines = " ".join(_engines(costs))
    if any(cost.seconds is None for _, cost, _ in costs):
        _log.info("%s; their time depends on the device. %s", subject, printable(engines))
        return
    seconds = total_seconds(costs) / n_cores
    where = f"on {n_cores} core{'s' * (n_cores > 1)}" if on_cores else "of work for one CPU core"
    if n_others := len(fits) - sum(count for _, _, count in costs):
        where += f", not counting {n_others:,} of scikit-learn estimators"
    _log.info("%s", printable(f"{subject}: about {duration(seconds)} {where}. {engines}".rstrip()))
    name, dearest, _ = max(costs, key=lambda entry: total_seconds([entry]))
    if seconds >= _LONG_SECONDS and (dearest.row_nanoseconds or 0) >= _SLOW_ROW_NANOSECONDS:
        remedies = [
            f"{change} (about {duration(time / n_cores)})"
            for change, time in cheaper_circuits(dearest, costs)
        ]
        remedy = f"Cheaper: {'; '.join(remedies) or 'fewer qubits, layers or rows'}."
        _log.warning(
            "%s", printable(f"The circuit of {name!r} is costly: about {duration(seconds)} {where}. {remedy}")
        )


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
