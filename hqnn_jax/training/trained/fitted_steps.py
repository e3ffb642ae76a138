"""Fitted scikit-learn transformers as JSON and plain arrays, and back."""

from typing import Any

import numpy as np

from hqnn_jax.data import ForestImportanceReducer, TableEncoder
from hqnn_jax.errors import InputError
from hqnn_jax.settings import describe, rebuild


def describe_step(transformer: Any, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    """A fitted transformer's settings and what it learned. Its arrays are added to `arrays`."""
    if type(transformer) is TableEncoder:
        return {"table_encoder": describe(transformer.to_state())}
    settings = transformer.get_params(deep=False)
    learnt = {name: value for name, value in vars(transformer).items() if name not in settings}
    if isinstance(transformer, ForestImportanceReducer):
        learnt.pop("forest_", None)  # The importances alone choose the columns.
    step: dict[str, Any] = {"settings": describe(transformer), "values": {}, "texts": {}, "arrays": {}}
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
