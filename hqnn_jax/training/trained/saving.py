"""Trained models as single files that hold no code."""

import dataclasses
import os
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from sklearn.decomposition import PCA
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

from hqnn_jax.data import AngleScaler, ForestImportanceReducer, PCAReducer
from hqnn_jax.errors import InputError
from hqnn_jax.evaluation import MulticlassTemperatureScaler, PlattScaler, TemperatureScaler
from hqnn_jax.kernels.classifier import KernelClassifier, RBFKernelClassifier
from hqnn_jax.kernels.quantum_classifier import QuantumKernelClassifier
from hqnn_jax.models import SETTINGS_CLASSES, NNXModel
from hqnn_jax.records.metric import Metric
from hqnn_jax.settings import describe, rebuild
from hqnn_jax.storage import DamagedFileError, read_archive, write_archive
from hqnn_jax.training.core.update import initial_variables
from hqnn_jax.training.natural_gradient import NaturalGradient
from hqnn_jax.training.recipe import Recipe
from hqnn_jax.training.spsa import SPSA
from hqnn_jax.training.trained.fitted_steps import describe_step, rebuild_step
from hqnn_jax.training.trained.kernel_files import describe_classifier, rebuild_classifier
from hqnn_jax.training.trained.model import History, TrainedModel

FORMAT = "hqnn_jax.model"
KERNEL_FORMAT = "hqnn_jax.kernel_classifier"
FORMAT_VERSION = 1

# The settings that a saved model may name. The catalogue of records and experiment files adds to them.
LOADABLE = (
    *(*SETTINGS_CLASSES, NNXModel, Recipe, SPSA, NaturalGradient, Metric),
    *(QuantumKernelClassifier, RBFKernelClassifier),
    *(AngleScaler, ForestImportanceReducer, PCAReducer),
    *(MaxAbsScaler, MinMaxScaler, PCA, RobustScaler, StandardScaler),
)
_LEARNT = (History, MulticlassTemperatureScaler, PlattScaler, TemperatureScaler)
# The fields of a TrainedModel that are stored as plain descriptions.
_DESCRIBED = (
    *("model", "n_features", "classes", "threshold", "calibrator"),
    *("target_offset", "target_scale", "chunk_size", "history", "source"),
)


def save_model(trained: Any, path: str | os.PathLike[str]) -> None:
    """Write a `TrainedModel`, or a fitted estimator's, as one file. It is whole or absent."""
    if isinstance(trained, KernelClassifier) and hasattr(trained, "anchors_"):
        arrays: dict[str, np.ndarray] = {}
        write_archive(Path(path), _opening(KERNEL_FORMAT) | describe_classifier(trained, arrays), arrays)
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
    header = {
        **_opening(FORMAT),
        **{name: describe(getattr(trained, name)) for name in (*_DESCRIBED, "recipe")},
        "params": list(leaves),
        "preprocess": [describe_step(step, arrays) for step in trained.preprocess],
    }
    write_archive(Path(path), header, arrays)


def load_model(path: str | os.PathLike[str], *, custom: Iterable[Any] = ()) -> Any:
    """Read what `save_model` wrote. Nothing that the file names is imported or run.

    That is a `TrainedModel`, or the `QuantumKernelClassifier` that was saved.
    Pass your own modules, encodings and transformers again in `custom`.
    """
    path = Path(path)
    try:
        header, arrays = read_archive(path)
    except OSError as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror}.") from error
    _check_format(path, header)
    try:
        if header["format"] == KERNEL_FORMAT:
            return rebuild_classifier(header, arrays, (*LOADABLE, *custom))
        trained = _rebuild(header, arrays, (*LOADABLE, *_LEARNT, *custom))
        _ = trained.choices  # read now, so that damage is named here
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise DamagedFileError(f"{path} is damaged ({type(error).__name__}: {error}).") from error
    _check_parameters(path, trained)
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
