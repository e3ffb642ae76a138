import numpy as np
import pytest

from hqnn_jax.data import as_dataset
from hqnn_jax.errors import InputError
from hqnn_jax.models import MLP
from hqnn_jax.training import Recipe
from hqnn_jax.training.train import train_on_dataset, validation_mask
from tests.training.samples import table

X, Y = table(200)


def test_validation_rows_are_stratified_whole_groups_or_the_latest():
    plain = validation_mask(as_dataset((X, Y)), 0)
    assert plain.sum() == 40 and Y[plain].mean() == pytest.approx(Y.mean(), abs=0.02)
    groups = np.arange(200) % 25
    grouped = validation_mask(as_dataset((X, Y), groups=groups), 0)
    assert 30 <= grouped.sum() <= 50 and not set(groups[grouped]) & set(groups[~grouped])
    assert np.flatnonzero(validation_mask(as_dataset((X, Y), times=-np.arange(200)), 0)).tolist() == [
        *range(40)
    ]


def test_a_class_that_one_part_would_lack_is_refused():
    dataset = as_dataset((X, np.arange(200) < 50), times=np.arange(200))
    with pytest.raises(InputError, match="no row of class True among its validation rows"):
        train_on_dataset(MLP(), Recipe(), dataset, seed=0, oversample=False, calibration=None)
