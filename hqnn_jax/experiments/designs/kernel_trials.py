"""The tuning that a quantum kernel and its RBF control get alike. The bandwidth decides how either does."""

import logging
from collections.abc import Iterable, Mapping

from hqnn_jax.data import Dataset
from hqnn_jax.errors import InputError
from hqnn_jax.experiments.spec.experiment import Condition
from hqnn_jax.experiments.spec.tuning import Tuning
from hqnn_jax.kernels.classifier import KernelClassifier

_log = logging.getLogger("hqnn_jax")

N_TRIALS = 15
_GRID = {"bandwidth": [0.125, 0.25, 0.5, 1.0, 2.0], "C": [1.0, 10.0, 100.0]}
_GRID_WITHOUT_BANDWIDTH = {"C": [2.0**power for power in range(-5, N_TRIALS - 5)]}


def kernel_tuning(
    conditions: Mapping[str, Condition], datasets: Iterable[Dataset], given: Tuning | None = None
) -> Tuning | None:
    """`given`, or else the usual trials if the first condition is a kernel classifier."""
    kernels = {name: c.learner for name, c in conditions.items() if isinstance(c.learner, KernelClassifier)}
    if next(iter(conditions), None) not in kernels:
        return given
    if regression := next((data.name for data in datasets if data.task == "regression"), None):
        raise InputError(f"A kernel model is a classifier, and {regression!r} is a regression; use a hybrid.")
    for learner in kernels.values():
        learner.check_settings()
    if isinstance(given, Tuning):
        untuned = [name for name in kernels if name not in given.search_spaces]
        if 0 < len(untuned) < len(kernels):
            raise InputError(
                f"search_spaces has nothing for {untuned[0]!r}; tuning one kernel alone is unfair, "
                "so give each a space."
            )
    if given is not None:
        return given
    if any((learner.bandwidth, learner.C) != (None, KernelClassifier.C) for learner in kernels.values()):
        _log.warning("Tuning chooses each kernel's bandwidth and C, so your own values have no effect.")
    spaces = {
        name: _GRID if each.has_bandwidth else _GRID_WITHOUT_BANDWIDTH for name, each in kernels.items()
    }
    return Tuning(N_TRIALS, spaces)
