"""What is read is what the table says, what is lost is said, and a remedy works where it is offered."""

import os
import subprocess
import sys

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlsxwriter

from hqnn_jax.data import AngleScaler, TableEncoder, as_dataset, load_dataset
from hqnn_jax.data.estimator_input import estimator_dataset
from hqnn_jax.errors import InputError

N = 200
Y = (np.arange(N) % 4 == 0).astype(int)
X = np.random.default_rng(0).normal(size=(N, 2))


def test_a_mostly_empty_last_column_is_not_the_default_target(saved):
    path = saved(
        "age,ill,remark\n" + "".join(f"{k},{Y[k]},{ {3: 'x', 9: 'y'}.get(k, '') }\n" for k in range(N))
    )
    with pytest.raises(InputError, match=r"'remark' is filled in only 2 of 200 rows.*--drop remark"):
        load_dataset(path)
    assert load_dataset(path, drop="remark").n_samples == load_dataset(path, target="ill").n_samples == N
    assert load_dataset(path, target="remark").n_samples == 2


def scripted_workbook(path, result):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["a", "twice", "y"])
        for k in range(1, 9):
            sheet.write_row(k, 0, [k - 1, None, k % 2])
            sheet.write_formula(k, 1, f"=2*A{k + 1}", None, result(k - 1))
    return path


def test_the_zeros_of_xlsxwriter_are_not_data(tmp_path):
    path = scripted_workbook(tmp_path / "t.xlsx", lambda a: 0)
    with pytest.raises(InputError, match=r"Cell B2 .* never stored"):
        load_dataset(path)
    assert load_dataset(path, drop="twice").X.a.tolist() == list(range(8))
    calculated = scripted_workbook(tmp_path / "u.xlsx", lambda a: 2 * a)
    assert load_dataset(calculated).X.twice.tolist() == list(range(0, 16, 2))


def test_a_formula_without_a_result_is_found_far_down(tmp_path):
    book = openpyxl.Workbook()
    for row in [["a", "y"], *([k, k % 2] for k in range(300)), ["=A2+1", 1]]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="Cell A302 "):
        load_dataset(tmp_path / "t.xlsx")


@pytest.mark.parametrize("unit", [1e-15, 1e-30, 1e-200])
def test_the_unit_of_a_feature_changes_nothing(unit):
    for scaler in (TableEncoder(), AngleScaler()):
        np.testing.assert_allclose(scaler.fit_transform(X * [unit, 1]), scaler.fit_transform(X), atol=1e-12)


def test_rounding_does_not_become_a_feature_in_a_later_step():
    encoded = TableEncoder().fit_transform([[0.3], [0.1 + 0.2], [0.3]])
    assert AngleScaler().fit_transform(encoded).tolist() == [[np.pi / 2]] * 3


@pytest.mark.parametrize(("n_shops", "severities"), [(20, []), (25, ["info"]), (50, ["warning"])])
def test_pooled_categories_get_a_note_on_every_way_in(n_shops, severities):
    table = pd.DataFrame(
        {"shop": [f"s{chr(97 + k % n_shops % 25)}{'xy'[k % n_shops // 25]}" for k in range(N)]}
    )
    encoder = TableEncoder().fit(table)
    n_pooled = int(encoder.transform(table)[:, -1].sum())
    for notes in (as_dataset((table, Y)).notes, encoder.notes_, estimator_dataset(table, Y, "binary").notes):
        found = [note for note in notes if note.code == "CATEGORIES_POOLED"]
        assert [note.severity for note in found] == severities
        assert all(f"({n_pooled} of 200 rows)" in note.message for note in found)


