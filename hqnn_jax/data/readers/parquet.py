"""Parquet files."""

import json
import shutil
from pathlib import Path

import duckdb

from hqnn_jax.data.columns.names import column_names
from hqnn_jax.data.columns.table import RawTable
from hqnn_jax.data.readers.engine import literally, workspace
from hqnn_jax.errors import InputError

_ROWS = "read_parquet($path, hive_partitioning=false)"
_PANDAS = "SELECT decode(value) FROM parquet_kv_metadata($path) WHERE key = 'pandas'::BLOB"


def read_parquet(path: Path, file: str) -> RawTable:
    """The table, with dates as the text that a CSV would hold."""
    with workspace() as (database, scratch):
        shutil.copyfile(path, scratch)
        source = {"path": literally(scratch)}
        # Times with a zone are written out in DuckDB's zone and calendar, by default the machine's.
        database.execute("SET TimeZone = 'UTC'; SET Calendar = 'gregorian'")
        try:
            schema = database.execute(f"DESCRIBE FROM {_ROWS}", source).fetchall()
            chosen = ", ".join(
                _expression(position, kind) for position, (_, kind, *_) in enumerate(schema, start=1)
            )
            cells = database.execute(f"SELECT {chosen} FROM {_ROWS}", source).df()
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


def _expression(position: int, kind: str) -> str:
    if kind.startswith(("DATE", "TIME", "INTERVAL", "UUID", "BLOB")):
        return f"regexp_replace(#{position}::VARCHAR, ' 00:00:00$', '') AS c{position}"
    return f"#{position} AS c{position}"
