"""From raw rows to a learner's inputs. All that is learned here is learned from the fit rows."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone

from hqnn_jax.data import Dataset, Split, TableEncoder, oversample_fold
from hqnn_jax.errors import InputError
from hqnn_jax.experiments.running.memo import Memo
from hqnn_jax.experiments.spec.experiment import Condition

Part = tuple[np.ndarray, np.ndarray]


class Prepared(NamedTuple):
    """A learner's inputs. The test labels are absent, so no learner can read them.

    A regression target is standardised, and `restore` maps outputs back to its units.
    """

    fit: Part
    validation: Part
    test_x: np.ndarray
    target_offset: float
    target_scale: float

    @property
    def n_features(self) -> int:
        return self.test_x.shape[1]

    def restore(self, outputs: np.ndarray) -> np.ndarray:
        if (self.target_offset, self.target_scale) == (0, 1):
            return outputs
        return outputs.astype(np.float64) * self.target_scale + self.target_offset


class SplitRows:
    """One split of one dataset. Conditions and seeds share whatever they would compute alike."""

    def __init__(self, dataset: Dataset, split: Split, seed: int) -> None:
        self._dataset, self._split, self._seed = dataset, split, seed
        self._memo = Memo()

    def prepared(self, condition: Condition) -> Prepared:
        oversample = condition.oversample and self._dataset.task != "regression"
        return self._memo.get(
            (id(condition.preprocess), oversample), lambda: self._prepare(condition.preprocess, oversample)
        )

    def _encode(self) -> list[np.ndarray]:
        table, split = self._dataset.X, self._split
        encoder = TableEncoder()
        fit = encoder.fit_transform(table.iloc[split.fit])
        parts = [fit, *(encoder.transform(table.iloc[rows]) for rows in (split.validation, split.test))]
        for part in parts:
            # A transformer with copy=False would otherwise change the rows of every other condition.
            part.flags.writeable = False
        return parts

    def _prepare(self, preprocess: Any, oversample: bool) -> Prepared:
        fit_x, validation_x, test_x = self._memo.get("encoded", self._encode)
        fit_y, validation_y = self._dataset.y[self._split.fit], self._dataset.y[self._split.validation]
        if preprocess is not None:
            transformer = fresh_copy(preprocess, self._seed, self._memo)
            fit_x = _dense(transformer.fit_transform(fit_x, fit_y))
            validation_x, test_x = (_dense(transformer.transform(x)) for x in (validation_x, test_x))
        if oversample:
            fit_x, fit_y = oversample_fold(fit_x, fit_y, seed=self._seed)
        offset, scale = 0.0, 1.0
        if self._dataset.task == "regression":
            offset, scale = float(fit_y.mean()), float(fit_y.std()) or 1.0
            fit_y, validation_y = (fit_y - offset) / scale, (validation_y - offset) / scale
        return Prepared((fit_x, fit_y), (validation_x, validation_y), test_x, offset, scale)


def fresh_copy(estimator: Any, seed: int, memory: Memo | None = None) -> Any:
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


def _dense(features: Any) -> np.ndarray:
    features = np.asarray(features.toarray() if sparse.issparse(features) else features, np.float64)
    if not np.isfinite(features).all():
        raise InputError("The preprocessing returned NaN or infinite features; mend it or add an imputer.")
    return features
