import hashlib
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_digits

from hqnn_jax.data import TableEncoder, as_dataset, load_dataset, read_table
from hqnn_jax.errors import InputError
from tests.data.tables import frame, text


def column(cells):
    dataset = as_dataset((pd.DataFrame({"x": cells}), np.arange(len(cells)) % 2))
    return dataset.X.x, dataset.notes.codes


def labels(y, **options):
    return as_dataset((np.arange(len(y))[:, None], y), **options)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["(5)", "7-", "−2", "１２", "+1e3"], [-5, -7, -2, 12, 1000]),
        (["$5", "-$7.50", "0", "$ 3"], [5, -7.5, 0, 3]),
        (["5%", "12.5 %"], [5, 12.5]),
        (["5 kg", "7 kg", "9kg"], [5, 7, 9]),
        (["1", "-", "None", "n/a", None], [1, np.nan, np.nan, np.nan, np.nan]),
        (["TRUE", "false", "?"], [1, 0, np.nan]),
        (pd.array([1, None], dtype="Int64"), [1, np.nan]),
        ([1, "2", 3.5], [1, 2, 3.5]),
    ],
)
def test_numbers_in_other_notations_stay_numbers(cells, expected):
    np.testing.assert_array_equal(column(cells)[0], expected)


@pytest.mark.parametrize(
    "cells",
    [
        ["A11", "A12"],
        ["1st", "2nd", "3rd", "4th"],
        ["10-19", "20-29"],
        ["-", "None", "Stone"],
        ["18_25", "26_35"],
    ],
)
def test_codes_stay_categories(saved, cells):
    assert read_table(saved("x,y\n" + "".join(f"{cell},1\n" for cell in cells * 2))).x.tolist() == cells * 2


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["2", "3", "4", "5more"], "also '5more'|mixes units"),
        (["refused"] * 20 + list("123456"), "also 'refused'"),
        (["5", "7", "10²"], "10²"),
        (["$5", "€7"], "mixes units"),
        ([1.0, np.inf], "cannot be scaled"),
        ([1j, 2j], "complex"),
    ],
)
def test_doubtful_numbers_are_refused(cells, message):
    with pytest.raises(InputError, match=message):
        column(cells)


def test_numbers_among_more_words_become_categories_only_with_a_warning():
    assert "MIXED_COLUMN" in column(["unknown"] * 4 + ["0", "1"])[1]


def test_close_spellings_merge_with_a_warning_unless_the_column_is_declared(saved):
    path = saved("plan,code,y\nGold,1.10,0\ngold,1.1,1\nGold.,007,0\nbasic,7,0\n")
    merged = load_dataset(path)
    assert merged.X.plan.tolist() == ["Gold"] * 3 + ["basic"]
    assert "SPELLINGS_MERGED" in merged.notes.codes
    declared = load_dataset(path, categorical=["PLAN", "code"])
    assert declared.X.to_dict("list") == {
        "plan": ["Gold", "gold", "Gold.", "basic"],
        "code": ["1.10", "1.1", "007", "7"],
    }


@pytest.mark.parametrize(
    "cells", [["AA", "Aa", "aa"], ["AaBb", "aabb", "untested"], ["A/a", "a/a", "x"], ["R", "r"]]
)
def test_spellings_that_carry_the_meaning_stay_apart(cells):
    assert column(cells)[0].tolist() == cells
    assert (
        len(labels(cells).classes)
        == len(np.unique(TableEncoder().fit_transform(np.c_[cells]), axis=0))
        == len(cells)
    )


