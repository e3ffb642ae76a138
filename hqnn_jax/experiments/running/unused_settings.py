"""The settings of an experiment that will have no effect on a dataset. The run goes on, and says so."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from hqnn_jax.data import Dataset, Folds, HoldoutFolds
from hqnn_jax.experiments.spec.boosters import built_in_weights
from hqnn_jax.experiments.spec.experiment import Condition, Experiment
from hqnn_jax.findings import Finding
from hqnn_jax.models import NNXModel
from hqnn_jax.training.recipe import MODULE_SETTINGS
from hqnn_jax.training.unused_settings import unused_by_any_learner, unused_settings

_MOST_NAMES = 3


def setting_findings(experiment: Experiment, dataset: Dataset) -> list[Finding]:
    """One warning for each kind of unused setting, with the names of the conditions that have it."""
    affected = defaultdict(list)
    for name in experiment.conditions:
        for sentence in _of_condition(experiment, name, dataset.task):
            affected[sentence].append(name)
    return [
        *(Finding("UNUSED_SETTING", "warning", sentence) for sentence in _of_tuning(experiment)),
        *(
            Finding("UNUSED_SETTING", "warning", f"In {_listed(names)}: {sentence}", value=names)
            for sentence, names in affected.items()
        ),
    ]


def splitter_findings(splitter: Any, dataset: Dataset) -> list[Finding]:
    # A sample of the rows leaves their order to the splitter inside it.
    if dataset.times is None or not isinstance(getattr(splitter, "splits", splitter), Folds | HoldoutFolds):
        return []
    sentence = (
        "The time column has no effect, since these folds are random, so later rows train the models "
        "that are tested on earlier ones; use ForwardFolds."
    )
    return [Finding("UNUSED_SETTING", "warning", sentence)]


def _of_tuning(experiment: Experiment) -> Iterator[str]:
    if (tuning := experiment.tuning) and tuning.trials_per_model < tuning.n_trials:
        yield (
            f"n_trials is {tuning.n_trials}, but every model gets {tuning.trials_per_model}, "
            "the size of the smallest search space."
        )


def _of_condition(experiment: Experiment, name: str, task: str) -> Iterator[str]:
    condition, tuning = experiment.conditions[name], experiment.tuning
    if tuning and not condition.is_module and not condition.is_search:
        tuned = tuning.tuned_models(experiment.conditions)
        if name not in tuned and any(experiment.conditions[other].is_module for other in tuned):
            yield "It runs untuned; to tune a scikit-learn estimator, give it a search space under its name."
    recipe = condition.recipe
    if not condition.is_module:
        yield from _of_estimator(experiment, condition, task)
        return
    yield from unused_settings(recipe, task, oversample=condition.oversample)
    if isinstance(condition.learner, NNXModel) and condition.learner.is_built:
        yield "The NNX module is already built, so every seed starts from its weights; pass its class."
    backend: Any = getattr(condition.learner, "backend", None)
    if recipe.uses_spsa and getattr(backend, "diff_method", "best") != "best":
        yield "diff_method has no effect, since SPSA takes no gradient."


def _of_estimator(experiment: Experiment, condition: Condition, task: str) -> Iterator[str]:
    recipe = condition.recipe
    yield from unused_by_any_learner(recipe, task, oversample=condition.oversample)
    if (
        task != "regression"
        and condition.oversample
        and not condition.is_search
        and _has_folds(condition.learner)
    ):
        yield (
            "The estimator's own cross-validation runs on SMOTE rows, so it favours settings that overfit; "
            "use Tuning, or set oversample=False."
        )
    if task != "regression" and recipe.class_weight and built_in_weights(condition.learner):
        yield "The estimator has class weights of its own, and the recipe's multiply them; set only one."
    # One recipe for all conditions is usual, and a value that some module uses has had its effect.
    used = [other.recipe for other in experiment.conditions.values() if other.is_module]
    unused = [
        name
        for name in MODULE_SETTINGS
        if recipe.sets(name) and all(getattr(other, name) != getattr(recipe, name) for other in used)
    ]
    if unused:
        yield f"A scikit-learn estimator does not use the recipe's {', '.join(unused)}."


def _has_folds(learner: Any) -> bool:
    settings = learner.get_params() if hasattr(learner, "get_params") else {}
    return any(name.rpartition("__")[2] == "cv" for name in settings)


def _listed(names: list[str]) -> str:
    shown, rest = ", ".join(map(repr, names[:_MOST_NAMES])), len(names) - _MOST_NAMES
    return f"{shown} and {rest:,} more" if rest > 0 else shown
