"""The classes that a record or an experiment file may name. A file can build nothing else."""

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
from hqnn_jax.errors import InputError
from hqnn_jax.experiments.analysis.comparison import Comparison
from hqnn_jax.experiments.analysis.curve import Curve
from hqnn_jax.experiments.analysis.result import Overview
from hqnn_jax.experiments.designs.baseline_models import CentroidClassifier, KernelRidgeClassifier
from hqnn_jax.experiments.designs.baselines import BaselineTable
from hqnn_jax.experiments.designs.curves import NestedRows
from hqnn_jax.experiments.designs.fraud import FraudAnalysis
from hqnn_jax.experiments.designs.ranking import Subsample
from hqnn_jax.experiments.designs.reducer_result import ReducerAnalysis
from hqnn_jax.experiments.designs.search_result import Configuration, SearchTable
from hqnn_jax.experiments.spec.boosters import boosters_in
from hqnn_jax.experiments.spec.experiment import Condition, MatchedControl, OldRules
from hqnn_jax.experiments.spec.sweeps import NoiseSweep, ShotSweep
from hqnn_jax.experiments.spec.tuning import Tuning
from hqnn_jax.kernels.features import FourierFeatures, QuantumFeatures
from hqnn_jax.settings import rebuild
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
    *(BaselineTable, SearchTable, Configuration, FraudAnalysis, ReducerAnalysis),
    *(GivenSplit, ScikitLearnSplits, Subsample, CentroidClassifier, KernelRidgeClassifier),
    *(Curve, NestedRows, QuantumFeatures, FourierFeatures),
    *saving.LOADABLE,
    *_SCIKIT_LEARN,
)


def loadable_classes(custom: Iterable[Any] = ()) -> list[Any]:
    """The classes above, and the user's own."""
    return [*_LOADABLE, *custom]


def rebuilt(name: str, description: Any, known: Iterable[Any]) -> Any:
    """A part of a record's settings as objects again."""
    try:
        return rebuild(description, [*boosters_in(description), *known])
    except InputError:
        raise
    except (TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"The recorded settings of {name!r} do not fit their class: {error}. If the class is your own, "
            "pass it in custom=[...]; otherwise record.json is damaged."
        ) from error
