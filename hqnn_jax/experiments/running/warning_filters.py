"""Keeping the caller's warning filters while threads run scikit-learn.

Python has one list of filters for all threads, and scikit-learn empties and refills it around each tree of a
forest. Two threads that do so at once can leave it empty, and then every hidden warning shows.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hqnn_jax.findings import FitWarning

# What scikit-learn itself says on finding the list empty.
_COMPLAINT = "`sklearn.utils.parallel.delayed` should be used with"


@contextmanager
def steady_warning_filters() -> Iterator[None]:
    """Inside, what the caller ignores stays hidden, and so does what a record keeps.

    Afterwards the filters are as they were.
    """
    filters, show = [("ignore", None, FitWarning, None, 0), *warnings.filters], warnings.showwarning

    def show_unless_ignored(message: Any, category: type[Warning], *place: Any) -> None:
        actions = (
            action
            for action, pattern, kind, module, _ in filters
            if module is None and issubclass(category, kind) and (not pattern or pattern.match(str(message)))
        )
        if next(actions, None) != "ignore" and not str(message).startswith(_COMPLAINT):
            show(message, category, *place)

    with warnings.catch_warnings(action="ignore", category=FitWarning):
        warnings.showwarning = show_unless_ignored  # type: ignore[assignment]
        yield
