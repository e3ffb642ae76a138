import numpy as np
import pytest
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    PredefinedSplit,
    RepeatedStratifiedKFold,
    ShuffleSplit,
    StratifiedGroupKFold,
    StratifiedKFold,
    TimeSeriesSplit,
    train_test_split,
)

from hqnn_jax.data import Folds, ForwardFolds, HoldoutFolds, as_dataset
from hqnn_jax.data.given_splits import splitter_for
from hqnn_jax.data.group_folds import deal_groups
from hqnn_jax.data.splits import fold_of_rows, hold_out_rows
from hqnn_jax.errors import InputError


def dataset_of(y, **options):
    return as_dataset((np.arange(len(y))[:, None], y), **options)


def labels(*counts):
    return np.random.default_rng(0).permutation(np.repeat(np.arange(len(counts)), counts))


@pytest.mark.parametrize("splitter", [Folds(4, repeats=2), ForwardFolds(3), HoldoutFolds(4)], ids=repr)
@pytest.mark.parametrize(
    "y", [labels(150, 53), labels(90, 60, 53), np.linspace(0, 1, 203)], ids=["two", "three", "real"]
)
def test_parts_are_sorted_disjoint_and_reproducible(splitter, y):
    splits = splitter.split(dataset_of(y), 2**40)
    assert len(splits) == splitter.n_splits * splitter.repeats
    for split, again in zip(splits, splitter.split(dataset_of(y), 2**40), strict=True):
        assert len(np.unique(np.concatenate(split))) == sum(map(len, split))
        assert all(len(part) and (np.diff(part) > 0).all() for part in split)
        assert all(map(np.array_equal, split, again))


def test_folds_are_scikit_learns_and_test_each_row_once_per_repeat():
    y = labels(100, 20)
    splits = Folds(5, repeats=3).split(dataset_of(y), 7)
    theirs = RepeatedStratifiedKFold(n_splits=5, n_repeats=3, random_state=7).split(y, y)
    for split, (train, test) in zip(splits, theirs, strict=True):
        np.testing.assert_array_equal(split.test, test)
        np.testing.assert_array_equal(np.union1d(split.fit, split.validation), train)
        assert (np.abs(np.bincount(y[split.validation]) - np.bincount(y[train]) / 5) < 1).all()
    assert np.bincount(np.concatenate([split.test for split in splits[5:10]])).tolist() == [1] * 120


def test_more_repeats_leave_the_earlier_splits_alone():
    dataset = dataset_of(labels(60, 20))
    for first, second in zip(Folds(4).split(dataset, 1), Folds(4, repeats=2).split(dataset, 1), strict=False):
        assert all(map(np.array_equal, first, second))


@pytest.mark.parametrize("groups", [None, np.arange(17)])
def test_fold_sizes_differ_by_at_most_one(groups):
    splits = Folds(5, validation_folds=2).split(dataset_of(labels(11, 6), groups=groups), 0)
    assert sorted(len(split.test) for split in splits) == [3, 3, 3, 4, 4]


def test_a_class_smaller_than_the_fold_count_is_told_to_use_fewer_folds():
    dataset = dataset_of(labels(100, 8))
    with pytest.raises(
        InputError, match=r"only 8 rows, too few for 10 folds; use at most 8 folds"
    ) as refusal:
        Folds(10).split(dataset, 0)
    assert "oversampl" not in str(refusal.value)
    assert len(Folds(8).split(dataset, 0)) == 8


@pytest.mark.parametrize(
    ("splitter", "dataset", "message"),
    [
        (Folds(3), dataset_of(labels(50, 6)), "4 outside a test fold"),
        (HoldoutFolds(5), dataset_of(labels(50, 5)), "only 5 rows"),
        (Folds(5), dataset_of(labels(50, 20), groups=np.arange(70) % 3), "only 3 groups"),
        (
            Folds(2),
            dataset_of([0] * 50 + [1] * 20, groups=np.minimum(np.arange(70), 50)),
            "no row of class 1",
        ),
        (ForwardFolds(3), dataset_of([0] * 50 + [1] * 20), "no row of class 1"),
        (ForwardFolds(3), dataset_of(labels(50, 20), times=np.arange(70) % 4), "4 distinct times"),
        (ForwardFolds(3), dataset_of(labels(50, 20), groups=np.arange(70) % 9), "Some groups"),
    ],
)
def test_what_cannot_be_split_is_refused(splitter, dataset, message):
    with pytest.raises(InputError, match=message):
        splitter.split(dataset, 0)


