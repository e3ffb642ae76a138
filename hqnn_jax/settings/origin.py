"""Whether a class or function is a library's, known by name and version, or the user's, known by content."""

import functools
import importlib.util
import site
import sys
from pathlib import Path
from typing import Any

# A record lists the versions of these, so their code need not be read.
TRACKED = frozenset(
    {"hqnn_jax", "jax", "jaxlib", "flax", "optax", "pennylane", "pennylane_lightning"}
    | {"numpy", "scipy", "sklearn", "imblearn", "pandas", "builtins"}
)


def package_of(item: Any) -> str:
    """The top-level package that defines a class, a function, or an object's class."""
    return str(getattr(item, "__module__", None) or type(item).__module__).partition(".")[0]


def is_installed(module: str) -> bool:
    """Whether a module belongs to Python or to an installed package, and so has a version."""
    package = module.partition(".")[0]
    if package in TRACKED or package in sys.stdlib_module_names:
        return True
    if package in sys.modules:
        file = getattr(sys.modules[package], "__file__", None)
    else:
        file = getattr(importlib.util.find_spec(package), "origin", None) if package else None
    return file is not None and _in_site_packages(file)


def is_library_name(item: Any) -> bool:
    """Whether an installed module offers this very object under its own name."""
    module, name = getattr(item, "__module__", None), getattr(item, "__name__", None)
    if not (isinstance(module, str) and isinstance(name, str) and module in sys.modules):
        return False
    return vars(sys.modules[module]).get(name) is item and is_installed(module)


@functools.lru_cache(maxsize=256)
def _in_site_packages(file: str) -> bool:
    return any(map(Path(file).is_relative_to, [*site.getsitepackages(), site.getusersitepackages()]))
