"""One condition's scores as a row of a result, and the ranking of such rows. NaN marks a failed fit."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from hqnn_jax.findings import Finding
from hqnn_jax.records.record import Record
from hqnn_jax.records.scores import MetricLike, get_metric
from hqnn_jax.tables import Table

Row = dict[str, Any]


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


def scores_that_ran(
    record: Record, dataset: str, condition: str, metric: MetricLike, swept: str | None = None
) -> np.ndarray:
    """The (splits, seeds) test scores, without the splits and seeds that were not asked of this condition."""
    n_splits, n_seeds = record.extent(dataset, condition)
    return record.condition_scores(dataset, condition, metric, swept=swept)[:n_splits, :n_seeds]


def score_row(record: Record, dataset: str, condition: str, metric: MetricLike) -> Row:
    """What every result says of one condition on one dataset."""
    data, (n_splits, n_seeds) = record.datasets[dataset], record.extent(dataset, condition)
    scores, name = scores_that_ran(record, dataset, condition, metric), get_metric(data.task, metric).name
    columns = score_columns(name, scores)
    return {
        "dataset": dataset,
        "model": condition,
        "n_samples": len(data.y),
        "n_positives": int(data.y.sum()) if data.task == "binary" else None,
        "n_splits": n_splits,
        "n_folds": n_splits,
        "n_seeds": n_seeds,
        **fit_facts(record, dataset, condition),
        "metric": name,
        "mean": columns[f"{name}_mean"],
        "std": columns[f"{name}_std"],
        "fold_scores": columns[f"fold_{name}"],
        **columns,
    }


def score_columns(name: str, scores: np.ndarray) -> Row:
    """The summaries of (splits, seeds) scores, under keys that hold the metric's name."""
    folds = fold_scores(scores)
    return {
        f"{name}_mean": mean(folds),
        f"{name}_std": spread(folds),
        f"{name}_seed_std": mean([spread(seeds) for seeds in scores]),
        f"fold_{name}": folds.tolist(),
    }


def further_scores(record: Record, dataset: str, condition: str, metrics: Iterable[MetricLike]) -> Row:
    """`score_columns` for each of these metrics."""
    row: Row = {}
    for metric in metrics:
        name = get_metric(record.datasets[dataset].task, metric).name
        row |= score_columns(name, scores_that_ran(record, dataset, condition, metric))
    return row


def fit_scores(record: Record, metric: MetricLike) -> Table:
    """One row for each scored fit, in the form that `judge` reads."""
    name = get_metric(None, metric).name
    rows = [
        {"dataset": key.dataset, "model": key.condition, "split": key.split, "seed": key.seed}
        | {"score": record.fit_score(key, metric), "metric": name}
        for dataset in record.datasets
        for condition in record.conditions
        for key in record.fits_of(dataset, condition)
    ]
    return Table(
        "fit_scores", "Each fit's test score", rows, {key: key for key in rows[0] if key != "metric"}
    )


def fit_facts(record: Record, dataset: str, condition: str) -> Row:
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


def failure_sentence(row: Row) -> str:
    return f"{row['n_failed']} of the fits of {row['model']} failed, the first because: {row['failure']}."


def ranked_row(record: Record, condition: str, metric: str) -> Row:
    """For a record of one dataset. One failed fit voids the scores, as the others are no fair sample."""
    [dataset] = record.datasets
    row = score_row(record, dataset, condition, metric)
    if row["n_failed"]:
        reason = f"{row['n_failed']} of {row['n_splits'] * row['n_seeds']} fits failed: {row['failure']}"
    elif np.isnan(row["mean"]):
        reason = f"its {get_metric(None, metric).label} is undefined on every fold"
    else:
        return row | {"skipped": None}
    return unscored(condition, reason) | {name: row[name] for name in ("n_parameters", "train_seconds")}


def unscored(model: str, reason: str | None) -> Row:
    """The row of a model that has no rank."""
    scores = {"mean": np.nan, "std": np.nan, "fold_scores": []}
    return {"model": model, **scores, "skipped": reason, "n_parameters": None, "train_seconds": 0.0}


def best_first(rows: Iterable[Row], metric: str) -> list[Row]:
    """The scored rows with their `rank`, which ties share, and then the others with none."""
    rows, sign = list(rows), get_metric(None, metric).sign
    scored = sorted((row for row in rows if not np.isnan(row["mean"])), key=lambda row: -sign * row["mean"])
    ranks: dict[float, int] = {}
    for place, row in enumerate(scored, 1):
        ranks.setdefault(row["mean"], place)
    ordered = scored + [row for row in rows if np.isnan(row["mean"])]
    return [{"rank": ranks.get(row["mean"]), **row} for row in ordered]


def count_used_rows(record: Record) -> int:
    """Of a record's one dataset. After subsampling, the splits use fewer rows than it has."""
    [data] = record.datasets.values()
    return len(np.unique(np.concatenate([part for split in data.splits for part in split])))


def ranking_title(record: Record, metric: str) -> str:
    [(name, data)] = record.datasets.items()
    return f"{name}: {count_used_rows(record):,} rows, {len(data.splits)} folds; {heading(metric)}"


def heading(metric: MetricLike) -> str:
    found = get_metric(None, metric)
    return found.label + ("" if found.higher_is_better else " (lower is better)")


def _known(values: Any) -> np.ndarray:
    values = np.asarray(values, float)
    return values[~np.isnan(values)]
