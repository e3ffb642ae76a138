"""Faults of design that keep a circuit from learning."""

from collections.abc import Iterator

import flax.linen as nn
import numpy as np
from scipy.linalg import expm

from hqnn_jax.circuits.circuit import AnyCircuit
from hqnn_jax.circuits.inert import Probe, Reach, final_state, light_cone, probe, reach
from hqnn_jax.diagnostics.budget import encoded_layers
from hqnn_jax.diagnostics.landscape import layer_gradient_variance, meyer_wallach
from hqnn_jax.errors import InputError, check_count
from hqnn_jax.findings import Finding, Report
from hqnn_jax.models.inspection import LayerUse, as_model, quantum_layers

_MAX_STATE_WIRES = 12


def diagnose(
    model: nn.Module | AnyCircuit,
    *,
    n_features: int | None = None,
    flat_below: float | None = 1e-5,
    n_draws: int = 64,
    seed: int = 0,
) -> Report:
    """What is wrong with the design of a model's circuits, before any training.

    Gradients are flat when their `gradient_variance` over `n_draws` draws is under `flat_below`. That is the
    one check that compiles the circuit, and None leaves it out.

    >>> from hqnn_jax.circuits import Circuit
    >>> diagnose(Circuit(3, 1, readout="first"), flat_below=None).codes
    ('INPUTS_UNUSED', 'UNMEASURABLE_WEIGHTS')
    """
    check_count("n_draws", n_draws, least=2)
    model, n_features = as_model(model, n_features)
    layers, encoded = quantum_layers(model, n_features), encoded_layers(model, n_features)
    findings = []
    for layer in layers:
        found = reach(layer.circuit, layer.n_inputs, follow_inputs=True)
        point = probe(layer.circuit, layer.n_inputs, seed=0)
        own = [
            *_untrainable(layer, found),
            *_unused_inputs(found, layer.path in encoded),
            *_commuting(layer.circuit, found),
            *_wasted_weights(found, point),
            *_unentangled(layer.circuit, point),
            *_flat(layer, found, flat_below, n_draws, seed),
            *_unchecked(found),
        ]
        where = f"In {'/'.join(layer.path)}: " if len(layers) > 1 else ""
        findings += [Finding(f.code, f.severity, where + f.message, f.remedy, f.value) for f in own]
    return Report(sorted(findings, key=lambda finding: ["error", "warning", "info"].index(finding.severity)))


def _untrainable(layer: LayerUse, found: Reach) -> Iterator[Finding]:
    if layer.frozen:
        why, remedy = "The circuit's weights are frozen.", "Unless this is a control, set frozen=False."
    elif not found.live_weights.any() and not (layer.circuit.input_scales and found.live_uploads.any()):
        why, remedy = "The circuit has no weight that changes a readout.", "Add a layer of RY or Rot gates."
    else:
        return
    yield Finding("NO_TRAINABLE_PARAMETERS", "error", why, remedy, 0)


def _unused_inputs(found: Reach, encoded: bool) -> Iterator[Finding]:
    used = found.live_inputs
    if used.all():
        return
    unused, routed = np.flatnonzero(~used).tolist(), encoded and used.any()
    yield Finding(
        "INPUTS_UNUSED",
        "warning" if routed else "error",
        f"{len(unused)} of the circuit's {used.size} inputs cannot reach any readout: {_some(unused)}."
        + (" The encoder can route around them, but its weights for them are wasted." if routed else ""),
        "Read out every wire, add a layer, or change the encoding's axis.",
        unused,
    )


def _commuting(circuit: AnyCircuit, found: Reach) -> Iterator[Finding]:
    """If every upload of an input has the same derivative, the readouts depend only on their sum."""
    slopes = found.by_upload
    if circuit.n_uploads > 1 and slopes.any() and np.allclose(slopes, slopes[:, :1], rtol=1e-6, atol=1e-11):
        yield Finding(
            "ENCODING_COMMUTES",
            "error",
            "The layers commute with the encoding, so its uploads collapse to one frequency.",
            "Rotate about another axis in the layers than in the encoding.",
            circuit.n_uploads,
        )


