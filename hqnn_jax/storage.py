"""Files that are whole or absent, in formats that cannot carry code: strict JSON and plain arrays."""

import io
import json
import math
import os
import uuid
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hqnn_jax.errors import InputError

_HEADER = "header.json"


class DamagedFileError(InputError):
    """A stored file that is cut short or otherwise unreadable."""


def to_json(value: Any, *, indent: int | None = None) -> str:
    """Strict JSON: NumPy values become plain ones, and NaN and infinities become null."""
    return json.dumps(_plain(value), indent=indent, allow_nan=False)


def write_atomically(path: Path, content: bytes) -> None:
    """Replace `path` in one step, so that a kill or a full disk leaves the old file as it was."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}.part")
    try:
        with draft.open("wb") as file:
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
