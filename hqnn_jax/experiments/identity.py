"""What makes two runs the same experiment, so that a folder is resumed by that one alone."""

import contextlib
import hashlib
import inspect
from collections.abc import Callable
from typing import Any

from hqnn_jax.experiments.experiment import Experiment
from hqnn_jax.experiments.record import Record
from hqnn_jax.experiments.record_format import pack_rows
from hqnn_jax.settings import describe
from hqnn_jax.storage import to_json

SETTINGS = ("splits", "n_seeds", "seed", "tuning", "analysis")
_VERSIONED = ("hqnn_jax", "sklearn", "imblearn", "flax", "optax", "jax", "pennylane", "numpy", "builtins")


def describe_experiment(
    experiment: Experiment, meet: Callable[[Any], None] = lambda item: None
) -> dict[str, Any]:
    """Every setting but the data, ready for JSON."""
    conditions = {name: describe(condition, meet) for name, condition in experiment.conditions.items()}
    return {"conditions": conditions} | {name: describe(getattr(experiment, name), meet) for name in SETTINGS}


def identify(experiment: Experiment, record: Record) -> str:
    """A hash of the settings, the precision, the data, the splits, and the source of the user's own code."""
    digest = hashlib.sha256()

    def add_source(item: Any) -> None:
        # An edited ansatz keeps its name, and its fits must not be mixed with those of the old one.
        if str(getattr(item, "__module__", "")).partition(".")[0] not in _VERSIONED:
            with contextlib.suppress(OSError, TypeError):
                digest.update(inspect.getsource(item).encode())

    settings = describe_experiment(experiment, add_source)
    data = {name: dataset.content_sha256 for name, dataset in record.datasets.items()}
    digest.update(to_json([settings, data, record.execution["precision"]]).encode())
    for rows in pack_rows(record).values():
        digest.update(rows.tobytes())
    return digest.hexdigest()
