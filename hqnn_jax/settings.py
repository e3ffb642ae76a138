"""Settings objects as JSON and back, without importing or running anything that a file names."""

import dataclasses
import functools
import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from hqnn_jax.errors import InputError

# Linen adds these two fields to every module; they say where it sits, not what it is.
_LINEN_FIELDS = ("parent", "name")


def describe(value: Any, meet: Callable[[Any], None] = lambda item: None) -> Any:
    """A JSON-ready description of plain values, dataclasses, Linen modules and scikit-learn estimators.

    Any other object is described by its name alone, and must be handed to `rebuild` again.
    `meet` is called with each class, function or object that the description names.
    """
    inner = functools.partial(describe, meet=meet)
    if isinstance(value, np.generic):
        return inner(value.item())
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [inner(item) for item in value]
    if type(value) is tuple:
        return {"tuple": [inner(item) for item in value]}
    if isinstance(value, Mapping):
        return {"mapping": [[inner(key), inner(item)] for key, item in value.items()]}
    if isinstance(value, functools.partial):
        return {"partial": inner([value.func, value.args, value.keywords])}
    if not inspect.isclass(value) and hasattr(value, "__array__"):
        return {"array": inner(np.asarray(value).tolist())}
    arguments = _arguments(value)
    meet(value if arguments is None else type(value))
    if arguments is None:
        return {"object": _name(value)}
    return {"class": _name(type(value)), "arguments": {k: inner(v) for k, v in arguments.items()}}


def rebuild(description: Any, known: Iterable[Any]) -> Any:
    """The object that `describe` saw. Only the classes, functions and objects in `known` are used."""
    by_name = {_name(item): item for item in known}

    def look_up(name: str) -> Any:
        if name not in by_name:
            raise InputError(
                f"These settings use {name!r}, which is not part of hqnn_jax and is never imported on a "
                f"file's word; pass it again from Python, as custom=[{name}]."
            )
        return by_name[name]

    def build(node: Any) -> Any:
        match node:
            case list():
                return [build(item) for item in node]
            case {"float": text}:
                return float(text)
            case {"tuple": items}:
                return tuple(build(items))
            case {"mapping": pairs}:
                return dict(build(pairs))
            case {"array": items}:
                return np.asarray(build(items))
            case {"partial": parts}:
                function, positional, keywords = build(parts)
                return functools.partial(function, *positional, **keywords)
            case {"object": name}:
                return look_up(name)
            case {"class": name, "arguments": arguments}:
                return look_up(name)(**{key: build(item) for key, item in arguments.items()})
        return node

    return build(description)


def _arguments(value: Any) -> dict[str, Any] | None:
    if inspect.isclass(value):
        return None
    if hasattr(value, "get_params"):
        return dict(value.get_params(deep=False))
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value) if field.init]
        skipped = _LINEN_FIELDS if "parent" in names else ()
        return {name: getattr(value, name) for name in names if name not in skipped}
    return None


def _name(value: Any) -> str:
    return str(getattr(value, "__name__", type(value).__name__))
