"""The hash by which files of format 1 name a user's function. It is all that they say of its gates.

Only plain functions are followed, with the numbers, arrays, helpers and libraries that they read.
"""

import dis
import hashlib
import platform
import sys
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from hqnn_jax.settings.versions import TRACKED, is_library_name, package_of

_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, type(...))
_IDLE = ("NOP", "EXTENDED_ARG", "PUSH_NULL")
_LIBRARIES = TRACKED | sys.stdlib_module_names


def matches_old_hash(item: Any, content: Mapping[str, Any]) -> bool | None:
    """Whether this is the function that was saved; None where the hash cannot tell."""
    try:
        if _hash(item) == content["sha256"]:
            return True
    except (ValueError, RecursionError):
        return None
    now = {name: str(getattr(sys.modules.get(name), "__version__", "")) for name in content["versions"]}
    now["python"] = ".".join(platform.python_version_tuple()[:2])
    return False if now == content["versions"] and not content["unchecked"] else None


def _hash(value: Any) -> str:
    if type(value) in _PLAIN:
        return repr(value)
    return hashlib.sha256(",".join(map(_hash, _parts(value))).encode()).hexdigest()


def _parts(value: Any) -> list[Any]:
    if type(value) in (list, tuple):
        return [type(value).__name__, *value]
    if type(value) is dict:
        return ["dict", *value.items()]
    if isinstance(value, ModuleType) and value.__name__.partition(".")[0] in _LIBRARIES:
        return ["module", value.__name__]
    if is_library_name(value):
        by_package = package_of(value) in ("hqnn_jax", "builtins")
        return [package_of(value), value.__name__] if by_package else [value.__module__, value.__name__, None]
    if type(value) is np.ndarray and value.dtype.kind in "biufc":
        return [str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest(), []]
    if not isinstance(value, FunctionType) or _is_installed(value):
        raise ValueError(f"A {type(value).__name__} is not followed.")
    steps = list(_steps(value.__code__))
    names = {step[1] for step in steps if step[:1] in (("LOAD_GLOBAL",), ("LOAD_NAME",))}
    read = {name: value.__globals__[name] for name in sorted(names & value.__globals__.keys())}
    cells = zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
    read |= {name: cell.cell_contents for name, cell in cells}
    return [steps, (value.__defaults__, value.__kwdefaults__), read, vars(value)]


def _is_installed(function: FunctionType) -> bool:
    package = str(function.__globals__.get("__name__")).partition(".")[0]
    return package in _LIBRARIES or "-packages" in function.__code__.co_filename


def _steps(code: CodeType) -> Iterator[tuple[Any, ...]]:
    kept = [step for step in dis.get_instructions(code) if step.opname not in _IDLE]
    yield code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    for step in kept:
        action = "LOAD_ATTR" if step.opname == "LOAD_METHOD" else step.opname
        if isinstance(step.argval, CodeType):
            yield from _steps(step.argval)
        elif step.opcode in dis.hasjrel:
            yield action, bisect_left([each.offset for each in kept], step.argval)
        else:
            yield action, code.co_consts[step.arg or 0] if action == "KW_NAMES" else step.argval
