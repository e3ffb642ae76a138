"""Trained models as single files that hold no code, but what the user's code gave, to notice an edit."""

import copy
import dataclasses
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from sklearn.decomposition import PCA
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

from hqnn_jax.circuits import Backend
from hqnn_jax.data import AngleScaler, ForestImportanceReducer, PCAReducer, TableEncoder
from hqnn_jax.errors import InputError
from hqnn_jax.evaluation import BaseRateScaler, MulticlassTemperatureScaler, PlattScaler, TemperatureScaler
from hqnn_jax.findings import Finding, Report
from hqnn_jax.kernels import Concentration
from hqnn_jax.kernels.classifier import KernelClassifier, RBFKernelClassifier
from hqnn_jax.kernels.quantum_classifier import QuantumKernelClassifier
from hqnn_jax.models import SETTINGS_CLASSES, NNXModel
from hqnn_jax.records.scores import Metric
from hqnn_jax.settings.description import describe, own_parts, rebuild
from hqnn_jax.settings.migrations import migrated
from hqnn_jax.settings.old_hash import matches_old_hash
from hqnn_jax.settings.versions import is_library_name
from hqnn_jax.simulation.bounded_jit import forget_traces
from hqnn_jax.storage import MODEL_FORMATS, DamagedFileError, read_archive, replaceable, write_archive
from hqnn_jax.training.model import History, TrainedModel
from hqnn_jax.training.optimizers import SPSA, NaturalGradient
from hqnn_jax.training.recipe import Recipe
from hqnn_jax.training.update import initial_variables

FORMAT, KERNEL_FORMAT = MODEL_FORMATS
FORMAT_VERSION = 2

# The settings that a saved model may name. The catalogue of records and experiment files adds to them.
LOADABLE = (
    *(*SETTINGS_CLASSES, NNXModel, Recipe, SPSA, NaturalGradient, Metric),
    *(QuantumKernelClassifier, RBFKernelClassifier),
    *(AngleScaler, ForestImportanceReducer, PCAReducer),
    *(MaxAbsScaler, MinMaxScaler, PCA, RobustScaler, StandardScaler),
)
_LEARNT = (History, BaseRateScaler, MulticlassTemperatureScaler, PlattScaler, TemperatureScaler)
# The fields of a TrainedModel that are stored as plain descriptions.
_DESCRIBED = (
    *("model", "n_features", "classes", "threshold", "calibrator"),
    *("target_offset", "target_scale", "chunk_size", "history", "source"),
)
_log = logging.getLogger("hqnn_jax")

# Of the largest output; above what another processor's rounding does.
_TOLERANCE = 1e-4

Saved = TrainedModel | KernelClassifier


def save_model(trained: Any, path: str | os.PathLike[str]) -> None:
    """Write a `TrainedModel`, or a fitted estimator's, as one file. It replaces no file but a saved model."""
    path = replaceable(path, is_model=True)
    if isinstance(trained, KernelClassifier) and hasattr(trained, "anchors_"):
        arrays: dict[str, np.ndarray] = {}
        header = _opening(KERNEL_FORMAT) | describe_classifier(trained, arrays)
        write_archive(path, header, arrays | probe(trained))
        return
    trained = getattr(trained, "trained_model_", trained)
    if not isinstance(trained, TrainedModel):
        raise InputError(
            "save_model takes the result of train_model or a fitted estimator of hqnn_jax, and then a path; "
            f"it was given a {type(trained).__name__}."
        )
    trained.check_usable()
    if odd := [label for label in trained.classes if isinstance(describe(label), dict)]:
        raise InputError(f"The label {odd[0]!r} cannot be saved; use numbers or text as labels.")
    leaves = traverse_util.flatten_dict(trained.params)
    arrays = {f"params/{index}": np.asarray(leaf) for index, leaf in enumerate(leaves.values())}
    named: list[Any] = []
    header = {
        **_opening(FORMAT),
        "preprocess": [describe_step(step, arrays, named) for step in trained.preprocess],
        **{name: describe(getattr(trained, name), named) for name in (*_DESCRIBED, "recipe")},
        "params": list(leaves),
    }
    write_archive(path, header, arrays | probe(trained))


