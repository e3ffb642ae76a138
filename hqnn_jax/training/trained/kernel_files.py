"""A fitted kernel classifier as JSON and plain arrays, and back."""

import copy
from typing import Any

import numpy as np

from hqnn_jax.findings import Finding, Report
from hqnn_jax.kernels import Concentration
from hqnn_jax.kernels.classifier import KernelClassifier
from hqnn_jax.training.trained.fitted_steps import describe_step, rebuild_step


def describe_classifier(classifier: KernelClassifier, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    """Its settings and what it learned. Its arrays are added to `arrays`."""
    rest: Any = copy.copy(classifier)
    steps, findings = vars(rest).pop("preprocess_"), vars(rest).pop("fit_findings_")
    if isinstance(rest.random_state, np.random.RandomState):
        rest.random_state = None  # Predicting needs only `seed_`.
    if hasattr(rest, "concentration_"):
        rest.concentration_ = list(rest.concentration_)
    return {
        "classifier": describe_step(rest, arrays),
        "preprocess": [describe_step(step, arrays) for step in steps],
        "findings": [vars(finding) for finding in findings],
    }


def rebuild_classifier(
    header: dict[str, Any], arrays: dict[str, np.ndarray], known: tuple[Any, ...]
) -> KernelClassifier:
    """The classifier that `describe_classifier` saw."""
    classifier = rebuild_step(header["classifier"], arrays, known)
    classifier.preprocess_ = tuple(rebuild_step(step, arrays, known) for step in header["preprocess"])
    classifier.fit_findings_ = Report(Finding(**finding) for finding in header["findings"])
    if hasattr(classifier, "concentration_"):
        classifier.concentration_ = Concentration(*classifier.concentration_)
    classifier.check_settings()
    if classifier.dual_coef_.shape != (len(classifier.anchors_), len(classifier.intercept_)):
        raise ValueError("its coefficients do not fit its anchors")
    return classifier
