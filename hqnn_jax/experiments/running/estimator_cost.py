"""The time of one fit of the scikit-learn estimators that the package offers, from their sizes."""

from typing import Any

from hqnn_jax.kernels.classifier import KernelClassifier
from hqnn_jax.kernels.features import AppendedFeatures

_LINEAR = ("Logistic", "Linear", "Ridge", "Dummy", "Centroid")


def estimator_seconds(learner: Any, n_rows: int, n_features: int) -> float | None:
    """On one core, with scoring; None for any other estimator."""
    kind, cells = type(learner).__name__, n_rows * n_features
    if kind == "Pipeline" and isinstance(first := learner[0], AppendedFeatures):
        trees = estimator_seconds(learner[-1], n_rows, n_features + first.n_added)
        return trees and trees + 0.01
    if isinstance(learner, KernelClassifier):
        is_exact = n_rows <= learner.max_exact_rows
        return 0.1 + (1.2e-7 * n_rows**2 if is_exact else 1e-9 * n_rows * learner.n_landmarks**2)
    if kind.startswith("HistGradientBoosting"):
        per_leaf = 6e-5 + 1.5e-6 * n_features
        return float(learner.max_iter * (1e-3 + (learner.max_leaf_nodes or 31) * per_leaf + 7e-9 * cells))
    if kind.startswith("RandomForest"):
        return float(learner.n_estimators * (2.5e-3 + 1.4e-6 * n_rows * n_features**0.5))
    if kind.startswith("KernelRidge"):
        return 0.02 + 4e-11 * n_rows**3
    if kind in ("SVC", "SVR"):
        return 0.01 + n_rows**2 * (8e-9 + 4.5e-10 * n_features)
    return 0.01 + 1e-7 * cells if kind.startswith(_LINEAR) else None
