"""Two classifiers that scikit-learn lacks in a form that takes class weights and ranks rows."""

from typing import Any, Self

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.kernel_ridge import KernelRidge
from sklearn.utils.validation import check_is_fitted, validate_data


class _ScoresEachClass(ClassifierMixin, BaseEstimator):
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
        ridge = KernelRidge(alpha=self.alpha, kernel="rbf", gamma=self.gamma)
        self.ridge_ = ridge.fit(X, one_hot - self.priors_, sample_weight=weights)

    def _scores(self, X: np.ndarray) -> np.ndarray:
        return self.priors_ + self.ridge_.predict(X)
