import csv
import io
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest

from hqnn_jax.data import load_dataset, read_table
from hqnn_jax.data.columns.table import Choices
from hqnn_jax.data.new_rows import as_fitted, read_new_rows
from hqnn_jax.errors import InputError

NAN = np.nan
PLAIN = "a,b,y\n" + "".join(f"{k},{k % 5}.5,{k % 2}\n" for k in range(12))


def lines(template, header=None):
    rows = [template.format(k=k + 1, word=["café", "tea", "007"][k % 3], y=k % 2) for k in range(12)]
    return [header, *rows] if header else rows


@pytest.fixture
def files(tmp_path):
    """Writes a training file and a new one, and reads the second under the choices of the first."""

    def read(training, new, fit=None, suffix=".csv", **options):
        fit = fit or {}
        old_path, new_path = tmp_path / f"old{suffix}", tmp_path / "new.csv"
        old_path.write_text(training, encoding=fit.get("encoding", "utf-8"))
        new_path.write_text(new, encoding=options.get("encoding", "utf-8"))
        read.dataset = load_dataset(old_path, **fit)
        state = json.loads(json.dumps(read.dataset.choices.to_state()))
        return read_new_rows(new_path, Choices.from_state(state), **options)

    return read


@pytest.mark.parametrize(
    ("above", "header", "template", "fit"),
    [
        ([], "a;b;y", "1.{k:03};{word};{y}", {"decimal": ",", "encoding": "cp1252"}),
        ([], "a;b;c;y", "{k}.125;0.5;{word};{y}", {}),
        ([], "a,b,c,y", "{k} kg,${k}.5,{word},{y}", {}),
        ([], "2019,2020,y", "{k},{k}0,{y}", {"header": True}),
        ([], "a  b  y", "  {k}   {word} {y}", {"separator": "space"}),
        ([], "a:b:y", "{k}:{word}:{y}", {"separator": ":", "missing": "3"}),
        ([], "a,b,y", "{k}0,00{y},{y}", {"categorical": "b"}),
        (["Sales", ""], "a,b,y", "{k},{word},{y}", {"skip_rows": 2}),
        (["Sales"], None, "{k},{word},{y}", {}),
        ([], None, "{word}\t{word}\tw{y}", {"header": False}),
        ([], None, "{y},{k},{word}", {"target": "column_1"}),
        ([], '"a","b","y"', "r{k},{k},{word},{y}", {"drop": "column_1"}),
    ],
)
def test_each_training_row_alone_is_read_as_it_was(files, above, header, template, fit):
    rows, top = lines(template), [header] if header else []
    training = "\n".join([*above, *top, *rows])
    for row, title in [(0, above), (2, [])]:
        features = files(training, "\n".join([*title, *top, rows[row]]), fit).features
        expected = files.dataset.X.iloc[[row]].reset_index(drop=True)
        pd.testing.assert_frame_equal(features.astype(object), expected.astype(object))


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ("a,b\n,\n1,2\n,\n", [[NAN, NAN], [1, 2], [NAN, NAN]]),
        ("a,b\n,\n", [[NAN, NAN]]),
        ("\nReport\n\nB;A\n\n1;2\n;;\n  \n3;4\n\n", [[2, 1], [NAN, NAN], [4, 3]]),
        ("a\tb\n\t\n1\t2\n", [[NAN, NAN], [1, 2]]),
        ("a,b\n" + "1,2\n" * 6 + "6,12\n", [[1, 2]] * 6 + [[6, 12]]),
        ("a,b\n-,None\n", [[NAN, NAN]]),
        ("id,a,b\nx,,\n,,1\n1,1,1\n", [[NAN, NAN], [NAN, 1], [1, 1]]),
    ],
)
def test_every_row_is_kept(files, new, expected):
    rows = files(PLAIN, new)
    np.testing.assert_array_equal(rows.features, expected)
    counts = [note.value for note in rows.notes if note.code == "EMPTY_ROWS"]
    assert sum(counts) == np.isnan(expected).all(axis=1).sum()


def test_a_last_row_of_sums_is_named(files):
    assert [note.code for note in files(PLAIN, "a,b\n" + "1,2\n" * 6 + "6,12\n").notes] == ["TOTALS_KEPT"]


def test_a_missing_header_is_named(files):
    with pytest.raises(InputError, match=r"names the model's columns \('a', 'b'\).*--no-header"):
        files(PLAIN, "3,4")


def test_a_single_column_has_no_row_for_its_header(files, tmp_path):
    rows = files("\n".join(lines("{k},{y}", "a,y")), 'a\n1\n\n""\n4\n\n')
    np.testing.assert_array_equal(rows.features.a, [1, NAN, NAN, 4])
    assert read_table(tmp_path / "new.csv").a.tolist() == [1, 4]


def test_columns_without_names_are_placed_with_or_without_the_target(files):
    training, fit = "\n".join(lines("{y},{k},{k}0,9{k}")), {"target": "column_1", "drop": "column_3"}
    for new in ("1,5,50,95", "5,50,95", "5,95"):
        assert files(training, new, fit).features.to_dict("list") == {"column_2": [5], "column_4": [95]}
    with pytest.raises(InputError, match="no header, but the model was fitted on 4"):
        files(training, "5", fit)
    assert files(PLAIN, "3,4", header=False).features.to_dict("list") == {"a": [3], "b": [4]}


