import numpy as np
import pennylane as qml
import pytest
from scipy import linalg
from sklearn.metrics.pairwise import rbf_kernel

from hqnn_jax.errors import InputError
from hqnn_jax.kernels import alignment, concentration, favorable_labels, geometric_difference

X = np.random.default_rng(0).normal(size=(20, 3))
NARROW, WIDE = rbf_kernel(X, gamma=1), rbf_kernel(X, gamma=0.1)


@pytest.mark.parametrize("balanced", [True, False])
def test_alignment_equals_pennylanes(balanced):
    y = np.where(X[:, 0] > 0.5, 1, -1)
    expected = qml.kernels.target_alignment(
        range(20), y, lambda i, j: NARROW[i, j], rescale_class_labels=balanced
    )
    labels = np.where(y > 0, "yes", "no")
    assert alignment(NARROW, labels, balanced=balanced) == pytest.approx(float(expected), abs=1e-6)


def test_the_geometric_difference_and_its_labels_follow_their_definitions():
    root = linalg.sqrtm(NARROW)
    inner = linalg.sqrtm(WIDE) @ np.linalg.matrix_power(WIDE + 1e-3 * np.eye(20), -2) @ linalg.sqrtm(WIDE)
    values, vectors = np.linalg.eigh(root @ inner @ root)
    assert geometric_difference(3 * NARROW, WIDE / 2) == pytest.approx(np.sqrt(values[-1]))
    scores = root @ vectors[:, -1]
    # For these scores, kernel ridge regression has weights g times as long as the quantum model's.
    dual = np.linalg.solve(WIDE + 1e-3 * np.eye(20), scores)
    assert dual @ WIDE @ dual / (scores @ np.linalg.solve(NARROW, scores)) == pytest.approx(values[-1])
    assert np.mean(favorable_labels(NARROW, WIDE) == (scores > np.median(scores))) in (0, 1)


def test_a_kernel_differs_from_itself_by_one_even_where_it_is_singular():
    singular = np.float32(rbf_kernel(np.vstack([X, X]), gamma=0.01))
    assert geometric_difference(singular, singular) == pytest.approx(1, abs=1e-3)


def test_the_identity_has_concentrated_completely():
    assert concentration(np.eye(5)) == (0, 0, np.inf)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: alignment(NARROW, np.arange(20) % 3), "two classes"),
        (lambda: alignment(NARROW, [0, 1]), "each label"),
        (lambda: concentration(NARROW[:3]), "square"),
        (lambda: concentration(NARROW * np.nan), "NaN"),
        (lambda: geometric_difference(NARROW, np.eye(3)), "same rows"),
        (lambda: geometric_difference(NARROW, WIDE, regularization=0), "above 0"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
