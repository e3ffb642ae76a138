"""The candidates of `decide`: its default circuits, and as many trials for every side."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hqnn_jax.circuits import Circuit
from hqnn_jax.errors import InputError
from hqnn_jax.experiments.spec.experiment import Condition
from hqnn_jax.experiments.spec.tuning import DECAY_FACTOR, MODEL, OF_A_RECIPE, Axes, Space, Tuning, grid_size
from hqnn_jax.kernels.classifier import KernelClassifier
from hqnn_jax.models import SerialHybrid
from hqnn_jax.settings import describe
from hqnn_jax.training.recipe import Recipe, as_recipe

# docs/decide.md says how these were picked.
DEFAULT_CIRCUITS = (
    Circuit(entangler="brickwork"),
    Circuit(8, 1, entangler="brickwork", readout="neighbours"),
    Circuit(rotation="Y", entangler="hardware_efficient", readout="neighbours"),
    Circuit(rotation="Y", entangler="hardware_efficient", encoding="reuploading", input_scales=True),
)
DECAY_FACTORS = (0.2, 1.5, 10.0)
KERNEL_GRID = {"C": (1.0, 10.0, 100.0), "bandwidth": (0.125, 0.25, 0.5, 1.0, 2.0)}
_GRID_WITHOUT_BANDWIDTH = {"C": tuple(2.0**power for power in range(-5, 10))}
MOST_CANDIDATES = 1000


@dataclass(frozen=True)
class Side:
    """One condition of a comparison, with the learners and the listed settings that it chooses among."""

    condition: Condition
    learners: Sequence[Any]
    listed: Axes

    @classmethod
    def of(cls, given: Any, shared: Mapping[str, Any], listed: Axes) -> "Side":
        """From a learner, a `Condition` or a list of them. A bare learner gets the `shared` treatment."""
        several = list(given) if isinstance(given, list | tuple) else [given]
        if not 0 < len(several) <= MOST_CANDIDATES:
            raise InputError(
                f"A list of models holds 1 to {MOST_CANDIDATES:,} of them, not {len(several):,}."
            )
        conditions = [each if isinstance(each, Condition) else Condition(each, **shared) for each in several]
        first, described = conditions[0], describe([each.learner for each in conditions])
        if len({repr(describe(replace(each, learner=first.learner))) for each in conditions}) > 1:
            raise InputError("The conditions in one list may differ only in their learners.")
        distinct = dict(zip(map(repr, described), (each.learner for each in conditions), strict=True))
        takes_lists = first.is_module and not isinstance(several[0], Condition)
        return cls(first, list(distinct.values()), listed if takes_lists else {})

    def like(self, learners: Sequence[Any]) -> "Side":
        """Other learners, treated as this side is."""
        conditions = [replace(self.condition, learner=learner, sweeps=()) for learner in learners]
        side = Side.of(conditions, {}, {})
        return replace(side, listed=self.listed if side.condition.is_module else {})

    def space(self, n_trials: int | None = None) -> Space:
        """Its usual trials. For another number, the last free setting takes more or fewer values."""
        free = self._free_settings()
        space = {MODEL: self.learners} if len(self.learners) > 1 else {}
        space |= {**self.listed, **free}
        if n_trials is not None and free:
            setting, usual = list(free.items())[-1]
            space[setting] = _spread(usual, math.ceil(n_trials * len(usual) / grid_size(space)))
        return {setting: list(values) for setting, values in space.items()}

    def _free_settings(self) -> Axes:
        """Those that are chosen because the user left them out."""
        learner, recipe = self.condition.learner, self.condition.recipe
        if isinstance(learner, KernelClassifier):
            return KERNEL_GRID if learner.has_bandwidth else _GRID_WITHOUT_BANDWIDTH
        is_free = self.condition.is_module and not (
            recipe.sets("weight_decay") or "weight_decay" in self.listed
        )
        return {DECAY_FACTOR: DECAY_FACTORS} if is_free else {}


def default_hybrids(kind: Callable[..., Any] = SerialHybrid, **settings: Any) -> list[Any]:
    """A hybrid of that class and with those settings around each default circuit."""
    return [kind(circuit, **settings) for circuit in DEFAULT_CIRCUITS]


def count_trials(*sides: Side) -> int:
    """As many as the side with the most candidates has."""
    count = max(grid_size(side.space()) for side in sides)
    if count > MOST_CANDIDATES:
        raise InputError(
            f"These lists give {count:,} candidates and the limit is {MOST_CANDIDATES:,}; list fewer."
        )
    return count


def equal_trials(sides: Mapping[str, Side], n_trials: int) -> Tuning | None:
    """So many trials for each side. One that has nothing to choose among runs as it is."""
    spaces = {name: side.space(n_trials) for name, side in sides.items()} if n_trials > 1 else {}
    for name, space in spaces.items():
        if space and (size := grid_size(space)) < n_trials:
            raise InputError(
                f"{name!r} has {size} candidates and another side has {n_trials}, which is unfair; "
                "list as many models for each."
            )
    return Tuning(n_trials, spaces) if spaces else None


def lists_apart(recipe: Recipe | Mapping[str, Any] | None) -> tuple[Recipe, Axes]:
    """A recipe of the settings that have one value, and those that list several.

    >>> recipe, listed = lists_apart({"lr": [0.01], "weight_decay": [0.002, 0.02]})
    >>> recipe.lr, listed
    (0.01, {'weight_decay': [0.002, 0.02]})
    """
    if not isinstance(recipe, Mapping):
        return as_recipe(recipe), {}
    lists = {
        name: Tuning(1, {name: values}).search_spaces[name]
        for name, values in recipe.items()
        if name in OF_A_RECIPE and np.ndim(values)
    }
    listed = {name: values for name, values in lists.items() if len(values) > 1}
    fixed = {name: lists[name][0] if name in lists else value for name, value in recipe.items()}
    return as_recipe({name: value for name, value in fixed.items() if name not in listed}), listed


def _spread(usual: Sequence[float], count: int) -> Sequence[float]:
    """So many values over the same range, evenly on a logarithmic scale."""
    if count == len(usual):
        return usual
    if count == 1:
        return [usual[len(usual) // 2]]
    return [float(f"{value:.4g}") for value in np.geomspace(usual[0], usual[-1], count)]
