"""Reading a record's folder: record.json, rows.npz, and one file per fit under fits/."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from hqnn_jax.errors import InputError, printable
from hqnn_jax.records import format as stored
from hqnn_jax.records.record import FitKey, FitRecord, Record
from hqnn_jax.settings.versions import package_versions
from hqnn_jax.storage import DamagedFileError, read_archive

INDEX, ROWS, FITS = "record.json", "rows.npz", "fits"
# Larger experiments train under the first. The second is one of them that is whole, while it moves up.
GROWING, GROWN = "growing", "growing/whole"
_REPAIR = "Run the command that made it again: that keeps every whole fit and repairs the rest."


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
        record = read_without_fits(folder, index)
        fits = {key: read_fit(folder, record, key)[0] for key in stored.listed_fits(index)}
    except DamagedFileError as error:
        raise InputError(f"{error} {_REPAIR}") from error
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error
    return replace(record, fits=fits, changed_packages=changed_packages(record.environment))


def changed_packages(environment: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    """{package: (then, now)} for each version that differs from this process's."""
    now = package_versions()
    return {
        name: (then, now.get(name)) for name, then in environment["packages"].items() if then != now.get(name)
    }


def describe_changes(changed: Mapping[str, tuple[Any, Any]]) -> str:
    """Why a fit that is trained now may differ from the recorded one."""
    versions = "; ".join(f"{name} was {then} and is now {now}" for name, (then, now) in changed.items())
    return printable(
        f"{versions}. Another version can round differently, and early stopping can then keep another epoch, "
        "so scores may differ."
    )


def read_index(folder: Path) -> dict[str, Any]:
    """record.json, if it is whole and agrees with itself."""
    path = _newest(folder, INDEX)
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


def read_without_fits(folder: Path, index: Mapping[str, Any]) -> Record:
    """The record without its fits, if the index and the rows agree."""
    header, rows = read_own(_newest(folder, ROWS), None)
    if header["id"] != index["id"]:
        raise DamagedFileError(f"{folder / INDEX} and {folder / ROWS} belong to different experiments.")
    with _as_damage(f"{folder / INDEX} or {folder / ROWS}"):
        stored.check_headers(index, header)
        return stored.unpack_record(index, rows)


def read_fit(folder: Path, record: Record, key: FitKey) -> tuple[FitRecord, Mapping[str, Any] | None]:
    """A fit, and the settings that tuning gave it. Version 0.1.0 did not store those."""
    path = _newest(folder, fit_path(Path(), record, key))
    header, arrays = read_own(path, record.id)
    if header.get("key") != list(key):
        raise DamagedFileError(f"{path} holds another fit than its name says.")
    with _as_damage(path):
        fit = stored.unpack_fit(header["fit"], arrays)
        stored.check_fit(fit, record.datasets[key.dataset].split_of(key))
    return fit, header.get("tuned")


def read_own(path: Path, identity: str | None) -> tuple[dict[str, Any], stored.Arrays]:
    """An archive of the record with this `id`, or with None of any record."""
    if not path.is_file():
        raise DamagedFileError(f"{path} is missing.")
    header, arrays = read_archive(path)
    stored.check_format(header, path)
    if identity is not None and header["id"] != identity:
        raise DamagedFileError(f"{path} belongs to another experiment.")
    return header, arrays


def fit_path(folder: Path, record: Record, key: FitKey) -> Path:
    # Positions stand in for names, which come from users and need not be valid in a path.
    places = [list(record.datasets).index(key.dataset), record.conditions.index(key.condition), *key[2:]]
    labels = "dataset", "condition", "split", "seed", "trial", "fold"
    parts = [f"{label}{int(place)}" for label, place in zip(labels, places, strict=True) if place is not None]
    return folder / FITS / ("-".join(parts) + ".npz")


def _newest(folder: Path, name: str | Path) -> Path:
    moving = folder / GROWN / name
    return moving if moving.exists() else folder / name


@contextmanager
def _as_damage(file: Path | str) -> Iterator[None]:
    try:
        yield
    except stored.MismatchError as error:
        raise DamagedFileError(f"{file} is damaged or was changed: {error}.") from error
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise DamagedFileError(f"{file} is damaged or was changed ({error!r}).") from error
