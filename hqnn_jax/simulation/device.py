"""The PennyLane device `hqnn.jax`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import pennylane as qml
from pennylane.devices import Device, ExecutionConfig, default_mixed, default_qubit, preprocess
from pennylane.devices.modifiers import simulator_tracking, single_tape_support
from pennylane.exceptions import DeviceError
from pennylane.operation import Channel
from pennylane.tape import QuantumScript

from hqnn_jax.errors import check_count
from hqnn_jax.simulation import planner
from hqnn_jax.simulation.adapter import derivatives
from hqnn_jax.simulation.adapter.lowering import is_native
from hqnn_jax.simulation.adapter.measuring import translate, wire_order
from hqnn_jax.simulation.adapter.operations import GateLayer
from hqnn_jax.simulation.planner import MEMORY_LIMIT, Options, Plan

__all__ = ["GateLayer", "JaxDevice", "Plan"]

NAME = "hqnn.jax"
_NO_SHOTS = (
    f"{NAME} is exact and draws no shots, since a key held by a device would repeat its draws under jit; "
    "use Backend(shots=...), which takes a fresh key on each call, or sample from qml.probs."
)
_DIFFERENCES = (qml.gradients.finite_diff, qml.gradients.spsa_grad, "finite-diff", "spsa")


@simulator_tracking
@single_tape_support
class JaxDevice(Device):
    """An exact simulator in plain JAX that picks the cheapest engine for each circuit.

    >>> @qml.qnode(qml.device("hqnn.jax"))
    ... def circuit(angle):
    ...     qml.RX(angle, wires=0)
    ...     return qml.expval(qml.Z(0))
    >>> round(float(jax.grad(circuit)(0.5)), 4)
    -0.4794
    """

    def __init__(
        self,
        wires: Any = None,
        *,
        shots: Any = None,
        engine: str = "auto",
        gradient: str = "auto",
        memory_limit: int = MEMORY_LIMIT,
    ) -> None:
        # PennyLane requires every device to take shots here. A circuit that has them is refused.
        super().__init__(wires=wires, shots=shots)
        self.options = Options(engine, gradient, memory_limit)

    @property
    def name(self) -> str:
        return NAME

    def plan(self, tape: QuantumScript, *, batch_size: int | None = None) -> Plan:
        """How this device would run a tape, from its gates alone. Raises InputError if no engine can.

        Give the tape a batch axis wherever its inputs go: the planner tells inputs from weights by it.

        >>> tape = QuantumScript([qml.RX(0.1, 0), qml.CNOT([0, 1])], [qml.expval(qml.Z(1))])
        >>> qml.device("hqnn.jax").plan(tape, batch_size=256).engine
        'pauli'
        """
        tapes, _ = self.preprocess_transforms(self.setup_execution_config(circuit=tape))([tape])
        rows = (tape.batch_size or 1) if batch_size is None else batch_size
        check_count("batch_size", rows)
        # A transform of the device may have made several tapes, which run one after the other.
        plans = [planner.plan(translate(_native(each)).program, rows, self.options) for each in tapes]
        return max(plans, key=lambda plan: plan.memory_bytes)

    def supports_derivatives(
        self, execution_config: ExecutionConfig | None = None, circuit: QuantumScript | None = None
    ) -> bool:
        if execution_config is None:
            return True
        if execution_config.gradient_method not in ("best", "backprop", "adjoint"):
            return False
        return circuit is None or _interfaces(circuit) <= {"jax", "numpy", "scipy", "autograd", "torch"}

    def supports_vjp(
        self, execution_config: ExecutionConfig | None = None, circuit: QuantumScript | None = None
    ) -> bool:
        return self.supports_derivatives(execution_config, circuit)

    def setup_execution_config(
        self, config: ExecutionConfig | None = None, circuit: QuantumScript | None = None
    ) -> ExecutionConfig:
        config = config or ExecutionConfig()
        if config.mcm_config.mcm_method not in (None, "deferred"):
            raise DeviceError(f"{NAME} defers mid-circuit measurements; leave out mcm_method.")
        if config.gradient_method in _DIFFERENCES and _in_float32(config, circuit):
            raise DeviceError(
                "Finite differences are not supported in float32, where they can be wrong by 20%; "
                "use diff_method='backprop' or 'parameter-shift', or float64."
            )
        # Layers stay whole only on their way to being run. With no circuit, PennyLane wants the pipeline
        # in order to add to it, and a transformed device adds to it too.
        last = circuit is not None and not hasattr(self, "original_device")
        options = {**config.device_options, "keep_layers": last}
        if config.gradient_method not in ("best", "backprop", "adjoint"):
            if circuit is not None:
                derivatives.check_evolutions(circuit, config.gradient_method)
            return replace(config, device_options=options)
        # Either gradient is JAX's to take, so PennyLane must pass the tracers through as for backprop.
        if config.gradient_method == "adjoint":
            options["gradient"] = "adjoint"
        return replace(
            config,
            gradient_method="backprop",
            use_device_gradient=True,
            grad_on_execution=False,
            device_options=options,
        )

    def preprocess_transforms(self, execution_config: ExecutionConfig | None = None) -> qml.CompilePipeline:
        pipeline = qml.CompilePipeline()
        pipeline.add_transform(_refuse_shots)
        pipeline.add_transform(qml.defer_measurements, allow_postselect=False)
        pipeline.add_transform(preprocess.device_resolve_dynamic_wires, self.wires, allow_resets=False)
        pipeline.add_transform(preprocess.validate_device_wires, self.wires, name=NAME)
        pipeline.add_transform(_name_wires)
        keep_layers = execution_config is not None and execution_config.device_options.get("keep_layers")
        pipeline.add_transform(_decompose if keep_layers else _plain_gates)
        pipeline.add_transform(preprocess.validate_measurements, _is_measurable, name=NAME)
        return pipeline

    def execute(self, circuits: Any, execution_config: ExecutionConfig | None = None) -> Any:
        config = execution_config or ExecutionConfig()
        options = replace(self.options, gradient=config.device_options.get("gradient", self.options.gradient))
        return tuple(_execute(tape, options, config) for tape in circuits)

    def compute_derivatives(self, circuits: Any, execution_config: ExecutionConfig | None = None) -> Any:
        """Each tape's Jacobian by its trainable parameters, as NumPy arrays in float64."""
        results = partial(_native_results, options=self._gradient_options(execution_config))
        return tuple(derivatives.jacobian(results, tape) for tape in circuits)

    def compute_vjp(
        self, circuits: Any, cotangents: Any, execution_config: ExecutionConfig | None = None
    ) -> Any:
        """Each tape's Jacobian times its cotangents, in one backward pass."""
        results = partial(_native_results, options=self._gradient_options(execution_config))
        pairs = zip(circuits, cotangents, strict=True)
        return tuple(derivatives.vector_jacobian_product(results, *pair) for pair in pairs)

    def _gradient_options(self, config: ExecutionConfig | None) -> Options:
        config = config or ExecutionConfig()
        adjoint = "adjoint" in (config.gradient_method, config.device_options.get("gradient"))
        return replace(self.options, gradient="adjoint") if adjoint else self.options


