"""The datasets that have a name, and their download. None is scaled here."""

import os
import tempfile
import zipfile
import zlib
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from hqnn_jax.data.columns.cells import Notation
from hqnn_jax.data.columns.names import listed
from hqnn_jax.data.columns.table import RawTable
from hqnn_jax.data.readers.files import copy_within_limit, file_sha256, read_file
from hqnn_jax.data.readers.layout import Layout
from hqnn_jax.errors import InputError
from hqnn_jax.findings import Finding

_UCI = "https://archive.ics.uci.edu/static/public"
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
    with ExitStack() as opened:
        if zipfile.is_zipfile(source):
            stream = opened.enter_context(zipfile.ZipFile(source)).open(member)
        else:
            stream = source.open("rb")
        copy_within_limit(opened.enter_context(stream), destination, repr(member))


def _not_fetched(name: str, download: Download, reason: str) -> InputError:
    elsewhere = f" or {download.elsewhere}" if download.elsewhere else ""
    return InputError(
        f"Could not download {name!r} ({reason}); get {download.member!r} from {download.url}{elsewhere} "
        "and pass it as --local-copy FILE."
    )


@dataclass(frozen=True)
class BuiltIn:
    """A dataset's label, credit and cleaning. `origin` is a download, or a loader in `sklearn.datasets`."""

    origin: Download | str
    target: str
    positive: Any
    credit: str
    drop: tuple[str, ...] = ()
    complete_rows_only: bool = False


BUILT_IN = {
    "digits-8": BuiltIn("load_digits", "digit", 8, "Alpaydin 1998, UCI, as shipped with scikit-learn"),
    "breast-cancer": BuiltIn(
        "load_breast_cancer",
        "diagnosis",
        "malignant",
        "Wolberg, Street and Mangasarian 1995, UCI, as shipped with scikit-learn",
    ),
    "iranian-churn": BuiltIn(
        Download(
            f"{_UCI}/563/iranian+churn+dataset.zip",
            "Customer Churn.csv",
            "90d5fb6bd1630cd4de4b4d28fcf8b4cb92a8f6ab7484605b0799d47386f7dbe1",
        ),
        "Churn",
        1,
        "UCI 563, CC BY 4.0",
    ),
    "cervical-cancer": BuiltIn(
        Download(
            f"{_UCI}/383/cervical+cancer+risk+factors.zip",
            "risk_factors_cervical_cancer.csv",
            "8df193ad5c9ff4288fb4c401eef70dcd2cbda404ce7f82ac74c68cfc960ab063",
        ),
        "Biopsy",
        1,
        "Fernandes et al. 2017, UCI 383, CC BY 4.0",
        # Three other examinations that give the biopsy away, and two columns that are nearly all gaps.
        drop=(
            "Hinselmann",
            "Schiller",
            "Citology",
            "STDs: Time since first diagnosis",
            "STDs: Time since last diagnosis",
        ),
        complete_rows_only=True,
    ),
    "taiwanese-bankruptcy": BuiltIn(
        Download(
            f"{_UCI}/572/taiwanese+bankruptcy+prediction.zip",
            "data.csv",
            "67bf2e7c75490f7ad3f76bbce57d49cdc25967cdab607527b94f944863fa14d8",
        ),
        "Bankrupt?",
        1,
        "UCI 572",
    ),
    "credit-card-fraud": BuiltIn(
        Download(
            "https://storage.googleapis.com/download.tensorflow.org/data/creditcard.csv",
            "creditcard.csv",
            "76274b691b16a6c49d3f159c883398e03ccd6d1ee12d9d8ee38f4b4b98551a89",
            elsewhere="Kaggle's mlg-ulb/creditcardfraud",
        ),
        "Class",
        1,
        "Dal Pozzolo et al. 2015, Worldline and ULB",
        drop=("Time",),
    ),
}


def read_built_in(name: str, local_copy: Path | None) -> tuple[RawTable, str | None]:
    """The cleaned table, and the hash of the published file if there is one."""
    entry = BUILT_IN[name]
    if isinstance(entry.origin, Download):
        cells, sha256 = _published(name, entry.origin, local_copy), entry.origin.sha256
    elif local_copy is None:
        cells, sha256 = _bundled(entry.origin, entry.target), None
    else:
        raise InputError(f"{name!r} comes with scikit-learn, so it takes no --local-copy; leave that out.")
    kept = cells.drop(columns=list(entry.drop))
    kept = kept.dropna().reset_index(drop=True) if entry.complete_rows_only else kept
    message = f"Source: {entry.credit}."
    if entry.drop:
        incomplete = f", then {len(cells) - len(kept):,} incomplete rows" if entry.complete_rows_only else ""
        message += f" Left out: {listed(entry.drop)}{incomplete}."
    return RawTable(
        kept, target=entry.target, notes=[Finding("BUILT_IN", "info", message, value=name)]
    ), sha256


def _published(name: str, download: Download, local_copy: Path | None) -> pd.DataFrame:
    with tempfile.TemporaryDirectory(prefix="hqnn-jax-") as folder:
        scratch = Path(folder) / f"{name}.csv"
        path = (
            fetch(name, download) if local_copy is None else checked_copy(name, download, local_copy, scratch)
        )
        return read_file(path, Layout(separator=",", header=True), Notation(), as_text=[]).cells


def _bundled(loader: str, target: str) -> pd.DataFrame:
    from sklearn import datasets

    bunch = getattr(datasets, loader)(as_frame=True)
    return bunch.data.assign(**{target: bunch.target_names[bunch.target]})
