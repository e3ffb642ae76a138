"""The classes that a record or an experiment file may name. A file can build nothing else."""

import importlib
import pkgutil
from collections.abc import Iterable
from typing import Any

from sklearn import (
    decomposition,
    dummy,
    ensemble,
    feature_selection,
    kernel_ridge,
    linear_model,
    model_selection,
    neighbors,
    neural_network,
    pipeline,
    preprocessing,
    svm,
    tree,
)

from hqnn_jax import data
from hqnn_jax.data.given_splits import GivenSplit, ScikitLearnSplits
from hqnn_jax.experiments.analysis.comparison import Comparison
from hqnn_jax.experiments.analysis.overview import Overview
from hqnn_jax.experiments.spec.experiment import Condition, MatchedControl, OldRules
from hqnn_jax.experiments.spec.sweeps import NoiseSweep, ShotSweep
from hqnn_jax.experiments.spec.tuning import Tuning
from hqnn_jax.training import saving

_SCIKIT_LEARN = (
    *(decomposition.TruncatedSVD, pipeline.Pipeline, preprocessing.QuantileTransformer),
    *(feature_selection.SelectKBest, feature_selection.f_classif, feature_selection.f_regression),
    *(dummy.DummyClassifier, dummy.DummyRegressor, kernel_ridge.KernelRidge),
    *(ensemble.RandomForestClassifier, ensemble.RandomForestRegressor),
    *(ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor),
    *(linear_model.LinearRegression, linear_model.LogisticRegression, linear_model.Ridge),
    *(model_selection.GridSearchCV, model_selection.RandomizedSearchCV, model_selection.StratifiedKFold),
    *(neighbors.KNeighborsClassifier, neighbors.KNeighborsRegressor, neighbors.NearestCentroid),
    *(neural_network.MLPClassifier, neural_network.MLPRegressor),
    *(svm.SVC, svm.SVR, svm.LinearSVC, tree.DecisionTreeClassifier, tree.DecisionTreeRegressor),
)

_LOADABLE = (
    *(Condition, MatchedControl, OldRules, NoiseSweep, ShotSweep, Tuning, Comparison, Overview),
    *(data.Folds, data.ForwardFolds, data.HoldoutFolds, data.ForestProximityReducer),
    *(GivenSplit, ScikitLearnSplits),
    *saving.LOADABLE,
    *_SCIKIT_LEARN,
)


def loadable_classes(custom: Iterable[Any] = ()) -> list[Any]:
    """The classes above, those that each design lists as `LOADABLE`, and the user's own."""
    designs = importlib.import_module("hqnn_jax.experiments.designs")
    found = pkgutil.iter_modules(designs.__path__, f"{designs.__name__}.")
    modules = [importlib.import_module(module.name) for module in found]
    return [*_LOADABLE, *(item for module in modules for item in getattr(module, "LOADABLE", ())), *custom]
