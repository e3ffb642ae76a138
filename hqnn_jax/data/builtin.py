"""The datasets that have a name. None is scaled here."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from hqnn_jax.data.columns.cells import Notation
from hqnn_jax.data.columns.names import listed
from hqnn_jax.data.columns.table import RawTable
from hqnn_jax.data.downloads import Download, checked_copy, fetch
from hqnn_jax.data.readers.files import read_file
from hqnn_jax.data.readers.layout import Layout
from hqnn_jax.errors import InputError
from hqnn_jax.findings import Finding

_UCI = "https://archive.ics.uci.edu/static/public"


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
