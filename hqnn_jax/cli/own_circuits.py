"""`--circuit FILE.py:NAME`, the one way in which the command line runs a user's code."""

import runpy
import sys
import traceback
from collections.abc import Iterable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from hqnn_jax.errors import InputError, unknown_name

# The file's own name could be a library's, whose code a record knows by its version alone.
_MODULE = "own_circuit"


def load_circuit(reference: str) -> Any:
    """The `CircuitFunction` or `Circuit` that a Python file defines under a name."""
    file, _, name = reference.rpartition(":")
    if not file or not name.isidentifier():
        raise InputError(f"--circuit takes FILE.py:NAME, such as mine.py:circuit, not {reference!r}.")
    path = Path(file).expanduser()
    if not path.is_file():
        raise InputError(f"--circuit names the file {path}, which does not exist.")
    from hqnn_jax.circuits.circuit import AnyCircuit

    defined = _run(path)
    if isinstance(defined.get(name), AnyCircuit):
        return defined[name]
    circuits = [key for key, value in defined.items() if isinstance(value, AnyCircuit)]
    if circuits and name not in defined:
        raise unknown_name(f"circuit in {path}:", name, circuits)
    raise InputError(
        f"{path} has no circuit called {name!r}; add a line such as circuit = CircuitFunction("
        f"{name if name in defined else 'fn'}, n_qubits=4, weight_shape=(2, 4)), and pass {file}:circuit."
    )


def load_circuits(references: Iterable[str] | None) -> dict[str, Any]:
    """Several circuits by name."""
    circuits = {}
    for reference in references or ():
        name = reference.rpartition(":")[2]
        if name in circuits:
            raise InputError(f"--circuit gives the name {name!r} twice; rename one of the circuits.")
        circuits[name] = load_circuit(reference)
    return circuits


def _run(path: Path) -> dict[str, Any]:
    """Run a file as Python runs a script, so that it can import the files beside it."""
    folder = str(path.resolve().parent)
    sys.path.insert(0, folder)
    try:
        # Standard output is for results. The file's functions run later, and so they get a `print` too.
        with redirect_stdout(sys.stderr):
            return runpy.run_path(str(path), {"print": _print_as_note}, run_name=_MODULE)
    except (Exception, SystemExit) as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
        ]
        cause = error if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        raise InputError(f"In {path}{f', line {lines[-1]}' if lines else ''}: {cause}") from error
    finally:
        sys.path.remove(folder)


def _print_as_note(*values: Any, file: Any = None, **options: Any) -> None:
    print(*values, file=file or sys.stderr, **options)
