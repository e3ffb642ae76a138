import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import NearestCentroid

from hqnn_jax.experiments.designs.baseline_models import CentroidClassifier, KernelRidgeClassifier
from tests.experiments.designs.tables import blobs


@pytest.mark.parametrize("counts", [(40, 10), (30, 10, 10)])
def test_centroids_label_as_scikit_learn_does(counts):
    X, y = blobs(counts)
    labels = np.array(["c", "a", "b"])[y]
    expected = NearestCentroid().fit(X, labels).predict(X)
    np.testing.assert_array_equal(CentroidClassifier().fit(X, labels).predict(X), expected)


def test_kernel_ridge_is_its_closed_form():
    X, y = blobs((40, 10))
    signs, kernel = 2.0 * y - 1, rbf_kernel(X)
    expected = signs.mean() + kernel @ np.linalg.solve(kernel + np.eye(len(y)), signs - signs.mean())
    np.testing.assert_allclose(KernelRidgeClassifier().fit(X, y).decision_function(X), expected, atol=1e-12)


@pytest.mark.parametrize("kind", [CentroidClassifier, KernelRidgeClassifier])
def test_a_weight_counts_like_repeated_rows(kind):
    X, y = blobs((20, 10, 5))
    weights = np.random.default_rng(0).integers(1, 4, len(y))
    repeated = kind().fit(X.repeat(weights, axis=0), y.repeat(weights)).decision_function(X)
    np.testing.assert_allclose(kind().fit(X, y, weights).decision_function(X), repeated, atol=1e-12)
