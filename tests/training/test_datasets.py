import numpy as np
import pytest

from hqnn_jax.data import as_dataset
from hqnn_jax.errors import InputError
from hqnn_jax.models import MLP
from hqnn_jax.training import Recipe
from hqnn_jax.training.train import train_on_dataset
from tests.training.samples import table

X, Y = table(200)


def test_a_class_that_one_part_would_lack_is_refused():
    dataset = as_dataset((X, np.arange(200) < 50), times=np.arange(200))
    with pytest.raises(InputError, match="no row of class True among its validation rows"):
        train_on_dataset(MLP(), Recipe(), dataset, seed=0, oversample=False, calibration=None)
