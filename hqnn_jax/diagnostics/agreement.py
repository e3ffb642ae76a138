"""One circuit computed by every exact route, to find the route that is wrong."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from hqnn_jax.circuits import Backend
from hqnn_jax.circuits.backend import OWN_DEVICE, device_name, is_simulator
from hqnn_jax.circuits.circuit import AnyCircuit
from hqnn_jax.circuits.execution import plan_run, readouts
from hqnn_jax.circuits.inert import probe
from hqnn_jax.circuits.noise import has_gate_noise
from hqnn_jax.errors import InputError, unknown_name
from hqnn_jax.findings import Finding, Report
from hqnn_jax.models.inspection import LayerUse, as_model, layer_weights, only_layer
from hqnn_jax.simulation.device import JaxDevice
from hqnn_jax.simulation.planner import ENGINES
from hqnn_jax.training.forward import jitted
from hqnn_jax.watching import track

_ROWS = 2
_ENGINE_BYTES = 2**30
_SMALL_BYTES = 2**25
_MAX_QUBITS = {"default.qubit": 14, "lightning.qubit": 20, "default.mixed": 8}


class Route(NamedTuple):
    """A device and a gradient method.

    `status` is "agrees", "disagrees", "unconfirmed" or "skipped" (with a `reason`). `deviation` is the
    largest difference in a value or a gradient from the first route of the largest group that agrees.
    """

    name: str
    status: str
    deviation: float | None = None
    reason: str = ""


class SelfCheck(Report):
    """The findings, which are none when all is well, and the `routes` that were tried."""

    routes: tuple[Route, ...] = ()

    def __str__(self) -> str:
        lines = [
            f"{route.name:31}{route.status:12}{route.reason or format(route.deviation, '.1e')}"
            for route in self.routes
        ]
        ran = sum(route.status != "skipped" for route in self.routes)
        return "\n".join([*lines, super().__str__() if self else f"All {ran} routes that ran agree."])

    __repr__ = __str__


def selfcheck(
    model: nn.Module | AnyCircuit,
    *,
    params: Any = None,
    routes: Iterable[str] | None = None,
    devices: Sequence[Any] = (),
    tolerance: float | None = None,
    seed: int = 0,
    n_features: int | None = None,
) -> SelfCheck:
    """Compute the circuit's values and gradients by every exact route, and name those that stand apart.

    The backend's noise is kept and its shots are not.

    Args:
        params: the model's variables, to check at their weights and not at random ones.
        routes: run only the routes whose names contain one of these, such as "hqnn.jax" or "adjoint".
        devices: further devices to check. The model's own is checked unasked only if it is a simulator.
        tolerance: by default 1e-4 in float32 and 1e-9 in float64.
    """
    layer = only_layer(model, n_features)
    if tolerance is None:
        tolerance = 1e-9 if jnp.result_type(float) == jnp.float64 else 1e-4
    trained = None if params is None else layer_weights(*as_model(model, n_features), layer, params)
    point = _point(layer, trained, np.random.default_rng(seed))
    findings = list(_bad_parameters(params))
    results, skipped = {}, []
    for name, backend in track(_chosen(_routes(layer, devices), routes).items(), "routes"):
        try:
            results[name] = _values_and_gradients(layer, backend, point)
        except Exception as error:  # Whatever stops one route must leave the others their say.
            reason = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            skipped.append(Route(name, "skipped", reason=reason.strip().split("\n")[0]))
    judged = _judged(results, tolerance)
    report = SelfCheck([*findings, *_findings(judged, results)])
    report.routes = (*judged, *skipped)
    return report


def _routes(layer: LayerUse, devices: Sequence[Any]) -> dict[str, Backend]:
    own, noise = layer.backend, layer.backend.noise
    routes = {
        f"{OWN_DEVICE} {engine}": Backend(
            JaxDevice(engine=engine, gradient="backprop", memory_limit=_ENGINE_BYTES), noise=noise
        )
        for engine in ENGINES
    }
    routes[f"{OWN_DEVICE} adjoint"] = Backend(
        JaxDevice(gradient="adjoint", memory_limit=_ENGINE_BYTES), noise=noise
    )
    pairs = [(OWN_DEVICE, "parameter-shift")]
    pairs += [("default.qubit", method) for method in ("backprop", "adjoint", "parameter-shift", "hadamard")]
    pairs += [("lightning.qubit", "adjoint")]
    if has_gate_noise(noise) or not probe(layer.circuit, layer.n_inputs, 0).unitary:
        pairs += [("default.mixed", "backprop")]
    routes |= {f"{name} {method}": Backend(name, diff_method=method, noise=noise) for name, method in pairs}
    for number, device in enumerate(devices, 1):
        backend = Backend(device, noise=noise)
        routes[f"device {number} ({device_name(backend)})"] = backend
    if is_simulator(own) and (
        not isinstance(own.device, str) or own.device not in (OWN_DEVICE, *_MAX_QUBITS)
    ):
        routes["the model's device"] = Backend(own.device, diff_method=own.diff_method, noise=noise)
    return routes


def _chosen(routes: dict[str, Backend], wanted: Iterable[str] | None) -> dict[str, Backend]:
    if wanted is None:
        return routes
    parts = [wanted] if isinstance(wanted, str) else list(wanted)
    for part in parts:
        if not any(part in name for name in routes):
            raise unknown_name("route", part, routes)
    return {name: backend for name, backend in routes.items() if any(part in name for part in parts)}


def _point(layer: LayerUse, trained: Any, rng: np.random.Generator) -> tuple[Any, ...]:
    """Inputs, weights, input scales and the mix of readouts to differentiate."""
    circuit = layer.circuit
    x, weights = rng.uniform(-2, 2, (_ROWS, layer.n_inputs)), rng.uniform(-3, 3, circuit.weight_shape)
    scales = rng.uniform(0.5, 1.5, (circuit.n_uploads, layer.n_inputs)) if circuit.input_scales else None
    weights, scales = trained or (weights, scales)
    return x, weights, scales, rng.uniform(0.5, 1.5, (_ROWS, circuit.n_readouts))


def _values_and_gradients(layer: LayerUse, backend: Backend, point: tuple[Any, ...]) -> np.ndarray:
    circuit, name = layer.circuit, device_name(backend)
    if circuit.n_qubits > _MAX_QUBITS.get(name, circuit.n_qubits):
        raise InputError(f"It is too slow past {_MAX_QUBITS[name]} qubits.")
    small = plan_run(circuit, backend, layer.n_inputs, _ROWS).memory_bytes <= _SMALL_BYTES
    if not small and backend.diff_method == "parameter-shift":
        raise InputError("It is too slow for a circuit of this size.")
    results = jitted(_value_and_pull_back, small=small, n_static=2)(circuit, backend, *point)
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(results)])


def _value_and_pull_back(
    circuit: AnyCircuit, backend: Backend, x: Any, weights: Any, scales: Any, mix: Any
) -> Any:
    z, pull_back = jax.vjp(lambda *point: readouts(circuit, backend, *point), x, weights, scales)
    return z, pull_back(mix)


def _judged(results: dict[str, np.ndarray], tolerance: float) -> list[Route]:
    """Each route against the one that most others agree with. Without a clear majority none is trusted."""

    def deviation(a: str, b: str) -> float:
        return float(np.max(np.abs(results[a] - results[b]) / np.maximum(1, np.abs(results[b]))))

    allies = {a: {b for b in results if deviation(b, a) <= tolerance} for a in results}
    if not allies:
        return []
    reference = max(allies, key=lambda name: len(allies[name]))
    trusted = allies[reference]
    contested = any(len(group) == len(trusted) and not group & trusted for group in allies.values())
    routes = []
    for name in results:
        status = "agrees" if name in trusted and not contested else "disagrees"
        alone = len(results) == 1 and status == "agrees"
        routes.append(Route(name, "unconfirmed" if alone else status, deviation(name, reference)))
    return routes


def _bad_parameters(params: Any) -> Iterator[Finding]:
    bad = [
        jax.tree_util.keystr(path)
        for path, leaf in jax.tree.leaves_with_path(params)
        if not np.isfinite(leaf).all()
    ]
    if bad:
        message = f"These parameters hold NaN or infinity: {', '.join(bad)}."
        yield Finding(
            "PARAMETERS_NOT_FINITE", "error", message, "Train again with a lower learning rate.", bad
        )


def _findings(routes: list[Route], results: dict[str, np.ndarray]) -> Iterator[Finding]:
    agreeing = [route.name for route in routes if route.status == "agrees"]
    if apart := [route.name for route in routes if route.status == "disagrees"]:
        listed = ", ".join(name + ("" if np.isfinite(results[name]).all() else " (NaN)") for name in apart)
        verb = "stands alone" if len(apart) == 1 else "stand apart"
        message = (
            f"{listed} {verb} against {len(agreeing)} that agree."
            if agreeing
            else f"No majority among {listed}."
        )
        remedy = "Check your own gates' matrices, generators and decompositions, then the device."
        yield Finding("ROUTES_DISAGREE", "error", message, remedy, apart)
    if len(routes) < 2:
        what = f"Only {routes[0].name}" if routes else "No route"
        yield Finding(
            "ONLY_ONE_ROUTE" if routes else "NO_ROUTE",
            "warning" if routes else "error",
            f"{what} could run, so nothing was compared.",
            "Check a narrower circuit of the same design.",
            [route.name for route in routes],
        )