@pytest.mark.parametrize(
    ("cells", "gaps"),
    [
        ([3.5, -999, 0, -9999], [1, 3]),
        (["-2.5", "-999.0", "4"], [1]),
        ([-800, -999, 40], []),
        ([-20, -99, 40, -999], [3]),
        ([-999, 1, 1], []),
    ],
)
def test_a_code_far_below_the_other_numbers_is_a_gap(cells, gaps):
    values, codes = column(cells)
    assert (np.flatnonzero(values.isna()).tolist(), "GAP_CODE" in codes) == (gaps, bool(gaps))
    X = pd.DataFrame({"x": cells})
    assert not as_dataset((X, np.arange(len(X)) % 2), guess_missing=False).X.x.hasnans
    np.testing.assert_array_equal(
        TableEncoder(scale=False).fit_transform(X)[:, 0], values.fillna(values.median())
    )


def test_a_frame_with_decimal_commas_is_read_like_its_file():
    assert column(["0,66", "1.250", "12,5"])[0].tolist() == [0.66, 1250, 12.5]


@pytest.mark.parametrize("cells", [["1", "2", "3", "n.d."], ["1,234", "5"], [1.0, np.inf], [[1], [2]]])
def test_an_encoder_names_no_flag(cells):
    with pytest.raises(InputError) as refusal:
        TableEncoder().fit(pd.DataFrame({"x": cells}))
    assert "--" not in str(refusal.value)


def test_a_number_can_mark_gaps(saved):
    np.testing.assert_array_equal(read_table(saved("x,y\n-999.0,0\n5,1\n"), missing=[-999]).x, [np.nan, 5])


@pytest.mark.parametrize(
    ("y", "options", "classes", "codes"),
    [
        (["Yes", " yes", "YES.", "Yes", "no"], {}, ("Yes", "no"), [0, 0, 0, 0, 1]),
        (["a", "a", "b"], {"positive": " A"}, ("b", "a"), [1, 1, 0]),
        (["'-1'", "'1'", "-1.0"], {"positive": "1"}, (-1, 1), [0, 1, 0]),
        ([1, 1, 0], {}, (0, 1), [1, 1, 0]),
        ([True, True, False], {}, (False, True), [1, 1, 0]),
        ([True, True, False], {"positive": 0}, (True, False), [0, 0, 1]),
        ([2, 2, 1], {}, (2, 1), [0, 0, 1]),
        (["yes", "no"], {}, ("no", "yes"), [1, 0]),
        ([3, 4, 5, 6], {"positive": "3,4"}, ("not 3 or 4", "3 or 4"), [1, 1, 0, 0]),
        ([3, 4, 5], {"positive": np.array([3.0, 4.0])}, (5, "3 or 4"), [1, 1, 0]),
        ([10, 9, 2], {}, (2, 9, 10), [2, 1, 0]),
    ],
)
def test_labels(y, options, classes, codes):
    dataset = labels(y, **options)
    assert (dataset.classes, dataset.y.tolist()) == (classes, codes)
    json.dumps(dataset.classes)


@pytest.mark.parametrize(("yes", "no"), [(1, 0), (True, False)])
def test_one_is_positive_in_a_file_even_if_it_is_the_majority(saved, yes, no):
    assert load_dataset(saved(f"x,y\n5,{yes}\n6,{yes}\n7,{no}\n")).classes == (no, yes)


@pytest.mark.parametrize(
    ("header", "last", "target"),
    [
        ("Label,a,b", 40, "Label"),
        ("class,a,b", 40, "class"),
        ("label,a,target", 2, "target"),
        ("a,class,survived", 2, "survived"),
        ("label,a,b", 2, None),
        ("class,a,survived", 2, None),
        ("label,target,b", 40, None),
    ],
)
def test_a_column_named_like_a_target_is_never_passed_over(saved, header, last, target):
    path = saved("\n".join([header, *(f"{k % 2},{k % 3},{k % last}" for k in range(40))]))
    if target:
        assert load_dataset(path).target == target
    else:
        with pytest.raises(InputError, match=r"by its name.*--target"):
            load_dataset(path)


