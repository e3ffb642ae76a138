"""Every random choice of a run, derived from the root seed and the place of the fit.

No condition enters, so all conditions share their rows, batch order and initialisation seed.
A dataset enters by its row count: its name would let a renamed file score differently, and its
contents would let test rows steer a fit.
"""

import numpy as np

from hqnn_jax.records.record import FitKey

_PREPARING, _FITTING, _REDRAWING = 0, 1, 2


def preparation_seed(root: int, n_rows: int, key: FitKey) -> int:
    """For the preprocessing and SMOTE of the key's split."""
    return _derive(root, _PREPARING, n_rows, key, 0)


def redraw_seed(root: int, n_rows: int, key: FitKey) -> int:
    """For the validation rows, preprocessing and SMOTE that one seed has to itself."""
    return _derive(root, _REDRAWING, n_rows, key, key.seed)


def fit_seed(root: int, n_rows: int, key: FitKey) -> int:
    """For one fit: `jax.random.key(seed)` of a module, or the `random_state` of an estimator."""
    return _derive(root, _FITTING, n_rows, key, key.seed)


def _derive(root: int, purpose: int, n_rows: int, key: FitKey, index: int) -> int:
    inner = 0 if key.inner_fold is None else key.inner_fold + 1
    sequence = np.random.SeedSequence(root, spawn_key=(purpose, n_rows, key.split, inner, index))
    return int(sequence.generate_state(1)[0] >> 1)
