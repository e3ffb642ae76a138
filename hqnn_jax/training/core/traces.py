"""What a traced function holds, at any depth."""

from collections.abc import Iterator

from jax.extend.core import Jaxpr, JaxprEqn, jaxprs_in_params

# Effects would not show them all: `pure_callback`, which PennyLane's devices use, has none.
_PYTHON_PRIMITIVES = frozenset({"pure_callback", "io_callback", "debug_callback", "buffer_callback"})


def equations(jaxpr: Jaxpr) -> Iterator[JaxprEqn]:
    """Every operation, also those inside loops, branches and nested calls."""
    for equation in jaxpr.eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from equations(inner)


def calls_python(equation: JaxprEqn) -> bool:
    """Whether the compiled program goes back to a Python function here."""
    return equation.primitive.name in _PYTHON_PRIMITIVES