@pytest.mark.parametrize(
    ("test_labels", "positive", "expected"),
    [
        ("ok dos probe", "ok", [1, 0, 0]),
        ("OK. dos probe", "dos,probe", [0, 1, 1]),
        ("ok dos probe", None, "only 'dos', 'ok'.*--positive"),
        ("fine dos dos", "ok", "the same way in both"),
        ("ok dos dos", "dos,prob", "Unknown label 'prob'"),
    ],
)
def test_labels_that_only_the_test_file_has(saved, test_labels, positive, expected):
    training = saved("x,y\n1,ok\n2,ok\n3,dos\n")
    test = saved("x,y\n" + "".join(f"{k + 7},{y}\n" for k, y in enumerate(test_labels.split())), "test.csv")
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            load_dataset(training, test_file=test, positive=positive)
    else:
        dataset = load_dataset(training, test_file=test, positive=positive)
        assert dataset.y[3:].tolist() == expected and "NEW_LABELS" in dataset.notes.codes


@pytest.mark.parametrize("y", [[0.5, 1.5, 4.0], list(range(30))])
def test_quantities_are_regression(y):
    dataset = labels(y)
    assert (dataset.task, dataset.classes, dataset.n_positives, dataset.y.tolist()) == (
        "regression",
        (),
        None,
        y,
    )


def test_unlabelled_rows_are_dropped_with_their_groups_and_counted():
    dataset = labels(["a", None, "b", "?", "a"], groups=["p", None, "q", "r", "P"], times=[5, 4, 3, 2, 1])
    assert (dataset.X.column_1.tolist(), dataset.groups.tolist(), dataset.times.tolist()) == (
        [0, 2, 4],
        [0, 1, 0],
        [5, 3, 1],
    )
    assert [note.value for note in dataset.notes if note.code == "UNLABELLED_ROWS"] == [2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "lable"}, "Unknown column 'lable'; did you mean 'label'"),
        ({"drop": ["agee"]}, "did you mean 'age'"),
        ({"target": "city"}, "3 values.*--positive"),
        ({"positive": "maybe"}, "Unknown label 'maybe'"),
        ({"positive": ["yes", "no"]}, "every label"),
        ({"positive": "yes", "task": "regression"}, "contradicts"),
        ({"task": "regression"}, "needs numbers"),
        ({"missing": "yes"}, "only one class, 'no'"),
        ({"target": "label", "drop": "label"}, "is the target"),
        ({"drop": ["age", "income", "city"]}, "no column left"),
        ({"group": "city"}, "missing in 3 of 12 rows"),
        ({"separator": "::"}, "one character"),
        ({"decimal": ";"}, "--decimal must"),
        ({"encoding": "klingon"}, "Unknown encoding"),
        ({"sheet": "one"}, "Excel workbook"),
        ({"local_copy": "x.csv"}, "built-in name"),
    ],
)
def test_mistakes_in_options(saved, options, message):
    with pytest.raises(InputError, match=message):
        load_dataset(saved(text()), **options)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("absent.csv", "no file 'absent.csv'"),
        ("Digits_8", "did you mean the built-in 'digits-8'"),
        (".", "folder"),
        (frame(), "pair"),
        (([1, 2], [0, 1]), r"\(rows, features\)"),
        (([[1, 2], [3]], [0, 1]), "differ in length"),
        (([[1], [2]], [0, 1, 0]), "2 rows but y has 3"),
        (([[1], [2]], [[0, 1], [1, 0]]), "one value for each row"),
        ((np.empty((0, 2)), []), "no labels"),
    ],
)
def test_mistakes_in_data(data, message):
    with pytest.raises(InputError, match=message):
        as_dataset(data)


def test_the_source_reads_the_same_data_again_from_anywhere(saved, monkeypatch):
    path = saved(text(sep=";", decimal=","))
    monkeypatch.chdir(path.parent)
    first = load_dataset(path.name, decimal=",", drop="city", positive="no", time="age")
    first = as_dataset(first, name="renamed", keep_duplicates_together=True)
    monkeypatch.chdir(path.parent.parent)
    again = load_dataset(**json.loads(json.dumps(first.source)))
    assert (list(again.X), again.content_sha256) == (["income"], first.content_sha256)
    assert first.sha256 == hashlib.sha256(path.read_bytes()).hexdigest()


