"""The PennyLane device `hqnn.jax`."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
import pennylane as qml
from pennylane.devices import Device, ExecutionConfig, preprocess
from pennylane.devices.modifiers import simulator_tracking, single_tape_support
from pennylane.exceptions import DeviceError
from pennylane.tape import QuantumScript

from hqnn_jax.errors import check_count
from hqnn_jax.simulation import planner
from hqnn_jax.simulation.layer import GateLayer
from hqnn_jax.simulation.lowering import is_native
from hqnn_jax.simulation.planner import MEMORY_LIMIT, Options, Plan
from hqnn_jax.simulation.translation import translate

__all__ = ["GateLayer", "JaxDevice", "Plan", "plan_tape"]

NAME = "hqnn.jax"
_NO_SHOTS = (
    f"{NAME} is exact and draws no shots, since a key held by a device would repeat its draws under jit; "
    "use Backend(shots=...), which takes a fresh key on each call, or sample from qml.probs."
)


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
        shots: None = None,
        engine: str = "auto",
        gradient: str = "auto",
        memory_limit: int = MEMORY_LIMIT,
    ) -> None:
        if shots:
            raise DeviceError(_NO_SHOTS)
        super().__init__(wires=wires)
        self.options = Options(engine, gradient, memory_limit)

    @property
    def name(self) -> str:
        return NAME

    def plan(self, tape: QuantumScript, *, batch_size: int | None = None) -> Plan:
        """How this device would run a tape. Nothing is simulated or compiled."""
        rows = (tape.batch_size or 1) if batch_size is None else batch_size
        check_count("batch_size", rows)
        (tape,), _ = self.preprocess_transforms()([tape])
        return planner.plan(translate(tape).program, rows, self.options)

    def supports_derivatives(
        self, execution_config: ExecutionConfig | None = None, circuit: QuantumScript | None = None
    ) -> bool:
        if execution_config is None:
            return True
        if execution_config.gradient_method not in ("best", "backprop", "adjoint"):
            return False
        if circuit is None:
            return True
        # Autograd and PyTorch cannot see through JAX, so PennyLane gives them the parameter-shift rule.
        return _interfaces(circuit) <= {"jax", "numpy", "scipy"}

    def setup_execution_config(
        self, config: ExecutionConfig | None = None, circuit: QuantumScript | None = None
    ) -> ExecutionConfig:
        config = config or ExecutionConfig()
        if config.mcm_config.mcm_method not in (None, "deferred"):
            raise DeviceError(f"{NAME} defers mid-circuit measurements; leave out mcm_method.")
        if config.gradient_method not in ("best", "backprop", "adjoint"):
            return config
        # Either gradient is JAX's to take, so PennyLane must pass the tracers through as for backprop.
        options = dict(config.device_options)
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
        pipeline.add_transform(preprocess.validate_device_wires, self.wires, name=NAME)
        pipeline.add_transform(_decompose)
        pipeline.add_transform(preprocess.validate_measurements, name=NAME)
        return pipeline

    def execute(self, circuits: Any, execution_config: ExecutionConfig | None = None) -> Any:
        config = execution_config or ExecutionConfig()
        options = replace(self.options, gradient=config.device_options.get("gradient", self.options.gradient))
        return tuple(_execute(tape, options, config) for tape in circuits)


def plan_tape(
    tape: QuantumScript,
    *,
    engine: str = "auto",
    gradient: str = "auto",
    batch_size: int | None = None,
    memory_limit: int = MEMORY_LIMIT,
) -> Plan:
    """How `hqnn.jax` would run a tape, from its gates alone. Raises InputError if no engine can.

    Give the tape a batch axis wherever its inputs go: the planner tells inputs from weights by it.

    >>> tape = QuantumScript([qml.RX(0.1, 0), qml.CNOT([0, 1])], [qml.expval(qml.Z(1))])
    >>> plan_tape(tape, batch_size=256).engine
    'pauli'
    """
    device = JaxDevice(engine=engine, gradient=gradient, memory_limit=memory_limit)
    return device.plan(tape, batch_size=batch_size)


def _interfaces(tape: QuantumScript) -> set[str]:
    return {qml.math.get_interface(value) for value in tape.get_parameters(trainable_only=False)}


def _execute(tape: QuantumScript, options: Options, config: ExecutionConfig) -> Any:
    def results() -> list[jax.Array]:
        program, arrays, finish = translate(tape)
        return finish(
            planner.run(program, arrays, 1 if tape.batch_size is None else tape.batch_size, options)
        )

    (tape,), _ = _decompose(_refuse_shots(tape)[0][0])
    in_jax = config.gradient_method == "backprop" and config.interface.value in ("jax", "jax-jit")
    if in_jax or "jax" in _interfaces(tape):
        values: list[Any] = results()
    else:
        # NumPy in, NumPy out, and in NumPy's precision.
        with jax.enable_x64(True), jax.core.eval_context():
            values = [np.array(value)[()] for value in results()]
    return values[0] if len(values) == 1 else tuple(values)


@qml.transform
def _refuse_shots(tape: QuantumScript) -> tuple:
    if tape.shots:
        raise DeviceError(_NO_SHOTS)
    return (tape,), preprocess.null_postprocessing


@qml.transform
def _decompose(tape: QuantumScript) -> tuple:
    prepared = bool(tape.operations) and isinstance(tape.operations[0], qml.StatePrep)
    return preprocess.decompose(tape, is_native, skip_initial_state_prep=prepared, name=NAME)
