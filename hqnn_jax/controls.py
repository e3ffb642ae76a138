"""The controls that have a name. A new one is a function of the hybrid and one entry here."""

import pkgutil
from dataclasses import dataclass
from typing import Any

from hqnn_jax.errors import InputError

_KERNELS = "kernels.quantum_classifier"
_KERNEL_PHRASES: dict[tuple[str, str | None], str] = {
    ("hybrid", "QuantumKernelClassifier"): "the quantum kernel",
    ("control", "RBFKernelClassifier"): "its RBF control",
}


@dataclass(frozen=True)
class Control:
    """How a control is made and what it is called.

    Args:
        condition: Its name in a record and in tables.
        phrase: Its name in a sentence.
        file_key: The key that asks for it in an experiment file.
        maker: A function of the hybrid. It is given by name, so that `--help` loads no JAX.
        kernel_maker: The same for a quantum kernel, if that has this control.
    """

    condition: str
    phrase: str
    file_key: str
    maker: str
    kernel_maker: str | None = None

    def make(self, hybrid: Any) -> Any:
        """The learner to train beside `hybrid`."""
        is_kernel = isinstance(hybrid, _resolved(f"{_KERNELS}:QuantumKernelClassifier"))
        if is_kernel and self.kernel_maker is None:
            raise InputError(f"A quantum kernel has no {self.condition} control; use matched or separable.")
        return _resolved(f"{_KERNELS}:{self.kernel_maker}" if is_kernel else self.maker)(hybrid)


CONTROLS = {
    "matched": Control("control", "its control", "matched_to", "experiments:MatchedControl", "rbf_control"),
    "separable": Control(
        "separable", "the separable control", "separable_of", "models:separable_control", "separable_kernel"
    ),
    "frozen": Control("frozen", "the frozen control", "frozen_of", "models:frozen_control"),
    "fourier": Control("fourier", "the Fourier control", "fourier_of", "models:fourier_control"),
}


def phrase_for(condition: str, learner_class: str | None = None) -> str:
    """What a sentence calls a condition. A user's own goes by its name."""
    if (condition, learner_class) in _KERNEL_PHRASES:
        return _KERNEL_PHRASES[condition, learner_class]
    if condition == "hybrid":
        return "the hybrid"
    return next((entry.phrase for entry in CONTROLS.values() if entry.condition == condition), condition)


def _resolved(name: str) -> Any:
    return pkgutil.resolve_name(f"hqnn_jax.{name}")
