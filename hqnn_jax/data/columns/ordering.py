"""The columns that steer splitting: groups that stay together, times that order the rows, and given parts."""

import dataclasses
import re
import warnings

import numpy as np
import pandas as pd

from hqnn_jax.data.columns.cells import Notation, distinct_cells, split_amount, typed_column
from hqnn_jax.data.columns.names import listed, quoted
from hqnn_jax.errors import InputError

# What `test_fold` holds for a row that is never tested. The first is scikit-learn's mark.
TRAINING, VALIDATION = -1, -2

_PARTS = {
    **dict.fromkeys(["train", "training"], TRAINING),
    **dict.fromkeys(["validation", "valid", "val", "dev"], VALIDATION),
    **dict.fromkeys(["test", "testing"], 0),
}
_FEWEST_FOLDS = 3
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d")


def read_groups(name: str, cells: pd.Series, notation: Notation) -> np.ndarray:
    """One number for each group, in order of first appearance."""
    codes, texts = distinct_cells(cells, notation)
    _check_complete("group", name, codes < 0)
    keys = texts if notation.column else [text.casefold() for text in texts]
    return pd.factorize(np.array(keys, dtype=object))[0][codes]


def read_test_folds(name: str, cells: pd.Series, notation: Notation) -> np.ndarray:
    """The fold in which each row is tested, from the names of parts or from fold numbers."""
    codes, texts = distinct_cells(cells, notation)
    _check_complete("split", name, codes < 0)
    words = [text.casefold() for text in texts]
    if all(word in _PARTS for word in words):
        folds = [_PARTS[word] for word in words]
        if {TRAINING, 0} <= {*folds}:
            return np.array(folds)[codes]
    elif all(re.fullmatch(r"(-1|\d{1,9})(\.0*)?", word) for word in words):
        folds = [int(float(word)) for word in words]
        # 0 and 1 alone could be two folds, or either one could mark the test rows.
        if len({*folds}) >= (2 if TRAINING in folds else _FEWEST_FOLDS):
            return np.array(folds)[codes]
    raise InputError(
        f"The split column {name!r} holds {listed(texts)}; write 'train' and 'test' in it, and 'validation' "
        f"if you have such rows, or else the numbers of {_FEWEST_FOLDS} folds or more."
    )


def join_groups(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The smallest groups that keep both groupings together."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    second = second + first.max() + 1
    links = coo_array((np.ones(len(first)), (first, second)), shape=(second.max() + 1,) * 2)
    return pd.factorize(connected_components(links, directed=False)[1][first])[0]


def read_times(name: str, cells: pd.Series, notation: Notation, date_format: str | None = None) -> np.ndarray:
    """Numbers as they are, and dates as seconds since 1970. `date_format` is one that the file declares."""
    notation = dataclasses.replace(notation, column=None)  # a nominal attribute can hold years
    if cells.dtype.kind not in "biuf":
        codes, texts = distinct_cells(cells, notation)
        _check_complete("time", name, codes < 0)
        if date_format is not None:
            return _since_1970(_declared_dates(name, texts, date_format))[codes]
        if not all(split_amount(text) for text in texts):
            return _since_1970(_dates(name, texts))[codes]
    times = typed_column(name, cells, notation)[0]
    if not isinstance(times, np.ndarray):
        raise _not_dates(name, times[0])
    _check_complete("time", name, np.isnan(times))
    return times


def _since_1970(dates: pd.DatetimeIndex) -> np.ndarray:
    return np.asarray((dates - pd.Timestamp(0, tz="UTC")).total_seconds())


def _declared_dates(name: str, texts: list[str], date_format: str) -> pd.DatetimeIndex:
    dates = pd.to_datetime(texts, format=date_format, errors="coerce", utc=True)
    if dates.hasnans:
        raise InputError(
            f"The time column {name!r} holds {quoted(texts[dates.isna().argmax()])}, which does not have "
            "the format that the file declares; correct one of them."
        )
    return dates


def _dates(name: str, texts: list[str]) -> pd.DatetimeIndex:
    # pandas reads "now", "today" and a time without a day from the machine's clock.
    if relative := {"now", "today"}.intersection(texts):
        raise _not_dates(name, min(relative))
    if all(_TIME_OF_DAY.match(text) and len(text) < 16 for text in texts):
        texts = [f"1970-01-01 {text}" for text in texts]
    dates = pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)
    if dates.hasnans:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            readings = [pd.to_datetime(texts, dayfirst=d, errors="coerce", utc=True) for d in (True, False)]
        whole = [reading for reading in readings if not reading.hasnans]
        if not whole:
            raise _not_dates(name, texts[min(readings, key=lambda r: r.isna().sum()).isna().argmax()])
        dates = whole[0]
        if not np.array_equal(dates.argsort(), whole[-1].argsort()):
            raise InputError(
                f"In the time column {name!r}, {quoted(texts[(dates != whole[-1]).argmax()])} could have "
                "its day or its month first, which changes the order of the rows; write the dates like "
                "2024-01-31."
            )
    return dates


def _not_dates(name: str, text: str) -> InputError:
    return InputError(
        f"The time column {name!r} holds {quoted(text)}; write numbers or dates like 2024-01-31, "
        "or name another column with --time."
    )


def _check_complete(role: str, name: str, gaps: np.ndarray) -> None:
    if gaps.any():
        raise InputError(
            f"The {role} column {name!r} is missing in {gaps.sum():,} of {len(gaps):,} rows; "
            "fill it in or remove those rows."
        )
