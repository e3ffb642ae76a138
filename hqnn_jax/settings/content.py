"""A hash of what an object holds and does, equal in every process that builds it the same way."""

import contextlib
import functools
import hashlib
import inspect
import platform
import sys
from collections.abc import Mapping
from pathlib import Path
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from hqnn_jax.settings.bytecode import Code, read_code
from hqnn_jax.settings.library_state import captured_settings, defining_state, is_foreign_device
from hqnn_jax.settings.origin import TRACKED, is_installed, is_library_name, package_of

_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, type(...))
_READS_OUTSIDE = frozenset(
    {"open", "environ", "getenv", "load", "loadtxt", "genfromtxt", "read_csv", "read_text", "read_bytes"}
    | {"eval", "exec", "globals"}
)
# Written into a class by abc, dataclasses and Flax.
_CLASS_BOOKKEEPING = ("_abc_impl", "__repr__", "__eq__", "__hash__", "__setattr__", "__delattr__", "parent")
_MOST_OBJECTS = 200_000


class Content(NamedTuple):
    """The hash, the versions that it depends on, and what it could not take in."""

    sha256: str
    versions: dict[str, str]
    unchecked: list[str]


def hash_content(value: Any) -> Content:
    """Follow code, closures, defaults, globals and attributes. No function of the user's is called."""
    reader = _Reader()
    try:
        digest = reader.hash(value)
    except RecursionError:
        return Content("", {}, ["it holds too many objects"])
    return Content(digest, dict(sorted(reader.versions.items())), sorted(reader.unchecked))


