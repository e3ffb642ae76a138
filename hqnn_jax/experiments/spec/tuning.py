"""Which settings each model tries. Every tuned model gets the same number of trials."""

import math
import random
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from sklearn.base import clone

from hqnn_jax.errors import InputError, check_choice, check_count
from hqnn_jax.experiments.spec.boosters import settings_of
from hqnn_jax.settings import describe
from hqnn_jax.settings.versions import package_of
from hqnn_jax.training import Recipe

# Tuning an architecture would break the size match between a hybrid and its control.
TUNABLE = ("lr", "batch_size", "max_epochs", "patience")

Space = dict[str, list[Any]]
Axes = Mapping[str, Sequence[Any]]


@dataclass(frozen=True)
class Tuning:
    """Try `n_trials` settings per model and outer split, on inner folds of that split's training rows.

    Args:
        n_trials: Drawn without repeats. If a model's space is smaller, every model gets that many.
        search_spaces: {setting: values} for the recipes of all modules, or one such mapping per model name.
            That of a scikit-learn estimator takes any of its parameters, such as "C" or "svc__C".
        inner_folds: Folds that score each trial, by the experiment's metric. SMOTE runs inside each.
    """

    n_trials: int
    search_spaces: Mapping[str, Any]
    _: KW_ONLY
    inner_folds: int = 3

    def __post_init__(self) -> None:
        check_count("n_trials", self.n_trials)
        check_count("inner_folds", self.inner_folds, least=2)
        spaces = self.search_spaces
        checked: Any = (
            {name: _listed(spaces[name]) for name in spaces} if self._per_model else _listed(spaces)
        )
        if not self._per_model:
            _check_for_recipe(checked)
        object.__setattr__(self, "search_spaces", checked)

    @property
    def _per_model(self) -> bool:
        spaces = self.search_spaces
        return isinstance(spaces, Mapping) and {isinstance(v, Mapping) for v in spaces.values()} == {True}

    @property
    def trials_per_model(self) -> int:
        spaces: Any = self.search_spaces.values() if self._per_model else [self.search_spaces]
        return min(self.n_trials, *map(grid_size, spaces))

    def varies(self, setting: str, model: str) -> bool:
        """Whether the trials of that model give `setting` its value."""
        return setting in (self.search_spaces.get(model, ()) if self._per_model else self.search_spaces)

    def tuned_models(self, conditions: Mapping[str, Any]) -> list[str]:
        """The conditions that get trials, once each space is checked against its learner.

        An estimator is tuned if it has a space of its own. Modules are tuned all together or not at all.
        """
        modules = [name for name, condition in conditions.items() if condition.is_module]
        if not self._per_model:
            return modules
        for name, space in self.search_spaces.items():
            check_choice("model in search_spaces", name, conditions)
            if name in modules:
                _check_for_recipe(space)
            else:
                _check_for_estimator(name, conditions[name].learner, space)
        together = modules if self.search_spaces.keys() & modules else []
        return [name for name in conditions if name in self.search_spaces or name in together]

    def values_of(self, model: str, trial: Mapping[str, Any]) -> dict[str, Any]:
        """The objects that a trial stands for. A record keeps only their descriptions."""
        space = self.search_spaces.get(model, {}) if self._per_model else self.search_spaces
        return {
            setting: space[setting][list(map(repr, describe(space[setting]))).index(repr(described))]
            for setting, described in trial.items()
        }

    def trials(self, models: Sequence[str], seed: int) -> dict[str, list[dict[str, Any]]]:
        """The settings that each model tries. Models with one space try the same ones."""
        if not models:
            raise InputError(
                "Tuning varies a Recipe, so it needs at least one Linen module to train; "
                'give an estimator a space under its name, as in {"svm": {"C": [0.1, 1, 10]}}.'
            )
        spaces: Mapping[str, Any] = dict.fromkeys(models, self.search_spaces)
        if self._per_model:
            spaces = self.search_spaces
            for name in spaces:
                check_choice("model in search_spaces", name, models)
            if missing := [name for name in models if name not in spaces]:
                raise InputError(
                    f"search_spaces has nothing for {missing[0]!r}; tuning one model alone is unfair, "
                    "so give each a space, or one space for all."
                )
        return {name: _sample(spaces[name], self.trials_per_model, seed) for name in models}


