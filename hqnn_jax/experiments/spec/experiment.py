"""What to run: datasets × conditions × splits × seeds."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Protocol

import flax.linen as nn
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV

from hqnn_jax.data import Dataset, Folds, Split, as_dataset
from hqnn_jax.data.columns.names import listed
from hqnn_jax.data.given_splits import splitter_for
from hqnn_jax.errors import InputError, check_choice, check_count
from hqnn_jax.experiments.analysis.result import Analysis, Overview
from hqnn_jax.experiments.spec.boosters import rebalances
from hqnn_jax.experiments.spec.sweeps import Sweep
from hqnn_jax.experiments.spec.tuning import Tuning, check_lr_can_vary
from hqnn_jax.findings import Finding
from hqnn_jax.models import NNXModel
from hqnn_jax.models.controls import matched_controls
from hqnn_jax.models.nnx_model import as_linen
from hqnn_jax.records.scores import MetricLike
from hqnn_jax.settings import describe
from hqnn_jax.training.recipe import ONE_SIDED, SIZES, Recipe, as_recipe

_MOST_NAMES = 3


class Splitter(Protocol):
    """Anything that divides a dataset's rows, as `Folds` does."""

    def split(self, dataset: Dataset, seed: int) -> Sequence[Split]: ...


@dataclass(frozen=True)
class MatchedControl:
    """A learner that becomes `classical_baseline(hybrid)` once a split's feature count is known.

    With `after`, it takes another shape of that size than the controls of those hybrids have.
    """

    hybrid: nn.Module
    after: Sequence[nn.Module] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "hybrid", as_linen(self.hybrid))
        object.__setattr__(self, "after", tuple(map(as_linen, self.after)))


@dataclass(frozen=True)
class OldRules:
    """How a condition in a record of format 1 ran. Its migration makes these, so that a rerun repeats it.

    Such a condition calibrates no probabilities, and its smooth threshold counts huge logits in full.
    """

    share_compiled_code: bool
    redraw: bool
    recipe_by_dataset: Mapping[str, Mapping[str, Any]] | None


@dataclass(frozen=True)
class Condition:
    """One way to learn: a preprocessing and a learner.

    Args:
        learner: A Linen or NNX module, a `MatchedControl` or a scikit-learn estimator.
        preprocess: A scikit-learn transformer, fitted on the encoded and standardised fit rows.
        recipe: How a module trains: a `Recipe`, or settings such as {"lr": 0.03}. An estimator takes its
            threshold rule and class weights from it.
        oversample: Run SMOTE on the fit rows, after `preprocess`.
        sweeps: Ways to score each trained hybrid again, under noise or with shots.
        max_splits: Run on the first so many splits only. {dataset: number} limits just those datasets.
        max_seeds: Run with the first so many seeds only; also by dataset.
        old_rules: Set only in the conditions of an old record.
    """

    learner: Any
    _: KW_ONLY
    preprocess: Any = None
    recipe: Any = None
    oversample: bool = False
    sweeps: Sequence[Sweep] = ()
    max_splits: int | Mapping[str, int] | None = None
    max_seeds: int | Mapping[str, int] | None = None
    old_rules: OldRules | None = field(default=None, repr=False)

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
        object.__setattr__(self, "recipe", as_recipe(self.recipe))
        if self.oversample not in (True, False, None):
            raise InputError(f"oversample is True or False, not {self.oversample!r}.")
        if self.sweeps and not hasattr(self.learner, "backend"):
            raise InputError("A sweep needs a model with a `backend` field, such as SerialHybrid.")
        if len({sweep.kind for sweep in self.sweeps}) < len(self.sweeps):
            raise InputError("A condition takes one sweep of each kind; put all the levels in one.")
        for name, limit in self.limits().items():
            for count in limit.values() if isinstance(limit, Mapping) else [limit]:
                check_count(name, count)

    def recipe_for(self, dataset: str) -> Recipe:
        """`recipe`, with what an old record set for this dataset."""
        settings = (self.old_rules and self.old_rules.recipe_by_dataset) or {}
        recipe: Recipe = self.recipe
        return as_recipe(vars(recipe) | dict(settings[dataset])) if dataset in settings else recipe

    def limits(self) -> dict[str, int | Mapping[str, int]]:
        """Those of `max_splits` and `max_seeds` that are set."""
        limits = {"max_splits": self.max_splits, "max_seeds": self.max_seeds}
        return {name: limit for name, limit in limits.items() if limit is not None}

    @property
    def is_module(self) -> bool:
        """Whether JAX trains this learner."""
        return isinstance(self.learner, nn.Module | MatchedControl)

    @property
    def shares_shapes(self) -> bool:
        """Whether small tables are padded to common shapes, so that a module compiles once for them all.

        That changes rounding, so a recipe that names all its sizes, as a published one does, is left alone.
        """
        if self.old_rules:
            return self.old_rules.share_compiled_code
        return not all(map(self.recipe.sets, SIZES))

    @property
    def shifts_probabilities(self) -> bool:
        """Whether the learner's probabilities may be off the real shares of the classes."""
        if self.oversample or self.recipe.class_weight is not None:
            return True
        return bool(self.recipe.shifts_probabilities if self.is_module else rebalances(self.learner))

    @property
    def is_search(self) -> bool:
        """Whether the learner is a search of scikit-learn's, which then runs SMOTE inside its own folds."""
        has_fixed_weights = isinstance(self.recipe.class_weight, tuple)
        return isinstance(self.learner, GridSearchCV | RandomizedSearchCV) and not has_fixed_weights

    def module_for(self, dataset: Dataset, n_features: int) -> nn.Module:
        """The module to train, with one output per class where the dataset has more than two."""

        def sized(module: nn.Module) -> nn.Module:
            needs_more = dataset.task == "multiclass" and getattr(module, "n_outputs", None) == 1
            return module.clone(n_outputs=len(dataset.classes)) if needs_more else module

        if not isinstance(self.learner, MatchedControl):
            return sized(self.learner)
        hybrids = [sized(each) for each in (*self.learner.after, self.learner.hybrid)]
        return matched_controls(hybrids, n_features=n_features)[-1]


