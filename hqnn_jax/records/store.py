"""The files of one experiment: saving its fits, and finding those that an earlier attempt left."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hqnn_jax.errors import InputError
from hqnn_jax.records import format as stored
from hqnn_jax.records import loading as files
from hqnn_jax.records.identity import Identity, Parts
from hqnn_jax.records.loading import FITS, INDEX, ROWS
from hqnn_jax.records.record import FitKey, FitRecord, Record
from hqnn_jax.settings.differences import Difference
from hqnn_jax.storage import DRAFTS, DamagedFileError, to_json, write_archive, write_atomically

_log = logging.getLogger("hqnn_jax")


class Attempt(NamedTuple):
    """An earlier run in a folder: one of its files' headers, its settings, and how they differ from ours."""

    header: Mapping[str, Any]
    settings: Mapping[str, Any]
    differences: list[Difference]

    @classmethod
    def after(cls, earlier: Record, record: Record) -> "Attempt":
        """For a new `record` that goes on where `earlier` began."""
        execution = {**record.execution, **earlier.execution}
        header = {"id": record.id, "execution": execution, "environment": earlier.environment}
        return cls(header, record.settings, [])


class SavedFits:
    """The fits in the folder of one experiment, finished or not."""

    def __init__(self, folder: Path, record: Record, complete: bool = False) -> None:
        self.folder, self.record, self.complete = folder, record, complete
        self._held: set[FitKey] = set()
        self._trials_found: dict[tuple[Any, ...], set[FitKey]] = defaultdict(set)

    @staticmethod
    def open(folder: Path) -> "SavedFits":
        index = files.read_index(folder)
        return SavedFits(folder, files.read_without_fits(folder, index), index["complete"])

    def load(self, key: FitKey, tuned: Mapping[str, Any]) -> FitRecord | None:
        """A finished fit with these tuned settings. One that raised is tried again."""
        if not self.record.plans(key) or not files.fit_path(self.folder, self.record, key).exists():
            return None
        try:
            fit, tuned_then = files.read_fit(self.folder, self.record, key)
        except DamagedFileError as error:
            _log.warning("%s That fit will be trained again.", error)
            return None
        # A trial that raised at first may win when it is tried again.
        if fit.status == "error" or not (
            self._same_trials(key) if tuned_then is None else tuned_then == tuned
        ):
            return None
        self._held.add(key)
        if key.trial is not None:
            self._trials_found[key[:3]].add(key)
        return fit

    def holds(self, key: FitKey) -> bool:
        """Whether that fit was loaded from here, or saved here."""
        return key in self._held

    def _same_trials(self, key: FitKey) -> bool:
        """Version 0.1.0 did not store a fit's tuned settings. They stand if every trial does."""
        n_folds = len(self.record.datasets[key.dataset].inner_splits[key.split])
        n_trials = len(self.record.trials.get(key.condition, ()))
        return key.trial is not None or len(self._trials_found[key[:3]]) == n_trials * n_folds


class Store(SavedFits):
    """Saves a run's fits as they finish. Its folder is made when there is something to save."""

    def __init__(self, folder: Path, record: Record, earlier: Attempt | None) -> None:
        super().__init__(folder, record if earlier is None else _continued(record, earlier))
        self._begun = False

    def begin(self) -> None:
        """Write the rows and the index, unless they are there and whole."""
        self._begun = True
        (self.folder / FITS).mkdir(parents=True, exist_ok=True)
        for draft in [*self.folder.glob(DRAFTS), *self.folder.glob(f"{FITS}/{DRAFTS}")]:
            draft.unlink()
        rows = stored.pack_rows(self.record)
        try:
            found = files.read_own(self.folder / ROWS, self.record.id)[1]
            if found.keys() != rows.keys() or not all(np.array_equal(found[k], rows[k]) for k in rows):
                raise DamagedFileError(f"{self.folder / ROWS} holds other rows than this experiment's.")
        except DamagedFileError as error:
            _warn_of_rewriting(self.folder / ROWS, error)
            write_archive(self.folder / ROWS, stored.header(self.record), rows)
        try:
            saved = SavedFits.open(self.folder)
            if (
                Parts.of(saved.record)[:2] != Parts.of(self.record)[:2]
                or saved.record.trials != self.record.trials
            ):
                raise DamagedFileError(f"{self.folder / INDEX} is damaged or was changed.")
            self.complete, self.record = saved.complete, replace(self.record, seconds=saved.record.seconds)
        except DamagedFileError as error:
            _warn_of_rewriting(self.folder / INDEX, error)
            self._write_index(self.record, None)

    def save(self, key: FitKey, fit: FitRecord, tuned: Mapping[str, Any]) -> None:
        if not self._begun:
            self.begin()
        if self.complete:
            # If this run is stopped, the index must not list a mix of old and new fits.
            self._write_index(self.record, None)
            self.complete = False
        facts, arrays = stored.pack_fit(fit)
        header = stored.header(self.record) | {"key": key, "tuned": tuned, "fit": facts}
        write_archive(files.fit_path(self.folder, self.record, key), header, arrays)
        self._held.add(key)

    def finish(self, record: Record, results: Mapping[str, Any]) -> None:
        """Add the fits that came from other records, and then the index that lists them all."""
        for key, tuned in record.tuned_settings(record.fits.keys() - self._held).items():
            self.save(key, record.fits[key], tuned)
        if not self.complete:
            self._write_index(record, results)

    def _write_index(self, record: Record, results: Mapping[str, Any] | None) -> None:
        write_atomically(self.folder / INDEX, to_json(stored.pack_index(record, results), indent=1).encode())


def _continued(record: Record, earlier: Attempt) -> Record:
    # Early stopping amplifies rounding, so a resume keeps the batches of the first attempt.
    execution, environment = earlier.header["execution"], earlier.header["environment"]
    if changed := files.changed_packages(environment):
        execution = {**execution, "resumed_with": changed}
    return replace(
        record,
        id=earlier.header["id"],
        settings=earlier.settings,
        execution=execution,
        environment=environment,
    )


def earlier_attempt(folder: Path, identity: Identity) -> Attempt | None:
    """The run that a folder holds, if any. Any whole file of it can tell that it is this experiment."""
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
        return Attempt(header, {}, [unknown])
    return Attempt(header, then.settings, identity.differences(then, header["id"]))


def _archives(folder: Path, *, with_rows: bool = True) -> Iterator[tuple[Any, stored.Arrays]]:
    """The header of each whole archive, and the arrays of rows.npz, which comes first."""
    for path in [folder / ROWS] * with_rows + sorted(folder.glob(f"{FITS}/*.npz")):
        with suppress(DamagedFileError):
            header, arrays = files.read_own(path, None)
            yield header, arrays if path.name == ROWS else {}


def _warn_of_rewriting(path: Path, error: DamagedFileError) -> None:
    if path.exists():
        _log.warning("%s It will be written again.", error)
