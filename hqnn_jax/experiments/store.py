"""A record as a folder: record.json, rows.npz, and one file per fit under fits/."""

import json
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from hqnn_jax.diagnostics import fingerprint
from hqnn_jax.errors import InputError
from hqnn_jax.experiments import record_format as stored
from hqnn_jax.experiments.record import FitKey, FitRecord, Record
from hqnn_jax.storage import DamagedFileError, read_archive, to_json, write_archive, write_atomically

_log = logging.getLogger("hqnn_jax")

_MANIFEST, _ROWS, _FITS, _LOCK = "record.json", "rows.npz", "fits", ".lock"
_MEND = "Run the command that made it again: that keeps every whole fit and mends the rest."


def load_record(path: str | os.PathLike[str]) -> Record:
    """Open the record in a folder. Nothing that its files name is imported or run.

    `changed_packages` lists the packages whose versions differ from those that made it.
    """
    folder = Path(path).expanduser()
    folder = folder.parent if folder.name == _MANIFEST else folder
    if not (folder / _MANIFEST).is_file():
        raise InputError(f"{folder} holds no {_MANIFEST}; name a folder that a run wrote with --out.")
    try:
        manifest = _read_manifest(folder)
        if not manifest["complete"]:
            raise InputError(f"The run in {folder} did not finish; run the same command again to resume it.")
        record = stored.unpack_record(manifest, _read_own(folder / _ROWS, manifest["id"])[1])
        keys = [FitKey(**{name: entry[name] for name in FitKey._fields}) for entry in manifest["fits"]]
        fits = {key: _read_fit(_fit_path(folder, record, key), manifest["id"], key) for key in keys}
    except DamagedFileError as error:
        raise InputError(f"{error} {_MEND}") from error
    except (KeyError, TypeError) as error:
        raise InputError(f"{folder / _MANIFEST} has been changed and lacks {error}. {_MEND}") from error
    return replace(record, fits=fits, changed_packages=changed_packages(record.environment))


def changed_packages(environment: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    """{package: (then, now)} for each version that differs from this process's."""
    now = fingerprint()["packages"]
    return {
        name: (then, now.get(name)) for name, then in environment["packages"].items() if then != now.get(name)
    }


class Store:
    """Saves a run's fits as they finish, and finds those of an earlier attempt."""

    def __init__(self, folder: Path, record: Record, identity: str) -> None:
        self.record = record
        self._folder, self._id = folder, identity
        self._unchanged = False

    def begin(self, earlier: Mapping[str, Any] | None) -> None:
        if earlier is not None:
            # Early stopping amplifies rounding, so a resume keeps the batches of the first attempt.
            self.record = replace(
                self.record, execution=earlier["execution"], environment=earlier["environment"]
            )
            if changed := changed_packages(earlier["environment"]):
                _log.warning("These packages changed since this run began: %s.", ", ".join(changed))
                self.record = replace(
                    self.record, execution={**earlier["execution"], "resumed_with": changed}
                )
        try:
            _read_own(self._folder / _ROWS, self._id)
        except DamagedFileError as error:
            _warn_of_rewriting(self._folder / _ROWS, error)
            write_archive(self._folder / _ROWS, self._header(), stored.pack_rows(self.record))
        try:
            manifest = _read_manifest(self._folder)
            self._unchanged = manifest["complete"]
            self.record = replace(self.record, seconds=manifest["seconds"])
        except DamagedFileError as error:
            _warn_of_rewriting(self._folder / _MANIFEST, error)
            self._write_manifest(self.record, None)

    def load(self, key: FitKey) -> FitRecord | None:
        """A finished fit. One that raised is tried again, as its cause may have passed."""
        path = _fit_path(self._folder, self.record, key)
        if not path.exists():
            return None
        try:
            fit = _read_fit(path, self._id, key)
        except DamagedFileError as error:
            _log.warning("%s That fit will be trained again.", error)
            return None
        return None if fit.status == "error" else fit

    def save(self, key: FitKey, fit: FitRecord) -> None:
        header, arrays = stored.pack_fit(fit)
        path = _fit_path(self._folder, self.record, key)
        write_archive(path, self._header() | {"key": key, "fit": header}, arrays)
        self._unchanged = False

    def finish(self, record: Record, results: Mapping[str, Any]) -> None:
        if not self._unchanged:
            self._write_manifest(record, results)

    def _header(self) -> dict[str, Any]:
        # Every file names its experiment, so that any one of them can vouch for the folder.
        return stored.header(self.record, self._id)

    def _write_manifest(self, record: Record, results: Mapping[str, Any] | None) -> None:
        manifest = self._header() | stored.pack_record(record, results)
        write_atomically(self._folder / _MANIFEST, to_json(manifest, indent=1).encode())


@contextmanager
def open_store(path: str | os.PathLike[str], record: Record, identity: str) -> Iterator[Store]:
    """Hold a folder for one run. It must be new, empty, or hold this very experiment."""
    folder = Path(path).expanduser()
    lock = FileLock(folder / _LOCK)
    try:
        _earlier_attempt(folder, identity)
        (folder / _FITS).mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"Another run is writing to {folder}; wait for it, or choose another folder."
        ) from None
    except OSError as error:
        raise InputError(
            f"Cannot keep a record in {folder}: {error.strerror}; choose another folder."
        ) from error
    try:
        store = Store(folder, record, identity)
        store.begin(_earlier_attempt(folder, identity))
        for draft in [*folder.glob(".*.part"), *folder.glob(f"{_FITS}/.*.part")]:
            draft.unlink()
        yield store
    finally:
        lock.release()


