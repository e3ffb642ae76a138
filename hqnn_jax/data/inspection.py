"""What in a dataset would bias a comparison."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from hqnn_jax.data.columns.cells import MISSING, Notation, as_argument
from hqnn_jax.data.columns.names import category_key, folded, listed, quoted
from hqnn_jax.data.columns.table import pooled_columns, table_of
from hqnn_jax.data.dataset import Dataset, identical_rows
from hqnn_jax.data.remedies import errors_without_flags, without_flags
from hqnn_jax.findings import Finding, Report

_FEWEST_IDS = 20  # in fewer rows, anything can be all distinct
_ID_WORDS = {"id", "uuid", "guid", "index", "idx", "key", "identifier", "no", "nr", "number", "code"}
_DATE_WORDS = {"date", "datetime", "timestamp"}
# Names that say that a number is a count or a measurement, however it is spread or sorted.
_QUANTITY = re.compile(
    r"\b(?:(?:number|no|nr) of|since|until|per|count|total|amount|price|cost|value|salary|income|wage"
    r"|revenue|sales|balance|population|age|weight|height|score|days|hours?)\b"
)
_WORD_ENDING_IN_ID = re.compile(r"(?:aid|acid|bid|[ao]lid|[lq]uid|[aio]pid|oid|[gb]rid|[ou]mid|covid)$")
_LONGEST_CYCLE = 60  # hours, days and weeks count up and start again
_TEN_YEARS = 3653
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\\.?"
_DATE = re.compile(
    rf"(?:\d{{4}}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(?:\d\d){{1,2}}|(?:19|20)\d\d-[01]\d"
    rf"|(?:\d\d?\.?[ -])?{_MONTH}[ -](?:\d\d?, )?(?:\d\d){{1,2}})(?:[ T]\d\d?:\d\d.*)?",
    re.IGNORECASE,
)


def inspect_dataset(dataset: Dataset) -> Report:
    """Warn of duplicate rows, and of columns that are an ID or a date, give the label away or never vary.

    The codes are DUPLICATE_ROWS, ID_COLUMN, DATE_COLUMN, LABEL_LEAK and CONSTANT_COLUMNS.
    """
    return Report([*_duplicates(dataset), *_leaks(dataset), *_bookkeeping(dataset), *_constants(dataset)])


def inspect_frame(X: Any, y: np.ndarray, task: str) -> Report:
    """The notes and warnings that a file would get, for rows and labels that go straight to a model."""
    table = table_of(X)
    with errors_without_flags():
        typed, notes = table.typed(list(table.cells.columns), Notation(), categorical=[])
    notes += pooled_columns(typed)
    if task != "regression":
        labels, y = np.unique(y, return_inverse=True)
        notes += _doubtful_labels([label for label in labels.tolist() if isinstance(label, str)])
    findings = inspect_dataset(Dataset("X", typed, y, task, (), "y"))
    return Report(map(without_flags, [*notes, *findings]))


def _doubtful_labels(labels: list[str]) -> Iterator[Finding]:
    """A file's labels would be merged or dropped, but scikit-learn expects a class for each value."""
    keys = Counter(map(category_key, labels))
    doubtful = [label for label in labels if keys[category_key(label)] > 1 or folded(label) in MISSING]
    if doubtful:
        message = f"These labels may be gaps or misspellings, but each is a class: {listed(doubtful)}."
        remedy = "Spell each label one way, and leave out rows that have none."
        yield Finding("DOUBTFUL_LABELS", "warning", message, remedy, doubtful)


def _duplicates(dataset: Dataset) -> Iterator[Finding]:
    twins = identical_rows(dataset.X)
    sizes = np.bincount(twins)
    repeats = len(twins) - len(sizes)
    if not repeats:
        return
    if dataset.groups is not None:
        some_group = np.empty(len(sizes), dtype=dataset.groups.dtype)
        some_group[twins] = dataset.groups
        if np.array_equal(some_group[twins], dataset.groups):
            return
    yield Finding(
        "DUPLICATE_ROWS",
        "warning",
        f"{repeats:,} of {len(twins):,} rows are duplicates of an earlier row's features (one occurs "
        f"{sizes.max():,} times), so a model can be tested on rows that it was fitted on.",
        "Pass --keep-duplicates-together to keep them in one fold.",
        {"duplicates": repeats, "distinct": len(sizes), "most_copies": int(sizes.max())},
    )


def _leaks(dataset: Dataset) -> Iterator[Finding]:
    measure, bar = "balanced accuracy", NEAR_PERFECT
    if dataset.task == "regression":
        measure, bar = "rank correlation", NEAR_PERFECT_CORRELATION
    for name, score in single_column_scores(dataset).items():
        if score >= bar:
            yield Finding(
                "LABEL_LEAK",
                "warning",
                f"Column {name!r} alone predicts the label almost perfectly ({measure} {score:.3f}), "
                "so it may be a copy or a consequence of it.",
                f"Unless it is known before the label is, pass --drop {as_argument(name)}.",
                {"column": name, "score": score},
            )


