"""The versions of the packages that a result depends on, read without importing them."""

from importlib import metadata

_PACKAGES = (
    *("hqnn-jax", "jax", "jaxlib", "flax", "optax", "pennylane", "pennylane-lightning"),
    *("numpy", "scipy", "scikit-learn", "imbalanced-learn", "pandas"),
)


def package_versions() -> dict[str, str | None]:
    """None stands for a package that is not installed."""
    return {name: _version(name) for name in _PACKAGES}


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None
