"""The stored record: what goes in JSON, and what in arrays."""

import hashlib
import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from hqnn_jax.data import Split
from hqnn_jax.errors import InputError
from hqnn_jax.findings import Finding
from hqnn_jax.records.identity import hash_split
from hqnn_jax.records.privacy import public_source, public_traceback, without_cells
from hqnn_jax.records.record import DatasetRecord, Extent, FitKey, FitRecord, Record
from hqnn_jax.records.scores import METRICS
from hqnn_jax.settings.migrations import migrated, migrated_source
from hqnn_jax.storage import DamagedFileError, to_json

FORMAT, FORMAT_VERSION = "hqnn_jax.record", 2

_FIT_ARRAYS = ("test_logits", "validation_logits", "losses", "validation_scores")
_DATASET_FACTS = ("task", "n_features", "sha256", "content_sha256")
_FIT_FILE = re.compile(r"\w+-[\w-]*split[\w-]+(\.failed)?\.npz")
_SWEPT = {"swept_logits": "swept/", "swept_validation_logits": "swept_validation/"}
_ONLY_IF_SET = (
    "traceback",
    "findings",
    "compile_seconds",
    "sizes",
    "class_offsets",
    "choice",
    "swept_thresholds",
)
_SUMMARY_METRICS = ("mcc", "pr_auc", "brier", "ece", "r2")

Arrays = dict[str, np.ndarray]


class MismatchError(ValueError):
    """Two parts of a record do not agree."""


def header(record: Record) -> dict[str, Any]:
    """What every file of a record begins with, so that any one of them can identify the folder."""
    return {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "id": record.id,
        "execution": record.execution,
        "environment": record.environment,
    }


def check_format(found: Any, path: Path) -> None:
    kinds = {"id": str, "format_version": int, "execution": dict, "environment": dict}
    is_ours = isinstance(found, dict) and found.get("format") == FORMAT
    if is_ours and isinstance(found.get("format_version"), int) and found["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {found['format_version']} and this hqnn_jax reads "
            f"up to version {FORMAT_VERSION}; upgrade hqnn_jax."
        )
    if not is_ours or not all(isinstance(found.get(name), kind) for name, kind in kinds.items()):
        raise DamagedFileError(f"{path} is not part of an hqnn_jax record.")


def check_index(index: Mapping[str, Any]) -> None:
    """Raise unless record.json agrees with itself. Version 0.1.0 wrote no checksum."""
    settings = index["settings"]
    _require(index["conditions"] == list(settings["conditions"]), "it names its conditions in two ways")
    _require(index["n_seeds"] == settings["n_seeds"], "it gives two numbers of seeds")
    _require(settings.keys() >= {"splits", "seed", "tuning", "analysis"}, "a setting is missing")
    _require(isinstance(index["seconds"], dict), "its times are missing")
    for facts in index["datasets"].values():
        _require(facts["task"] in METRICS and "content_sha256" in facts, "a dataset's task or hash is wrong")
        n_hashes = facts["n_splits"] if index["format_version"] == 1 else len(facts["split_hashes"])
        _require(n_hashes == facts["n_splits"], "it gives two numbers of splits")
    if index["complete"]:
        listed, count = listed_files(index), len(index["fits"])
        planned = list(itertools.islice(_planned_fits(index), count + 1))
        _require(count == len(planned) and {*listed} == {*planned}, "it does not list each fit once")
    if "checksum" in index:
        _require(index["checksum"] == _checksum(index), "its checksum does not match")


def check_headers(index: Mapping[str, Any], archived: Mapping[str, Any]) -> None:
    """Raise unless the index begins as rows.npz does, whose header has a checksum of its own."""
    for name in ("precision", "fits_per_batch"):
        _require(index["execution"][name] == archived["execution"][name], f"they differ in {name}")
    then, now = index["environment"], archived["environment"]
    same_form = then.keys() == now.keys() and then["packages"].keys() == now["packages"].keys()
    _require(same_form, "they differ in the environment")


def check_fit(fit: FitRecord, split: Split) -> None:
    """Raise unless a fit that succeeded has one output for each of its rows."""
    if not fit.failed:
        n_outputs = {len(logits) for logits in (fit.test_logits, *fit.swept_logits.values())}
        whole = n_outputs == {len(split.test)} and len(fit.validation_logits) == len(split.validation)
        _require(whole, "it does not have one prediction for each row")


def listed_files(index: Mapping[str, Any]) -> dict[FitKey, str]:
    """The file of each fit, under fits/."""
    files = {}
    for entry in index["fits"]:
        key = FitKey(**{name: entry[name] for name in FitKey._fields})
        files[key] = _file_by_position(index, key) if index["format_version"] == 1 else entry["file"]
        _require(bool(_FIT_FILE.fullmatch(files[key])), "it names a file that is no fit's")
    return files


def pack_index(
    record: Record, files: Mapping[FitKey, str], results: Mapping[str, Any] | None
) -> dict[str, Any]:
    """record.json. `results` is None until the run has finished."""
    index = header(record) | {
        "complete": results is not None,
        "results": results,
        "settings": record.settings,
        "conditions": record.conditions,
        "n_seeds": record.n_seeds,
        "datasets": {name: _pack_dataset(data) for name, data in record.datasets.items()},
        "trials": record.trials,
        "tuning": record.tuning_choices() if results is not None and record.has_inner_folds() else [],
        "seconds": record.seconds,
        "fits": [_summary(record, key) | {"file": files[key]} for key in record.fits],
    }
    return index | {"checksum": _checksum(index)}


