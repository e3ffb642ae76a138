"""Finding a table's file and handing it to the reader of its format."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from hqnn_jax.data.cells import Notation
from hqnn_jax.data.delimited import Layout
from hqnn_jax.data.names import column_names
from hqnn_jax.data.table import Table
from hqnn_jax.errors import InputError


def find_file(source: str | os.PathLike[str], *, built_in: Iterable[str] = ()) -> Path:
    path = Path(source).expanduser().absolute()
    if not path.is_file():
        raise InputError(f"There is no file {str(source)!r}; check the path.")
    return path


def table_name(path: Path) -> str:
    return path.stem


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_file(path: Path, layout: Layout, notation: Notation, *, as_text: list[str]) -> Table:
    import duckdb

    config: dict = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with duckdb.connect(config=config) as connection:
        cells: pd.DataFrame = connection.execute("FROM read_csv(?)", [str(path)]).df()
    return Table(cells.set_axis(column_names(cells.columns), axis=1).dropna(how="all"))
