"""What a result was computed on."""

import json
import os
import platform
from typing import Any

import jax
import jax.numpy as jnp

from hqnn_jax.errors import InputError
from hqnn_jax.settings.versions import package_versions
from hqnn_jax.storage import to_json


class Fingerprint(dict[str, Any]):
    """A JSON-ready mapping that prints as text for an appendix."""

    def __str__(self) -> str:
        entries = {**self, **self["packages"]}
        shown = {name: value for name, value in entries.items() if name != "packages" and value is not None}
        width = max(map(len, shown))
        return "\n".join(f"{name:{width}}  {value}" for name, value in shown.items())


def fingerprint(seed: int | None = None, **extra: Any) -> Fingerprint:
    """Versions, platform, accelerator and precision, with `seed` and whatever else you name.

    It holds no host name, user name or path, so it is safe to publish.

    >>> found = fingerprint(seed=7, dataset="churn")
    >>> found["seed"], found["dataset"], found["precision"]
    (7, 'churn', 'float32')
    """
    found = {
        "python": platform.python_version(),
        "platform": platform.platform(),
        "cpu_count": os.cpu_count(),
        "backend": jax.default_backend(),
        "accelerator": jax.devices()[0].device_kind,
        "n_devices": jax.device_count(),
        "precision": jnp.result_type(float).name,
        "packages": package_versions(),
        "seed": seed,
    }
    if taken := sorted(found.keys() & extra.keys()):
        raise InputError(f"The fingerprint has its own entry {taken[0]!r}; give yours another name.")
    return Fingerprint(json.loads(to_json(found | extra)))
