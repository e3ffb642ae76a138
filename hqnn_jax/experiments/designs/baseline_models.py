"""The baselines by name. A name becomes an object when an experiment is built, and never later."""

from functools import partial
from typing import Any, NamedTuple, Self

import flax.linen as nn
import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import qmc
from sklearn import dummy, ensemble, kernel_ridge, linear_model, svm
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.validation import check_is_fitted, validate_data

from hqnn_jax.data.columns.labels import TASKS
from hqnn_jax.errors import InputError, check_choice, check_count
from hqnn_jax.experiments.spec.boosters import BOOSTERS, new_booster
from hqnn_jax.experiments.spec.experiment import Condition
from hqnn_jax.models import MLP
from hqnn_jax.models.nnx_model import as_linen


class _ScoresEachClass(ClassifierMixin, BaseEstimator):
    """scikit-learn lacks these classifiers in a form that takes class weights and ranks rows."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = validate_data(self, X, y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, float)
        self._learn(X, np.eye(len(self.classes_))[codes], weights)
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """A score for each class; of two classes, the second's lead."""
        scores = self._checked_scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        codes = self._checked_scores(X).argmax(axis=1)
        return self.classes_[codes]

    def _checked_scores(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self._scores(validate_data(self, X, reset=False))

    def _learn(self, X: np.ndarray, one_hot: np.ndarray, weights: np.ndarray) -> None:
        raise NotImplementedError

    def _scores(self, X: np.ndarray) -> np.ndarray:
        raise NotImplementedError


class CentroidClassifier(_ScoresEachClass):
    """The class whose weighted mean is nearest."""

    def _learn(self, X: np.ndarray, one_hot: np.ndarray, weights: np.ndarray) -> None:
        shares = one_hot.T * weights
        self.centroids_ = shares @ X / shares.sum(axis=1, keepdims=True)

    def _scores(self, X: np.ndarray) -> np.ndarray:
        # Squared distances would saturate the sigmoid that the threshold is chosen on.
        return -cdist(X, self.centroids_)


class KernelRidgeClassifier(_ScoresEachClass):
    """RBF kernel ridge regression of the class indicators. `gamma` is by default 1 / features."""

    def __init__(self, alpha: float = 1.0, gamma: float | None = None) -> None:
        self.alpha = alpha
        self.gamma = gamma

    def _learn(self, X: np.ndarray, one_hot: np.ndarray, weights: np.ndarray) -> None:
        # Kernel ridge has no intercept, so a row far from all others would otherwise favour no class.
        self.priors_ = np.average(one_hot, axis=0, weights=weights)
        ridge = kernel_ridge.KernelRidge(alpha=self.alpha, kernel="rbf", gamma=self.gamma)
        self.ridge_ = ridge.fit(X, one_hot - self.priors_, sample_weight=weights)

    def _scores(self, X: np.ndarray) -> np.ndarray:
        return self.priors_ + self.ridge_.predict(X)


class Entry(NamedTuple):
    """A learner or its factory, and the most fit rows that it is tried on."""

    model: Any
    max_rows: int | None = None


# Kernel ridge holds rows² numbers (0.5 GB here), and an RBF machine's time grows at least as fast.
_KERNEL_RIDGE_ROWS, _SVM_ROWS = 8_000, 20_000
# A bound that the solvers never meet, so that they stop by converging.
_ITERATIONS = 10_000
# Trained like a hybrid, so it stops early on the real validation rows and not on synthetic ones.
_MLP = Entry(MLP((64, 64), activation="relu"))
# What a baseline's trials vary, each from the least to the most. Small trees suit a small table.
_RANGES: dict[str, dict[str, tuple[Any, Any]]] = {
    "logistic_regression": {"C": (0.01, 100.0)},
    "linear_svm": {"C": (0.001, 10.0)},
    "rbf_svm": {"C": (0.1, 100.0)},
    "svr": {"C": (0.1, 100.0)},
    "linear": {"alpha": (0.01, 100.0)},
    "kernel_ridge": {"alpha": (0.01, 10.0)},
    "random_forest": {"min_samples_leaf": (1, 16), "max_features": (0.1, 1.0)},
    "boosted_trees": {
        "max_leaf_nodes": (2, 32),
        "learning_rate": (0.08, 0.5),
        "l2_regularization": (0.1, 10.0),
    },
    "xgboost": {"max_depth": (1, 8), "learning_rate": (0.03, 0.3)},
    "lightgbm": {"num_leaves": (2, 32), "learning_rate": (0.03, 0.3)},
    "catboost": {"depth": (2, 8), "learning_rate": (0.03, 0.3)},
}
# With so many trials, each must be quick.
_FOR_TRIALS = {
    "boosted_trees": {"max_iter": 40, "max_bins": 63},
    "catboost": {"iterations": 200, "border_count": 63},
}

_BUILT_IN = {
    "classification": {
        "majority": Entry(dummy.DummyClassifier()),
        "nearest_centroid": Entry(CentroidClassifier()),
        "logistic_regression": Entry(linear_model.LogisticRegression(max_iter=_ITERATIONS)),
        "kernel_ridge": Entry(KernelRidgeClassifier(), _KERNEL_RIDGE_ROWS),
        "linear_svm": Entry(svm.LinearSVC(dual=False, max_iter=_ITERATIONS)),
        "rbf_svm": Entry(svm.SVC(), _SVM_ROWS),
        "mlp": _MLP,
        "random_forest": Entry(ensemble.RandomForestClassifier()),
        "boosted_trees": Entry(ensemble.HistGradientBoostingClassifier()),
    },
    "regression": {
        "mean": Entry(dummy.DummyRegressor()),
        "linear": Entry(linear_model.Ridge()),
        "kernel_ridge": Entry(kernel_ridge.KernelRidge(kernel="rbf"), _KERNEL_RIDGE_ROWS),
        "svr": Entry(svm.SVR(), _SVM_ROWS),
        "mlp": _MLP,
        "random_forest": Entry(ensemble.RandomForestRegressor()),
        "boosted_trees": Entry(ensemble.HistGradientBoostingRegressor()),
    },
}
_registered: dict[str, dict[str, Entry]] = {kind: {} for kind in _BUILT_IN}


def register_baseline(
    name: str, model: Any, *, task: str = "classification", max_rows: int | None = None
) -> None:
    """Add a baseline to every later `baseline` table of that task.

    Args:
        name: Its name in the table. Registering a name of yours again replaces it.
        model: An estimator, a Linen module, a `Condition`, or a function of no arguments that makes one.
            Import an optional package inside the function, and its absence is only a skipped row.
        task: "classification" or "regression".
        max_rows: Skip it where a split has more fit rows than this, counted after oversampling.
    """
    kind = _kind(task)
    if not isinstance(name, str) or not name.strip():
        raise InputError(f"A baseline's name is text, such as 'neighbours', not {name!r}.")
    if name in _BUILT_IN[kind]:
        raise InputError(f"{name!r} is a built-in baseline; register yours under another name.")
    if not (_is_factory(model) or isinstance(model, Condition)):
        Condition(model)
    if max_rows is not None:
        check_count("max_rows", max_rows)
    _registered[kind][name] = Entry(model, max_rows)


def list_baselines(task: str = "classification") -> list[str]:
    """The names of the baselines for "classification" or "regression", the built-in ones first.

    >>> list_baselines("regression")
    ['mean', 'linear', 'kernel_ridge', 'svr', 'mlp', 'random_forest', 'boosted_trees']
    """
    return list(entries(task))


def get_baseline(name: str, task: str = "classification") -> Any:
    """A new, unfitted learner of that name, as an `Experiment` takes it.

    Beside those of `list_baselines` there are "xgboost", "lightgbm" and "catboost", where they are installed.

    >>> get_baseline("rbf_svm")
    SVC()
    """
    offered = entries(task, optional=True)
    check_choice("baseline", name, offered)
    learner = made(offered[name].model)
    return clone(learner) if hasattr(learner, "get_params") else learner


def context_names(task: str) -> tuple[str, str]:
    """The two baselines that a referee asks for: a linear model, and boosted trees."""
    return "linear" if task == "regression" else "logistic_regression", "boosted_trees"


def baseline_trials(name: str, task: str, count: int) -> list[Any]:
    """So many forms of a baseline, spread over its usual settings from their middle. Some have only one.

    >>> [model.C for model in baseline_trials("logistic_regression", "binary", 3)]
    [1.0, 0.1, 10.0]
    """
    learner = get_baseline(name, task)
    learner = learner.learner if isinstance(learner, Condition) else learner
    if name in _registered[_kind(task)] or not (ranges := _RANGES.get(name)):
        return [learner]
    points = qmc.Halton(len(ranges), scramble=False).random(count + 1)[1:]
    points[0] = 0.5

    def at(share: float, least: Any, most: Any) -> Any:
        value = least * (most / least) ** share
        return round(value) if isinstance(least, int) else float(f"{value:.4g}")

    trials = (
        {key: at(share, *ranges[key]) for key, share in zip(ranges, point, strict=True)} for point in points
    )
    return [clone(learner).set_params(**_FOR_TRIALS.get(name, {}), **trial) for trial in trials]


def entries(task: str, *, optional: bool = False) -> dict[str, Entry]:
    """The optional ones run only when named, so that a table does not depend on what is installed."""
    kind = _kind(task)
    boosters = {name: Entry(partial(new_booster, name, kind)) for name in BOOSTERS} if optional else {}
    return _BUILT_IN[kind] | boosters | _registered[kind]


def made(model: Any) -> Any:
    """What a factory makes, or else the model itself."""
    return model() if _is_factory(model) else model


def _is_factory(model: Any) -> bool:
    model = as_linen(model)
    is_learner = isinstance(model, nn.Module) or hasattr(model, "fit")
    return isinstance(model, type) or (callable(model) and not is_learner)


def _kind(task: str) -> str:
    check_choice("task", task, ["classification", *(name for name in TASKS if name != "auto")])
    return "regression" if task == "regression" else "classification"
