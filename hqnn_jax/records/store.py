"""Keeping a run in a folder, and resuming from what an earlier attempt left there."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock, Timeout

from hqnn_jax.errors import InputError
from hqnn_jax.records import format as stored
from hqnn_jax.records import loading as files
from hqnn_jax.records.identity import Identity, Parts, refuse_or_warn
from hqnn_jax.records.loading import FITS, INDEX, ROWS
from hqnn_jax.records.record import FitKey, FitRecord, Record
from hqnn_jax.settings.differences import Difference
from hqnn_jax.storage import DamagedFileError, to_json, write_archive, write_atomically

_log = logging.getLogger("hqnn_jax")

_LOCK = ".lock"


class _Attempt(NamedTuple):
    """An earlier run in a folder: one of its files' headers, its settings, and how they differ from ours."""

    header: Mapping[str, Any]
    settings: Mapping[str, Any]
    differences: list[Difference]


class Store:
    """Saves a run's fits as they finish, and finds those of an earlier attempt."""

    def __init__(self, folder: Path, record: Record) -> None:
        self.record = record
        self._folder = folder
        self._finished = False
        # The datasets, conditions and splits of which a tuning fit was trained in this attempt.
        self._tuned_now: set[tuple[Any, ...]] = set()

    def begin(self, earlier: _Attempt | None) -> None:
        if earlier is not None:
            self._continue(earlier)
        rows = stored.pack_rows(self.record)
        try:
            found = files.read_own(self._folder / ROWS, self.record.id)[1]
            if found.keys() != rows.keys() or not all(np.array_equal(found[k], rows[k]) for k in rows):
                raise DamagedFileError(f"{self._folder / ROWS} holds other rows than this experiment's.")
        except DamagedFileError as error:
            _warn_of_rewriting(self._folder / ROWS, error)
            write_archive(self._folder / ROWS, stored.header(self.record), rows)
        try:
            index = files.read_index(self._folder)
            found_parts = Parts.of(files.read_without_fits(self._folder, index))
            if found_parts[:2] != Parts.of(self.record)[:2] or index["trials"] != self.record.trials:
                raise DamagedFileError(f"{self._folder / INDEX} is damaged or was changed.")
            self._finished = index["complete"]
            self.record = replace(self.record, seconds=index["seconds"])
        except DamagedFileError as error:
            _warn_of_rewriting(self._folder / INDEX, error)
            self._write_index(self.record, None)

    def load(self, key: FitKey, tuned: Mapping[str, Any]) -> FitRecord | None:
        """A finished fit with these tuned settings. One that raised is tried again."""
        if not files.fit_path(self._folder, self.record, key).exists():
            return None
        try:
            fit, tuned_then = files.read_fit(self._folder, self.record, key)
        except DamagedFileError as error:
            _log.warning("%s That fit will be trained again.", error)
            return None
        # A trial that raised at first may win when it is tried again.
        outdated = key[:3] in self._tuned_now if tuned_then is None else tuned_then != tuned
        return None if outdated or fit.status == "error" else fit

    def save(self, key: FitKey, fit: FitRecord, tuned: Mapping[str, Any]) -> None:
        if self._finished:
            # If this run is stopped, the index must not vouch for a mix of old and new fits.
            self._write_index(self.record, None)
            self._finished = False
        facts, arrays = stored.pack_fit(fit)
        header = stored.header(self.record) | {"key": key, "tuned": tuned, "fit": facts}
        write_archive(files.fit_path(self._folder, self.record, key), header, arrays)
        if key.trial is not None:
            self._tuned_now.add(key[:3])

    def finish(self, record: Record, results: Mapping[str, Any]) -> None:
        if not self._finished:
            self._write_index(record, results)

    def _continue(self, earlier: _Attempt) -> None:
        # Early stopping amplifies rounding, so a resume keeps the batches of the first attempt.
        execution, environment = earlier.header["execution"], earlier.header["environment"]
        if changed := files.changed_packages(environment):
            _log.warning("These packages changed since this run began: %s.", ", ".join(changed))
            execution = {**execution, "resumed_with": changed}
        self.record = replace(
            self.record,
            id=earlier.header["id"],
            settings=earlier.settings,
            execution=execution,
            environment=environment,
        )

    def _write_index(self, record: Record, results: Mapping[str, Any] | None) -> None:
        write_atomically(self._folder / INDEX, to_json(stored.pack_index(record, results), indent=1).encode())


@contextmanager
def open_store(path: str | os.PathLike[str], record: Record, identity: Identity) -> Iterator[Store]:
    """Hold a folder for one run. It must be new, empty, or hold this very experiment."""
    folder = Path(path).expanduser()
    lock = FileLock(folder / _LOCK)
    refusal = f"{folder} holds a different experiment: {{}}. It is never overwritten; choose another folder."
    try:
        # A folder that will be refused gets no lock file.
        if (earlier := _earlier_attempt(folder, identity)) and any(d.certain for d in earlier.differences):
            refuse_or_warn(earlier.differences, refusal)
        (folder / FITS).mkdir(parents=True, exist_ok=True)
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
        if earlier := _earlier_attempt(folder, identity):
            refuse_or_warn(earlier.differences, refusal)
        store = Store(folder, record)
        store.begin(earlier)
        for draft in [*folder.glob(".*.part"), *folder.glob(f"{FITS}/.*.part")]:
            draft.unlink()
        yield store
    finally:
        lock.release()


def _earlier_attempt(folder: Path, identity: Identity) -> _Attempt | None:
    if not folder.exists():
        return None
    index = None
    with suppress(DamagedFileError):
        index = files.read_index(folder)
    header, rows = next(_archives(folder), (index, {}))
    if header is None:
        entries = [*folder.iterdir(), *folder.glob(f"{FITS}/*")]
        if any(not entry.name.startswith(".") and entry != folder / FITS for entry in entries):
            raise InputError(
                f"{folder} holds other files and no readable record; choose a new or empty folder."
            )
        return None
    if index is not None and index["id"] != header["id"]:
        # One of the two was damaged or copied in. The fits decide whose folder this is.
        header, rows = next(_archives(folder, with_rows=False), (header, rows))
    then = identity.with_id(header["id"])
    if then is None and index is not None and index["id"] == header["id"]:
        data = {name: facts["content_sha256"] for name, facts in index["datasets"].items()}
        then = Parts(index["settings"], data, header["execution"], rows)
    if then is None:
        unknown = Difference(
            "its data or settings differ,", f"and without a whole {INDEX} they cannot be named"
        )
        return _Attempt(header, {}, [unknown])
    return _Attempt(header, then.settings, identity.differences(then, header["id"]))


def _archives(folder: Path, *, with_rows: bool = True) -> Iterator[tuple[Any, stored.Arrays]]:
    """The header of each whole archive, and the arrays of rows.npz, which comes first."""
    for path in [folder / ROWS] * with_rows + sorted(folder.glob(f"{FITS}/*.npz")):
        with suppress(DamagedFileError):
            header, arrays = files.read_own(path, None)
            yield header, arrays if path.name == ROWS else {}


def _warn_of_rewriting(path: Path, error: DamagedFileError) -> None:
    if path.exists():
        _log.warning("%s It will be written again.", error)
