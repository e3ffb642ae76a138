"""The combinations of several settings' values, and seeded samples of them."""

import math
import random
from collections.abc import Mapping, Sequence
from typing import Any

Axes = Mapping[str, Sequence[Any]]


def grid_size(axes: Axes) -> int:
    return math.prod(map(len, axes.values()))


def sample_grid(axes: Axes, count: int, seed: int, *, any_size: bool = False) -> list[dict[str, Any]]:
    """At most `count` different combinations, in the order in which the last axis changes fastest.

    `random.sample` needs a size that fits a machine word; with `any_size`, repeats are drawn again instead.
    The two ways choose differently on a small grid, so a caller that switched would change its users' runs.
    """
    size, draws = grid_size(axes), random.Random(int(seed))
    if count >= size:
        return [_at(axes, index) for index in range(size)]
    chosen = set() if any_size else set(draws.sample(range(size), count))
    while len(chosen) < count:
        chosen.add(draws.randrange(size))
    return [_at(axes, index) for index in sorted(chosen)]


def _at(axes: Axes, index: int) -> dict[str, Any]:
    positions = {}
    for name in reversed(list(axes)):
        index, positions[name] = divmod(index, len(axes[name]))
    return {name: values[positions[name]] for name, values in axes.items()}
