"""Whether two experiments can share fits, and which fits one has that the other lacks."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from hqnn_jax.records.identity import Identity, Parts
from hqnn_jax.records.record import DatasetRecord, Record
from hqnn_jax.settings.differences import Difference

# These say which fits exist, and nothing about how one of them trains.
_LIMITS = ("max_splits", "max_seeds")


def conflicts(then: Record, now: Record, identity: Identity) -> list[Difference]:
    """Why a fit that both records name would differ, or may differ. `identity` is that of `now`."""
    before, after = then.settings, now.settings
    names = [name for name in now.conditions if name in then.conditions]
    datasets = [name for name in now.datasets if name in then.datasets]
    found = [*identity.compare("seed", before["seed"], after["seed"])]
    for name in names:
        pair = (_without(settings["conditions"][name], *_LIMITS) for settings in (before, after))
        found += identity.compare(f"conditions[{name!r}]", *pair)
    if tuned := [name for name in names if name in then.trials or name in now.trials]:
        # Each condition's own trials stand for the search spaces, which a new condition may add to.
        pair = (_without(settings["tuning"], "search_spaces") for settings in (before, after))
        found += list(identity.compare("tuning", *pair)) or [
            Difference(f"the trials of {name!r}", "have other settings")
            for name in tuned
            if then.trials.get(name) != now.trials.get(name)
        ]
    for name in datasets:
        if then.datasets[name].content_sha256 != now.datasets[name].content_sha256:
            found.append(Difference(f"the dataset {name!r}", "has other values, labels, groups or times"))
        elif not _begin_alike(then.datasets[name], now.datasets[name], inner=bool(tuned)):
            found += identity.compare("splits", before["splits"], after["splits"])
            found.append(Difference(f"the splits of {name!r}", "have other rows"))
    found += identity.execution_differences(Parts.of(then))
    if not any(difference.certain for difference in found):
        found += identity.id_differences(Parts.of(then), then.id)
    return list(dict.fromkeys(found))


def lost_fits(then: Record, now: Record) -> list[Difference]:
    """The fits of `then` that `now` does not ask for, in words. It is empty if `now` contains `then`."""
    return list(dict.fromkeys(_lost_fits(then, now)))


def _lost_fits(then: Record, now: Record) -> Iterator[Difference]:
    for dataset in then.datasets:
        for name in then.conditions:
            if dataset not in now.datasets:
                yield Difference(f"the dataset {dataset!r}", "is missing")
            elif name not in now.conditions:
                yield Difference(f"the condition {name!r}", "is missing")
            else:
                sizes = zip(then.extent(dataset, name), now.extent(dataset, name), strict=True)
                for unit, (before, after) in zip(("splits", "seeds"), sizes, strict=True):
                    if after < before:
                        yield Difference(f"the number of {unit}", f"was {before} and is now {after}")


def _without(description: Mapping[str, Any] | None, *arguments: str) -> Any:
    if description is None:
        return None
    kept = {name: value for name, value in description["arguments"].items() if name not in arguments}
    return {**description, "arguments": kept}


def _begin_alike(first: DatasetRecord, second: DatasetRecord, *, inner: bool) -> bool:
    """Whether the splits that both have hold the same rows."""
    pairs = list(zip(first.splits, second.splits, strict=False))
    if inner:
        for folds in zip(first.inner_splits, second.inner_splits, strict=False):
            pairs += zip(*folds, strict=False)
    return all(all(map(np.array_equal, *pair)) for pair in pairs)
