"""What a function's compiled code does and reads. Unlike source text, a notebook's functions have it too."""

import dis
from bisect import bisect_left
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

# Python varies these with the layout of the text, and with the imports of the cell that holds it.
_IDLE = ("NOP", "EXTENDED_ARG", "PUSH_NULL")
_SAME_AS = {"LOAD_METHOD": "LOAD_ATTR"}
_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_ATTR")
_GROWING = ("append", "extend", "insert", "add", "update", "setdefault", "pop", "clear")


@dataclass
class Code:
    """A function's code, with that of the functions inside it.

    Attributes:
        steps: The instructions, free of comments, docstrings and line numbers.
        globals: The global names that it reads.
        attributes: The attributes that it reads, of any object.
        imports: The modules that it imports when it runs.
        assigned: The variables outside it that it assigns, and the attributes that it counts up or down.
        filled: The variables and attributes that it adds to, if they are lists, dicts or sets.
    """

    steps: list[Any] = field(default_factory=list)
    globals: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    imports: set[str] = field(default_factory=set)
    assigned: set[str] = field(default_factory=set)
    filled: set[str] = field(default_factory=set)

    def changes(self, name: str, value: Any) -> bool:
        """Whether `name` is a counter, log or cache, which running the code changes."""
        return name in self.assigned or (name in self.filled and isinstance(value, list | dict | set))


def read_code(*codes: CodeType) -> Code:
    """The `Code` of one function, or of several together."""
    found = Code()
    for code in codes:
        _read(code, set(code.co_freevars), found)
    return found


def _read(code: CodeType, outer: set[str], found: Code) -> None:
    kept = [step for step in dis.get_instructions(code) if step.opname not in _IDLE]
    offsets = [step.offset for step in kept]
    steps = [(_SAME_AS.get(step.opname, step.opname), step.argval) for step in kept]
    found.steps.append(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
    for index, (action, argument) in enumerate(steps):
        if isinstance(argument, CodeType):
            _read(argument, outer, found)
        elif kept[index].opcode in dis.hasjrel:
            found.steps.append((action, bisect_left(offsets, argument)))
        else:
            found.steps.append(
                (action, code.co_consts[kept[index].arg or 0] if action == "KW_NAMES" else argument)
            )
        if action in ("LOAD_GLOBAL", "LOAD_NAME"):
            found.globals.add(argument)
        elif action == "LOAD_ATTR":
            found.attributes.add(argument)
        elif action == "IMPORT_NAME":
            found.imports.add(argument)
        elif action == "STORE_GLOBAL" or (action == "STORE_DEREF" and argument in outer):
            found.assigned.add(argument)
        if action == "STORE_ATTR" and steps[index - 1][0] == "SWAP":  # As in `x.count += 1`.
            found.assigned.add(argument)
        if action in _LOADS and _fills(steps[index + 1 : index + 4]):
            found.filled.add(argument)


def _fills(following: list[tuple[str, Any]]) -> bool:
    """Whether the value just loaded is used as in `x.append(...)`, `x[key] = ...` or `x[key] += ...`."""
    match following:
        case [("LOAD_ATTR", method), *_]:
            return method in _GROWING
        case [_, ("STORE_SUBSCR", _), *_] | [_, ("COPY", 2), ("COPY", 2)]:
            return True
    return False
