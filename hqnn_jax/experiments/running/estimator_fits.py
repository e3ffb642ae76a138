"""One fit of a scikit-learn estimator, with the same treatment as a module gets."""

import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.model_selection import PredefinedSplit
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from hqnn_jax.data import Dataset, oversample_fold, sample_weights
from hqnn_jax.data.preparation import fresh_copy
from hqnn_jax.data.splits import fold_of_rows
from hqnn_jax.errors import InputError
from hqnn_jax.experiments.running.setup import FitSetup
from hqnn_jax.experiments.spec.boosters import limit_boosters
from hqnn_jax.experiments.spec.experiment import Condition
from hqnn_jax.findings import FitWarning, Report
from hqnn_jax.records.record import FitRecord
from hqnn_jax.training import Recipe

# Keeps the logit of a certain prediction finite, and its sigmoid distinct from 1.
_LEAST_PROBABILITY = 1e-15

# What scikit-learn itself says on finding the list empty.
_COMPLAINT = "`sklearn.utils.parallel.delayed` should be used with"


def fit_estimator(condition: Condition, fit: FitSetup, dataset: Dataset) -> FitRecord:
    """Fit on the fit rows, and score the validation and test rows as logits."""
    recipe, seed, rows = fit
    started = time.perf_counter()
    estimator = fresh_copy(condition.learner, seed)
    limit_boosters(estimator, seed)
    if condition.is_search and not (dataset.rows_are_independent or condition.old_rules):
        _fold_by_whole_units(estimator, dataset.take(rows.fit_index), seed)
    if condition.is_search and condition.oversample and dataset.task != "regression":
        # SMOTE evens out the classes, so weights that are counted from them would all be 1.
        estimator, recipe = _oversampling_each_fold(estimator, seed), replace(recipe, class_weight=None)
    estimator.fit(*rows.fit, **_weighting(estimator, recipe, dataset, rows.fit[1]))
    validation, test = (_outputs(estimator, dataset, x) for x in (rows.validation[0], rows.test_x))
    return FitRecord(
        "ok",
        seed,
        test_logits=test,
        validation_logits=validation,
        probabilistic=hasattr(estimator, "predict_proba"),
        n_features=rows.n_features,
        seconds=time.perf_counter() - started,
        findings=[vars(finding) for finding in _fit_findings(estimator)] or (),
    )


def _fit_findings(estimator: Any) -> Report:
    """What the final learner noticed while it trained."""
    if isinstance(estimator, Pipeline):
        return _fit_findings(estimator[-1])
    if hasattr(estimator, "best_estimator_"):
        return _fit_findings(estimator.best_estimator_)
    return getattr(estimator, "fit_findings_", Report())


def _fold_by_whole_units(search: Any, fit_rows: Dataset, seed: int) -> None:
    """A search that names only its number of folds keeps groups, copies and periods whole."""
    if isinstance(search.cv, int | None):
        search.set_params(cv=PredefinedSplit(fold_of_rows(fit_rows, search.cv or 5, seed)))


def _oversampling_each_fold(search: Any, seed: int) -> Any:
    """The search with SMOTE as its estimator's first step, so that it scores its trials on real rows."""
    from imblearn import FunctionSampler, pipeline

    smote = FunctionSampler(func=oversample_fold, kw_args={"seed": seed}, validate=False)
    field = "param_grid" if hasattr(search, "param_grid") else "param_distributions"
    grids = [grid] if isinstance(grid := getattr(search, field), Mapping) else grid
    renamed = [{f"model__{name}": values for name, values in grid.items()} for grid in grids]
    steps = pipeline.Pipeline([("smote", smote), ("model", search.estimator)])
    return search.set_params(estimator=steps, **{field: renamed})


def _weighting(estimator: Any, recipe: Recipe, dataset: Dataset, y: np.ndarray) -> dict[str, np.ndarray]:
    scheme = recipe.class_weight
    if dataset.task == "regression" or scheme is None:
        return {}
    if isinstance(scheme, str):
        return {_weight_keyword(estimator): sample_weights(y, scheme)}
    # A class that is left out weighs 1, as it does for a module.
    weights = np.ones(len(dataset.classes))
    weights[: len(scheme)] = np.asarray(scheme)
    return {_weight_keyword(estimator): weights[y]}


def _weight_keyword(estimator: Any) -> str:
    """The keyword of `fit` that carries a weight per row to the final learner."""
    if isinstance(estimator, Pipeline):
        if any(hasattr(step, "fit_resample") for _, step in estimator.steps):
            raise InputError("class weights cannot follow rows that a pipeline resamples; use only one")
        name, last = estimator.steps[-1]
        return f"{name}__{_weight_keyword(last)}"
    if hasattr(estimator, "param_grid") or hasattr(estimator, "param_distributions"):
        return _weight_keyword(estimator.estimator)
    if not has_fit_parameter(estimator, "sample_weight"):
        raise InputError(f"{type(estimator).__name__} takes no class weights; use oversample=True")
    return "sample_weight"


def _outputs(estimator: Any, dataset: Dataset, x: np.ndarray) -> np.ndarray:
    if dataset.task == "regression":
        return np.asarray(estimator.predict(x), np.float64).reshape(len(x))
    n_classes = len(dataset.classes)
    if hasattr(estimator, "predict_proba"):
        logits = np.log(np.maximum(np.asarray(estimator.predict_proba(x), np.float64), _LEAST_PROBABILITY))
    elif hasattr(estimator, "decision_function"):
        logits = np.asarray(estimator.decision_function(x), np.float64)
    else:
        logits = np.eye(n_classes)[estimator.predict(x)]
    if logits.ndim == 2 and logits.shape[1] != n_classes:
        raise InputError(f"it scored {logits.shape[1]} classes, and the dataset has {n_classes}")
    return logits[:, 1] - logits[:, 0] if dataset.task == "binary" and logits.ndim == 2 else logits


@contextmanager
def steady_warning_filters() -> Iterator[None]:
    """Inside, what the caller ignores stays hidden, and so does what a record keeps.

    Python has one list of filters for all threads, and scikit-learn empties and refills it around each tree
    of a forest. Two threads that do so at once can leave it empty, and then every hidden warning shows.
    """
    filters, show = [("ignore", None, FitWarning, None, 0), *warnings.filters], warnings.showwarning

    def show_unless_ignored(message: Any, category: type[Warning], *place: Any) -> None:
        actions = (
            action
            for action, pattern, kind, module, _ in filters
            if module is None and issubclass(category, kind) and (not pattern or pattern.match(str(message)))
        )
        if next(actions, None) != "ignore" and not str(message).startswith(_COMPLAINT):
            show(message, category, *place)

    with warnings.catch_warnings(action="ignore", category=FitWarning):
        warnings.showwarning = show_unless_ignored  # type: ignore[assignment]
        yield
