"""Fetching a published file once, checked by its hash."""

import os
import shutil
import tempfile
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hqnn_jax.data.readers.files import file_sha256
from hqnn_jax.errors import InputError

_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Download:
    """A published CSV, bare or as `member` of a zip. `sha256` is the hash of the CSV itself."""

    url: str
    member: str
    sha256: str
    elsewhere: str = ""


def cache_folder() -> Path:
    """HQNN_JAX_CACHE if it is set, and else the system's cache folder."""
    import pooch

    return Path(os.environ.get("HQNN_JAX_CACHE") or pooch.os_cache("hqnn-jax")).expanduser()


def fetch(name: str, download: Download) -> Path:
    """The cached file, downloaded if absent or altered. Only a file with the right hash is ever kept."""
    import pooch

    def download_member(url: str, output_file: str, pooch_instance: Any) -> None:
        with tempfile.TemporaryDirectory(prefix="hqnn-jax-") as folder:
            fetched = Path(folder) / "download"
            try:
                pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)(url, str(fetched), pooch_instance)
            except OSError as error:
                status = getattr(getattr(error, "response", None), "status_code", None)
                reason = f"HTTP {status}" if status else error.strerror or "no connection, or it broke off"
                raise _not_fetched(name, download, reason) from error
            _extract(fetched, download.member, Path(output_file))

    folder, known_hash = cache_folder(), f"sha256:{download.sha256}"
    try:
        return Path(
            pooch.retrieve(download.url, known_hash, f"{name}.csv", folder, downloader=download_member)
        )
    except InputError:
        raise
    except (ValueError, KeyError, zipfile.BadZipFile, zlib.error) as error:
        raise _not_fetched(name, download, "what arrived does not have the expected SHA-256") from error
    except OSError as error:
        raise InputError(
            f"Cannot keep {name!r} in {folder} ({error.strerror or error}); set HQNN_JAX_CACHE to another "
            "folder."
        ) from error


def checked_copy(name: str, download: Download, copy: Path, scratch: Path) -> Path:
    """The CSV in a user's own copy of the download, which may still be zipped."""
    try:
        _extract(copy, download.member, scratch)
    except (KeyError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{copy.name!r} holds no whole {download.member!r}; fetch {download.url} again."
        ) from error
    except OSError as error:
        raise InputError(f"Cannot read {copy.name!r}: {error.strerror}.") from error
    if (found := file_sha256(scratch)) != download.sha256:
        raise InputError(
            f"{copy.name!r} is not the published {name!r} (SHA-256 {found[:12]}..., not "
            f"{download.sha256[:12]}...); fetch {download.url} again, or give its path in place of the "
            "name to read it as it is."
        )
    return scratch


def _extract(source: Path, member: str, destination: Path) -> None:
    if not zipfile.is_zipfile(source):
        shutil.copyfile(source, destination)
        return
    with zipfile.ZipFile(source) as archive, archive.open(member) as packed, destination.open("wb") as plain:
        shutil.copyfileobj(packed, plain)


def _not_fetched(name: str, download: Download, reason: str) -> InputError:
    elsewhere = f" or {download.elsewhere}" if download.elsewhere else ""
    return InputError(
        f"Could not download {name!r} ({reason}); get {download.member!r} from {download.url}{elsewhere} "
        "and pass it as --local-copy FILE."
    )
