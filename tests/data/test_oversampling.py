import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import SMOTE

from hqnn_jax.data import TableEncoder, oversample_fold
from hqnn_jax.errors import InputError

Y = np.repeat([0, 1, 2], [80, 12, 25])


def test_continuous_columns_are_exactly_smote_with_the_real_rows_first():
    X = np.random.default_rng(0).normal(size=(len(Y), 3))
    grown, y = oversample_fold(X, Y, seed=3)
    expected, expected_y = SMOTE(random_state=3).fit_resample(X, Y)
    np.testing.assert_array_equal(grown, expected)
    np.testing.assert_array_equal(y, expected_y)
    np.testing.assert_array_equal(grown[: len(X)], X)
    assert np.bincount(y).tolist() == [80, 80, 80]


@pytest.mark.parametrize("seed", range(3))
def test_every_synthetic_row_has_the_categories_of_a_real_row_of_its_class(seed):
    random = np.random.default_rng(seed)
    table = {"x": random.normal(size=len(Y)), "flag": random.integers(2, size=len(Y))}
    table |= {name: random.choice(list("abcde"), len(Y)) for name in ("p", "q")}
    X = TableEncoder().fit_transform(pd.DataFrame(table))
    grown, y = oversample_fold(X, Y, seed=seed)
    real = {(*row, label) for row, label in zip(X[:, 1:], Y, strict=True)}
    assert {(*row, label) for row, label in zip(grown[:, 1:], y, strict=True)} == real
    assert len(np.unique(grown[:, 0])) == len(grown)


def test_five_minority_rows_are_refused_up_front_and_six_suffice():
    X = np.arange(26)[:, None]
    with pytest.raises(InputError, match="only 5 fit rows, and SMOTE needs 6"):
        oversample_fold(X, [0] * 21 + [1] * 5, seed=0)
    assert oversample_fold(X, ["a"] * 20 + ["b"] * 6, seed=2**40)[1].tolist() == ["a"] * 20 + ["b"] * 20


def test_balanced_rows_stay_as_they_are_however_few():
    X = np.arange(8.0).reshape(4, 2)
    np.testing.assert_array_equal(oversample_fold(X, [0, 1, 0, 1], seed=0)[0], X)


def test_rows_with_gaps_are_sent_to_the_encoder():
    with pytest.raises(InputError, match="TableEncoder"):
        oversample_fold(np.full((len(Y), 1), np.nan), Y, seed=0)
