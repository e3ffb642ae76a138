"""DuckDB reads text and Parquet. It sees scratch files and numbered columns, never a user's names."""

import csv
import glob
import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pandas as pd

from hqnn_jax.data.columns.cells import Notation
from hqnn_jax.data.columns.names import column_names, listed
from hqnn_jax.data.columns.table import LIMITS, RawTable, check_size
from hqnn_jax.errors import InputError

_CELLS_AT_ONCE = 4_000_000  # of text, which costs a Python object a cell until it is factorised
_BUFFER_BYTES = LIMITS["characters in a line"]
_ROWS = f"""read_csv(
    $path, columns=$columns, delim=$separator, quote='"', escape='"', comment='', new_line='\\n',
    header=false, auto_detect=false, strict_mode=true, hive_partitioning=false,
    max_line_size={_BUFFER_BYTES}, buffer_size={_BUFFER_BYTES})"""
# Row by row, in one column. The list is built in a query of its own: beside `unnest`, every column
# would be copied for each chunk of cells, and the time would grow with the square of the width.
_CELLS = f"(SELECT unnest(cells) AS cell FROM (SELECT list_value({{columns}}) AS cells FROM {_ROWS}))"
# A plain number as itself, a gap as NaN, and anything else as infinity, which marks the column as text.
# DuckDB would cast the age band 18_25 to 1825, hence the first condition.
_NUMBERS = f"""SELECT coalesce(
    CASE WHEN NOT (contains(cell, '_') OR contains(cell, $foreign)) THEN try_cast({{number}} AS DOUBLE) END,
    (CASE WHEN cell IS NULL OR list_contains($gaps, lower(trim(cell))) THEN 'nan' ELSE 'inf' END)::DOUBLE
    ) AS number FROM {_CELLS}"""
_PARQUET = "read_parquet($path, hive_partitioning=false)"
_PANDAS = "SELECT decode(value) FROM parquet_kv_metadata($path) WHERE key = 'pandas'::BLOB"
_PARQUET_SIZE = """SELECT coalesce(sum(num_values), 0), coalesce(sum(total_uncompressed_size), 0)
    FROM parquet_metadata($path)"""


class Workspace(NamedTuple):
    """A private database, and a scratch file for it to read."""

    database: duckdb.DuckDBPyConnection
    scratch: Path


@contextmanager
def workspace() -> Iterator[Workspace]:
    """A workspace that never fetches an extension, and is removed afterwards."""
    with tempfile.TemporaryDirectory(prefix="hqnn-jax-") as folder:
        config: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": folder,
        }
        with duckdb.connect(config=config) as database:
            # In a notebook without ipywidgets DuckDB has no bar, and refuses the setting.
            with suppress(duckdb.InvalidInputException):
                database.execute("SET enable_progress_bar = false")
            yield Workspace(database, Path(folder) / "table")


def _literally(path: Path) -> str:
    """A path that DuckDB will not expand as a pattern."""
    return glob.escape(str(path))


