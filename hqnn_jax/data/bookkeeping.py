"""Columns that say nothing about a case: row numbers, IDs, the dates of events, and copies of the label.

A column's name and its values both count. Where they leave doubt, it stays a feature.
"""

import re
from typing import Literal

import numpy as np
import pandas as pd

from hqnn_jax.data.copies import numbers_of

Role = Literal["row number", "ID", "date", "label"]

FEWEST_ROWS = 20  # in fewer, anything can be all distinct or match the label
_FEWEST_DATES = 12  # ten forward folds need so many
_MANY_VALUES = 30
_LONGEST_CYCLE = 60  # hours, days and weeks count up and start again
_YEAR = 365.25

_ID = r"(?:id|ids|pid|uid|uuid|guid|identifier|mrn)"
_NUMBER = rf"(?:{_ID}|index|idx|key|no|nr|num|nbr|number|code|unnamed)"
_OWNER = (
    r"(?:patient|case|subject|subj|participant|person|individual|respondent|customer|cust|client|user|member|account"
    r"|employee|student|speaker|household|family|donor|animal|device|machine|session)"
)
# Codes that many unrelated rows share.
_KIND = re.compile(
    r"\b(?:region|state|country|county|province|city|district|area|zip|postal|type|kind|category|class"
    r"|status|level|channel|diagnosis|occupation|industry|language|brand)\b"
)
# Counts and measurements, however they are spread or sorted.
_QUANTITY = re.compile(
    r"\b(?:(?:number|no|nr) of|to date|since|until|per|diff|count|total|amount|price|cost|value|salary|income"
    r"|wage|revenue|sales|balance|population|age|weight|height|score|days|hours?)\b"
    rf"(?!.*\b(?:{_NUMBER}|date|datetime|timestamp)$)"
)
_BIRTH = re.compile(r"birth|\b(?:born|dob|bday|bdate|geb|d o b)\b|geburt|naissance|nacimiento|nasci")
_WORD_ENDING_IN_ID = re.compile(r"(?:aid|acid|bid|[ao]lid|[lq]uid|[aio]pid|oid|[gb]rid|[ou]mid|covid)$")
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\\.?"
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?:\d{{4}}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(?:\d\d){{1,2}}|(?:19|20)\d\d-[01]\d"
    rf"|(?:\d\d?\.?[ -])?{_MONTH}[ -](?:\d\d?, )?(?:\d\d){{1,2}})(?:[ T]\d\d?:\d\d.*)?",
    re.IGNORECASE,
)


def role_of(name: str, X: pd.DataFrame) -> Role | None:
    """What a column is, unless it is a feature. `X` holds no row twice. Only an "ID" has repeated values."""
    column, words = X[name], " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)).casefold()
    if isinstance(column.dtype, pd.CategoricalDtype):
        role = _role_of_text(column.cat.remove_unused_categories(), words)
    elif _QUANTITY.search(words):
        return None
    else:
        # pandas and R write their row numbers first, without a name.
        is_index = name == "column_1" and not X.columns[-1].startswith("column_")
        role = _role_of_numbers(column.dropna().to_numpy(), "unnamed" if is_index else words)
    if role == "date":
        # A date that many rows lack, such as that of a death, is not the time of each row.
        is_event = column.nunique() >= _FEWEST_DATES and column.count() >= 0.9 * len(X)
        return role if is_event and not _BIRTH.search(words) and not _spans_a_lifetime(column) else None
    if role is None and not _KIND.search(words) and _unites_similar_rows(name, X, words):
        return "ID"
    return "row number" if role == "ID" and column.nunique() == column.count() else role


def recodes(column: pd.Series, labels: np.ndarray, *, is_quantity: bool) -> bool:
    """Whether the column and the labels stand one to one. One that merely predicts them well does not."""
    values, filled = numbers_of(column), column.notna().to_numpy()
    if _one_to_one(values, labels):
        return True
    if 2 * filled.sum() < len(column):
        return False
    values, labels = values[filled], labels[filled]
    if not filled.all() and _one_to_one(values, labels):
        return True
    if not is_quantity or isinstance(column.dtype, pd.CategoricalDtype):
        return False
    # In another unit, rounding makes some neighbours equal, but puts no two in the other order.
    counts = len(np.unique(values)), len(np.unique(labels))
    steps = (np.diff(turned[np.lexsort([turned, values])]) for turned in (labels, -labels))
    return 2 * min(counts) > max(counts) > 2 and any((step >= 0).all() for step in steps)


def _one_to_one(values: np.ndarray, labels: np.ndarray) -> bool:
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    # Any two columns without repeats stand one to one.
    return 1 < len(distinct) <= len(values) / 4 and np.array_equal(codes, pd.factorize(labels)[0])


