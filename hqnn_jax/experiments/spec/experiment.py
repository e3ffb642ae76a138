"""What to run: datasets × conditions × splits × seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Protocol

import flax.linen as nn
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV

from hqnn_jax.data import Dataset, Folds, Split, as_dataset
from hqnn_jax.data.given_splits import splitter_for
from hqnn_jax.errors import InputError, check_choice, check_count
from hqnn_jax.experiments.analysis.overview import Overview
from hqnn_jax.experiments.analysis.result import Analysis
from hqnn_jax.experiments.spec.sweeps import Sweep
from hqnn_jax.experiments.spec.tuning import Tuning, check_lr_can_vary
from hqnn_jax.models import classical_baseline
from hqnn_jax.models.nnx_model import as_linen
from hqnn_jax.records.metric import MetricLike
from hqnn_jax.settings import describe
from hqnn_jax.settings.description import ADDED_LATER
from hqnn_jax.training import Recipe


class Splitter(Protocol):
    """Anything that divides a dataset's rows, as `Folds` does."""

    def split(self, dataset: Dataset, seed: int) -> Sequence[Split]: ...


@dataclass(frozen=True)
class MatchedControl:
    """A learner that becomes `classical_baseline(hybrid)` once a split's feature count is known."""

    hybrid: nn.Module

    def __post_init__(self) -> None:
        object.__setattr__(self, "hybrid", as_linen(self.hybrid))


@dataclass(frozen=True)
class Condition:
    """One way to learn: a preprocessing and a learner.

    Args:
        learner: A Linen or NNX module, a `MatchedControl` or a scikit-learn estimator.
        preprocess: A scikit-learn transformer, fitted on the encoded and standardised fit rows.
        recipe: How a module trains. An estimator takes its threshold rule and class weights from it.
        oversample: Run SMOTE on the fit rows, after `preprocess`. Regression ignores it.
        sweeps: Ways to score each trained hybrid again, under noise or with shots.
        max_splits: Run on the first so many splits only. {dataset: number} limits just those datasets.
        max_seeds: Run with the first so many seeds only; also by dataset.
        share_compiled_code: Pad small tables to common shapes, so that a module compiles once for them all.
            It changes rounding.
        redraw: Give each seed its own validation rows and SMOTE rows, so that their noise averages out too.
            Validation rows that are given, or hold whole groups or the latest times, stay as they are.
        recipe_by_dataset: {dataset: {setting: value}}, for settings of `recipe` that follow the table.
    """

    learner: Any
    _: KW_ONLY
    preprocess: Any = None
    recipe: Recipe = field(default_factory=Recipe)
    oversample: bool = True
    sweeps: Sequence[Sweep] = ()
    max_splits: int | Mapping[str, int] | None = None
    max_seeds: int | Mapping[str, int] | None = field(default=None, metadata=ADDED_LATER)
    share_compiled_code: bool = field(default=False, metadata=ADDED_LATER)
    redraw: bool = field(default=False, metadata=ADDED_LATER)
    recipe_by_dataset: Mapping[str, Mapping[str, Any]] | None = field(default=None, metadata=ADDED_LATER)

    def __post_init__(self) -> None:
        object.__setattr__(self, "learner", as_linen(self.learner))
        object.__setattr__(self, "sweeps", tuple(self.sweeps))
        if isinstance(self.learner, type) or not (self.is_module or hasattr(self.learner, "fit")):
            raise InputError(
                f"A learner is a Linen module or a scikit-learn estimator, not {self.learner!r}; "
                "pass an instance, such as SerialHybrid(Circuit())."
            )
        if self.preprocess is not None and not hasattr(self.preprocess, "fit_transform"):
            raise InputError(f"preprocess must be a scikit-learn transformer, not {self.preprocess!r}.")
        if not isinstance(self.recipe, Recipe):
            raise InputError(f"recipe must be a Recipe, not {self.recipe!r}.")
        if self.oversample not in (True, False, None):
            raise InputError(f"oversample is True or False, not {self.oversample!r}.")
        for name in ("share_compiled_code", "redraw"):
            if getattr(self, name) not in (True, False):
                raise InputError(f"{name} is True or False, not {getattr(self, name)!r}.")
        for dataset in self.recipe_by_dataset or ():
            self.recipe_for(dataset)
        if self.sweeps and not hasattr(self.learner, "backend"):
            raise InputError("A sweep needs a model with a `backend` field, such as SerialHybrid.")
        if len({sweep.kind for sweep in self.sweeps}) < len(self.sweeps):
            raise InputError("A condition takes one sweep of each kind; put all the levels in one.")
        for name, limit in self.limits().items():
            for count in limit.values() if isinstance(limit, Mapping) else [limit]:
                check_count(name, count)

    def recipe_for(self, dataset: str) -> Recipe:
        """`recipe`, with the settings that `recipe_by_dataset` has for this dataset."""
        settings = (self.recipe_by_dataset or {}).get(dataset, {})
        for name in settings:
            check_choice("setting of a recipe", name, Recipe.__dataclass_fields__)
        return replace(self.recipe, **settings) if settings else self.recipe

    def limits(self) -> dict[str, int | Mapping[str, int]]:
        """Those of `max_splits` and `max_seeds` that are set."""
        limits = {"max_splits": self.max_splits, "max_seeds": self.max_seeds}
        return {name: limit for name, limit in limits.items() if limit is not None}

    @property
    def is_module(self) -> bool:
        """Whether JAX trains this learner."""
        return isinstance(self.learner, nn.Module | MatchedControl)

    @property
    def is_search(self) -> bool:
        """Whether the learner is a search of scikit-learn's, which then runs SMOTE inside its own folds."""
        has_fixed_weights = isinstance(self.recipe.class_weight, tuple)
        return isinstance(self.learner, GridSearchCV | RandomizedSearchCV) and not has_fixed_weights

    def module_for(self, dataset: Dataset, n_features: int) -> nn.Module:
        """The module to train, with one output per class where the dataset has more than two."""
        matched = isinstance(self.learner, MatchedControl)
        module = self.learner.hybrid if matched else self.learner
        if dataset.task == "multiclass" and getattr(module, "n_outputs", None) == 1:
            module = module.clone(n_outputs=len(dataset.classes))
        return classical_baseline(module, n_features=n_features) if matched else module