def load_model(path: str | os.PathLike[str], *, custom: Iterable[Any] = ()) -> Any:
    """Read what `save_model` wrote. Nothing that the file names is imported or run.

    That is a `TrainedModel`, or the `QuantumKernelClassifier` that was saved.
    Pass your own modules, encodings and transformers again in `custom`. One that was edited is refused.
    """
    path = Path(path)
    try:
        header, arrays = read_archive(path)
    except OSError as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror}.") from error
    _check_format(path, header)
    try:
        header = migrated(header, header["format_version"])
        if header["format"] == KERNEL_FORMAT:
            trained: Any = rebuild_classifier(header, arrays, (*LOADABLE, *custom))
        else:
            trained = _rebuild(header, arrays, (*LOADABLE, *_LEARNT, *custom))
            _ = trained.choices  # read now, so that damage is named here
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise DamagedFileError(f"{path} is damaged ({type(error).__name__}: {error}).") from error
    if isinstance(trained, TrainedModel):
        _check_parameters(path, trained)
    check_probes(path, trained, arrays, header)
    return trained


def _opening(kind: str) -> dict[str, Any]:
    return {"format": kind, "format_version": FORMAT_VERSION, "written_by": metadata.version("hqnn-jax")}


def _check_format(path: Path, header: Any) -> None:
    version = header.get("format_version") if isinstance(header, dict) else None
    if not isinstance(version, int) or header.get("format") not in (FORMAT, KERNEL_FORMAT):
        raise DamagedFileError(f"{path} is not a saved model; write one with save_model or `hqnn-jax fit`.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this release reads up to version {FORMAT_VERSION}; "
            "upgrade hqnn-jax."
        )


def _rebuild(header: dict[str, Any], arrays: dict[str, np.ndarray], known: tuple[Any, ...]) -> TrainedModel:
    leaves = {tuple(names): arrays[f"params/{index}"] for index, names in enumerate(header["params"])}
    trained = TrainedModel(
        **{name: rebuild(header[name], known) for name in _DESCRIBED},
        params=traverse_util.unflatten_dict(leaves),
        preprocess=tuple(rebuild_step(step, arrays, known) for step in header["preprocess"]),
    )
    try:
        return dataclasses.replace(trained, recipe=rebuild(header["recipe"], known))
    except InputError:
        # Predicting needs no loss or optimiser, so a user's own need not be passed again.
        return trained


def _check_parameters(path: Path, trained: TrainedModel) -> None:
    expected = jax.eval_shape(
        lambda: initial_variables(trained.model, jax.random.key(0), jnp.zeros((1, trained.n_features)))
    )
    shapes = [
        {names: leaf.shape for names, leaf in traverse_util.flatten_dict(tree).items()}
        for tree in (expected, trained.params)
    ]
    if differing := sorted(shapes[0].items() ^ shapes[1].items()):
        raise DamagedFileError(
            f"The parameters in {path} do not fit its {type(trained.model).__name__}, first at "
            f"{'/'.join(differing[0][0])}; the file or that class has changed since it was saved."
        )


def describe_step(
    transformer: Any, arrays: dict[str, np.ndarray], named: list[Any] | None = None
) -> dict[str, Any]:
    """A fitted transformer's settings and what it learned. Its arrays are added to `arrays`."""
    if type(transformer) is TableEncoder:
        return {"table_encoder": describe(transformer.to_state())}
    settings = transformer.get_params(deep=False)
    learnt = {name: value for name, value in vars(transformer).items() if name not in settings}
    if isinstance(transformer, ForestImportanceReducer):
        learnt.pop("forest_", None)  # The importances alone choose the columns.
    step: dict[str, Any] = {"settings": describe(transformer, named), "values": {}, "texts": {}, "arrays": {}}
    for name, value in learnt.items():
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            step["arrays"][name] = f"preprocess/{len(arrays)}"
            arrays[step["arrays"][name]] = value
        elif isinstance(value, np.ndarray) and all(isinstance(item, str) for item in value):
            step["texts"][name] = value.tolist()
        elif _is_plain(value):
            step["values"][name] = describe(value)
        else:
            raise InputError(
                f"A fitted {type(transformer).__name__} cannot be saved without pickle, as its {name} is "
                f"a {type(value).__name__}; apply that step yourself and train on its output."
            )
    return step


def rebuild_step(step: dict[str, Any], arrays: dict[str, np.ndarray], known: tuple[Any, ...]) -> Any:
    """The fitted transformer that `describe_step` saw."""
    if "table_encoder" in step:
        return TableEncoder.from_state(rebuild(step["table_encoder"], ()))
    transformer = rebuild(step["settings"], known)
    vars(transformer).update(
        {name: rebuild(value, ()) for name, value in step["values"].items()}
        | {name: np.array(texts, dtype=object) for name, texts in step["texts"].items()}
        | {name: arrays[member] for name, member in step["arrays"].items()}
    )
    return transformer


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    if isinstance(value, dict):
        return _is_plain(list(value.items()))
    return value is None or isinstance(value, bool | int | float | str | np.number | np.bool_)


