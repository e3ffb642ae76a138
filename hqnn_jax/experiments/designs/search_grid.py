"""The axes of a search, and the configurations that they span."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from pennylane.operation import Operator

from hqnn_jax.circuits import CircuitFunction
from hqnn_jax.circuits.circuit import with_settings
from hqnn_jax.errors import InputError, check_choice, check_count
from hqnn_jax.experiments.spec.experiment import Condition
from hqnn_jax.experiments.spec.grid import grid_size, sample_grid

MAX_CONFIGURATIONS = 5_000

_OWNERS = {
    "circuit": ("n_qubits", "n_layers", "encoding", "entangler", "readout"),
    "recipe": ("lr", "batch_size", "max_epochs", "weight_decay", "loss", "class_weight", "focal_gamma"),
    "backend": ("diff_method", "shots"),
}
AXES = tuple(itertools.chain(*_OWNERS.values()))

Settings = dict[str, Any]


def configurations(
    base: Condition, axes: Mapping[str, Any], max_configs: int | None, seed: int
) -> tuple[list[Settings], int]:
    """Every combination of the axes' values, or a seeded sample of them, and the size of the whole grid."""
    for axis in axes:
        check_choice("axis", axis, AXES)
        if (
            isinstance(base.learner.circuit, CircuitFunction)
            and axis in _OWNERS["circuit"]
            and axis != "readout"
        ):
            raise InputError(
                f"A CircuitFunction fixes its own gates and size, so {axis} cannot vary; to compare several "
                "circuits, make each a condition of an Experiment."
            )
    if max_configs is not None:
        check_count("max_configs", max_configs)
    # A fixed order of axes keeps the sample and the record the same however the call was written.
    offered = {axis: _listed(axis, axes[axis]) for axis in AXES if axis in axes}
    _check_size(offered, max_configs)
    offered = {axis: _distinct(base, axis, values) for axis, values in offered.items()}
    size = grid_size(offered)
    return sample_grid(offered, max_configs or size, seed), size


def configured(base: Condition, settings: Mapping[str, Any]) -> Condition:
    """`base` with each setting put in its place: the circuit, the backend or the recipe."""
    parts = {owner: {k: v for k, v in settings.items() if k in axes} for owner, axes in _OWNERS.items()}
    model = base.learner
    circuit, backend = (
        with_settings(model.circuit, **parts["circuit"]),
        replace(model.backend, **parts["backend"]),
    )
    return replace(
        base,
        learner=model.clone(circuit=circuit, backend=backend),
        recipe=replace(base.recipe, **parts["recipe"]),
    )


def plain(value: Any) -> Any:
    """An axis's value as a row shows it. A function of the user's is shown by its name."""
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if hasattr(value, "tolist"):
        return value.tolist()
    function = getattr(value, "apply", value)
    return str(getattr(function, "__name__", type(function).__name__))


def _listed(axis: str, given: Any) -> list[Any]:
    given = given.tolist() if isinstance(given, np.ndarray | np.generic) else given
    if isinstance(given, str | Mapping | Operator) or not isinstance(given, Iterable):
        return [given]
    values = list(itertools.islice(given, MAX_CONFIGURATIONS + 1))
    if not 0 < len(values) <= MAX_CONFIGURATIONS:
        found = "more" if values else "none"
        raise InputError(f"An axis takes 1 to {MAX_CONFIGURATIONS:,} values, and {axis} has {found}.")
    # A set's order differs between processes, and would reorder a resumed run.
    return sorted(values, key=repr) if isinstance(given, set | frozenset) else values


def _check_size(offered: Mapping[str, list[Any]], max_configs: int | None) -> None:
    size = grid_size(offered)
    if min(size, max_configs or size) > MAX_CONFIGURATIONS:
        factors = " × ".join(f"{len(values)} {axis}" for axis, values in offered.items() if len(values) > 1)
        raise InputError(
            f"This grid has {size:,} configurations ({factors}) and the limit is {MAX_CONFIGURATIONS:,}; "
            "offer fewer values, or take a sample with max_configs=100 (--max-configs)."
        )


def _distinct(base: Condition, axis: str, values: list[Any]) -> list[Any]:
    """Check each value, and drop those that repeat another, such as class_weight "none" beside None."""
    owner = next(owner for owner, axes in _OWNERS.items() if axis in axes)
    original = base.recipe if owner == "recipe" else getattr(base.learner, owner)
    kept: dict[Any, Any] = {}
    for value in values:
        value = value.item() if isinstance(value, np.generic) else value
        changed: Any = (with_settings if owner == "circuit" else replace)(original, **{axis: value})
        # An operator is kept as text, which a table can show.
        kept.setdefault(
            changed, changed.readout if axis == "readout" and not isinstance(value, str) else value
        )
    return list(kept.values())
