"""The controls that have a name, and the trials that a kernel and its control get alike."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from hqnn_jax.data import Dataset
from hqnn_jax.errors import InputError
from hqnn_jax.experiments.spec.experiment import Condition, MatchedControl
from hqnn_jax.experiments.spec.tuning import Tuning
from hqnn_jax.kernels.classifier import KernelClassifier
from hqnn_jax.kernels.quantum_classifier import QuantumKernelClassifier, rbf_control, separable_kernel
from hqnn_jax.models import fourier_control, frozen_control, separable_control

N_KERNEL_TRIALS = 15
_GRID = {"bandwidth": [0.125, 0.25, 0.5, 1.0, 2.0], "C": [1.0, 10.0, 100.0]}
_GRID_WITHOUT_BANDWIDTH = {"C": [2.0**power for power in range(-5, N_KERNEL_TRIALS - 5)]}


@dataclass(frozen=True)
class Control:
    """How a control is made and what it is called.

    Args:
        condition: Its name in a record and in tables.
        file_key: The key that asks for it in an experiment file.
        of_module: Makes it from a hybrid.
        of_kernel: Makes it from a quantum kernel, if that has this control.
    """

    condition: str
    file_key: str
    of_module: Callable[[Any], Any]
    of_kernel: Callable[[Any], Any] | None = None

    def make(self, hybrid: Any) -> Any:
        """The learner to train beside `hybrid`."""
        if not isinstance(hybrid, QuantumKernelClassifier):
            return self.of_module(hybrid)
        if self.of_kernel is None:
            raise InputError(f"A quantum kernel has no {self.condition} control; use matched or separable.")
        return self.of_kernel(hybrid)


CONTROLS = {
    "matched": Control("control", "matched_to", MatchedControl, rbf_control),
    "separable": Control("separable", "separable_of", separable_control, separable_kernel),
    "frozen": Control("frozen", "frozen_of", frozen_control),
    "fourier": Control("fourier", "fourier_of", fourier_control),
}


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
        raise InputError(
            "A comparison chooses the bandwidth and C of both kernels on each split; leave them out, or give "
            'the values to try as tuning=Tuning(1, {"hybrid": {"C": [10]}, "control": {"C": [10]}}).'
        )
    spaces = {
        name: _GRID if each.has_bandwidth else _GRID_WITHOUT_BANDWIDTH for name, each in kernels.items()
    }
    return Tuning(N_KERNEL_TRIALS, spaces)
