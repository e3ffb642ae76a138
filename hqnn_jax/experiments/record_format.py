"""Version 1 of the stored record: what goes in JSON, and what in arrays."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from hqnn_jax.data import Split
from hqnn_jax.errors import InputError
from hqnn_jax.experiments.metrics import METRICS
from hqnn_jax.experiments.record import DatasetRecord, FitKey, FitRecord, Record
from hqnn_jax.findings import Finding, Report
from hqnn_jax.storage import DamagedFileError

FORMAT, FORMAT_VERSION = "hqnn_jax.record", 1

_FIT_ARRAYS = ("test_logits", "validation_logits", "losses", "validation_scores")
_DATASET_FACTS = ("task", "n_features", "sha256", "content_sha256", "source")
_SWEPT = "swept/"
_SUMMARY_METRICS = ("mcc", "pr_auc", "brier", "ece", "r2")

Arrays = dict[str, np.ndarray]


def header(record: Record, identity: str) -> dict[str, Any]:
    """What every file of a record begins with."""
    return {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "id": identity,
        "execution": record.execution,
        "environment": record.environment,
    }


def check_format(found: Any, path: Path) -> None:
    if not isinstance(found, dict) or found.get("format") != FORMAT or "id" not in found:
        raise DamagedFileError(f"{path} is not part of an hqnn_jax record.")
    if found.get("format_version") != FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {found.get('format_version')!r} and this hqnn_jax reads "
            f"version {FORMAT_VERSION}; upgrade hqnn_jax."
        )


def pack_record(record: Record, results: Mapping[str, Any] | None) -> dict[str, Any]:
    """The body of record.json. `results` is None until the run has finished."""
    return {
        "complete": results is not None,
        "results": results,
        "settings": record.settings,
        "conditions": record.conditions,
        "n_seeds": record.n_seeds,
        "datasets": {name: _pack_dataset(data) for name, data in record.datasets.items()},
        "trials": record.trials,
        "tuning": [] if results is None else record.tuning_choices(),
        "seconds": record.seconds,
        "fits": [_summary(record, key) for key in record.fits],
    }


def unpack_record(manifest: Mapping[str, Any], rows: Arrays) -> Record:
    """The record without its fits."""
    datasets = {
        name: _unpack_dataset(facts, rows, index)
        for index, (name, facts) in enumerate(manifest["datasets"].items())
    }
    kept = ("settings", "n_seeds", "trials", "execution", "environment", "seconds")
    return Record(
        datasets=datasets, conditions=tuple(manifest["conditions"]), **{k: manifest[k] for k in kept}
    )


def pack_rows(record: Record) -> Arrays:
    """The arrays of rows.npz: labels, and the row indices of every split."""
    arrays = {}
    for index, data in enumerate(record.datasets.values()):
        arrays[f"dataset{index}/y"] = data.y
        for outer, split in enumerate(data.splits):
            for inner, parts in [(None, split), *enumerate(data.inner_splits[outer])]:
                arrays.update(zip(_split_names(index, outer, inner), parts, strict=True))
    return arrays


def pack_fit(fit: FitRecord) -> tuple[dict[str, Any], Arrays]:
    arrays = {name: getattr(fit, name) for name in _FIT_ARRAYS}
    arrays |= {_SWEPT + label: logits for label, logits in fit.swept_logits.items()}
    plain = [field.name for field in fields(fit) if field.name not in (*_FIT_ARRAYS, "swept_logits")]
    return {name: getattr(fit, name) for name in plain if name != "traceback" or fit.traceback}, arrays


def unpack_fit(facts: Mapping[str, Any], arrays: Arrays) -> FitRecord:
    swept = {name.removeprefix(_SWEPT): values for name, values in arrays.items() if name.startswith(_SWEPT)}
    threshold = np.nan if facts["threshold"] is None else facts["threshold"]
    values = {**facts, "threshold": threshold, **{name: arrays[name] for name in _FIT_ARRAYS}}
    return FitRecord(**values, swept_logits=swept)


def _summary(record: Record, key: FitKey) -> dict[str, Any]:
    """For readers of the JSON; loading takes a fit from its own file."""
    offered = METRICS[record.datasets[key.dataset].task]
    scores = {name: record.fit_score(key, name) for name in _SUMMARY_METRICS if name in offered}
    return key._asdict() | pack_fit(record.fits[key])[0] | {"scores": scores}


def _pack_dataset(data: DatasetRecord) -> dict[str, Any]:
    return {name: getattr(data, name) for name in _DATASET_FACTS} | {
        "classes": data.classes,
        "n_samples": len(data.y),
        "n_splits": len(data.splits),
        "n_inner_folds": len(data.inner_splits[0]),
        "findings": [vars(finding) for finding in data.findings],
    }


def _unpack_dataset(facts: Mapping[str, Any], rows: Arrays, index: int) -> DatasetRecord:
    def split(outer: int, inner: int | None = None) -> Split:
        return Split(*(rows[name] for name in _split_names(index, outer, inner)))

    outers = range(facts["n_splits"])
    return DatasetRecord(
        **{name: facts[name] for name in _DATASET_FACTS},
        classes=tuple(facts["classes"]),
        findings=Report(Finding(**finding) for finding in facts["findings"]),
        y=rows[f"dataset{index}/y"],
        splits=[split(outer) for outer in outers],
        inner_splits=[[split(outer, inner) for inner in range(facts["n_inner_folds"])] for outer in outers],
    )


def _split_names(dataset: int, outer: int, inner: int | None) -> list[str]:
    prefix = f"dataset{dataset}/split{outer}" + ("" if inner is None else f"/fold{inner}")
    return [f"{prefix}/{part}" for part in Split._fields]
