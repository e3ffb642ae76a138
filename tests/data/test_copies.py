import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics import matthews_corrcoef

from hqnn_jax.data import Folds, as_dataset
from hqnn_jax.data.copies import find_copies, identical_rows

RANDOM = np.random.default_rng(0)
BITS, LEVELS = RANDOM.integers(2, size=(2000, 4)), RANDOM.integers(3, size=(2000, 3))
RULE = (BITS[:, 0] ^ BITS[:, 1]) & BITS[:, 2]
BY_CHANCE = {
    "yes or no": BITS,
    "each column five times": np.tile(BITS, 5),
    "sums and products": np.c_[
        BITS, BITS.sum(axis=1), BITS[:, :2] * BITS[:, 2:], BITS @ [1, 2, 4, 8], 1 - BITS
    ],
    "one-hot": np.hstack([np.eye(3)[column] for column in LEVELS.T]),
    "one column": RANDOM.integers(60, size=(2000, 1)),
}
DISTINCT = {
    "two measurements": RANDOM.normal(size=(400, 2)),
    "whole numbers": RANDOM.integers(1000, size=(400, 3)),
    "flags": RANDOM.integers(2, size=(400, 30)),
    "grades": RANDOM.integers(5, size=(400, 12)),
}


def frame(values):
    return pd.DataFrame(values.astype(float))


def mean_mcc(dataset):
    X, y = dataset.X.to_numpy(), dataset.y
    forest = ExtraTreesClassifier(10, random_state=0)
    return np.mean(
        [
            matthews_corrcoef(y[test], forest.fit(X[fit], y[fit]).predict(X[test]))
            for fit, _, test in Folds(5).split(dataset)
        ]
    )


@pytest.mark.parametrize("name", BY_CHANCE)
def test_rows_that_repeat_by_chance_are_no_copies(name):
    assert find_copies(frame(BY_CHANCE[name]), RULE) is None


@pytest.mark.parametrize(("n_copied", "times"), [(1, 1), (40, 3), (40, 20), (400, 2)])
@pytest.mark.parametrize("name", DISTINCT)
def test_exactly_the_copied_rows_are_found(name, n_copied, times):
    rows = np.r_[np.arange(400), np.tile(np.arange(n_copied), times)]
    np.testing.assert_array_equal(find_copies(frame(DISTINCT[name][rows]), (rows < 40).astype(int)), rows)


def test_copies_give_no_score_on_noise_unless_they_are_parted():
    rows = np.r_[np.arange(400), np.tile(np.arange(40), 3)]
    data = DISTINCT["two measurements"][rows], rows < 40
    assert abs(mean_mcc(as_dataset(data))) < 0.2
    assert mean_mcc(as_dataset(data, keep_duplicates_together=False)) > 0.7
    assert mean_mcc(as_dataset(as_dataset(data), keep_duplicates_together=False)) > 0.7


def test_the_usual_patterns_of_symptoms_that_go_together_are_no_copies():
    random = np.random.default_rng(1)
    causes = random.integers(2, size=(3000, 3))
    X = np.repeat(causes, 5, axis=1) ^ (random.random((3000, 15)) < 0.02)
    y = random.random(3000) < np.where((causes[:, 0] ^ causes[:, 1]) & causes[:, 2], 0.8, 0.03)
    usual = (np.repeat(causes, 5, axis=1) == X).all(axis=1)
    assert len(set(as_dataset((X, y)).copies[usual])) == usual.sum()


def test_a_common_row_with_both_labels_is_no_copy_and_hides_none():
    X = np.r_[DISTINCT["two measurements"], np.zeros((300, 2)), DISTINCT["two measurements"][:5]]
    copies = find_copies(frame(X), (np.arange(705) % 20 == 0).astype(int))
    np.testing.assert_array_equal(copies, np.r_[np.arange(700), np.arange(5)])


def test_a_row_number_hides_no_copy_and_a_shared_one_proves_it():
    rows = np.r_[np.arange(400), 3, 3, 8]
    table = frame(DISTINCT["flags"][rows]).assign(number=np.arange(403))
    np.testing.assert_array_equal(as_dataset((table, rows % 2 == rows % 3)).copies, rows)
    common = frame(BITS[rows]).assign(number=rows)
    np.testing.assert_array_equal(as_dataset((common, RULE[rows])).copies, rows)


def test_identical_rows_equal_a_full_comparison_on_a_wide_table_of_flags():
    X = (np.random.default_rng(0).random((5000, 130)) < 0.01).astype(float)
    exact = pd.factorize(np.array([row.tobytes() + b"." for row in X], dtype=object))[0]
    np.testing.assert_array_equal(identical_rows(pd.DataFrame(X)), exact)
