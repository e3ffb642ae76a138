"""Choose the cheapest exact engine for a program from its gates alone, and run it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from hqnn_jax.errors import InputError, check_choice, check_count
from hqnn_jax.simulation.bounded_jit import BoundedJit
from hqnn_jax.simulation.engines import chain, mixed, pauli, statevector
from hqnn_jax.simulation.engines.derivatives import boundary
from hqnn_jax.simulation.program import Demand, Parameters, Program

GRADIENTS = ("backprop", "adjoint")
MEMORY_LIMIT = 8 * 2**30

# Past this size a batch is split into chunks, and a state vector's gradient stops storing states.
_COMFORTABLE_BYTES = 2**29
_MOST_INDEX_BITS = 30
# Exploring this many paths or edges takes no time worth saving.
_LEAST_BUDGET = 2000
# Past this width a dense engine's cost overflows a float.
_MOST_DENSE_WIRES = 400


class Engine(Protocol):
    def demand(self) -> Demand: ...

    def __call__(self, parameters: Parameters) -> Array:
        """The readouts, with a last axis of length 1 or of the batch."""


class Budget(NamedTuple):
    """How many paths or edges a sparse engine may explore: per nanosecond of its best rival, and at most."""

    per_nanosecond: float
    most: int

    def beside(self, rivals: Iterable[Engine]) -> int:
        allowed = (max(rival.demand().nanoseconds * self.per_nanosecond, _LEAST_BUDGET) for rival in rivals)
        return int(min([self.most, *allowed]))


@dataclass(frozen=True)
class EngineKind:
    """All that the planner knows of one engine.

    Args:
        prepare: The engine for a program, and for a budget if it has one. None if it cannot run it.
        refusal: Why `prepare` may give None.
        budget: A sparse engine's limit, which lets it give way once it is sure to lose.
        bits_per_wire: A dense engine holds 2 ** (this × wires) numbers. A sparse one has 0.
        worth_trying: Whether "auto" considers it for a program.
        with_adjoint: The same engine with the adjoint gradient, if it has one.
    """

    prepare: Callable[..., Engine | None]
    refusal: str = "cannot run this circuit"
    budget: Budget | None = None
    bits_per_wire: int = 0
    worth_trying: Callable[[Program], bool] = lambda program: True
    with_adjoint: Callable[[Any], Engine] | None = None


_NEEDS_SHALLOW = (
    "cannot run this circuit: it needs a shallow one, read out by Pauli observables, "
    "with no state preparation, and on several wires no matrix and only Pauli channels"
)
# They are tried from the last to the first, so that the dense ones set the budgets of the sparse ones.
ENGINES = {
    "pauli": EngineKind(pauli.prepare, _NEEDS_SHALLOW, budget=Budget(0.5, 400_000)),
    "chain": EngineKind(chain.prepare, _NEEDS_SHALLOW, budget=Budget(40, 10_000_000)),
    "statevector": EngineKind(
        statevector.prepare,
        "cannot apply a noise channel",
        bits_per_wire=1,
        worth_trying=lambda program: not program.noisy,
        with_adjoint=lambda engine: replace(engine, adjoint=True),
    ),
    "mixed": EngineKind(mixed.prepare, bits_per_wire=2, worth_trying=lambda program: program.noisy),
}
_ADJOINT_ENGINE = next(name for name, kind in ENGINES.items() if kind.with_adjoint)


@dataclass(frozen=True)
class Options:
    """What a user may ask of the planner."""

    engine: str = "auto"
    gradient: str = "auto"
    memory_limit: int = MEMORY_LIMIT

    def __post_init__(self) -> None:
        check_choice("engine", self.engine, ["auto", *ENGINES])
        check_choice("gradient", self.gradient, ["auto", *GRADIENTS])
        check_count("memory_limit", self.memory_limit)
        if self.gradient == "adjoint" and self.engine not in ("auto", _ADJOINT_ENGINE):
            raise InputError(f"The adjoint gradient needs the {_ADJOINT_ENGINE} engine, not {self.engine!r}.")


@dataclass(frozen=True)
class Plan:
    """How a circuit will run.

    `memory_bytes` estimates a training step's arrays, `n_wires` counts the wires inside the light cone of the
    measurements, and `chunk_rows` is how many rows are simulated at once. `nanoseconds` is a rough estimate
    of a training step's time for each row, on one CPU core.
    """

    engine: str
    gradient: str
    memory_bytes: int
    n_wires: int
    chunk_rows: int
    nanoseconds: float = field(default=0.0, repr=False, compare=False)


def plan(program: Program, rows: int, options: Options) -> Plan:
    """The plan for a batch in the current precision, or an InputError that says what would fit."""
    return _choose(program, rows, options, jnp.result_type(float).itemsize)[0]


def run(program: Program, arrays: Sequence[Array], rows: int, options: Options) -> Array:
    """The program's readouts, with the batch as the last axis."""
    chosen, engine = _choose(program, rows, options, jnp.result_type(float).itemsize)
    return _run(engine, program.per_row, rows, chosen.chunk_rows, tuple(arrays))