def _bookkeeping(dataset: Dataset) -> Iterator[Finding]:
    for name, column in dataset.X.items():
        flag = as_argument(name)
        words = [word.casefold() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
        if isinstance(column.dtype, pd.CategoricalDtype):
            is_date, is_id = _text_kind(column, words)
        else:
            is_date, is_id = _number_kind(column.to_numpy(), words)
        if is_date:
            message = (
                f"Column {name!r} looks like a date, and random folds let a model learn from the future."
            )
            remedy = f"Pass --time {flag} for forward folds, or --drop {flag}."
            yield Finding("DATE_COLUMN", "warning", message, remedy, {"column": name})
        elif is_id:
            message = f"Column {name!r} looks like an ID, which can give away how the rows were collected."
            remedy = f"Pass --drop {flag}, or --group {flag} if rows with one ID belong together."
            yield Finding("ID_COLUMN", "warning", message, remedy, {"column": name})


def _text_kind(column: pd.Series, words: list[str]) -> tuple[bool, bool]:
    sample = column.cat.categories[:: max(1, len(column.cat.categories) // 100)]
    is_date = sum(bool(_DATE.fullmatch(text)) for text in sample) > 0.8 * len(sample)
    distinct = column.nunique()
    return is_date, distinct >= _FEWEST_IDS and (
        distinct > 0.5 * column.count() or _named(words, {"id", "uuid"})
    )


def _number_kind(values: np.ndarray, words: list[str]) -> tuple[bool, bool]:
    values = values[~np.isnan(values)]
    if len(values) < _FEWEST_IDS or np.ptp(values) < 2:
        return False, False
    if _names_a_quantity(words):
        return False, False
    steps = np.diff(values)
    ordered = bool((steps >= 0).all() or (steps <= 0).all())
    whole = bool((values == np.round(values)).all())
    is_id = whole and _are_serial_numbers(values, steps, ordered, words)
    named = _named(words, _DATE_WORDS) or (words == ["time"] and ordered)
    return named or (whole and not is_id and _are_day_numbers(values)), is_id


def _are_serial_numbers(values: np.ndarray, steps: np.ndarray, ordered: bool, words: list[str]) -> bool:
    low, high, distinct = values.min(), values.max(), len(pd.unique(values))
    if distinct < _FEWEST_IDS:
        return False
    counts_up = (steps == 1).mean() > 0.5 and (distinct > _LONGEST_CYCLE or 2 * distinct > len(values))
    if counts_up or _named(words, {"id"}):
        return True
    if distinct < len(values):
        return False
    name = "".join(words)
    if _named(words, _ID_WORDS) or (name.endswith("id") and not _WORD_ENDING_IN_ID.search(name)):
        return True
    one_length = low >= 1e6 and len(f"{low:.0f}") == len(f"{high:.0f}")
    return bool(high - low < 2 * distinct or ((ordered or one_length) and _evenly_spread(values)))


def _evenly_spread(values: np.ndarray) -> bool:
    """Serial numbers and days fill their range, while measurements are often round and thin out at an end."""
    first, third = np.quantile(values, [0.25, 0.75])
    return bool(third - first > np.ptp(values) / 3 and (values % 10).any())


def _are_day_numbers(values: np.ndarray) -> bool:
    """Dates written like 20240131, or up to ten years of a spreadsheet's day numbers, from 2000 to 2040."""
    low, high = values.min(), values.max()
    if low > 19000100 and high < 21000000:
        return bool((values % 100 <= 31).all() and (values // 100 % 100 <= 12).all())
    return bool(low >= 36526 and high <= 51501 and high - low <= _TEN_YEARS and _evenly_spread(values))


def _names_a_quantity(words: list[str]) -> bool:
    if words[-2:] == ["to", "date"]:
        return True
    return bool(_QUANTITY.search(" ".join(words))) and words[-1] not in (*_ID_WORDS, *_DATE_WORDS)


def _named(words: list[str], telling: set[str]) -> bool:
    return bool(words) and (words[0] in telling or words[-1] in telling)


def _constants(dataset: Dataset) -> Iterator[Finding]:
    names = [name for name, column in dataset.X.items() if _is_constant(column)]
    if names:
        subject = f"Column {names[0]!r} is" if len(names) == 1 else f"Columns {listed(names)} are"
        yield Finding(
            "CONSTANT_COLUMNS",
            "warning",
            f"{subject} constant or empty, which adds weights that learn nothing.",
            "Leave such columns out with --drop.",
            {"columns": names},
        )


def _is_constant(column: pd.Series) -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return bool(np.ptp(column.cat.codes.to_numpy().astype(int)) == 0)
    values = column.to_numpy()
    return not np.fmin.reduce(values) < np.fmax.reduce(values)


# The best honest column among the public tables in the tests reaches 0.93.
NEAR_PERFECT = 0.95
NEAR_PERFECT_CORRELATION = 0.99
_MOST_ROWS = 20_000  # of each class: enough for three digits, and it bounds the sorting
_FEWEST_ROWS = 5  # with fewer in a class, some column separates it by luck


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
