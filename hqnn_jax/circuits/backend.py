"""Where and how a circuit runs, and the QNode that runs it there."""

import contextlib
import copy
import warnings
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from importlib import metadata
from typing import Any

import jax
import jax.numpy as jnp
import pennylane as qml
from jax.custom_derivatives import SymbolicZero
from pennylane.exceptions import DeviceError, QuantumFunctionError
from pennylane.operation import Operator

from hqnn_jax.circuits.noise import Noise
from hqnn_jax.circuits.processor import Processor
from hqnn_jax.errors import InputError, check_choice, check_count
from hqnn_jax.simulation.arrays import full_precision
from hqnn_jax.simulation.planner import GRADIENTS

OWN_DEVICE = "hqnn.jax"
_SIMULATOR_PREFIXES = (OWN_DEVICE, "default.", "lightning.", "reference.")
_DIFF_METHODS = ("best", "backprop", "adjoint", "parameter-shift", "hadamard")
# Float32 cannot count much further, and the draws would spread too widely.
_MOST_SHOTS = 10_000_000


@dataclass(frozen=True)
class Backend:
    """How a circuit runs. Parameters do not depend on it, so a trained model can change its backend.

    Args:
        device: any PennyLane device, by name or as an object. There is no fallback to another.
        diff_method: "best", "backprop", "adjoint", "parameter-shift" or "hadamard" (one more wire).
        shots: estimate each readout from this many measurements; None is exact. On a simulator, the
            gradient has shot noise of its own only with "parameter-shift".
        noise: gate noise and readout error. A `qml.NoiseModel` is taken too, and kept as `Noise(model=...)`.
    """

    device: Any = OWN_DEVICE
    _: KW_ONLY
    diff_method: str = "best"
    shots: int | None = None
    noise: Noise | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.device, str | qml.devices.Device):
            raise InputError(f"device is a name or the result of qml.device(...), not {self.device!r}.")
        if isinstance(self.device, str) and self.device != OWN_DEVICE:
            installed = metadata.entry_points(group="pennylane.plugins").names
            check_choice("device", self.device, sorted(installed))
        if self.diff_method == "finite-diff":
            raise InputError(
                "Finite differences are not offered, as in float32 they can be wrong by 20%; "
                "'parameter-shift' is exact at the same cost."
            )
        if self.diff_method == "spsa":
            raise InputError("SPSA is an optimiser and not a gradient method; choose it in the Recipe.")
        check_choice("diff_method", self.diff_method, _DIFF_METHODS)
        if self.shots is not None:
            check_count("shots", self.shots, most=_MOST_SHOTS)
        elif not isinstance(self.device, str) and self.device.shots:
            raise InputError(
                f"Give shots to the backend: Backend(device, shots={self.device.shots.total_shots})."
            )
        if isinstance(self.noise, qml.NoiseModel):
            object.__setattr__(self, "noise", Noise(model=self.noise))
        if not isinstance(self.noise, Noise | None):
            raise InputError(
                f"noise must be a Noise, such as Noise(0.01), or a qml.NoiseModel, not {self.noise!r}."
            )
        if not isinstance(self.device, str):
            _with_gradient(self.device, self.diff_method)

    @classmethod
    def from_qiskit(cls, backend: Any, **settings: Any) -> "Backend":
        """Simulate a real device: its gates and links, its gate errors, relaxation and readout errors.

        Args:
            backend: A Qiskit backend, or the name of an offline snapshot, such as "FakeManilaV2".
            settings: The other arguments of `Backend`, such as `shots`.
        """
        own = cls(**settings)
        return replace(own, noise=replace(own.noise or Noise(), processor=Processor.of_qiskit(backend)))


def _with_gradient(device: Any, method: str) -> Any:
    """`hqnn.jax` takes the choice between backprop and adjoint from its own options."""
    if device.name != OWN_DEVICE or method not in GRADIENTS or device.options.gradient == method:
        return device
    if device.options.gradient != "auto":
        raise InputError(
            f"diff_method is {method!r}, but the device has gradient={device.options.gradient!r}; "
            "leave out one of them."
        )
    device = copy.copy(device)
    device.options = replace(device.options, gradient=method)
    return device


def device_name(backend: Backend) -> str:
    """The name that PennyLane knows the device by."""
    return backend.device if isinstance(backend.device, str) else backend.device.name


