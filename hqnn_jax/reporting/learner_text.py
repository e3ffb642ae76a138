"""Circuits and learners in words, in enough detail to build them again."""

import inspect
import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

from sklearn.pipeline import Pipeline

from hqnn_jax.circuits import Backend, Circuit, Noise
from hqnn_jax.circuits.circuit import initial_spread
from hqnn_jax.errors import joined
from hqnn_jax.kernels.classifier import KernelClassifier, RBFKernelClassifier
from hqnn_jax.kernels.features import DEFAULT_CIRCUIT, FourierFeatures, QuantumFeatures
from hqnn_jax.kernels.quantum_classifier import QuantumKernelClassifier
from hqnn_jax.models import MLP, ParallelHybrid
from hqnn_jax.models.controls import FourierControl
from hqnn_jax.models.hybrids import EncodedHybrid, Hybrid
from hqnn_jax.settings import describe
from hqnn_jax.settings.description import as_call

_ROT = "RZ, RY and RZ on each qubit, each with its own weight"
_LAYERS = {
    "ring": f"CNOT(i, i + 1 mod n) for each i, then {_ROT}",
    "strongly_entangling": f"{_ROT}, then CNOT(i, i + r mod n) for each i, with r = 1 + (l mod (n − 1))",
    "brickwork": f"CNOT(i, i + 1) for each even i, then CNOT(i, i + 1) for each odd i, then {_ROT}",
    "hardware_efficient": "CZ(i, i + 1) for each i, then RY on each qubit, each with its own weight",
    "none": _ROT,
}
_ENCODINGS = {
    "iqp": "the IQP encoding (Havlíček et al. 2019): H and RZ of one input on each qubit, and a ZZ rotation "
    "by the product of the inputs on each pair",
    "amplitude": "the amplitudes of the inputs, padded with zeros and normalised",
}
_READOUTS = {
    "all": "Z on each qubit",
    "first": "Z on qubit 0",
    "neighbours": "Z on each qubit and ZZ on each pair of neighbours",
}
_STARTS = {
    "xavier": "Xavier-uniform (He-uniform before a ReLU) with zero biases",
    "fan_in": "uniform within one over the root of their number of inputs, as do their biases",
}
_FEATURE_INPUTS = "inputs: the standardised columns, their principal components if there are more, or repeats"


def counted(count: object, thing: str) -> str:
    return f"{count} {thing}{'s' * (str(count) != '1')}"


class Glossary:
    """Describes learners, and numbers their circuits so that each is spelled out once."""

    def __init__(self) -> None:
        self._circuits: list[Circuit] = []
        self._remarks: dict[str, None] = {}

    def definitions(self) -> Iterator[str]:
        """What the descriptions so far rely on."""
        yield from self._remarks
        if self._circuits:
            yield "A circuit's n qubits and its layers l are counted from 0, and every qubit starts at 0."
        yield from (_circuit(number, each) for number, each in enumerate(self._circuits, 1))

    def learner(self, learner: Any, n_outputs: int, varied: Collection[str]) -> str:
        """`varied` names the settings that trials replace."""
        if isinstance(learner, MLP | Hybrid | FourierControl):
            return ", ".join(self._layers(learner, n_outputs))
        if isinstance(learner, KernelClassifier):
            return _kernel_machine(learner, varied)
        if isinstance(learner, Pipeline) and isinstance(learner[0], QuantumFeatures | FourierFeatures):
            rest = " then ".join(call(step) for _, step in learner.steps[1:])
            return f"{rest} on the columns and {self._features(learner[0])}"
        return call(learner, varied)

    def _layers(self, model: Any, n_outputs: int) -> Iterator[str]:
        """From the inputs to the logits."""
        is_series = isinstance(model, FourierControl)
        model = model.hybrid if is_series else model
        self._remark(f"Dense layers start {_STARTS[model.dense_init]}.")
        if isinstance(model, MLP):
            yield from (f"dense({width}), {model.activation}" for width in model.hidden)
        if isinstance(model, EncodedHybrid):
            if model.dense_init == "xavier":
                self._remark(f"The layer before a circuit starts at {model.encoder_gain:g} times that.")
            yield f"dense({model.circuit.n_inputs}), {_angle(model.angle_scale)} × {model.squash}"
        if is_series:
            yield f"a trained sum of cosines and sines in place of {self._name(model.circuit)}"
        elif isinstance(model, Hybrid):
            frozen = " with its weights frozen" * model.frozen
            yield self._name(model.circuit) + frozen + _backend(model.backend)
        if isinstance(model, ParallelHybrid):
            yield f"joined to two ReLU layers of {model.width} units on the inputs"
        if model.dropout:
            yield f"dropout({model.dropout:g})"
        yield f"dense({max(model.n_outputs, n_outputs)})"

    def _features(self, features: Any) -> str:
        self._remark(f"Added features take a fixed number of {_FEATURE_INPUTS} if there are fewer.")
        if isinstance(features, QuantumFeatures):
            name = self._name(features.circuit or DEFAULT_CIRCUIT)
            added = f"the readouts of the untrained {name}{_backend(features.backend or Backend())}"
        else:
            added = f"{features.n_added} random Fourier features of {features.n_inputs} inputs"
        return f"{added}, with the inputs times {features.bandwidth or 1:g}"

    def _name(self, circuit: Any) -> str:
        whole = replace(circuit, separable=False)
        if whole not in self._circuits:
            self._circuits.append(whole)
        return (
            f"circuit {self._circuits.index(whole) + 1}" + " without its two-qubit gates" * circuit.separable
        )

    def _remark(self, sentence: str) -> None:
        self._remarks[sentence] = None


