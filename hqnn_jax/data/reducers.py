"""Shrinking a wide table to a few qubits, as scikit-learn transformers."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, eigsh
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    OneToOneFeatureMixin,
    TransformerMixin,
)
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_memory, validate_data

from hqnn_jax.errors import InputError, check_count

_EPS = np.finfo(np.float64).eps
_LEAF_COMPONENTS = 16  # one decomposition of this size serves every smaller n_components
_DENSE_ROWS = 300  # up to here a full decomposition is quicker than an iterative one


class PCAReducer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """The leading principal components. More than the data's rank are refused, as they hold only rounding.

    >>> X = np.random.default_rng(0).normal(size=(50, 2))
    >>> PCAReducer(3).fit(np.hstack([X, X]))
    Traceback (most recent call last):
    hqnn_jax.errors.InputError: 3 components were asked for, but the rank of the data is 2 (50 samples,
    4 feature(s)); use at most 2 components or qubits.
    """

    def __init__(self, n_components: int = 2) -> None:
        self.n_components = n_components

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the components."""
        return self._fit(X, within_rank=False)

    def fit_within_rank(self, X: Any) -> Self:
        """As `fit`, but `n_components` is lowered to the rank of the data."""
        return self._fit(X, within_rank=True)

    def _fit(self, X: Any, *, within_rank: bool) -> Self:
        check_count("n_components", self.n_components)
        precision = np.finfo(np.float32).eps if getattr(X, "dtype", None) == np.float32 else _EPS
        X = validate_data(self, X, dtype=np.float64, ensure_min_samples=2)
        with np.errstate(invalid="ignore"):  # constant data has no shares of variance
            pca = PCA(svd_solver="full", copy=False).fit(X - X[0])  # a large offset would blur the mean
        # What rounding alone gives each direction, in the decomposition and in the stored values.
        computed = pca.singular_values_[0] * max(X.shape) * _EPS
        stored = 4 * precision * np.sqrt(pca.components_**2 @ np.einsum("ij,ij->j", X, X))
        real = np.flatnonzero(pca.singular_values_ > np.maximum(computed, stored))
        if within_rank:
            self.n_components = min(self.n_components, max(len(real), 1))
        _check_rank(self.n_components, len(real), X.shape)
        self.mean_, self.components_ = pca.mean_ + X[0], pca.components_[real[: self.n_components]]
        self.explained_variance_ratio_ = pca.explained_variance_ratio_[real[: self.n_components]]
        self._n_features_out = self.n_components
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Project rows onto the components."""
        check_is_fitted(self)
        return (validate_data(self, X, dtype=np.float64, reset=False) - self.mean_) @ self.components_.T


class _ForestReducer(BaseEstimator):
    def __init__(
        self, n_components: int = 2, *, n_trees: int = 100, random_state: Any = None, memory: Any = None
    ) -> None:
        self.n_components = n_components
        self.n_trees = n_trees
        self.random_state = random_state
        self.memory = memory

    def _validated(self, X: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
        check_count("n_components", self.n_components)
        check_count("n_trees", self.n_trees)
        X, y = validate_data(self, X, y, dtype=np.float64, order="C", ensure_min_samples=2)
        check_classification_targets(y)
        return X, y

    def _forest(self, X: np.ndarray, y: np.ndarray) -> "_Forest":
        return check_memory(self.memory).cache(_grow_forest)(X, y, self.n_trees, self.random_state)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class ForestImportanceReducer(SelectorMixin, _ForestReducer):
    """Keep the `n_components` features that a random forest finds most important, in their original order.

    Reducers that share a `memory` (a folder or a `joblib.Memory`), `n_trees` and `random_state` share one
    forest for the same rows.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Grow the forest and rank the features by their mean decrease in impurity."""
        X, y = self._validated(X, y)
        if self.n_components > X.shape[1]:
            raise InputError(
                f"{self.n_components} features were asked for, but the data has {X.shape[1]} feature(s); "
                f"use at most {X.shape[1]} components or qubits."
            )
        self.forest_, self.feature_importances_ = self._forest(X, y)
        return self

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        best = np.argsort(-self.feature_importances_, kind="stable")[: self.n_components]
        return np.isin(np.arange(self.n_features_in_), best)


class ForestProximityReducer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _ForestReducer):
    """The leading principal components of the rows' leaf memberships in a random forest.

    That is classical scaling of the forest's proximities, and it extends to unseen rows. Where the trees
    agree so well that fewer components exist, the rest are zero. `memory` shares the forest as in
    `ForestImportanceReducer`, and one decomposition among all `n_components` up to 16.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Grow the forest and decompose its leaf memberships."""
        X, y = self._validated(X, y)
        self.forest_ = self._forest(X, y).model
        size = max(self.n_components, _LEAF_COMPONENTS)
        # The leaves key the cache: the decomposition depends on nothing else, and they hash quickly.
        decompose = check_memory(self.memory).cache(_leaf_components)
        mean, components = decompose(*_leaves(self.forest_, X), size)
        self.mean_, self.components_ = mean, components[: self.n_components]
        self._n_features_out = self.n_components
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Project rows' leaf memberships onto the components."""
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, reset=False)
        return _memberships(*_leaves(self.forest_, X)) @ self.components_.T - self.components_ @ self.mean_


