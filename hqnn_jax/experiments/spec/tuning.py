"""Which settings each model tries. Every tuned model gets the same number of trials."""

import math
import random
import re
import sys
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import Any

from sklearn.base import clone

from hqnn_jax.errors import InputError, check_choice, check_count
from hqnn_jax.experiments.spec.boosters import settings_of
from hqnn_jax.models.nnx_model import as_linen
from hqnn_jax.settings.description import as_call, describe, differences
from hqnn_jax.settings.versions import package_of
from hqnn_jax.training import Recipe

MODEL, DECAY_FACTOR = "model", "decay_factor"
OF_A_RECIPE = ("lr", "batch_size", "max_epochs", "patience", "weight_decay")
TUNABLE = (*OF_A_RECIPE, DECAY_FACTOR)

Space = dict[str, list[Any]]
Axes = Mapping[str, Sequence[Any]]


@dataclass(frozen=True)
class Tuning:
    """Each fit tries `n_trials` settings, and keeps the one that does best on its validation rows.

    Args:
        n_trials: Drawn without repeats. If a model's space is smaller, every model gets that many.
        search_spaces: {setting: values} for the recipes of all modules, or one such mapping per model name.
            "decay_factor" multiplies the weight decay that a fit would get. Under a name, "model" lists
            learners to try in place of that one, a scikit-learn estimator takes any of its parameters,
            such as "C" or "svc__C", and {} leaves the model as it is.
        inner_folds: Choose once for each split instead, by the mean test score on so many folds of its
            training rows. SMOTE runs inside each.
    """

    n_trials: int
    search_spaces: Mapping[str, Any]
    _: KW_ONLY
    inner_folds: int | None = None

    def __post_init__(self) -> None:
        check_count("n_trials", self.n_trials)
        if self.inner_folds is not None:
            check_count("inner_folds", self.inner_folds, least=2)
        spaces = self.search_spaces
        if self._per_model and any(spaces.values()):
            checked: Any = {name: _listed(space) if space else {} for name, space in spaces.items()}
        else:
            _check_for_recipe(checked := _listed({} if self._per_model else spaces))
        object.__setattr__(self, "search_spaces", checked)

    @property
    def _per_model(self) -> bool:
        spaces = self.search_spaces
        return isinstance(spaces, Mapping) and {isinstance(v, Mapping) for v in spaces.values()} == {True}

    @property
    def trials_per_model(self) -> int:
        spaces: Any = self.search_spaces.values() if self._per_model else [self.search_spaces]
        return min(self.n_trials, *(grid_size(space) for space in spaces if space))

    def space_of(self, model: str) -> Mapping[str, Any]:
        space: Mapping[str, Any] = (
            self.search_spaces.get(model, {}) if self._per_model else self.search_spaces
        )
        return space

    def only(self, models: Container[str]) -> "Tuning | None":
        """For an experiment that has just these models. They keep their trials."""
        if not self._per_model:
            return self
        spaces = {name: space for name, space in self.search_spaces.items() if name in models}
        return replace(self, search_spaces=spaces) if any(spaces.values()) else None

    def tuned_models(self, conditions: Mapping[str, Any]) -> list[str]:
        """The conditions that get trials, once each space is checked against its learner.

        An estimator is tuned if it has a space of its own. Modules are tuned all together or not at all.
        """
        modules = [name for name, condition in conditions.items() if condition.is_module]
        if not self._per_model:
            return modules
        for name, space in self.search_spaces.items():
            check_choice("model in search_spaces", name, conditions)
            settings = {setting: values for setting, values in space.items() if setting != MODEL}
            for learner in space.get(MODEL, [conditions[name].learner]) if space else ():
                if replace(conditions[name], learner=learner).is_module != (name in modules):
                    raise InputError(
                        f"The models of {name!r} mix modules and estimators; list only one kind."
                    )
                if name in modules:
                    _check_for_recipe(settings)
                else:
                    _check_for_estimator(name, learner, settings)
        together = modules if any(self.search_spaces.get(name) for name in modules) else []
        return [name for name in conditions if self.search_spaces.get(name, name in together)]

    def values_of(self, model: str, trial: Mapping[str, Any]) -> dict[str, Any]:
        """The objects that a trial stands for. A record keeps only their descriptions."""
        space = self.space_of(model)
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
            for name in filter(spaces.get, spaces):
                check_choice("model in search_spaces", name, models)
            if missing := [name for name in models if name not in spaces]:
                raise InputError(
                    f"search_spaces has nothing for {missing[0]!r}; tuning one model alone is unfair, "
                    "so give each a space, or one space for all."
                )
        return {name: _sample(spaces[name], self.trials_per_model, seed) for name in models}


def with_trial(condition: Any, values: Mapping[str, Any], n_fit_rows: int) -> Any:
    """A condition with a trial's values in its learner or its recipe, for a fit on so many real rows."""
    settings = dict(values)
    learner = settings.pop(MODEL, condition.learner)
    if not condition.is_module:
        learner = clone(learner).set_params(**clone(settings, safe=False)) if settings else learner
        return replace(condition, learner=learner)
    factor = settings.pop(DECAY_FACTOR, None)
    recipe = replace(condition.recipe, **settings)
    if factor is not None:
        recipe = replace(recipe, weight_decay=factor * recipe.with_decay(n_fit_rows).weight_decay)
    return replace(condition, learner=learner, recipe=recipe)


def trial_names(learners: Sequence[Any], trials: Sequence[Mapping[str, Any]]) -> list[str]:
    """Each trial by what sets its learner apart, and by its other settings."""

    def shown(text: str) -> str:
        return re.sub(r"\d\.\d{5,}", lambda number: f"{float(number[0]):.3g}", text)

    names: list[str] = []
    for apart, trial in zip(differences(describe(list(learners))), trials, strict=True):
        own = {setting: as_call(value) for setting, value in trial.items() if setting != MODEL}
        parts = {key: text for key, text in apart.items() if MODEL in trial and text != "False"} | own
        name = ", ".join(f"{setting}={shown(text)}" for setting, text in parts.items()) or "as given"
        names.append(f"{name} ({len(names) + 1})" if name in names else name)
    return names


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
        values = list(map(as_linen, values)) if setting == MODEL else values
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
            if setting == DECAY_FACTOR and not (isinstance(value, Real) and 0 <= float(value) < math.inf):
                raise InputError(f"decay_factor must be a finite number of at least 0, not {value!r}.")
            if setting != DECAY_FACTOR:
                replace(Recipe(), **{setting: value})


def _check_for_estimator(name: str, estimator: Any, space: Space) -> None:
    if space and not hasattr(estimator, "set_params"):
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
