"""Which recipe settings each model tries. Every model gets the same number of trials."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from hqnn_jax.errors import InputError, check_choice, check_count
from hqnn_jax.experiments.spec.grid import grid_size, sample_grid
from hqnn_jax.training import Recipe

# Tuning an architecture would break the size match between a hybrid and its control.
TUNABLE = ("lr", "batch_size", "max_epochs", "patience")

Space = dict[str, list[Any]]


@dataclass(frozen=True)
class Tuning:
    """Try `n_trials` recipes per model and outer split, on inner folds of that split's training rows.

    Args:
        n_trials: Drawn without repeats. If a model's space is smaller, every model gets that many.
        search_spaces: {setting: values} for all models, or one such mapping per model name.
        inner_folds: Folds that score each trial, by mean MCC (r2 for regression).
    """

    n_trials: int
    search_spaces: Mapping[str, Any]
    _: KW_ONLY
    inner_folds: int = 3

    def __post_init__(self) -> None:
        check_count("n_trials", self.n_trials)
        check_count("inner_folds", self.inner_folds, least=2)
        spaces = self.search_spaces
        checked = {name: _checked(spaces[name]) for name in spaces} if self._per_model else _checked(spaces)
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

    def trials(self, models: Sequence[str], seed: int) -> dict[str, list[dict[str, Any]]]:
        """The settings that each model tries. Models with one space try the same ones."""
        if not models:
            raise InputError("Tuning varies a Recipe, so it needs at least one Linen module to train.")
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


def _checked(space: Any) -> Space:
    if not isinstance(space, Mapping) or not space:
        raise InputError('A search space maps settings to values, such as {"lr": [0.003, 0.01, 0.03]}.')
    checked = {}
    for setting, values in space.items():
        check_choice("tunable setting", setting, TUNABLE)
        listed = list(values) if isinstance(values, Iterable) else [values]
        checked[setting] = list(dict.fromkeys(v.item() if hasattr(v, "item") else v for v in listed))
        if not listed:
            raise InputError(f"The search space offers no value for {setting!r}; give at least one.")
        for value in checked[setting]:
            replace(Recipe(), **{setting: value})
    return checked


def _sample(space: Space, count: int, seed: int) -> list[dict[str, Any]]:
    """The setting that comes first in the alphabet changes fastest, however the space was written."""
    axes = {setting: space[setting] for setting in sorted(space, reverse=True)}
    return [dict(sorted(trial.items())) for trial in sample_grid(axes, count, seed)]