def _circuit(number: int, circuit: Circuit) -> str:
    inputs = _encoding(circuit.encoding, circuit.rotation) + " times a trained scale" * circuit.input_scales
    when = "Before each layer (Pérez-Salinas et al. 2020)" if circuit.encoding == "reuploading" else "First"
    is_alone = circuit.n_qubits == 1 and circuit.entangler != "hardware_efficient"
    readout = _READOUTS.get(circuit.readout) or joined(circuit.readout)
    size = f"{counted(circuit.n_qubits, 'qubit')} and {counted(circuit.n_layers, 'layer')}"
    layers = ""
    if circuit.n_layers:
        layers = f"A layer is {_LAYERS['none' if is_alone else str(circuit.entangler)]}. {_start(circuit)} "
    return f"Circuit {number} has {size}. {when} it applies {inputs}. {layers}It reads the mean of {readout}."


def _encoding(encoding: Any, rotation: str = "X") -> str:
    return _ENCODINGS.get(encoding, f"R{rotation} on each qubit, whose angle is one input")


def _start(circuit: Circuit) -> str:
    if circuit.init == "uniform":
        return "The weights start uniform from 0 to 2π."
    spreads = joined(dict.fromkeys(f"{each:.3g}" for each in initial_spread(circuit).flat))
    by_layer = ", layer by layer" * (circuit.init == "per_layer")
    return f"The weights start normal, with a standard deviation of {spreads}{by_layer}."


def _angle(value: float) -> str:
    return {math.pi: "π", math.pi / 2: "π/2"}.get(value, f"{value:g}")


def _backend(backend: Backend) -> str:
    parts = [*_noise(backend.noise), *[f"{backend.shots} shots"] * bool(backend.shots)]
    parts += [f"{backend.diff_method} gradients"] * (backend.diff_method != "best")
    return f" (with {joined(parts)})" if parts else ""


def _noise(noise: Noise | None) -> Iterator[str]:
    if noise is None:
        return
    if noise.processor:
        yield f"the noise of the device {noise.processor.name}"
    if noise.p:
        yield f"{noise_kind(noise.channel, noise.position)} at a strength of {noise.p:g}"
    if noise.two_qubit_p is not None:
        kind = "two-qubit depolarizing" if noise.two_qubit_channel == "depolarizing" else noise.channel
        yield f"{kind.replace('_', ' ')} noise of {noise.two_qubit_p:g} as the noise of two-qubit gates"
    if any(noise.readout_error):
        yield "a chance of {:g} to read 1 for 0 and of {:g} to read 0 for 1".format(*noise.readout_error)


