import datetime
import json
import zipfile

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy.io import arff
from sklearn.datasets import dump_svmlight_file

from hqnn_jax.data import as_dataset, load_dataset, read_table
from hqnn_jax.data.readers import excel
from hqnn_jax.data.readers.engine import workspace
from hqnn_jax.errors import InputError
from tests.data.tables import assert_is_the_table, frame, text


def write_parquet(table, path, options=""):
    with duckdb.connect() as database:
        database.register("cells", table)
        database.execute(f"COPY cells TO '{path}' (FORMAT parquet{options})")
    return path


def test_every_format_gives_one_content_hash(saved, tmp_path):
    table = frame().assign(day=pd.date_range("2024-01-30", periods=12), paid=np.arange(12) % 2 == 0)
    table.to_excel(tmp_path / "t.xlsx", index=False)
    paths = [
        saved(table.to_csv(index=False)),
        tmp_path / "t.xlsx",
        write_parquet(table, tmp_path / "t.parquet"),
    ]
    datasets = [load_dataset(path, target="LABEL ") for path in paths]
    datasets.append(as_dataset((table.drop(columns="label"), table.label)))
    assert len({dataset.content_sha256 for dataset in datasets}) == 1
    assert len({dataset.sha256 for dataset in datasets}) == 4


def test_parquet_does_not_take_the_index_of_pandas_for_the_target(tmp_path):
    metadata = json.dumps({"index_columns": ["__index_level_0__"]})
    table = frame().assign(__index_level_0__=np.arange(12) % 2)
    path = write_parquet(table, tmp_path / "t.parquet", f", KV_METADATA {{pandas: '{metadata}'}}")
    assert_is_the_table(load_dataset(path.rename(tmp_path / "t[1].parquet")))


def test_parquet_with_a_column_of_lists_needs_it_dropped(tmp_path):
    path = write_parquet(frame().assign(tags=[[1, 2]] * 12), tmp_path / "t.parquet")
    with pytest.raises(InputError, match=r"'tags' holds lists.*--drop"):
        load_dataset(path, target="label")
    assert_is_the_table(load_dataset(path, drop="tags"))


def test_duckdb_may_fetch_no_extension():
    with workspace() as space:
        query = "SELECT value FROM duckdb_settings() WHERE name LIKE 'auto%_known_extensions'"
        assert space.database.execute(query).fetchall() == [("false",), ("false",)]


def test_excel_with_a_cover_sheet_a_title_and_a_margin(tmp_path):
    path = tmp_path / "book.XLSX"
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame([["Exported on", datetime.date(2024, 1, 31)]]).to_excel(book, header=False, index=False)
        frame().to_excel(book, sheet_name="People", index=False, startrow=3, startcol=1)
        book.sheets["People"]["B1"] = "Our customers"
    dataset = load_dataset(path)
    assert_is_the_table(dataset)
    assert "TITLE_SKIPPED" in dataset.notes.codes


def test_excel_with_two_tables_asks_for_the_sheet(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        frame().head(6).to_excel(book, sheet_name="Pilot", index=False)
        frame().to_excel(book, sheet_name="All", index=False)
    with pytest.raises(InputError, match=r"'Pilot', 'All'.*--sheet"):
        load_dataset(path)
    with pytest.raises(InputError, match="did you mean 'Pilot'"):
        load_dataset(path, sheet="pilots")
    assert_is_the_table(load_dataset(path, sheet="all", decimal=","))


def test_excel_formulas_without_results_are_not_gaps(tmp_path):
    book = openpyxl.Workbook()
    for row in (["a", "b", "y"], [1, "=A2*2", 0], [2, "=A3*2", 1]):
        book.active.append(row)
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(InputError, match=r"Cell B2 .* formula"):
        load_dataset(tmp_path / "book.xlsx")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("t.xlsx", "not an Excel workbook"),
        ("t.parquet", "not a Parquet"),
        ("t.arff", "ARFF header"),
        ("t.xls", "save it as"),
    ],
)
def test_a_file_that_is_not_what_its_suffix_says(saved, name, message):
    with pytest.raises(InputError, match=message):
        load_dataset(saved(text(), name))


@pytest.mark.parametrize(
    ("start", "name"),
    [
        (bytes.fromhex("d0cf11e0a1b11ae1"), "old Excel workbook"),
        (b"PK\x03\x04", ".xlsx or .zip"),
        (b"PAR1\x15", "Parquet"),
        (b"\x1f\x8b\x08", "gzip"),
        (b"<!DOCTYPE html>", "web page"),
    ],
)
def test_another_format_under_the_suffix_csv_is_named(saved, start, name):
    with pytest.raises(InputError, match=name):
        load_dataset(saved(start + bytes(99)))


@pytest.mark.parametrize(
    ("name", "option"),
    [
        ("t.xlsx", {"separator": ";"}),
        ("t.xlsx", {"encoding": "cp1252"}),
        ("t.parquet", {"header": False}),
        ("t.arff", {"skip_rows": 0}),
        ("t.arff", {"decimal": ","}),
        ("t.svm", {"separator": "space"}),
        (None, {"decimal": "."}),
    ],
)
def test_an_option_without_effect_is_refused(saved, name, option):
    with pytest.raises(InputError, match=r"--[a-z-]+ has no effect"):
        load_dataset(saved("1 1:2\n", name) if name else "digits-8", **option)