def unpack_record(manifest: Mapping[str, Any], rows: Arrays) -> Record:
    """The record without its fits."""
    datasets = {
        name: _unpack_dataset(facts, rows, index, manifest["format_version"])
        for index, (name, facts) in enumerate(manifest["datasets"].items())
    }
    settings = migrated(manifest["settings"], manifest["format_version"])
    kept = ("n_seeds", "trials", "execution", "environment", "seconds", "id")
    record = Record(
        settings,
        datasets=datasets,
        conditions=tuple(manifest["conditions"]),
        **{k: manifest[k] for k in kept},
    )
    _require(pack_rows(record).keys() == rows.keys(), "they differ in the number of splits")
    return record


def pack_rows(record: Record) -> Arrays:
    """The arrays of rows.npz: labels, and the row indices of every split."""
    arrays = {}
    for index, data in enumerate(record.datasets.values()):
        arrays[f"dataset{index}/y"] = data.y
        if data.test_groups is not None:
            arrays[f"dataset{index}/test_groups"] = data.test_groups
        for outer, split in enumerate(data.splits):
            for inner, parts in [(None, split), *enumerate(data.inner_splits[outer])]:
                arrays.update(zip(_split_names(index, outer, inner), parts, strict=True))
    return arrays


def pack_fit(fit: FitRecord) -> tuple[dict[str, Any], Arrays]:
    arrays = {name: getattr(fit, name) for name in _FIT_ARRAYS}
    arrays |= {start + label: z for name, start in _SWEPT.items() for label, z in getattr(fit, name).items()}
    plain = [field.name for field in fields(fit) if field.name not in (*_FIT_ARRAYS, *_SWEPT)]
    unset = {name: not getattr(fit, name) for name in _ONLY_IF_SET} | {"trial_score": fit.trial_score is None}
    facts = {name: getattr(fit, name) for name in plain if not unset.get(name)}
    return facts | ({"traceback": public_traceback(fit.traceback)} if fit.traceback else {}), arrays


def unpack_fit(facts: Mapping[str, Any], arrays: Arrays) -> FitRecord:
    swept: dict[str, Any] = {
        field: {name.removeprefix(start): z for name, z in arrays.items() if name.startswith(start)}
        for field, start in _SWEPT.items()
    }
    threshold = np.nan if facts["threshold"] is None else facts["threshold"]
    values = {**facts, "threshold": threshold, **{name: arrays[name] for name in _FIT_ARRAYS}}
    return FitRecord(**values, **swept)


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise MismatchError(otherwise)


def _checksum(index: Mapping[str, Any]) -> str:
    # The environment changes no score, and a user may wish to blank a part of it before publishing.
    covered = {name: part for name, part in index.items() if name not in ("checksum", "environment")}
    return hashlib.sha256(to_json(covered).encode()).hexdigest()


def _planned_fits(index: Mapping[str, Any]) -> Iterator[FitKey]:
    for (dataset, facts), name in itertools.product(index["datasets"].items(), index["conditions"]):
        extent = Extent.of(index["settings"], dataset, name, facts["n_splits"])
        for split in range(extent.n_splits):
            yield from (FitKey(dataset, name, split, seed) for seed in range(extent.n_seeds))
            for trial in range(len(index["trials"].get(name, ()))):
                for fold in range(facts["n_inner_folds"]):
                    yield FitKey(dataset, name, split, 0, trial, fold)


def _file_by_position(index: Mapping[str, Any], key: FitKey) -> str:
    places = [list(index["datasets"]).index(key.dataset), index["conditions"].index(key.condition), *key[2:]]
    labels = zip(("dataset", "condition", "split", "seed", "trial", "fold"), places, strict=True)
    return "-".join(f"{label}{place}" for label, place in labels if place is not None) + ".npz"


def _summary(record: Record, key: FitKey) -> dict[str, Any]:
    """For readers of the JSON; loading takes a fit from its own file."""
    offered = METRICS[record.datasets[key.dataset].task]
    scores = {name: record.fit_score(key, name) for name in _SUMMARY_METRICS if name in offered}
    return key._asdict() | pack_fit(record.fits[key])[0] | {"scores": scores}


def _pack_dataset(data: DatasetRecord) -> dict[str, Any]:
    return {name: getattr(data, name) for name in _DATASET_FACTS} | {
        "source": public_source(data.source),
        "classes": data.classes,
        "n_samples": len(data.y),
        "n_splits": len(data.splits),
        "split_hashes": list(map(hash_split, data.splits)),
        "n_inner_folds": len(data.inner_splits[0]),
        "findings": [vars(finding) for finding in data.findings],
    }


def _unpack_dataset(facts: Mapping[str, Any], rows: Arrays, index: int, version: int) -> DatasetRecord:
    def split(outer: int, inner: int | None = None) -> Split:
        return Split(*(rows[name] for name in _split_names(index, outer, inner)))

    outers = range(facts["n_splits"])
    return DatasetRecord(
        **{name: facts[name] for name in _DATASET_FACTS},
        classes=tuple(facts["classes"]),
        source=migrated_source(facts, version),
        findings=without_cells(Finding(**finding) for finding in facts["findings"]),
        y=rows[f"dataset{index}/y"],
        test_groups=rows.get(f"dataset{index}/test_groups"),
        splits=[split(outer) for outer in outers],
        inner_splits=[[split(outer, inner) for inner in range(facts["n_inner_folds"])] for outer in outers],
    )


def _split_names(dataset: int, outer: int, inner: int | None) -> list[str]:
    prefix = f"dataset{dataset}/split{outer}" + ("" if inner is None else f"/fold{inner}")
    return [f"{prefix}/{part}" for part in Split._fields]