def _role_of_text(column: pd.Series, words: str) -> Role | None:
    texts = column.cat.categories
    sample = texts[:: max(1, len(texts) // 100)]
    if sum(bool(_DATE.fullmatch(text)) for text in sample) > 0.8 * len(sample):
        return "date"
    # Such as P001 and P002, or hashes.
    shapes = {re.sub(r"[\da-f-]{16,}|\d+", "0", text) for text in sample}
    is_numbered = len(shapes) == 1 and "0" in shapes.pop()
    if _is_named_id(words, column.value_counts().to_numpy(), is_numbered):
        return "ID"
    if len(texts) >= FEWEST_ROWS and len(texts) > 0.9 * len(column):
        return "row number"  # two people can share a name
    is_id = len(texts) >= _MANY_VALUES and (
        2 * len(texts) > len(column) or (is_numbered and len(texts) >= 50)
    )
    return "ID" if is_id and not _KIND.search(words) else None


def _role_of_numbers(values: np.ndarray, words: str) -> Role | None:
    if len(values) < FEWEST_ROWS or np.ptp(values) < 2:
        return None
    steps = np.diff(values)
    if re.search(r"\b(?:date|datetime|timestamp)$|^(?:date|timestamp)\b", words) or (
        words in ("time", "day") and (steps >= 0).all()
    ):
        return "date"
    if re.search(r"\b(?:time|ts|epoch|unix|created|updated|at)\b", words) and _are_unix_times(values):
        return "date"
    if (values != np.round(values)).any():
        return None
    counts = pd.Series(values).value_counts().to_numpy()
    if _is_named_id(words, counts, is_numbered=True):
        return "ID"
    if len(counts) >= FEWEST_ROWS and _number_the_rows(values, len(counts), words):
        return "row number"
    return "date" if _are_day_numbers(values) else None


def _is_named_id(words: str, counts: np.ndarray, is_numbered: bool) -> bool:
    if re.fullmatch(rf"(?:.* )?{_OWNER} ?{_NUMBER}|{_ID} {_OWNER}", words):
        return len(counts) >= 5
    if re.fullmatch(rf"{_OWNER}(?: name)?", words):
        return len(counts) >= (10 if is_numbered else FEWEST_ROWS)
    is_code = _KIND.search(words) or 5 * counts.max(initial=0) > counts.sum()
    return bool(re.search(rf"^{_ID}\b|\b{_ID}$", words)) and len(counts) >= FEWEST_ROWS and not is_code


def _number_the_rows(values: np.ndarray, n_distinct: int, words: str) -> bool:
    mostly_distinct = 2 * n_distinct > len(values)
    if (np.abs(np.diff(values)) == 1).mean() > 0.5 and (n_distinct > _LONGEST_CYCLE or mostly_distinct):
        # A measurement that moves slowly steps both ways.
        return bool(abs(np.sign(np.diff(values)).mean()) > 0.5)
    if n_distinct < len(values):
        return words == "unnamed" and mostly_distinct
    if re.search(rf"^{_NUMBER}\b|\b{_NUMBER}$|id$", words) and not _WORD_ENDING_IN_ID.search(words):
        return True
    # So many measurements in so small a range would repeat.
    is_dense = np.ptp(values) < n_distinct * min(max(n_distinct / 24, 1), 10)
    one_length = values.min() >= 1e7 and len(f"{values.min():.0f}") == len(f"{values.max():.0f}")
    has_one_step = not np.ptp(np.diff(np.sort(values)))
    return bool(is_dense or has_one_step or (one_length and _evenly_spread(values)))


def _unites_similar_rows(name: str, X: pd.DataFrame, words: str) -> bool:
    """An ID by any name: rows of one value are much more alike than rows of neighbouring values."""
    values = numbers_of(X[name])
    if not (values == np.round(values)).all():
        return False
    counts = pd.Series(values).value_counts().to_numpy()
    # A patient's height repeats in each visit too, but heights leave gaps.
    has_gaps = np.ptp(values) > 1.2 * len(counts) and not re.search(r" (?:no|nr|number|key)$", words)
    if len(counts) < _MANY_VALUES or has_gaps or 10 * counts.max() > len(X):
        return False
    order = np.lexsort([np.random.default_rng(0).random(len(X)), values])
    same = np.diff(values[order]) == 0
    if same.sum() < _MANY_VALUES:
        return False
    alike = []
    for _, other in X.iloc[:, :30].select_dtypes("number").drop(columns=name, errors="ignore").items():
        steps = np.nan_to_num(np.abs(np.diff(other.to_numpy()[order])))
        if steps.any():
            alike.append(steps[same].mean() < 0.5 * steps[~same].mean())
    return sum(alike) >= max(2, 0.6 * len(alike))


def _evenly_spread(values: np.ndarray) -> bool:
    """Serial numbers and days fill their range, while measurements are often round and thin out at an end."""
    first, third = np.quantile(values, [0.25, 0.75])
    return bool(third - first > np.ptp(values) / 3 and (values % 10).any())


def _are_day_numbers(values: np.ndarray) -> bool:
    """Dates written like 20240131, or up to ten years of a spreadsheet's day numbers, from 2000 to 2040."""
    low, high = values.min(), values.max()
    if low > 19000100 and high < 21000000:
        return bool((values % 100 <= 31).all() and (values // 100 % 100 <= 12).all())
    return bool(low >= 36526 and high <= 51501 and high - low <= 10 * _YEAR and _evenly_spread(values))


def _are_unix_times(values: np.ndarray) -> bool:
    """Seconds or milliseconds since 1970, from 1990 to 2040."""
    return any(6.3e8 * unit < values.min() and values.max() < 2.2e9 * unit for unit in (1, 1000))


def _spans_a_lifetime(column: pd.Series) -> bool:
    """Birth dates by any name: they cover decades, in no order."""
    texts = column.dropna().iloc[:: max(1, len(column) // 500)].astype(str)
    years = texts.str.extract(r"\b((?:19|20)\d\d)(?:\d{4})?\b")[0].dropna().astype(int)
    in_order = years.is_monotonic_increasing or years.is_monotonic_decreasing
    return bool(2 * len(years) > len(texts) and years.max() - years.min() >= 30 and not in_order)
