import bz2
import csv
import gzip
import io
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest

from hqnn_jax.data import load_dataset, read_table
from hqnn_jax.errors import InputError
from tests.data.tables import assert_is_the_table, frame, text

PLAIN = text()
HEADER, *ROWS = PLAIN.splitlines(keepends=True)
BODY = "".join(ROWS)


def with_income(spell, sep=";"):
    table = frame().assign(income=frame().income.map(spell, na_action="ignore"))
    return table.to_csv(index=False, sep=sep)


def continental(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


SAME_TABLE = {
    "decimal commas": text(sep=";", decimal=","),
    "decimal commas in quotes": text(decimal=","),
    "decimal commas without a header": text(sep=";", decimal=",", header=False),
    "thousands commas": with_income("{:,}".format, ","),
    "thousands points": with_income(continental),
    "thousands spaces": with_income(lambda number: continental(number).replace(".", "\xa0")),
    "Swiss thousands": with_income(lambda number: f"{number:,}".replace(",", "’")),
    "Excel's Unicode text": text(sep="\t").replace("\n", "\r\n").encode("utf-16"),
    "big-endian Unicode text": ("\ufeff" + PLAIN).encode("utf-16-be"),
    "a code for gaps": with_income(str).replace(";;", ";-99999;", 1),
    "plain": PLAIN,
    "semicolons": text(sep=";"),
    "tabs": text(sep="\t"),
    "bars": text(sep="|"),
    "all quoted": text(quoting=csv.QUOTE_ALL),
    "byte-order mark": "\ufeff" + text(quoting=csv.QUOTE_ALL),
    "old Mac line ends": PLAIN.replace("\n", "\r"),
    "mixed line ends, none at the end": PLAIN.replace("\n", "\r\n", 5).rstrip(),
    "empty rows": "\n" + HEADER + '   \n,,,\n"","",""\n' + BODY + "\n,,\n\x1a",
    "title": "Customers, 2024\n\n" + PLAIN,
    "padded title": "Customers,,,\nExported,2024-01-31,,\n,,,\n" + PLAIN,
    "comments": "# made by a script\n# a, b, c, d, e, f\n" + PLAIN,
    "Excel's separator line": "sep=;\n" + text(sep=";"),
    "no header": BODY,
    "title but no header": "Customers\n" + BODY,
    "numbered columns": "0,1,2,3\n" + BODY,
    "spaces after separators": text(sep=";").replace(";", "; "),
    "separator after every line": PLAIN.replace("\n", ",\n"),
    "separator after the data rows": HEADER + BODY.replace("\n", ",\n"),
    "separator after the header": HEADER.replace("\n", ",\n") + BODY,
    "tab after every line": PLAIN.replace("\n", "\t\n"),
    "line break in a name": PLAIN.replace("income", '"yearly\nincome"'),
    "other spellings": PLAIN.replace("no\n", " NO\n", 2)
    .replace("Köln", "Ko\u0308ln", 1)
    .replace("-20", "−20"),
    "marks for gaps": text(na_rep="?").replace("?", "#N/A", 1).replace("?", " NULL ", 1),
    "totals": PLAIN + f"{frame().age.sum()},{frame().income.sum()},Total,\n",
}


@pytest.mark.parametrize("content", SAME_TABLE.values(), ids=SAME_TABLE)
def test_a_table_saved_another_way_reads_the_same(saved, content):
    assert_is_the_table(load_dataset(saved(content)))


NEEDS_AN_OPTION = {
    "a stray word": (
        with_income(str).replace(";;", ";unknown;", 1),
        "'income' holds numbers but also 'unknown'.*--missing unknown",
        {"missing": "Unknown"},
    ),
    "infinity": (with_income(str).replace(";;", ";Infinity;", 1), "--missing=inf", {"missing": "inf"}),
    "Windows text": (PLAIN.encode("cp1252"), "--encoding cp1252", {"encoding": "cp1252"}),
    "Unicode text without its mark": (PLAIN.encode("utf-16-le"), "--encoding", {"encoding": "utf-16-le"}),
    "two headers": ("who,what,where,why\n" + PLAIN, "Lines 1 and 2.*--skip-rows 1", {"skip_rows": 1}),
    "years as names": ("2023,2024,city,label\n" + BODY, "--header or --no-header", {"header": True}),
    "spaces": (text(sep=" ").replace("Paris,", "Paris").replace(" no", "   no"), "--separator space", None),
}


@pytest.mark.parametrize(("content", "message", "options"), NEEDS_AN_OPTION.values(), ids=NEEDS_AN_OPTION)
def test_what_is_ambiguous_names_the_option_that_settles_it(saved, content, message, options):
    path = saved(content)
    with pytest.raises(InputError, match=message):
        load_dataset(path)
    if options:
        assert_is_the_table(load_dataset(path, **options))


def test_columns_aligned_with_spaces(saved):
    table = read_table(saved("  1   2.5 a\n 30 -41.0 b\n  7   0.0 a\n"), separator="space")
    assert table.to_numpy().tolist() == [[1, 2.5, "a"], [30, -41, "b"], [7, 0, "a"]]


def test_a_point_before_three_digits_is_not_guessed_beside_semicolons(saved):
    path = saved("price;y\n1.234;0\n567;1\n12.000;0\n")
    with pytest.raises(InputError, match=r"'price' holds '1\.234'.*--decimal"):
        load_dataset(path)
    assert load_dataset(path, decimal=",").X.price.tolist() == [1234, 567, 12000]
    assert load_dataset(path, decimal=".").X.price.tolist() == [1.234, 567, 12]


@pytest.mark.parametrize("header", ["", "weight, kg;height, m;y\n"])
def test_decimal_commas_are_not_taken_for_separators(saved, header):
    path = saved(header + "1,5;2,5;1\n3,5;1,25;0\n" * 4)
    assert load_dataset(path).X.iloc[1].tolist() == [3.5, 1.25]


def test_rows_that_split_at_two_separators_are_refused(saved):
    with pytest.raises(InputError, match="--separator semicolon"):
        load_dataset(saved("a,b;c\nd,e;f\n" * 4))


@pytest.mark.parametrize(
    ("other", "expected"), [("0,5", [1.234, 12.5]), ("0.5", [1234, 12500]), ("1.000,5", [1.234, 12.5])]
)
def test_one_column_tells_the_decimal_mark_of_another(saved, other, expected):
    path = saved(f"a;b;y\n1,234;{other};0\n12,500;7;1\n")
    assert load_dataset(path).X.a.tolist() == expected
    for options in ({"drop": "b"}, {"categorical": "b"}):
        with pytest.raises(InputError, match=r"'1,234'.*--decimal"):
            load_dataset(path, **options)


def test_a_late_decimal_comma_makes_earlier_points_thousands(saved):
    dataset = load_dataset(saved("a;b;y\n" + "1.200;3;0\n1.000;4;1\n" * 300 + "7;0,5;0\n"))
    assert set(dataset.X.a) == {1200, 1000, 7}
    assert "DECIMAL_MARK" in dataset.notes.codes


def test_two_decimal_marks_in_one_table_are_refused(saved):
    with pytest.raises(InputError, match=r"'0.5' in column 'a'.*'2,5' in column 'b'"):
        load_dataset(saved("a;b;y\n0.5;2,5;0\n1;2;1\n"))


def test_random_numbers_are_read_right_or_refused_in_every_notation(saved):
    random, n_read = np.random.default_rng(0), 0
    for _ in range(40):
        digits, grouping = random.integers(4), random.choice(["", ","])
        numbers = (random.normal(size=(4, 2)) * 10.0 ** random.integers(6, size=2)).round(digits)
        marks = str.maketrans(",.", random.choice([",.", ".,", " ,", "'."]))
        rows = [";".join(f"{x:{grouping}.{digits}f}".translate(marks) for x in row) for row in numbers]
        try:
            table = read_table(saved("\n".join(["a;b", *rows])), guess_missing=False)
        except InputError as error:
            assert "--decimal" in str(error)
        else:
            np.testing.assert_array_equal(table, numbers)
            n_read += 1
    assert n_read > 30


def test_a_byte_order_mark_outranks_the_named_encoding(saved):
    assert_is_the_table(load_dataset(saved("\ufeff" + PLAIN), encoding="cp1252"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PLAIN + "1,2,x,no,5\n", "Line 14 .* has 5 fields"),
        (HEADER + "\n1,2,x,no,5\n" + BODY, "Line 3 .* 5 fields"),
        (HEADER + ROWS[0] + "1,no\n" + BODY, "Line 3 .* has 2 fields"),
        (HEADER + BODY * 300 + "31,12", "Line 3602 .* has 2 fields"),
        (PLAIN + "\nSource: the office\n", "Line 15 .*Source: the office"),
        (PLAIN + '1,2,"open,no\n1,2,x,no\n', "Line 14 .* quote"),
        (HEADER + '1,2,"open,no\n' + BODY, "Line 2 .* quote"),
        (HEADER, "no rows"),
        (" \n\n", "is empty"),
        (b"\x89PNG\r\n\x1a\n\x00\x00", "not UTF-8 text"),
    ],
    ids=lambda value: None if len(value) < 30 else "",
)
def test_a_broken_file_is_refused_with_its_line(saved, content, message):
    with pytest.raises(InputError, match=message):
        load_dataset(saved(content))


