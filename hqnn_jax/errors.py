"""The errors that a user can fix, and the wording they share."""

import difflib
from collections.abc import Iterable
from numbers import Integral

__all__ = ["InputError", "UnknownNameError"]


class InputError(ValueError):
    """A mistake in data or options. The message gives the cause and the remedy."""


class UnknownNameError(InputError, KeyError):
    """A name that is not among the choices."""

    def __str__(self) -> str:
        # KeyError would print the message's repr, with its quotes escaped.
        return str(self.args[0])


def unknown_name(kind: str, name: object, choices: Iterable[object]) -> UnknownNameError:
    """The error for a mistyped name, with its nearest match and every choice.

    >>> print(unknown_name("entangler", "Strongly-Entangling", ["ring", "strongly_entangling"]))
    Unknown entangler 'Strongly-Entangling'; did you mean 'strongly_entangling'?
    The choices are 'ring', 'strongly_entangling'.
    """
    names = [str(choice) for choice in choices]
    by_spelling = {_plain_spelling(choice): choice for choice in names}
    nearest = difflib.get_close_matches(_plain_spelling(str(name)), by_spelling, n=1, cutoff=0.5)
    listed = ", ".join(map(repr, names))
    if nearest:
        hint = f"did you mean {by_spelling[nearest[0]]!r}? The choices are {listed}."
    else:
        hint = f"the choices are {listed}."
    return UnknownNameError(f"Unknown {kind} {name!r}; {hint}")


def check_choice(kind: str, name: object, choices: Iterable[object]) -> None:
    """Raise `unknown_name` unless `name` is one of `choices`."""
    choices = list(choices)
    if name not in choices:
        raise unknown_name(kind, name, choices)


def check_count(name: str, value: object, *, least: int = 1, most: int | None = None) -> None:
    """Raise unless `value` is a whole number from `least` to `most`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if most is not None and int(value) > most:
        raise InputError(f"{name} can be at most {most:,}, not {value:,}.")


def joined(items: Iterable[object]) -> str:
    """A list in a sentence.

    >>> joined([2, 4, 8])
    '2, 4 and 8'
    """
    *others, last = map(str, items)
    return f"{', '.join(others)} and {last}" if others else last


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that a name from a file cannot steer a terminal."""
    return "".join(char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in text)


def _plain_spelling(name: str) -> str:
    return name.strip().casefold().replace("-", "_")
