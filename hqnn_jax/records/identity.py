"""What determines a fit. Each is named by a hash of that, so every run only trains what is missing."""

import functools
import hashlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from hqnn_jax.data import Split
from hqnn_jax.errors import printable
from hqnn_jax.records.record import Extent, FitKey, Record
from hqnn_jax.settings.description import Behaviour, describe
from hqnn_jax.storage import to_json

SETTINGS = ("splits", "n_seeds", "seed", "tuning", "analysis")
# These say which fits exist, and nothing about how one of them trains.
_LIMITS = ("max_splits", "max_seeds")
_DIGITS, _MOST_NAMED, _LONGEST_VALUE = 12, 5, 60

Tuned = Mapping[str, Any]


class HasConditions(Protocol):
    """An experiment: its conditions, and an attribute for each of `SETTINGS`."""

    @property
    def conditions(self) -> Mapping[str, Any]: ...


def describe_experiment(experiment: HasConditions, behaviour: Behaviour = lambda item: "") -> dict[str, Any]:
    """Every setting but the data, ready for JSON."""
    described = functools.partial(describe, named=[], behaviour=behaviour)
    conditions = {name: described(condition) for name, condition in experiment.conditions.items()}
    return {"conditions": conditions} | {name: described(getattr(experiment, name)) for name in SETTINGS}


def hash_split(split: Split) -> str:
    rows = np.concatenate([[len(part) for part in split], *split]).astype("<i4")
    return hashlib.sha256(rows.tobytes()).hexdigest()[:_DIGITS]


class Plan(NamedTuple):
    """Which fits an experiment has, and all that can change one. `data` and `splits` hold hashes."""

    settings: Mapping[str, Any]
    trials: Mapping[str, Any]
    execution: Mapping[str, Any]
    data: Mapping[str, str]
    splits: Mapping[str, list[str]]

    @classmethod
    def of(cls, record: Record) -> "Plan":
        data = {name: dataset.content_sha256 for name, dataset in record.datasets.items()}
        splits = {name: list(map(hash_split, dataset.splits)) for name, dataset in record.datasets.items()}
        return cls(record.settings, record.trials, record.execution, data, splits)

    @classmethod
    def of_index(cls, index: Mapping[str, Any]) -> "Plan":
        data, splits = (
            {name: facts[field] for name, facts in index["datasets"].items()}
            for field in ("content_sha256", "split_hashes")
        )
        return cls(index["settings"], index["trials"], index["execution"], data, splits)

    @property
    def conditions(self) -> Mapping[str, Any]:
        conditions: Mapping[str, Any] = self.settings["conditions"]
        return conditions

    def sha256(self) -> str:
        """The `id` of a record."""
        return _hash(_essence(self.settings), _arithmetic(self.execution), self.data, self.splits)

    def extent(self, dataset: str, condition: str) -> Extent:
        if dataset not in self.data or condition not in self.conditions:
            return Extent(0, 0)
        return Extent.of(self.settings, dataset, condition, len(self.splits[dataset]))

    def has(self, key: FitKey) -> bool:
        n_splits, n_seeds = self.extent(key.dataset, key.condition)
        return key.split < n_splits and key.seed < n_seeds

    def missing_parts(self, now: "Plan") -> list[str]:
        """The datasets and conditions of this plan that `now` lacks, in words."""
        kinds = {"dataset": (self.data, now.data), "condition": (self.conditions, now.conditions)}
        return [
            f"the {kind} {name!r} is missing"
            for kind, (before, after) in kinds.items()
            for name in before
            if name not in after
        ]

    def missing_fits(self, now: "Plan") -> list[str]:
        """The fits of this plan that `now` does not ask for, in words."""
        return self.missing_parts(now) or [
            f"the number of {unit} was {before} and is now {after}"
            for place in ((dataset, name) for dataset in self.data for name in self.conditions)
            for unit, before, after in zip(
                ("splits", "seeds"), self.extent(*place), now.extent(*place), strict=True
            )
            if after < before
        ]

    def conflicts(self, now: "Plan") -> Iterator[str]:
        """Why a fit that both plans have would differ, in words."""
        before, after = _essence(self.settings), _essence(now.settings)
        yield from _compare("seed", before["seed"], after["seed"])
        # The kind of splitter decides whether a later seed draws validation rows of its own.
        yield from _compare("the splitter", _shown(before["splits"]), _shown(after["splits"]))
        for name in filter(self.conditions.__contains__, now.conditions):
            pair = (_without(settings["conditions"][name], *_LIMITS) for settings in (before, after))
            yield from _compare(f"conditions[{name!r}]", *pair)
            if repr(self.trials.get(name)) != repr(now.trials.get(name)):
                yield f"the trials of {name!r} have other settings"
            elif name in now.trials:
                # Its own trials stand for the search spaces, which a new condition may add to.
                pair = (_without(settings["tuning"], "search_spaces") for settings in (before, after))
                yield from _compare("tuning", *pair)
        for name in filter(self.data.__contains__, now.data):
            if self.data[name] != now.data[name]:
                yield f"the dataset {name!r} has other values, labels, groups or times"
            elif any(map(str.__ne__, self.splits[name], now.splits[name])):
                yield from _compare("splits", before["splits"], after["splits"])
                yield f"the splits of {name!r} have other rows"
        options = _arithmetic(self.execution), _arithmetic(now.execution)
        for name in options[0] | options[1]:
            yield from _compare(name, *(each.get(name, "the default") for each in options))


