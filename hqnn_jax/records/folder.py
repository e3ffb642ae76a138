"""The folder that a run writes to: it keeps each fit under its name, and an index of the whole record.

A new fit never takes the name of an old one. So the record that is there opens at every moment, and a
larger one replaces it by writing its index.
"""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from filelock import FileLock, Timeout

from hqnn_jax.errors import InputError
from hqnn_jax.records import format as stored
from hqnn_jax.records.identity import FitNames, Plan, Tuned, in_words
from hqnn_jax.records.loading import FITS, INDEX, NEXT_ROWS, ROWS, SavedFit, read_fit, read_index, read_part
from hqnn_jax.records.privacy import remember_files
from hqnn_jax.records.record import FitKey, FitRecord, Record
from hqnn_jax.settings.versions import changed_packages
from hqnn_jax.storage import DRAFTS, DamagedFileError, set_aside, to_json, write_archive, write_atomically

_log = logging.getLogger("hqnn_jax")

_LOCK = ".lock"


class RecordFolder:
    """A folder, held for one experiment or for a series of ever larger ones."""

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.path, self._stack = folder, stack
        # The folder's index, if it is whole, and the header of any whole file of its first run.
        self._index: dict[str, Any] | None = None
        self._first_run: Mapping[str, Any] | None = None
        self._missing: list[str] = []
        self._is_open = self._has_saved = self._has_begun = False

    def open(self, largest: Record) -> None:
        """Take the folder for rounds that have no other datasets and conditions than `largest`."""
        if self._is_open:
            return
        try:
            self._inspect(largest)  # A folder that is refused gets no lock file.
            (self.path / FITS).mkdir(parents=True, exist_ok=True)
            self._stack.enter_context(FileLock(self.path / _LOCK).acquire(blocking=False))
            for error in self._inspect(largest):
                _log.warning("%s It will be written again.", error)
            for draft in [*self.path.glob(DRAFTS), *self.path.glob(f"{FITS}/{DRAFTS}")]:
                draft.unlink()
            with suppress(DamagedFileError):
                read_part(self.path / NEXT_ROWS, self._index["id"] if self._index else "")
                (self.path / NEXT_ROWS).replace(self.path / ROWS)
        except Timeout:
            raise InputError(
                f"Another run is writing to {self.path}; wait for it, or choose another folder."
            ) from None
        except OSError as error:
            raise InputError(
                f"Cannot keep a record in {self.path}: {error.strerror}; choose another folder."
            ) from error
        self._is_open = True

    def continued(self, record: Record) -> Record:
        """The record with what it keeps of the folder's first run, unless it is another experiment."""
        if self._index:
            self._refuse_for(Plan.of_index(self._index).conflicts(Plan.of(record)))
        if not self._first_run:
            return record
        # Early stopping amplifies rounding, so a resume keeps the batches of the first attempt.
        execution, environment = self._first_run["execution"], self._first_run["environment"]
        if changed := changed_packages(environment):
            execution = {**execution, "resumed_with": changed}
        seconds = self._index["seconds"] if self._index and self._index["id"] == record.id else {}
        return replace(record, execution=execution, environment=environment, seconds=seconds)

    def allow_training(self, record: Record, keys: Iterable[FitKey], *, last: bool) -> None:
        """Refuse new fits for a record that could not take the place of the folder's."""
        if self._index and not self._has_saved:
            held, complete = Plan.of_index(self._index), self._index["complete"]
            if not (complete and all(map(held.has, keys))):
                self._refuse_for(held.missing_fits(Plan.of(record)) if last and complete else self._missing)

    def load(self, name: str) -> FitRecord | None:
        """The finished fit of that name. One that raised has another, and so is tried again."""
        path = self.path / FITS / f"{name}.npz"
        try:
            return read_fit(path).fit if path.exists() else None
        except DamagedFileError as error:
            _log.warning("%s That fit will be trained again.", error)
            return None

    def saved_fits(self, names: FitNames, dataset: str, condition: str) -> Iterator[SavedFit]:
        """The whole fits of one condition on one dataset that this experiment could take."""
        for saved in self._whole_fits(f"{names.prefix(dataset, condition)}-*"):
            if _is_named(saved.key, saved.header, names):
                yield saved

    def save(self, record: Record, name: str, key: FitKey, tuned: Tuned, fit: FitRecord) -> None:
        if not (self._index or self._has_begun):
            self._write(replace(record, fits={}), {}, None)
        facts, arrays = stored.pack_fit(fit)
        header = stored.header(record) | {"id": name, "key": key, "tuned": tuned, "fit": facts}
        write_archive(self.path / FITS / _file(name, fit), header, arrays)
        self._has_saved = True

    def finish(self, record: Record, results: Mapping[str, Any]) -> None:
        """Make this the folder's record, unless that would lose a fit or gain none."""
        index = self._index if self._index and self._index["complete"] else None
        if index and index["id"] != record.id:
            held, plan = Plan.of_index(index), Plan.of(record)
            if held.missing_fits(plan) or not plan.missing_fits(held):
                _log.warning(
                    "%s keeps the record that it had, which has other fits or another analysis. "
                    "For a record of this result, choose another folder.",
                    self.path,
                )
                return
        names = FitNames(record)
        files = {
            key: _file(names.of(key, tuned), record.fits[key])
            for key, tuned in record.tuned_settings(record.fits).items()
        }
        listed = stored.listed_files(index) if index else {}
        if listed == files and not self._has_saved and self._has_rows(record):
            return
        self._write(record, files, results)
        # What is left of fits that raised at first, and of those that tuning then chose otherwise.
        replaced = {*listed.values(), *(path.name for path in self.path.glob(f"{FITS}/*.failed.npz"))}
        for name in replaced - {*files.values()}:
            (self.path / FITS / name).unlink(missing_ok=True)

    def _write(self, record: Record, files: Mapping[FitKey, str], results: Mapping[str, Any] | None) -> None:
        rows = stored.header(record), stored.pack_rows(record)
        grows = bool(self._index and self._index["complete"] and self._index["id"] != record.id)
        if grows or not self._has_rows(record):
            write_archive(self.path / (NEXT_ROWS if grows else ROWS), *rows)
        is_ours = self._has_begun or "checksum" in (self._index or ())
        if (self.path / INDEX).exists() and not is_ours:
            set_aside([self.path / INDEX])
        index = to_json(stored.pack_index(record, files, results), indent=1)
        write_atomically(self.path / INDEX, index.encode())
        self._has_begun = True
        if grows:
            write_archive(self.path / ROWS, *rows)
        (self.path / NEXT_ROWS).unlink(missing_ok=True)
        for data in record.datasets.values():
            remember_files(data)

    def _has_rows(self, record: Record) -> bool:
        try:
            (header, found), rows = read_part(self.path / ROWS), stored.pack_rows(record)
        except DamagedFileError:
            return False
        alike = header["id"] == record.id and found.keys() == rows.keys()
        return alike and all(np.array_equal(found[name], rows[name]) for name in rows)

    def _inspect(self, largest: Record) -> list[DamagedFileError]:
        """Refuse a folder that holds anything but fits that go with these. Returns what is damaged."""
        self._index, header, damage = None, None, []
        if not self.path.exists():
            return []
        try:
            header = read_part(self.path / ROWS)[0]
        except DamagedFileError as error:
            damage += [error] * (self.path / ROWS).exists()
        try:
            self._index = read_index(self.path)
        except DamagedFileError as error:
            damage += [error] * (self.path / INDEX).exists()
        if any(found and found["format_version"] < stored.FORMAT_VERSION for found in (header, self._index)):
            raise InputError(
                f"{self.path} holds a record of an earlier release, which trained by other rules. "
                "`hqnn-jax report` and `hqnn-jax rerun` read it; for a new run, choose another folder."
            )
        if self._index:
            held, plan = Plan.of_index(self._index), Plan.of(largest)
            self._refuse_for(held.conflicts(plan))
            self._first_run, self._missing = self._index, held.missing_parts(plan)
        else:
            self._first_run = self._witness(FitNames(largest), has_rows=header is not None)
        return damage

    def _witness(self, names: FitNames, *, has_rows: bool) -> Mapping[str, Any] | None:
        """Without an index, the fits say whose folder this is. Returns the header of one."""
        saved = [(key, header) for key, _, header in self._whole_fits("*")]
        shared = [(key, header) for key, header in saved if names.covers(key)]
        if saved and not (shared and all(_is_named(*fit, names) for fit in shared)):
            self._refuse(f"its data or settings differ, and without a whole {INDEX} they cannot be named")
        entries = [*self.path.iterdir(), *self.path.glob(f"{FITS}/*")]
        has_files = any(not entry.name.startswith(".") and entry != self.path / FITS for entry in entries)
        if has_files and not (saved or has_rows):
            raise InputError(
                f"{self.path} holds other files and no readable record; choose a new or empty folder."
            )
        return shared[0][1] if shared else None

    def _whole_fits(self, pattern: str) -> Iterator[SavedFit]:
        for path in sorted(self.path.glob(f"{FITS}/{pattern}.npz")):
            with suppress(DamagedFileError):
                yield read_fit(path)

    def _refuse_for(self, differences: Iterable[str]) -> None:
        if found := list(differences):
            self._refuse(in_words(found))

    def _refuse(self, reason: str) -> NoReturn:
        raise InputError(
            f"{self.path} holds a different experiment: {reason}. It is never overwritten; "
            "choose another folder."
        )


@contextmanager
def open_folder(path: str | os.PathLike[str]) -> Iterator[RecordFolder]:
    """A folder that is new, empty, or holds an experiment that contains ours or is part of it."""
    with ExitStack() as stack:
        yield RecordFolder(Path(path).expanduser(), stack)


def _file(name: str, fit: FitRecord) -> str:
    return f"{name}.failed.npz" if fit.status == "error" else f"{name}.npz"


def _is_named(key: FitKey, header: Mapping[str, Any], names: FitNames) -> bool:
    return names.covers(key) and header["id"] == names.of(key, header["tuned"])
