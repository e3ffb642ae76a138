"""From what a user names to the sides of a comparison, which are treated alike and get equal trials."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import flax.linen as nn

from hqnn_jax.data import Dataset
from hqnn_jax.errors import InputError, check_choice
from hqnn_jax.experiments.designs.baseline_models import baseline_trials, context_names, entries
from hqnn_jax.experiments.spec.candidates import Side, equal_trials, lists_apart
from hqnn_jax.experiments.spec.controls import CONTROLS, check_kernels
from hqnn_jax.experiments.spec.tuning import Tuning
from hqnn_jax.kernels.classifier import KernelClassifier
from hqnn_jax.kernels.quantum_classifier import QuantumKernelClassifier


def control_names(task: str) -> list[str]:
    return [*CONTROLS, *entries(task, optional=True)]


class Treatment:
    """What all sides of a comparison share: the tables, the preprocessing, the recipe and its lists."""

    def __init__(self, tables: Mapping[str, Dataset], preprocess: Any, recipe: Any, oversample: bool) -> None:
        self._tables, self._task = tables, next(iter(tables.values())).task
        recipe, self._listed = lists_apart(recipe)
        self._shared = {"preprocess": preprocess, "recipe": recipe, "oversample": oversample}

    def side(self, given: Any) -> Side:
        """From a learner, a `Condition`, or a list of either."""
        return Side.of(given, self._shared, self._listed)

    def named(self, name: str, on_trial: Side, n_trials: int = 1) -> Side:
        """A control of each model on trial, or so many forms of a baseline."""
        check_choice("control", name, control_names(self._task))
        if name not in CONTROLS:
            return self.side(baseline_trials(name, self._task, n_trials))
        if not all(isinstance(each, nn.Module | QuantumKernelClassifier) for each in on_trial.learners):
            raise InputError(f"Only a Linen module or a quantum kernel has a {name} control; pass control=.")
        return on_trial.like(CONTROLS[name].for_each(on_trial.learners))

    def usual_context(self, on_trial: Side, n_trials: int) -> dict[str, Side]:
        """The hybrids without entangling gates, if they have such a form, a linear model and trees."""
        sides = {}
        with suppress(InputError):
            if on_trial.condition.is_module:
                sides["separable"] = self.named("separable", on_trial)
        return sides | {name: self.named(name, on_trial, n_trials) for name in context_names(self._task)}

    def trials(self, sides: Mapping[str, Side], n_trials: int, given: Tuning | None = None) -> Tuning | None:
        """So many for each side, or else the user's own. The first side is the one on trial."""
        if isinstance(next(iter(sides.values())).learners[0], KernelClassifier):
            check_kernels(sides, self._tables.values(), given)
        if self._listed and not any(side.listed for side in sides.values()):
            raise InputError(
                f"{next(iter(self._listed))} has no effect on any of these models; leave it out."
            )
        if given is None:
            return equal_trials(sides, n_trials)
        if self._listed or any(len(side.learners) > 1 for side in sides.values()):
            raise InputError('tuning replaces the lists of candidates; put the models in it, under "model".')
        return given