def sniff_separator(space: Workspace, lines: list[str]) -> str:
    """The separator that DuckDB finds in the first lines of a file."""
    query = """SELECT Delimiter, len(Columns) FROM sniff_csv(
        $path, comment='', quote='"', escape='"', all_varchar=true, ignore_errors=$lenient)"""
    (database, scratch), lines = space, [line for line in lines if line != "\n"]
    # A ragged line defeats the strict search. The lenient one would take a title for the table.
    for sample, lenient in ((lines, False), (lines[len(lines) // 2 :], True)):
        scratch.write_text("".join(sample), encoding="utf-8", newline="\n")
        try:
            ((separator, width),) = database.execute(
                query, {"path": _literally(scratch), "lenient": lenient}
            ).fetchall()
        except duckdb.InvalidInputException:
            continue
        if width > 1:
            return separator
    return ","


def read_rows(
    space: Workspace,
    lines: Iterable[str],
    file: str,
    *,
    separator: str,
    width: int,
    notation: Notation,
    as_text: set[int],
) -> list[np.ndarray | pd.Categorical]:
    """Each column as float64 if it holds only plain numbers and gaps, and else as raw text.

    `lines` keeps an empty line for each line of the file that is not data, so that messages count right.
    """
    database, scratch = space
    with scratch.open("w", encoding="utf-8", newline="\n") as copy:
        copy.writelines(lines)
    source = {
        "path": _literally(scratch if width > 1 else _without_empty_lines(scratch)),
        "columns": {f"c{k}": "VARCHAR" for k in range(width)},
        "separator": separator,
    }
    try:
        numbers = _numbers(database, source, width, notation)
        worded = [k for k in range(width) if k in as_text or np.isinf(numbers[k]).any()]
        texts = dict(_texts(database, source, worded, n_rows=len(numbers[0])))
    except (duckdb.InvalidInputException, duckdb.ConversionException) as error:
        raise _malformed(scratch, file, separator, width) from error
    return [texts.get(k, numbers[k]) for k in range(width)]


def _without_empty_lines(path: Path) -> Path:
    """DuckDB skips an empty line, except in a single column, where it reads one as a row."""
    filled = path.with_name("filled")
    with path.open("rb") as lines, filled.open("wb") as copy:
        copy.writelines(line for line in lines if line != b"\n")
    return filled


def _numbers(
    database: duckdb.DuckDBPyConnection, source: dict[str, Any], width: int, notation: Notation
) -> np.ndarray:
    comma = notation.decimal == ","
    query = _NUMBERS.format(number="replace(cell, ',', '.')" if comma else "cell", columns="*COLUMNS(*)")
    spelling = {"foreign": "." if comma else ",", "gaps": sorted(notation.gaps)}
    flat = np.asarray(database.execute(query, source | spelling).fetchnumpy()["number"])
    return np.ascontiguousarray(flat.reshape(-1, width).T)


def _texts(
    database: duckdb.DuckDBPyConnection, source: dict[str, Any], columns: list[int], *, n_rows: int
) -> Iterator[tuple[int, pd.Categorical]]:
    step = max(4, _CELLS_AT_ONCE // max(n_rows, 1))
    for start in range(0, len(columns), step):
        batch = columns[start : start + step]
        chosen = _CELLS.format(columns=", ".join(f"c{k}" for k in batch))
        flat = database.execute(f"SELECT coalesce(cell, '') AS text FROM {chosen}", source).fetchnumpy()[
            "text"
        ]
        for k, cells in zip(batch, np.asarray(flat).reshape(-1, len(batch)).T, strict=True):
            codes, distinct = pd.factorize(cells)
            yield k, pd.Categorical.from_codes(codes, pd.Index(distinct, dtype=object))


def _malformed(copy: Path, file: str, separator: str, width: int) -> InputError:
    """Find the line that DuckDB refused, to word the message in this program's options."""
    with copy.open(encoding="utf-8", newline="\n") as lines:
        reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), 1
        try:
            for cells in reader:
                if cells and (len(cells) < width or any(cells[width:])):
                    return InputError(
                        f"Line {line} of {file} has {len(cells)} field{'s' * (len(cells) > 1)} "
                        f"({listed(cells, 3)}) where the table has {width}; fix or remove it, or pass "
                        "--separator or --skip-rows if the layout was read wrongly."
                    )
                line = reader.line_num + 1
        except csv.Error:
            return InputError(
                f"Line {line} of {file} has a quote that is not closed where its field ends; "
                'inside quotes, write " as "".'
            )
    return InputError(
        f"{file} is not a well-formed table of {width} columns; check its quotes, or pass --separator."
    )


def read_parquet(path: Path, file: str) -> RawTable:
    """The table, with dates as the text that a CSV would hold."""
    with workspace() as (database, scratch):
        shutil.copyfile(path, scratch)
        source = {"path": _literally(scratch)}
        # Times with a zone are written out in DuckDB's zone and calendar, by default the machine's.
        database.execute("SET TimeZone = 'UTC'; SET Calendar = 'gregorian'")
        try:
            schema = database.execute(f"DESCRIBE FROM {_PARQUET}", source).fetchall()
            _check_parquet_size(database, source, [kind for _, kind, *_ in schema], file)
            chosen = ", ".join(
                _expression(position, kind) for position, (_, kind, *_) in enumerate(schema, start=1)
            )
            cells = database.execute(f"SELECT {chosen} FROM {_PARQUET}", source).df()
            described = database.execute(_PANDAS, source).fetchall()
        except duckdb.Error as error:
            raise InputError(f"{file} is cut short, damaged or not a Parquet file; save it again.") from error
    if cells.empty:
        raise InputError(f"{file} has column names but no rows of data.")
    names = column_names(name for name, *_ in schema)
    # pandas stores its index last, where it would pass for the target. An unnamed one is no data at all.
    index = [
        name for (text,) in described for name in json.loads(text).get("index_columns", ()) if name in names
    ]
    order = [name for name in index if not name.startswith("__index_level_")]
    return RawTable(cells.set_axis(names, axis=1)[order + [name for name in names if name not in index]])


def _check_parquet_size(
    database: duckdb.DuckDBPyConnection, source: dict[str, str], kinds: list[str], file: str
) -> None:
    ((cells, n_bytes),) = database.execute(_PARQUET_SIZE, source).fetchall()
    ((rows,),) = database.execute(f"SELECT count(*) FROM {_PARQUET}", source).fetchall()
    check_size(file, rows=rows, columns=len(kinds), cells=cells, n_bytes=n_bytes)
    # A text that repeats is stored once.
    measures = {"VARCHAR": "strlen", "BLOB": "octet_length"}
    sums = [f"sum({measures[kind]}(#{k}))" for k, kind in enumerate(kinds, start=1) if kind in measures]
    (lengths,) = database.execute(
        f"SELECT {', '.join([*sums, 'count(*)'])} FROM {_PARQUET}", source
    ).fetchall()
    check_size(file, n_bytes=sum(filter(None, lengths)))


def _expression(position: int, kind: str) -> str:
    if kind.startswith(("DATE", "TIME", "INTERVAL", "UUID", "BLOB")):
        return f"regexp_replace(#{position}::VARCHAR, ' 00:00:00$', '') AS c{position}"
    return f"#{position} AS c{position}"
