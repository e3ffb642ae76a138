"""What would make a costly circuit cheap, by the planner's own estimates."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from hqnn_jax.circuits import Backend, Circuit
from hqnn_jax.circuits.backend import OWN_DEVICE
from hqnn_jax.errors import InputError
from hqnn_jax.experiments.running.cost.estimate import FitCost, Fits, total_seconds
from hqnn_jax.models.inspection import LayerUse

_WORTHWHILE_GAIN = 5
_MOST_SPARSE_LAYERS, _FEWER_QUBITS = 3, (12, 8, 6, 4)

# Other forms of a quantum layer, each after its description, the mildest change first.
Changes = Iterator[tuple[str, LayerUse]]


def cheaper_circuits(dearest: FitCost, costs: Sequence[Fits]) -> Iterator[tuple[str, float]]:
    """Of each kind of change to its circuit, the mildest that helps much, and the run's seconds with it."""
    layer = dearest.layers[0]
    for kind in (_on_own_device, _shallower, _narrower, _more_local):
        # A change that the circuit or the planner refuses is no remedy.
        with suppress(InputError):
            for change, cheap in kind(layer):
                if _WORTHWHILE_GAIN * (dearest.with_layer(layer, cheap).seconds or math.inf) <= (
                    dearest.seconds or 0
                ):
                    yield (
                        change,
                        total_seconds(
                            [fits._replace(cost=fits.cost.with_layer(layer, cheap)) for fits in costs]
                        ),
                    )
                    break


def _on_own_device(layer: LayerUse) -> Changes:
    own = Backend(noise=layer.backend.noise)
    if layer.plan(1).device != OWN_DEVICE or layer.backend.diff_method != own.diff_method:
        yield f"the device {OWN_DEVICE!r} with its own gradient", layer._replace(backend=own)


def _shallower(layer: LayerUse) -> Changes:
    if isinstance(circuit := layer.circuit, Circuit):
        for count in range(min(circuit.n_layers - 1, _MOST_SPARSE_LAYERS), 0, -1):
            yield (
                f"{count} layer{'s' * (count > 1)}",
                layer._replace(circuit=replace(circuit, n_layers=count)),
            )


def _narrower(layer: LayerUse) -> Changes:
    if isinstance(circuit := layer.circuit, Circuit):
        for count in (count for count in _FEWER_QUBITS if count < circuit.n_qubits):
            narrow = replace(circuit, n_qubits=count)
            yield (
                f"{count} qubits",
                layer._replace(circuit=narrow, n_inputs=min(layer.n_inputs, narrow.n_inputs)),
            )


def _more_local(layer: LayerUse) -> Changes:
    if isinstance(circuit := layer.circuit, Circuit):
        yield "the brickwork entangler", layer._replace(circuit=replace(circuit, entangler="brickwork"))
