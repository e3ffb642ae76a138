"""The prepared rows of one split, which its conditions and seeds share."""

from typing import Any, NamedTuple

import numpy as np

from hqnn_jax.data import Dataset, Split, TableEncoder
from hqnn_jax.data.preparation import Part, TargetScale, apply_steps, fit_steps, prepare_targets
from hqnn_jax.data.splits import shuffle_within, strata_of
from hqnn_jax.errors import InputError
from hqnn_jax.experiments.running.memo import Memo
from hqnn_jax.experiments.spec.experiment import Condition
from hqnn_jax.training import Recipe

# Conditions take turns seed by seed, so only the latest draws are asked for again.
_DRAWS_KEPT = 4


class Prepared(NamedTuple):
    """A learner's inputs. The test labels are absent, so no learner can read them."""

    fit: Part
    validation: Part
    test_x: np.ndarray
    target: TargetScale

    @property
    def n_features(self) -> int:
        return self.test_x.shape[1]


class FitSetup(NamedTuple):
    """What sets one fit apart from the others of its batch."""

    recipe: Recipe
    seed: int
    rows: Prepared


class SplitRows:
    """One split of one dataset. Conditions and seeds share whatever they would compute alike."""

    def __init__(self, dataset: Dataset, split: Split, seed: int) -> None:
        self._dataset, self._split, self._seed = dataset, split, seed
        self._memo, self._draws = Memo(), Memo(_DRAWS_KEPT)

    def prepared(self, condition: Condition) -> Prepared:
        oversample = condition.oversample and self._dataset.task != "regression" and not condition.is_search
        return self._memo.get(
            (id(condition.preprocess), oversample), lambda: self._prepare(condition.preprocess, oversample)
        )

    def redrawn(self, condition: Condition, seed: int, *, exchange: bool) -> Prepared:
        """Prepared with another seed. With `exchange`, fit and validation rows of one class change places."""

        def draw() -> SplitRows:
            split, (fit_x, validation_x, test_x) = self._split, self._memo.get("encoded", self._encode)
            if exchange:
                rows = np.append(split.fit, split.validation)
                order = shuffle_within(strata_of(self._dataset)[rows], seed)
                split = Split(rows[order[: len(fit_x)]], rows[order[len(fit_x) :]], split.test)
                # The encoder saw no label and no test row, so it need not be fitted again.
                x = np.vstack([fit_x, validation_x])[order]
                x.flags.writeable = False
                fit_x, validation_x = np.split(x, [len(fit_x)])
            drawn = SplitRows(self._dataset, split, seed)
            drawn._memo.get("encoded", lambda: [fit_x, validation_x, test_x])
            return drawn

        return self._draws.get(seed, draw).prepared(condition)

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
        fit_x, *held_out = self._memo.get("encoded", self._encode)
        fit_y, validation_y = self._dataset.y[self._split.fit], self._dataset.y[self._split.validation]
        if preprocess is not None:
            steps, fit_x = fit_steps([preprocess], fit_x, fit_y, seed=self._seed, memory=self._memo)
            fit_x = _checked(fit_x, len(fit_y))
            held_out = [_checked(apply_steps(steps, x), len(x)) for x in held_out]
        validation_x, test_x = held_out
        fit, validation, target = prepare_targets(
            (fit_x, fit_y),
            (validation_x, validation_y),
            oversample=oversample,
            scale_target=self._dataset.task == "regression",
            seed=self._seed,
        )
        return Prepared(fit, validation, test_x, target)


def _checked(features: np.ndarray, n_rows: int) -> np.ndarray:
    features = np.asarray(features, np.float64)
    if len(features) != n_rows:
        raise InputError(
            f"The preprocessing turned {n_rows:,} rows into {len(features):,}; it must keep every row. "
            "For SMOTE, set oversample=True."
        )
    if not np.isfinite(features).all():
        raise InputError("The preprocessing returned NaN or infinite features; fix it or add an imputer.")
    return features