def test_the_content_hash_is_its_definition_and_sees_every_part():
    X, y = np.array([[1.0], [-0.0]]), [0, 1]
    stored = b'["binary", 2, 1]' + np.array([1, 0, 0, 1], "<f8").tobytes() + b"absent" * 2
    assert as_dataset((X, y)).sha256 == hashlib.sha256(stored).hexdigest()
    others = [
        as_dataset((X, y), groups=y),
        as_dataset((X, y), times=y),
        as_dataset((X, y[::-1])),
        as_dataset((X, y)),
    ]
    assert len({dataset.content_sha256 for dataset in others}) == 4


def test_frames_are_matched_by_position_and_never_changed():
    X = pd.DataFrame({"y": [1, 2, 3], "kind": pd.Categorical([7, 8, 7])}, index=[9, 5, 1])
    before = X.copy()
    dataset = as_dataset((X, pd.Series([0, 1, 1], name="y")))
    assert (dataset.X.to_dict("list"), dataset.y.tolist()) == (
        {"y": [1, 2, 3], "kind": ["7", "8", "7"]},
        [0, 1, 1],
    )
    assert dataset.take(np.array([2, 0])).X.y.tolist() == [3, 1]
    pd.testing.assert_frame_equal(X, before)


def test_masked_cells_are_gaps():
    X = np.ma.masked_equal([[1], [-1], [3]], -1)
    np.testing.assert_array_equal(as_dataset((X, [0, 1, 0])).X, [[1], [np.nan], [3]])


def test_duplicates_join_the_groups_that_they_bridge():
    X = [[1, np.nan], [2, 0.0], [2, -0.0], [3, 1], [1, np.nan], [4, 4]]
    dataset = as_dataset((X, [0, 1] * 3), groups=list("aabbcd"), keep_duplicates_together=True)
    assert dataset.groups.tolist() == [0, 0, 0, 0, 0, 1]


@pytest.mark.parametrize(
    "dates",
    [
        ["2024-02-01", "2024-01-13T09:00:00+01:00", "2024-03-02"],
        ["01/02/2024", "13/01/2024", "02/03/2024"],
        ["2/1/2024", "1/13/2024", "3/2/2024"],
        ["1 Feb 2024", "13 Jan 2024", "2 Mar 2024"],
        pd.to_datetime(["2024-02-01", "2024-01-13", "2024-03-02"]),
        ["10", "9", "11"],
    ],
)
def test_times_order_the_rows(dates):
    assert labels([0, 1, 0], times=dates).times.argsort().tolist() == [1, 0, 2]


@pytest.mark.parametrize(
    ("dates", "message"),
    [
        (["01/02/2024", "02/01/2024"], "day or its month"),
        (["2024-01-01", "soon"], "'soon'"),
        ([1, None], "missing"),
    ],
)
def test_doubtful_times_are_refused(dates, message):
    with pytest.raises(InputError, match=message):
        labels([0, 1], times=dates)


def test_read_table_leaves_unwanted_columns_unjudged(saved):
    path = saved("Ticket,Age\n17,30\n18,40\nPC 9,50\n")
    assert read_table(path, columns=["age"]).to_dict("list") == {"Age": [30, 40, 50]}


def test_offline_datasets_are_scikit_learns_unscaled():
    digits, cancer = load_dataset("digits-8"), load_dataset("breast-cancer")
    np.testing.assert_array_equal(digits.X, load_digits().data)
    np.testing.assert_array_equal(digits.y, load_digits().target == 8)
    np.testing.assert_array_equal(cancer.y, load_breast_cancer().target == 0)
    assert (cancer.classes, cancer.n_positives) == (("benign", "malignant"), 212)
    assert load_dataset("digits-8", task="multiclass").classes == tuple(range(10))