def describe_classifier(classifier: KernelClassifier, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    """Its settings and what it learned. Its arrays are added to `arrays`."""
    rest: Any = copy.copy(classifier)
    steps, findings = vars(rest).pop("preprocess_"), vars(rest).pop("fit_findings_")
    if isinstance(rest.random_state, np.random.RandomState):
        rest.random_state = None  # Predicting needs only `seed_`.
    if hasattr(rest, "concentration_"):
        rest.concentration_ = list(rest.concentration_)
    return {
        "classifier": describe_step(rest, arrays),
        "preprocess": [describe_step(step, arrays) for step in steps],
        "findings": [vars(finding) for finding in findings],
    }


def rebuild_classifier(
    header: dict[str, Any], arrays: dict[str, np.ndarray], known: tuple[Any, ...]
) -> KernelClassifier:
    """The classifier that `describe_classifier` saw."""
    classifier = rebuild_step(header["classifier"], arrays, known)
    classifier.preprocess_ = tuple(rebuild_step(step, arrays, known) for step in header["preprocess"])
    classifier.fit_findings_ = Report(Finding(**finding) for finding in header["findings"])
    if hasattr(classifier, "concentration_"):
        classifier.concentration_ = Concentration(*classifier.concentration_)
    classifier.check_settings()
    if classifier.dual_coef_.shape != (len(classifier.anchors_), len(classifier.intercept_)):
        raise ValueError("its coefficients do not fit its anchors")
    return classifier


def probe(saved: Saved) -> dict[str, np.ndarray]:
    """The outputs of each part that holds code of the user's. They are empty if it refuses the rows."""
    return {name: _outputs(function, width) for name, _, function, width in _own_parts(saved)}


def check_probes(path: Path, saved: Saved, arrays: Mapping[str, np.ndarray], header: Any) -> None:
    """Raise unless the code that was passed again does what it did when the model was saved."""
    for name, own, function, width in _own_parts(saved):
        names = ", ".join(dict.fromkeys(getattr(item, "__name__", type(item).__name__) for item in own))
        if (then := arrays.get(name, np.empty(0))).size:
            forget_traces()  # The same class may read a global that has changed since.
            now = _outputs(function, width)
            limit = _TOLERANCE * np.abs(then[np.isfinite(then)]).max(initial=0)
            if now.shape != then.shape or not np.allclose(now, then, rtol=0, atol=limit, equal_nan=True):
                raise InputError(
                    f"The model in {path} was saved with other code than the {names} that you passed, and "
                    "would predict wrongly; pass that code as it was then, or train the model again."
                )
            continue
        hashes = [part["content"] for part in own_parts(header) if "content" in part]
        if not all(any(matches_old_hash(item, content) for content in hashes) for item in own):
            _log.warning(
                "%s holds nothing to check %s against; it must be the code of that time.", path, names
            )


def _own_parts(saved: Saved) -> Iterator[tuple[str, list[Any], Callable[[np.ndarray], Any], int]]:
    """The name, own objects, function and width of each. Shots and devices are left out, as they vary."""
    if isinstance(saved, KernelClassifier):
        exact: Any = copy.copy(saved)
        exact.shots = None
        parts = [("probe/model", exact, exact._kernel_scores, saved.n_columns_)]
    else:
        model: Any = saved.model
        if isinstance(getattr(model, "backend", None), Backend):
            model = model.clone(backend=Backend(noise=model.backend.noise))
        bare = dataclasses.replace(cast(TrainedModel, saved), model=model, preprocess=(), source={})
        parts, width = [("probe/model", model, bare.logits, saved.n_features)], saved.n_features
        for place, step in reversed(list(enumerate(saved.preprocess))):
            width = getattr(step, "n_features_in_", width)
            parts.append((f"probe/step{place}", step, step.transform, width))
    for name, settings, function, width in parts:
        named: list[Any] = []
        describe(settings, named)
        if own := [item for item in named if not is_library_name(item)]:
            yield name, own, function, width


def _outputs(function: Callable[[np.ndarray], Any], width: int) -> np.ndarray:
    # NumPy has frozen the draws of RandomState. The rows grow in size, and every other one is positive.
    rows = np.random.RandomState(0).normal(size=(32, width)) * np.geomspace(0.2, 4, 32)[:, None]
    rows[::2] = np.abs(rows[::2])
    for tried in (rows, rows[::2]):
        try:
            with jax.default_matmul_precision("highest"), np.errstate(all="ignore"):
                return np.asarray(function(tried.copy()), np.float64)
        except Exception:  # The user's code can refuse made-up rows in any way.
            continue
    return np.empty(0)
