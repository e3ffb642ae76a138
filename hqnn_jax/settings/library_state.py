"""The part of a library's object that defines it, without the caches and counters that using it changes."""

import dataclasses
import sys
from collections.abc import Mapping
from typing import Any

from hqnn_jax.settings.origin import TRACKED, is_installed, package_of

# Linen adds these two fields to every module; they say where it sits, not what it is.
LINEN_FIELDS = ("parent", "name")
# A simulator's own random state plays no part, since shots are drawn from the fit's key.
_DEVICE_STATE = ("_rng", "_prng_key", "_state_cache", "_debugger", "tracker", "_tracker", "_statevector")
_QNODE = ("func", "device", "diff_method", "shots", "compile_pipeline", "gradient_kwargs", "execute_kwargs")


def defining_state(value: Any) -> dict[str, Any] | None:
    """The attributes that define a Flax, JAX or PennyLane object; None for any other."""
    if _is(value, "flax.linen", "Module"):
        names = [field.name for field in dataclasses.fields(value) if field.name not in LINEN_FIELDS]
        bound = {} if value.scope is None else {"variables": value.variables}
        return {name: getattr(value, name, None) for name in names} | bound
    if _is(value, "jax", "Array") and str(value.dtype).startswith("key"):
        return {"kind": str(value.dtype), "key": sys.modules["jax"].random.key_data(value)}
    if _is(value, "pennylane.devices", "Device"):
        if is_foreign_device(value):
            return {"name": value.name, "wires": value.wires, "shots": value.shots}
        return {name: item for name, item in vars(value).items() if name not in _DEVICE_STATE}
    if _is(value, "pennylane", "QNode"):
        return {name: getattr(value, name) for name in _QNODE}
    if _is(value, "pennylane.transforms.core", "Transform"):
        return {"transform": value.tape_transform, "expand": value.expand_transform}
    if _is(value, "pennylane.wires", "Wires"):
        return {"labels": value.labels}
    if _is(value, "pennylane.operation", "Operator"):
        return {"parts": value._flatten()}
    return None


def is_foreign_device(value: Any) -> bool:
    """Whether this is a plugin's device, whose settings cannot be told from its connections and jobs."""
    if _is(value, "pennylane.devices", "LegacyDeviceFacade"):
        return True
    package = package_of(type(value))
    return _is(value, "pennylane.devices", "Device") and package not in TRACKED and is_installed(package)


def captured_settings(module: str, captured: Mapping[str, Any]) -> Mapping[str, Any]:
    """What a library's inner function captured. `qml.noise.partial_wires` keeps its last wires there."""
    if module.startswith("pennylane.noise") and "arg_params" in captured:
        arguments = {name: item for name, item in captured["arg_params"].items() if name != "wires"}
        return {**captured, "arg_params": arguments}
    return captured


def _is(value: Any, module: str, name: str) -> bool:
    # An object of a library that was never imported cannot exist, so none is imported here.
    return isinstance(value, getattr(sys.modules.get(module), name, ()))
