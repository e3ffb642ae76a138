"""The ARFF reader against the rules of Weka's format."""

import numpy as np
import pandas as pd
import pytest

from hqnn_jax.data import TableEncoder, load_dataset, read_table
from hqnn_jax.data.new_rows import read_new_rows
from hqnn_jax.errors import InputError

AB = ["a numeric", "b {x,y}"]


@pytest.fixture
def arff(saved):
    def save(attributes, rows, more=()):
        lines = ["@relation r", *(f"@attribute {a}" for a in attributes), *more, "@data % rows", *rows]
        return saved("\n".join(lines), "t.arff")

    return save


def cells(table):
    return table.astype(object).fillna("gap").to_numpy().tolist()


@pytest.mark.parametrize(
    "row",
    [
        *(
            "1.5,y",
            "1.5 y",
            "1.5\ty",
            " 1.5 , y ",
            "'1.5' \"y\"",
            "1.5,y,",
            "1.5,y % it's, checked",
            "1.5,y%",
        ),
        *("1.5,y,{1}", "{0 1.5,1 y}", "{0 1.5 1 'y'} % ok", "{1 y, 0 15e-1}, {1.0}", "1.5,y\n,\n%\n\x1a"),
    ],
)
def test_every_way_to_write_a_row(arff, row):
    assert cells(read_table(arff(AB, ["2,x", row]))) == [[2, "x"], [1.5, "y"]]


@pytest.mark.parametrize("declaration", ["b {x y}", "b{ 'x' , \"y\" } % or {z}", "'b'\t{x,y}"])
def test_every_way_to_declare_values(arff, declaration):
    assert cells(read_table(arff(["a REAL % cm", declaration], ["{}", "1,y"]))) == [[0, "x"], [1, "y"]]


def test_unquoted_spaces_and_empty_fields_between_commas(arff):
    path = arff(["a numeric", "b {New York, O'Fallon}"], ["1, New York % big", ",O'Fallon", "?,?", "{}"])
    assert cells(read_table(path)) == [[1, "New York"], ["gap", "O'Fallon"], ["gap", "gap"], [0, "New York"]]


def test_declared_values_are_neither_gaps_nor_merged(arff):
    values = ["null", "NA", "'?'", "A", "a", "'a '", "1", "1.0", "''"]
    declared = "{" + ",".join(values) + "}"
    path = arff([f"f {declared}", f"g {declared}", f"y {declared}"], [f"{v},{v},{v}" for v in values])
    dataset = load_dataset(path, task="multiclass", group="g")
    texts = [value.strip("'") for value in values]
    assert dataset.X.f.tolist() == [dataset.classes[code] for code in dataset.y] == texts
    assert len(set(dataset.groups)) == len(values)
    assert np.array_equal(TableEncoder().fit_transform(dataset.X).sum(axis=0), np.ones(len(values)))
    for label in "Aa":
        assert load_dataset(path, positive=label).y.tolist() == [text == label for text in texts]
    assert load_dataset(path, task="auto", missing="null").n_samples == len(values) - 1


def test_strings_are_text_whatever_they_look_like(arff):
    rows = ["007,x", "7,y", "'5 kg',x", "NA,x", r"'a\tb\041',y", "?,x"]
    dataset = load_dataset(arff(["s string", "b {x,y}"], rows))
    assert cells(dataset.X) == [["007"], ["7"], ["5 kg"], ["NA"], ["a b!"], ["gap"]]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,z", "'z', but 'b' declares only 'x', 'y'"),
        ("1,X", "'X', but 'b' declares"),
        ("5kg,x", "'5kg', but 'a' is declared numeric"),
        ("18_25,x", "declared numeric"),
        ("5%,x", "has 1 field "),
        ("1,x,y", "has 3 fields"),
        ("{0 1,0 2}", "sparse"),
        ("{0 1,1}", "sparse"),
        ("{0 1", "sparse"),
        ("1,x,{heavy}", "weight"),
    ],
)
def test_a_row_against_its_header_is_refused_by_line(arff, row, message):
    with pytest.raises(InputError, match=f"Line 6 .*{message}") as error:
        read_table(arff(AB, ["2,x", row]))
    assert "--s" not in str(error.value)  # neither --separator nor --skip-rows would help


def test_the_remedy_for_an_undeclared_value_works(arff):
    path = arff(AB, ["1.5,x", "unknown,unknown"])
    assert cells(read_table(path, missing="unknown")) == [[1.5, "x"], ["gap", "gap"]]


def test_a_string_that_a_sparse_row_omits_is_said_to_be_a_gap(arff):
    path = arff(["a string", "b {x,y}"], ["{0 u}", "{1 y}"])
    assert [note.code for note in load_dataset(path).notes if note.severity == "warning"] == ["SPARSE_GAPS"]
    with pytest.warns(UserWarning, match="gaps"):
        read_table(path)


@pytest.mark.parametrize(
    ("attributes", "rows"), [(AB, ["1,x,{5}", "2,y"]), (["a numeric {0.5}", "b {x,y}"], ["1,x", "2,y"])]
)
def test_weights_are_refused_except_in_rows_to_predict(arff, saved, attributes, rows):
    weighted, plain = arff(attributes, rows), saved("a,b\n1,x\n2,y\n")
    for source, test_file in [(weighted, None), (plain, weighted)]:
        with pytest.raises(InputError, match="gives weights"):
            load_dataset(source, test_file=test_file)
    assert read_new_rows(weighted, load_dataset(plain).choices).features.a.tolist() == [1, 2]


def test_equal_weights_change_nothing(arff):
    assert load_dataset(arff(AB, ["1,x,{5}", "2,y,{5.0}"])).n_samples == 2


def test_a_second_output_of_keel_is_no_feature(arff):
    path = arff([*AB, "c {x,y}"], ["1,x,x", "2,y,y"], more=["@inputs a", "@outputs b, c"])
    assert [note.value for note in load_dataset(path).notes if note.code == "NOT_AN_INPUT"] == ["b"]
    assert list(load_dataset(path).X) == list(load_dataset(path, target="b").X) == ["a"]


def test_a_misspelled_input_of_keel_is_not_left_out(arff):
    with pytest.raises(InputError, match="'aa' under @inputs"):
        read_table(arff(AB, ["1,x"], more=["@inputs aa", "@outputs b"]))


@pytest.mark.parametrize(
    ("java", "python"),
    [
        ("MM/dd/yyyy", "%m/%d/%Y"),
        ("dd/MM/yyyy", "%d/%m/%Y"),
        ("ddMMyy", "%d%m%y"),
        ("yyyy-dd-MM'T'HH", "%Y-%d-%mT%H"),
        ("yyyy-MM-dd HH:mm", "%Y-%m-%d %H:%M"),
    ],
)
def test_times_follow_the_declared_format(arff, java, python):
    days = pd.to_datetime(["2024-01-02", "2024-02-01", "2023-03-04"])
    rows = [f"'{day}',1,{label}" for day, label in zip(days.strftime(python), "xyx", strict=True)]
    dataset = load_dataset(arff([f'day date "{java}"', *AB], rows), time="day")
    assert dataset.times.tolist() == [day.timestamp() for day in days]
