"""Settings objects as JSON and back, without importing or running anything that a file names.

A library's class or function is known by its package and name. Of any other object a description holds
only the name and the mark "own": what it does is checked by running it, not by reading it.
"""

import dataclasses
import functools
import inspect
import json
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from hqnn_jax.errors import InputError
from hqnn_jax.settings.old_hash import matches_old_hash
from hqnn_jax.settings.versions import is_library_name, package_of

# Linen adds these two fields to every module; they say where it sits, not what it is.
_LINEN_FIELDS = ("parent", "name")
# What scikit-learn's `clone` carries over besides the parameters.
_CLONED = ("_sklearn_output_config", "_metadata_request")
# It follows from the other settings, and is long.
_DERIVED = "Route"

Behaviour = Callable[[Any], str]


def describe(value: Any, named: list[Any] | None = None, behaviour: Behaviour = lambda item: "") -> Any:
    """A JSON-ready description of plain values, dataclasses, Linen modules and scikit-learn estimators.

    Args:
        value: Any other object in it must be handed to `rebuild` again.
        named: Gains each class, function or object that is named. Those that share a name are numbered.
        behaviour: Gives the digest of what a settings object does, if its arguments do not say all.
    """
    named = [] if named is None else named
    inner = functools.partial(describe, named=named, behaviour=behaviour)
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
    if _is_array(value):
        return {"array": inner(np.asarray(value).tolist())}
    arguments = _arguments(value)
    if arguments is None:
        return {"object": _name(value), **_origin(value, named)}
    described = {"class": _name(type(value)), **_origin(type(value), named)}
    if _has_hidden_state(value):
        described["state"] = True
    if digest := behaviour(value):
        described["behaviour"] = digest
    return described | {"arguments": {name: inner(item) for name, item in arguments.items()}}


def own_parts(description: Any) -> Iterator[Mapping[str, Any]]:
    """The parts of a description, or of any JSON that holds some, that their settings do not determine."""
    match description:
        case {"object": str(), "own": True}:
            yield description
        case {"class": str(), "arguments": dict(arguments)}:
            if "own" in description or "state" in description:
                yield description
            yield from own_parts(list(arguments.values()))
        case dict():
            yield from own_parts(list(description.values()))
        case list():
            for item in description:
                yield from own_parts(item)


def as_call(described: Any) -> str:
    """Settings, as `describe` gave them, written like the Python that made them."""
    match described:
        case {"class": name} if name == _DERIVED:
            return f"{name}(...)"
        case {"class": name, "arguments": arguments}:
            given = (f"{key}={as_call(value)}" for key, value in arguments.items() if value is not None)
            return f"{name}({', '.join(given)})"
        case {"mapping": pairs}:
            return "{" + ", ".join(f"{as_call(key)}: {as_call(value)}" for key, value in pairs) + "}"
        case {"object": text} | {"float": text}:
            return str(text)
        case {"tuple": items} | {"array": items} | {"partial": items}:
            return as_call(items)
        case list():
            return f"[{', '.join(map(as_call, described))}]"
    return repr(described)


def differences(descriptions: Sequence[Any]) -> list[dict[str, str]]:
    """For each description, its settings that the others do not all share, by their innermost names.

    >>> differences([{"class": "MLP", "arguments": {"hidden": h, "dropout": 0}} for h in (4, 8)])
    [{'hidden': '4'}, {'hidden': '8'}]
    """

    def leaves(node: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
        if isinstance(node, dict) and "arguments" in node and node["class"] != _DERIVED:
            yield path, node["class"]
            for name, item in node["arguments"].items():
                yield from leaves(item, (*path, name))
        elif any(map(_holds_settings, _items(node))):
            for place, item in enumerate(_items(node)):
                yield from leaves(item, (*path[:-1], str(place), path[-1]))
        else:
            yield path, node if isinstance(node, str) else as_call(node)

    every = [dict(leaves(each, ("model",))) for each in descriptions]
    # What only one class has is told by the name of that class.
    varies = {path for own in every for path in own if len({o.get(path, own[path]) for o in every}) > 1}
    return [{path[-1]: text for path, text in own.items() if path in varies} for own in every]


def _items(node: Any) -> list[Any]:
    return node if isinstance(node, list) else node.get("tuple", []) if isinstance(node, dict) else []


def _holds_settings(node: Any) -> bool:
    return (isinstance(node, dict) and "arguments" in node) or any(map(_holds_settings, _items(node)))


def rebuild(description: Any, known: Iterable[Any]) -> Any:
    """The object that `describe` saw. Only the classes, functions and objects in `known` are used."""
    offered: list[Any] = []
    for item in known:
        _add_once(offered, item)
        if dataclasses.is_dataclass(item) and not inspect.isclass(item):
            describe(item, offered)  # A circuit or a model stands for the functions that it holds.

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
                return _look_up(name, node, offered)
            case {"class": name, "arguments": arguments}:
                return _look_up(name, node, offered)(**{key: build(item) for key, item in arguments.items()})
        return node

    return build(description)


def _look_up(name: str, node: Mapping[str, Any], known: list[Any]) -> Any:
    """A name alone is not enough: a user's class may be called MLP, and every lambda has the same name."""
    namesakes = [item for item in known if _name(item) == name]
    if "package" not in node:
        namesakes = namesakes[-1:]  # The first release named no package.
    elif "own" in node:
        namesakes = [item for item in namesakes if not is_library_name(item)]
    else:
        namesakes = [item for item in namesakes if package_of(item) == node["package"]]
    if not namesakes:
        raise InputError(
            f"These settings use a {name!r} that is not part of hqnn_jax, and code that a file names is "
            f"never imported; pass it again from Python, as custom=[{name}]. On the command line, give a "
            "circuit with --circuit FILE.py:NAME."
        )
    if "content" in node:
        verdicts = [(item, matches_old_hash(item, node["content"])) for item in namesakes]
        namesakes = [item for item, same in verdicts if same] or [i for i, same in verdicts if same is None]
        if not namesakes:
            raise InputError(
                f"The {name!r} that you passed has other code or values than the one that was saved; "
                "pass it as it was then, or train again."
            )
    return namesakes[min(node.get("number", 0), len(namesakes) - 1)]


def _origin(item: Any, named: list[Any]) -> dict[str, Any]:
    place = _add_once(named, item)
    if is_library_name(item):
        return {"package": package_of(item)}
    number = sum(_name(other) == _name(item) and not is_library_name(other) for other in named[:place])
    return {"package": package_of(item), "own": True} | ({"number": number} if number else {})


def _add_once(items: list[Any], item: Any) -> int:
    """The item's place. Some objects, such as PennyLane's noise models, raise when they are compared."""
    for place, other in enumerate(items):
        if other is item or (inspect.ismethod(item) and inspect.ismethod(other) and item == other):
            return place
    items.append(item)
    return len(items) - 1


def _is_array(value: Any) -> bool:
    is_key = str(getattr(value, "dtype", "")).startswith("key")
    is_wires = isinstance(value, getattr(sys.modules.get("pennylane.wires"), "Wires", ()))
    return hasattr(value, "__array__") and not (inspect.isclass(value) or is_key or is_wires)


def _has_hidden_state(value: Any) -> bool:
    """Whether a fit's copy of an estimator keeps more than its parameters, as that of a frozen one does."""
    copier = getattr(type(value), "__sklearn_clone__", None)
    copies_itself = copier is not None and copier.__qualname__ != "BaseEstimator.__sklearn_clone__"
    return copies_itself or any(name in getattr(value, "__dict__", ()) for name in _CLONED)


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
