"""From raw rows to a learner's inputs. All that is learned here is learned from the fit rows."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone

from hqnn_jax.data.preprocessing.oversampling import oversample_fold

Part = tuple[np.ndarray, np.ndarray]


class TargetScale(NamedTuple):
    """A learner's output stands for offset + scale × output, in the target's units."""

    offset: float = 0.0
    scale: float = 1.0

    def restore(self, outputs: np.ndarray) -> np.ndarray:
        return outputs if self == (0, 1) else outputs.astype(np.float64) * self.scale + self.offset


def fit_steps(
    transformers: Iterable[Any], X: Any, y: np.ndarray, *, seed: int, memory: Any = None
) -> tuple[tuple[Any, ...], np.ndarray]:
    """Seeded copies of the transformers, fitted one after the other, and the fit rows after them."""
    steps = tuple(fresh_copy(transformer, seed, memory) for transformer in transformers)
    for step in steps:
        X = step.fit_transform(X, y)
    return steps, _dense(X)


def apply_steps(steps: Sequence[Any], X: Any) -> np.ndarray:
    """Other rows after the fitted `steps`."""
    for step in steps:
        X = step.transform(X)
    return _dense(X)


def prepare_targets(
    fit: Part, validation: Part, *, oversample: bool, scale_target: bool, seed: int
) -> tuple[Part, Part, TargetScale]:
    """After the steps: even out the fit rows' classes by SMOTE, or standardise a regression's target."""
    (fit_x, fit_y), (validation_x, validation_y) = fit, validation
    if oversample:
        return oversample_fold(fit_x, fit_y.astype(int), seed=seed), validation, TargetScale()
    if not scale_target:
        return fit, validation, TargetScale()
    offset, scale = target = TargetScale(float(fit_y.mean()), float(fit_y.std()) or 1.0)
    return (fit_x, (fit_y - offset) / scale), (validation_x, (validation_y - offset) / scale), target


def fresh_copy(estimator: Any, seed: int, memory: Any = None) -> Any:
    """An unfitted copy, in which each `random_state` and `memory` left at None is filled in."""
    copy = clone(estimator, safe=False)
    parameters = copy.get_params() if hasattr(copy, "get_params") else {}
    filling = {"random_state": seed, "memory": memory}
    for name, value in parameters.items():
        owner, _, setting = name.rpartition("__")
        # A pipeline's cache would only hash and hold rows that no other condition asks for.
        is_pipeline = hasattr(parameters[owner] if owner else copy, "steps")
        if value is None and setting in filling and not is_pipeline:
            copy.set_params(**{name: filling[setting]})
    return copy


def _dense(X: Any) -> np.ndarray:
    return np.asarray(X.toarray() if sparse.issparse(X) else X)