class _Reader:
    def __init__(self) -> None:
        self.versions: dict[str, str] = {}
        self.unchecked: set[str] = set()
        # Each object is kept, so that no other can take over its id.
        self._seen: dict[int, tuple[Any, str]] = {}

    def hash(self, value: Any) -> str:
        if type(value) in _PLAIN:
            return repr(value)
        if id(value) not in self._seen:
            if len(self._seen) > _MOST_OBJECTS:
                raise RecursionError
            self._seen[id(value)] = value, f"<cycle {type(value).__name__}>"
            text = ",".join(map(self.hash, self._parts(value)))
            self._seen[id(value)] = value, hashlib.sha256(text.encode()).hexdigest()
        return self._seen[id(value)][1]

    def _parts(self, value: Any) -> list[Any]:
        if type(value) in (list, tuple):
            return [type(value).__name__, *value]
        if type(value) in (set, frozenset):
            return ["set", *sorted(map(self.hash, value))]
        if type(value) is dict:
            return ["dict", *value.items()]
        if isinstance(value, ModuleType):
            if not is_installed(value.__name__):
                self.unchecked.add(f"it holds the whole module {value.__name__}")
            return ["module", value.__name__]
        if is_library_name(value):
            return self._library_name(value.__module__, value.__name__)
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, property):
            return [value.fget]
        if isinstance(value, functools.cached_property):
            return [value.func]
        try:
            return self._instance(value)
        except RecursionError:
            raise
        except Exception:
            # Locks, open files and connections each refuse to be copied in their own way.
            self.unchecked.add(f"it holds a {type(value).__name__}")
            return [type(value)]

    def _library_name(self, module: str, name: str) -> list[Any]:
        package = module.partition(".")[0]
        if package == "hqnn_jax" or package in sys.stdlib_module_names:
            return [package, name]
        self.versions[package] = str(getattr(sys.modules.get(package), "__version__", ""))
        # Users install their own packages again and again under one version.
        file = None if package in TRACKED else getattr(sys.modules.get(module), "__file__", None)
        return [module, name, file and hashlib.sha256(Path(file).read_bytes()).hexdigest()]

    def _class(self, cls: type) -> list[Any]:
        if is_installed(cls.__module__):
            return [*self._library_name(cls.__module__, cls.__qualname__), cls.__bases__]
        members = {
            name: item
            for name, item in sorted(vars(cls).items())
            if name not in _CLASS_BOOKKEEPING and (callable(item) or not name.startswith("__"))
        }
        return [cls.__name__, cls.__bases__, self._settled(members, _code_of_methods(cls))]

    def _function(self, function: FunctionType) -> list[Any]:
        compiled, module = function.__code__, str(function.__globals__.get("__name__", ""))
        if "__create_fn__" in compiled.co_qualname:
            return ["written by dataclasses", function.__defaults__]
        captured = {}
        for name, cell in zip(compiled.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # The variable has no value yet.
                captured[name] = cell.cell_contents
        defaults = function.__defaults__, function.__kwdefaults__
        if is_installed(module):
            named = self._library_name(module, compiled.co_qualname)
            return [*named, defaults, captured_settings(module, captured)]
        code = read_code(compiled)
        self.versions["python"] = ".".join(platform.python_version_tuple()[:2])
        self.unchecked.update(f"it calls {n}" for n in _READS_OUTSIDE & (code.globals | code.attributes))
        self.unchecked.update(f"it imports {name}" for name in code.imports if not is_installed(name))
        read = {
            name: function.__globals__[name] for name in sorted(code.globals & function.__globals__.keys())
        }
        return [
            code.steps,
            defaults,
            self._settled(read | captured, code),
            self._settled(vars(function), code),
        ]

    def _settled(self, values: Mapping[str, Any], code: Code, inside: tuple[Any, ...] = ()) -> dict[str, Any]:
        """`values` without those that `code` changes. A user's module stands for what `code` reads of it."""
        settled = {}
        for name, value in values.items():
            if code.changes(name, value):
                self.unchecked.add(f"it changes {name} as it runs")
            elif not isinstance(value, ModuleType) or is_installed(value.__name__):
                settled[name] = value
            elif value not in inside:
                read = {key: vars(value)[key] for key in sorted(code.attributes & vars(value).keys())}
                settled[name] = self._settled(read, code, (*inside, value))
        return settled

    def _instance(self, value: Any) -> list[Any]:
        if is_foreign_device(value):
            self.unchecked.add(f"the settings of the device {value.name} cannot be read")
        if (state := defining_state(value)) is not None:
            return [type(value), self._settled(state, _code_of_methods(type(value)))]
        if hasattr(value, "__array__"):
            array = np.asarray(value)
            cells = array.tolist() if array.dtype.hasobject else _hash_cells(array)
            labels = [getattr(value, name, None) for name in ("columns", "index") if hasattr(value, "iloc")]
            return [str(array.dtype), array.shape, cells, labels]
        if isinstance(value, Mapping) and is_installed(type(value).__module__):
            return [type(value), *value.items()]
        if hasattr(value, "__wrapped__") and package_of(type(value)) in ("jaxlib", "functools", "builtins"):
            return [type(value), value.__wrapped__]
        # What `copy` and `pickle` would take of it. Nothing is pickled.
        reduced = value.__reduce_ex__(4)
        if isinstance(reduced, str):
            return [type(value), reduced]
        make, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
        if isinstance(state, dict):
            state = self._settled(dict(sorted(state.items())), _code_of_methods(type(value)))
        return [make, arguments, state, list(items or ()), list(pairs or ())]


def _hash_cells(array: np.ndarray) -> str:
    # The bytes between the fields of a structured array hold anything.
    columns = [array[name] for name in array.dtype.names] if array.dtype.names else [array]
    return "".join(hashlib.sha256(column.tobytes()).hexdigest() for column in columns)


def _code_of_methods(cls: type) -> Code:
    """The code of the user's own methods, other than those that set an object up."""
    methods = (
        inspect.unwrap(item)
        for base in cls.__mro__
        if not is_installed(base.__module__)
        for name, item in vars(base).items()
        if isinstance(item, FunctionType) and name not in ("__init__", "__post_init__")
    )
    return read_code(*(method.__code__ for method in methods if isinstance(method, FunctionType)))