@pytest.mark.parametrize(
    "build", [lambda: Folds(1), lambda: Folds(repeats=0), lambda: HoldoutFolds(test_size=20)]
)
def test_impossible_settings(build):
    with pytest.raises(InputError):
        build()


@pytest.mark.parametrize("splitter", [Folds(5, repeats=2), HoldoutFolds(3)], ids=repr)
def test_a_group_never_straddles_two_parts(splitter):
    groups = np.random.default_rng(1).integers(90, size=400)
    for split in splitter.split(dataset_of(labels(320, 80), groups=groups), 0):
        assert sum(len(set(groups[part])) for part in split) == len(set(groups))
        assert sum(map(len, split)) == 400


@pytest.mark.parametrize("seed", range(3))
def test_groups_are_dealt_as_evenly_as_by_scikit_learn(seed):
    y, groups = labels(500, 100), np.random.default_rng(seed).geometric(0.015, size=600)

    def spread(tests):
        return np.ptp([np.bincount(y[rows], minlength=2) for rows in tests], axis=0)

    folds = deal_groups(groups, y, 5, np.random.RandomState(seed))
    theirs = spread([test for _, test in StratifiedGroupKFold(5).split(y, y, groups)])
    assert (spread([folds == fold for fold in range(5)]) <= theirs + 1).all()


def test_a_huge_group_does_not_become_the_validation_rows():
    groups = np.maximum(np.arange(600), 299)
    dataset = dataset_of([0] * 300 + [0, 0, 0, 0, 1] * 60, groups=groups)
    assert all(len(split.validation) < 100 for split in Folds(5).split(dataset, 0))


def test_forward_folds_follow_scikit_learn_in_row_order():
    y = labels(100, 103)
    for split, (train, test) in zip(
        ForwardFolds(4).split(dataset_of(y), 0), TimeSeriesSplit(4).split(y), strict=True
    ):
        np.testing.assert_array_equal(np.concatenate(split[:2]), train)
        np.testing.assert_array_equal(split.test, test)


def test_forward_folds_never_part_one_time_or_look_ahead():
    times = np.random.default_rng(0).integers(9, size=300)
    for split in ForwardFolds(4).split(dataset_of(labels(200, 100), times=times), 0):
        fit, validation, test = (times[part] for part in split)
        assert fit.max() < validation.min()
        assert validation.max() < test.min()


def test_holdout_folds_are_train_test_split_then_stratified_folds():
    y = labels(200, 40)
    rest, test = train_test_split(np.arange(240), test_size=0.2, stratify=y, random_state=42)
    theirs = StratifiedKFold(5, shuffle=True, random_state=42).split(rest, y[rest])
    for split, (fit, validation) in zip(HoldoutFolds(5).split(dataset_of(y), 42), theirs, strict=True):
        assert [part.tolist() for part in split] == [
            sorted(rest[fit]),
            sorted(rest[validation]),
            sorted(test),
        ]


@pytest.mark.parametrize("seed", range(5))
def test_uneven_groups_fill_the_folds_that_they_can(seed):
    sites = [(11, 1), (7, 4), (6, 4), (55, 0), (26, 1), (18, 70), (35, 16), (18, 1), (25, 2)]
    groups = np.repeat(np.arange(9), np.sum(sites, axis=1))
    y = np.concatenate([np.repeat([0, 1], counts) for counts in sites])
    for split in Folds(5, repeats=2).split(dataset_of(y, groups=groups), seed):
        assert [set(y[part]) for part in split] == [{0, 1}] * 3
        assert sum(len(set(groups[part])) for part in split) == 9


