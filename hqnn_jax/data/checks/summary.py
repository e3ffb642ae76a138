"""A dataset's size, classes and columns, for JSON and for people."""

from typing import Any

import numpy as np
import pandas as pd

from hqnn_jax.data.columns.names import listed, quoted
from hqnn_jax.data.dataset import Dataset

_MOST_LINES = 40
_WIDEST_NAME = 40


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
