"""Does a small quantum layer earn its parameters?

The names below load on first use, so that importing the package loads neither JAX nor PennyLane.
"""

import importlib
from typing import Any

_HOMES = {
    "Condition": "experiments",
    "Experiment": "experiments",
    "Folds": "data",
    "InputError": "errors",
    "Tuning": "experiments",
    "baseline": "experiments",
    "curve": "experiments",
    "decide": "experiments",
    "explain": "explanation",
    "fit_from": "experiments",
    "judge": "verdicts.from_scores",
    "load_dataset": "data",
    "load_record": "records.loading",
    "prepare_folds": "experiments",
    "progress": "watching",
    "rerun_benchmark": "experiments",
    "run": "experiments",
    "run_benchmark": "experiments",
    "search": "experiments",
}
_PACKAGES = (
    *("circuits", "data", "diagnostics", "estimators", "evaluation", "export"),
    *("experiments", "explanation", "kernels", "models", "reporting", "training", "watching"),
)

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("hqnn-jax")
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in _PACKAGES:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_PACKAGES]
