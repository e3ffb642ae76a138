"""Which settings differ between two descriptions, and which cannot be shown to be the same."""

import inspect
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from hqnn_jax.settings.description import describe

_LONGEST_VALUE = 60


class Difference(NamedTuple):
    """`certain` is False where the setting may be the same, and there is no way to tell."""

    setting: str
    how: str
    certain: bool = True

    def __str__(self) -> str:
        return f"{self.setting} {self.how}"


def compare(setting: str, then: Any, now: Any, named: Iterable[Any] = ()) -> Iterator[Difference]:
    """Compare two results of `describe`. `named` holds the classes that `now` names, for their defaults."""
    match then, now:
        case {"class": old, "arguments": before}, {"class": new, "arguments": after} if old == new:
            yield from _compare_content(setting, then, now)
            for name in before | after:
                inner = f"{setting}.{name}"
                if name in before and name in after:
                    yield from compare(inner, before[name], after[name], named)
                elif name in before and (defaults := _defaults(new, name, named)):
                    yield from compare(inner, before[name], defaults[0], named)
                elif name in before:
                    yield Difference(inner, "no longer exists", certain=False)
                elif after[name] not in _defaults(new, name, named):
                    yield Difference(inner, f"was not set and is now {_shown(after[name])}")
        case {"object": old}, {"object": new} if old == new:
            yield from _compare_content(setting, then, now)
        case list(), list() if len(then) == len(now):
            for index, (old, new) in enumerate(zip(then, now, strict=True)):
                yield from compare(f"{setting}[{index}]", old, new, named)
        case ({"tuple": before}, {"tuple": after}) | ({"partial": before}, {"partial": after}) if len(
            before
        ) == len(after):
            yield from compare(setting, before, after, named)
        case {"mapping": before}, {"mapping": after} if [k for k, _ in before] == [k for k, _ in after]:
            for (key, old), (_, new) in zip(before, after, strict=True):
                yield from compare(f"{setting}[{_shown(key)}]", old, new, named)
        # 1 and 1.0 are equal, but scikit-learn reads one as a count and the other as a share.
        case _ if repr(then) != repr(now):
            old, new = _shown(then), _shown(now)
            yield Difference(setting, "has other values" if old == new else f"was {old} and is now {new}")


def _compare_content(setting: str, then: dict[str, Any], now: dict[str, Any]) -> Iterator[Difference]:
    if "package" not in then:
        if "content" in now or "state" in now:
            yield Difference(setting, "was recorded by its name alone", certain=False)
        return
    if "content" not in then and "content" not in now and then["package"] != now["package"]:
        yield Difference(setting, f"came from {then['package']} and now comes from {now['package']}")
    for part in ("content", "state"):
        before, after = then.get(part, {}), now.get(part, {})
        versions = after.get("versions", {})
        moved = [name for name, old in before.get("versions", {}).items() if versions.get(name, old) != old]
        if before.get("sha256") == after.get("sha256"):
            if unchecked := after.get("unchecked"):
                yield Difference(setting, f"cannot be checked in full, as {unchecked[0]}", certain=False)
        elif moved:
            yield Difference(setting, f"was recorded with another version of {moved[0]}", certain=False)
        else:
            yield Difference(setting, f"({_shown(now)}) has other code or holds other values")


def _defaults(class_name: str, argument: str, named: Iterable[Any]) -> list[Any]:
    """A newer release may add an argument, whose default keeps things as they were."""
    classes = [item for item in named if inspect.isclass(item) and item.__name__ == class_name]
    found = [inspect.signature(cls).parameters.get(argument) for cls in classes]
    return [describe(parameter.default) for parameter in found if parameter is not None]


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
