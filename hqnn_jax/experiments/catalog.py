"""The classes that a record or an experiment file may name. Nothing else is built on a file's word."""

from sklearn import (
    decomposition,
    dummy,
    ensemble,
    feature_selection,
    kernel_ridge,
    linear_model,
    neighbors,
    neural_network,
    pipeline,
    preprocessing,
    svm,
    tree,
)

from hqnn_jax import data
from hqnn_jax.experiments.analysis.comparison import Comparison
from hqnn_jax.experiments.analysis.overview import Overview
from hqnn_jax.experiments.designs.baselines.analysis import BaselineTable
from hqnn_jax.experiments.designs.baselines.classifiers import CentroidClassifier, KernelRidgeClassifier
from hqnn_jax.experiments.designs.fraud.analysis import FraudAnalysis
from hqnn_jax.experiments.designs.reducers.analysis import ReducerAnalysis
from hqnn_jax.experiments.designs.search.analysis import Configuration, SearchTable
from hqnn_jax.experiments.designs.subsample import Subsample
from hqnn_jax.experiments.spec.experiment import Condition, MatchedControl
from hqnn_jax.experiments.spec.sweeps import NoiseSweep, ShotSweep
from hqnn_jax.experiments.spec.tuning import Tuning
from hqnn_jax.models import SETTINGS_CLASSES
from hqnn_jax.training import SPSA, Recipe

_ANALYSES = (Comparison, Overview, BaselineTable, SearchTable, FraudAnalysis, ReducerAnalysis)

_SCIKIT_LEARN = (
    *(decomposition.PCA, decomposition.TruncatedSVD, pipeline.Pipeline),
    *(feature_selection.SelectKBest, feature_selection.f_classif, feature_selection.f_regression),
    *(preprocessing.MinMaxScaler, preprocessing.QuantileTransformer),
    *(preprocessing.RobustScaler, preprocessing.StandardScaler),
    *(dummy.DummyClassifier, dummy.DummyRegressor, kernel_ridge.KernelRidge),
    *(ensemble.RandomForestClassifier, ensemble.RandomForestRegressor),
    *(ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor),
    *(linear_model.LinearRegression, linear_model.LogisticRegression, linear_model.Ridge),
    *(neighbors.KNeighborsClassifier, neighbors.KNeighborsRegressor, neighbors.NearestCentroid),
    *(neural_network.MLPClassifier, neural_network.MLPRegressor),
    *(svm.SVC, svm.SVR, svm.LinearSVC, tree.DecisionTreeClassifier, tree.DecisionTreeRegressor),
)

KNOWN = (
    *(Condition, MatchedControl, NoiseSweep, ShotSweep, Tuning, Recipe, SPSA),
    *(data.Folds, data.ForwardFolds, data.HoldoutFolds),
    *(data.AngleScaler, data.ForestImportanceReducer, data.ForestProximityReducer, data.PCAReducer),
    *(CentroidClassifier, KernelRidgeClassifier, Subsample, Configuration),
    *SETTINGS_CLASSES,
    *_ANALYSES,
    *_SCIKIT_LEARN,
)
