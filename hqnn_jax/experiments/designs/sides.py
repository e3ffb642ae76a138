"""From what a user names to the sides of a comparison, which are treated alike and get equal trials."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import flax.linen as nn
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from hqnn_jax.data import Dataset
from hqnn_jax.errors import InputError, check_choice
from hqnn_jax.experiments.designs.baseline_models import baseline_trials, context_names, entries
from hqnn_jax.experiments.spec.candidates import Side, equal_trials, lists_apart
from hqnn_jax.experiments.spec.controls import CONTROLS, check_kernels
from hqnn_jax.experiments.spec.tuning import Tuning
from hqnn_jax.kernels.classifier import KernelClassifier
from hqnn_jax.kernels.features import QuantumFeatures
from hqnn_jax.kernels.quantum_classifier import QuantumKernelClassifier

_BANDWIDTHS, _TREES_PER_MAP = (0.25, 0.5, 1.0), 4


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

    def rivals(self, hybrid: Any, control: Any = None) -> dict[str, Side]:
        """The model on trial and all that it must beat. Each may be a list."""
        several = list(hybrid) if isinstance(hybrid, list | tuple) else [hybrid]
        if any(isinstance(each, QuantumFeatures) for each in several):
            sides = self._with_trees(several)
            return sides if control is None else sides | {"control": self.side(control)}
        on_trial = self.side(hybrid)
        rival = self.named("matched", on_trial) if control is None else self.side(control)
        return {"hybrid": on_trial, "control": rival}

    def _with_trees(self, maps: list[Any]) -> dict[str, Side]:
        """Trees with the circuit's readouts, with as many random Fourier features, and alone."""
        if not all(isinstance(each, QuantumFeatures) for each in maps):
            raise InputError(
                "A list of models mixes features with other kinds; judge each in a run of its own."
            )
        for each in maps:
            each.check_settings()
        maps = [
            clone(each).set_params(bandwidth=bandwidth, backend=each.routed_backend)
            for each in maps
            for bandwidth in (_BANDWIDTHS if each.bandwidth is None else [each.bandwidth])
        ]
        trees = baseline_trials("boosted_trees", self._task, _TREES_PER_MAP)

        def side(maps: list[Any]) -> Side:
            return self.side(
                [Pipeline([("features", each), ("trees", own)]) for each in maps for own in trees]
            )

        # Circuits of one size would share one control, so each draws other frequencies.
        fourier = [each.fourier_control(draw=place) for place, each in enumerate(maps)]
        alone = self.side(baseline_trials("boosted_trees", self._task, len(maps) * len(trees)))
        return {"hybrid": side(maps), "control": side(fourier), "boosted_trees": alone}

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
