"""What a dataset holds, and what in it only its owner can judge."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from hqnn_jax.data.columns.cells import as_argument
from hqnn_jax.data.columns.names import listed, quoted
from hqnn_jax.data.dataset import Dataset
from hqnn_jax.data.roles import CHOICES
from hqnn_jax.findings import Finding, Report

# The best honest column among the public tables in the tests reaches 0.93.
NEAR_PERFECT = 0.95
NEAR_PERFECT_CORRELATION = 0.99
_MOST_ROWS = 20_000  # of each class: enough for three digits, and it bounds the sorting
_FEWEST_ROWS = 5  # with fewer in a class, some column separates it by luck
_MOST_LINES = 40
_WIDEST_NAME = 40


def inspect_dataset(dataset: Dataset, *, has_options: bool = True) -> Report:
    """What loading did against leaks, and the features that predict the label almost alone or never vary.

    Without `has_options`, no remedy names a flag.
    """
    settled = [note for note in dataset.notes if note.code in CHOICES]
    return Report([*settled, *_leaks(dataset, has_options), *_constants(dataset)])


def all_findings(dataset: Dataset, *, has_options: bool = True) -> Report:
    """The notes on reading a dataset, and then those of `inspect_dataset`."""
    read = [note for note in dataset.notes if note.code not in CHOICES]
    return Report([*read, *inspect_dataset(dataset, has_options=has_options)])


def _leaks(dataset: Dataset, has_options: bool) -> Iterator[Finding]:
    measure, bar = "balanced accuracy", NEAR_PERFECT
    if dataset.task == "regression":
        measure, bar = "rank correlation", NEAR_PERFECT_CORRELATION
    if dataset.copies is not None:
        # Any column would predict the label of a copy.
        dataset = dataset.take(np.unique(dataset.copies, return_index=True)[1])
    for name, score in single_column_scores(dataset).items():
        if score >= bar:
            remedy = f"pass --drop {as_argument(name)}" if has_options else "leave the column out of X"
            yield Finding(
                "LABEL_LEAK",
                "warning",
                f"Column {name!r} alone predicts the label almost perfectly ({measure} {score:.3f}), "
                "so it may be a copy or a consequence of it.",
                f"Unless it is known before the label is, {remedy}.",
                {"column": name, "score": score},
            )


def _constants(dataset: Dataset) -> Iterator[Finding]:
    names = [name for name, column in dataset.X.items() if _is_constant(column)]
    if names:
        subject = f"Column {names[0]!r} is" if len(names) == 1 else f"Columns {listed(names)} are"
        message = f"{subject} constant or empty, so models learn nothing there."
        yield Finding("CONSTANT_COLUMNS", "info", message, value={"columns": names})


def _is_constant(column: pd.Series) -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return bool(np.ptp(column.cat.codes.to_numpy().astype(int)) == 0)
    values = column.to_numpy()
    return not np.fmin.reduce(values) < np.fmax.reduce(values)


def single_column_scores(dataset: Dataset) -> dict[str, float]:
    """Each column's balanced accuracy under a one-column rule, or its rank correlation for regression."""
    regression = dataset.task == "regression"
    strata = (
        np.zeros(dataset.n_samples, dtype=int) if regression else np.unique(dataset.y, return_inverse=True)[1]
    )
    sizes = np.bincount(strata)
    if sizes.min() < _FEWEST_ROWS or (len(sizes) < 2 and not regression):
        return {}
    rows = np.flatnonzero(np.random.default_rng(0).random(len(strata)) < _MOST_ROWS / sizes[strata])
    y = pd.Series(dataset.y[rows]).rank().to_numpy() if regression else strata[rows]
    scores = {}
    for name, column in dataset.X.items():
        numeric = not isinstance(column.dtype, pd.CategoricalDtype)
        values = (column if numeric else column.cat.codes).to_numpy()[rows]
        if regression:
            scores[name] = _rank_correlation(values, y) if numeric else 0.0
        else:
            scores[name] = _balanced_accuracy(np.unique(values, return_inverse=True)[1], y, ordered=numeric)
    return scores