@partial(BoundedJit, static_argnums=(0, 1, 2, 3))
def _run(
    engine: Engine, per_row: tuple[bool, ...], rows: int, chunk: int, arrays: tuple[Array, ...]
) -> Array:
    arrays = tuple(a.astype(complex if jnp.iscomplexobj(a) else float) for a in arrays)

    def some_rows(index: Array | None) -> Array:
        own = (
            a[None] if not batched else boundary(a if index is None else a[index])
            for a, batched in zip(arrays, per_row, strict=True)
        )
        result = engine(Parameters(tuple(own)))
        return jnp.broadcast_to(result, (*result.shape[:-1], chunk))

    if chunk == rows:
        return some_rows(None)
    index = jnp.minimum(jnp.arange(-(-rows // chunk) * chunk), rows - 1).reshape(-1, chunk)
    result = jnp.moveaxis(jax.lax.map(jax.checkpoint(some_rows), index), 0, -2)
    return result.reshape(*result.shape[:-2], -1)[..., :rows]


@lru_cache(maxsize=128)
def _candidates(program: Program, names: tuple[str, ...], itemsize: int) -> dict[str, Engine]:
    """Those of the named engines that can run a program.

    Each `itemsize` gets its own, as JAX remembers a NumPy array in the precision it was first traced in.
    """
    found: dict[str, Engine] = {}
    for name in names:
        kind = ENGINES[name]
        budget = [kind.budget.beside(found.values())] if kind.budget else []
        if not _too_wide(kind, program) and (engine := kind.prepare(program, *budget)):
            found[name] = engine
    return found


def _too_wide(kind: EngineKind, program: Program) -> bool:
    return kind.bits_per_wire > 0 and program.n_wires > _MOST_DENSE_WIRES


@lru_cache(maxsize=256)
def _choose(program: Program, rows: int, options: Options, itemsize: int) -> tuple[Plan, Engine]:
    asked = _ADJOINT_ENGINE if options.gradient == "adjoint" else options.engine
    worthwhile = (name for name in reversed(ENGINES) if ENGINES[name].worth_trying(program))
    names = tuple(worthwhile) if asked == "auto" else (asked,)
    candidates = _candidates(program, names, itemsize)
    if not candidates:
        raise InputError(_unsuitable(names[0], program, options, itemsize))
    refused = []
    for name, engine in sorted(candidates.items(), key=lambda item: item[1].demand().nanoseconds):
        comfortable = min(_COMFORTABLE_BYTES, options.memory_limit)
        kind, gradient = ENGINES[name], "backprop"
        if kind.with_adjoint and options.gradient != "backprop":
            roomy = _bytes(engine.demand(), rows, itemsize) <= comfortable
            if options.gradient == "adjoint" or not roomy:
                gradient, engine = "adjoint", kind.with_adjoint(engine)
        demand = engine.demand()
        spare = max(comfortable // itemsize - demand.numbers_shared, demand.numbers_shared // 8)
        n_chunks = -(-rows // max(spare // demand.numbers_per_row, 1))
        chunk = -(-rows // max(n_chunks, 1))
        chosen = Plan(
            name, gradient, _bytes(demand, chunk, itemsize), program.n_wires, chunk, demand.nanoseconds
        )
        index_bits = kind.bits_per_wire * program.n_wires
        if chosen.memory_bytes <= options.memory_limit and index_bits <= _MOST_INDEX_BITS:
            return chosen, engine
        refused.append(chosen)
    raise InputError(_too_large(min(refused, key=lambda plan: plan.memory_bytes), program, options))


def _bytes(demand: Demand, rows: int, itemsize: int) -> int:
    return itemsize * (demand.numbers_shared + rows * demand.numbers_per_row)


def _unsuitable(name: str, program: Program, options: Options, itemsize: int) -> str:
    kind = ENGINES[name]
    if _too_wide(kind, program):
        one_state = itemsize * 2 ** (kind.bits_per_wire * program.n_wires)
        return _too_large(Plan(name, "backprop", one_state, program.n_wires, 1), program, options)
    if options.gradient == "adjoint":
        return "The adjoint gradient cannot undo a noise channel; use gradient='auto'."
    return f"The {name} engine {kind.refusal}; use engine='auto'."


def _too_large(best: Plan, program: Program, options: Options) -> str:
    changes = [
        "use fewer qubits",
        "fewer layers or a more local entangler (brickwork)",
        "measure fewer wires",
    ]
    if program.noisy:
        changes.append("leave out the noise")
    if options.engine != "auto":
        changes.append("use engine='auto'")
    return (
        f"This circuit is too large to simulate exactly: its {best.n_wires} connected qubits need about "
        f"{_size(best.memory_bytes)} on the {best.engine} engine, and memory_limit is "
        f"{_size(options.memory_limit)}; {', '.join(changes[:-1])}, or {changes[-1]}."
    )


def _size(n_bytes: int) -> str:
    power = min((n_bytes.bit_length() - 1) // 10, 5)
    return f"{Decimal(n_bytes) / 1024**power:.4g} {['bytes', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'][power]}"