class AngleScaler(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Map each feature's fitted range onto [0, π], where a rotation's ⟨Z⟩ is monotonic.

    Later values outside that range are clipped, since an angle would wrap. A constant feature gives π/2.

    >>> AngleScaler().fit([[0.0], [10.0]]).transform([[5.0], [99.0]]).round(2)
    array([[1.57],
           [3.14]])
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each feature's range."""
        X = validate_data(self, X, dtype=np.float64)
        low, high = X.min(axis=0), X.max(axis=0)
        self.centre_ = (low + high) / 2
        varies = high - low > 64 * _EPS * np.abs(self.centre_)
        self.scale_ = np.divide(np.pi, high - low, out=np.zeros_like(low), where=varies)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Rows as angles."""
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, reset=False)
        return np.clip((X - self.centre_) * self.scale_ + np.pi / 2, 0, np.pi)


class _Forest(NamedTuple):
    model: RandomForestClassifier
    importances: np.ndarray


def _grow_forest(X: np.ndarray, y: np.ndarray, n_trees: int, random_state: Any) -> _Forest:
    model = RandomForestClassifier(n_trees, random_state=random_state).fit(X, y)
    return _Forest(model, model.feature_importances_)


def _leaves(forest: RandomForestClassifier, X: np.ndarray) -> tuple[np.ndarray, int]:
    """Each row's leaf in each tree, numbered through the whole forest, and how many numbers there are."""
    X = np.ascontiguousarray(X, dtype=np.float32)
    trees = [estimator.tree_ for estimator in forest.estimators_]
    starts = np.cumsum([0, *(tree.node_count for tree in trees)])
    return (np.column_stack([tree.apply(X) for tree in trees]) + starts[:-1]).astype(np.int32), int(
        starts[-1]
    )


def _memberships(leaves: np.ndarray, n_nodes: int) -> sparse.csr_array:
    """Scaled so that the product of two rows is their proximity: the share of trees where they meet."""
    n_rows, n_trees = leaves.shape
    weights = np.full(leaves.size, n_trees**-0.5)
    return sparse.csr_array(
        (weights, leaves.ravel(), np.arange(n_rows + 1) * n_trees), shape=(n_rows, n_nodes)
    )


def _leaf_components(leaves: np.ndarray, n_nodes: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean membership and `size` components, which are zero past the rank."""
    members = _memberships(leaves, n_nodes)
    n_rows = len(leaves)

    def centred_proximity(vectors: np.ndarray) -> np.ndarray:
        product = members @ (members.T @ (vectors - vectors.mean(axis=0)))
        return product - product.mean(axis=0)

    if n_rows <= max(_DENSE_ROWS, 2 * size):
        variances, vectors = np.linalg.eigh(centred_proximity(np.eye(n_rows)))
    else:
        # The shift keeps the iteration alive where the rank is below `size`.
        operator = LinearOperator((n_rows, n_rows), lambda v: centred_proximity(v) + v, dtype=np.float64)
        variances, vectors = eigsh(operator, size, which="LA", tol=1e-10, rng=np.random.default_rng(0))
        variances = variances - 1
    leading = np.argsort(-variances, kind="stable")[:size]
    leading = leading[variances[leading] > 1e-9 * n_rows]
    vectors = vectors[:, leading] - vectors[:, leading].mean(axis=0)
    components = (members.T @ vectors / np.sqrt(variances[leading])).T
    signs = np.sign(np.take_along_axis(components, np.abs(components).argmax(axis=1, keepdims=True), axis=1))
    return np.asarray(members.mean(axis=0)), np.pad(components * signs, ((0, size - len(leading)), (0, 0)))


def _check_rank(n_components: int, rank: int, shape: tuple[int, ...]) -> None:
    if n_components > rank:
        remedy = f"use at most {rank} components or qubits" if rank else "it needs features that vary"
        raise InputError(
            f"{n_components} components were asked for, but the rank of the data is {rank} "
            f"({shape[0]:,} samples, {shape[1]:,} feature(s)); {remedy}."
        )