def _balanced_accuracy(levels: np.ndarray, y: np.ndarray, *, ordered: bool) -> float:
    """The better of a lookup table over the column's values and, for two classes, a threshold on them."""
    sizes = np.bincount(y)
    n_levels = levels.max() + 1
    if n_levels * len(sizes) > 10_000_000:
        return 0.0
    counts = np.bincount(levels * len(sizes) + y, minlength=n_levels * len(sizes)).reshape(n_levels, -1)
    shares = counts / sizes
    # A value that occurs once predicts nothing, or an ID would score perfectly.
    winners = shares.argmax(axis=1)
    hits = counts[np.arange(n_levels), winners]
    lookup = float(np.sum(np.where(hits > 1, hits, 0) / sizes[winners]) / len(sizes))
    if 4 * n_levels > len(y):
        lookup = 0.0
    if not ordered or len(sizes) > 2:
        return lookup
    return max(lookup, 0.5 + float(np.abs(np.cumsum(shares[:, 1] - shares[:, 0])).max()) / 2)


def _rank_correlation(values: np.ndarray, y_ranks: np.ndarray) -> float:
    present = ~np.isnan(values)
    if present.mean() < 0.5 or np.ptp(values[present]) == 0 or np.ptp(y_ranks[present]) == 0:
        return 0.0
    return abs(float(np.corrcoef(pd.Series(values[present]).rank(), y_ranks[present])[0, 1]))


def summarise(dataset: Dataset) -> dict[str, Any]:
    """Plain values only. `n_features` counts the columns before encoding."""
    counts = np.bincount(dataset.y).tolist() if dataset.classes else []
    return {
        "name": dataset.name,
        "n_samples": dataset.n_samples,
        "n_features": dataset.n_features,
        "n_positives": dataset.n_positives,
        "n_groups": None if dataset.groups is None else len(np.unique(dataset.groups)),
        "task": dataset.task,
        "target": dataset.target,
        "positive": dataset.classes[1] if dataset.task == "binary" else None,
        "classes": [{"label": label, "count": n} for label, n in zip(dataset.classes, counts, strict=True)],
        "sha256": dataset.sha256,
        "content_sha256": dataset.content_sha256,
        "columns": [_column(name, values) for name, values in dataset.X.items()],
    }


def summary_text(summary: dict[str, Any]) -> str:
    """The counts, then one line for each of the first columns."""
    rows, columns = summary["n_samples"], summary["columns"]
    kinds = [column["kind"] for column in columns]
    classes = [f"{quoted(c['label'])}: {c['count']:,} ({c['count'] / rows:.2%})" for c in summary["classes"]]
    facts = {
        "dataset": summary["name"],
        "rows": f"{rows:,}" + (f" in {summary['n_groups']:,} groups" if summary["n_groups"] else ""),
        "features": f"{len(kinds):,} ({kinds.count('number'):,} numeric, {kinds.count('category'):,} "
        "categorical)",
        "target": f"{quoted(summary['target'])} ({summary['task']})",
        "classes": ", ".join(classes[:10]) + (", ..." if len(classes) > 10 else ""),
        "sha256": summary["sha256"],
    }
    lines = [f"{key:<10}{value}" for key, value in facts.items() if value]
    shown = columns[:_MOST_LINES]
    names = [" ".join(column["name"].split())[:_WIDEST_NAME] for column in shown]
    width = max(map(len, [*names, "column"]))
    lines += ["", f"{'column':<{width}}  {'missing':>7}  values"]
    lines += [
        f"{name:<{width}}  {c['n_missing']:>7,}  {_values(c)}" for name, c in zip(names, shown, strict=True)
    ]
    if len(columns) > len(shown):
        lines.append(f"and {len(columns) - len(shown):,} more columns, which --json lists")
    return "\n".join(lines)


def _column(name: str, values: pd.Series) -> dict[str, Any]:
    common = {"name": name, "n_missing": int(values.isna().sum())}
    if isinstance(values.dtype, pd.CategoricalDtype):
        counts = values.value_counts()
        counts = counts[counts > 0]
        return {
            **common,
            "kind": "category",
            "n_categories": len(counts),
            "most_frequent": list(counts.index[:3]),
        }
    return {**common, "kind": "number", "min": float(values.min()), "max": float(values.max())}


def _values(column: dict[str, Any]) -> str:
    if column["kind"] == "number":
        return "none" if np.isnan(column["min"]) else f"{column['min']:g} to {column['max']:g}"
    rest = column["n_categories"] - len(column["most_frequent"])
    return (listed(column["most_frequent"]) or "none") + (f" and {rest:,} more" if rest else "")