@pytest.mark.parametrize(
    ("cell", "new", "message"),
    [
        ("{k} kg", "5 lb", "fitted on numbers in 'kg'"),
        ("0.{k}", "5%", "fitted on numbers without a unit"),
        ("{k}", "five", "must hold numbers, but holds 'five'"),
    ],
)
def test_numbers_of_another_kind_are_refused(files, cell, new, message):
    with pytest.raises(InputError, match=message):
        files("\n".join(lines(cell + ",{k},{y}", "a,b,y")), f"a,b\n{new},1\n")


@pytest.mark.parametrize("fit", [{}, {"decimal": ","}])
def test_the_saved_decimal_mark_settles_only_what_the_new_file_leaves_open(files, fit):
    training = "\n".join(lines("{k},5;{k};{y}", "a;b;y"))
    doubtful = files(training, "a;b\n1.125;2\n", fit)
    assert doubtful.features.a[0] == 1125 and "as the training file's" in doubtful.notes[0].message
    assert files(training, "a;b\n1.125;2.5\n", fit).features.a[0] == 1.125
    assert files(training, "a;b\n1.125;2\n", fit, decimal=".").features.a[0] == 1.125
    assert files(training, "a,b\n1.125,2\n", fit).features.a[0] == 1.125


def test_an_encoding_belongs_to_a_file_and_not_to_a_model(files, saved):
    training, fit = "\n".join(lines("{word},{y}", "a,y")), {"encoding": "cp1252"}
    assert files(training, "a\ncafé", fit).features.a[0] == "café"
    assert files(training, "a\ncafé", fit, encoding="cp1252").features.a[0] == "café"
    released = files.dataset.choices.to_state() | fit
    assert read_new_rows(saved("a\ncafé"), Choices.from_state(released)).features.a[0] == "café"


def test_a_code_for_gaps_is_judged_by_the_training_column(files):
    training = "\n".join(lines("{k},-{k}00,{y}", "a,b,y"))
    np.testing.assert_array_equal(files(training, "a,b\n-999,-999").features, [[NAN, -999]])
    as_written = files(training, "a,b\n-999,-999", {"guess_missing": False})
    np.testing.assert_array_equal(as_written.features, [[-999, -999]])


@pytest.mark.parametrize("title", ["|held-out part", "Held out,,", "# a, b"])
def test_a_title_that_the_training_file_lacked_is_skipped(files, title):
    rows = files("\n".join(lines("{k},{word},{y}")), f"{title}\n5,tea,0")
    assert (rows.features.to_numpy().tolist(), rows.notes[0].code) == ([[5, "tea"]], "TITLE_SKIPPED")


def test_a_row_with_only_its_first_category_is_no_title(files):
    assert (
        len(files("\n".join(lines("{word},{k},{y}")).replace("007", "tea"), "tea,,\ntea,1,0").features) == 2
    )


def test_a_declared_value_is_no_gap_in_a_file_that_declares_nothing(files):
    training = "@relation r\n@attribute a {null,low}\n@attribute y {0,1}\n@data\n" + "null,0\nlow,1\n" * 3
    features = files(training, "a\nnull\n?\n", suffix=".arff").features
    assert features.a[0] == "null" and pd.isna(features.a[1])


def test_kept_cells_are_as_typed(files):
    cells = ["NA", "a  b", "'q'", "007", "1.50", " x ", "two\nlines", 'say "so"', "-999", "Yes", "yes"]
    text = io.StringIO()
    csv.writer(text).writerows([["id", "a", "b"], *([cell, "01.50", 2] for cell in cells), ["", "NA", 2]])
    rows = files(PLAIN, text.getvalue(), keep=["ID", "a", "id"], missing=["-999"])
    assert rows.kept.to_dict("list") == {"id": [*cells, None], "a": ["01.50"] * len(cells) + ["NA"]}
    np.testing.assert_array_equal(rows.features.a, [1.5] * len(cells) + [NAN])


def test_a_workbook_keeps_its_sheet_and_its_empty_rows(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
    for sheet, offset in [(book.active, 100), (book.create_sheet("Data"), 0)]:
        for row in [["a", "b", "y"], [offset, 1, 0], [], [2, 3, 1], [4, 5, 0]]:
            sheet.append(row)
    book.save(path)
    rows = read_new_rows(path, load_dataset(path, sheet="data").choices)
    np.testing.assert_array_equal(rows.features.a, [0, NAN, 2, 4])
    assert "sheet 'Data'" in rows.notes[0].message


def test_frames_and_arrays_get_the_same_choices(files):
    files("\n".join(lines("{k},5 kg;{k};{y}", "a;b;y")), "a;b\n1;2", {"decimal": ",", "missing": "-999"})
    for X in (pd.DataFrame({"B": [-999], "a": ["2,5 kg"]}), np.array([[2.5, -999]])):
        np.testing.assert_array_equal(as_fitted(X, files.dataset.choices), [[2.5, NAN]])


def test_a_saved_option_does_not_bar_another_format(files):
    training = "\n".join(lines("{k},5;{y}", "a;y"))
    assert (
        files(training, "@relation r\n@attribute a real\n@data\n1.125", {"decimal": ","}).features.a[0]
        == 1.125
    )
