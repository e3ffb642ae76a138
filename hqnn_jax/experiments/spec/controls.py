"""The controls that have a name, and the trials that a kernel and its control get alike."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from hqnn_jax.data import Dataset
from hqnn_jax.errors import InputError
from hqnn_jax.experiments.spec.candidates import Side, count_trials, equal_trials
from hqnn_jax.experiments.spec.experiment import Condition, MatchedControl
from hqnn_jax.experiments.spec.tuning import Tuning
from hqnn_jax.kernels.classifier import KernelClassifier
from hqnn_jax.kernels.quantum_classifier import QuantumKernelClassifier, rbf_control, separable_kernel
from hqnn_jax.models import fourier_control, frozen_control, separable_control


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

    def for_each(self, hybrids: Sequence[Any]) -> list[Any]:
        """One learner for each hybrid. Matched controls differ in shape, where the hybrids have one size."""
        made = [self.make(hybrid) for hybrid in hybrids]
        return [
            replace(each, after=hybrids[:place]) if isinstance(each, MatchedControl) else each
            for place, each in enumerate(made)
        ]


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
    kernels = {name: c for name, c in conditions.items() if isinstance(c.learner, KernelClassifier)}
    if next(iter(conditions), None) not in kernels:
        return given
    sides = {name: Side.of(condition, {}, {}) for name, condition in kernels.items()}
    check_kernels(sides, datasets, given)
    return equal_trials(sides, count_trials(*sides.values())) if given is None else given


def check_kernels(sides: Mapping[str, Side], datasets: Iterable[Dataset], given: Tuning | None) -> None:
    """Refuse a comparison of kernels that cannot run, or that would ignore a setting."""
    kernels = {name: s.learners for name, s in sides.items() if isinstance(s.learners[0], KernelClassifier)}
    if regression := next((data.name for data in datasets if data.task == "regression"), None):
        raise InputError(f"A kernel model is a classifier, and {regression!r} is a regression; use a hybrid.")
    learners = [learner for own in kernels.values() for learner in own]
    if not all(isinstance(learner, KernelClassifier) for learner in learners):
        raise InputError(
            "A list of models mixes kernels with other kinds; judge each kind in a run of its own."
        )
    for learner in learners:
        learner.check_settings()
    if isinstance(given, Tuning):
        untuned = [name for name in kernels if name not in given.search_spaces]
        if 0 < len(untuned) < len(kernels):
            raise InputError(
                f"search_spaces has nothing for {untuned[0]!r}; tuning one kernel alone is unfair, "
                "so give each a space."
            )
    if given is None and any((each.bandwidth, each.C) != (None, KernelClassifier.C) for each in learners):
        raise InputError(
            "A comparison chooses the bandwidth and C of both kernels on each split; leave them out, or give "
            'the values to try as tuning=Tuning(1, {"hybrid": {"C": [10]}, "control": {"C": [10]}}).'
        )
