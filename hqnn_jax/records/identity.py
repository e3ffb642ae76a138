"""What makes two runs the same experiment, so that a record answers for that one alone.

The identity comes in parts: each condition, each dataset with its rows, and each shared setting.
They are compared one by one, so that a refusal can name the part that differs.
"""

import contextlib
import hashlib
import inspect
import logging
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from hqnn_jax.errors import InputError, printable
from hqnn_jax.records.format import Arrays, pack_rows
from hqnn_jax.records.record import Record
from hqnn_jax.settings.description import describe, without_content
from hqnn_jax.settings.differences import Difference, compare
from hqnn_jax.storage import to_json

_log = logging.getLogger("hqnn_jax")

SETTINGS = ("splits", "n_seeds", "seed", "tuning", "analysis")
# Version 0.1.0 hashed the source of whatever came from none of these.
_VERSIONED = ("hqnn_jax", "sklearn", "imblearn", "flax", "optax", "jax", "pennylane", "numpy", "builtins")
_MOST_NAMED = 5


class HasConditions(Protocol):
    """An experiment: its conditions, and an attribute for each of `SETTINGS`."""

    @property
    def conditions(self) -> Mapping[str, Any]: ...


class Parts(NamedTuple):
    """All that can change a fit. `data` holds each dataset's hash, and `rows` the labels and splits."""

    settings: Mapping[str, Any]
    data: Mapping[str, str]
    execution: Mapping[str, Any]
    rows: Arrays

    @classmethod
    def of(cls, record: Record) -> "Parts":
        data = {name: dataset.content_sha256 for name, dataset in record.datasets.items()}
        return cls(record.settings, data, record.execution, pack_rows(record))

    @property
    def by_name_alone(self) -> bool:
        """Whether version 0.1.0 wrote the settings, which then say nothing of what an object holds."""
        return "package" not in self.settings["splits"]

    def sha256(self, source: str = "") -> str:
        """The `id` of a record."""
        facts = [self.settings, self.data, self.execution["precision"]]
        if "jax_options" in self.execution:
            facts.append(self.execution["jax_options"])
        digest = hashlib.sha256((source + to_json(facts)).encode())
        for rows in self.rows.values():
            digest.update(rows.tobytes())
        return digest.hexdigest()


def describe_experiment(
    experiment: HasConditions, meet: Callable[[Any], None] = lambda item: None
) -> dict[str, Any]:
    """Every setting but the data, ready for JSON."""
    conditions = {name: describe(condition, meet) for name, condition in experiment.conditions.items()}
    return {"conditions": conditions} | {name: describe(getattr(experiment, name), meet) for name in SETTINGS}


