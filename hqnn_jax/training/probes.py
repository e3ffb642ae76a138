"""What the user's code in a model gives on fixed rows. A saved model keeps that, to notice an edit."""

import copy
import dataclasses
import logging
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, cast

import jax
import numpy as np

from hqnn_jax.circuits import Backend
from hqnn_jax.errors import InputError
from hqnn_jax.kernels.classifier import KernelClassifier
from hqnn_jax.settings.description import describe, own_parts
from hqnn_jax.settings.old_hash import matches_old_hash
from hqnn_jax.settings.versions import is_library_name
from hqnn_jax.simulation.bounded_jit import forget_traces
from hqnn_jax.training.model import TrainedModel

_log = logging.getLogger("hqnn_jax")

# Of the largest output; above what another processor's rounding does.
_TOLERANCE = 1e-4

Saved = TrainedModel | KernelClassifier


def probe(saved: Saved) -> dict[str, np.ndarray]:
    """The outputs of each part that holds code of the user's. They are empty if it refuses the rows."""
    return {name: _outputs(function, width) for name, _, function, width in _own_parts(saved)}


def check_probes(path: Path, saved: Saved, arrays: Mapping[str, np.ndarray], header: Any) -> None:
    """Raise unless the code that was passed again does what it did when the model was saved."""
    for name, own, function, width in _own_parts(saved):
        names = ", ".join(dict.fromkeys(getattr(item, "__name__", type(item).__name__) for item in own))
        if (then := arrays.get(name, np.empty(0))).size:
            forget_traces()  # The same class may read a global that has changed since.
            now, limit = (
                _outputs(function, width),
                _TOLERANCE * np.abs(then[np.isfinite(then)]).max(initial=0),
            )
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
