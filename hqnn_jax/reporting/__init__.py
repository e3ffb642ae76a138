"""Plots, table exports and the HTML report.

The names load on first use, so that an export needs no matplotlib and a watched run's page no JAX.
"""

import importlib
from typing import Any

_HOMES = {
    "export_tables": "selection",
    "plot_agreement": "plots.circuits",
    "plot_confusion_matrix": "plots.fits",
    "plot_critical_difference": "plots.differences",
    "plot_curve": "plots.scores",
    "plot_differences": "plots.differences",
    "plot_efficiency": "plots.scores",
    "plot_fold_scores": "plots.scores",
    "plot_learning_curves": "plots.fits",
    "plot_noise_sweep": "plots.scores",
    "plot_paired_scores": "plots.scores",
    "plot_precision_recall": "plots.fits",
    "plot_qubit_sweep": "plots.scores",
    "plot_reliability": "plots.fits",
    "plot_routing": "plots.circuits",
    "write_report": "writing",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