def test_no_row_is_taken_for_a_comment_or_joined_by_apostrophes(saved):
    table = read_table(saved("a,b\n1,x\n#N/A,'tis\n3,dogs'\n4,5\" nail\n"))
    np.testing.assert_array_equal(table.a, [1, np.nan, 3, 4])
    assert table.b.tolist() == ["x", "'tis", "dogs'", '5" nail']


def test_the_first_row_of_a_table_of_words_is_kept_if_it_is_data(saved):
    rows = "red,small,edible\nblue,large,edible\nred,large,poisonous\n" * 3
    assert load_dataset(saved(rows)).n_samples == 9
    assert list(load_dataset(saved("colour,size,kind\n" + rows)).X) == ["colour", "size"]


def test_a_first_row_with_only_its_label_is_data_not_a_title(saved):
    assert load_dataset(saved(",,,no\n" + BODY)).n_samples == 13


def test_row_names_as_r_writes_them_do_not_shift_the_header(saved):
    dataset = load_dataset(
        saved(HEADER + "".join(f'"r{k}",{row}' for k, row in enumerate(ROWS))), drop="column_1"
    )
    assert list(dataset.X) == ["age", "income", "city"]
    assert_is_the_table(dataset)


def test_numbers_are_read_to_the_last_bit_and_a_late_word_is_seen(saved):
    numbers = np.random.default_rng(0).normal(size=(30_000, 2)) * 10.0 ** np.array([-7, 9])
    content = pd.DataFrame(numbers, columns=["a", "b"]).to_csv(index=False)
    np.testing.assert_array_equal(read_table(saved(content)), numbers)
    with pytest.raises(InputError, match="'b' holds numbers but also 'oops'"):
        read_table(saved(content + "1,oops\n"))


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("suffix", "pack"),
    [
        (".csv.GZ", gzip.compress),
        (".csv.bz2", bz2.compress),
        (".csv.xz", lzma.compress),
        (".zip", lambda content: zipped({"in/t.csv": content, "__MACOSX/in/._t.csv": b"\0"})),
    ],
)
def test_compressed_files_whole_and_cut_short(saved, suffix, pack):
    packed = pack(PLAIN.encode())
    dataset = load_dataset(saved(packed, "people" + suffix))
    assert dataset.name == "people"
    assert_is_the_table(dataset)
    with pytest.raises(InputError, match="cut short"):
        load_dataset(saved(packed[:-12], "people" + suffix))


def test_a_zip_of_several_files_lists_them(saved):
    with pytest.raises(InputError, match=r"2 files \('a.csv', 'b.csv'\)"):
        load_dataset(saved(zipped({"a.csv": PLAIN, "b.csv": PLAIN}), "both.zip"))


def test_paths_and_names_are_never_patterns_or_sql(saved):
    saved("a,b\n1,0\n2,1\n", "year=2024/it's 1.csv")
    odd = "x\"'); DROP TABLE t; --"
    content = frame().rename(columns={"age": odd, "city": "{c0} $path"}).to_csv(index=False)
    dataset = load_dataset(saved(content, "year=2024/it's [1].csv"))
    assert list(dataset.X) == [odd, "income", "{c0} $path"]
    assert_is_the_table(dataset)
