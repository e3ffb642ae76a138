import joblib
import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.decomposition import KernelPCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.estimator_checks import check_estimator

from hqnn_jax.data import AngleScaler, ForestImportanceReducer, ForestProximityReducer, PCAReducer
from hqnn_jax.errors import InputError

X, Y = make_classification(450, 12, n_informative=4, n_redundant=0, random_state=0)


@pytest.mark.parametrize(
    "transformer",
    [
        PCAReducer(2),
        ForestImportanceReducer(2, n_trees=3),
        ForestProximityReducer(2, n_trees=3),
        AngleScaler(),
    ],
    ids=repr,
)
def test_scikit_learns_checks(transformer):
    check_estimator(transformer, on_skip=None)


def assert_equal_up_to_sign(ours, theirs):
    np.testing.assert_allclose(ours, theirs * np.sign((ours * theirs).sum(axis=0)), atol=1e-7)


def test_pca_projects_unseen_rows_onto_the_eigenvectors_of_the_covariance():
    axes = np.linalg.eigh(np.cov(X[:300].T))[1][:, :-4:-1]
    assert_equal_up_to_sign(
        PCAReducer(3).fit(X[:300]).transform(X[300:]), (X[300:] - X[:300].mean(axis=0)) @ axes
    )


@pytest.mark.parametrize(
    ("data", "rank"),
    [
        (X[:, :3] @ X[:3], 3),
        (X[:, :3] @ X[:3] + 1e7, 3),
        ((X[:, :3] @ X[:3]).astype(np.float32), 3),
        (np.eye(4)[np.arange(40) % 4], 3),
        (X[:3], 2),
        (X[:, :2], 2),
        (np.full((20, 5), 0.1), 0),
    ],
    ids=["dependent", "offset", "float32", "one-hot", "few rows", "few columns", "constant"],
)
def test_pca_beyond_the_rank_is_refused_naming_it(data, rank):
    with pytest.raises(InputError, match=f"rank of the data is {rank} "):
        PCAReducer(rank + 1).fit(data)
    if rank:
        assert PCAReducer(rank).fit_transform(data).std(axis=0).min() > 0.01


def test_pca_does_not_mistake_unequal_units_for_a_low_rank():
    assert PCAReducer(3).fit_transform((X[:, :3] * [1e8, 1, 1]).astype(np.float32)).shape == (450, 3)


def test_importance_keeps_the_features_that_the_same_forest_ranks_first():
    best = np.argsort(RandomForestClassifier(10, random_state=1).fit(X, Y).feature_importances_)[-4:]
    reducer = ForestImportanceReducer(4, n_trees=10, random_state=1).fit(X, Y)
    np.testing.assert_array_equal(reducer.transform(X), X[:, np.sort(best)])
    with pytest.raises(InputError, match=r"13 features .* has 12"):
        ForestImportanceReducer(13).fit(X, Y)


@pytest.mark.parametrize("n_fit", [100, 400], ids=["dense", "iterative"])
def test_proximity_is_kernel_pca_of_the_share_of_common_leaves(n_fit):
    leaves = RandomForestClassifier(10, random_state=1).fit(X[:n_fit], Y[:n_fit]).apply(X)
    proximity = (leaves[:, None] == leaves[None, :n_fit]).mean(axis=2)
    expected = (
        KernelPCA(5, kernel="precomputed", eigen_solver="dense").fit(proximity[:n_fit]).transform(proximity)
    )
    reducer = ForestProximityReducer(5, n_trees=10, random_state=1).fit(X[:n_fit], Y[:n_fit])
    assert_equal_up_to_sign(reducer.transform(X), expected)


@pytest.mark.parametrize("n_fit", [100, 400], ids=["dense", "iterative"])
def test_proximity_components_past_the_rank_are_zero(n_fit):
    reduced = ForestProximityReducer(3, n_trees=5, random_state=0).fit_transform(Y[:n_fit, None], Y[:n_fit])
    assert np.ptp(reduced, axis=0).tolist() == [pytest.approx(2**0.5), 0, 0]


class CountingMemory(dict):
    def cache(self, function):
        def cached(*arguments):
            key = (function.__name__, joblib.hash(arguments))
            if key not in self:
                self[key] = function(*arguments)
            return self[key]

        return cached


def test_one_forest_and_one_decomposition_serve_every_size_and_change_nothing():
    memory = CountingMemory()
    for reducer in (ForestImportanceReducer, ForestProximityReducer):
        for size in (2, 5, 12):
            shared = reducer(size, n_trees=5, random_state=0, memory=memory).fit_transform(X, Y)
            np.testing.assert_array_equal(
                shared, reducer(size, n_trees=5, random_state=0).fit_transform(X, Y)
            )
    assert [name for name, _ in memory] == ["_grow_forest", "_leaf_components"]
    ForestProximityReducer(n_trees=5, random_state=0, memory=memory).fit(X[1:], Y[1:])
    assert len(memory) == 4


def test_angles_are_min_max_scaled_clipped_and_not_blown_up_from_rounding():
    expected = MinMaxScaler((0, np.pi), clip=True).fit(X[:50]).transform(X)
    np.testing.assert_allclose(AngleScaler().fit(X[:50]).transform(X), expected, atol=1e-12)
    assert AngleScaler().fit([[0.3], [0.1 + 0.2]]).transform([[0.0], [5.0]]).tolist() == [[np.pi / 2]] * 2