def check_lr_can_vary(owner: str, recipe: Recipe) -> None:
    """Refuse rates that would all train the same model, since one of them would be reported as the best."""
    if recipe.ignores_lr:
        raise InputError(
            f"lr cannot vary, since the optimizer of {owner} is ready-made and has its own rate; "
            "pass a function of the rate, such as optimizer=optax.adam."
        )


def _listed(space: Any) -> Space:
    if not isinstance(space, Mapping) or not space:
        raise InputError('A search space maps settings to values, such as {"lr": [0.003, 0.01, 0.03]}.')
    listed = {}
    for setting, given in space.items():
        is_many = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
        values = [v.item() if getattr(v, "ndim", None) == 0 else v for v in (given if is_many else [given])]
        if not values:
            raise InputError(f"The search space offers no value for {setting!r}; give at least one.")
        # scikit-learn reads 1 as a count and 1.0 as a share; to a recipe they are the same.
        distinct: dict[Any, Any] = {}
        for value, described in zip(values, describe(values), strict=True):
            is_plain = setting in TUNABLE and isinstance(value, int | float)
            distinct.setdefault(value if is_plain else repr(described), value)
        listed[setting] = list(distinct.values())
    return listed


def _check_for_recipe(space: Space) -> None:
    for setting, values in space.items():
        check_choice("tunable setting", setting, TUNABLE)
        for value in values:
            replace(Recipe(), **{setting: value})


def _check_for_estimator(name: str, estimator: Any, space: Space) -> None:
    if not hasattr(estimator, "set_params"):
        raise InputError(f"{name!r} cannot be tuned, as it has no set_params; derive it from BaseEstimator.")
    for setting, values in space.items():
        check_choice(f"setting of {name!r}", setting, settings_of(estimator))
        for value in values:
            copy = clone(estimator).set_params(**{setting: value})
            owner = copy.get_params().get(setting.rpartition("__")[0], copy)
            # scikit-learn would check a value only in `fit`.
            if package_of(type(owner)) == "sklearn" and hasattr(owner, "_parameter_constraints"):
                try:
                    owner._validate_params()
                except ValueError as error:
                    raise InputError(f"In the search space of {name!r}: {error}") from error


def _sample(space: Space, count: int, seed: int) -> list[dict[str, Any]]:
    """The setting that comes first in the alphabet changes fastest, however the space was written."""
    # An axis is described whole, so that functions of one name get their numbers.
    axes = {setting: describe(space[setting]) for setting in sorted(space, reverse=True)}
    return [dict(sorted(trial.items())) for trial in sample_grid(axes, count, seed)]


def grid_size(axes: Axes) -> int:
    return math.prod(map(len, axes.values()))


def sample_grid(axes: Axes, count: int, seed: int) -> list[dict[str, Any]]:
    """At most `count` different combinations, in the order in which the last axis changes fastest."""
    size, draws = grid_size(axes), random.Random(int(seed))
    if count >= size:
        return [_at(axes, index) for index in range(size)]
    # `random.sample` needs a size that fits a machine word.
    chosen = set(draws.sample(range(size), count)) if size <= sys.maxsize else set()
    while len(chosen) < count:
        chosen.add(draws.randrange(size))
    return [_at(axes, index) for index in sorted(chosen)]


def _at(axes: Axes, index: int) -> dict[str, Any]:
    positions = {}
    for name in reversed(list(axes)):
        index, positions[name] = divmod(index, len(axes[name]))
    return {name: values[positions[name]] for name, values in axes.items()}
