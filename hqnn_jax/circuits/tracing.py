"""A digest of what a user's function traces to, so that equal settings never stand for different gates.

Compiled code is looked up by a circuit's equality. A function stays equal to itself when a global that it
reads has changed, but its trace does not.
"""

import gc
import hashlib
import weakref
from collections.abc import Callable, Iterator, Mapping
from numbers import Number
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pennylane as qml
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal
from pennylane.operation import Channel, Operator
from scipy import sparse

from hqnn_jax.errors import InputError
from hqnn_jax.simulation.adapter.operations import PENNYLANE_LOCK
from hqnn_jax.simulation.arrays import full_precision


class Trace(NamedTuple):
    """What a user's code traced to when its settings were built, and whether JAX had 64 bits then."""

    digest: str = ""
    x64: bool = False

    def check(self, now: Callable[[], str], what: str) -> None:
        """Raise if the code traces to something else today. Traces in two precisions cannot be compared."""
        if self.digest and self.x64 == jax.enable_x64.value and now() != self.digest:
            raise InputError(
                f"{what} has changed since it was built, as when a function reads a global variable or "
                "draws random numbers; build it again, and fix such values with functools.partial."
            )


def traced_digest(function: Callable[..., Any], *arguments: Any, renew: bool = False) -> str:
    """A hash of the operations and arrays that `function` returns, and of how it computes them.

    Nothing is compiled or run. It is the same in every process with this version and precision of JAX.
    With `renew`, it also sees a NumPy array that was changed in place since JAX first met it.

    >>> x = jax.ShapeDtypeStruct((), float)
    >>> traced_digest(lambda x: qml.RX(2 * x, 0), x) == traced_digest(lambda x: qml.RX(3 * x, 0), x)
    False
    """
    parts: list[str] = []

    def traced(*values: Any) -> list[jax.Array]:
        found = list(_parts(function(*values)))
        parts.extend(part if isinstance(part, str) else "traced" for part in found)
        return [part for part in found if not isinstance(part, str)]

    with PENNYLANE_LOCK, qml.QueuingManager.stop_recording(), jax.disable_jit(False), full_precision():
        jaxpr = jax.make_jaxpr(traced)(*arguments)
    shapes = {const.shape for const in jaxpr.consts if not isinstance(const, jax.Array)}
    digest = hashlib.sha256("\n".join([*parts, *map(str, _parts(jaxpr))]).encode()).hexdigest()
    if not (renew and shapes and _has_stale_copy(shapes)):
        return digest
    del jaxpr
    jax.clear_caches()
    gc.collect()
    return traced_digest(function, *arguments)


def _has_stale_copy(shapes: set[tuple[int, ...]]) -> bool:
    """JAX keeps its float32 copy of a NumPy array, by a weak reference, for as long as any trace holds it."""
    held = (item() for item in gc.get_objects() if type(item) is weakref.ref)
    arrays = [a for a in held if type(a) is np.ndarray and a.shape in shapes and a.dtype.kind in "iufc"]
    copies = jax.make_jaxpr(lambda: arrays)()
    values = dict(zip(copies.jaxpr.constvars, copies.consts, strict=True))
    kept = [out.val if isinstance(out, Literal) else values[out] for out in copies.jaxpr.outvars]
    return list(map(_numbers, kept)) != list(map(_numbers, arrays))


def _parts(value: Any) -> Iterator[Any]:
    """Text for all that is known while tracing, and the tracers between."""
    if isinstance(value, jax.core.Tracer):
        yield value
    elif value is None or isinstance(value, bool | int | str):
        yield repr(value)
    elif isinstance(value, Number | np.generic | np.ndarray | jax.Array) or sparse.issparse(value):
        yield _numbers(value)
    elif isinstance(value, Operator):
        yield from _parts([value.name, value._flatten(), _action(value)])
    elif isinstance(value, ClosedJaxpr):
        # A tracer among the constants belongs to an outer trace, and only its place is known.
        yield from _parts([[c for c in value.consts if not isinstance(c, jax.core.Tracer)], value.jaxpr])
    elif isinstance(value, Jaxpr):
        yield from _equations(value)
    elif isinstance(value, Mapping):
        yield from _parts(sorted(value.items(), key=lambda item: str(item[0])))
    elif isinstance(value, list | tuple | qml.wires.Wires):
        yield f"[{len(value)}"
        for item in value:
            yield from _parts(item)
    else:
        yield value.__name__ if isinstance(value, type) else "object"


def _action(op: Operator) -> Any:
    """What an operation does, where that comes from the user's code and not from its arguments alone."""
    own_class = type(op).__module__.partition(".")[0] not in ("pennylane", "hqnn_jax")
    if isinstance(op, qml.pulse.ParametrizedEvolution):
        return op.H(op.data, op.t[-1])
    if not own_class:
        return None
    if isinstance(op, Channel):
        return op.kraus_matrices()
    return op.decomposition() if op.has_decomposition else op.matrix() if op.has_matrix else None


def _equations(jaxpr: Jaxpr) -> Iterator[Any]:
    places = {var: f"v{place}" for place, var in enumerate([*jaxpr.constvars, *jaxpr.invars])}
    count = 0

    def named(atoms: Any) -> list[str]:
        return [_numbers(atom.val) if isinstance(atom, Literal) else places[atom] for atom in atoms]

    for equation in jaxpr.eqns:
        name, outputs = equation.primitive.name, equation.outvars
        # Whether a NumPy array needs a cast depends on the precision in which JAX first met it.
        if name == "convert_element_type" and jnp.issubdtype(equation.params["new_dtype"], jnp.inexact):
            places[outputs[0]] = named(equation.invars)[0]
            continue
        settings = {key: item for key, item in equation.params.items() if key != "name"}
        yield from _parts([name, named(equation.invars), settings])
        places |= {var: f"e{count}.{place}" for place, var in enumerate(outputs)}
        count += 1
    yield from named(jaxpr.outvars)


def _numbers(value: Any) -> str:
    """Arrays count in float32, to which JAX may have rounded them."""
    if isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key):
        with jax.ensure_compile_time_eval():
            value = jax.random.key_data(value)
    array = value.toarray() if sparse.issparse(value) else np.asarray(value)
    if array.dtype.kind in "biu" or not array.ndim:
        return repr(array.tolist())
    return f"{array.shape} {hashlib.sha256(array.astype(np.complex64).tobytes()).hexdigest()}"