class Identity:
    """An experiment, to be compared with a recorded one."""

    def __init__(self, experiment: HasConditions, parts: Parts) -> None:
        self._experiment, self.parts = experiment, parts

    def with_id(self, recorded: str) -> Parts | None:
        """This experiment's parts in the form that has this `id`, if there is one."""
        if self._has_id(self.parts, recorded):
            return self.parts
        by_name = self.parts._replace(
            settings=without_content(self.parts.settings),
            execution={"precision": self.parts.execution["precision"]},
        )
        return by_name if self._has_id(by_name, recorded) else None

    def differences(self, then: Parts, recorded: str) -> list[Difference]:
        """How the experiment with these parts and this `id` differs, or may differ, from this one."""
        now = self.parts
        found = [*self._conditions(then), *self._shared(then), *_datasets(then, now)]
        if any(difference.certain for difference in found):
            return found
        if changed := self.id_differences(then._replace(rows=now.rows), recorded):
            return (list(_rows(then, now)) if then.rows else []) or changed
        return found

    def id_differences(self, then: Parts, recorded: str) -> list[Difference]:
        """What these parts do not show and their `id` does: in version 0.1.0, the user's source code."""
        if self._has_id(then, recorded):
            return []
        if names := ", ".join(dict.fromkeys(name for name, _ in self._sources(then))):
            return [Difference(f"the source code of {names}", "is not what it was")]
        return [Difference("a class or function of your own, or the rows of a split,", "changed")]

    def compare(self, setting: str, then: Any, now: Any) -> Iterator[Difference]:
        """How a recorded setting differs from one of this experiment."""
        yield from compare(setting, then, now, self._named)
        if _searched_on_smote_rows(then):
            how = "chose its settings on SMOTE rows in version 0.1.0, and new fits choose on real rows"
            yield Difference(setting, how, certain=False)

    def _conditions(self, then: Parts) -> Iterator[Difference]:
        before, after = then.settings["conditions"], self.parts.settings["conditions"]
        yield from _names("condition", before, after)
        for name in filter(before.__contains__, after):
            yield from self.compare(f"conditions[{name!r}]", before[name], after[name])

    def _shared(self, then: Parts) -> Iterator[Difference]:
        for name in SETTINGS:
            yield from self.compare(name, then.settings[name], self.parts.settings[name])
        yield from self.execution_differences(then)

    def execution_differences(self, then: Parts) -> Iterator[Difference]:
        """The precision, and JAX's options where the record has them."""
        before, after = then.execution, self.parts.execution
        yield from compare("precision", before["precision"], after["precision"])
        if not then.by_name_alone:
            options = before.get("jax_options", {}), after.get("jax_options", {})
            for name in options[0] | options[1]:
                yield from compare(name, *(each.get(name, "the default") for each in options))

    def _has_id(self, parts: Parts, recorded: str) -> bool:
        return parts.sha256("".join(text for _, text in self._sources(parts))) == recorded

    @cached_property
    def _named(self) -> list[Any]:
        named: list[Any] = []
        describe_experiment(self._experiment, named.append)
        return named

    def _sources(self, parts: Parts) -> list[tuple[str, str]]:
        """The names and source texts that entered the `id` of these parts, if version 0.1.0 made it."""
        if not parts.by_name_alone:
            return []
        conditions = [self._experiment.conditions.get(name) for name in parts.settings["conditions"]]
        named: list[Any] = []
        describe([*conditions, *(getattr(self._experiment, name) for name in SETTINGS)], named.append)
        sources = []
        for item in named:
            if str(getattr(item, "__module__", "")).partition(".")[0] not in _VERSIONED:
                with contextlib.suppress(OSError, TypeError):
                    sources.append((getattr(item, "__name__", ""), inspect.getsource(item)))
        return sources


def refuse_or_warn(differences: list[Difference], refusal: str) -> None:
    """Raise `refusal`, with the certain differences in place of its "{}". Warn of the uncertain ones."""
    if certain := [difference for difference in differences if difference.certain]:
        before, _, after = refusal.rpartition("{}")
        raise InputError(before + _listed(certain) + after)
    if differences:
        _log.warning(
            "It cannot be shown that this is the recorded experiment: %s. "
            "If you changed any of that, make a new run in another folder.",
            _listed(differences),
        )


def _searched_on_smote_rows(setting: Any) -> bool:
    match setting:
        case {"arguments": {"learner": {"class": "GridSearchCV" | "RandomizedSearchCV"}, "oversample": True}}:
            return "package" not in setting
    return False


def _listed(differences: list[Difference]) -> str:
    more = len(differences) - _MOST_NAMED
    return printable("; ".join(map(str, differences[:_MOST_NAMED])) + f"; and {more:,} more" * (more > 0))


def _names(kind: str, before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[Difference]:
    for name in {**before, **after}:
        if (name in before) != (name in after):
            yield Difference(f"the {kind} {name!r}", "is new" if name in after else "is missing")
    # Files are named by position.
    if before.keys() == after.keys() and list(before) != list(after):
        yield Difference(f"the order of the {kind}s", f"was {list(before)}")


def _datasets(then: Parts, now: Parts) -> Iterator[Difference]:
    yield from _names("dataset", then.data, now.data)
    for name, sha256 in now.data.items():
        if then.data.get(name, sha256) != sha256:
            yield Difference(f"the dataset {name!r}", "has other values, labels, groups or times")


def _rows(then: Parts, now: Parts) -> Iterator[Difference]:
    for index, name in enumerate(now.data):
        members = [member for member in then.rows | now.rows if member.startswith(f"dataset{index}/")]
        if not all(np.array_equal(then.rows.get(member, ()), now.rows.get(member, ())) for member in members):
            yield Difference(f"the splits of {name!r}", "have other rows")