def test_the_hash_is_the_same_in_any_time_zone_and_language(tmp_path):
    path = tmp_path / "t.parquet"
    with duckdb.connect() as database:
        rows = "SELECT to_timestamp(1700000000 + 3600 * k) AS seen, k % 2 AS y FROM range(6) t(k)"
        database.execute(f"COPY ({rows}) TO '{path}'")
    script = "import sys, hqnn_jax.data as d; print(d.load_dataset(sys.argv[1]).content_sha256)"
    elsewhere = os.environ | {"TZ": "Asia/Bangkok", "LC_ALL": "th_TH.UTF-8"}
    theirs = subprocess.check_output([sys.executable, "-c", script, path], env=elsewhere, text=True)
    dataset = load_dataset(path)
    assert dataset.X.seen[0] == "2023-11-14 22:13:20+00"
    assert theirs.strip() == dataset.content_sha256


def test_times_do_not_come_from_the_clock():
    assert as_dataset((X[:2], Y[:2]), times=["09:30", "10:00"]).times.tolist() == [34200, 36000]
    with pytest.raises(InputError, match="'today'"):
        as_dataset((X[:2], Y[:2]), times=["2024-01-31", "today"])


RANDOM = np.random.default_rng(1)
DISTINCT = RANDOM.choice(10**5, N, replace=False)
ORDINARY = {
    "pay": RANDOM.integers(37_000, 51_000, N),
    "pressure": RANDOM.normal(42_000, 400, N).round(),
    "salary": RANDOM.integers(40_000, 43_000, N),
    "clock": np.arange(N) % 31,
    "paid": DISTINCT,
    "uric_acid": DISTINCT,
    "number of employees": DISTINCT,
    "sales_to_date": DISTINCT,
    "sorted": np.unique(RANDOM.lognormal(14, 1, N).round()),
    "house": 1000 * (1000 + RANDOM.choice(8000, N, replace=False)),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_column_is_neither_an_id_nor_a_date(name):
    assert not as_dataset((pd.DataFrame({"x": X[:, 0], name: ORDINARY[name]}), Y)).set_aside


def test_a_frame_takes_the_options_that_its_messages_offer():
    table, y = pd.DataFrame({"a": ["1,5", "2,5", "unknown"], "b": [1, 2, 1], "c": 0}), [0, 1, 0]
    with pytest.raises(InputError, match="--missing unknown"):
        as_dataset((table, y))
    dataset = as_dataset((table, y), decimal=",", missing="unknown", categorical="b", drop="c")
    assert dataset.X.astype(object).fillna("gap").to_dict("list") == {
        "a": [1.5, 2.5, "gap"],
        "b": list("121"),
    }
    with pytest.raises(InputError, match="when loading it"):
        as_dataset(dataset, drop="a")


@pytest.mark.parametrize(
    ("read", "remedy"),
    [
        (lambda: TableEncoder().fit(pd.DataFrame({"a": ["1", "2", "oops"]})), "by NaN"),
        (
            lambda: estimator_dataset(pd.DataFrame({"a": ["1,5", "2,5"]}), Y[:2], "binary"),
            "convert the column",
        ),
        (lambda: as_dataset((X[:2], [1, 1])), "check y"),
        (lambda: as_dataset((X[:3], ["1", "2", "oops"]), task="regression"), "oops if that marks a gap.$"),
    ],
)
def test_no_remedy_is_offered_that_cannot_be_taken(read, remedy):
    with pytest.raises(InputError, match=remedy) as error:
        read()
    assert not any(flag in str(error.value) for flag in ("--target", "--drop", "--categorical", "--decimal"))


def test_merged_and_masked_labels_are_said():
    assert "LABELS_MERGED" in as_dataset((X[:3], ["Yes", "yes", "no"])).notes.codes
    assert as_dataset((X[:3], np.ma.masked_equal([0, 1, -9], -9))).y.tolist() == [0, 1]


def test_unseen_categories_are_counted(caplog):
    encoder = TableEncoder().fit(pd.DataFrame({"a": list("xyz"), "b": list("xyz")}))
    encoder.report_unseen(pd.DataFrame({"a": ["X", "new", None], "b": list("xyz")}))
    assert len(caplog.messages) == 1 and "In column 'a', 1 cell holds" in caplog.text
