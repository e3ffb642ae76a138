"""The packages whose versions a record lists, and whose code is therefore known by its name."""

import sys
from collections.abc import Mapping
from importlib import metadata
from typing import Any

_PACKAGES = (
    *("hqnn-jax", "jax", "jaxlib", "flax", "optax", "pennylane", "pennylane-lightning"),
    *("numpy", "scipy", "scikit-learn", "imbalanced-learn", "pandas"),
)
_IMPORTED_AS = {"scikit-learn": "sklearn", "imbalanced-learn": "imblearn"}
TRACKED = frozenset({"builtins", *(_IMPORTED_AS.get(name, name).replace("-", "_") for name in _PACKAGES)})


def package_versions() -> dict[str, str | None]:
    """None stands for a package that is not installed. None is imported."""
    return {name: _version(name) for name in _PACKAGES}


def changed_packages(environment: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    """{package: (then, now)} for each version that differs from this process's."""
    now = package_versions()
    return {
        name: (then, now.get(name)) for name, then in environment["packages"].items() if then != now.get(name)
    }


def package_of(item: Any) -> str:
    """The top-level package that defines a class, a function, or an object's class."""
    return str(getattr(item, "__module__", None) or type(item).__module__).partition(".")[0]


def is_library_name(item: Any) -> bool:
    """Whether one of those packages offers this very object under its own name."""
    module, name = getattr(item, "__module__", None), getattr(item, "__name__", None)
    if not (isinstance(module, str) and isinstance(name, str) and module in sys.modules):
        return False
    return package_of(item) in TRACKED and vars(sys.modules[module]).get(name) is item


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None
