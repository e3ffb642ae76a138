"""The public names, arguments and flags as plain data, and what a later version breaks of them.

At a release, `python -m tests.promises.interface` writes the file that later versions are held to.
"""

import dataclasses
import importlib
import inspect
import json
import re
from pathlib import Path

import typer

RELEASED = Path(__file__).parents[1] / "fixtures" / "released-interface.json"
_POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


def current_interface():
    """{name: facts} for every public name, class member, argument, command and flag."""
    import hqnn_jax
    from hqnn_jax.cli import _application

    page = (Path(hqnn_jax.__file__).parents[1] / "docs" / "api.md").read_text("utf-8")
    interface = dict(describe_command("hqnn-jax", typer.main.get_command(_application())))
    for path in re.findall(r"^## `([\w.]+)`", page, re.M):
        module = importlib.import_module(path)
        for name in module.__all__:
            interface |= describe_object(f"{path}.{name}", getattr(module, name))
    return json.loads(json.dumps(interface))


def breaks(released, current):
    """One sentence for each thing that a program written against `released` could trip over."""
    found = []
    for name, facts in released.items():
        if name not in current:
            found.append(f"{name} is gone")
        elif not _holds(facts, current[name]):
            found.append(f"{name} changed from {facts} to {current[name]}")
    for name, facts in current.items():
        if name not in released and facts.get("required") and name.partition("(")[0] in released:
            found.append(f"{name} is new and has no default")
    return found


def describe_object(name, item):
    described = {name: {}}
    if isinstance(item, dict):
        described[name] = {"keys": dict.fromkeys(item, True)}
    if inspect.isclass(item):
        if hasattr(item, "_fields"):
            described[name] = {"tuple": list(item._fields)}
        for owner in reversed(item.__mro__):
            if owner is item or owner.__module__.startswith("hqnn_jax"):
                for member in vars(owner):
                    if not member.startswith("_") or member == "__call__":
                        described |= _describe_member(f"{name}.{member}", getattr(item, member, None))
    if callable(item) and not (inspect.isclass(item) and issubclass(item, Exception)):
        described |= _describe_arguments(name, item)
    return described


def describe_command(name, command):
    yield name, {}
    positional = [each for each in command.params if each.param_type_name == "argument"]
    for each in command.params:
        facts = {"required": True} if each.required else {"default": _plain(each.default)}
        if each in positional:
            yield f"{name}(argument {positional.index(each)})", facts | {"nargs": each.nargs}
            continue
        for flag in [*each.opts, *each.secondary_opts]:
            yield f"{name}({flag})", facts | {"is_flag": each.is_flag, "multiple": each.multiple}
    for child, subcommand in getattr(command, "commands", {}).items():
        yield from describe_command(f"{name} {child}", subcommand)


def _describe_member(name, member):
    is_method = inspect.isroutine(member) and callable(member)
    return {name: {}} | (_describe_arguments(name, member) if is_method else {})


def _describe_arguments(name, function):
    fields = dataclasses.fields(function) if dataclasses.is_dataclass(function) else ()
    factories = {field.name: field.default_factory for field in fields if callable(field.default_factory)}
    described = {}
    for position, argument in enumerate(inspect.signature(function).parameters.values()):
        # Linen appends these two to every module's fields, and they are passed by keyword.
        by_position = argument.kind.name in _POSITIONAL and not (
            argument.name in ("parent", "name") and hasattr(function, "setup")
        )
        facts = {"position": position} if by_position else {}
        if argument.name in factories:
            facts["default"] = _plain(factories[argument.name]())
        elif argument.default is not argument.empty:
            facts["default"] = _plain(argument.default)
        elif not argument.kind.name.startswith("VAR"):
            facts["required"] = True
        described[f"{name}({argument.name})"] = facts
    return described


def _plain(value):
    if dataclasses.is_dataclass(value) and not inspect.isclass(value):
        fields = {field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
        return {"class": type(value).__name__, **fields}
    if inspect.isroutine(value) or inspect.isclass(value):
        return value.__name__
    return re.sub(r" at 0x\w+", "", repr(value))


def _holds(then, now):
    """A later version may add facts, and may give a required argument a default."""
    if not (isinstance(then, dict) and isinstance(now, dict)):
        return then == now
    return all(key == "required" or (key in now and _holds(then[key], now[key])) for key in then)


if __name__ == "__main__":
    lines = [f"{json.dumps(name)}: {json.dumps(facts)}" for name, facts in current_interface().items()]
    RELEASED.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")