def noise_kind(channel: str, position: str) -> str:
    where = "on each qubit of each gate" if position == "all" else "on each qubit before the measurement"
    return f"{channel.replace('_', ' ')} noise {where}"


def _kernel_machine(machine: Any, varied: Collection[str]) -> str:
    if isinstance(machine, RBFKernelClassifier):
        kernel = "the RBF kernel exp(−d²/4), where d is the distance of two rows' inputs"
        most = machine.n_components
        reduction = f"at most {most} principal components" if most else ""
    else:
        kernel = _quantum_kernel(machine)
        most = machine.n_qubits
        reduction = f"principal components where it needs over {most} qubits" if most else ""
    bandwidth = f"{machine.bandwidth:g}" if machine.bandwidth else "one over the root of their number"
    inputs = "the columns" + f" ({reduction})" * bool(reduction)
    if machine.has_bandwidth:
        inputs += f" times {'the bandwidth' if 'bandwidth' in varied else bandwidth}"
    details = [f"its inputs are {inputs}", *[f"C is {machine.C:g}"] * ("C" not in varied)]
    details += [f"the class weights are {machine.class_weight}"] * bool(machine.class_weight)
    details += ["Platt's method on three inner folds gives its probabilities"] * bool(machine.calibration)
    details.append(
        f"above {machine.max_exact_rows:,} fit rows it is linear in the Nyström features of "
        f"{machine.n_landmarks:,} rows"
    )
    return f"a support-vector machine with {kernel}; {joined(details)}"


def _quantum_kernel(machine: QuantumKernelClassifier) -> str:
    if isinstance(machine.encoding, Circuit):
        gates = f"{call(machine.encoding)} with the weights that the record lists"
    else:
        gates = _encoding(machine.encoding) + f", applied {machine.repeats} times" * (machine.repeats > 1)
    gates += ", without its two-qubit gates" * machine.separable
    gates += _backend(Backend(shots=machine.shots, noise=machine.noise))
    if machine.kernel == "fidelity":
        return f"the fidelity kernel, the squared overlap of two rows' states after {gates}"
    return (
        f"the projected kernel (Huang et al. 2021) exp(−{machine.gamma:g} d²), where d is the distance of "
        f"two rows' means of X, Y and Z on each qubit after {gates}"
    )


def call(value: Any, left_out: Collection[str] = ()) -> str:
    """An estimator as Python, with the arguments that are not its defaults.

    >>> from sklearn.svm import SVC
    >>> call(SVC(C=10, gamma=0.1), left_out=["gamma"])
    'SVC(C=10)'
    """
    if isinstance(value, Pipeline):
        return " then ".join(call(step) for _, step in value.steps)
    if not hasattr(value, "get_params"):
        return as_call(describe(value))
    usual = {name: each.default for name, each in inspect.signature(type(value)).parameters.items()}
    given = (
        f"{name}={call(each)}"
        for name, each in value.get_params(deep=False).items()
        if name not in left_out and repr(each) != repr(usual.get(name))
    )
    return f"{type(value).__name__}({', '.join(given)})"


def one_family(learners: Sequence[Any]) -> str | None:
    """Estimators of one class that differ only in plain values, with what they share said once.

    >>> from sklearn.svm import SVC
    >>> one_family([SVC(C=1, tol=0.1), SVC(C=10, tol=0.1)])
    'SVC(tol=0.1) with C of 1; 10'
    """
    first = learners[0]
    if isinstance(first, KernelClassifier) or not hasattr(first, "get_params"):
        return None
    if any(type(each) is not type(first) for each in learners):
        return None
    every = [each.get_params(deep=False) for each in learners]
    names = [
        name for name in dict.fromkeys(itertools.chain(*every)) if len({repr(e.get(name)) for e in every}) > 1
    ]
    values = [[each.get(name) for name in names] for each in every]
    if not names or not all(
        isinstance(value, int | float | str | None) for value in itertools.chain(*values)
    ):
        return None
    rows = "; ".join(", ".join(map(str, row)) for row in values)
    return f"{call(first, names)} with {joined(names)} of {rows}"
