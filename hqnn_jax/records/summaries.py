"""Means and spreads of scores in which NaN marks a failed fit."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from hqnn_jax.findings import Finding
from hqnn_jax.records.record import Record


def mean(values: Any) -> float:
    """The mean of the values that exist."""
    known = _known(values)
    return float(known.mean()) if known.size else np.nan


def spread(values: Any) -> float:
    """The sample standard deviation of the values that exist."""
    known = _known(values)
    return float(known.std(ddof=1)) if known.size > 1 else np.nan


def fold_scores(scores: np.ndarray) -> np.ndarray:
    """A fold's score is its mean over seeds, so that tests pair folds and never seeds."""
    return np.array([mean(seeds) for seeds in scores])


def fit_facts(record: Record, dataset: str, condition: str) -> dict[str, Any]:
    """The size, failures and cost of one condition.

    A rare category can change the feature count between splits; the size is then the lower median.
    """
    fits = record.fits_of(dataset, condition).values()

    def typical(name: str) -> int | None:
        values = sorted(getattr(fit, name) for fit in fits if getattr(fit, name) is not None)
        return values[(len(values) - 1) // 2] if values else None

    return {
        "n_parameters": typical("n_parameters"),
        "n_live_parameters": typical("n_live_parameters"),
        "n_failed": sum(fit.failed for fit in fits),
        "failure": next((fit.reason for fit in fits if fit.failed), None),
        "train_seconds": sum(fit.seconds for fit in fits),
    }


def fit_findings(record: Record, dataset: str) -> Iterator[Finding]:
    """What the outer fits noticed: for each condition, the first finding of each kind and how many had it."""
    for condition in record.conditions:
        fits = record.fits_of(dataset, condition).values()
        found = [Finding(**finding) for fit in fits for finding in fit.findings]
        for code, count in Counter(finding.code for finding in found).items():
            first = next(finding for finding in found if finding.code == code)
            yield replace(first, message=f"In {count} of {len(fits)} fits of {condition!r}: {first.message}")


def _known(values: Any) -> np.ndarray:
    values = np.asarray(values, float)
    return values[~np.isnan(values)]