def _earlier_attempt(folder: Path, identity: str) -> Mapping[str, Any] | None:
    if not folder.exists():
        return None
    for path in [folder / _MANIFEST, folder / _ROWS, *folder.glob(f"{_FITS}/*.npz")]:
        try:
            header = _read_manifest(folder) if path.name == _MANIFEST else _read_own(path, None)[0]
        except DamagedFileError:
            continue
        if header["id"] != identity:
            raise InputError(
                f"{folder} holds a different experiment (other data, settings or precision), "
                "which is never overwritten; choose another folder."
            )
        return header
    entries = [*folder.iterdir(), *folder.glob(f"{_FITS}/*")]
    if any(not entry.name.startswith(".") and entry != folder / _FITS for entry in entries):
        raise InputError(f"{folder} holds other files and no readable record; choose a new or empty folder.")
    return None


def _warn_of_rewriting(path: Path, error: DamagedFileError) -> None:
    if path.exists():
        _log.warning("%s It will be written again.", error)


def _fit_path(folder: Path, record: Record, key: FitKey) -> Path:
    # Positions stand in for names, which come from users and need not be valid in a path.
    places = [list(record.datasets).index(key.dataset), record.conditions.index(key.condition), *key[2:]]
    labels = "dataset", "condition", "split", "seed", "trial", "fold"
    parts = [f"{label}{int(place)}" for label, place in zip(labels, places, strict=True) if place is not None]
    return folder / _FITS / ("-".join(parts) + ".npz")


def _read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / _MANIFEST
    try:
        manifest = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError) as error:
        raise DamagedFileError(f"{path} is cut short or damaged.") from error
    stored.check_format(manifest, path)
    return dict(manifest)


def _read_own(path: Path, identity: str | None) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    if not path.is_file():
        raise DamagedFileError(f"{path} is missing.")
    header, arrays = read_archive(path)
    stored.check_format(header, path)
    if identity is not None and header["id"] != identity:
        raise DamagedFileError(f"{path} belongs to another experiment.")
    return header, arrays


def _read_fit(path: Path, identity: str, key: FitKey) -> FitRecord:
    header, arrays = _read_own(path, identity)
    if header.get("key") != list(key):
        raise DamagedFileError(f"{path} holds another fit than its name says.")
    return stored.unpack_fit(header["fit"], arrays)
