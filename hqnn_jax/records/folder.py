"""The folder of a record that grows: each experiment takes the fits that are already there.

A larger experiment trains into a record of its own under growing/. Only when that one is whole does it
take the folder over, so the smaller record opens at every moment until then.
"""

import logging
import os
import shutil
from collections.abc import Container, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from hqnn_jax.errors import InputError
from hqnn_jax.records import loading as files
from hqnn_jax.records.growth import conflicts, lost_fits
from hqnn_jax.records.identity import Identity, refuse_or_warn
from hqnn_jax.records.loading import FITS, GROWING, GROWN, INDEX, ROWS
from hqnn_jax.records.record import FitKey, FitRecord, Record
from hqnn_jax.records.store import Attempt, SavedFits, Store, earlier_attempt
from hqnn_jax.settings.differences import Difference
from hqnn_jax.storage import DamagedFileError

_log = logging.getLogger("hqnn_jax")

_LOCK = ".lock"
_ID_LENGTH = 16


class RecordFolder:
    """A folder, held for one experiment or for a series of ever larger ones."""

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self._folder, self._stack = folder, stack
        self._refusal = (
            f"{folder} holds a different experiment: {{}}. It is never overwritten; choose another folder."
        )
        self._locked = False
        self._sources: list[SavedFits] = []

    def begin(self, record: Record, identity: Identity, *, last: bool) -> Record:
        """Turn to this experiment. Returns its record, with what it keeps of the folder's first run."""
        first, self._is_last = not self._locked, last
        if first:
            self._lock(record, identity)
        earlier, other, doubts = self._found(record, identity)
        if first:
            refuse_or_warn(doubts, self._refusal)
        self._sources, self._other = list(self._unfinished(record, identity)), other
        if other is None:
            self._store = Store(self._folder, record, earlier)
            self._store.begin()
        else:
            own = self._folder / GROWING / record.id[:_ID_LENGTH]
            begun = earlier_attempt(own, identity)
            self._store = Store(own, record, begun or Attempt.after(other.record, record))
            self._sources.insert(0, other)
        if first and (changed := files.changed_packages(self._store.record.environment)):
            _log.warning("Since this run began, %s Its saved fits are kept.", files.describe_changes(changed))
        return self._store.record

    def load(
        self, tuned: Mapping[FitKey, Mapping[str, Any]], known: Container[FitKey]
    ) -> dict[FitKey, FitRecord]:
        """The saved fits with these tuned settings. Other records are not read for `known` ones."""
        fits = {}
        for key, settings in tuned.items():
            for source in [self._store] if key in known else [self._store, *self._sources]:
                if fit := source.load(key, settings):
                    fits[key] = fit
                    break
        return fits

    def began(self, key: FitKey) -> bool:
        """Whether an attempt at this very experiment saved that fit."""
        return self._store.holds(key)

    def save(self, key: FitKey, fit: FitRecord, tuned: Mapping[str, Any]) -> None:
        self._store.save(key, fit, tuned)

    def finish(self, record: Record, results: Mapping[str, Any]) -> None:
        """Make this the folder's record, unless that would lose a fit or gain none."""
        other = self._other
        if other and (
            lost_fits(other.record, record) or (other.complete and not lost_fits(record, other.record))
        ):
            _log.warning(
                "%s keeps the record that it had, which has other fits or another analysis. "
                "This result is not saved there.",
                self._folder,
            )
            return
        self._store.finish(record, results)
        if other:
            self._store.folder.rename(self._folder / GROWN)
            _take_over(self._folder)
        for source in self._sources:
            if source is not other and not lost_fits(source.record, record):
                shutil.rmtree(source.folder)
        with suppress(OSError):
            (self._folder / GROWING).rmdir()

    def _lock(self, record: Record, identity: Identity) -> None:
        folder, lock = self._folder, FileLock(self._folder / _LOCK)
        try:
            # A folder that will be refused gets no lock file.
            if not (folder / GROWN).exists():
                self._found(record, identity)
            (folder / FITS).mkdir(parents=True, exist_ok=True)
            self._stack.enter_context(lock.acquire(blocking=False))
            _take_over(folder)
        except Timeout:
            raise InputError(
                f"Another run is writing to {folder}; wait for it, or choose another folder."
            ) from None
        except OSError as error:
            raise InputError(
                f"Cannot keep a record in {folder}: {error.strerror}; choose another folder."
            ) from error
        self._locked = True

    def _found(
        self, record: Record, identity: Identity
    ) -> tuple[Attempt | None, SavedFits | None, list[Difference]]:
        """An attempt at this experiment, or else a smaller or larger one; and what cannot be checked."""
        earlier = earlier_attempt(self._folder, identity)
        differences, other = earlier.differences if earlier else [], None
        if any(difference.certain for difference in differences):
            with suppress(DamagedFileError):
                other = SavedFits.open(self._folder)
                differences = conflicts(other.record, record, identity)
                if lost_fits(record, other.record) and not self._may_catch_up(other.record, record):
                    differences += lost_fits(other.record, record)
        if any(difference.certain for difference in differences):
            refuse_or_warn(differences, self._refusal)
        return earlier, other, differences

    def _may_catch_up(self, then: Record, now: Record) -> bool:
        """Whether later rounds can still add the fits that this one lacks."""
        related = then.datasets.keys() <= now.datasets.keys() and not {*then.conditions}.isdisjoint(
            now.conditions
        )
        return related and not self._is_last

    def _unfinished(self, record: Record, identity: Identity) -> Iterator[SavedFits]:
        """The other experiments that began to grow here, and whose fits this one can use."""
        for folder in sorted(self._folder.glob(f"{GROWING}/{'[0-9a-f]' * _ID_LENGTH}")):
            with suppress(DamagedFileError):
                if not record.id.startswith(folder.name):
                    source = SavedFits.open(folder)
                    if not any(found.certain for found in conflicts(source.record, record, identity)):
                        yield source


@contextmanager
def open_folder(path: str | os.PathLike[str]) -> Iterator[RecordFolder]:
    """A folder that is new, empty, or holds an experiment that contains ours or is part of it."""
    with ExitStack() as stack:
        yield RecordFolder(Path(path).expanduser(), stack)


def _take_over(folder: Path) -> None:
    """Move a grown record into its place. If this is stopped, the next run goes on from the same step."""
    grown = folder / GROWN
    if not grown.exists():
        return
    if (grown / ROWS).exists():
        for outdated in folder.glob(f"{FITS}/dataset*.npz"):
            outdated.unlink()
    for path in [*grown.glob(ROWS), *grown.glob(f"{FITS}/*.npz"), *grown.glob(INDEX)]:
        path.replace(folder / path.relative_to(grown))
    shutil.rmtree(grown)
    with suppress(OSError):
        grown.parent.rmdir()