@dataclass(frozen=True, eq=False)
class Experiment:
    """Every condition, on every split of every dataset, with every seed.

    Args:
        datasets: {name: data}, each a `Dataset`, an (X, y) pair, a path or a built-in name.
        conditions: {name: `Condition`}. A bare learner stands for `Condition(learner)`.
        splits: How rows divide into fit, validation and test rows. It may be a scikit-learn splitter.
        n_seeds: Initialisations per split.
        seed: The root of every random choice.
        tuning: Trials of settings for the modules and estimators, on inner folds.
        analysis: How the record is read when it is reported.
    """

    datasets: Mapping[str, Any]
    conditions: Mapping[str, Any]
    _: KW_ONLY
    splits: Splitter = field(default_factory=Folds)
    n_seeds: int = 1
    seed: int = 0
    tuning: Tuning | None = None
    analysis: Analysis = field(default_factory=Overview)

    def __post_init__(self) -> None:
        check_seeds(self.seed, self.n_seeds)
        if isinstance(self.splits, str) or not hasattr(self.splits, "split"):
            raise InputError(f"splits must be a splitter such as Folds(10), not {self.splits!r}.")
        if not isinstance(self.tuning, Tuning | None):
            raise InputError(f"tuning must be a Tuning, not {self.tuning!r}.")
        _check_names("conditions", self.conditions, '{"hybrid": Condition(model)}')
        conditions = {
            name: given if isinstance(given, Condition) else Condition(given)
            for name, given in self.conditions.items()
        }
        if (metric := self.analysis.deciding_metric()) is not None:
            conditions = {name: _following(name, given, metric) for name, given in conditions.items()}
        object.__setattr__(self, "conditions", conditions)
        for name, condition in conditions.items():
            if self.tuning and condition.is_module and self.tuning.varies("lr", name):
                check_lr_can_vary(repr(name), condition.recipe)
        object.__setattr__(self, "datasets", as_datasets(self.datasets))
        for condition in conditions.values():
            for setting in ("max_splits", "max_seeds", "recipe_by_dataset"):
                for name in given if isinstance(given := getattr(condition, setting), Mapping) else ():
                    check_choice(f"dataset in {setting}", name, self.datasets)
        object.__setattr__(self, "splits", splitter_for(self.splits, self.datasets.values()))
        self.analysis.check(self)


def as_datasets(named: Mapping[str, Any]) -> dict[str, Dataset]:
    _check_names("datasets", named, '{"churn": (X, y)}')
    return {name: as_dataset(data, name=name) for name, data in named.items()}


def tuning_trials(experiment: Experiment) -> dict[str, list[dict[str, Any]]]:
    """The settings that each tuned model tries; empty without tuning."""
    tuning = experiment.tuning
    return tuning.trials(tuning.tuned_models(experiment.conditions), experiment.seed) if tuning else {}


def check_seeds(seed: int, n_seeds: int) -> None:
    check_count("n_seeds", n_seeds)
    check_count("seed", seed, least=0)
    if seed >= 2**32:
        raise InputError(f"seed must be below 2**32, not {seed}.")


def _following(name: str, condition: Condition, metric: MetricLike) -> Condition:
    if describe(condition.recipe.metric) not in (None, describe(metric)):
        raise InputError(f"The recipe of {name!r} has another metric than the experiment; set only one.")
    return replace(condition, recipe=replace(condition.recipe, metric=metric))


def _check_names(kind: str, named: object, example: str) -> None:
    if not isinstance(named, Mapping) or not named or not all(isinstance(name, str) for name in named):
        raise InputError(f"{kind} must be a mapping with at least one name, such as {example}.")
