"""Settings objects as JSON and back, without importing or running anything that a file names."""

import dataclasses
import functools
import inspect
import json
import logging
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from hqnn_jax.errors import InputError
from hqnn_jax.settings.content import hash_content
from hqnn_jax.settings.library_state import LINEN_FIELDS, defining_state
from hqnn_jax.settings.origin import TRACKED, is_library_name, package_of

_log = logging.getLogger("hqnn_jax")

# What scikit-learn's `clone` carries over besides the parameters.
_CLONED = ("_sklearn_output_config", "_metadata_request")


def describe(value: Any, meet: Callable[[Any], None] = lambda item: None) -> Any:
    """A JSON-ready description of plain values, dataclasses, Linen modules and scikit-learn estimators.

    Any other object is described by its name and a hash of its content, and must be handed to `rebuild`
    again. A class of the user's own has such a hash too.
    `meet` is called with each class, function or object that the description names.
    """
    inner = functools.partial(describe, meet=meet)
    if isinstance(value, np.generic):
        return inner(value.item())
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if isinstance(value, bool | int | float | str) and type(value) not in (bool, int, float, str):
        return json.loads(json.dumps(value))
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
    if not inspect.isclass(value) and hasattr(value, "__array__") and defining_state(value) is None:
        return {"array": inner(np.asarray(value).tolist())}
    arguments = _arguments(value)
    meet(value if arguments is None else type(value))
    if arguments is None:
        return {"object": _name(value), **_origin(value)}
    described = {"class": _name(type(value)), **_origin(type(value))}
    if state := _state_beyond_arguments(value):
        described["state"] = hash_content(state)._asdict()
    return described | {"arguments": {name: inner(item) for name, item in arguments.items()}}


def without_content(description: Any) -> Any:
    """The description by names alone, as version 0.1.0 wrote it."""
    match description:
        case list():
            return [without_content(item) for item in description]
        case {"class": str(name), "arguments": dict(arguments)}:
            return {"class": name, "arguments": {k: without_content(v) for k, v in arguments.items()}}
        case {"object": str(name)}:
            return {"object": name}
        case dict():
            return {key: without_content(item) for key, item in description.items()}
    return description


def rebuild(description: Any, known: Iterable[Any]) -> Any:
    """The object that `describe` saw. Only the classes, functions and objects in `known` are used."""
    known = list(known)
    for item in [item for item in known if dataclasses.is_dataclass(item) and not inspect.isclass(item)]:
        describe(item, known.append)  # A circuit or a model stands for the functions that it holds.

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
                return _look_up(name, node, known)
            case {"class": name, "arguments": arguments}:
                return _look_up(name, node, known)(**{key: build(item) for key, item in arguments.items()})
        return node

    return build(description)


def _look_up(name: str, node: Mapping[str, Any], known: list[Any]) -> Any:
    """A name alone is not enough: a user's class may be called MLP, and every lambda has the same name."""
    namesakes = [item for item in reversed(known) if _name(item) == name]
    if "content" in node:
        hashed = [(item, content) for item in namesakes if (content := _origin(item).get("content"))]
        namesakes = [item for item, content in hashed if content["sha256"] == node["content"]["sha256"]]
        if hashed and not namesakes:
            _log.warning("The %r that you passed has other code or values than the one that was saved.", name)
            namesakes = [item for item, _ in hashed]
    elif "package" in node:
        namesakes = [item for item in namesakes if package_of(item) == node["package"]]
    if not namesakes:
        raise InputError(
            f"These settings use a {name!r} that is not part of hqnn_jax, and code that a file names is "
            f"never imported; pass it again from Python, as custom=[{name}]. On the command line, give a "
            "circuit with --circuit FILE.py:NAME."
        )
    return namesakes[0]


def _origin(item: Any) -> dict[str, Any]:
    package = package_of(item)
    if package in TRACKED and is_library_name(item):
        return {"package": package}
    return {"package": package, "content": hash_content(item)._asdict()}


def _state_beyond_arguments(value: Any) -> dict[str, Any]:
    """What a fit's copy of an estimator keeps. One that copies itself, as a frozen one does, may keep all."""
    state = getattr(value, "__dict__", {})
    copier = getattr(type(value), "__sklearn_clone__", None)
    if copier is not None and copier.__qualname__ != "BaseEstimator.__sklearn_clone__":
        return dict(state)
    return {name: state[name] for name in _CLONED if name in state}


def _arguments(value: Any) -> dict[str, Any] | None:
    if inspect.isclass(value):
        return None
    if hasattr(value, "get_params"):
        return dict(value.get_params(deep=False))
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value) if field.init]
        skipped = LINEN_FIELDS if "parent" in names else ()
        return {name: getattr(value, name) for name in names if name not in skipped}
    return None


def _name(value: Any) -> str:
    return str(getattr(value, "__name__", type(value).__name__))
