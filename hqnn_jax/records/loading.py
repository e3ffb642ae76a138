"""Reading a record's folder: record.json, rows.npz, and one file per fit under fits/."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from hqnn_jax.errors import InputError
from hqnn_jax.records import format as stored
from hqnn_jax.records.record import FitKey, FitRecord, Record
from hqnn_jax.settings.versions import changed_packages
from hqnn_jax.storage import DamagedFileError, read_archive

INDEX, ROWS, FITS = "record.json", "rows.npz", "fits"
# While a record grows, the rows of the larger one wait here until its index is written.
NEXT_ROWS = "rows.next.npz"
_REPAIR = "Run the command that made it again: that keeps every whole fit and repairs the rest."


class SavedFit(NamedTuple):
    key: FitKey
    fit: FitRecord
    header: Mapping[str, Any]


def load_record(path: str | os.PathLike[str]) -> Record:
    """Open the record in a folder. Nothing that its files name is imported or run.

    `changed_packages` lists the packages whose versions differ from those that made it.
    """
    folder = Path(path).expanduser()
    folder = folder.parent if folder.name == INDEX else folder
    try:
        if not (folder / INDEX).is_file():
            remedy = _REPAIR if (folder / ROWS).is_file() else "Name a folder that a run wrote with --out."
            raise InputError(f"{folder} holds no {INDEX}. {remedy}")
        index = read_index(folder)
        if not index["complete"]:
            raise InputError(f"The run in {folder} did not finish; run the same command again to resume it.")
        record = _without_fits(folder, index)
        with _as_damage(folder / INDEX):
            files = stored.listed_files(index)
        fits = {key: _listed_fit(folder / FITS / name, key, record) for key, name in files.items()}
    except DamagedFileError as error:
        raise InputError(f"{error} {_REPAIR}") from error
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error
    return replace(record, fits=fits, changed_packages=changed_packages(record.environment))


def read_index(folder: Path) -> dict[str, Any]:
    """record.json, if it is whole and agrees with itself."""
    path = folder / INDEX
    try:
        index = json.loads(path.read_bytes())
    except FileNotFoundError as error:
        raise DamagedFileError(f"{path} is missing.") from error
    except ValueError as error:
        raise DamagedFileError(f"{path} is cut short or damaged.") from error
    stored.check_format(index, path)
    with _as_damage(path):
        stored.check_index(index)
    return dict(index)


def read_part(path: Path, identity: str | None = None) -> tuple[dict[str, Any], stored.Arrays]:
    """An archive of a record; with `identity`, only one that has this `id`."""
    if not path.is_file():
        raise DamagedFileError(f"{path} is missing.")
    header, arrays = read_archive(path)
    stored.check_format(header, path)
    if identity not in (None, header["id"]):
        raise DamagedFileError(f"{path} belongs to another experiment.")
    return header, arrays


def read_fit(path: Path, old_id: str | None = None) -> SavedFit:
    """A fit has its file's name as its `id`. In format 1 it had that of its record, `old_id`."""
    header, arrays = read_part(path)
    if header["id"] != (old_id if header["format_version"] == 1 else path.name.partition(".")[0]):
        raise DamagedFileError(f"{path} belongs to another experiment.")
    with _as_damage(path):
        return SavedFit(FitKey(*header["key"]), stored.unpack_fit(header["fit"], arrays), header)


def _without_fits(folder: Path, index: Mapping[str, Any]) -> Record:
    found = None
    with suppress(DamagedFileError):
        found = read_part(folder / NEXT_ROWS, index["id"])
    header, rows = found or read_part(folder / ROWS, index["id"])
    with _as_damage(f"{folder / INDEX} or {folder / ROWS}"):
        stored.check_headers(index, header)
        return stored.unpack_record(index, rows)


def _listed_fit(path: Path, key: FitKey, record: Record) -> FitRecord:
    saved = read_fit(path, record.id)
    if saved.key != key:
        raise DamagedFileError(f"{path} holds another fit than {INDEX} says.")
    with _as_damage(path):
        stored.check_fit(saved.fit, record.datasets[key.dataset].split_of(key))
    return saved.fit


@contextmanager
def _as_damage(file: Path | str) -> Iterator[None]:
    try:
        yield
    except stored.MismatchError as error:
        raise DamagedFileError(f"{file} is damaged or was changed: {error}.") from error
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise DamagedFileError(f"{file} is damaged or was changed ({error!r}).") from error