class FitNames:
    """The names of an experiment's fits. Those of one condition on one dataset share their first part."""

    def __init__(self, record: Record) -> None:
        self.record = record
        self.prefix, self._rows = functools.cache(self._prefix), functools.cache(self._hash_rows)

    def of(self, key: FitKey, tuned: Tuned) -> str:
        trial = "" if key.trial is None else f"-trial{key.trial}-fold{key.inner_fold}"
        rest = _hash(self._rows(key._replace(condition="", seed=0, trial=None)), tuned)[:_DIGITS]
        return f"{self.prefix(*key[:2])}-split{key.split}-seed{key.seed}{trial}-{rest}"

    def covers(self, key: FitKey) -> bool:
        """Whether the experiment has that condition and those rows."""
        data = self.record.datasets.get(key.dataset)
        if data is None or key.condition not in self.record.conditions or key.split >= len(data.splits):
            return False
        return key.inner_fold is None or key.inner_fold < len(data.inner_splits[key.split])

    def _prefix(self, dataset: str, condition: str) -> str:
        record = self.record
        settings = _without(_essence(record.settings["conditions"][condition]), *_LIMITS)
        data, splitter = record.datasets[dataset].content_sha256, _shown(record.settings["splits"])
        shared: tuple[Any, ...] = data, splitter, record.settings["seed"]
        if condition in record.trials and not record.has_inner_folds():
            shared += (_essence(record.trials[condition]),)
        return _hash(dataset, condition, settings, shared, _arithmetic(record.execution))[:_DIGITS]

    def _hash_rows(self, key: FitKey) -> str:
        return hash_split(self.record.datasets[key.dataset].split_of(key))


def in_words(differences: list[str]) -> str:
    distinct = list(dict.fromkeys(differences))
    more = len(distinct) - _MOST_NAMED
    return printable("; ".join(distinct[:_MOST_NAMED]) + f"; and {more:,} more" * (more > 0))


def _hash(*parts: Any) -> str:
    return hashlib.sha256(to_json(parts).encode()).hexdigest()


def _arithmetic(execution: Mapping[str, Any]) -> dict[str, Any]:
    """The precision, and the options of JAX that change draws or rounding."""
    return {"precision": execution["precision"], **execution.get("jax_options", {})}


def _essence(node: Any) -> Any:
    """A description without what only serves to find the user's objects again."""
    match node:
        case {"own": True} if isinstance(node.get("object", node.get("class")), str) and "package" in node:
            return {key: _essence(item) for key, item in node.items() if key not in ("package", "number")}
        case dict():
            return {key: _essence(item) for key, item in node.items()}
        case list():
            return [_essence(item) for item in node]
    return node


def _without(description: Mapping[str, Any], *arguments: str) -> Any:
    kept = {name: value for name, value in description["arguments"].items() if name not in arguments}
    return {**description, "arguments": kept}


def _compare(setting: str, then: Any, now: Any) -> Iterator[str]:
    # 1 and 1.0 are equal, but scikit-learn reads one as a count and the other as a share.
    if repr(then) == repr(now):
        return
    parts: list[tuple[str, Any, Any]] = []
    match then, now:
        case {"class": old, "arguments": before}, {"class": new, "arguments": after} if old == new:
            for name in before | after:
                parts.append((f".{name}", before.get(name, "not set"), after.get(name, "not set")))
        case list(), list() if len(then) == len(now):
            parts = [(f"[{place}]", *pair) for place, pair in enumerate(zip(then, now, strict=True))]
        case ({"tuple": before}, {"tuple": after}) | ({"partial": before}, {"partial": after}):
            parts = [("", before, after)]
        case {"mapping": before}, {"mapping": after} if [k for k, _ in before] == [k for k, _ in after]:
            parts = [(f"[{_shown(k)}]", old, new) for (k, old), (_, new) in zip(before, after, strict=True)]
    found = [text for part, old, new in parts for text in _compare(setting + part, old, new)]
    old, new = _shown(then), _shown(now)
    how = "has other code or values" if old == new else f"was {old} and is now {new}"
    yield from found or [f"{setting} {how}"]


def _shown(node: Any) -> str:
    match node:
        case {"class": name} | {"object": name} | {"float": name}:
            return str(name)
        case (
            {"tuple": items} | {"array": items} | {"partial": items} | {"mapping": items} | (list() as items)
        ):
            text = f"[{', '.join(map(_shown, items))}]" if isinstance(items, list) else repr(items)
        case plain:
            text = repr(plain)
    return text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "…"