ORIGINAL = np.random.default_rng(0).integers(200, size=400)
COPIED = np.random.default_rng(1).normal(size=(200, 3))[ORIGINAL], labels(140, 60)[ORIGINAL]
SITES, MOMENTS = np.arange(400) % 12, np.random.default_rng(2).integers(50, size=400)


def splits_of(splitter, dataset):
    return splitter_for(splitter, [dataset]).split(dataset, 0)


@pytest.mark.parametrize(
    ("splitter", "options"),
    [
        (Folds(4, repeats=2), {}),
        (Folds(4), {"groups": SITES}),
        (Folds(3), {"times": MOMENTS}),
        (Folds(3), {"times": MOMENTS, "keep_duplicates_together": True}),
        (ForwardFolds(3), {}),
        (HoldoutFolds(3), {}),
        (StratifiedKFold(3), {}),
        (ShuffleSplit(2, test_size=0.3), {}),
        (GroupKFold(3), {"groups": SITES}),
        (TimeSeriesSplit(3), {}),
        (PredefinedSplit(np.arange(400) % 3), {}),
    ],
)
def test_no_splitter_scores_a_copy_of_a_row_that_it_trains_on(splitter, options):
    for split in splits_of(splitter, as_dataset(COPIED, **options)):
        assert sum(len(set(ORIGINAL[part])) for part in split) == len(set(ORIGINAL[np.concatenate(split)]))


@pytest.mark.parametrize("splitter", [KFold(4), StratifiedKFold(4, shuffle=True)], ids=repr)
def test_a_splitter_that_knows_no_groups_keeps_them_and_tests_every_row(splitter):
    splits = splits_of(splitter, dataset_of(labels(300, 100), groups=SITES))
    assert all(sum(len(set(SITES[part])) for part in split) == 12 for split in splits)
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(400))


@pytest.mark.parametrize(
    ("splitter", "options", "message"),
    [
        (KFold(3), {"times": MOMENTS}, "later than test rows"),
        (HoldoutFolds(3), {"times": MOMENTS}, "later than test rows"),
        (Folds(3, repeats=2), {"times": MOMENTS}, "cannot be repeated"),
        (Folds(3), {"times": MOMENTS, "groups": SITES}, "--time .* --group"),
        (PredefinedSplit(np.arange(400) % 5), {"groups": SITES}, "both training and test rows"),
    ],
)
def test_a_splitter_that_cannot_obey_groups_or_times_is_refused(splitter, options, message):
    with pytest.raises(InputError, match=message):
        splits_of(splitter, dataset_of(labels(300, 100), **options))


def test_plain_folds_go_forward_on_the_datasets_that_have_times():
    plain, dated = dataset_of(labels(300, 100)), dataset_of(labels(300, 100), times=MOMENTS)
    assert splitter_for(Folds(4), [dated]) == ForwardFolds(4)
    assert splitter_for(Folds(4), [plain, dated]) == Folds(4)
    assert all(MOMENTS[split.fit].max() < MOMENTS[split.test].min() for split in Folds(4).split(dated))


@pytest.mark.parametrize("seed", range(5))
def test_a_rare_class_still_fills_ten_forward_folds(seed):
    y, times = labels(370, 30), np.random.default_rng(seed + 1).permutation(400)
    for fit, validation, test in Folds(10).split(dataset_of(y, times=times)):
        assert y[fit].sum() >= 6 and y[validation].any() and y[test].any()
        assert times[fit].max() < times[validation].min() and times[validation].max() < times[test].min()


@pytest.mark.parametrize(
    "options", [{}, {"groups": ORIGINAL // 5}, {"times": MOMENTS}], ids=["copies", "groups", "times"]
)
def test_the_rows_of_one_model_are_held_out_by_the_same_rules(options):
    dataset = as_dataset(COPIED, **options)
    fit, validation = hold_out_rows(dataset, 0.2, 0)
    assert 60 <= len(validation) <= 100 and not set(ORIGINAL[fit]) & set(ORIGINAL[validation])
    if "times" in options:
        assert MOMENTS[fit].max() < MOMENTS[validation].min()
    whole = options.get("groups", ORIGINAL)
    assert len(set(zip(whole, fold_of_rows(dataset, 5, 0), strict=True))) == len(set(whole))
