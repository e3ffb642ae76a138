"""The combinations of several settings' values, and seeded samples of them."""

import math
import random
import sys
from collections.abc import Mapping, Sequence
from typing import Any

Axes = Mapping[str, Sequence[Any]]


def grid_size(axes: Axes) -> int:
    return math.prod(map(len, axes.values()))


def sample_grid(axes: Axes, count: int, seed: int) -> list[dict[str, Any]]:
    """At most `count` different combinations, in the order in which the last axis changes fastest."""
    size, draws = grid_size(axes), random.Random(int(seed))
    if count >= size:
        return [_at(axes, index) for index in range(size)]
    # `random.sample` needs a size that fits a machine word.
    chosen = set(draws.sample(range(size), count)) if size <= sys.maxsize else set()
    while len(chosen) < count:
        chosen.add(draws.randrange(size))
    return [_at(axes, index) for index in sorted(chosen)]


def _at(axes: Axes, index: int) -> dict[str, Any]:
    positions = {}
    for name in reversed(list(axes)):
        index, positions[name] = divmod(index, len(axes[name]))
    return {name: values[positions[name]] for name, values in axes.items()}