def _interfaces(tape: QuantumScript) -> set[str]:
    return {qml.math.get_interface(value) for value in tape.get_parameters(trainable_only=False)}


def _in_float32(config: ExecutionConfig, tape: QuantumScript | None) -> bool:
    if config.interface.value in ("jax", "jax-jit") and not jax.enable_x64.value:
        return True
    values = tape.get_parameters() if tape else []
    return any(str(getattr(value, "dtype", "")).endswith("float32") for value in values)


def _is_measurable(measurement: qml.measurements.MeasurementProcess) -> bool:
    if not isinstance(measurement, qml.measurements.StateMeasurement):
        return False
    observable = measurement.obs
    return observable is None or (
        observable.batch_size is None
        and default_qubit.observable_accepts_analytic(observable, is_expval=True)
    )


def _native(tape: QuantumScript) -> QuantumScript:
    return _decompose(_name_wires(_refuse_shots(tape)[0][0])[0][0])[0][0]


def _execute(tape: QuantumScript, options: Options, config: ExecutionConfig) -> Any:
    tape = _native(tape)
    interfaces = _interfaces(tape)
    in_jax = config.gradient_method == "backprop" and config.interface.value in ("jax", "jax-jit")
    if in_jax or "jax" in interfaces:
        values = _results(tape, options)
    elif interfaces & {"autograd", "torch"}:
        values = _bridged(
            tape, options, derivatives.on_torch if "torch" in interfaces else derivatives.on_autograd
        )
    else:
        values = derivatives.on_numpy(lambda _: _results(tape, options), [])
    return values[0] if len(values) == 1 else tuple(values)


def _results(tape: QuantumScript, options: Options) -> Sequence[jax.Array]:
    program, arrays, finish = translate(tape)
    return finish(planner.run(program, arrays, tape.batch_size or 1, options))


def _native_results(tape: QuantumScript, options: Options) -> Sequence[jax.Array]:
    return _results(_native(tape), options)


def _bridged(tape: QuantumScript, options: Options, bridge: Callable[..., tuple]) -> tuple:
    """The results as a function of the trainable parameters, in their own framework."""
    tape = derivatives.with_open_evolutions(tape)
    parameters = tape.get_parameters(trainable_only=False)
    moving = [i for i, value in enumerate(parameters) if qml.math.requires_grad(value)]
    function = derivatives.as_function(partial(_results, options=options), tape, moving)
    return bridge(function, [parameters[i] for i in moving])


@qml.transform
def _refuse_shots(tape: QuantumScript) -> tuple:
    if tape.shots:
        raise DeviceError(_NO_SHOTS)
    return (tape,), preprocess.null_postprocessing


@qml.transform
def _name_wires(tape: QuantumScript) -> tuple:
    """Give `default.qubit`'s order to measurements without wires, before a decomposition changes it."""
    if all(m.wires or m.obs for m in tape.measurements):
        return (tape,), preprocess.null_postprocessing
    (coarse,), _ = preprocess.decompose(
        tape, lambda op: isinstance(op, Channel) or default_qubit.stopping_condition(op), name=NAME
    )
    (coarse,), _ = preprocess.validate_device_wires(coarse, qml.wires.Wires(wire_order(coarse)))
    return (tape.copy(measurements=coarse.measurements),), preprocess.null_postprocessing


@qml.transform
def _plain_gates(tape: QuantumScript) -> tuple:
    """The gates that `default.mixed` would show to a transform, so that a noise model means the same."""
    return preprocess.decompose(
        tape,
        lambda op: default_mixed.stopping_condition(op) if op.has_decomposition else is_native(op),
        name=NAME,
    )


@qml.transform
def _decompose(tape: QuantumScript) -> tuple:
    prepared = bool(tape.operations) and isinstance(tape.operations[0], qml.StatePrep)
    return preprocess.decompose(tape, is_native, skip_initial_state_prep=prepared, name=NAME)