def test_excel_merged_cells_hold_their_value_but_a_title_stays_one(tmp_path):
    book = openpyxl.Workbook()
    rows = [["Our sites"], ["site", "a", "b", "y"], ["north", 1, 2, "no"], [None, 3, None, "yes"]]
    for row in [*rows, ["south", None, 6, None], [None, 7, 8, "no"]]:
        book.active.append(row)
    for cells in ("A1:D1", "A3:A4", "A5:A6", "B4:C4", "D4:D5"):
        book.active.merge_cells(cells)
    book.active["XFD9"].number_format = "0.0"
    book.save(tmp_path / "book.xlsx")
    assert read_table(tmp_path / "book.xlsx").astype(object).fillna("gap").to_dict("list") == {
        "site": ["north", "north", "south", "south"],
        "a": [1, 3, "gap", 7],
        "b": [2, 3, 6, 8],
        "y": ["no", "yes", "yes", "no"],
    }


def test_no_merged_range_is_lost_between_two_pieces_of_a_long_sheet(tmp_path):
    ranges = {f"A{k}:A{k + 1}".encode() for k in range(100_000)}
    with zipfile.ZipFile(tmp_path / "book.xlsx", "w") as archive:
        archive.writestr("sheet", b"".join(b'<mergeCell ref="%s"/>' % r for r in ranges) + b"</worksheet>")
        assert excel._found(excel._MERGED, archive, "sheet") == ranges


@pytest.mark.parametrize("zero_based", [True, False])
def test_libsvm_with_a_test_file_that_ends_at_an_earlier_index(tmp_path, zero_based):
    X = np.random.default_rng(0).integers(3, size=(20, 4)) / 4
    X[12:, [0, 3]], y = 0, np.where(np.arange(20) % 4, -1, 1)
    for name, rows in {"train": slice(12), "test": slice(12, 20)}.items():
        dump_svmlight_file(X[rows], y[rows], str(tmp_path / name), zero_based=zero_based, comment="by a test")
    dataset = load_dataset(tmp_path / "train", test_file=tmp_path / "test")
    np.testing.assert_array_equal(dataset.X, X)
    np.testing.assert_array_equal(dataset.y, y == 1)


def test_a_libsvm_file_may_have_any_line_ends_and_is_named_if_broken(saved):
    assert read_table(saved("1 1:2\r0 2:1\r")).to_numpy().tolist() == [[1, 2, 0], [0, 0, 1]]
    with pytest.raises(InputError, match="LIBSVM"):
        load_dataset(saved("1 1:2\n" * 9 + "0 2:1 1:3\n"))


ARFF = r"""% A comment
@RELATION 'some people'
@ATTRIBUTE 'age in years' NUMERIC
@attribute grade {3, 1, 2}
@attribute "remark" string
@attribute class{ok,'not, ok'}

@DATA
30, 1, 'it\'s, fine', ok
% another
?,?,"plain",'not, ok'
{0 45, 2 'a, b'}
{1 2,2 ?}
"""


def test_arff_with_quotes_gaps_comments_and_sparse_rows(saved):
    dataset = load_dataset(saved(ARFF, "t.arff"))
    assert dataset.X.astype(object).fillna("gap").to_dict("list") == {
        "age in years": [30, "gap", 45, 0],
        "grade": ["1", "gap", "3", "2"],
        "remark": ["it's, fine", "plain", "a, b", "gap"],
    }
    assert (dataset.classes, dataset.y.tolist()) == (("ok", "not, ok"), [0, 1, 0, 0])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ARFF + "1,2\n", "Line 14 .* 2 fields"),
        (ARFF + "{9 1}\n", "Line 14 .* sparse"),
        (ARFF.replace("string", "relational"), "Line 5 .* flatten"),
        (ARFF.partition("@DATA")[0], "cut short"),
    ],
    ids=["short row", "index", "kind", "cut"],
)
def test_broken_arff(saved, content, message):
    with pytest.raises(InputError, match=message):
        load_dataset(saved(content, "t.arff"))


def test_keel_names_its_own_target_and_gaps(saved):
    header = "@relation r\n@attribute Class {negative, positive}\n@attribute x real[0.0, 9.0]\n"
    rows = "@inputs x\n@outputs Class\n@data\nnegative, 1.5\npositive, <null>\nnegative, 9.0\n"
    dataset = load_dataset(saved(header + rows, "t.dat"))
    assert (dataset.target, dataset.y.tolist()) == ("Class", [0, 1, 0])
    np.testing.assert_array_equal(dataset.X.x, [1.5, np.nan, 9])


def test_real_arff_equals_scipys_reading(real_data):
    ours, theirs = (
        read_table(real_data / "sick.arff"),
        pd.DataFrame(arff.loadarff(real_data / "sick.arff")[0]),
    )
    assert list(ours) == list(theirs)
    for name, values in theirs.items():
        if values.dtype == float:
            np.testing.assert_array_equal(ours[name], values)
        else:
            assert ours[name].astype(object).fillna("?").tolist() == [value.decode() for value in values]
