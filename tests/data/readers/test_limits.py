"""Small files that stand for huge tables are refused before they take the memory."""

import bz2
import gzip
import lzma
import subprocess
import sys
import zipfile

import duckdb
import openpyxl
import pytest

from hqnn_jax.data import read_table
from hqnn_jax.data.columns.table import LIMITS
from hqnn_jax.errors import InputError

TABLE = b"a,b,y\n" + b"1,2,0\n3,4,1\n" * 50


def zipped(path, content):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("t.csv", content)


def workbook(path, rows, last_cell=None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    if last_cell:
        book.active[last_cell] = 1
    book.save(path)


def parquet(path, query):
    with duckdb.connect() as database:
        database.execute(f"COPY ({query}) TO '{path}' (FORMAT parquet)")


def sparse_arff(path, n_rows, n_columns):
    header = "".join(f"@attribute a{k} numeric\n" for k in range(n_columns))
    path.write_text(f"@relation r\n{header}@data\n" + "{0 1}\n{1 1,2 1}\n" * (n_rows // 2))


# Each holds 100 rows of three columns.
SMALL = {
    "t.csv": lambda path: path.write_bytes(TABLE),
    "t.csv.gz": lambda path: path.write_bytes(gzip.compress(TABLE)),
    "t.csv.bz2": lambda path: path.write_bytes(bz2.compress(TABLE)),
    "t.csv.xz": lambda path: path.write_bytes(lzma.compress(TABLE)),
    "t.zip": lambda path: zipped(path, TABLE),
    "t.xlsx": lambda path: workbook(path, [line.split(",") for line in TABLE.decode().split()]),
    "t.parquet": lambda path: parquet(path, "SELECT range AS a, 1 AS b, range % 2 AS y FROM range(100)"),
    "t.arff": lambda path: sparse_arff(path, 100, 3),
    "t.svm": lambda path: path.write_text("0 1:1\n1 2:1\n" * 50),
}


@pytest.mark.parametrize("name", SMALL)
def test_every_format_obeys_every_limit(tmp_path, monkeypatch, name):
    SMALL[name](tmp_path / name)
    assert read_table(tmp_path / name).shape == (100, 3)
    for unit, limit in {"bytes": 500, "rows": 90, "columns": 2, "cells": 250}.items():
        with monkeypatch.context() as patch:
            patch.setitem(LIMITS, unit, limit)
            with pytest.raises(InputError, match=f"more than {limit} {unit}"):
                read_table(tmp_path / name)


def repeated(path, piece, times):
    path.write_bytes(gzip.compress(piece) * times)


HUGE = {
    "bytes.csv.gz": lambda path: repeated(path, b"0," * 10_000_000, 200),
    "characters.csv.gz": lambda path: repeated(path, b"0," * 10_000_000, 5),
    "rows.csv.gz": lambda path: repeated(path, b"0,1\n" * 1_000_000, 11),
    "columns.csv.gz": lambda path: repeated(path, b"0," * 3_000_000 + b"1\n", 30),
    "cells.zip": lambda path: zipped(path, (b"0," * 999 + b"1\n") * 101_000),
    "cells.xlsx": lambda path: workbook(path, [["a", "y"]], "XFD1048576"),
    "rows.parquet": lambda path: parquet(path, "SELECT 0 AS a, 1 AS y FROM range(11000000)"),
    "bytes.parquet": lambda path: parquet(path, "SELECT repeat('a', 2100) AS a, 1 AS y FROM range(1000000)"),
    "cells.arff": lambda path: sparse_arff(path, 100_000, 20_000),
    "columns.svm": lambda path: path.write_text("1 2000000000:1\n0 1:1\n"),
    "cells.svm": lambda path: path.write_text("1 90000:1\n0 1:1\n" * 50_000),
}
CAPPED = """import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (1_500_000_000,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from hqnn_jax.cli import main
sys.exit(main(["inspect", sys.argv[1]]))"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's caps on memory")
@pytest.mark.parametrize("name", HUGE)
def test_the_refusal_comes_under_a_cap_on_memory_and_time(tmp_path, name):
    HUGE[name](tmp_path / name)
    done = subprocess.run([sys.executable, "-c", CAPPED, tmp_path / name], capture_output=True, text=True)
    assert done.returncode == 2 and f"0 {name.partition('.')[0]}" in done.stderr, done.stderr[-500:]