@dataclass(frozen=True, eq=False)
class Experiment:
    """Every condition, on every split of every dataset, with every seed.

    Args:
        datasets: {name: data}, each a `Dataset`, an (X, y) pair, a path or a built-in name.
        conditions: {name: `Condition`}. A bare learner stands for `Condition(learner)`.
        splits: How rows divide into fit, validation and test rows. It may be a scikit-learn splitter.
        n_seeds: Initialisations per split.
        seed: The root of every random choice.
        tuning: The settings and models among which each fit chooses.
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
            if self.tuning and condition.is_module and "lr" in self.tuning.space_of(name):
                check_lr_can_vary(repr(name), condition.recipe)
        object.__setattr__(self, "datasets", as_datasets(self.datasets))
        for condition in conditions.values():
            for setting in ("max_splits", "max_seeds"):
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


def setting_findings(experiment: Experiment, dataset: Dataset) -> list[Finding]:
    """What the run does in place of a setting that it can obey only in part."""
    tuning, conditions, affected = experiment.tuning, experiment.conditions, defaultdict(list)
    tuned = tuning.tuned_models(conditions) if tuning else []
    tunes_modules = any(conditions[name].is_module for name in tuned)
    for name, condition in conditions.items():
        metric, learner = condition.recipe.metric, condition.learner
        notes = {
            "It runs untuned, while others choose among trials; give it a search space under its name.": (
                tunes_modules and name not in tuned and not condition.is_search
            ),
            "The NNX module is already built, so every seed starts from its weights; pass its class.": (
                isinstance(learner, NNXModel) and learner.is_built
            ),
            f"A useless model can be perfect by {metric}, so MCC chooses the threshold and the epoch; "
            "'recall@0.01' or 'cost:fp=1,fn=10' can choose them.": metric in ONE_SIDED,
            "In regression a metric of your own does not stop training; the loss does.": (
                dataset.task == "regression" and condition.is_module and not isinstance(metric, str | None)
            ),
        }
        for note in filter(notes.__getitem__, notes):
            affected[note].append(name)
    found: list[tuple[str, Any]] = [
        (f"In {listed(names, _MOST_NAMES)}: {note}", names) for note, names in affected.items()
    ]
    if tuning and (count := tuning.trials_per_model) < tuning.n_trials:
        reason = "the size of the smallest search space"
        found.insert(0, (f"n_trials is {tuning.n_trials}, but every model gets {count}, {reason}.", None))
    return [Finding("UNUSED_SETTING", "warning", message, value=names) for message, names in found]


def check_seeds(seed: int, n_seeds: int) -> None:
    check_count("n_seeds", n_seeds)
    check_count("seed", seed, least=0)
    if seed >= 2**32:
        raise InputError(f"seed must be below 2**32, not {seed}.")


def _following(name: str, condition: Condition, metric: MetricLike) -> Condition:
    own, shared = describe([condition.recipe.metric, metric])
    if own not in (None, shared):
        raise InputError(f"The recipe of {name!r} has another metric than the experiment; set only one.")
    return replace(condition, recipe=replace(condition.recipe, metric=metric))


def _check_names(kind: str, named: object, example: str) -> None:
    if not isinstance(named, Mapping) or not named or not all(isinstance(name, str) for name in named):
        raise InputError(f"{kind} must be a mapping with at least one name, such as {example}.")
