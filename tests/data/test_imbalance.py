import math

import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import RandomOverSampler
from imblearn.under_sampling import RandomUnderSampler
from pytest import approx
from sklearn.model_selection import StratifiedKFold
from sklearn.utils.class_weight import compute_class_weight, compute_sample_weight

from hqnn_jax.data import imbalance
from hqnn_jax.errors import InputError


def labels(*counts):
    return np.random.default_rng(0).permutation(np.repeat(np.arange(len(counts)), counts))


@pytest.mark.parametrize("convert", [list, np.array, pd.Series, pd.Categorical, pd.DataFrame])
def test_counts_of_any_container(convert):
    y = convert(["b", "a", "b", "b"])
    assert list(imbalance.class_counts(y).items()) == [("a", 1), ("b", 3)]
    assert imbalance.imbalance_ratio(y) == 3


def test_weights_equal_scikit_learn_and_the_closed_form():
    y = labels(60, 30, 10)
    expected = compute_class_weight("balanced", classes=np.arange(3), y=y)
    assert imbalance.class_weights(y) == approx(dict(enumerate(expected)))
    assert imbalance.sample_weights(y) == approx(compute_sample_weight("balanced", y))
    assert imbalance.class_weights(y, "inverse") == approx({0: 1 / 3, 1: 2 / 3, 2: 2})
    assert imbalance.sample_weights(y, "none").tolist() == [1] * 100


def test_the_positive_class_is_one_or_else_the_rarer_label():
    assert imbalance.pos_weight([0, 1, 1]) == imbalance.pos_weight([False, True, True]) == 0.5
    assert imbalance.pos_weight([1, 2, 2]) == 2
    assert imbalance.pos_weight([1, 2, 2], positive=2) == 0.5


@pytest.mark.parametrize(
    "strategy, oracle", [("oversample", RandomOverSampler), ("undersample", RandomUnderSampler)]
)
def test_full_resampling_gives_the_class_sizes_of_imbalanced_learn(strategy, oracle):
    y = labels(50, 21, 7)
    _, expected = oracle(random_state=0).fit_resample(y[:, None], y)
    assert np.array_equal(np.bincount(y[imbalance.resample(y, strategy, 0)]), np.bincount(expected))


def test_ratio_is_the_share_of_the_gap_closed():
    y = labels(90, 10)
    over, under = (imbalance.resample(y, s, 0, ratio=0.25) for s in ("oversample", "undersample"))
    assert (np.bincount(y[over]).tolist(), set(over)) == ([90, 30], set(range(100)))
    assert (np.bincount(y[under]).tolist(), len(set(under))) == ([70, 10], 80)
    assert (
        imbalance.resample(y, "none").tolist() == imbalance.resample(y, ratio=0).tolist() == list(range(100))
    )


@pytest.mark.parametrize("test_size, expected", [(0.01, [1, 1, 0]), (0.25, [10, 1, 0]), (0.99, [39, 1, 0])])
def test_a_class_of_two_rows_is_on_both_sides_of_a_split(test_size, expected):
    y = labels(40, 2, 1)
    train, test = imbalance.stratified_split(y, test_size, 0)
    assert sorted([*train, *test]) == list(range(43))
    assert np.bincount(y[test], minlength=3).tolist() == expected


@pytest.mark.parametrize("counts", [(11, 6), (6, 6, 6, 6), (103, 9, 5)])
def test_folds_partition_the_rows_as_evenly_as_scikit_learn(counts):
    y = labels(*counts)
    folds = imbalance.stratified_kfold(y, 5, 0)
    tests = [test for _, test in folds]
    assert all(sorted([*train, *test]) == list(range(len(y))) for train, test in folds)
    assert sorted(np.concatenate(tests)) == list(range(len(y)))
    assert np.ptp([len(test) for test in tests]) <= 1
    oracle = [test for _, test in StratifiedKFold(5).split(y, y)]
    assert sorted(np.bincount(y[t]).tolist() for t in tests) == sorted(
        np.bincount(y[t]).tolist() for t in oracle
    )


@pytest.mark.parametrize(
    "function", [imbalance.resample, imbalance.stratified_split, imbalance.stratified_kfold]
)
def test_the_seed_decides_the_rows(function):
    y = labels(50, 20)
    assert repr(function(y, seed=1)) == repr(function(y, seed=1)) != repr(function(y, seed=2))


def test_a_class_smaller_than_the_fold_count_is_told_to_use_fewer_folds_and_not_to_oversample():
    y = labels(6, 4)
    with pytest.raises(InputError, match=r"only 4 rows.*5 folds.*fewer folds \(at most 4\)") as error:
        imbalance.stratified_kfold(y, 5)
    assert "oversampl" not in f"{error.value} {imbalance.imbalance_report(y)}".lower()


@pytest.mark.parametrize(
    "counts, codes",
    [
        ((64, 36), ()),
        ((65, 35), ("SKEWED",)),
        ((90, 10), ("SEVERELY_SKEWED",)),
        ((9, 5), ("SMALL_CLASS",)),
        ((20, 20, 4), ("TOO_FEW_FOR_FOLDS", "SMALL_CLASS")),
        ((30,), ("ONE_CLASS",)),
    ],
)
def test_report_codes(counts, codes):
    assert imbalance.imbalance_report(labels(*counts)).codes == codes


@pytest.mark.parametrize(
    "function",
    [
        imbalance.class_counts,
        imbalance.imbalance_ratio,
        imbalance.class_weights,
        imbalance.sample_weights,
        imbalance.pos_weight,
        imbalance.resample,
        imbalance.stratified_split,
        imbalance.stratified_kfold,
        imbalance.imbalance_report,
    ],
)
def test_bad_labels_are_refused(function):
    for y, cause in [
        ([], "empty"),
        ([0, 1, math.nan], "missing"),
        (["a", math.nan], "missing"),
        (pd.array([0, None], dtype="Int64"), "missing"),
        (np.eye(3), "shape"),
        ([0.2, 0.7], "not a class label"),
        ([1, "1"], "mixes text and numbers"),
    ]:
        with pytest.raises(InputError, match=cause):
            function(y)


@pytest.mark.parametrize(
    "function, options, cause",
    [
        (imbalance.class_weights, {"scheme": "Balanced"}, "did you mean 'balanced'"),
        (imbalance.resample, {"strategy": "over-sample"}, "did you mean 'oversample'"),
        (imbalance.resample, {"ratio": 2}, "from 0 to 1"),
        (imbalance.resample, {"seed": -1}, "seed"),
        (imbalance.stratified_split, {"test_size": 25}, "such as 0.25"),
        (imbalance.stratified_kfold, {"n_folds": 1}, "at least 2"),
        (imbalance.pos_weight, {"positive": "yes"}, "Unknown positive label 'yes'"),
        (imbalance.pos_weight, {"y": [0, 1, 2]}, "two classes, and y has 3"),
    ],
)
def test_bad_options_are_refused(function, options, cause):
    with pytest.raises(InputError, match=cause):
        function(**{"y": labels(10, 10)} | options)