def is_simulator(backend: Backend) -> bool:
    """Whether the device is `hqnn.jax` or one of PennyLane's own simulators."""
    return device_name(backend).startswith(_SIMULATOR_PREFIXES)


def draws_from_key(backend: Backend) -> bool:
    """Whether shots are drawn here, from a simulator's exact probabilities. Other devices take their own."""
    return backend.shots is not None and is_simulator(backend)


def qnode_method(backend: Backend, n_qubits: int) -> str:
    """The QNode's `diff_method`. It is "backprop" wherever JAX traces the device itself."""
    method = backend.diff_method
    if device_name(backend) == OWN_DEVICE:
        return "backprop" if method in ("best", "adjoint") else method
    if method == "best" and (backend.shots is None or is_simulator(backend)):
        config = qml.devices.ExecutionConfig(gradient_method="backprop", interface="jax")
        return "backprop" if open_device(backend, n_qubits).supports_derivatives(config) else method
    return method


def open_device(backend: Backend, n_qubits: int) -> Any:
    """The backend's device, with wires numbered from 0."""
    device, n_wires = backend.device, n_qubits + (backend.diff_method == "hadamard")
    if not isinstance(device, str):
        if device.wires is not None and not set(range(n_wires)) <= set(device.wires):
            raise InputError(
                f"The circuit needs wires 0 to {n_wires - 1}, but the device has {device.wires.tolist()}; "
                f"build it with wires={n_wires}."
            )
        return _with_gradient(device, backend.diff_method)
    return _with_gradient(qml.device(device, wires=n_wires), backend.diff_method)


def measure(
    backend: Backend, n_qubits: int, method: str, ops: list[Operator], measurements: list[Any]
) -> jax.Array:
    """The results of a QNode with that `diff_method`, stacked along the last axis."""

    def run(ops: list[Operator]) -> jax.Array:
        def apply_all() -> list[Any]:
            for op in ops:
                qml.apply(op)
            return [qml.apply(measurement) for measurement in measurements]

        with _speaking_for(backend), full_precision():
            node = qml.QNode(
                apply_all,
                open_device(backend, n_qubits),
                interface="jax",
                diff_method=method,
                gradient_kwargs={"aux_wire": n_qubits, "mode": "standard"} if method == "hadamard" else {},
                shots=None if draws_from_key(backend) else backend.shots,
            )
            return jnp.stack(node(), axis=-1).astype(float)

    return run(ops) if method == "backprop" else _one_at_a_time(run, ops)


def _one_at_a_time(run: Callable[[list[Operator]], jax.Array], ops: list[Operator]) -> jax.Array:
    """`run(ops)`, as a loop under `jax.vmap`.

    PennyLane's forward callback takes any mapped axis for its one batch axis, so nested maps get mixed up.
    Its callback for derivatives loops already.
    """
    values, structure = jax.tree.flatten(ops)

    def at(values: list[Any]) -> jax.Array:
        with qml.QueuingManager.stop_recording():
            ops = jax.tree.unflatten(structure, values)
        return run(ops)

    def derivative(primals: Any, tangents: Any) -> Any:
        # Constant angles stay out, or the device would spend circuits on differentiating them.
        moving = {i: step for i, step in enumerate(tangents[0]) if not isinstance(step, SymbolicZero)}
        return jax.jvp(
            lambda moved: at([moved.get(i, value) for i, value in enumerate(primals[0])]),
            ({i: primals[0][i] for i in moving},),
            (moving,),
        )

    function = jax.custom_jvp(jax.custom_batching.sequential_vmap(at))
    function.defjvp(derivative, symbolic_zeros=True)
    return function(values)


@contextlib.contextmanager
def _speaking_for(backend: Backend) -> Iterator[None]:
    """Turn a device's refusal into an `InputError` that names the setting to change."""
    name = device_name(backend)
    try:
        # Changing the filters is not thread-safe, so it is kept from the device that fits run on in threads.
        with contextlib.nullcontext() if name == OWN_DEVICE else warnings.catch_warnings():
            if name != OWN_DEVICE:
                warnings.filterwarnings("ignore", "Explicitly requested dtype")  # PennyLane asks for 64 bits.
            yield
    except (DeviceError, QuantumFunctionError) as error:
        raise InputError(
            f"{name} cannot run this circuit with diff_method={backend.diff_method!r}: "
            f"{str(error).strip().rstrip('.')}. Try diff_method='best', or another device."
        ) from error
