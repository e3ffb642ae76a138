"""A cache that threads can share: each value is computed once, and the others wait for it."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import joblib

Value = TypeVar("Value")


@dataclass
class _Slot:
    lock: Any = field(default_factory=threading.Lock)
    values: list[Any] = field(default_factory=list)


class Memo:
    """Keeps the `size` values used last, or all of them."""

    def __init__(self, size: int | None = None) -> None:
        self.size = size
        self._slots: OrderedDict[Hashable, _Slot] = OrderedDict()
        self._lock = threading.Lock()

    def __contains__(self, key: Hashable) -> bool:
        """Whether a thread has begun on this value."""
        return key in self._slots

    def get(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        with self._lock:
            slot = self._slots.setdefault(key, _Slot())
            self._slots.move_to_end(key)
            if self.size is not None and len(self._slots) > self.size:
                self._slots.popitem(last=False)
        with slot.lock:
            if not slot.values:
                slot.values.append(compute())
            return slot.values[0]

    def cache(self, function: Callable[..., Value], **_: Any) -> Callable[..., Value]:
        """Memoise by argument values. This is the interface of scikit-learn's `memory` parameters."""

        def cached(*args: Any, **kwargs: Any) -> Value:
            return self.get((function, joblib.hash((args, kwargs))), lambda: function(*args, **kwargs))

        return cached

    def __deepcopy__(self, _: Any) -> "Memo":
        # scikit-learn's clone copies parameters deeply, and clones must keep sharing this cache.
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Memo, (self.size,)
