"""The `hqnn-jax` command. Commands import what is heavy only when they run, so that help is quick."""

import dataclasses
import gc
import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Annotated, Any

import typer

import hqnn_jax
from hqnn_jax.cli.commands import checks, comparisons, rankings, records, saved_models, studies
from hqnn_jax.cli.output import GuardedStream, logging_to_stderr, say
from hqnn_jax.errors import InputError

_COMMANDS: dict[str, Callable[..., Any]] = {
    "decide": comparisons.decide,
    "compare": comparisons.compare,
    "curve": comparisons.curve,
    "judge": comparisons.judge,
    "inspect": checks.inspect,
    "baseline": rankings.baseline,
    "search": rankings.search,
    "run": records.run,
    "rerun": records.rerun,
    "report": records.report,
    "fit": saved_models.fit,
    "predict": saved_models.predict,
    "explain": saved_models.explain,
    "export": saved_models.export,
    "plan": checks.plan,
    "selfcheck": checks.selfcheck,
}
_STUDIES: dict[str, Callable[..., Any]] = {
    "suite": studies.suite,
    "fraud": studies.fraud,
    "reducers": studies.reducers,
}

_USER_MISTAKE = 2
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status. It finishes its files even if printing fails."""
    results: Any = GuardedStream(sys.stdout)
    notes: Any = GuardedStream(sys.stderr)
    with redirect_stdout(results), redirect_stderr(notes), _collecting_seldom():
        status = _run(arguments)
    # A reader that leaves early, as `head` does, has all that it wants.
    if results.failure is None or isinstance(results.failure, BrokenPipeError):
        return status
    say(
        f"error: Cannot write to standard output ({results.failure.strerror or results.failure}), "
        "so it is not complete; free some space or send it to another place.",
        file=notes,
    )
    return status or _USER_MISTAKE


@contextmanager
def _collecting_seldom() -> Iterator[None]:
    """Imports and tracing make many objects that stay, and Python would scan them for over a second."""
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def _run(arguments: Sequence[str] | None) -> int:
    try:
        with logging_to_stderr():
            _application()(arguments, prog_name="hqnn-jax")
    except InputError as error:
        say(f"error: {error}", file=sys.stderr)
        return _USER_MISTAKE
    except SystemExit as stop:
        return int(stop.code or 0)
    return 0


def _application() -> typer.Typer:
    application = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    application.callback()(_root)
    for name, command in _COMMANDS.items():
        application.command(name)(_with_option_groups(command))
    study = typer.Typer(no_args_is_help=True, help="Run one of the reference studies.")
    for name, command in _STUDIES.items():
        study.command(name)(_with_option_groups(command))
    application.add_typer(study, name="study")
    return application


def _print_version(asked: bool) -> None:
    if asked:
        say(f"hqnn-jax {hqnn_jax.__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Does a small quantum layer earn its parameters? Start with: hqnn-jax decide"""


def _with_option_groups(command: Callable[..., Any]) -> Callable[..., Any]:
    """The command as Typer needs it: each dataclass parameter spread into one option per field."""
    groups: dict[str, type] = {}
    flat: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if dataclasses.is_dataclass(group := parameter.annotation) and isinstance(group, type):
            groups[name] = group
            flat += inspect.signature(group).parameters.values()
        else:
            flat.append(parameter)

    # Typer passes its context once, so the command and its groups share it.
    contexts = [parameter for parameter in flat if parameter.annotation is typer.Context]
    flat = [parameter for parameter in flat if parameter.annotation is not typer.Context] + contexts[:1]

    def spread(**options: Any) -> Any:
        options |= {
            name: group(**{field.name: options[field.name] for field in dataclasses.fields(group)})
            for name, group in groups.items()
        }
        return command(**{name: options[name] for name in inspect.signature(command).parameters})

    spread.__doc__ = command.__doc__
    spread.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    signature = inspect.Signature([parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in flat])
    spread.__signature__ = signature  # type: ignore[attr-defined]
    return spread