def _wasted_weights(found: Reach, point: Probe) -> Iterator[Finding]:
    live = found.live_weights
    wasted: dict[bool, list[list[int]]] = {False: [], True: []}
    for flat, index in zip(np.flatnonzero(~live), np.argwhere(~live).tolist(), strict=True):
        wasted[_moves_state(point, int(flat))].append(index)
    for code, indices, what, remedy in [
        ("DEAD_WEIGHTS", wasted[False], "cannot move the state", "Remove their gates, or change their axis."),
        (
            "UNMEASURABLE_WEIGHTS",
            wasted[True],
            "move the state, but no readout",
            "They do no harm, and the matched control is sized without them.",
        ),
    ]:
        if indices:
            message = f"{len(indices)} of {live.size} weights {what}: {_some(indices)}."
            yield Finding(code, "warning", message, remedy, indices)


def _moves_state(point: Probe, weight: int) -> bool:
    """Whether a step in one weight changes the state by more than a phase. If too wide to tell, it may."""
    mine = point.by_weight.variables == weight
    slopes = dict(zip(point.by_weight.gates[mine], point.by_weight.slopes[mine], strict=True))
    if not slopes:
        return False
    gates = point.gates[: max(slopes) + 1]
    indices, wires = light_cone(gates, [((wire, "X"),) for i in slopes for wire in gates[i].wires])
    if len(wires) > _MAX_STATE_WIRES or not point.unitary or np.isnan(list(slopes.values())).any():
        return True
    moved = list(gates)
    for index, slope in slopes.items():
        gate = gates[index]
        moved[index] = gate._replace(matrix=expm(1j * slope * gate.generator) @ gate.matrix)
    axis = {wire: position for position, wire in enumerate(wires)}
    before, after = (final_state([version[i] for i in indices], axis) for version in (gates, moved))
    return bool(abs(np.vdot(before, after)) < 1 - 1e-10)


def _unentangled(circuit: AnyCircuit, point: Probe) -> Iterator[Finding]:
    entangles = any(len(gate.wires) > 1 for gate in point.gates)
    if entangles and circuit.n_qubits <= _MAX_STATE_WIRES and point.unitary:
        state = final_state(point.gates, {wire: wire for wire in range(circuit.n_qubits)})
        entangles = meyer_wallach(state.ravel()) > 1e-10
    if not entangles:
        yield Finding(
            "NO_ENTANGLEMENT",
            "warning",
            "The state stays a product of single qubits, which a classical layer computes as cheaply.",
            "Unless this is a control, use two or more qubits and an entangler such as 'ring'.",
        )


def _flat(layer: LayerUse, found: Reach, below: float | None, n_draws: int, seed: int) -> Iterator[Finding]:
    if below is None or layer.frozen or not found.live_weights.any():
        return
    try:
        variance = layer_gradient_variance(layer, "init", n_draws, seed)
    except InputError as error:
        yield Finding("NOT_CHECKED", "info", "The gradients were not checked.", str(error))
        return
    if not variance >= below:
        yield Finding(
            "FLAT_GRADIENTS",
            "warning",
            f"At the start, the gradients' variance is {variance:.1e}, under {below:.0e}.",
            "Use fewer qubits or layers, less noise, or a local entangler such as 'brickwork'.",
            variance,
        )


def _unchecked(found: Reach) -> Iterator[Finding]:
    if not found.exact:
        message = "Weights and inputs were checked by their light cone alone, so more may be unused."
        yield Finding("NOT_CHECKED", "info", message, "Diagnose a narrower circuit of the same design.")


def _some(items: list) -> str:
    return ", ".join(map(str, items[:4])) + (f" and {len(items) - 4} more" if len(items) > 4 else "")
