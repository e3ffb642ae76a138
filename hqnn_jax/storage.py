"""Files that are whole or absent, that carry no code, and that never replace a file of the user's.

An archive says itself who wrote it. For text, each folder has a hidden list of the hashes of what was
written there, so a file that is not on the list is the user's own, or was edited since.
"""

import hashlib
import io
import itertools
import json
import logging
import math
import os
import stat
import uuid
import zipfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from hqnn_jax.errors import InputError, printable

_log = logging.getLogger("hqnn_jax")

MODEL_FORMATS = "hqnn_jax.model", "hqnn_jax.kernel_classifier"
_HEADER = "header.json"
_WRITTEN = ".hqnn-jax-written"
DRAFTS = f".{'[0-9a-f]' * 32}.part"


class DamagedFileError(InputError):
    """A stored file that is cut short or otherwise unreadable."""


def to_json(value: Any, *, indent: int | None = None) -> str:
    """Strict JSON: NumPy values become plain ones, and NaN and infinities become null."""
    return json.dumps(_plain(value), indent=indent, allow_nan=False)


def is_unedited(path: Path) -> bool:
    """Whether `write_text` wrote this file, and nobody has changed it since."""
    try:
        listed = path.with_name(_WRITTEN).read_bytes().split()
        return path.is_file() and _entry(path, path.read_bytes()) in listed
    except OSError:
        return False


def replaceable(path: str | os.PathLike[str], *, is_model: bool = False) -> Path:
    """The file that `path` leads to, if writing it loses nothing of the user's.

    It must be absent, unedited text of ours, or, where a model is to be written, a whole saved model.
    """
    target = Path(path).expanduser().resolve()
    if not target.exists() or (_format_of(target) in MODEL_FORMATS if is_model else is_unedited(target)):
        return target
    why = "it is no saved model" if is_model else "hqnn_jax did not write it here, or it was edited since"
    raise InputError(f"{path} is not replaced, since {why}; name another file, or delete that one first.")


def set_aside(paths: Iterable[Path]) -> None:
    """Move files of one folder into a new folder inside it, and say so."""
    if paths := list(paths):
        folders = (paths[0].with_name(f"kept-{number}") for number in itertools.count(1))
        kept = next(folder for folder in folders if not os.path.lexists(folder))
        try:
            kept.mkdir()
            for path in paths:
                path.rename(kept / path.name)
        except OSError as error:
            raise InputError(f"Cannot write in {kept.parent}: {error.strerror}.") from error
        names = ", ".join(path.name for path in paths)
        _log.warning("%s", printable(f"Files that may hold your edits were moved to {kept}: {names}."))


def write_text(path: str | os.PathLike[str], text: str | bytes) -> None:
    """Write a new file, or replace an unedited one of ours."""
    target, content = replaceable(path), text if isinstance(text, bytes) else text.encode()
    # Listed first, so that a kill between the two steps leaves no file of ours that looks foreign.
    with suppress(OSError), target.with_name(_WRITTEN).open("a+b") as listing:
        listing.seek(0)
        if (entry := _entry(target, content)) not in listing.read().split():
            listing.write(entry + b"\n")
    write_atomically(target, content)


def write_atomically(path: Path, content: bytes) -> None:
    """Replace `path` in one step, so that a kill or a full disk leaves the old file as it was."""
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("wb") as file:
            if path.exists():
                _copy_permissions(path, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. What was saved before is not damaged; "
            "free some space or choose another place, then run the same command again."
        ) from error
    finally:
        draft.unlink(missing_ok=True)


def write_archive(path: Path, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    """Write an .npz file that also holds a JSON header."""
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    with zipfile.ZipFile(buffer, "a") as archive:
        archive.writestr(_HEADER, to_json(header))
    write_atomically(path, buffer.getvalue())


def read_archive(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The header and the arrays that `write_archive` stored. The zip's checksums expose damage."""
    content = io.BytesIO(path.read_bytes())
    try:
        with zipfile.ZipFile(content) as archive:
            # A member's checksum is tested only if it is read to its end, which np.load does not promise.
            members = {name: archive.read(name) for name in archive.namelist()}
        header = json.loads(members.pop(_HEADER))
        return header, {
            name.removesuffix(".npy"): np.lib.format.read_array(io.BytesIO(member), allow_pickle=False)
            for name, member in members.items()
        }
    except MemoryError:
        raise
    except Exception as error:
        # One wrong bit can claim a password, another compression or a later zip version.
        raise DamagedFileError(f"{path} is cut short, damaged or not written by hqnn_jax.") from error


def _entry(path: Path, content: bytes) -> bytes:
    # The name counts, since a copy under another name is the user's.
    return hashlib.sha256(os.fsencode(path.name) + b"\0" + content).hexdigest().encode()


def _format_of(path: Path) -> str:
    try:
        return str(read_archive(path)[0]["format"]) if path.is_file() and zipfile.is_zipfile(path) else ""
    except (OSError, DamagedFileError, LookupError, TypeError):
        return ""


def _copy_permissions(old: Path, new: Path) -> None:
    status = old.stat()
    # Not every disk has owners or modes, and only an administrator may give a file away.
    for owner in (-1, status.st_uid) if hasattr(os, "chown") else ():
        with suppress(OSError):
            os.chown(new, owner, status.st_gid)
    with suppress(OSError):
        new.chmod(stat.S_IMODE(status.st_mode))


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
